"""Read estimates back: as arrays for consecutive entries of a run, or as rows that match a search."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from heapq import merge
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from dryframe.kb.entries import Times
from dryframe.kb.journal import archived
from dryframe.kb.journal.archive_format import ESTIMATE_ROW, Page, estimate_ids
from dryframe.kb.journal.chain import ChainLink
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import LAST, Snapshot
from dryframe.kb.journal.schema import entries, labels
from dryframe.kb.journal.schema import estimate_rows as rows
from dryframe.kb.records import NUMBERS, Estimates, Label

OF_ENTRY = (rows.c.id >= entries.c.first_estimate) & (rows.c.id < entries.c.first_estimate + entries.c.estimates)
_LABEL = [labels.c[name] for name in Label._fields]
_LABELS = select(labels.c.id, *_LABEL).where(
    labels.c.run == bindparam("run"), labels.c.id.in_(bindparam("ids", expanding=True))
)
_ROWS = select(rows.c.id, rows.c.time, rows.c.label, *(rows.c[name] for name in NUMBERS))
_MOST_OF_AN_ENTRY = 2**24  # far more than any block has: a damaged count must not fill the memory


class EstimateFilter(NamedTuple):
    """Which of a run's estimates to read. Times are inclusive, and a field that is None matches all."""

    start: int = -LAST
    end: int = LAST
    output: str | None = None
    batch: str | None = None
    lot: str | None = None
    frame: str | None = None  # a name, for all its versions, or name@version
    quality: str | None = None


class EstimateRow(msgspec.Struct, frozen=True, gc=False):
    """One stored estimate."""

    id: int
    time: int
    label: Label
    numbers: tuple[float | None, ...]  # in the order of NUMBERS


def of_entries(connection: Connection, links: Sequence[ChainLink]) -> tuple[Times, Estimates]:
    """Read the ids and estimates of consecutive entries of one run. Raises `Altered` if a row is missing."""
    table = rows_of_entries(connection, links)
    ids = table["id"].copy()
    return ids, assembled(connection, links[0].run, ids, table) if len(ids) else Estimates.join([])


def rows_of_entries(connection: Connection, links: Sequence[ChainLink]) -> Any:
    """Read the estimates of consecutive entries of one run as an array of `ESTIMATE_ROW`."""
    run, blocks = links[0].run, [link for link in links if link.estimates]
    horizon = archived.horizon(connection, run) if blocks else None
    tables, done = list[Any](), 0
    if horizon and blocks[0].seq <= horizon.seq:
        seqs = np.array([link.seq for link in blocks], np.int64)
        for page in archived.by_seq(connection, run, blocks[0].seq - 1, blocks[-1].seq):
            start, stop = seqs.searchsorted(page.column("seq")[[0, -1]] + (0, 1)).tolist()
            if start < stop:
                tables += _unarchived(connection, blocks[done:start]), _in_page(page, blocks[start:stop])
                done = stop
    return np.concatenate([*tables, _unarchived(connection, blocks[done:])])


def _in_page(page: Page, links: Sequence[ChainLink]) -> Any:
    ids = _ids(links)
    table = page.estimates[(page.ids >= ids[0]) & (page.ids <= ids[-1])]
    if len(table) != len(ids):
        raise Altered(f"the archive does not hold the estimates {ids[0]} to {ids[-1]}")
    return table


def _ids(links: Sequence[ChainLink]) -> Times:
    firsts, counts = np.array([(link.first_estimate or 0, link.estimates) for link in links], np.int64).reshape(-1, 2).T
    if counts.max(initial=0) > _MOST_OF_AN_ENTRY:
        raise Altered(f"entry {links[int(counts.argmax())].id} claims more estimates than a block can have")
    if (disordered := firsts[1:] < (firsts + counts)[:-1]).any():  # the rows would be given to the wrong entries
        raise Altered(f"entry {links[int(disordered.argmax())].id} or the next claims estimates that are not its own")
    return estimate_ids(firsts, counts)


