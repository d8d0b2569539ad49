"""The queries behind trends: the outlines of a run's parts, and the estimates between them."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Select, select

from dryframe.kb.entries import Times
from dryframe.kb.journal import archived
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.estimates import (
    OF_ENTRY,
    EstimateFilter,
    archived_rows,
    assembled,
    block_end,
    during,
    read_labels,
)
from dryframe.kb.journal.reading import LAST, Snapshot
from dryframe.kb.journal.schema import entries, labels, outlines
from dryframe.kb.journal.schema import estimate_rows as rows
from dryframe.kb.records import NO_ESTIMATES, Estimates, Label

_DRAWN = ("value", "low", "high")


class Outline(NamedTuple):
    """A row of `outlines`, without its run."""

    part: int
    series: str
    last_id: int
    first_time: int
    last_time: int
    estimates: int
    points: bytes


_OUTLINES = select(*(outlines.c[name] for name in Outline._fields)).order_by(outlines.c.part)


def add(database: Database, run: int, new: Sequence[Outline]) -> None:
    """Store new outlines of a run, less those that another process has added meanwhile."""
    if new:
        with database.writing() as connection:
            done = end(connection, run)[0]
            if cells := list(chain.from_iterable((run, *outline) for outline in new if outline.part >= done)):
                database.dialect.insert(connection, "outlines", ("run", *Outline._fields), cells)


def end(connection: Connection, run: int) -> tuple[int, int]:
    """Return how many of a run's parts are outlined, and the id of their last estimate."""
    query = select(outlines.c.part + 1, outlines.c.last_id).where(outlines.c.run == run)
    parts, last_id = connection.execute(query.order_by(outlines.c.part.desc()).limit(1)).first() or (0, 0)
    return parts, last_id


def within(connection: Connection, run: int, series: Collection[str], start: int, end: int) -> list[Outline]:
    """List the outlines of some series that lie wholly between two times, in order of time."""
    inside = outlines.c.first_time >= start, outlines.c.last_time <= end
    query = _OUTLINES.where(outlines.c.run == run, outlines.c.series.in_(series), *inside)
    return [Outline(*row) for row in _tuples(connection, query.order_by(outlines.c.first_time))]


def of_parts(connection: Connection, run: int, first: int, last: int = LAST) -> list[Outline]:
    """List the outlines of every series for the parts from `first` to `last`."""
    query = _OUTLINES.where(outlines.c.run == run, outlines.c.part.between(first, last))
    return [Outline(*row) for row in _tuples(connection, query)]


def estimates_between(
    connection: Connection,
    run: int,
    start: int,
    end: int,
    after: int = 0,
    most: int | None = None,
    also: Sequence[str] = (),
) -> tuple[Times, Estimates]:
    """Read up to `most` estimates between two times and past the id `after`, with the drawn numbers and `also`."""
    numbers = (*_DRAWN, *also)
    query = (
        select(rows.c.id, rows.c.label, rows.c.time, *(rows.c[name] for name in numbers))
        .select_from(entries.join(rows, OF_ENTRY))
        .where(entries.c.run == run, entries.c.kind == "samples", during(start, end))
        .where(
            entries.c.last_time.between(start, block_end(connection, run, end)), rows.c.id + 0 * entries.c.seq > after
        )
        .order_by(entries.c.last_time, rows.c.id)
    )
    form = [("id", "i8"), ("label", "i8"), ("time", "i8"), *((name, "f8") for name in numbers)]
    tables, left = [], LAST if most is None else most
    for table in archived_rows(connection, run, EstimateFilter(start, end)):
        tables.append(table[table["id"] > after][:left][[name for name, _ in form]].astype(form))
        if not (left := left - len(tables[-1])):
            break
    table = np.concatenate([*tables, np.array(_tuples(connection, query.limit(most)), form)])
    if tables:  # a block that could not be archived lies between pages
        table = table[table["id"].argsort(kind="stable")[:most]]
    return table["id"], assembled(connection, run, table["id"], table) if len(table) else NO_ESTIMATES


def labels_of(connection: Connection, ids: Sequence[int]) -> dict[int, Label]:
    """Return the label of each estimate, by its id."""
    query = select(rows.c.id, *(labels.c[name] for name in Label._fields)).where(rows.c.id.in_(ids))
    query = query.join_from(rows, labels, labels.c.id == rows.c.label)
    by_estimate = {row[0]: Label(*row[1:]) for row in _tuples(connection, query)}
    for page, places in archived.by_estimate(connection, [key for key in ids if key not in by_estimate]):
        keys, used = page.ids[places], page.column("label")[places]
        by_label = read_labels(connection, page.run, np.unique(used).tolist(), keys, used)
        by_estimate |= {key: by_label[label] for key, label in zip(keys.tolist(), used.tolist(), strict=True)}
    return by_estimate


def seq_at(connection: Connection, run: int, time: int) -> int:
    """Return the seq of the first block that ends at `time` or later, or `LAST` if there is none."""
    block = Snapshot(connection).block_from(run, time)
    return block.link.seq if block else LAST


def _tuples(connection: Connection, query: Select[Any]) -> list[Any]:
    with connection.execute(query) as result:
        return list(result.cursor.fetchall())
