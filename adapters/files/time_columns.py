"""Which of a sheet's columns give each row its time."""

import re
from itertools import pairwise
from typing import NamedTuple

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.notes import Ambiguous, NoTable, listed, quoted
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.timestamps import CLOCK_WORD, DAY, ROUNDED_COUNT, number_scale, parse_timestamp
from dryframe.adapters.files.words import WHOLE, key

# Days, hours, minutes and seconds. A workbook gives the days of a duration as a date in January 1900.
DURATION = (
    r"^(?:(?:1900-01-)?(\d{1,3})(?:[. ]| ?d(?:ays?)?,? ?))?(\d{1,5}):([0-5]\d(?:\.\d+)?)(?::([0-5]\d(?:\.\d+)?))?$"
)
_SUFFIX = r"(?i)AM|PM|(?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?)?|[-+]\d\d:\d\d|[CEW]ES?T|MES?Z|[CEMP][DS]T|上午|下午"
_NUMERIC_CLOCK = r"(?:[01]?\d|2[0-4])[.,][0-5]\d|[0-2]?\d[0-5]\d(?:[0-5]\d)?|0[.,]\d{3,}|\D*"
_Columns = list[SheetColumn]


class TimeColumns(NamedTuple):
    """The columns that together give one time for each row."""

    time: SheetColumn  # date and time, or the time of day alone, or the same as `elapsed`
    date: SheetColumn | None = None
    milliseconds: SheetColumn | None = None
    suffix: SheetColumn | None = None  # AM or PM, or the zone
    calendar: tuple[SheetColumn, ...] = ()  # year, month and day, a column each
    within: tuple[SheetColumn, ...] = ()  # minute and perhaps second, where `time` is the hour
    elapsed: SheetColumn | None = None  # counts from `time`, or from a start that is given

    @property
    def columns(self) -> _Columns:
        """All of the columns, in the order in which a time is written."""
        parts = (*self.calendar, self.date, self.time, *self.within, self.suffix, self.milliseconds, self.elapsed)
        return list(dict.fromkeys(column for column in parts if column))

    @property
    def clock_alone(self) -> bool:
        """Whether `time` holds times of day, as in 08:30 or 8.30."""
        return self.time.kind == "clock" or not is_timed(self.time)

    @property
    def dates_alone(self) -> bool:
        """Whether the rows have dates without a time of day."""
        clocks = (stamp.clock for stamp in map(parse_timestamp, self.time.cells) if stamp)
        is_date = self.time in self.calendar or (_is_date(self.time) and all(clock is None for clock in clocks))
        return is_date and not (self.date or self.elapsed)


def is_timed(column: SheetColumn) -> bool:
    """Whether a column holds dates or times, as text or as numbers."""
    if column.kind != "number":
        return column.kind in ("stamp", "date", "clock")
    is_event = column.mentions("sampled") or column.mentions("reported")  # "Sample" may number them, but not in parts
    is_serial = is_event and column.any(r"[345]\d{4}[.,]\d{4,}")
    if column.mentions("time") or column.has(words.TIME) or column.keys[0] == "reported" or is_serial:
        return 2 * sum(bool(number_scale(cell)) for cell in column.cells) > len(column.cells)
    is_likely = column.index == 0 or re.search("(?:[_ ]at|[a-z]At)$", column.name)  # created_at
    is_unix = bool(is_likely) and column.all(r"1\d{9}(?:\d{3})?(?:\.\d+)?") and len(set(column.cells)) > 1
    return is_unix and sorted(column.cells) in (column.cells, column.cells[::-1])


def repeated_clocks(columns: _Columns) -> _Columns:
    """Return the time columns of a trend export, which has one on the left of each tag's values, or none."""
    clocks = [c for c in columns if is_timed(c) and c.kind != "clock" and not _is_report_time(c)]
    clocks = [column for column in clocks if (column.kind == "number") == (clocks[0].kind == "number")]
    strides = {later.index - earlier.index for earlier, later in pairwise(clocks)}
    spaced = 2 <= min(strides, default=0) <= 4 and all(stride % min(strides) == 0 for stride in strides)
    return clocks if spaced and columns[-1].index > clocks[-1].index else []


def side_by_side(candidates: _Columns, columns: _Columns) -> list[range]:
    """Return the span of each table in a sheet. Another begins where a header of times comes again over other times."""
    timed = [c for c in candidates if is_timed(c) and not _is_report_time(c)] or [*filter(_counts_time, candidates)]
    names = [column.keys[0].rstrip("0123456789") for column in timed]
    again = [column for at, column in enumerate(timed) if names[at] and names[at] in names[:at]]
    differ = any(column.cells != timed[names.index(column.keys[0].rstrip("0123456789"))].cells for column in again)
    starts = [column.index for column in again if all(other.index != column.index - 1 for other in again)]
    spans = [range(start, stop) for start, stop in pairwise([0, *starts, limits.COLUMNS])]
    values = [column.index for column in columns if column.kind == "number" and column not in timed]
    return spans if differ and all(any(at in span for at in values) for span in spans) else [range(limits.COLUMNS)]


