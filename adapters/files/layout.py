"""A sheet's tables and their channels, from the roles of its columns.

A sheet may have a column for each tag, a row for each tag, or tables side by side that each have their own times.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import polars as pl

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.column_roles import ColumnRoles, keeps_time_for, qualities_by_column
from dryframe.adapters.files.header import SheetColumn, find_header
from dryframe.adapters.files.notes import Notes
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import Batches, Sheet, texts
from dryframe.adapters.files.time_columns import TimeColumns, find_time_columns, repeated_clocks, side_by_side
from dryframe.adapters.files.timestamps import WrittenDate, dates_in
from dryframe.adapters.files.variables import Expected, VariableNames, split_unit, stated_units
from dryframe.adapters.files.words import key

LOGGER_MARK = "$RT_"  # begins the tag of a row of WinCC's that is no reading
_TYPED_VALUE = re.compile("(?:int|float|real|double|bool|string)value|value(?:int|float|real|double|bool|string)")
_KEPT_BYTES = 8 * 2**20  # a file this small is split once, however often it is passed over


@dataclass(eq=False)
class Channel:
    """One series of values in a sheet: a column, or a tag's rows. The site may or may not use it."""

    texts: tuple[str, ...]  # its name, then its unit, description or group
    column: SheetColumn
    qualities: tuple[SheetColumn, ...] = ()
    tag: tuple[str, ...] = ()  # its rows' cells under `TimedTable.keys`, where it has only some of the rows
    unit: SheetColumn | None = None  # beside it, in a wide table
    aliases: tuple[str, ...] = ()  # tags that tell it from others with its header: "Temp #2", "Logger A Temp"
    legend: tuple[str, ...] = ()  # what the rows above the header say of it

    @property
    def unit_texts(self) -> tuple[str, ...]:
        """All the texts that may state the unit. What stands in a row or column of units is in square brackets."""
        units = (*self.tag[1:2], *(self.unit.cells[:1] if self.unit else ()), self.column.unit)
        return (*self.texts, *(f"[{unit.strip('[]')}]" for unit in units if unit), *self.legend)


@dataclass
class TimedTable:
    """Columns that share a clock."""

    times: TimeColumns
    channels: list[Channel]
    own_clock: bool = False
    keys: tuple[SheetColumn | None, ...] = ()  # of the tag, the unit and any sensors, where rows differ in channel
    reported: TimeColumns | None = None
    labels: dict[int, SheetColumn] = field(default_factory=dict)  # by slot
    places: tuple[SheetColumn, ...] = ()  # those that say which dryer or sampling point a row is from
    roles: dict[SheetColumn, str] = field(default_factory=dict)  # as `--role` would give them

    @property
    def tag(self) -> SheetColumn | None:
        """The column of tags or, in a table with a row a sensor, that of the sensors."""
        return self.keys[0] if self.keys else None

    @property
    def unit(self) -> SheetColumn | None:
        """The column of the tags' units."""
        return self.keys[1] if self.keys else None

    @property
    def batch(self) -> SheetColumn | None:
        """The column of batches, or else that of lots."""
        by_role = {role: column for column, role in self.roles.items()}
        return by_role.get("batch") or by_role.get("lot")


