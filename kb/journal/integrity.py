"""Check that the journal is what was written, by its hashes alone."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from dryframe.kb.entries import Start, Times
from dryframe.kb.journal import archived, chain, estimates
from dryframe.kb.journal.advisory_summaries import WholeDetails
from dryframe.kb.journal.dialects import DIALECTS
from dryframe.kb.journal.faults import Altered, MissingArchive
from dryframe.kb.journal.reading import LAST, RunInfo, Snapshot, StoredEntry
from dryframe.kb.journal.schema import (
    KNOWLEDGE,
    archive_pages,
    archives,
    checkpoints,
    documents,
    entries,
    estimate_rows,
    events,
    runs,
    tip,
)
from dryframe.kb.records import Estimates
from dryframe.kb.schema.forms import digest

UNKNOWN_HEAD = b""  # of an archive that was sealed after an entry, or its hash, was lost
_PAGE = 8192  # entries and estimates read at a time
_WINDOW = 4096  # entries that are tried together, before any that cannot be read is looked for among fewer
_RANGE = 100_000  # entries of the database that are checked as one piece of work
MOST_DAMAGE = 50  # that is listed of one part of a run


class EntryPage(NamedTuple):
    """Consecutive entries of a run, with their estimates, events and checkpoints."""

    entries: list[StoredEntry]
    ids: Times
    estimates: Estimates
    events: dict[int, list[tuple[Any, ...]]]  # by the entry's place in the run
    checkpoints: dict[int, bytes]


class RunPart(NamedTuple):
    """The entries of a run with `after` < seq <= `upto`. The entries at both ends have rows in the database."""

    run: int
    after: int
    upto: int


class IdRange(NamedTuple):
    """The entries of all runs from one id to another, both included."""

    first: int
    last: int


class Damage(NamedTuple):
    """An entry that does not match its hash, or cannot be read."""

    run: int
    seq: int
    words: str
    time: int | None = None  # of its first sample, or else of its recording
    estimate: int | None = None  # its first


class HashCheck(NamedTuple):
    """What checking some entries gave: their ids in order, their hashes, and the damage."""

    ids: Times
    hashes: bytes | None  # 32 bytes each; None if some could not be had
    damage: list[Damage]


def next_range(journal: Snapshot, after: int) -> IdRange | None:
    """Return the piece of the journal that follows the id `after`: one archive, or some entries of the database."""
    scalar = journal.connection.scalar
    sealed = select(archives.c.first_entry, archives.c.last_entry).where(archives.c.last_entry > after)
    if archive := journal.connection.execute(sealed.order_by(archives.c.first_entry).limit(1)).first():
        return IdRange(*archive)
    later = select(entries.c.id).where(entries.c.id > after).order_by(entries.c.id)
    last = scalar(later.offset(_RANGE - 1).limit(1)) or scalar(select(func.max(entries.c.id))) or 0
    return IdRange(after + 1, last) if last > after else None


def ranges(journal: Snapshot, after: int = 0) -> Iterator[IdRange]:
    """Yield all pieces of the journal that follow the id `after`."""
    while piece := next_range(journal, after):
        yield piece
        after = piece.last


def parts_of(journal: Snapshot, piece: IdRange) -> list[RunPart]:
    """List each run's part of a piece that `next_range` gave."""
    run = entries.c.run + 0  # walk the ids, not the index of all runs
    query = select(run, func.min(entries.c.seq) - 1, func.max(entries.c.seq)).where(entries.c.id.between(*piece))
    return sorted(RunPart(*row) for row in journal.connection.execute(query.group_by(run)) if _whole_numbers(row))


def widened(journal: Snapshot, run: int, after: int, upto: int) -> RunPart:
    """Return the smallest part of a run that holds these entries, and whose hashes can be checked."""
    scalar, seq, of_run = journal.connection.scalar, entries.c.seq, entries.c.run == run
    before = scalar(select(func.max(seq)).where(of_run, seq <= after))
    return RunPart(run, before or 0, scalar(select(func.min(seq)).where(of_run, seq >= upto)) or upto)


def check_hashes(
    journal: Snapshot,
    parts: Iterable[RunPart],
    advance: Callable[[int], None] = lambda _: None,
    most: int = MOST_DAMAGE,
) -> HashCheck:
    """Check that each entry's hash follows from its contents and the hash before it. Damage does not end the check.

    `advance` is told how many more estimates are checked. Of a part with more than `most` faults, the rest is given up.
    """
    ids: list[int] = []
    hashes: list[bytes | None] = []
    damage: list[Damage] = []
    for part in parts:
        check = _ChainCheck(journal, part, advance, most)
        ids, hashes, damage = ids + check.ids, hashes + check.hashes, damage + check.damage
    order = np.argsort(ids)
    in_order = None if None in hashes else b"".join(hashes[place] or b"" for place in order.tolist())
    return HashCheck(np.array(ids, np.int64)[order], in_order, damage)