def find_time_columns(
    columns: _Columns, options: Options, source: str, lab: bool, titles: str | None
) -> tuple[TimeColumns, TimeColumns | None]:
    """Return the columns that say when a row's sample was taken and, in a lab file, when its result became known.

    `titles` are the texts above the header, or None if neither they nor the file's name have a date.
    """
    wanted = options.time_column
    # Such a number counts from some epoch that is not known, and is neither a time of day nor elapsed.
    usable = [c for c in columns if is_timed(c) or not (c.cells and c.all(rf"\d{{10,}}(?:[.,]\d+)?|{ROUNDED_COUNT}"))]
    reports = [column for column in usable if _is_report_time(column) and key(column.title) != key(wanted or "")]
    counters = [column for column in usable if _counts_time(column)]
    times = _choose([column for column in usable if column not in (*reports, *counters)], wanted, source, lab)
    counters += [column for column in columns if not times and column.keys[0] in WHOLE["milliseconds"]]
    if elapsed := _elapsed(times, counters, titles, options):
        return elapsed, None
    if times is None and reports and lab:
        fault = f"{quoted(reports[0].title)} says when a result was known, and no column when its sample was taken"
        remedy = f"add one or, if they are the same, give --time-column {quoted(reports[0].title)}"
        raise NoTable(f"{source}: {fault}; {remedy}.")
    if not (times := times or _choose(reports, wanted, source, lab)):
        cell = next((column.cells[0] for column in columns if column.cells and column.has(words.TIME)), "")
        headers = listed(column.title for column in columns) + (f" ({quoted(cell)} is none)" if cell else "")
        remedy = "add one that is called time, with cells such as 2024-01-31 14:30:00"
        if re.fullmatch(rf"#+|\d\d:\d\d\.\d|{ROUNDED_COUNT}", cell):
            remedy = "Excel has saved the times as it showed them, so give the file as it was before Excel opened it"
        raise NoTable(f"{source} has no column of dates and times among {headers}: {remedy}.")
    if not (lab and reports):
        return times, None
    reported = _choose(reports, None, source, strict=False) or TimeColumns(reports[0])
    if reported.clock_alone:
        reported = reported._replace(date=reported.date or times.date or times.time)
    return times, reported


def elapsed_unit(column: SheetColumn) -> str | None:
    """Return the one unit of time that a column's header or its cells state. "h:min" states none."""
    header, forms = " ".join(column.texts), words.DATA["elapsed_units"].items()
    stated = [unit for unit, form in forms if re.search(rf"(?i)(?<![a-z])(?:{form})(?![a-z])", header)]
    return "h" if column.any(r".*:\d\d:.*") else stated[0] if len(stated) == 1 else None


def _counts_time(column: SheetColumn) -> bool:
    """Whether a column's header says that it holds a length of time, which a time of day cannot be."""
    scale, unit = number_scale(column.cells[0]) if column.kind == "number" else None, elapsed_unit(column)
    is_moment = scale and not column.mentions("elapsed") and not (scale == DAY and unit not in (None, "d"))
    is_duration = column.kind == "clock" or (column.kind == "text" and column.any(DURATION))
    if not (column.kind == "number" or is_duration) or is_moment:
        return False
    has_unit = unit == "min" if is_duration else unit not in (None, "h" if column.has(words.TIME) else None)
    is_time = column.mentions("clock") or column.has(words.TIME - WHOLE["hour"])
    is_plain = column.kind == "number" and column.keys[0] in WHOLE["counted_time"]
    is_other = column.kind == "number" and not (column.has(words.TIME) or column.mentions("sampled"))  # "Drying time"
    return column.mentions("elapsed") or is_plain or (is_time and (has_unit or is_other))


def _elapsed(times: TimeColumns | None, counters: _Columns, titles: str | None, options: Options) -> TimeColumns | None:
    """Return the columns of a sheet whose rows count from a start. `times` are what it has apart from `counters`."""
    if counters and (times is None or (times.dates_alone and len(set(times.time.cells)) < len(times.time.cells))):
        return TimeColumns(counters[0], elapsed=counters[0])
    if times is None or times.date or times.calendar or times.within:
        return None
    if not times.clock_alone:
        return next((times._replace(elapsed=column) for column in counters if _counts_from(times.time, column)), None)
    column, first = times.time, "".join(times.time.cells[:1])
    if column.kind == "number":  # it is a clock only under a date, and as 8.30, 0830 or an `Hour`
        is_clock = column.has(WHOLE["hour"]) or (column.all(_NUMERIC_CLOCK) and first not in ("0.00", "0,00"))
        is_elapsed = titles is None or options.elapsed_from or not is_clock
    else:
        has_start = titles is None or options.elapsed_from or words.PATTERN["start_title"].search(titles)
        is_elapsed = bool(has_start and re.fullmatch(r"0?0:[0-5]\d:[0-5]\d(?:\.\d+)?", first))
    return TimeColumns(column, elapsed=column) if is_elapsed else None


