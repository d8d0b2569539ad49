"""A sheet's tables and their channels, from the roles of its columns.

A sheet may have a column for each tag, a row for each tag, or a pair of time and value columns for each tag.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.column_roles import ColumnRoles, keeps_time_for, quality_applies_to, value_column
from dryframe.adapters.files.formats.archive import Archive
from dryframe.adapters.files.header import SheetColumn, find_header
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import Sheet, texts
from dryframe.adapters.files.time_columns import (
    TimeColumns,
    find_time_columns,
    repeated_clocks,
)
from dryframe.adapters.files.variables import Expected, VariableNames, split_unit

Batches = Iterator[pl.DataFrame]

_TYPED_VALUE = re.compile("(?:int|float|real|double|bool|string)value|value(?:int|float|real|double|bool|string)")
_KEPT_BYTES = 8 * 2**20  # a file this small is split once, however often it is passed over


def filled_down(batches: Batches, column: int) -> Batches:
    """Fill a column's empty cells from above, for a tag that is written only at the top of its rows."""
    latest = None
    for batch in batches:
        cells = texts(batch[str(column)]).forward_fill()
        cells = cells if latest is None else cells.fill_null(latest)
        latest = cells[-1] if len(cells) else latest
        yield batch.with_columns(cells)


def filled_across(batches: Batches, column: int, others: list[int]) -> Batches:
    """Fill a column's empty cells from `others`.

    A database keeps a column of values for each type, and fills one of them in a row.
    """
    for batch in batches:
        cells = [texts(batch[str(index)]) for index in dict.fromkeys((column, *others))]
        given = (typed.set(typed.is_in(["NULL", "null", r"\N"]).fill_null(False), None) for typed in cells)
        yield batch.with_columns(pl.coalesce(given))


@dataclass(frozen=True, eq=False)
class Channel:
    """One series of values in a sheet: a column, or a tag's rows. The site may or may not use it."""

    texts: tuple[str, ...]  # its name, then its unit, description or group
    column: SheetColumn
    qualities: tuple[SheetColumn, ...] = ()
    tag: tuple[str, str] | None = None  # its rows' tag and unit cells, where there is a row a tag
    unit: SheetColumn | None = None  # beside it, in a wide table
    aliases: tuple[str, ...] = ()  # tags that tell it from others with its header: "Temp #2", "Logger A Temp"

    @property
    def unit_texts(self) -> tuple[str, ...]:
        """All the texts that may state the unit."""
        return (*self.texts, *(self.unit.cells[:1] if self.unit else ()))


@dataclass
class TimedTable:
    """Columns that share a clock."""

    times: TimeColumns
    channels: list[Channel]
    own_clock: bool = False
    tag: SheetColumn | None = None
    unit: SheetColumn | None = None
    reported: TimeColumns | None = None
    labels: dict[int, SheetColumn] = field(default_factory=dict)  # by slot
    places: tuple[SheetColumn, ...] = ()  # those that say which dryer or sampling point a row is from


