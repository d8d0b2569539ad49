"""Read documents, runs, entries, events and checkpoints from one snapshot of the journal and its archives."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from heapq import merge
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select

from dryframe.kb.advisory import ADVISORY
from dryframe.kb.entries import Entry
from dryframe.kb.journal import archived, chain
from dryframe.kb.journal.advisory_summaries import AdvisorySummary, WholeDetails, summary_of
from dryframe.kb.journal.archive_format import Page
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.schema import checkpoints, documents, entries, events, runs, tip
from dryframe.kb.journal.writing import ChainEnd
from dryframe.kb.records import Event
from dryframe.kb.schema.forms import digest

LAST = 2**63 - 1  # above every time, id and seq; -LAST is below them

_ENTRIES = select(*(entries.c[name] for name in chain.ChainLink._fields), entries.c.hash, entries.c.data)
_DOCUMENT = select(documents.c.body).where(documents.c.hash == bindparam("hash"))


class StoredEntry(NamedTuple):
    """A row of `entries`, or an archived block, whose `hash` is empty."""

    link: chain.ChainLink
    hash: bytes
    data: bytes

    def entry(self) -> Entry:
        """Decode the entry. Raises `Altered` if it cannot be read."""
        try:
            return chain.decode(self.link.kind, self.link.body, self.data)
        except (ValueError, TypeError):
            raise Altered(f"Entry {self.link.id} cannot be read: verify the journal (`dryframe verify`).") from None


class RunInfo(NamedTuple):
    """A run: live, or the replay of `source`, with the release that started it."""

    id: int
    dryer: str
    live: bool
    source: str
    software: str
    complete: bool  # false for a replay that was cut short


class StoredEvent(NamedTuple):
    """An event, with the `seq` and the author of the entry that gave it."""

    seq: int
    actor: str
    event: Event


@contextmanager
def snapshot(database: Database) -> Iterator["Snapshot"]:
    """Open one consistent view of the journal."""
    with database.reading() as connection:
        yield Snapshot(connection)


class Snapshot:
    """The journal as one transaction sees it. A `seq` is an entry's place in its run, from 1."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def head(self) -> str:
        """Return the hash over all chains, in hexadecimal."""
        return chain.shown_head(bytes(self.connection.scalar(select(tip.c.head))))

    def document(self, key: str) -> str:
        """Return the JSON with the hash `key`. Raises `Altered` if it is missing or does not match."""
        body = self.connection.scalar(_DOCUMENT, {"hash": key})
        if not isinstance(body, str) or digest(body) != key:
            raise Altered(
                f"The stored document {key[:12]} was altered or removed: verify the journal (`dryframe verify`)."
            )
        return body

    def runs(self, dryer: str | None = None, run: int | None = None) -> list[RunInfo]:
        """List the runs in the order of their ids: all, or those with the given dryer and id."""
        ended = select(entries.c.id).where(entries.c.run == runs.c.id, entries.c.kind == "end").exists()
        query = select(*(runs.c[name] for name in RunInfo._fields[:-1]), runs.c.live | ended).order_by(runs.c.id)
        if dryer is not None:
            query = query.where(runs.c.dryer == dryer)
        if run is not None:
            query = query.where(runs.c.id == run)
        return [RunInfo(*row) for row in self.connection.execute(query)]

    def live_run(self, dryer: str) -> int | None:
        """Return the id of a dryer's live run, if it has one. After a `rewind` it is the latest."""
        run: int | None = self.connection.scalar(select(func.max(runs.c.id)).where(runs.c.live, runs.c.dryer == dryer))
        return run

    def chain(self, run: int) -> ChainEnd:
        """Return the end of a run's chain, to which the next entry is added."""
        query = select(entries.c.seq, entries.c.hash).where(entries.c.run == run).order_by(entries.c.seq.desc())
        return ChainEnd(run, *(self.connection.execute(query.limit(1)).first() or ()))

    def holds(self, end: ChainEnd) -> bool:
        """Tell whether a run has had this end. A database that has gone back to an earlier copy has not."""
        stored = self.connection.scalar(
            select(entries.c.hash).where(entries.c.run == end.run, entries.c.seq == end.seq)
        )
        return bool(stored == end.hash)

    def entries(self, run: int, after: int = 0, upto: int = LAST, kinds: Sequence[str] = ()) -> Iterator[StoredEntry]:
        """Yield a run's entries in order, with `after` < seq <= `upto`, and of any `kinds` that are given."""
        seq = entries.c.seq + 0 if kinds and "samples" not in kinds else entries.c.seq  # + 0: use the index on kinds
        query = _ENTRIES.where(entries.c.run == run, seq > after, seq <= upto)
        stored = self._stored((query.where(entries.c.kind.in_(kinds)) if kinds else query).order_by(seq))
        horizon = archived.horizon(self.connection, run) if not kinds or "samples" in kinds else None
        return self._with_archived(stored, run, after, upto) if horizon and after < horizon.seq else stored

    def sample_span(self, run: int) -> tuple[int, int] | None:
        """Return the times of a run's first and last sample, or None if it has none. No archive is read."""
        blocks = select(entries.c.first_time, entries.c.last_time).where(
            entries.c.run == run, entries.c.kind == "samples"
        )
        first, last = (
            self.connection.execute(blocks.order_by(order).limit(1)).first()
            for order in (entries.c.last_time, entries.c.last_time.desc())
        )
        return (first[0], last[1]) if first and last else None

    def first_sample_after(self, run: int, seq: int) -> int | None:
        """Return the time of the first sample after an entry that is no block, if there is one. No archive is read."""
        query = select(entries.c.first_time).where(entries.c.run == run, entries.c.seq > seq, entries.c.estimates > 0)
        time: int | None = self.connection.scalar(query.order_by(entries.c.seq).limit(1))
        return time

    def last_entry(self, run: int, kind: str, upto: int = LAST) -> StoredEntry | None:
        """Return a run's latest entry of a kind, up to the seq `upto`. The kind must be one that holds no block."""
        among = entries.c.run == run, entries.c.kind == kind, entries.c.last_time.is_(None), entries.c.seq + 0 <= upto
        last = select(func.max(entries.c.id + 0)).where(*among).scalar_subquery()  # + 0: use the index on kinds
        return self._first(_ENTRIES.where(entries.c.id == last))

    def entry_of(self, estimate: int) -> StoredEntry | None:
        """Return the block that gave the estimate with this id, if there is one."""
        first = entries.c.first_estimate
        stored = self._first(_ENTRIES.where(first <= min(estimate, LAST)).order_by(first.desc()))
        if stored and stored.data and estimate < (stored.link.first_estimate or 0) + stored.link.estimates:
            return stored
        for page, _ in archived.by_estimate(self.connection, [min(estimate, LAST)]):
            return self._archived_block(page, int(page.column("first_estimate").searchsorted(estimate, "right")) - 1)
        return None

    def block_from(self, run: int, time: int) -> StoredEntry | None:
        """Return the first block of samples that ends at `time` or later."""
        query = _ENTRIES.where(entries.c.run == run, entries.c.kind == "samples", entries.c.last_time >= time)
        stored = self._first(query.order_by(entries.c.last_time))
        if stored and not stored.data:  # a page's last block keeps its row, so the block is in this row's page
            for page in archived.by_seq(self.connection, run, stored.link.seq - 1, stored.link.seq):
                return self._archived_block(page, int(page.column("last_time").searchsorted(time)))
        return stored

    def checkpoint(self, run: int, upto: int = LAST) -> tuple[int, bytes]:
        """Return the last state stored at or before an entry, with its seq; (0, b"") if there is none."""
        query = select(checkpoints.c.seq, checkpoints.c.state).where(
            checkpoints.c.run == run, checkpoints.c.seq <= upto
        )
        seq, state = self.connection.execute(query.order_by(checkpoints.c.seq.desc()).limit(1)).first() or (0, b"")
        for page in archived.by_seq(self.connection, run, seq, upto, backwards=True):
            if later := [place for place in page.checkpoints if seq < place <= upto]:
                return max(later), archived.read_checkpoint(self.connection, page, max(later))
        return seq, state

    def checkpoints(self, run: int, after: int, upto: int) -> dict[int, bytes]:
        """Return the states stored with the entries with `after` < seq <= `upto`, by their seq."""
        pages = archived.by_seq(self.connection, run, after, upto)
        states = {
            seq: archived.read_checkpoint(self.connection, page, seq)
            for page in pages
            for seq in page.checkpoints
            if after < seq <= upto
        }
        query = select(checkpoints.c.seq, checkpoints.c.state).where(checkpoints.c.run == run)
        return states | dict(self.connection.execute(query.where(checkpoints.c.seq.between(after + 1, upto))).all())

    def events(
        self, run: int, kinds: Sequence[str] = (), start: int = -LAST, end: int = LAST, seq: int | None = None
    ) -> list[StoredEvent]:
        """List the events with a time from `start` to `end`, in journal order; with `seq`, only that entry's."""
        e = events.c
        query = (
            select(e.seq, e.position, entries.c.actor, e.time, e.kind, e.subject, e.value, e.known, e.detail)
            .join(entries, (entries.c.run == e.run) & (entries.c.seq == e.seq))
            .where(e.run == run, e.time.between(start, end))
            .order_by(e.seq + 0, e.position)
        )
        if kinds:
            query = query.where(e.kind.in_(kinds))
        if seq is not None:
            query = query.where(e.seq == seq)
        rows, whole = self.connection.execute(query), WholeDetails(self.connection, run)
        return [
            StoredEvent(
                seq, actor, Event(time, kind, subject, value, known, json.loads(whole.of(seq, position, detail)))
            )
            for seq, position, actor, time, kind, subject, value, known, detail in rows
        ]

    def _with_archived(self, stored: Iterator[StoredEntry], run: int, after: int, upto: int) -> Iterator[StoredEntry]:
        """Add the archived blocks to a run's rows. A row that stayed in the database gets its data back."""
        pages = archived.by_seq(self.connection, run, after, upto)
        blocks = (StoredEntry(link, b"", data) for page in pages for link, data in page.blocks(after, upto))
        for _, (first, *rest) in groupby(merge(stored, blocks, key=_seq), _seq):
            yield first._replace(data=first.data or rest[0].data) if rest else first

    def _archived_block(self, page: Page, index: int) -> StoredEntry:
        seq = page.column("seq").item(index)
        ((link, data),) = page.blocks(seq - 1, seq)
        return StoredEntry(link, b"", data)

    def _first(self, query: Select[Any]) -> StoredEntry | None:
        row = self.connection.execute(query.limit(1)).first()
        return row and StoredEntry(chain.ChainLink(*row[:-2]), *row[-2:])

    def _stored(self, query: Select[Any]) -> Iterator[StoredEntry]:
        with self.connection.execute(query, execution_options={"yield_per": 32}) as rows:
            for row in rows:
                yield StoredEntry(chain.ChainLink(*row[:-2]), *row[-2:])


