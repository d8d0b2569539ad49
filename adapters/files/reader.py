"""Reading files as a stream of timed rows of one dryer. Histories and lab files both come in this way."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dryframe.adapters.files import words
from dryframe.adapters.files.binding import bind, nothing_bound
from dryframe.adapters.files.elapsed import elapsed_column, start_needed, with_clock_times
from dryframe.adapters.files.formats import open_sheets
from dryframe.adapters.files.formats.archive import Archive, is_archive
from dryframe.adapters.files.header import NoTable, SheetColumn, with_times_down
from dryframe.adapters.files.layout import Channel, Layout, TimedTable
from dryframe.adapters.files.notes import Notes, listed, quoted
from dryframe.adapters.files.numbers import NumberReader
from dryframe.adapters.files.options import SEPARATORS, Options
from dryframe.adapters.files.row_times import RowTimes
from dryframe.adapters.files.sheet import EMPTY, ROW, Readable, Sheet, texts
from dryframe.adapters.files.stored_layouts import StoredLayout
from dryframe.adapters.files.time_columns import TimeColumns, header_matches
from dryframe.adapters.files.timestamps import DAY, dates_in
from dryframe.adapters.files.values import LabelCodes, ValueReader
from dryframe.adapters.files.variables import REPORTED, Expected
from dryframe.adapters.files.words import LOGGER_MARK, key
from dryframe.kb.entries import Floats, Times
from dryframe.kb.schema.forms import duration
from dryframe.ontology.refusal import Refused

# With more untimed rows than both of these, the times are being misread, and not just mistyped.
_TOLERATED_ROWS, _TOLERATED_SHARE = 2, 0.05


def own_rows(
    layout: Layout,
    table: TimedTable,
    batches: Iterator[pl.DataFrame],
    expected: Expected,
    options: Options,
    notes: Notes,
) -> Iterator[pl.DataFrame]:
    """Yield the batches without the rows of other dryers or sampling points, which one export often mixes."""
    others = {column: _other_places(layout, column, expected, options) for column in table.places}
    for batch in batches:
        for column, names in others.items():
            foreign = texts(batch[str(column.index)]).is_in(names).fill_null(False)
            notes.count("row", f"with another {quoted(column.title)} were skipped", int(foreign.sum()))
            batch = batch.filter(~foreign)
        yield batch


def _other_places(layout: Layout, column: SheetColumn, expected: Expected, options: Options) -> list[str]:
    names = [name for (name,) in layout.count_rows(column) if name and name != column.name]
    wanted = {words.key(value) for header, value in options.only if words.key(header) == words.key(column.title)}
    own = [name for name in names if (words.key(name) in wanted if wanted else words.names_dryer(name, expected.dryer))]
    outlets = [name for name in names if not words.names_feed(name)]
    if expected.lab and not (own or wanted) and len(outlets) == 1 and words.PRODUCT.search(outlets[0]):
        own = outlets
    if options.excerpt and wanted:
        return [name for name in names if name not in own]
    is_only_place = not wanted and len(set(map(words.key, names))) == 1 and not options.excerpt
    if own or not names or is_only_place:
        return [name for name in names if own and name not in own]
    remedy = f"choose the rows of {expected.dryer}, as in --only {quoted(f'{column.title}={(outlets or names)[0]}')}"
    raise Refused(f"{layout.sheet}: the column {quoted(column.title)} has {listed(names)}: {remedy}.")


class SheetOverlapCheck:
    """Checks that a workbook's sheets follow each other in time. Overlapping ones are of different dryers or points."""

    def __init__(self) -> None:
        self._covered: dict[tuple[Path, str], list[tuple[int, int, Sheet]]] = {}

    def refuse(self, sheet: Sheet, name: str, time: Times) -> None:
        """Record the hours in which a sheet gives a variable, and refuse if another sheet mostly shares them."""
        first, last = int(time.min()), int(time.max())
        spans = self._covered.setdefault((sheet.path, name), [])
        for start, end, other in spans:
            if other is not sheet and 2 * (min(last, end) - max(first, start)) > min(last - first, end - start):
                fault = f"the sheets {listed([other.tab or '', sheet.tab or ''])} both give {name} for the same hours"
                raise Refused(f"{sheet.path.name}: {fault}; choose one with --sheet.")
        spans.append((first, last, sheet))


