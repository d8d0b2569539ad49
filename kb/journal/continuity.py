"""Check that a database holds the site's journal, with all that the site has seen committed."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from dryframe.kb.journal.chain import shown_head
from dryframe.kb.journal.dialects import DIALECTS
from dryframe.kb.journal.faults import Replaced
from dryframe.kb.journal.maintenance_entries import Resumed
from dryframe.kb.journal.schema import KNOWLEDGE, entries
from dryframe.kb.journal.site_memory import Mark, SiteMemory

# After a loss, ids go on from the microseconds since this moment. No journal gives out a million ids a second for
# long, so they are above all that the lost entries had, even if nobody knows how many those were.
_ID_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_ID_MARGIN = 10**6  # above the last known id, for a clock that is behind
_LONGEST_NAME = 60  # characters, so that a mark fits its file
_ORIGIN_DIGITS = 16
_REVIEWED = "resumed"  # in the site's memory: the id of the last resumption whose losses it has looked for
_CURES = (
    "Put the journal back, or run `dryframe restore` with a backup, or `dryframe move` if `database` was changed. "
    "To go on without what is missing, run `dryframe start-anew`."
)


class Tip(NamedTuple):
    """The row of `tip`, the length of the knowledge's chain, and the server's timeline.

    A timeline is PostgreSQL's count of a cluster's failovers and recoveries. It is None on SQLite and on a standby.
    """

    entries: int
    estimates: int
    runs: int
    head: bytes
    written_on: str | None  # the timeline of the last commit
    knowledge: int | None
    timeline: str | None

    @property
    def failed_over(self) -> bool:
        """Whether the server is a promoted standby that has not been written to since."""
        return bool(self.written_on and self.timeline and self.timeline > self.written_on)


_READ_TIP = {
    name: "SELECT entries, estimates, runs, head, timeline, "
    f"(SELECT max(seq) FROM entries WHERE run = {KNOWLEDGE}), {dialect.timeline} FROM tip"
    for name, dialect in DIALECTS.items()
}


def read_tip(connection: Connection) -> Tip:
    """Read the tip with the driver itself, since SQLAlchemy's own work would be much of a live commit's.

    Raises `ValueError` if the table does not hold one row.
    """
    (cursor := connection.connection.cursor()).execute(_READ_TIP[connection.dialect.name])
    (row,) = cursor.fetchall()
    return Tip(*row)


def unused_id(tip: Tip, mark: Mark | None) -> int:
    """Return an id above all that the journal, or any lost continuation of it, has given."""
    known = max(tip.entries, tip.estimates, *((mark.entries, mark.estimates) if mark else ()))
    return max((datetime.now(UTC) - _ID_EPOCH) // timedelta(microseconds=1), known + _ID_MARGIN)


def resumption(tip: Tip, mark: Mark | None, reason: str) -> Resumed:
    """Make the entry with which a journal goes on after a loss."""
    lost = max(mark.estimates - tip.estimates, 0) if mark and mark.head != tip.head.hex() else 0
    return Resumed(head=shown_head(tip.head), ids_from=unused_id(tip, mark), reason=reason, lost=lost)


class Continuity:
    """Holds one database against what the site remembers, and keeps that memory up to date.

    Another database than the remembered one may be read, as an auditor reads a backup, unless the site's settings
    name it as its `own`. It may be written only if it continues the remembered journal.
    """

    def __init__(self, memory: SiteMemory, name: str, path: Path | None, own: bool = False) -> None:
        self.memory, self._name, self._path, self._own = memory, name, path, own
        site = memory.site.absolute()
        key = path.relative_to(site).as_posix() if path and path.is_relative_to(site) else name  # a folder may move
        self._key = key[-_LONGEST_NAME:]
        self.mark = memory.mark()
        self.timeline: str | None = None  # on which this process has last seen the database
        self._checked = False
        self._origin = ""  # of the database, once this process has committed to it

    def is_remembered(self) -> bool:
        """Tell whether this is the database in which the site last saw its journal."""
        return self.mark is not None and self.mark.database == self._key

    def check_file(self) -> None:
        """Refuse to create a SQLite file where the site has had a journal."""
        if self.memory.mark():
            raise Replaced(f"The database {self._name} is missing or empty, but this site has had a journal. {_CURES}")

    def check_opened(self, connection: Connection) -> None:
        """Refuse an empty database, and an older or foreign journal in the place of the site's own."""
        with suppress(ValueError, TypeError):  # `verify` says what is wrong with the tip
            tip = read_tip(connection)
            self.timeline = tip.timeline
            if self.mark is None and tip.entries:
                self.remember(connection, tip)
            elif self.mark and (self._own or self.is_remembered() or not tip.entries):
                self.check(connection, tip)

    def check(self, connection: Connection, tip: Tip) -> None:
        """Refuse a journal that lacks what the site has seen, unless a failover explains that."""
        mark = self.mark
        if mark is None:
            return
        if self._checked and tip.entries >= mark.entries and tip.estimates >= mark.estimates and not tip.failed_over:
            return
        if tip.entries < mark.entries and not tip.failed_over:
            what = f"ends at entry {tip.entries}" if tip.entries else "is empty"
            raise Replaced(
                f"The database {self._name} {what}, but this site's journal had reached entry {mark.entries}. {_CURES}"
            )
        if mark.hash and tip.head.hex() != mark.head and not self._continues(connection, mark):
            raise Replaced(f"The database {self._name} holds another journal than this site's. {_CURES}")
        if tip.estimates < mark.estimates and not tip.failed_over:
            raise Replaced(
                f"The database {self._name} is damaged: its last estimate is given as {tip.estimates}, but was "
                f"{mark.estimates}. Start anew, which keeps its records and skips ids (`dryframe start-anew`)."
            )
        self._checked = not tip.failed_over

    def origin(self, connection: Connection) -> str:
        """Return the journal's `origin_of`, without a query once this process has committed."""
        return self._origin or origin_of(connection)

    def unreviewed_loss(self, connection: Connection) -> bool:
        """Tell whether the journal has failed over, or gone on after a loss, since the last `reviewed`."""
        if not self.mark:
            return False
        tip = read_tip(connection)
        if tip.failed_over and any(link.id > tip.entries for link in self.memory.changes()):
            return True
        resumed = last_resumption(connection)
        return resumed is not None and self.memory.read(_REVIEWED) != b"%d" % resumed

    def reviewed(self, resumed: int) -> None:
        """Note that all that was lost before the entry `resumed` has been looked for."""
        self.memory.write(_REVIEWED, b"%d" % resumed)

    def remember(self, connection: Connection, tip: Tip) -> None:
        """Take the journal, as it is committed, for the site's own."""
        last_hash = _hash_of(connection, tip.entries) or ""
        self.committed(tip.entries, tip.estimates, tip.head, last_hash, origin_of(connection))

    def committed(self, last_entry: int, last_estimate: int, head: bytes, entry_hash: str, origin: str) -> None:
        """Note how far a commit has brought the journal."""
        self.mark = Mark(self._key, last_entry, last_estimate, head.hex(), entry_hash, origin)
        self._checked, self._origin = True, origin
        self.memory.set_mark(self.mark)

    def _continues(self, connection: Connection, mark: Mark) -> bool:
        """Whether the journal holds the marked entry, or is the same journal and has a reason to lack it.

        The entry may have been archived. A failover, or a restore from another server's folder, may have skipped its
        id, but only on PostgreSQL: a SQLite file with such a gap was brought from elsewhere.
        """
        if stored := _hash_of(connection, mark.entries):
            return stored == mark.hash
        if mark.origin not in ("", origin_of(connection)):
            return False
        following = select(entries.c.kind).where(entries.c.id > mark.entries).order_by(entries.c.id).limit(1)
        return not self._path or connection.scalar(following) not in ("restore", "resume")


def last_resumption(connection: Connection) -> int | None:
    """Return the id of the last entry with which the journal went on after a loss."""
    among = entries.c.run == KNOWLEDGE, entries.c.kind == "resume"
    last: int | None = connection.scalar(select(func.max(entries.c.id + 0)).where(*among))  # + 0: the index on kinds
    return last


def origin_of(connection: Connection) -> str:
    """Return what tells a journal from all others: the start of its first entry's hash. An empty one has none."""
    first = connection.scalar(select(entries.c.hash).where(entries.c.run == KNOWLEDGE, entries.c.seq == 1))
    return first.hex()[:_ORIGIN_DIGITS] if isinstance(first, bytes) else ""


def _hash_of(connection: Connection, entry: int) -> str | None:
    stored = connection.scalar(select(entries.c.hash).where(entries.c.id == entry))
    return stored.hex() if isinstance(stored, bytes) else None