def _seq(stored: StoredEntry) -> int:
    return stored.link.seq


def latest_events(journal: Snapshot, run: int, kind: str, seq: int, time: int) -> list[str]:
    """Return the JSON detail of each subject's last event, of those before entry `seq` and those in it up to `time`."""
    e = events.c
    age = func.row_number().over(partition_by=e.subject, order_by=(e.seq.desc(), e.position.desc())).label("age")
    early = (e.seq < seq) | ((e.seq == seq) & (e.time <= time))
    aged = select(e.seq, e.position, age).where(e.run == run, e.kind == kind, early).subquery()
    same = (e.run == run) & (e.seq == aged.c.seq) & (e.position == aged.c.position)
    query = select(e.seq, e.position, e.detail).join(aged, same).where(aged.c.age == 1).order_by(e.subject)
    whole = WholeDetails(journal.connection, run)
    return [whole.of(*row) for row in journal.connection.execute(query)]


def advisory_summaries(journal: Snapshot, run: int) -> Iterator[tuple[int, str, AdvisorySummary]]:
    """Yield the time, key and summary of each change of an advisory, in journal order. No archive is read."""
    e = events.c
    query = select(e.time, e.subject, e.detail).where(e.run == run, e.kind == ADVISORY).order_by(e.seq, e.position)
    with journal.connection.execute(query, execution_options={"yield_per": 1024}) as rows:
        for time, key, detail in rows:
            try:
                summary = summary_of(detail)
            except ValueError:
                raise Altered(
                    f"The advisory {key} of run {run} cannot be read: verify the journal (`dryframe verify`)."
                ) from None
            yield time, key, summary