class HeadCheck:
    """Works the head out from the entries' hashes, piece by piece. Its methods raise `Altered`."""

    def __init__(self, journal: Snapshot, earlier: str | None, after: int = 0, head: bytes = chain.ORIGIN) -> None:
        """`earlier` is a head that the journal must once have had.

        `head` is the one at the id `after`. From `UNKNOWN_HEAD`, only the ids are checked.
        """
        self._journal, self._earlier, self._last, self.head = journal, earlier, after, head
        self._passed = earlier in (None, chain.shown_head(head))
        skipping = entries.c.run == KNOWLEDGE, entries.c.kind.in_(("restore", "resume"))
        self._skips = set(journal.connection.scalars(select(entries.c.id).where(*skipping)))

    def take(self, ids: Times, hashes: bytes) -> None:
        """Take the next entries, and check that none is missing."""
        before = np.append(self._last, ids[:-1])
        for place in np.flatnonzero(ids != before + 1).tolist():
            if ids[place] not in self._skips:
                raise Altered(f"entry {before[place] + 1} was removed or altered")
        head, wanted = self.head, bytes.fromhex(self._earlier or "")
        for at in range(0, len(hashes) if head != UNKNOWN_HEAD else 0, 32):
            head = chain.next_head(head, hashes[at : at + 32])
            self._passed |= head == wanted
        self.head, self._last = head, int(ids[-1]) if len(ids) else self._last
        sealed = self._journal.connection.scalar(select(archives.c.head).where(archives.c.last_entry == self._last))
        if sealed not in (None, UNKNOWN_HEAD, head):
            raise Altered(f"the chains up to entry {self._last} do not give the head with which they were archived")

    def end(self) -> str:
        """Check that the journal ends here, and has had the earlier head. Returns today's."""
        if not self._passed:
            raise Altered(
                f"the journal never had the head {self._earlier}: "
                f"its tail after entry {self._last} is cut, or it is rewritten"
            )
        stored = self._journal.connection.execute(select(tip.c.entries, tip.c.head)).all()
        if [(last, self.head and head) for last, head in stored] != [(self._last, self.head)]:
            raise Altered(
                f"the chains do not end at the stored head: entries after {self._last} were removed, or a hash altered"
            )
        return chain.shown_head(self.head)


def check_last_estimate(journal: Snapshot) -> None:
    """Raise `Altered` if the counter of estimates stands below an id that has been given."""
    scalar = journal.connection.scalar
    given = (scalar(select(func.max(ids))) for ids in (estimate_rows.c.id, archive_pages.c.last_estimate))
    last = max((found for found in given if isinstance(found, int)), default=0)
    counter = scalar(select(tip.c.estimates))
    if not isinstance(counter, int) or counter < last:
        raise Altered(f"the last estimate is given as {counter}, though there is an estimate {last}")


def check_run_row(journal: Snapshot, run: RunInfo) -> None:
    """Raise `Altered` unless a run's row in the table of runs, which no hash covers, agrees with its first entry."""
    first = next(journal.entries(run.id, 0, 1), None)
    if not first or first.entry() != Start(dryer=run.dryer, live=run.live, source=run.source, software=run.software):
        raise Altered("its row in the table of runs does not match its first entry")


def check_strays(journal: Snapshot) -> None:
    """Raise `Altered` if a row stands outside the chains."""
    scalar = journal.connection.scalar
    known = select(runs.c.id).where(runs.c.id == entries.c.run).exists()
    if stray := scalar(select(func.min(entries.c.run)).where(entries.c.run != KNOWLEDGE, ~known)):
        raise Altered(f"run {stray} was removed from the table of runs")
    for table in (events, checkpoints):
        owned = select(entries.c.id).where(entries.c.run == table.c.run, entries.c.seq == table.c.seq).exists()
        if stray := journal.connection.execute(select(table.c.run, table.c.seq).where(~owned)).first():
            raise Altered(f"{table.name} holds a row for entry {stray[1]} of run {stray[0]}, which does not exist")
    if scalar(select(func.count()).select_from(estimate_rows)) > count_unarchived(journal):
        before = entries.c.first_estimate <= estimate_rows.c.id
        end = select(entries.c.first_estimate + entries.c.estimates).where(before, ~archived.MOVED_BLOCK)
        end = end.order_by(entries.c.first_estimate.desc()).limit(1)
        outside = estimate_rows.c.id >= func.coalesce(end.scalar_subquery(), estimate_rows.c.id)
        raise Altered(f"estimate {scalar(select(func.min(estimate_rows.c.id)).where(outside))} belongs to no entry")


