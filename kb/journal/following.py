"""The queries by which a server keeps up with what other processes write."""

import json

from sqlalchemy import bindparam, func, literal_column, select

from dryframe.kb.journal.advisory_summaries import WholeDetails
from dryframe.kb.journal.reading import Snapshot
from dryframe.kb.journal.schema import KNOWLEDGE, entries, events, runs, tip
from dryframe.kb.records import Event

_LAST_ENTRY = select(tip.c.entries)
_RUN = entries.c.run + literal_column("0")  # walk the new entries, not the index of all runs
_GROWN = select(_RUN, func.max(entries.c.seq)).where(entries.c.id > bindparam("after")).group_by(_RUN)


def grown(journal: Snapshot, after: int | None) -> tuple[int, dict[int, int]]:
    """Return the id of the last entry, and the length of each run that has grown since the entry `after`.

    With no such entry, the lengths are those of the knowledge and of every live run.
    """
    last: int = journal.connection.scalar(_LAST_ENTRY)
    if after is None or after > last:
        length = select(func.max(entries.c.seq)).where(entries.c.run == runs.c.id).scalar_subquery()
        live = journal.connection.execute(select(runs.c.id, length).where(runs.c.live)).all()
        return last, {**dict(live), KNOWLEDGE: journal.chain(KNOWLEDGE).seq}
    return last, dict(journal.connection.execute(_GROWN, {"after": after}).all()) if last > after else {}


def events_after(journal: Snapshot, run: int, after: int, upto: int) -> list[Event]:
    """List the events of a run's entries after `after`, up to and including `upto`."""
    e = events.c
    query = select(e.seq, e.position, e.time, e.kind, e.subject, e.value, e.known, e.detail).order_by(e.seq, e.position)
    rows = journal.connection.execute(query.where(e.run == run, e.seq > after, e.seq <= upto))
    whole = WholeDetails(journal.connection, run)
    return [
        Event(time, kind, subject, value, known, json.loads(whole.of(seq, position, detail)))
        for seq, position, time, kind, subject, value, known, detail in rows
    ]


def backfills(journal: Snapshot, run: int | None, end: int) -> list[tuple[str, bytes]]:
    """Return the body and data of each backfilled block whose last sample has the time `end`."""
    among = entries.c.run == run, entries.c.kind == "backfill", entries.c.last_time == end
    return [tuple(row) for row in journal.connection.execute(select(entries.c.body, entries.c.data).where(*among))]
