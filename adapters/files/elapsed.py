"""The times of rows that have only the time since a start, as from a test rig or a batch record."""

from datetime import timedelta, timezone
from math import inf

import polars as pl

from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.layout import Layout, TimedTable
from dryframe.adapters.files.notes import Ambiguous, quoted
from dryframe.adapters.files.numbers import NumberReader
from dryframe.adapters.files.sheet import ROW
from dryframe.adapters.files.time_columns import DURATION, elapsed_unit
from dryframe.adapters.files.time_zones import Zone
from dryframe.adapters.files.timestamps import DAY, HOUR, SECOND
from dryframe.engine.times import instant, parse_time
from dryframe.kb.schema.forms import microseconds
from dryframe.ontology.refusal import Refused


class ElapsedTimes:
    """Reads a table's `column` of elapsed times. Without a column of starts, they count from `--elapsed-from`.

    Batches that each count from zero are then laid one after another, in `Expected.batch_starts`.
    """

    def __init__(self, layout: Layout, table: TimedTable, column: SheetColumn, zone: Zone) -> None:
        self._layout, self._column, self._batch = layout, column, table.batch
        unit, start = elapsed_unit(column) or layout.options.elapsed_unit, layout.options.elapsed_from
        self._needs_start = column is table.times.time
        fault, units = f"{quoted(column.title)} counts from a start", "its unit with --elapsed-unit ms, s, min or h"
        if self._needs_start and not start:
            remedy = 'give that start, as in --elapsed-from "2024-01-31 14:30:00"' + ("" if unit else f", and {units}")
            raise Ambiguous(f"{layout.sheet} has no column of dates and times, and {fault}", remedy, "elapsed_from")
        if not unit:
            raise Ambiguous(f"{layout.sheet}: {fault}", f"give {units}", "elapsed_unit", ("ms", "s", "min", "h"))
        self._scale = microseconds(f"1{unit}")
        columns = {other.index: [(-inf, inf)] for other in (column, *(channel.column for channel in table.channels))}
        self._numbers = NumberReader(layout.sheet, layout.header.body.start, columns, layout.batches, layout.options)
        if start and self._needs_start:
            when = parse_time(start)
            fixed = timezone(zone * timedelta.resolution) if isinstance(zone, int) else None
            self._starts = self._batch_starts(table, instant(when.replace(tzinfo=when.tzinfo or fixed), str(zone)))

    def read(self, batch: pl.DataFrame) -> pl.Series:
        """Return each row's microseconds since its start, or since 1970 if the table has no column of starts."""
        if not self._needs_start:
            return self._since_start(batch)
        starts = self._names(batch).replace_strict(self._starts, default=None, return_dtype=pl.Int64)
        return starts + self._since_start(batch)

    def _since_start(self, batch: pl.DataFrame) -> pl.Series:
        """Read numbers, and durations such as 1:30 or 2 days 01:30:00, whose first part is in the column's unit."""
        numbers, suffixes = self._numbers.read(batch, self._column.index)
        numbers = numbers if suffixes is None else numbers.set(suffixes.is_not_null(), None)
        cells = self._column.text(batch).str.replace(r"(\d),(\d)", "$1.$2")
        days, whole, sixtieths, seconds = cells.str.extract_groups(DURATION).struct.unnest().cast(pl.Float64)
        time = numbers.fill_null(whole + sixtieths / 60) * self._scale
        time += days.fill_null(0) * DAY + seconds.fill_null(0) * SECOND
        return time.set(~(time.abs() < 100_000 * HOUR).fill_null(False), None).round().cast(pl.Int64)

    def _names(self, batch: pl.DataFrame) -> pl.Series:
        return self._batch.text(batch).fill_null("") if self._batch else pl.repeat("", batch.height, eager=True)

    def _batch_starts(self, table: TimedTable, start: int) -> dict[str, int]:
        """Return when each of the table's batches begins. All begin at `start` if the count runs on through them."""
        sheet, placed = self._layout.sheet, self._layout.expected.batch_starts
        spans: dict[str, tuple[int, int]] = {}
        for batch in self._layout.batches():
            tags = table.tag.raw(batch) if table.tag else pl.lit("")
            rows = batch.select(ROW, name=self._names(batch), tag=tags, time=self._since_start(batch))
            rows = rows.drop_nulls("time")
            if (back := rows.filter(pl.col("time").diff().over("name", "tag") < 0)).height:
                fault = f"{quoted(self._column.title)} runs backwards, as where a batch begins"
                remedy = "add a column of batches, or name it with --role HEADER=batch"
                raise Refused(f"{sheet}, row {back[ROW][0]}: {fault}; {remedy}.")
            by_name = rows.group_by("name", maintain_order=True)
            for name, first, last in by_name.agg(first=pl.min("time"), last=pl.max("time")).rows():
                spans[name] = spans.get(name, (first, last))[0], last
        runs_on = len(spans) > 1 and (ends := [time for span in spans.values() for time in span]) == sorted(ends)
        if not self._batch or (runs_on and not self._layout.expected.lab):
            placed.update({name: (start, start + last) for name, (_, last) in spans.items() if name})
            return dict.fromkeys(spans, start)
        for name in (name for name in spans if name not in placed):
            if self._layout.expected.lab and (placed or len(spans) > 1):
                raise Refused(f"{sheet}: when the batch {quoted(name)} began is not known; give its history too.")
            begin = max((end // HOUR * HOUR + 2 * HOUR - spans[name][0] for _, end in placed.values()), default=start)
            placed[name] = begin, begin + spans[name][1]
        if len(placed) > 1:
            fate = "were laid one after another from the start given"
            self._layout.notes.say(f"The batches have no clock times, and {fate}.")
        return {name: placed[name][0] for name in spans}