def count_estimates(journal: Snapshot) -> int:
    """Count the estimates that the entries claim to have, in the database and in archives."""
    moved = select(func.coalesce(func.sum(archive_pages.c.estimates), 0)).where(archive_pages.c.moved)
    return count_unarchived(journal) + int(journal.connection.scalar(moved))


def count_unarchived(journal: Snapshot) -> int:
    """Count the estimates that the entries claim to have in the database."""
    claimed = select(func.coalesce(func.sum(entries.c.estimates), 0)).where(~archived.MOVED_BLOCK)
    return int(journal.connection.scalar(claimed))


def count_in(journal: Snapshot, part: RunPart) -> int:
    """Count the estimates in a part of a run, taking whole any archived page that it touches."""
    in_part = entries.c.run == part.run, entries.c.seq.between(part.after + 1, part.upto), ~archived.MOVED_BLOCK
    page = archive_pages.c
    touched = page.run == part.run, page.moved, page.last_seq > part.after, page.first_seq <= part.upto
    sums = select(func.sum(entries.c.estimates)).where(*in_part), select(func.sum(page.estimates)).where(*touched)
    return sum(int(journal.connection.scalar(query) or 0) for query in sums)


def sound_documents(journal: Snapshot) -> set[str]:
    """Return the hashes under which the right text is stored."""
    rows = journal.connection.execute(select(documents), execution_options={"yield_per": 32})
    return {key for key, body in rows if isinstance(body, str) and digest(body) == key}


def pages(journal: Snapshot, run: int, after: int = 0, upto: int = LAST) -> Iterator[EntryPage]:
    """Yield a run's entries with `after` < seq <= `upto` in pages of bounded size.

    Raises `Altered` if an entry or an estimate is missing, or cannot be read.
    """
    try:
        for page in _pages(journal, run, after, upto):
            yield page
            after = page.entries[-1].link.seq
    except (DBAPIError, sqlite3.Error) as fault:
        if not _is_unreadable_row(fault):
            raise
        raise Altered(
            f"entry {after + 1} of run {run}{'' if upto == after + 1 else ', or a later one,'} cannot be read"
        ) from None


def _pages(journal: Snapshot, run: int, after: int, upto: int) -> Iterator[EntryPage]:
    group: list[StoredEntry] = []
    size, seq = 0, after
    for seq, stored in enumerate(journal.entries(run, after, upto), after + 1):
        if stored.link.seq != seq:
            raise Altered(f"entry {seq} of run {run} was removed")
        if not isinstance(stored.link.estimates, int):
            raise _mistyped([stored])
        group.append(stored)
        size += 1 + stored.link.estimates
        if size >= _PAGE:
            yield _page(journal, run, group)
            group, size = [], 0
    if group:
        yield _page(journal, run, group)
    if seq < upto < LAST:
        raise Altered(f"entry {seq + 1} of run {run} was removed")


@contextmanager
def typed(group: list[StoredEntry]) -> Iterator[None]:
    """Report a cell of the wrong type as `Altered`: SQLite stores anything in any column."""
    try:
        yield
    except (TypeError, ValueError, OverflowError, MemoryError):
        raise _mistyped(group) from None