def _unarchived(connection: Connection, links: Sequence[ChainLink]) -> Any:
    table = np.zeros(len(ids := _ids(links)), ESTIMATE_ROW)
    if not len(ids):
        return table
    scope: Select[Any] = select().select_from(rows).where(rows.c.id.between(int(ids[0]), int(ids[-1])))
    if ids[-1] - ids[0] >= len(ids):  # other runs were written in between
        between = entries.c.seq.between(links[0].seq, links[-1].seq)
        scope = select().select_from(entries).join(rows, OF_ENTRY).where(entries.c.run == links[0].run, between)
    counts = connection.execute(scope.add_columns(func.count(), *(func.count(rows.c[n]) for n in NUMBERS))).one()
    if counts[0] != len(ids):
        missing = np.setdiff1d(ids, connection.scalars(scope.add_columns(rows.c.id)).all())
        raise Altered(f"estimate {missing[0] if len(missing) else ids[0]} was removed")
    filled = ["label", "time", *(name for name, count in zip(NUMBERS, counts[1:], strict=True) if count)]
    query = scope.add_columns(*(rows.c[name] for name in filled)).order_by(rows.c.id)
    with connection.execute(query) as result:  # the driver's own tuples take half the time of SQLAlchemy's rows
        fetched = np.array(result.cursor.fetchall(), [(name, ESTIMATE_ROW[name]) for name in filled])
    table["id"] = ids
    for name in ("label", "time", *NUMBERS):
        table[name] = fetched[name] if name in filled else np.nan
    return table


def assembled(connection: Connection, run: int, ids: Times, table: Any) -> Estimates:
    """Build estimates from a structured array of their labels' ids, their times, and any of their numbers."""
    numbers = np.full((len(NUMBERS), len(ids)), np.nan)
    for name in set(NUMBERS).intersection(table.dtype.names):
        numbers[NUMBERS.index(name)] = table[name]
    used, index = np.unique(table["label"], return_inverse=True)
    labels_by_id = read_labels(connection, run, used.tolist(), ids, table["label"])
    return Estimates(table["time"].copy(), index, [labels_by_id[label] for label in used.tolist()], numbers)


def search(connection: Connection, run: int, wanted: EstimateFilter) -> Iterator[EstimateRow]:
    """Yield a run's estimates that match, in order of time."""
    moved = (
        row for table in archived_rows(connection, run, wanted) for row in _labelled(connection, run, _tuples(table))
    )
    with closing(moved), closing(_search_database(connection, run, wanted)) as kept:
        yield from merge(moved, kept, key=attrgetter("time"))  # blocks that stayed may lie between pages


def _search_database(connection: Connection, run: int, wanted: EstimateFilter) -> Generator[EstimateRow, None, None]:
    if (query := _matching(connection, run, wanted, _ROWS)) is not None:
        query = query.order_by(entries.c.last_time, rows.c.id)
        with connection.execute(query, execution_options={"yield_per": 1024}) as result:
            for page in result.partitions():
                yield from _labelled(connection, run, page)


def count(connection: Connection, run: int, wanted: EstimateFilter, most: int) -> int:
    """Count the estimates that `search` would give, but stop at `most`."""
    counted = 0
    for table in archived_rows(connection, run, wanted):
        if (counted := counted + len(table)) >= most:
            return most
    if (query := _matching(connection, run, wanted, select(rows.c.id).limit(most - counted))) is not None:
        counted += connection.scalar(select(func.count()).select_from(query.subquery())) or 0
    return counted


def latest_names(connection: Connection, field: str, most: int) -> list[str]:
    """List the distinct values that one field of a label has had, such as `lot`, the latest first."""
    column = labels.c[field]
    query = select(column).where(column.is_not(None)).group_by(column).order_by(func.max(labels.c.id).desc())
    return list(connection.scalars(query.limit(most)))


def extent(connection: Connection, run: int, wanted: EstimateFilter) -> tuple[int, int] | None:
    """Return the times of the first and the last estimate that `search` would give."""
    span, query = (
        Snapshot(connection).sample_span(run),
        _matching(connection, run, wanted, select(rows.c.time).limit(1)),
    )
    if span is None or query is None:
        return None
    unnamed = not _words(wanted)  # so the run's own ends may do, and no archive need be read
    first = span[0] if unnamed and wanted.start <= span[0] <= wanted.end else None
    last = span[1] if unnamed and wanted.start <= span[1] <= wanted.end else None
    if first is None:  # blocks that stayed in the database may lie before or between archived pages
        first = connection.scalar(query.order_by(entries.c.last_time, rows.c.id))
        earlier = archived_rows(connection, run, wanted if first is None else wanted._replace(end=first))
        if (first := next((table["time"].item(0) for table in earlier), first)) is None:
            return None
    if last is None:
        last = connection.scalar(query.order_by(entries.c.last_time.desc(), rows.c.id.desc()))
        later = archived_rows(connection, run, wanted if last is None else wanted._replace(start=last), backwards=True)
        last = next((table["time"].item(-1) for table in later), last)
    return first, last