class Layout:
    """The tables of one sheet and the channels in them, with the options by which it is read."""

    def __init__(self, sheet: Sheet, expected: Expected, options: Options, notes: Notes) -> None:
        self.sheet, self.expected, self.options, self.notes = sheet, expected, options, notes
        self.names = VariableNames(expected)
        self.header = find_header(sheet, self.names.knows, options.header_row)
        self.shown: dict[str, str | None] = {}  # by option, the notation that the sheet proves to have as it is read
        self._roles = ColumnRoles(self.header.columns, self.names, expected, options)
        self._written_once: list[SheetColumn] = []
        self._typed_values: list[SheetColumn] = []  # a database has a column for each type, and fills one in a row
        self._qualified: dict[SheetColumn, SheetColumn] = {}  # by column of results, the one with < or > before it
        self.tables = self._tables()
        self._describe_channels()

    @cached_property
    def title_dates(self) -> list[list[WrittenDate]]:
        """The dates in the sheet's name, in its titles and in the file's name, for each of those that has any."""
        places = ([self.sheet.tab or ""], self.header.titles, [self.sheet.path.stem])
        return [dates for place in places if (dates := [*{date: 0 for text in place for date in dates_in(text)}])]

    def batches(self, numeric: frozenset[int] = frozenset()) -> Batches:
        """Yield the sheet's data rows. The `numeric` columns may come as floats."""
        is_small = (self.sheet.size or self.sheet.path.stat().st_size) <= _KEPT_BYTES and not numeric
        latest: dict[SheetColumn, pl.Series] = {}
        for batch in self._all_batches if is_small else self.sheet.batches(self.header.body._replace(numeric=numeric)):
            for column in self._written_once:
                cells = pl.concat([latest.get(column, pl.Series([None], dtype=pl.String)), column.text(batch)])
                cells = cells.forward_fill().alias(str(column.index))
                batch, latest[column] = batch.with_columns(cells[1:]), cells[-1:]
            if values := [column.text(batch).replace(["NULL", "null", r"\N"], None) for column in self._typed_values]:
                batch = batch.with_columns(pl.coalesce(values))
            for column, qualifier in self._qualified.items():
                signs = qualifier.text(batch).fill_null("").str.strip_chars("=")
                batch = batch.with_columns((signs + column.text(batch)).alias(str(column.index)))
            yield batch

    def count_rows(self, *columns: SheetColumn | None, having: SheetColumn | None = None) -> Counter[tuple[str, ...]]:
        """Count the rows with each combination of cells in `columns`, among those with a number in `having`."""
        counts: Counter[tuple[str, ...]] = Counter()
        for batch in self.batches():
            if having:
                batch = batch.filter(having.raw(batch).cast(pl.String).str.contains(r"^\s*[-+]? *[\d.,]+"))
            cells = {f"key {at}": column.raw(batch) if column else pl.lit("") for at, column in enumerate(columns)}
            *combinations, amounts = batch.group_by(**cells, maintain_order=True).len()
            stripped = (texts(part).fill_null("") for part in combinations)
            for *combination, amount in zip(*stripped, amounts, strict=True):
                counts[tuple(combination)] += amount
            limits.within(limits.TAGS, len(counts), str(self.sheet), "tags or codes in a column")
        return counts

    @cached_property
    def _all_batches(self) -> list[pl.DataFrame]:
        return list(self.sheet.batches(self.header.body))

    def _tables(self) -> list[TimedTable]:
        roles, chosen = self._roles, {key(header) for header, _ in self.options.only}
        columns = [c for c in self.header.columns if (c.texts or c.cells) and roles.stated.get(c) != "ignore"]
        labels = roles.labels()
        places = tuple(column for column in columns if key(column.title) in chosen or roles.is_place(column))
        self._qualified = {value: c for c, value in pairwise(columns) if c.any("[<>≤≥]=?") and c.all("[<>≤≥=]=?")}
        free = [column for column in columns if column not in (*labels.values(), *places, *self._qualified.values())]
        candidates = [column for column in free if not roles.is_variable(column)]
        if tables := self._time_value_pairs(repeated_clocks(candidates), free):
            return tables
        source, titles = str(self.sheet), " ".join(self.header.titles) if self.title_dates else None
        for span in side_by_side(candidates, free):
            own = [column for column in candidates if column.index in span]
            times, reported = find_time_columns(own, self.options, source, self.expected.lab, titles)
            table = TimedTable(times, [], reported=reported, places=tuple(c for c in places if c.index in span))
            table.labels = {slot: column for slot, column in labels.items() if column.index in span}
            table.roles = {column: self.expected.name(slot) for slot, column in table.labels.items()}
            self._written_once += table.labels.values() if times.elapsed else ()
            taken = (*times.columns, *(reported.columns if reported else ()))
            self._add_channels(table, [column for column in free if column.index in span and column not in taken])
            tables.append(table)
        return tables

    def _describe_channels(self) -> None:
        """Give each channel its legend, and number the columns that have one header."""
        by_header: dict[tuple[str, ...], list[Channel]] = {}
        for channel in (channel for table in self.tables for channel in table.channels):
            channel.legend = tuple(self.header.legend_of(channel.texts[0], channel.column))
            if not channel.tag:
                by_header.setdefault(tuple(map(key, channel.texts)), []).append(channel)
        for same in (same for same in by_header.values() if len(same) > 1):
            for number, channel in enumerate(same, 1):
                channel.aliases = (f"{channel.texts[0]} #{number}",)

    def _time_value_pairs(self, clocks: list[SheetColumn], columns: list[SheetColumn]) -> list[TimedTable]:
        """Return a table for each pair of a time and a value column, or none if the sheet has another form."""
        tables = []
        for clock, end in zip(clocks, [*(clock.index for clock in clocks[1:]), limits.COLUMNS], strict=False):
            group = [column for column in columns if clock.index < column.index < end]
            qualities = tuple(filter(self._roles.is_quality, group))
            value, *others = [c for c in group if c not in qualities and c.kind in ("number", "empty")] or [clock]
            if (
                value.index != clock.index + 1
                or any(c.cells for c in others)
                or not keeps_time_for(clock, value, clocks[0])
            ):
                return []
            names = tuple(text for text in (*value.texts, *clock.texts) if key(text) not in words.TIME | words.VALUE)
            tables.append(TimedTable(TimeColumns(clock), [Channel(names or (value.title,), value, qualities)], True))
        return tables

    def _add_channels(self, table: TimedTable, columns: list[SheetColumn]) -> None:
        """Add to a table the channels in `columns`."""
        qualities = [column for column in columns if self._roles.is_quality(column)]
        table.roles |= dict.fromkeys(qualities, "quality")
        rest = [column for column in columns if column not in qualities]
        tag, value = self._roles.tag_and_value(rest)
        if tag and value:
            return self._add_tag_channels(table, tag, value, [c for c in rest if c not in (tag, value)], qualities)
        units = {column: unit for column in rest if (unit := self._roles.unit_beside(column, rest))}
        rest = [column for column in rest if column not in units.values()]
        keys = self._roles.sensor_columns(rest)
        sensors = [row for row in self.count_rows(*keys) if row[0] not in ("", keys[0].name)] if keys else []
        limits.within(limits.TAGS, len(sensors) * len(rest), str(self.sheet), "tags or codes in a column")
        if len(sensors) > 1:
            table.keys, table.own_clock = (keys[0], None, *keys[1:]), True
            table.roles |= dict.fromkeys(keys, "sensor")
        rest = [column for column in rest if column not in table.keys]
        applying = qualities_by_column(qualities, rest)
        for idle in set(qualities).difference(*applying.values(), self._roles.stated):  # "Fan status" is a signal
            applying[idle] = []
            del table.roles[idle]
        for column, own in sorted(applying.items(), key=lambda pair: pair[0].index):
            names = column.texts or (column.title,)
            if column is value and sum(other.kind == "number" for other in rest) == 1:  # a file a tag
                names = (*names, *self.header.titles, self.sheet.tab or self.sheet.path.stem)
            channel = Channel(names, column, tuple(own), unit=units.get(column))
            if table.tag:
                for first, *others in sensors:
                    name = " ".join((first, *others, names[0]))
                    table.channels.append(replace(channel, texts=(name, *column.texts[1:]), tag=(first, "", *others)))
            else:
                aliases = (" ".join((*row, form)) for row in sensors for form in (names[0], split_unit(names[0])[0]))
                table.channels.append(replace(channel, aliases=tuple(aliases)))
        return None

    def _add_tag_channels(
        self,
        table: TimedTable,
        tag: SheetColumn,
        value: SheetColumn,
        rest: list[SheetColumn],
        qualities: list[SheetColumn],
    ) -> None:
        """Add a channel for each tag, and for each sensor where several give one tag."""
        unit = self._roles.called(rest, "unit") or next(filter(self._roles.holds_units, rest), None)
        sensors = self._roles.sensor_columns([column for column in rest if column is not unit], tag)
        table.keys, table.own_clock = (tag, unit, *sensors), True
        table.roles |= {tag: "tag", value: "value"} | dict.fromkeys(sensors, "sensor")
        self._written_once += [tag] if 2 * len(tag.cells) <= self._roles.head_rows else []
        if typed := [column for column in rest if _TYPED_VALUE.fullmatch(key(column.name))]:
            self._typed_values = [value, *typed]
        rows = [row for row in self.count_rows(*table.keys) if row[0] not in ("", tag.name)]
        devices = {row: " ".join(row[2:]).strip() for row in rows if not row[0].startswith(LOGGER_MARK)}
        sharing = Counter(name for name, _ in {(row[0], device) for row, device in devices.items() if device})
        headed = [f"[{text}]" if bracketed else text for text, bracketed in stated_units([value.name])]
        for row, device in devices.items():
            own = f"{device} {row[0]}".strip()
            names = (own if sharing[row[0]] > 1 else row[0], *filter(None, row[1:2]), *headed)
            table.channels.append(Channel(names, value, tuple(qualities), row, aliases=(own,) if device else ()))
