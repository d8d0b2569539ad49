"""Add entries to the chains: any number, of any runs, in one durable transaction."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, insert, select

from dryframe.kb.entries import Logged, Start
from dryframe.kb.journal import chain, schema
from dryframe.kb.journal.continuity import Tip, read_tip, resumption
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.faults import Conflict
from dryframe.kb.journal.maintenance_entries import Restored
from dryframe.kb.records import NUMBERS, Estimates, Label, Records
from dryframe.kb.schema.forms import digest

_MOST_LABELS = 4096  # remembered by a chain; a forgotten one is merely stored again
_MANY_ESTIMATES = 1000  # in one commit, from which it pays to ask whether the database can number them itself
_COLUMNS = {
    "runs": ("id", "dryer", "source", "software", "live"),
    "entries": (*chain.ChainLink._fields, "hash", "data"),
    "checkpoints": ("run", "seq", "state"),
    "labels": ("id", "run", *Label._fields),
    "events": ("run", "seq", "position", "time", "kind", "subject", "detail", "value", "known"),
}
_FAILOVER = "PostgreSQL failed over, or was recovered to an earlier moment"
# For the driver itself, since SQLAlchemy's own work would be much of a live commit's.
_WRITE_TIP = "UPDATE tip SET entries = {0}, estimates = {0}, runs = {0}, head = {0}, timeline = {0}"


class ChainEnd(msgspec.Struct, eq=False):
    """The committed end of one run. A new run has no id until its `Start` is committed."""

    run: int | None = None
    seq: int = 0
    hash: bytes = chain.ORIGIN
    labels: dict[Label, int] = {}


class Pending:
    """An entry with its records, encoded and digested before the write lock is taken."""

    __slots__ = ("actor", "body", "chain", "checkpoint", "data", "digest", "entry", "events", "first_id", "records")

    def __init__(
        self, to: ChainEnd, entry: Logged, actor: str, records: Records | None = None, checkpoint: bytes = b""
    ):
        self.chain, self.entry, self.actor, self.checkpoint = to, entry, actor, checkpoint
        self.records = records or Records()
        self.body, self.data = chain.encode(entry)
        self.events = [*map(chain.event_row, self.records.events)]
        self.digest = chain.content(self.data, self.records.estimates, self.events, checkpoint)
        self.first_id = 0  # of its estimates, once committed


def commit(
    database: Database,
    pendings: Sequence[Pending] | Callable[[Connection], Sequence[Pending]],
    documents: Iterable[str] = (),
    knowledge: int | None = None,
) -> None:
    """Write all or nothing. A function in place of `pendings` makes them while no other can write.

    Raises `Conflict` if one of the chains has grown elsewhere, or the knowledge's beyond the length `knowledge`.
    The first commit after a failover records that, and skips the ids that may have been lost.
    """
    with database.writing() as connection:
        tip = read_tip(connection)
        if tip.failed_over:
            if database.continuity:
                database.continuity.check(connection, tip)
            batch = _write(database, connection, tip, [_after_failover(database, connection, tip)])
        else:
            _check_continuity(database, connection, tip)
            if knowledge not in (None, tip.knowledge):
                raise Conflict("The knowledge has changed.")
            _store_documents(connection, documents)
            batch = _write(database, connection, tip, pendings(connection) if callable(pendings) else pendings)
        origin = database.continuity.origin(connection) if database.continuity else ""
    for committed, end in batch.ends.items():
        committed.run, committed.seq, committed.hash = end.run, end.seq, end.hash
        if len(committed.labels) > _MOST_LABELS:
            committed.labels.clear()
        committed.labels.update(end.labels)
    if (continuity := database.continuity) and batch.ends:
        continuity.committed(batch.entries, batch.estimates, batch.head, batch.last_hash.hex(), origin)
        if batch.knowledge:
            continuity.memory.add_changes(batch.knowledge)
    if tip.failed_over:
        commit(database, pendings, documents, knowledge)


def _check_continuity(database: Database, connection: Connection, tip: Tip) -> None:
    """Raise `Replaced` if the journal has gone back, and `Conflict` if what was read before a failover may be gone."""
    if continuity := database.continuity:
        before, continuity.timeline = continuity.timeline, tip.timeline
        continuity.check(connection, tip)
        if before not in (None, tip.timeline):
            raise Conflict(f"{_FAILOVER}: try again.")


def _after_failover(database: Database, connection: Connection, tip: Tip) -> Pending:
    """Make the entry that skips the ids which the former primary may have given."""
    continuity, columns = database.continuity, schema.entries.c
    last = select(columns.seq, columns.hash).where(columns.run == schema.KNOWLEDGE, columns.seq == tip.knowledge)
    end = ChainEnd(schema.KNOWLEDGE, *(connection.execute(last).first() or ()))
    return Pending(end, resumption(tip, continuity.memory.mark() if continuity else None, _FAILOVER), "server")


def _write(database: Database, connection: Connection, tip: Tip, pendings: Sequence[Pending]) -> "_Batch":
    batch = _Batch(tip.entries, tip.estimates, tip.runs, tip.head)
    for pending in pendings:
        batch.add(pending)
    for table, cells in batch.cells.items():
        if cells:
            database.dialect.insert(connection, table, _COLUMNS[table], cells)
    if batch.parts:
        with_ids = not _numbers_itself(database, connection, batch)
        database.dialect.insert(connection, "estimate_rows", *batch.estimate_cells(with_ids))
    moved = batch.entries, batch.estimates, batch.runs, batch.head, tip.timeline
    connection.connection.cursor().execute(_WRITE_TIP.format(database.dialect.parameter), moved)
    return batch


def _numbers_itself(database: Database, connection: Connection, batch: "_Batch") -> bool:
    """Tell whether the database would give a large batch's estimates the right ids, which is a third quicker.

    It would not where ids have been skipped, or the latest estimates have been archived.
    """
    if len(batch.label_ids) < _MANY_ESTIMATES or not (query := database.dialect.next_id):
        return False
    return connection.exec_driver_sql(query.format("estimate_rows")).scalar() == batch.first_estimate


def _store_documents(connection: Connection, documents: Iterable[str]) -> None:
    if bodies := {digest(body): body for body in documents}:
        stored = set(connection.scalars(select(schema.documents.c.hash)))
        if rows := [{"hash": key, "body": body} for key, body in bodies.items() if key not in stored]:
            connection.execute(insert(schema.documents), rows)


class _Batch:
    """The rows of one transaction. The chains themselves move only once it is committed."""

    def __init__(self, entries: int, estimates: int, runs: int, head: bytes) -> None:
        self.entries, self.estimates, self.runs, self.head = entries, estimates, runs, head
        self.first_estimate = estimates + 1
        self.now = time.time_ns() // 1000
        self.ends: dict[ChainEnd, ChainEnd] = {}
        self.cells: dict[str, list[Any]] = defaultdict(list)
        self.parts: list[Estimates] = []
        self.label_ids: list[int] = []
        self.last_hash = b""
        self.knowledge: list[chain.ChainLink] = []  # its changes, without the bulky ones that alter nobody's rights

    def add(self, pending: Pending) -> None:
        entry, estimates = pending.entry, pending.records.estimates
        if (end := self.ends.get(pending.chain)) is None:
            end = self.ends[pending.chain] = ChainEnd(pending.chain.run, pending.chain.seq, pending.chain.hash)
        if isinstance(entry, Start):
            end.run = self.runs = self.runs + 1
            self.cells["runs"] += (end.run, entry.dryer, entry.source, entry.software, entry.live)
        elif isinstance(entry, Restored):
            self.entries, self.estimates = max(self.entries, entry.ids_from), max(self.estimates, entry.ids_from)
            self.runs = max(self.runs, entry.ids_from // 1000)  # a run takes over a millisecond to start
        assert end.run is not None
        self.entries += 1
        end.seq += 1
        pending.first_id, count = self.estimates + 1, len(estimates.time)
        first = pending.first_id if count else None
        span: tuple[int | None, int | None] = (None, None)
        if isinstance(entry, chain.BLOCKS):
            span = entry.block.time.item(0), entry.block.time.item(-1)
        words = chain.kind_of(entry), pending.actor, pending.body
        link = chain.ChainLink(self.entries, end.run, end.seq, self.now, count, first, *span, *words)
        end.hash = chain.link_hash(end.hash, link, pending.digest)
        self.head, self.last_hash = chain.next_head(self.head, end.hash), end.hash
        if end.run == schema.KNOWLEDGE and link.kind not in ("plans", "evaluate"):
            self.knowledge.append(link)
        self.cells["entries"] += (*link, end.hash, pending.data)
        if pending.checkpoint:
            self.cells["checkpoints"] += (end.run, end.seq, pending.checkpoint)
        for position, event in enumerate(pending.events):
            self.cells["events"] += (end.run, end.seq, position, *event)
        if first:
            self._add_estimates(estimates, pending.chain.labels, end)

    def _add_estimates(self, estimates: Estimates, stored: dict[Label, int], end: ChainEnd) -> None:
        ids = [stored.get(label) or end.labels.get(label, 0) for label in estimates.labels]
        if not all(ids):
            for index, row in np.column_stack(np.unique(estimates.label, return_index=True)).tolist():
                if not ids[index]:
                    ids[index] = end.labels[estimates.labels[index]] = self.estimates + 1 + row
                    self.cells["labels"] += (ids[index], end.run, *estimates.labels[index])
        count = len(estimates.time)
        self.label_ids += ids * count if len(ids) == 1 else np.array(ids, object).take(estimates.label).tolist()
        self.parts.append(estimates)
        self.estimates += count

    def estimate_cells(self, with_ids: bool) -> tuple[list[str], list[Any]]:
        """The columns that hold anything, and their cells row by row."""
        numbers = np.concatenate([part.numbers for part in self.parts], axis=1)
        columns: dict[str, Any] = {
            "label": self.label_ids,
            "time": np.concatenate([part.time for part in self.parts]).tolist(),
        }
        if with_ids:
            columns["id"] = range(self.first_estimate, self.estimates + 1)
        for index in np.flatnonzero((numbers == numbers).any(axis=1)).tolist():
            columns[NUMBERS[index]] = numbers[index].tolist()
        cells: list[Any] = [None] * (len(columns) * len(self.label_ids))
        for index, column in enumerate(columns.values()):
            cells[index :: len(columns)] = column
        return list(columns), cells