class _ChainCheck:
    """Checks one part of a run as it is made. An archived block has no stored hash, so the next that has vouches."""

    def __init__(self, journal: Snapshot, part: RunPart, advance: Callable[[int], None], most: int) -> None:
        self._journal, self._run, self._advance, self._most = journal, part.run, advance, most
        self.ids: list[int] = []
        self.hashes: list[bytes | None] = []
        self.damage: list[Damage] = []
        self._previous = self._row(part.after)[1] if part.after else chain.ORIGIN
        if self._previous is None:
            self._note(part.after, f"entry {part.after} of run {part.run} was removed")
        try:
            self._walk(part.after, part.upto, _WINDOW)
        except (MissingArchive, Altered) as fault:
            self.damage.append(Damage(part.run, part.upto, str(fault)))
            self._add(0, None)

    def _walk(self, after: int, upto: int, step: int) -> None:
        for start in range(after, upto, step):
            if len(self.damage) > self._most:
                raise Altered(f"so much is damaged that entries {start + 1} to {upto} of the run were not checked")
            stop = min(start + step, upto)
            try:
                digests = list(self._digests(start, stop))
            except Altered as fault:
                if step > 1:
                    self._walk(start, stop, step // 16)
                    continue
                self._note(stop, str(fault))
                self._add(*self._row(stop))
            else:
                self._follow(digests)
                self._advance(sum(link.estimates for link, _, _ in digests))

    def _digests(self, after: int, upto: int) -> Iterator[tuple[chain.ChainLink, bytes, bytes]]:
        """Yield each entry's row, its stored hash, and the digest of its contents."""
        for page in pages(self._journal, self._run, after, upto):
            with typed(page.entries):
                own, row = chain.EstimateBytes(page.estimates), 0
                for link, stored_hash, data in page.entries:
                    if not isinstance(stored_hash, bytes):
                        raise TypeError
                    happened, state = page.events.get(link.seq, ()), page.checkpoints.get(link.seq, b"")
                    content = chain.content_of(
                        data, link.estimates, own.cut(row, row + link.estimates), happened, state
                    )
                    yield link, stored_hash, content
                    row += link.estimates

    def _follow(self, digests: list[tuple[chain.ChainLink, bytes, bytes]]) -> None:
        for link, stored_hash, content in digests:
            try:
                expected = self._previous and chain.link_hash(self._previous, link, content)
            except (TypeError, ValueError):
                expected = b"a cell of the wrong type"
            if stored_hash and expected and stored_hash != expected:
                self._note(link.seq, f"{_described(link)} does not match its hash", link)
            self._add(link.id, stored_hash or expected)

    def _add(self, entry: int, entry_hash: bytes | None) -> None:
        self._previous = entry_hash
        self.ids.append(entry)
        self.hashes.append(entry_hash if entry_hash and len(entry_hash) == len(chain.ORIGIN) else None)

    def _note(self, seq: int, words: str, link: chain.ChainLink | None = None) -> None:
        if len(self.damage) <= self._most:
            place = (link.first_time or link.recorded, link.first_estimate) if link else (None, None)
            self.damage.append(Damage(self._run, seq, words, *place))

    def _row(self, seq: int) -> tuple[int, bytes | None]:
        """The id and the stored hash of an entry, as far as they can be had."""
        query = select(entries.c.id, entries.c.hash).where(entries.c.run == self._run, entries.c.seq == seq)
        try:
            entry, stored_hash = self._journal.connection.execute(query).first() or (0, None)
        except DBAPIError as fault:
            if not _is_unreadable_row(fault):
                raise
            return 0, None
        return entry, stored_hash if isinstance(stored_hash, bytes) else None


def _is_unreadable_row(fault: Exception) -> bool:
    """Whether SQLite failed on what is stored. Unlike PostgreSQL, it can then go on with the transaction."""
    cause = getattr(fault, "orig", fault)
    return isinstance(cause, sqlite3.Error) and DIALECTS["sqlite"].damaged(cause) and "no such" not in str(cause)


def _whole_numbers(cells: Iterable[Any]) -> bool:
    return all(isinstance(cell, int) for cell in cells)


def _described(link: chain.ChainLink) -> str:
    if isinstance(link.first_estimate, int):
        last = link.first_estimate + link.estimates - 1
        return f"entry {link.id} (the block of estimates {link.first_estimate} to {last})"
    return f"entry {link.id} ({link.kind}, by {link.actor})"


def _mistyped(group: list[StoredEntry]) -> Altered:
    ids = f"{group[0].link.id} to {group[-1].link.id}"
    return Altered(f"entries {ids} or their records hold a cell that cannot be what was written")


def _page(journal: Snapshot, run: int, group: list[StoredEntry]) -> EntryPage:
    first, last = group[0].link.seq, group[-1].link.seq
    e = events.c
    query = select(e.seq, e.position, e.time, e.kind, e.subject, e.detail, e.value, e.known).order_by(e.seq, e.position)
    rows = journal.connection.execute(query.where(e.run == run, e.seq.between(first, last))).all()
    events_by_seq, whole = defaultdict(list), WholeDetails(journal.connection, run)
    for seq, position, time, kind, subject, detail, value, known in rows:
        events_by_seq[seq].append((time, kind, subject, whole.of(seq, position, detail), value, known))
    with typed(group):
        own = estimates.of_entries(journal.connection, [stored.link for stored in group])
    return EntryPage(group, *own, events_by_seq, journal.checkpoints(run, first - 1, last))