def archived_rows(connection: Connection, run: int, wanted: EstimateFilter, backwards: bool = False) -> Iterator[Any]:
    """Yield, page by page, the archived estimates that match, as arrays of `ESTIMATE_ROW` that are not empty."""
    if not (horizon := archived.horizon(connection, run)) or horizon.time < wanted.start:
        return
    words = _words(wanted)
    matching = set(connection.scalars(select(labels.c.id).where(labels.c.run == run, *words))) if words else None
    for page in archived.by_time(connection, run, wanted.start, wanted.end, matching, backwards):
        table = page.estimates[(page.estimates["time"] >= wanted.start) & (page.estimates["time"] <= wanted.end)]
        if len(table := table if matching is None else table[np.isin(table["label"], list(matching))]):
            yield table


def _words(wanted: EstimateFilter) -> list[ColumnElement[bool]]:
    """The conditions that a filter sets on labels."""
    names = ("output", "batch", "lot", "quality")
    words = [labels.c[name] == word for name in names if (word := getattr(wanted, name)) is not None]
    if wanted.frame:
        prefix = wanted.frame if "@" in wanted.frame else f"{wanted.frame}@"
        words.append(func.substr(labels.c.frame, 1, len(prefix)) == prefix)
    return words


def _matching(connection: Connection, run: int, wanted: EstimateFilter, query: Select[Any]) -> Select[Any] | None:
    """Narrow a query to what is wanted; None if nothing can match.

    A label has the id of its first estimate, so nothing earlier need be read.
    """
    start, words = wanted.start, _words(wanted)
    if words:
        if (label := connection.scalar(select(func.min(labels.c.id)).where(labels.c.run == run, *words))) is None:
            return None
        start = max(start, connection.scalar(select(rows.c.time).where(rows.c.id == label)) or start)
    return (
        query.select_from(entries.join(rows, OF_ENTRY).join(labels, labels.c.id == rows.c.label))
        .where(entries.c.run == run, entries.c.kind == "samples", during(start, wanted.end), *words)
        .where(entries.c.last_time.between(start, block_end(connection, run, wanted.end)))
    )


def by_id(connection: Connection, estimate: int) -> EstimateRow | None:
    """Read one estimate, if it exists."""
    query = _ROWS.add_columns(labels.c.run).join_from(rows, labels, labels.c.id == rows.c.label)
    row = connection.execute(query.where(rows.c.id == estimate)).first()
    if row:
        return _labelled(connection, row[-1], [row[:-1]])[0]
    for page, places in archived.by_estimate(connection, [estimate]):
        return _labelled(connection, page.run, _tuples(page.estimates[places]))[0]
    return None


def during(start: int, end: int) -> ColumnElement[bool]:
    """Make the condition that an estimate's time is from `start` to `end`, for rows joined to their entries.

    Were it on the rows alone, PostgreSQL would scan them all to apply it first.
    """
    return (rows.c.time + 0 * entries.c.seq).between(start, end)


def block_end(connection: Connection, run: int, time: int) -> int:
    """Return the last time of the first block that ends at `time` or later, or `time` if there is none."""
    among = entries.c.run == run, entries.c.kind == "samples", entries.c.last_time >= time
    return int(connection.scalar(select(func.coalesce(func.min(entries.c.last_time), time)).where(*among)) or 0)


def _tuples(table: Any) -> list[tuple[Any, ...]]:
    """Convert archived estimates to what `_ROWS` selects."""
    return [
        (estimate, time, label, *(None if number != number else number for number in numbers))
        for estimate, label, time, *numbers in table.tolist()
    ]


def _labelled(connection: Connection, run: int, page: Sequence[Sequence[Any]]) -> list[EstimateRow]:
    """Give rows their labels. Many share one, so each is read once."""
    ids, times, used, *numbers = zip(*page, strict=True)
    labels_by_id = read_labels(connection, run, list(set(used)), ids, used)
    return list(map(EstimateRow, ids, times, map(labels_by_id.__getitem__, used), zip(*numbers, strict=True)))


def read_labels(connection: Connection, run: int, wanted: list[int], ids: Any, label_ids: Any) -> dict[int, Label]:
    """Read the labels `wanted`, which are the distinct ones among the `label_ids` of the estimates `ids`."""
    labels_by_id = {row[0]: Label(*row[1:]) for row in connection.execute(_LABELS, {"run": run, "ids": wanted})}
    if len(labels_by_id) < len(wanted):
        raise Altered(
            f"the label of estimate {ids[np.isin(label_ids, list(labels_by_id)).argmin()]} was removed or changed"
        )
    return labels_by_id