def _counts_from(start: SheetColumn, counter: SheetColumn) -> bool:
    """Whether `start` stays the same while `counter` rises, and changes only where that begins again."""
    if not (counter.all(r"\d+(?:[.,]\d+)?") and len(start.cells) == len(counter.cells) > 2 * len(set(start.cells))):
        return False
    rows = zip(start.cells, (float(cell.replace(",", ".")) for cell in counter.cells), strict=True)
    is_slow = elapsed_unit(counter) in ("min", "h") or len(set(start.cells)) > 1 or len(set(counter.cells)) > 60
    return is_slow and all((stamp == later) == (count < then) for (stamp, count), (later, then) in pairwise(rows))


def _is_report_time(column: SheetColumn) -> bool:
    return column.mentions("reported") and (is_timed(column) or column.keys[0] == "reported")


def _choose(columns: _Columns, wanted: str | None, source: str, strict: bool) -> TimeColumns | None:
    """Return the columns that give a row's time. If `strict`, a choice between equals is refused."""

    def best(among: _Columns) -> SheetColumn:
        chosen = max(among, key=_time_rank)
        equals = [c.title for c in among if _time_rank(c) == _time_rank(chosen) and c.cells != chosen.cells]
        if strict and equals:
            fault = f"{source} has several columns of times, {listed([chosen.title, *equals])}"
            remedy = f"say which is the time of sampling, as in --time-column {quoted(chosen.title)}"
            raise Ambiguous(fault, remedy, "time_column", [chosen.title, *equals])
        return chosen

    timed = [column for column in columns if is_timed(column)]
    if named := [column for column in columns if wanted and key(wanted) in map(key, column.texts)]:
        pair = ({"date", "clock"}, {"date", "number"})
        timed = [named[0], *(column for column in timed if {column.kind, named[0].kind} in pair)]
    dates = [column for column in timed if _is_date(column) and is_timed(column)]
    # Some programs can store a time of day only with the date 1970-01-01.
    clocks = [c for c in timed if c.kind == "clock" or not is_timed(c) or (dates and c.all("1970-01-01.*"))]
    stamps = [column for column in timed if column not in (*dates, *clocks)]
    calendar, parts = _parts(columns, "year", "month", "day"), _parts(columns, "hour", "minute", "second")
    calendar = calendar if len(calendar) == 3 and not dates else ()
    parts = parts if not clocks and len(parts) > (not calendar) else ()
    clocks = clocks or [*parts[:1]] or [c for c in columns if c not in timed and _is_numeric_clock(c)]
    milliseconds = next((column for column in columns if column.keys[0] in WHOLE["milliseconds"]), None)
    suffix = next((column for column in columns if column.cells and column.all(_SUFFIX)), None)
    if stamps and not (dates and clocks and max(map(_time_rank, clocks)) > max(map(_time_rank, stamps))):
        return TimeColumns(best(stamps), None, milliseconds, suffix)
    if clocks:
        return TimeColumns(best(clocks), best(dates) if dates else None, milliseconds, suffix, calendar, parts[1:])
    return TimeColumns(best(dates)) if dates else TimeColumns(calendar[2], calendar=calendar) if calendar else None


def _is_date(column: SheetColumn) -> bool:
    return column.kind == "date" or (column.kind == "number" and column.all(".{5}"))  # or whole serial days


def _is_numeric_clock(column: SheetColumn) -> bool:
    """Whether a column holds times of day such as 8.30, 0830, 8 or 8.30 Uhr."""
    called = column.has(words.TIME) or (column.mentions("sampled") and column.mentions("clock"))
    return called and (column.kind == "number" or column.any(rf"(?i)[\d.,]+{CLOCK_WORD}"))


def _parts(columns: _Columns, *parts: str) -> tuple[SheetColumn, ...]:
    """Return the columns of as many of the first `parts` of a time as there are. MM may be month and minute."""
    chosen: _Columns = []
    beside_max = {"min"} if any(column.keys[0] == "max" for column in columns) else set()
    for part in parts:
        named = [column for column in columns if column.keys[0] in WHOLE[part] - beside_max]
        later = [column for column in named if chosen and column.index > chosen[-1].index]
        if not (named := later or [column for column in named if column.keys[0] != "mm"]):
            break
        chosen.append(named[0])
    return tuple(chosen)


def _time_rank(column: SheetColumn) -> tuple[int, ...]:
    universal = "utc" in " ".join(column.texts).casefold()  # it needs no guess about daylight saving
    called = 3 if column.mentions("sampled") else 2 if universal or column.has(words.TIME) else column.mentions("time")
    fixed = column.kind == "stamp" and len(column.cells) > 1 == len(set(column.cells))  # such as the export's time
    return not fixed, called, universal, column.kind != "number"