class UntimedRows:
    """Handles the rows without a readable time: totals, remarks, repeated headers and typing errors."""

    def __init__(self, layout: Layout, table: TimedTable, notes: Notes) -> None:
        self._layout, self._table, self._notes = layout, table, notes
        self._timed = self._faulty = 0
        self._example = ""

    def drop(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Return the batch without such rows, and note them."""
        self._timed += batch["time"].count()
        if not batch["time"].has_nulls():
            return batch
        rows = batch.filter(pl.col("time").is_null())
        if tag := self._table.tag:  # WinCC ends a log with its count of rows
            rows = rows.filter(~texts(rows[str(tag.index)]).str.starts_with(LOGGER_MARK).fill_null(False))
        self._refuse_other_header(rows)
        clock = self._joined(rows, [column.index for column in self._table.times.columns])
        values = self._joined(rows, list({channel.column.index for channel in self._table.channels}))
        rows = rows.select(ROW, clock=clock, values=values).filter((pl.col("clock") != "") | (pl.col("values") != ""))
        examples = [(cell, f"{self._layout.sheet}, row {row}") for row, cell, _ in rows.head(50).rows()]
        self._notes.count("row", "had no readable time and were skipped", rows.height, examples)
        # "Total" and "Average" are no times that went wrong.
        faulty = rows.filter(pl.col("values").str.contains(r"\d") & pl.col("clock").str.contains(r"^$|\d.*\d|^\d|#"))
        if faulty.height and not self._faulty:
            row, cell, _ = faulty.row(0)
            self._example = f", such as {quoted(cell)} in row {row}" if cell else f", such as row {row}"
        self._faulty += faulty.height
        return batch.filter(pl.col("time").is_not_null())

    def refuse_if_many(self) -> None:
        """Refuse the sheet if too many rows had readings and no time. Call this after the last batch."""
        strict = self._notes.row_by_row or not self._timed
        if self._faulty > (0 if strict else max(_TOLERATED_ROWS, _TOLERATED_SHARE * self._timed)):
            fault = f"{self._faulty:,} of its rows have readings and no readable time{self._example}"
            self._notes.refuse_row(f"{self._layout.sheet}: {fault}; write times as in 2024-01-31 14:30:00.")

    @staticmethod
    def _joined(rows: pl.DataFrame, columns: list[int]) -> pl.Series:
        cells = [texts(rows[str(column)]) for column in columns]
        return rows.select(pl.concat_str(cells, separator=" ", ignore_nulls=True)).to_series()

    def _refuse_other_header(self, rows: pl.DataFrame) -> None:
        """Refuse exports that were pasted one under another with other columns or other units."""
        layout, table = self._layout, self._table
        if table.tag:
            return
        is_header = (texts(rows[str(table.times.time.index)]) == table.times.time.name).fill_null(False)
        if is_header.any() and not table.own_clock and any(o.texts != o.column.texts != () for o in table.channels):
            raise self._second_table(rows[ROW].filter(is_header)[0], "a second table begins, perhaps of another tag")
        for column in (channel.column for channel in table.channels):
            cells = texts(rows[str(column.index)])
            own = {key(text) for text in column.texts}
            headed = set(cells.filter(is_header).drop_nulls().head(1000))
            for cell in cells.filter(cells.str.contains(r"^\D")).unique(maintain_order=True).head(50):
                if key(cell) not in own and (cell in headed or layout.names.is_named(cell)):
                    fault = f"a second header has {quoted(cell)} where the first has {quoted(column.title)}"
                    raise self._second_table(rows[ROW].filter(cells == cell)[0], fault)

    def _second_table(self, row: int, fault: str) -> Refused:
        return Refused(
            f"{self._layout.sheet}, row {row}: {fault}; save each table as a file of its own, and give them all."
        )


class TimedRows(NamedTuple):
    """Some rows of one table, with their times."""

    slots: tuple[int, ...]
    time: Times  # in the file's order
    values: Floats  # [slot, row]; a label is its number in `FileReader.labels`
    own_clock: bool
    states: Mapping[int, np.ndarray]  # in a lab table, by slot: the `LabState` of each row
    file: Path = Path()
    has_seconds: bool = False  # the times are written with them


def layouts(paths: Sequence[Readable], expected: Expected, options: Options, notes: Notes) -> list[Layout]:
    """Return the layout of each sheet to read.

    Every file must hold a table. A workbook may have other sheets besides, such as a cover or a chart.
    """
    all_layouts = []
    for path in dict.fromkeys(given if isinstance(given, Sheet) else Path(given) for given in paths):
        if isinstance(path, Sheet):
            all_layouts.append(_layout(path, expected, options, None))
        elif is_archive(path):
            all_layouts += _archive_layouts(path, expected, options, notes)
        else:
            all_layouts += _file_layouts(path, expected, options, notes)
    if not all_layouts:
        raise Refused("No file was given: name at least one.")
    return all_layouts


def _archive_layouts(path: Path, expected: Expected, options: Options, notes: Notes) -> list[Layout]:
    archive = Archive(path)
    tables, refusals = [], {}
    for file in archive.files:
        try:
            tables += _file_layouts(file, expected, options, notes, archive)
        except NoTable as refusal:
            refusals[file.name] = refusal
    if not tables:
        raise next(iter(refusals.values()), Refused(f"{path.name} is empty: export it again."))
    if refusals:
        notes.say(f"{path.name}: files without a table of times were not read: {listed(refusals)}.")
    return tables


def _file_layouts(
    path: Path, expected: Expected, options: Options, notes: Notes, archive: Archive | None = None
) -> list[Layout]:
    (sheets, stored), refusals = _opened(path, expected, options, notes), []
    own = [sheet for sheet in sheets if sheet.tab and words.names_dryer(sheet.tab, expected.dryer)]
    tables: dict[Sheet, Layout] = {}
    for sheet in own or [sheet for sheet in sheets if not words.EVENT_LOG.search(sheet.tab or "")] or sheets:
        try:
            fitting = max(stored, key=lambda kind: kind.fit(sheet)[0], default=None)
            fitting = fitting if fitting and fitting.fit(sheet)[0] else None
            tables[sheet] = _layout(sheet, expected, fitting.applied(sheet, options) if fitting else options, archive)
            if fitting and (decisions := fitting.decisions(options)):
                notes.say(f"The layout in site.yaml gave {decisions}.")
            elif not fitting and (
                decisions := next(filter(None, (k.decisions(options) for k in expected.layouts)), "")
            ):
                notes.say(
                    f"{sheet} has other headers than the layout in site.yaml, and was read without its {decisions}."
                )
        except NoTable as refusal:
            refusals.append(refusal)
    if not tables:
        raise refusals[0] if refusals else Refused(f"{path.name} is empty: export it again.")
    if unread := [sheet.tab or "" for sheet in sheets if sheet not in tables]:
        notes.say(f"{path.name}: sheets not read: {listed(unread)}.")
    return list(tables.values())


def _opened(
    path: Path, expected: Expected, options: Options, notes: Notes
) -> tuple[list[Sheet], Sequence[StoredLayout]]:
    """Open a file as a stored layout says if that shows its headers, and otherwise as any file."""
    ways: dict[tuple[str | None, ...], list[StoredLayout]] = {}
    for kind in expected.layouts:
        ways.setdefault((kind.options.encoding, kind.options.separator, kind.options.sheet), []).append(kind)
    for (encoding, separator, tab), kinds in ways.items():
        way = replace(options, separator=options.separator or separator, sheet=options.sheet or tab)
        with suppress(Refused):
            sheets = [
                _upright(s, options) for s in open_sheets(path, replace(way, usual={"encoding": encoding}), notes)
            ]
            if any(kind.fit(sheet)[0] for kind in kinds for sheet in sheets):
                return sheets, [*kinds, *expected.layouts]
    return [_upright(sheet, options) for sheet in open_sheets(path, options, notes)], expected.layouts


def _upright(sheet: Sheet, options: Options) -> Sheet:
    """Return the sheet with its times down the side. Over elapsed times, a row of times is each channel's start."""
    elapsed = elapsed_column(sheet, options)
    return sheet if elapsed and elapsed.certain else with_times_down(sheet)


def _layout(sheet: Sheet, expected: Expected, options: Options, archive: Archive | None) -> Layout:
    elapsed = elapsed_column(sheet, options)
    if elapsed and (elapsed.certain or options.elapsed_from):
        timed = with_clock_times(sheet, elapsed, options, expected.timezone)
        layout = Layout(timed, expected, replace(options, header_row=elapsed.names_row + 1), archive)
        layout.names_row = sheet.head[elapsed.names_row]
        return layout
    try:
        layout = Layout(sheet, expected, options, archive)
    except NoTable:
        if elapsed:
            raise start_needed(sheet, elapsed) from None
        raise
    is_dated = any(map(dates_in, (*layout.header.titles, sheet.tab or "", sheet.path.stem)))
    times = layout.tables[0].times
    if elapsed and times.clock_alone and not (is_dated or times.date or times.calendar):
        raise start_needed(sheet, elapsed)
    return layout


def settled_layout(layout: Layout, decimal: str | None, expected: Expected) -> dict[str, Any]:
    """Return the layout of a sheet that was read, as `site.yaml` keeps it."""
    sheet, options, table = layout.sheet, layout.options, layout.tables[0]
    headers, time = list(filter(None, layout.names_row)), table.times.time
    qualities = [column for channel in table.channels for column in channel.qualities]
    by_tag = table.tag and table.channels[0].tag and table.channels[0].tag[0] == table.channels[0].texts[0]
    columns = [(table.tag, "tag" if by_tag else "sensor"), (table.channels[0].column if by_tag else None, "value")]
    columns += [(column, expected.name(slot)) for slot, column in table.labels.items()]
    roles = {c.name: role for c, role in (*columns, *((c, "quality") for c in qualities)) if c and c.name}
    titles = {key(column.title) for column in layout.header.columns}
    is_named = len(layout.tables) == 1 and time.kind in ("stamp", "clock") and headers.count(time.name) == 1
    is_elapsed = bool(options.elapsed_from) and layout.names_row != sheet.head[(layout.header.row or 1) - 1]
    entry = {
        "times_like": None if is_elapsed else next(iter((table.times.date or time).cells), None),
        "encoding": sheet.encoding,
        "separator": next((name for name, mark in SEPARATORS.items() if mark == sheet.separator), None),
        "sheet": sheet.tab and options.sheet,
        "header_row": layout.header.row,
        "time_column": options.time_column
        if key(options.time_column or "") in map(key, headers)
        else is_named and time.name,
        "date_order": layout.shown.get("date_order"),
        "decimal": sheet.separator and (decimal or options.decimal),
        "role": [f"{title}={role}" for title, role in (roles | dict(options.role)).items() if key(title) in titles],
        "only": [f"{title}={value}" for title, value in options.only if key(title) in titles],
        "good_quality": qualities and list(options.good_quality),
        "elapsed_unit": is_elapsed and options.elapsed_unit,
        "hold": not expected.lab and options.hold and duration(options.hold),
    } | {name: getattr(options, name) for name in ("file_timezone", "repeated_hour", "conflicts")}
    return {"headers": headers} | {name: value for name, value in entry.items() if value}


class FileReader:
    """Reads files as a stream of timed chunks, in the files' own order."""

    def __init__(
        self, paths: Sequence[Readable], expected: Expected, options: Options, notes: Notes | None = None
    ) -> None:
        self.notes = notes or Notes()
        self.stops: list[int] = []  # when a logger said that it stopped
        self._expected, self._options = expected, options
        self._numbers: dict[Layout, NumberReader] = {}
        self._layouts = layouts(paths, expected, options, self.notes)
        self._bound = {
            channel: bound
            for layout in self._layouts
            for channel, bound in bind(layout, expected, layout.options, self.notes).items()
        }
        common = {name: {getattr(layout.options, name) for layout in self._layouts} for name in ("conflicts", "hold")}
        self.options = replace(options, **{name: values.pop() for name, values in common.items() if len(values) == 1})
        self.slots = {bound.slot for bound in self._bound.values()}
        if all(map(expected.is_label, self.slots)):
            raise nothing_bound(self._layouts, expected)
        files = {layout.sheet.path for layout in self._layouts}
        self.source = self._layouts[0].sheet.path.name if len(files) == 1 else "The files"
        self.labels = LabelCodes(self.source)

    def __iter__(self) -> Iterator[TimedRows]:
        tables = [(layout, table) for layout in self._layouts for table in layout.tables]
        self._note_unused(tables)
        tables = [
            (layout, table) for layout, table in tables if any(channel in self._bound for channel in table.channels)
        ]
        clocks = [
            [
                RowTimes(layout, table, times, self._expected, layout.options, self.notes)
                for times in (table.times, table.reported)
                if times
            ]
            for layout, table in tables
        ]
        peers = [clock for pair in clocks for clock in pair]
        for clock in peers:
            clock.peers = peers
        sheets = SheetOverlapCheck()
        for (layout, table), own in zip(tables, clocks, strict=True):
            has_seconds = any(
                re.search(r"\d[:.]\d\d[:.]\d\d(?!\d)|^\d{10}", cell[-15:]) for cell in table.times.time.cells[:5]
            )
            for chunk in self._read_table(layout, table, *own):
                for slot in chunk.slots if layout.sheet.tab else ():
                    if slot != REPORTED and not self._expected.is_label(slot):
                        sheets.refuse(layout.sheet, self._expected.name(slot), chunk.time)
                yield chunk._replace(file=layout.sheet.path, has_seconds=has_seconds)

    def settled(self) -> list[dict[str, Any]]:
        """Return the layout of each kind of sheet that was read, as `site.yaml` keeps it."""
        kinds: dict[str, dict[str, Any]] = {}
        for layout, numbers in self._numbers.items():
            entry = settled_layout(layout, numbers.decimal(), self._expected)
            kinds.setdefault(repr([entry.get(name) for name in ("headers", "separator", "date_order")]), entry)
        return list(kinds.values())

    def _read_table(
        self, layout: Layout, table: TimedTable, clock: RowTimes, reported: RowTimes | None = None
    ) -> Iterator[TimedRows]:
        if self._expected.begins is None:
            self._refuse_dates_alone(layout, table.times)
        cells = ValueReader(layout, table, self._bound, self._expected, layout.options, self.notes)
        untimed = UntimedRows(layout, table, self.notes)
        batches = own_rows(layout, table, layout.batches(cells.numeric), self._expected, layout.options, self.notes)
        batches = clock.with_times(batches, "time")
        for batch in reported.with_times(batches, "reported") if reported else batches:
            rows = untimed.drop(batch)
            if not self._is_first_sample(rows["time"]).all():
                self._refuse_dates_alone(layout, table.times)
            channels = [channel for channel in table.channels if channel in self._bound]
            if table.tag:
                yield from self._by_tag(layout, rows, table, channels, cells)
            elif rows.height:
                yield self._timed_rows(rows, table, channels, cells, layout)
        untimed.refuse_if_many()
        self._numbers[layout] = cells.numbers

    def _by_tag(
        self, layout: Layout, rows: pl.DataFrame, table: TimedTable, channels: list[Channel], cells: ValueReader
    ) -> Iterator[TimedRows]:
        tag, unit = (texts(rows[str(c.index)]).fill_null("") if c else pl.lit("") for c in (table.tag, table.unit))
        rows = rows.with_columns(tag=tag, unit=unit)
        self.stops += rows["time"].filter(rows["tag"].is_in(words.LOGGER_OFF)).to_list()
        untagged = rows.filter(rows["tag"] == "")[ROW]
        self.notes.count("row", "had no tag and were skipped", len(untagged), (("", f"row {n}") for n in untagged[:4]))
        wanted: dict[tuple[str, ...], list[Channel]] = {}
        for channel in channels:
            wanted.setdefault(channel.tag or (), []).append(channel)
        rows = rows.filter(rows["tag"].is_in([pair[0] for pair in wanted]))
        for pair, own in rows.partition_by("tag", "unit", as_dict=True).items():
            if pair in wanted:
                yield self._timed_rows(own, table, wanted[pair], cells)
        if table.labels and not self._expected.lab and rows.height:
            once = rows.unique(["time", *(str(column.index) for column in table.labels.values())], maintain_order=True)
            yield self._timed_rows(once, table, [], cells, layout)

    def _timed_rows(
        self,
        rows: pl.DataFrame,
        table: TimedTable,
        channels: list[Channel],
        cells: ValueReader,
        labelled_by: Layout | None = None,
    ) -> TimedRows:
        values: dict[int, Floats] = {}
        states: dict[int, np.ndarray] = {}
        for channel in channels:
            slot = self._bound[channel].slot
            labelled = self._expected.is_label(slot)
            read = self.labels.codes(rows[str(channel.column.index)]) if labelled else cells.read(rows, channel)
            values[slot] = self._under_two_tags(values[slot], read, rows, slot) if slot in values else read
            if self._expected.lab and not labelled:
                own = cells.states(rows, channel, read)
                states[slot] = np.where(own == "final", states.get(slot, own), own)
        if labelled_by and not self._expected.lab:
            values |= {
                slot: self.labels.filled_down_codes(rows, column, labelled_by) for slot, column in table.labels.items()
            }
        if table.reported:
            values[REPORTED] = self._reported(rows, table.reported)
        slots = tuple(sorted(values))
        return TimedRows(
            slots, rows["time"].to_numpy(), np.stack([values[slot] for slot in slots]), table.own_clock, states
        )

    def _under_two_tags(self, one: Floats, other: Floats, rows: pl.DataFrame, slot: int) -> Floats:
        """Join the columns that a variable has before and after its tag was renamed. They may not disagree."""
        differing = np.isfinite(one) & np.isfinite(other) & ~np.isclose(one, other, rtol=1e-9, atol=0)
        if differing.any():
            row = int(differing.argmax())
            fault = f"two of its tags give {self._expected.name(slot)} as {one[row]:.10g} and as {other[row]:.10g}"
            raise Refused(f"{self.source}, row {rows[ROW][row]}: {fault}; export each tag only for when it was in use.")
        return np.where(np.isfinite(other) | (one == EMPTY), other, one)

    def _reported(self, rows: pl.DataFrame, times: TimeColumns) -> Floats:
        """Return when each row's result became known: NaN if that is unreadable, or it is yet to be authorised."""
        reported, cells = rows["reported"], texts(rows[str(times.time.index)])
        unreadable = (reported.is_null() & cells.str.contains(r"\d")).fill_null(False)
        for cell in cells.filter(unreadable):
            self.notes.refuse_row(f"{self.source}: the report time {quoted(cell)} cannot be read: correct it.")
        if times.clock_alone:  # with the sample's date, so an earlier time is on the next day
            reported = reported + DAY * (reported < rows["time"]).cast(pl.Int64)
        elif times.dates_alone:  # it may have come at any time on that day
            at_once = (reported == rows["time"]) & self._is_first_sample(reported)
            reported = reported + DAY * (~at_once).cast(pl.Int64)
        unsigned = cells.is_null() & header_matches(times.time, words.AUTHORISATION)
        self.notes.count("row", f"had no {quoted(times.time.title)}, and were left to wait", int(unsigned.sum()))
        return reported.fill_null(rows["time"]).cast(pl.Float64).set(unreadable | unsigned, np.nan).to_numpy()

    def _is_first_sample(self, time: pl.Series) -> pl.Series:
        """Whether each time is that of the history's first sample.

        A bare date is exact if the history begins at that very midnight: pandas saves a run's first result so.
        """
        return time.eq_missing(self._expected.begins)

    def _refuse_dates_alone(self, layout: Layout, times: TimeColumns) -> None:
        if times.dates_alone and self._expected.period < DAY:
            fault = f"{quoted(times.time.title)} has dates and no time of day"
            raise Refused(f"{layout.sheet}: {fault}; add the time at which each sample was taken.")

    def _note_unused(self, tables: list[tuple[Layout, TimedTable]]) -> None:
        unused = [channel for _, table in tables for channel in table.channels if channel not in self._bound]
        for kind, channels in (("Columns", [o for o in unused if not o.tag]), ("Tags", [o for o in unused if o.tag])):
            if names := [channel.texts[0] for channel in channels if channel.column.cells or channel.column.texts]:
                self.notes.say(f"{kind} not used: {listed(names)}.")
        titles = {key(column.title) for layout in self._layouts for column in layout.header.columns}
        if not self._expected.lab and (
            absent := [title for title, _ in self._options.role if key(title) not in titles]
        ):
            self.notes.say(f"--role names no column of the history: {listed(absent)}.")
        for layout in self._layouts:
            self.notes.count("row", "above the header were not read", layout.header.skipped)