class Layout:
    """The tables of one sheet, and the channels in them."""

    def __init__(self, sheet: Sheet, expected: Expected, options: Options, archive: Archive | None = None) -> None:
        self._archive = archive  # its unpacked files last only while it is held
        self.sheet, self.names = sheet, VariableNames(expected)
        self.header = find_header(sheet, self.names.knows, options.header_row)
        self._expected, self.options = expected, options
        self._roles = ColumnRoles(self.header, self.names, expected, options)
        self._fills: list[Callable[[Batches], Batches]] = []
        self.names_row = sheet.head[self.header.row - 1] if self.header.row else []
        self.shown: dict[str, str] = {}  # by option, the notation that the sheet proves to have as it is read
        self.tables = self._tables()

    def batches(self, numeric: frozenset[int] = frozenset()) -> Batches:
        """Yield the sheet's data rows. The `numeric` columns may come as floats."""
        if not numeric and (self.sheet.size or self.sheet.path.stat().st_size) <= _KEPT_BYTES:
            batches = iter(self._cached_batches)
        else:
            batches = self.sheet.batches(replace(self.header.body, numeric=numeric))
        for fill in self._fills:
            batches = fill(batches)
        return batches

    def count_rows(self, *cells: SheetColumn | None, having: SheetColumn | None = None) -> dict[tuple[str, ...], int]:
        """Count the rows with each combination of `cells`, among those with a number in `having`."""
        counts: dict[tuple[str, ...], int] = {}
        for batch in self.batches():
            if having:
                batch = batch.filter(batch[str(having.index)].cast(pl.String).str.contains(r"^\s*[-+]?[\d.,]+"))
            raw = batch.select(
                (pl.col(str(column.index)) if column else pl.lit("")).alias(f"cell {position}")
                for position, column in enumerate(cells)
            )
            counted = raw.group_by(raw.columns, maintain_order=True).len()
            clean = (texts(counted[name]).fill_null("") for name in raw.columns)
            for *combination, count in zip(*clean, counted["len"], strict=True):
                counts[tuple(combination)] = counts.get(tuple(combination), 0) + count
            limits.within(limits.TAGS, len(counts), str(self.sheet), "tags or codes in a column")
        return counts

    @cached_property
    def _cached_batches(self) -> list[pl.DataFrame]:
        return list(self.sheet.batches(self.header.body))

    def _tables(self) -> list[TimedTable]:
        columns = [column for column in self.header.columns if column.texts or column.cells]
        columns = [column for column in columns if self._roles.stated.get(column) != "ignore"]
        labels = self._roles.labels(columns)
        chosen = {words.key(header) for header, _ in self.options.only}
        marks = words.DRYER | (words.SAMPLING_POINT if self._expected.lab else frozenset())
        places = tuple(c for c in columns if words.key(c.title) in chosen or self._roles.is_place(c, marks))
        free = [column for column in columns if column not in (*labels.values(), *places)]
        candidates = [column for column in free if not self._roles.is_variable(column)]
        if pairs := self._time_value_pairs(repeated_clocks(candidates), free):
            return pairs
        times, reported = find_time_columns(candidates, self.options.time_column, str(self.sheet), self._expected.lab)
        table = TimedTable(times, [], reported=reported, labels=labels, places=places)
        taken = (*times.columns, *(reported.columns if reported else ()))
        self._add_channels(table, [column for column in free if column not in taken])
        return [table]

    def _time_value_pairs(self, clocks: list[SheetColumn], columns: list[SheetColumn]) -> list[TimedTable]:
        """Return a table for each pair of a time and a value column, or none if the sheet has another form."""
        tables = []
        for clock, end in zip(clocks, [*(clock.index for clock in clocks[1:]), limits.COLUMNS], strict=False):
            group = [column for column in columns if clock.index < column.index < end]
            qualities = tuple(filter(self._roles.is_quality, group))
            values = [column for column in group if column not in qualities and column.kind in ("number", "empty")]
            if (
                not values
                or values[0].index != clock.index + 1
                or any(column.kind == "number" for column in values[1:])
            ):
                return []
            if not keeps_time_for(clock, values[0], clocks[0]):
                return []
            names = [
                text for text in (*values[0].texts, *clock.texts) if words.key(text) not in words.TIME | words.VALUE
            ]
            channel = Channel(tuple(names) or (values[0].title,), values[0], qualities)
            tables.append(TimedTable(TimeColumns(clock), [channel], own_clock=True))
        return tables

    def _add_channels(self, table: TimedTable, columns: list[SheetColumn]) -> None:
        """Add to a table the channels in `columns`."""
        qualities = [column for column in columns if self._roles.is_quality(column)]
        rest = [column for column in columns if column not in qualities]
        numeric = [column for column in rest if column.kind == "number"]
        value = self._roles.stated_as("value") or self._roles.called(numeric or rest, words.VALUE)
        if not value and len(numeric) == 1 and self._roles.called(rest, words.TAG):  # Home Assistant's values
            value = self._roles.called(numeric, frozenset({"state"}))
        if tag := self._roles.tag_column(rest, value):
            value = value or value_column([column for column in rest if column is not tag])
        if tag and value:
            self._add_tag_channels(table, tag, value, rest, tuple(qualities))
            return
        units = {other: unit for other in rest if (unit := self._roles.unit_beside(other, rest))}
        rest = [column for column in rest if column not in units.values()]
        sensor = self._roles.sensor_column(rest)
        sensors = [name for (name,) in self.count_rows(sensor) if name and name != sensor.name] if sensor else []
        if len(sensors) > 1:
            limits.within(limits.TAGS, len(sensors) * len(rest), str(self.sheet), "tags or codes in a column")
            table.tag, table.own_clock = sensor, True
            rest = [column for column in rest if column is not sensor]
        headers = Counter(column.texts for column in rest)
        seen: Counter[tuple[str, ...]] = Counter()
        for column in rest:
            own = tuple(quality for quality in qualities if quality_applies_to(quality, column, qualities, rest))
            names = column.texts
            if column is value and len([other for other in rest if other.kind == "number"]) == 1:  # a file a tag
                names = (*names, *self.header.titles, self.sheet.tab or self.sheet.path.stem)
            channel = Channel(names or (column.title,), column, own, unit=units.get(column))
            of_sensors = {name: f"{name} {column.title}" for name in sensors}
            seen[column.texts] += 1
            if table.tag:
                table.channels += [
                    replace(channel, texts=(title, *column.texts[1:]), tag=(name, ""))
                    for name, title in of_sensors.items()
                ]
            elif column.texts and headers[column.texts] > 1:
                table.channels.append(replace(channel, aliases=(f"{column.title} #{seen[column.texts]}",)))
            else:
                aliases = (form for title in of_sensors.values() for form in (title, split_unit(title)[0]))
                table.channels.append(replace(channel, aliases=tuple(aliases)))

    def _add_tag_channels(
        self,
        table: TimedTable,
        tag: SheetColumn,
        value: SheetColumn,
        columns: list[SheetColumn],
        qualities: tuple[SheetColumn, ...],
    ) -> None:
        table.tag, table.unit, table.own_clock = tag, self._roles.called(columns, words.UNIT), True
        if 2 * len(tag.cells) <= self._roles.head_rows:
            self._fills.append(partial(filled_down, column=tag.index))
        if typed := [column.index for column in columns if _TYPED_VALUE.fullmatch(words.key(column.name))]:
            self._fills.append(partial(filled_across, column=value.index, others=typed))
        for name, unit in self.count_rows(tag, table.unit):
            if name and not name.startswith(words.LOGGER_MARK) and name != tag.name:
                names = (name, *filter(None, [unit]), *(f"[{u}]" for u in words.BRACKETS.findall(value.name)))
                table.channels.append(Channel(names, value, qualities, (name, unit)))
