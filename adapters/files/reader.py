"""Reading files as a stream of timed rows of one dryer. Histories and lab files both come in this way."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from dryframe.adapters.files.binding import bind, nothing_bound
from dryframe.adapters.files.layout import Channel, Layout, TimedTable
from dryframe.adapters.files.notes import Ambiguous, Notes, listed, quoted
from dryframe.adapters.files.opening import layouts
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.row_times import RowTimes
from dryframe.adapters.files.sheet import EMPTY, ROW, Readable, Sheet, matching
from dryframe.adapters.files.skipped_rows import own_rows, timed_rows
from dryframe.adapters.files.time_columns import TimeColumns
from dryframe.adapters.files.timestamps import DAY
from dryframe.adapters.files.values import LabelCodes, ValueReader
from dryframe.adapters.files.variables import REPORTED, Expected
from dryframe.adapters.files.words import key
from dryframe.kb.entries import Floats, Times
from dryframe.ontology.refusal import Refused

_LOGGER_OFF = ["$RT_OFF$", "$RT_DIS$"]  # WinCC: the runtime stopped, or lost its connection


class TimedRows(NamedTuple):
    """Some rows of one table, with their times."""

    slots: tuple[int, ...]
    time: Times  # in the file's order
    values: Floats  # [slot, row]; a label is its number in `FileReader.labels`
    states: Mapping[int, np.ndarray]  # in a lab table, by slot: the `LabState` of each row
    sheet: Sheet
    tag: tuple[str, ...]  # as in `Channel`
    own_clock: bool
    has_seconds: bool  # the times are written with them


def no_time_of_day(layout: Layout, table: TimedTable) -> Refused:
    """Return the refusal of a table that has only dates, and needs more."""
    fault = f"{quoted(table.times.time.title)} has dates and no time of day"
    return Refused(f"{layout.sheet}: {fault}; add the time at which each sample was taken.")


class FileReader:
    """Reads files as a stream of timed chunks, in the files' own order.

    `options` are those given, with the `conflicts` and `hold` of the stored layouts if all sheets agree on them.
    """

    def __init__(
        self, paths: Sequence[Readable], expected: Expected, options: Options, notes: Notes | None = None
    ) -> None:
        self.notes, self.expected = notes or Notes(), expected
        self.stops: list[int] = []  # when a logger said that it stopped
        self.layouts = layouts(paths, expected, options, self.notes)
        self._bound = {channel: bound for layout in self.layouts for channel, bound in bind(layout).items()}
        self.slots = {bound.slot for bound in self._bound.values()}
        if all(map(expected.is_label, self.slots)):
            raise nothing_bound(self.layouts)
        common = {name: {getattr(layout.options, name) for layout in self.layouts} for name in ("conflicts", "hold")}
        self.options = replace(options, **{name: values.pop() for name, values in common.items() if len(values) == 1})
        files = {layout.sheet.path for layout in self.layouts}
        self.source = files.pop().name if len(files) == 1 else "The files"
        self.labels = LabelCodes(self.source)
        self._covered: dict[tuple[Path, int], list[tuple[int, int, Sheet]]] = {}  # the hours of a workbook's sheets
        self._note_unused()
        self._refuse_one_start()

    def __iter__(self) -> Iterator[TimedRows]:
        tables = [
            (layout, table) for layout in self.layouts for table in layout.tables if self._bound.keys() & table.channels
        ]
        peers: list[RowTimes] = []
        clocks = [
            [RowTimes(*pair, times, peers) for times in (pair[1].times, pair[1].reported) if times] for pair in tables
        ]
        for (layout, table), own in zip(tables, clocks, strict=True):
            cells = ValueReader(layout, table.channels, self._bound)
            batches = own_rows(layout, table, layout.batches(cells.numeric))
            for clock, name in zip(own, ("time", "reported"), strict=False):
                batches = clock.with_times(batches, name)
            dates_alone = self.expected.lab and table.times.dates_alone and self.expected.period < DAY
            for rows in timed_rows(layout, table, batches):
                # A bare date is exact if the history begins at that very midnight: pandas saves a first result so.
                if dates_alone and not rows["time"].eq_missing(self.expected.begins).all():
                    raise no_time_of_day(layout, table)
                yield from self._chunks(layout, table, rows, cells)
            layout.shown["decimal"] = cells.numbers.settled()

    def _chunks(self, layout: Layout, table: TimedTable, rows: pl.DataFrame, cells: ValueReader) -> Iterator[TimedRows]:
        """Yield a batch as one chunk or, where rows are of different channels, as one for each and one of labels."""
        by_tag: dict[tuple[str, ...], list[Channel]] = {}
        for channel in (channel for channel in table.channels if channel in self._bound):
            by_tag.setdefault(channel.tag, []).append(channel)
        if not table.tag:
            yield self._chunk(layout, table, rows, by_tag[()], cells)
            return
        keys = {
            f"key {at}": column.text(rows).fill_null("") if column else pl.lit("")
            for at, column in enumerate(table.keys)
        }
        rows = rows.with_columns(**keys)
        self.stops += rows["time"].filter(rows["key 0"].is_in(_LOGGER_OFF)).to_list()
        untagged = rows[ROW].filter(rows["key 0"] == "")
        self.notes.count("row", "had no tag and were skipped", len(untagged), (("", f"row {n}") for n in untagged[:4]))
        rows = rows.filter(rows["key 0"].is_in([tag[0] for tag in by_tag]))
        for tag, own in rows.partition_by(*keys, as_dict=True).items():
            if tag in by_tag:
                yield self._chunk(layout, table, own, by_tag[tag], cells)
        if table.labels and not self.expected.lab and rows.height:
            once = rows.unique(["time", *(str(column.index) for column in table.labels.values())], maintain_order=True)
            yield self._chunk(layout, table, once, [], cells)

    def _chunk(
        self, layout: Layout, table: TimedTable, rows: pl.DataFrame, channels: list[Channel], cells: ValueReader
    ) -> TimedRows:
        values: dict[int, Floats] = {}
        states: dict[int, np.ndarray] = {}
        time, tag = rows["time"].to_numpy(), channels[0].tag if channels else ()
        for channel, slot in ((channel, self._bound[channel].slot) for channel in channels):
            if self.expected.is_label(slot):
                values[slot] = self.labels.codes(channel.column.raw(rows))
                continue
            read = cells.read(rows, channel)
            values[slot] = self._under_two_tags(values[slot], read, rows, slot) if slot in values else read
            if self.expected.lab:
                own = cells.states(rows, channel, read)
                states[slot] = np.where(own == "final", states.get(slot, own), own)
            if layout.sheet.tab:
                self._refuse_overlap(layout.sheet, slot, int(time.min()), int(time.max()))
        if not (tag or self.expected.lab):
            values |= {
                slot: self.labels.filled_down_codes(rows, column, layout) for slot, column in table.labels.items()
            }
        if table.reported:
            values[REPORTED] = self._reported(rows, table.reported)
        slots, seconds = (
            tuple(sorted(values)),
            re.search(r"\d[:.]\d\d[:.]\d\d(?!\d)|^\d{10}", "".join(table.times.time.cells[:1])[-15:]),
        )
        stacked = np.stack([values[slot] for slot in slots])
        return TimedRows(slots, time, stacked, states, layout.sheet, tag, table.own_clock, bool(seconds))

    def _under_two_tags(self, one: Floats, other: Floats, rows: pl.DataFrame, slot: int) -> Floats:
        """Join the columns that a variable has before and after its tag was renamed. They may not disagree."""
        differing = np.isfinite(one) & np.isfinite(other) & ~np.isclose(one, other, rtol=1e-9, atol=0)
        if differing[row := int(differing.argmax())]:
            fault = f"two of its tags give {self.expected.name(slot)} as {one[row]:.10g} and as {other[row]:.10g}"
            raise Refused(f"{self.source}, row {rows[ROW][row]}: {fault}; export each tag only for when it was in use.")
        return np.where(np.isfinite(other) | (one == EMPTY), other, one)

    def _reported(self, rows: pl.DataFrame, times: TimeColumns) -> Floats:
        """Return when each row's result became known: NaN if that is unreadable, or it is yet to be authorised."""
        reported, cells = rows["reported"], times.time.text(rows)
        unreadable = reported.is_null() & matching(cells, r"\d")
        for cell in cells.filter(unreadable):
            self.notes.refuse_row(f"{self.source}: the report time {quoted(cell)} cannot be read: correct it.")
        if times.clock_alone:  # with the sample's date, so an earlier time is on the next day
            reported = reported + DAY * (reported < rows["time"]).cast(pl.Int64)
        elif times.dates_alone:  # it may have come at any time on that day
            at_once = (reported == rows["time"]) & reported.eq_missing(self.expected.begins)
            reported = reported + DAY * (~at_once).cast(pl.Int64)
        unsigned = cells.is_null() & times.time.mentions("authorisation")
        self.notes.count("row", f"had no {quoted(times.time.title)}, and were left to wait", int(unsigned.sum()))
        return reported.fill_null(rows["time"]).cast(pl.Float64).set(unreadable | unsigned, np.nan).to_numpy()

    def _refuse_overlap(self, sheet: Sheet, slot: int, first: int, last: int) -> None:
        """Refuse a workbook's sheets that give a variable for the same hours, as for different dryers or points."""
        for start, end, other in (spans := self._covered.setdefault((sheet.path, slot), [])):
            if other is not sheet and 2 * (min(last, end) - max(first, start)) > min(last - first, end - start):
                tabs = [other.tab or "", sheet.tab or ""]
                fault = f"the sheets {listed(tabs)} both give {self.expected.name(slot)} for the same hours"
                raise Ambiguous(f"{sheet.path.name}: {fault}", "choose one with --sheet", "sheet", tabs)
        spans.append((first, last, sheet))

    def _refuse_one_start(self) -> None:
        """Refuse two sheets of elapsed times that give the same variable, and would both get the one start."""
        first: dict[int, Layout] = {}
        for layout in self.layouts:
            table = layout.tables[0]
            counts_alone = table.times.elapsed is table.times.time and not table.batch
            for channel in self._bound.keys() & table.channels if counts_alone else ():
                if (other := first.setdefault(self._bound[channel].slot, layout)) is not layout:
                    remedy = "give each a column of batches, or read one at a time with its own --elapsed-from"
                    raise Refused(f"{other.sheet} and {layout.sheet} each count from a start of their own: {remedy}.")

    def _note_unused(self) -> None:
        """Name the channels that are not read, apart from those that the other kind of file gives."""
        titles = {key(column.title) for layout in self.layouts for column in layout.header.columns}
        absent = [title for title, _ in self.options.role if key(title) not in titles and not self.expected.lab]
        lists = {"Columns not used": [], "Tags not used": [], "--role names no column of the history": absent}
        for layout in self.layouts:
            self.notes.count("row", "above the header were not read", layout.header.skipped)
            for channel in (channel for table in layout.tables for channel in table.channels):
                if channel not in self._bound and not layout.names.belongs_elsewhere(channel.texts[0]):
                    lists["Tags not used" if channel.tag else "Columns not used"].append(channel.texts[0])
        for opening in filter(lists.get, lists):
            self.notes.say(f"{opening}: {listed(lists[opening])}.")
