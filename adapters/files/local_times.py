"""Putting each row's local time together from one column or several, the rows above and the title."""

import polars as pl

from dryframe.adapters.files import words
from dryframe.adapters.files.layout import Layout
from dryframe.adapters.files.notes import quoted
from dryframe.adapters.files.sheet import ROW, matching
from dryframe.adapters.files.time_columns import TimeColumns
from dryframe.adapters.files.timestamps import DAY, HOUR, SECOND, ParsedTimes, TimeParser, time_of_day
from dryframe.ontology.refusal import Refused

_MISTYPED = -1000 * 365 * DAY  # a date that the rows below it must not look past
_TOTAL = rf"(?i)^\W*(?:{words.DATA['whole']['totals'].replace(' ', '|')})\W*$"
_OVER_MIDNIGHT = 12 * HOUR  # a smaller step back is a row out of order


class LocalTimes:
    """Reads local times. It remembers the latest date, so it serves for one pass over a sheet's batches."""

    def __init__(self, layout: Layout, times: TimeColumns, parser: TimeParser) -> None:
        self._layout, self._times, self._parser = layout, times, parser
        self._last: tuple[int | None, int | None] = None, None  # the latest day, and the latest clock on it
        self._closes_days = False

    def read(self, batch: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Return microseconds on the wall clock, null if unreadable, and the offset from UTC that a cell states."""
        parsed = self._parser.parse(cells := self._cells(batch))
        if self._times.date or (parsed.day.has_nulls() and (parsed.day.is_null() & parsed.clock.is_not_null()).any()):
            local = self._add_dates(batch, cells, parsed)
        else:
            local = self._with_closing_midnights(parsed.day + parsed.clock.fill_null(0))
            if isinstance(last := local.last(ignore_nulls=True), int):
                self._last = last // DAY * DAY, last % DAY
        if self._times.milliseconds:
            milliseconds = self._times.milliseconds.text(batch).cast(pl.Int64, strict=False).fill_null(0)
            local += milliseconds * 1000 * (milliseconds.is_between(0, 999) & (local % SECOND == 0))
        return local, parsed.offset

    def _cells(self, batch: pl.DataFrame) -> pl.Series:
        times, cells = self._times, self._times.time.raw(batch)
        if times.within:
            parts = [column.text(batch).str.zfill(2) for column in (times.time, *times.within)]
            cells = pl.select(pl.concat_str(parts, separator=":")).to_series()
        cells = time_of_day(cells) if times.clock_alone else cells
        if times.calendar:
            year, month, day = (column.text(batch).str.zfill(2) for column in times.calendar)
            cells = year + "-" + month + "-" + day + ("" if times.time in times.calendar else " " + cells)
        if times.suffix and cells.dtype == pl.String:
            has_own = matching(cells, r"(?i)[-+]\d\d:?\d\d$|[a-z]$")
            cells = cells.zip_with(has_own, cells + " " + times.suffix.text(batch).fill_null(""))
        return cells

    def _with_closing_midnights(self, local: pl.Series) -> pl.Series:
        """Move 00:00 to the next day, if the meter ends each day with it under that day's date."""
        if not self._closes_days and local.drop_nulls().is_sorted():
            return local
        day, clock = self._last
        before = local.shift(fill_value=None if day is None or clock is None else day + clock)
        closing = ((local % DAY == 0) & (before - local).is_between(_OVER_MIDNIGHT, DAY, "left")).fill_null(False)
        moved = local + DAY * closing.cast(pl.Int64)
        # Unless that puts every row in order, with a next day after it, they are merely shuffled.
        self._closes_days |= closing.head(-1).any() and moved.drop_nulls().diff().is_between(0, DAY).all()
        return moved if self._closes_days else local

    def _add_dates(self, batch: pl.DataFrame, cells: pl.Series, parsed: ParsedTimes) -> pl.Series:
        clock = parsed.day.fill_null(0) % DAY + parsed.clock
        if self._times.date:
            parsed = self._parser.parse(cells := self._times.date.raw(batch))
        cells = cells.cast(pl.String)
        if parsed.day.has_nulls():  # a total's hours are no time of day
            clock = clock.set(matching(cells, _TOTAL), None)
        attempt = matching(cells, r"\d+[-./]\d+[-./]\d")
        attempt |= matching(cells, r"\d") & clock.is_not_null() & bool(self._times.date)
        day = (parsed.day // DAY * DAY).set(parsed.day.is_null() & attempt, _MISTYPED)
        self._refuse_shift_dates(pl.DataFrame({"day": day, "clock": clock, ROW: batch[ROW]}))
        local = self._carry_dates_down(day, clock) + clock
        return local.set((local < 0).fill_null(False), None)

    def _carry_dates_down(self, day: pl.Series, clock: pl.Series) -> pl.Series:
        """Return each row's day. A date may be written only once, with the rows below it going on through midnight."""
        last_day, last_clock = self._last
        if last_day is None and clock.filter(day.is_not_null().cum_sum() == 0).count():
            last_day = self._title_day()
        steps = clock.drop_nulls().diff() % DAY
        way = -1 if 2 * (steps > DAY // 2).sum() > (steps != 0).sum() + 1 else 1  # the newest row may be first
        above = pl.DataFrame([[last_day], [last_clock]], {"day": pl.Int64, "clock": pl.Int64})
        rows = pl.concat([above, pl.DataFrame({"day": day, "clock": clock})])
        dates, latest = pl.col("day").is_not_null().cum_sum(), pl.col("clock").forward_fill()
        midnights = (latest.diff() * way <= -_OVER_MIDNIGHT).fill_null(False).cast(pl.Int64).cum_sum().over(dates)
        rows = rows.select(pl.col("day").forward_fill() + way * DAY * midnights, latest.over(dates))
        self._last = rows.row(-1)
        return rows["day"][1:]

    def _title_day(self) -> int:
        sheet, dates = self._layout.sheet, next(iter(self._layout.title_dates), [])
        if len(dates) != 1:
            remedy = "add a column of dates or, to one day's file, a name such as log_2024-01-31.csv"
            raise Refused(f"{sheet} has times of day and no one date for them: {remedy}.")
        self._layout.notes.say(f"{sheet}: rows without a date were given the one in its title or name.")
        day = dates[0].day(self._parser.order(dates[0]))
        return _MISTYPED if day is None else day * DAY

    def _refuse_shift_dates(self, rows: pl.DataFrame) -> None:
        """Refuse a night shift whose rows all carry the date on which it began."""
        rows = rows.drop_nulls().filter(pl.col("day") >= 0)
        back = rows.with_columns(pl.col("day", "clock").diff()).filter(pl.col("day") + pl.col("clock") < 0)
        overnight = back.filter(pl.col("day") == 0, pl.col("clock") < -1.5 * _OVER_MIDNIGHT)
        # With one date and times that come again, one tag's day follows another's.
        is_nightly = 0 < overnight.height == back.height < rows.height / 2
        if is_nightly and (rows["day"].n_unique() > 1 or rows["clock"].is_unique().all()):
            column = self._times.date or self._times.time
            fault = f"the time passes midnight and the date in {quoted(column.title)} stays"
            remedy = "give the rows after midnight their calendar date, or leave their date empty"
            raise Refused(f"{self._layout.sheet}, row {overnight[ROW][0]}: {fault}; {remedy}.")
