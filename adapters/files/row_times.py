"""The time of each of a table's rows: the order of day and month, then the local time, then UTC."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from dryframe.adapters.files import time_zones, words
from dryframe.adapters.files import time_zones as daylight
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.layout import Layout, TimedTable
from dryframe.adapters.files.notes import Notes, listed, quoted
from dryframe.adapters.files.options import Options, Order
from dryframe.adapters.files.sheet import ROW, texts
from dryframe.adapters.files.time_columns import TimeColumns
from dryframe.adapters.files.timestamps import (
    DAY,
    HOUR,
    SECOND,
    SERIAL_1970,
    SERIAL_DAYS,
    ParsedTimes,
    WrittenDate,
    date_of_day,
    dates_in,
    parse_times,
    parse_timestamp,
    time_of_day,
)
from dryframe.adapters.files.variables import Expected
from dryframe.kb.entries import Times
from dryframe.ontology.refusal import Refused

TimesByOrder = Mapping[Order, Times]  # some rows' times in each order, without those that are no date in it
ORDER_WORDS: dict[Order, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_PATTERNS: dict[Order, str] = {
    "ymd": r"(?:yy|jj|гг)\W(?:mm?|мм)\W(?:dd?|tt|дд)",
    "dmy": r"(?:dd?|tt|jj|дд)\W(?:mm?|мм)\W(?:yy|jj|aa|гг)",
    "mdy": r"mm?\Wdd?\Wyy",
}
_OVERNIGHT = 6 * HOUR

_MISTYPED = -1000 * 365 * DAY  # a date that the rows below it must not look past
_OVER_MIDNIGHT = 12 * HOUR  # a smaller step back is a row out of order


def stated_order(texts: Iterable[str]) -> Order | None:
    """Return the order that a header such as "Date (dd/mm/yyyy)" states, if any."""
    joined = " ".join(texts).casefold()
    return next((order for order, pattern in _PATTERNS.items() if re.search(pattern, joined)), None)


def possible_orders(times_by_order: Iterator[TimesByOrder]) -> dict[Order, Times]:
    """Return the orders in which the most dates exist, each with the first and last time of every day."""
    counts: dict[Order, int] = {}
    ends: dict[Order, list[Times]] = {}
    for some in times_by_order:
        for order, times in some.items():
            counts[order] = counts.get(order, 0) + len(times)
            ends.setdefault(order, []).append(_first_and_last_of_days(times))
        if sum(count == max(counts.values()) for count in counts.values()) == 1:
            break
    best = max(counts.values(), default=0)
    return {order: _first_and_last_of_days(np.concatenate(ends[order])) for order in counts if counts[order] == best}


def likely_orders(
    ends: dict[Order, Times], example: WrittenDate, known_days: set[int], eastern: bool, usual: Order | None
) -> list[Order]:
    """Return the orders that remain after each kind of evidence. `known_days` are days known from elsewhere."""
    tests: list[Callable[[Order], bool]] = [
        lambda order: not usual or _is_continuous(ends[order]),
        lambda order: order == usual,
        lambda order: (
            2 * _known_days_matched(ends[order], known_days)
            > max(_known_days_matched(times, known_days) for times in ends.values())
        ),
        lambda order: _is_continuous(ends[order]),
        lambda order: order != "ymd" or _year_may_be_first(ends, eastern and not example.dotted),
        lambda order: order != "mdy" or not example.dotted,  # no country writes month.day.year
    ]
    for test in tests:
        ends = {order: times for order, times in ends.items() if test(order)} or ends
    first = next(iter(ends.values()))
    return [*ends][:1] if all(np.array_equal(first, times) for times in ends.values()) else [*ends]


def _first_and_last_of_days(times: Times) -> Times:
    times = np.sort(times)
    new_day = np.diff(times // DAY, prepend=-1, append=-1) != 0
    return times.compress(new_day[:-1] | new_day[1:])


def _known_days_matched(times: Times, known_days: set[int]) -> int:
    return sum(not known_days.isdisjoint((day - 1, day, day + 1)) for day in set((times // DAY).tolist()))


def _is_continuous(times: Times) -> bool:
    """Whether the rows run through a midnight, or through most of a week. In the wrong order they would leap months."""
    steps = np.diff(times // DAY)
    return bool((np.diff(times)[steps == 1] <= _OVERNIGHT).any() or (steps == 1).sum() >= 3)


def _year_may_be_first(ends: dict[Order, Times], eastern: bool) -> bool:
    """Whether the year can come first. Outside East Asia, 19/10/23 is not in 2019 if it can be in 2023, and no log
    is in the future.
    """
    now = datetime.now(UTC).timestamp() * 1e6 + 2 * DAY
    if not len(ends["ymd"]) or ends["ymd"][-1] > now:
        return False
    return eastern or all(ends["ymd"][-1] >= times[-1] or times[-1] > now for times in ends.values())


class LocalTimes:
    """Puts each row's local time together from one column or several, the rows above and the title.

    It remembers the latest date, so it serves for one pass over a sheet's batches.
    """

    def __init__(
        self,
        times: TimeColumns,
        day: Callable[[WrittenDate], int | None],
        zone: Callable[[str], int],
        title_date: Callable[[], WrittenDate],
        source: str,
    ) -> None:
        self._times, self._day, self._title_date, self._source = times, day, title_date, source
        self._parse = partial(parse_times, day=day, zone=zone)
        self._last: tuple[int | None, int | None] = None, None  # the latest day, and the latest clock on it
        self._closes_days = False

    def read(self, batch: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Microseconds on the wall clock, null if unreadable, and the offset from UTC where a cell states one."""
        cells = self._cells(batch)
        parsed = self._parse(cells)
        if self._times.date or (parsed.day.has_nulls() and (parsed.day.is_null() & parsed.clock.is_not_null()).any()):
            local = self._add_dates(batch, cells, parsed)
        else:
            local = self._with_closing_midnights(parsed.day + parsed.clock.fill_null(0))
            if isinstance(last := local.last(ignore_nulls=True), int):
                self._last = last // DAY * DAY, last % DAY
        if self._times.milliseconds:
            milliseconds = texts(batch[str(self._times.milliseconds.index)]).cast(pl.Int64, strict=False).fill_null(0)
            local += milliseconds * 1000 * (milliseconds.is_between(0, 999) & (local % SECOND == 0))
        return local, parsed.offset

    def _with_closing_midnights(self, local: pl.Series) -> pl.Series:
        """Move 00:00 to the next day, if the meter ends each day with it under that day's date."""
        if not self._closes_days and (local.diff() >= 0).all():
            return local
        day, clock = self._last
        before = local.shift(fill_value=None if day is None or clock is None else day + clock)
        closing = ((local % DAY == 0) & (before - local).is_between(_OVER_MIDNIGHT, DAY, "left")).fill_null(False)
        moved = local + DAY * closing.cast(pl.Int64)
        # Unless that puts every row in order, with a next day after it, they are merely shuffled.
        self._closes_days |= closing.head(-1).any() and moved.drop_nulls().diff().is_between(0, DAY).all()
        return moved if self._closes_days else local

    def _cells(self, batch: pl.DataFrame) -> pl.Series:
        def joined(columns: tuple[SheetColumn, ...], mark: str) -> pl.Series:
            parts = [texts(batch[str(column.index)]).str.zfill(2) for column in columns]
            return pl.select(pl.concat_str(parts, separator=mark)).to_series()

        cells = batch[str(self._times.time.index)]
        cells = joined((self._times.time, *self._times.within), ":") if self._times.within else cells
        cells = time_of_day(cells) if self._times.clock_alone else cells
        cells = joined(self._times.calendar, "-") + " " + cells if self._times.calendar else cells
        if (suffix := self._times.suffix) and cells.dtype == pl.String:
            has_suffix = cells.str.contains(r"(?i)[-+]\d\d:?\d\d$|[a-z]$")  # the cell has its own
            cells = cells.zip_with(
                has_suffix.fill_null(True), cells + " " + texts(batch[str(suffix.index)]).fill_null("")
            )
        return cells

    def _add_dates(self, batch: pl.DataFrame, cells: pl.Series, parsed: ParsedTimes) -> pl.Series:
        clock = parsed.day.fill_null(0) % DAY + parsed.clock
        if self._times.date:
            cells = batch[str(self._times.date.index)]
            parsed = self._parse(cells)
        cells = cells.cast(pl.String)
        attempt = cells.str.contains(r"\d+[-./]\d+[-./]\d")
        if self._times.date:
            attempt |= cells.str.contains(r"\d") & clock.is_not_null()
        day = (parsed.day // DAY * DAY).set((parsed.day.is_null() & attempt).fill_null(False), _MISTYPED)
        self._refuse_shift_dates(batch, day, clock)
        local = self._carry_dates_down(day, clock) + clock
        return local.set((local < 0).fill_null(False), None)

    def _carry_dates_down(self, day: pl.Series, clock: pl.Series) -> pl.Series:
        """Return each row's day. A date may be written only once, with the rows below it going on through midnight."""
        last_day, last_clock = self._last
        rows = pl.DataFrame({"day": day, "clock": clock, "dates": day.is_not_null().cum_sum()})
        if last_day is None and rows.filter(dates=0)["clock"].count():
            titled = self._day(self._title_date())
            last_day = _MISTYPED if titled is None else titled * DAY
        steps = clock.drop_nulls().diff() % DAY
        way = -1 if 2 * (steps > DAY // 2).sum() > (steps != 0).sum() + 1 else 1  # the newest row may be first
        latest = pl.col("clock").forward_fill().over("dates")
        carried = pl.when(dates=0).then(pl.lit(last_clock, pl.Int64))
        step = pl.col("clock") - pl.col("clock").forward_fill().shift().over("dates").fill_null(carried)
        rows = rows.with_columns(
            midnight=(step * way <= -_OVER_MIDNIGHT).fill_null(False), latest=latest.fill_null(carried)
        )
        days = pl.col("day").forward_fill().fill_null(pl.lit(last_day, pl.Int64))
        rows = rows.select(days + way * DAY * pl.col("midnight").cast(pl.Int64).cum_sum().over("dates"), "latest")
        self._last = rows.row(-1)
        return rows["day"]

    def _refuse_shift_dates(self, batch: pl.DataFrame, day: pl.Series, clock: pl.Series) -> None:
        """Refuse a night shift whose rows all carry the date on which it began."""
        rows = pl.DataFrame({"day": day, "clock": clock, "row": batch[ROW]}).drop_nulls().filter(pl.col("day") >= 0)
        steps = rows.select("row", days=pl.col("day").diff(), clock=pl.col("clock").diff())
        back = steps.filter(pl.col("days") + pl.col("clock") < 0)
        overnight = back.filter((pl.col("days") == 0) & (pl.col("clock") < -1.5 * _OVER_MIDNIGHT))
        if not overnight.height or not overnight.height == back.height < rows.height / 2:
            return
        if rows["day"].n_unique() > 1 or rows["clock"].is_unique().all():  # or else one tag's day follows another's
            title = quoted((self._times.date or self._times.time).title)
            fault = f"the time passes midnight and the date in {title} stays"
            remedy = "give the rows after midnight their calendar date, or leave their date empty"
            raise Refused(f"{self._source}, row {overnight['row'][0]}: {fault}; {remedy}.")


class RowTimes:
    """Reads the time of each of a table's rows, in UTC.

    `peers` are those of all the files that are read together, which may settle each other's order of day and month.
    """

    def __init__(
        self, layout: Layout, table: TimedTable, times: TimeColumns, expected: Expected, options: Options, notes: Notes
    ) -> None:
        self._layout, self._table, self._times, self._expected = layout, table, times, expected
        self._options, self._notes, self._source = options, notes, str(layout.sheet)
        self._headings = [text for column in times.columns for text in column.texts]
        zone_texts = [*self._headings, *_zone_in_cells(layout, times)]
        self._zone = time_zones.zone_of_sheet(
            zone_texts, layout.header.titles, options.file_timezone, expected.timezone, self._source
        )
        self._orders: dict[bool, Order] = {}  # of dates with dots, and of the others
        self.peers: list[RowTimes] = [self]

    def with_times(self, batches: Iterator[pl.DataFrame], name: str) -> Iterator[pl.DataFrame]:
        """Yield the batches with a new column `name`: microseconds since 1970, null where a row has no time."""
        wall = self._local_times(self._day)
        held: list[pl.DataFrame] = []  # until the repeated hour has passed, since its rows explain each other
        before = pl.DataFrame()
        for batch in (batch for batch in batches if batch.height):
            local, offset = wall.read(batch)
            first = second = local - (offset.fill_null(self._zone) if isinstance(self._zone, int) else offset)
            if isinstance(self._zone, str) and first.null_count() > local.null_count():
                first, second = (first.fill_null(utc) for utc in daylight.utc_candidates(local, self._zone))
                self._refuse_lost_hour(batch, local, first)
            held.append(batch.with_columns(first.alias(name), second=second, local=local))
            if not (first != second).drop_nulls().tail(1).any():
                yield self._settle_repeated_hour(held, before, name)
                held, before = [], held[-1].select("local").drop_nulls().tail(1)
        if held:
            yield self._settle_repeated_hour(held, before, name)

    def _settle_repeated_hour(self, held: list[pl.DataFrame], before: pl.DataFrame, name: str) -> pl.DataFrame:
        """Join the held batches, and place each row of the repeated hour in its first or second pass."""
        batch = pl.concat(held, how="diagonal_relaxed") if len(held) > 1 else held[0]
        if not (batch[name] != batch["second"]).any():
            return batch
        rows = batch.with_row_index("position").filter(pl.col(name).is_not_null())
        context = before.height
        local = np.concatenate([before.to_numpy().ravel().astype(np.int64), rows["local"].to_numpy()])
        doubtful = np.concatenate([np.zeros(context, bool), (rows[name] != rows["second"]).to_numpy()])
        tag = self._table.tag
        tags = np.pad(rows[str(tag.index)].hash().to_numpy().astype(np.int64), (context, 0)) if tag else None
        time, choice = batch[name].clone(), self._options.repeated_hour
        later, skipped = np.zeros(len(local), bool), np.zeros(len(local), bool)
        for run, second in daylight.repeated_hour_runs(local, doubtful, tags):
            if second is None and choice is None:
                row = rows[int(run.start) - context]
                fault = f"{self._cell(row)} came twice as the clocks went back, and the rows' order does not say which"
                remedy = (
                    "give --repeated-hour first, second or skip, or --file-timezone if the logger keeps winter time"
                )
                self._notes.refuse_row(f"{self._source}, row {row[ROW].item()}: {fault}; {remedy}.")
            later[run], skipped[run] = (
                choice == "second" if second is None else second,
                second is None and choice in ("skip", None),
            )
        moved = rows.filter(later[context:])
        self._notes.count("row", "in the hour that repeats were skipped", int(skipped.sum()))
        self._notes.count("row", "in the hour that repeats were placed in its second pass", moved.height)
        time = time.scatter(moved["position"], moved["second"])
        return batch.with_columns(time).filter(
            ~pl.int_range(pl.len()).is_in(rows.filter(skipped[context:])["position"].implode())
        )

    def _refuse_lost_hour(self, batch: pl.DataFrame, local: pl.Series, time: pl.Series) -> None:
        if time.null_count() > local.null_count():
            row = batch.filter(time.is_null() & local.is_not_null())[0]
            fault = f"{self._cell(row)} never came in {self._zone}, where the clocks went forward"
            remedy = "correct it, or give the logger's own clock, as in --file-timezone UTC+2"
            self._notes.refuse_row(f"{self._source}, row {row[ROW].item()}: {fault}; {remedy}.")

    def _cell(self, row: pl.DataFrame) -> str:
        return quoted(" ".join(str(row[str(column.index)].item() or "") for column in self._times.columns))

    def _local_times(self, day: Callable[[WrittenDate], int | None]) -> LocalTimes:
        zone = partial(time_zones.abbreviation_offset, zone=self._zone, source=self._source)
        return LocalTimes(self._times, day, zone, self._title_date, self._source)

    def _title_dates(self) -> list[list[WrittenDate]]:
        sheet = self._layout.sheet
        places = ([sheet.tab or ""], self._layout.header.titles, [sheet.path.stem])
        return [list(dict.fromkeys(date for text in texts for date in dates_in(text))) for texts in places]

    def _title_date(self) -> WrittenDate:
        dates = next(filter(None, self._title_dates()), [])
        if len(dates) != 1:
            raise Refused(f"{self._source} has times of day and no one date for them: add a column of dates.")
        self._notes.say(f"{self._source}: rows without a date were given the one in its title or name.")
        return dates[0]

    def _day(self, date: WrittenDate) -> int | None:
        if len(date.orders) == 1:
            return date.day(date.orders[0])
        if date.dotted not in self._orders:
            self._orders[date.dotted] = self._order(date)
        order = self._orders[date.dotted]
        self._layout.shown.setdefault("date_order", order)
        day = date.day(order)
        other: Order = "dmy" if order == "mdy" else "mdy"
        if day is None and date.day(other):
            fault = f"{_format_date(date)} is {ORDER_WORDS[other]}, and other dates are {ORDER_WORDS[order]}"
            raise Refused(f"{self._source}: {fault}; write them all one way.")
        return day

    def _order(self, example: WrittenDate) -> Order:
        """Decide the order of day, month and year, or refuse if the files leave it open."""
        stated = self._options.date_order or stated_order(self._headings + self._layout.header.titles)
        if (
            stated
            and example.day(stated) is not None
            and not (example.dotted and stated == "mdy" and example.day("dmy"))
        ):
            return stated
        self._refuse_half_converted()
        eastern = any(re.search("[\u3040-\u9fff\uac00-\ud7af]", " ".join(c.texts)) for c in self._layout.header.columns)
        for clocks in dict.fromkeys(((self,), tuple(self.peers))):
            ends = possible_orders(chain.from_iterable(clock._times_by_order(example) for clock in clocks))
            orders = likely_orders(ends, example, self._known_days(), eastern, self._options.usual.get("date_order"))
            if len(orders) == 1:
                if self is self.peers[0] and (day := example.day(orders[0])):
                    self._notes.say(
                        f"Dates were read {ORDER_WORDS[orders[0]]}: {_format_date(example)} is {date_of_day(day)}."
                    )
                return orders[0]
        meanings = " or ".join(dict.fromkeys(f"{date_of_day(example.day(order) or 0):%d %B %Y}" for order in orders))
        remedy = " or ".join(f"--date-order {order}" for order in orders)
        fault = f"its dates could be {' or '.join(ORDER_WORDS[order] for order in orders)}"
        raise Refused(f"{self._source}: {fault} ({_format_date(example)} is {meanings}); give {remedy}.")

    def _times_by_order(self, example: WrittenDate) -> Iterator[TimesByOrder]:
        walls = {order: self._local_times(partial(WrittenDate.day, order=order)) for order in example.orders}
        for batch in self._layout.batches():
            yield {order: wall.read(batch)[0].drop_nulls().to_numpy() for order, wall in walls.items()}

    def _known_days(self) -> set[int]:
        """Days that the sheet gives in a form with one meaning: in a title, another column or WinCC's Time_ms."""
        dates = [date for in_place in self._title_dates() for date in in_place]
        days = set(self._expected.days)
        for column in self._layout.header.columns:
            if column.kind in ("stamp", "date") and column not in self._times.columns:
                dates += [parsed.date for parsed in map(parse_timestamp, column.cells) if parsed and parsed.date]
            elif column.keys[:1] == ("timems",):
                serials = (int(cell[:5]) for cell in column.cells if re.fullmatch(r"[0-9]{11}(?:[.,]\d*)?", cell))
                days |= {serial - SERIAL_1970 for serial in serials if SERIAL_DAYS[0] <= serial < SERIAL_DAYS[1]}
        meanings = ({date.day(order) or 0 for order in date.orders} - {0} for date in dates)
        return days | {min(meaning) for meaning in meanings if len(meaning) == 1}

    def _refuse_half_converted(self) -> None:
        """Refuse a workbook in which Excel turned 03/04 into a date, in its own order, and left 19/04 as text."""
        if self._layout.sheet.separator is None:
            cells = pl.concat(
                [batch[str(self._times.columns[0].index)].cast(pl.String) for batch in self._layout.batches()]
            )
            own = cells.str.extract_groups(r"^\d{4}-(\d\d)-(\d\d)").struct.unnest().drop_nulls().cast(pl.Int32)
            left = cells.str.extract_groups(r"^(\d\d?)[-/](\d\d?)[-/]\d").struct.unnest().drop_nulls().cast(pl.Int32)
            if own.height and left.height and (own["2"] <= 12).all() and (left.max_horizontal() > 12).all():
                fault = "some dates are text and the rest are Excel's own, which may have day and month swapped"
                raise Refused(f"{self._source}: {fault}; give the file as it was before Excel opened it.")


def _zone_in_cells(layout: Layout, times: TimeColumns) -> set[str]:
    """A name such as Europe/Berlin, after each time or in a column of zones."""
    columns = [
        column for column in layout.header.columns if column is times.time or words.ZONE.search(words.key(column.name))
    ]
    names = {
        match[0] for column in columns for cell in column.cells if (match := re.search(time_zones.ZONE_NAME, cell))
    }
    if len(names) > 1:
        raise Refused(f"{layout.sheet} has times in {listed(sorted(names))}: export them in one zone.")
    return names


def _format_date(date: WrittenDate) -> str:
    return ("." if date.dotted else "/").join(f"{number:02}" for number in date.numbers)
