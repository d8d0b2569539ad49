"""Parsing dates and times as plants write them: one cell at a time, and whole columns at once."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date
from functools import cache, lru_cache
from typing import Any, NamedTuple

import polars as pl

from dryframe.adapters.files import words
from dryframe.adapters.files.options import Order
from dryframe.adapters.files.sheet import matching, texts

SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86400 * 10**6
EPOCH = date(1970, 1, 1).toordinal()
CLOCK_WORD = r" ?(?:uhr|hrs|h|ч)\.?"
_SERIAL_DAYS = (30_000, 73_000)  # a spreadsheet's days since 1899-12-30: the years 1982 to 2099
_UNIX_SECONDS = (9.46e8, 3e9)  # the years 2000 to 2064, which keeps out the counts of LabVIEW, .NET and Apple
_MONTH_DAY_HOUR = r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-4])"
_TO_THE_HOUR = rf"^(20[0-3]\d){_MONTH_DAY_HOUR}$"  # neither this nor the next is a Unix time before 2033
_SHORT_YEAR = rf"^(2[1-9]|3\d){_MONTH_DAY_HOUR}([0-5]\d)([0-5]\d)?$"
ROUNDED_COUNT = r"\d[.,]\d{1,5}E\+\d\d"  # how Excel saves a long number, with its last digits lost

# In turn, these bring a cell to a date in three parts and a time of day with colons.
_REWRITES: dict[str | re.Pattern[str], Any] = {
    r"[\u200e\u200f\u061c]": "",  # Windows puts marks of direction around a date's parts
    r"\d": lambda m: str(int(m[0])),  # Arabic and Thai digits
    r"^(?:ldt|dtl?|d|tod)#|^['#]|[#*]$": "",  # a PLC's literal, and Excel's mark of text
    r"(?<=[-+]\d{4}) (?:\(.*\)|[a-z]{3,5})$|\[[a-z_/]+\]$| [a-z]+/[a-z_/]+$": "",  # a zone's name
    r"^(?:令和|r)(\d\d?)(?=[年./])": lambda m: str(2018 + int(m[1])),  # Japan's era, Taiwan's and Thailand's
    r"^(?:民國)?(1[0-4]\d)(?=[年/-]\d\d?[月/-]\d)": lambda m: str(1911 + int(m[1])),
    r"(?<=\d/)25[4-9]\d\b": lambda m: str(int(m[0]) - 543),
    r"^\[(.*)\]$": r"\1",
    r"^(\d{4})[_ :](\d\d)[_ :](\d\d)(?!\d)": r"\1-\2-\3",
    r"^(\d\d?)-(\d\d?)月 ?-(\d\d)\b": r"20\3-\2-\1",  # Oracle, in Chinese
    r"(?<=\d)_(\d\d)_(\d\d)_(\d\d)$": r" \1:\2:\3",
    r"(?<=\d)[_t](?=\d)|(?<=[^\d:]\d{4}):(?=\d\d:\d\d:)|(?<=^\d{4}-\d\d-\d\d)[:-]": " ",
    r"(?<=\d)[时時点](\d\d?)分?(?:(\d\d?)秒)?": lambda m: f":{m[1]:0>2}:{m[2] or '':0>2}",
    words.PATTERN["filler"]: " ",
    r"(?<=\d) ?[年月년월] ?": "-",
    words.PATTERN["am"]: " am ",
    words.PATTERN["pm"]: " pm ",
    r"(?<![\d:])(\d\d?):(\d\d?):(\d\d?)(?!\d)": lambda m: f"{m[1]}:{m[2]:0>2}:{m[3]:0>2}",
    r"(?<=\d) (\d\d?):(\d)$": r" \1:0\2",
    _SHORT_YEAR: lambda m: f"{m[1]}/{m[2]}/{m[3]} {m[4]}:{m[5]}:{m[6] or '00'}",
    r"^(\d{8})[ -]?(\d\d)(\d\d)(\d\d)?(?!\d)": lambda m: f"{m[1]} {m[2]}:{m[3]}:{m[4] or '00'}",
    _TO_THE_HOUR: r"\1-\2-\3 \4:00",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)(?![\d.,])": r"\1-\2-\3",
    r"^(\d\d) (\d\d) (\d{4}) (?=\d\d?:)": r"\1/\2/\3 ",
    r"^(\d{1,4}([-./])\d\d?\2\d{2,4}) (\d\d)$": r"\1 \3:00",
    r"^(?:1899-12-3[01]|1900-01-\d\d|3[01]\.12\.1899|12/3[01]/1899|0?[01][./]0?[01][./]1900) ": "",  # day zero
    r"^([^:]{6,}\d\.? +\d\d?)[.-](\d\d)(?:[.-](\d\d))?(?=$|[.,]\d+$| [ap]m)": lambda m: f"{m[1]}:{m[2]}:{m[3] or '00'}",
    r"(?<![\d:])(\d\d?) ?h ?(\d\d)\b": r"\1:\2",
    r"(?<![\d:./-])(\d\d?) ?([ap]m)$": r"\1:00 \2",
}
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,:;](\d{1,9}))?)?(?![\d:])"
    r" *([ap]m\b)? *\(?(?:(?:utc|gmt)? ?([-+])(\d\d?)(?::?([0-5]\d))?(?![\d./-])|([a-z]{1,5})\b)?\)?"
)
_DATE_INSIDE = re.compile(
    r"(?<![0-9])(?:\d{1,4}[-./年]\d\d?[-./月]\d{1,4}|20\d{6}|20\d\d_\d\d_\d\d"
    r"|\d\d?\.?[ -][^\W\d]{3,12}\.?[ -]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})(?![0-9])"
)
_PLAIN_STAMP = re.compile(r"(\d{1,4})([-./])\d\d?\2(\d{1,4})([T ])\d\d?:\d\d(:\d\d)?(\.\d+)?(Z|[-+]\d\d:?\d\d)?")
_PLAIN_CLOCK = r"^(?:[^:]*[^-+:0-9])?[0-9]{1,2}:[0-5][0-9](?:$|[^:0-9]|:[0-5][0-9])"  # its first colon follows the hour
_WITHIN_HOUR = r":([0-5][0-9])(?::([0-5][0-9])(?:[.,:;]([0-9]{1,9}))?)?"


class WrittenDate(NamedTuple):
    """A date's three numbers in the order written."""

    numbers: tuple[int, ...]
    orders: tuple[Order, ...]  # those that its form allows
    dotted: bool = False

    def __str__(self) -> str:
        return ("." if self.dotted else "/").join(f"{number:02}" for number in self.numbers)

    def day(self, order: Order) -> int | None:
        """Days since 1970, if there is such a date. A form that allows one order is read in that one."""
        order = self.orders[0] if len(self.orders) == 1 else order
        year, month, day = (self.numbers[order.index(part)] for part in "ymd")
        year += 0 if year > 99 else 2000 if year < 70 else 1900
        try:
            return date(year, month, day).toordinal() - EPOCH if order in self.orders and 1970 <= year < 2100 else None
        except ValueError:
            return None

    def days(self) -> set[int]:
        """The days since 1970 that it could mean."""
        return {day for order in self.orders if (day := self.day(order)) is not None}


class Timestamp(NamedTuple):
    """The date, time of day and zone in one cell. Each is None where the cell does not give it."""

    date: WrittenDate | None
    clock: int | None = None  # microseconds since midnight
    zone: int | str | None = None  # microseconds ahead of UTC, or an abbreviation


@lru_cache(maxsize=2**14)
def parse_timestamp(cell: str) -> Timestamp | None:
    """Parse a cell that holds a date, a time of day or both, and nothing else. Return None for any other."""
    if len(cell) > 80 or not re.search(r"\d", cell):
        return None
    text = unicodedata.normalize("NFKC", cell).casefold().strip()
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    if not (time := _CLOCK.search(text)):
        return Timestamp(written) if (written := _date(text)) else None
    rest, half = f"{text[: time.start()]} {text[time.end() :]}", time[5]
    if not half and (leading := re.search(r"\b[ap]m\b", rest)):
        rest, half = rest.replace(leading[0], " "), leading[0]
    written, hour = _date(rest), int(time[1])
    has_zone = time[3] or re.search("utc|gmt", time[0]) or (written and written.orders == ("ymd",))
    is_span = time[6] == "-" and not has_zone  # as 08:00-09:00
    if (rest.strip() and not written) or hour > 24 or (half == "am" and hour > 12) or is_span:
        return None
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    clock = ((hour * 60 + int(time[2])) * 60 + int(time[3] or 0)) * SECOND + int((time[4] or "").ljust(6, "0")[:6])
    if time[6]:
        return Timestamp(written, clock, int(f"{time[6]}1") * (int(time[7]) * 60 + int(time[8] or 0)) * 60 * SECOND)
    return Timestamp(written, clock, {"z": 0, "utc": 0, "gmt": 0, "h": None}.get(time[9], time[9]))


def _date(text: str) -> WrittenDate | None:
    """Parse three numbers, or two and a month's name, with at most a weekday's name besides."""
    figures, names = re.findall(r"[0-9]+", text), re.findall(r"[^\W\d_]+", text)
    numbers, lengths = tuple(map(int, figures)), "".join(str(len(part)) for part in figures)
    if re.search(r"[^\w ,./-]", text) or len(figures) + len(names) > 4:
        return None
    if re.fullmatch("4[12][12]|[12][12][24]", lengths) and (marked := re.search(r"\d([-./]) ?\d+[-./] ?\d", text)):
        orders: tuple[Order, ...] = ("dmy", "mdy") if lengths[2] == "4" else ("dmy", "mdy", "ymd")
        written = WrittenDate(numbers, ("ymd",) if lengths[0] == "4" else orders, marked[1] == ".")
        is_code = re.search(r"[^\W\d][-./]?\d", text)  # such as PT-10-11-12
        return written if not is_code and all(_number_of(name, "days") is not None for name in names) else None
    for name in reversed(names) if re.fullmatch("4[12]|[12][24]", lengths) else ():  # "mar 19 oct 2023" is a Tuesday
        month = _number_of(name, "months") if len(name) > 2 else None
        if month and all(other is name or _number_of(other, "days") is not None for other in names):
            return WrittenDate((numbers[0], month, numbers[1]), ("ymd" if lengths[0] == "4" else "dmy",))
    return None


@lru_cache(maxsize=1024)
def _number_of(word: str, kind: str) -> int | None:
    """Return which of the `months` or `days` a word names or abbreviates, in the first language that has it once."""
    start = "mar" if word == "mrz" else words.key(word)  # Windows' abbreviation of März
    for language in words.DATA["languages"] if len(word) > 1 else ():
        if len(numbers := {number for name, number in _names(language, kind) if name.startswith(start)}) == 1:
            return numbers.pop()
    return None


@cache
def _names(language: str, kind: str) -> list[tuple[str, int]]:
    """Return a language's names of `months` or `days` in each grammatical form, from Unicode's CLDR."""
    from babel import Locale

    forms = getattr(Locale.parse(language), kind).values()
    return [
        (words.key(name), at) for form in forms for size in ("wide", "abbreviated") for at, name in form[size].items()
    ]


def dates_in(text: str) -> list[WrittenDate]:
    """Return the dates inside a title or a file's name."""
    candidates = map(parse_timestamp, _DATE_INSIDE.findall(text[:1000]))
    return [parsed.date for parsed in candidates if parsed and parsed.date and parsed.date.days()]


def number_scale(cell: str) -> float | None:
    """The microseconds in one unit of a number that can be a time: a serial day, or Unix s, ms, µs or ns."""
    if not re.fullmatch(r"[0-9]+(?:[.,][0-9]*)?(?:[eE]\+?[0-9]+)?", cell):
        return None
    if re.fullmatch(f"{_TO_THE_HOUR}|{_SHORT_YEAR}|{ROUNDED_COUNT}", cell):
        return None
    if _SERIAL_DAYS[0] <= (number := float(cell.replace(",", "."))) < _SERIAL_DAYS[1]:
        return DAY
    low, high = _UNIX_SECONDS
    return next((scale for scale in (SECOND, 1000, 1, 1e-3) if low <= number * scale / SECOND < high), None)


class ParsedTimes(NamedTuple):
    """A column of times in µs: `day` + `clock` − `offset`. Each part is null where a cell does not give it."""

    day: pl.Series
    clock: pl.Series
    offset: pl.Series


class TimeParser(NamedTuple):
    """Parses columns of dates or times, given what their sheet has settled."""

    order: Callable[[WrittenDate], Order]
    zone: Callable[[str], int]  # the offset of an abbreviation such as EEST
    serial_1970: int

    def parse(self, cells: pl.Series) -> ParsedTimes:
        """Parse a column. Polars reads all cells in the first one's format, if that is plain, and Python the rest."""
        if isinstance(cells.dtype, pl.Datetime):
            return _from_epoch(cells.dt.epoch("us"), universal=cells.dtype.time_zone is not None)
        cells = cells.cast(pl.String)
        first = next((cell for cell in cells.head(20) if cell), "")
        if scale := number_scale(first):
            parsed = self._parse_counts(texts(cells).str.replace(",", ".", literal=True), scale)
        elif form := self._format_of(first):
            time = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False, exact=True).dt.epoch("us")
            parsed = _from_epoch(time, universal=form.endswith("z"))
        else:
            return self._parse_text(texts(cells))
        if parsed.day.null_count() == cells.null_count():
            return parsed
        rest = (parsed.day.is_null() & cells.is_not_null()).arg_true()
        others = self._parse_text(texts(cells.gather(rest)))
        return ParsedTimes(*(part.clone().scatter(rest, other) for part, other in zip(parsed, others, strict=True)))

    def _format_of(self, cell: str) -> str | None:
        """Return the `strptime` format of a date in figures with a four-digit year, and a 24-hour time."""
        plain, stamp = _PLAIN_STAMP.fullmatch(cell), parse_timestamp(cell)
        if not (plain and stamp and stamp.date and 4 in (len(plain[1]), len(plain[3]))):
            return None
        day = plain[2].join(f"%{part}" for part in self.order(stamp.date)).replace("y", "Y")
        codes = (code for code, given in zip((":%S", "%.f", "%#z"), plain.groups()[4:], strict=True) if given)
        return f"{day}{plain[4]}%H:%M{''.join(codes)}"

    def _parse_counts(self, cells: pl.Series, scale: float) -> ParsedTimes:
        """Parse a spreadsheet's serial days, which are local, or a count since 1970, which is UTC."""
        number, (low, high) = cells.cast(pl.Float64, strict=False), _SERIAL_DAYS if scale == DAY else _UNIX_SECONDS
        in_range = (number * (1 if scale == DAY else scale / SECOND)).is_between(low, high)
        number = number.set(~in_range.fill_null(False), None)
        if scale != DAY:
            return _from_epoch((number * scale).round().cast(pl.Int64), universal=True)
        # Five decimals of a day are 0.86 s: take the whole second, or minute, that was rounded to them.
        time, decimals = (number - self.serial_1970) * DAY, cells.str.extract(r"\.(\d{1,12})").str.len_bytes().max()
        slack = max(0.5 * DAY / 10**decimals, 1000) if isinstance(decimals, int) and decimals >= 4 else 1000
        snapped = time
        for unit in (1000, SECOND, 60 * SECOND):
            whole = (time / unit).round() * unit
            snapped = whole.zip_with(((whole - time).abs() <= slack).fill_null(False), snapped)
        return _from_epoch(snapped.cast(pl.Int64), universal=False)

    def _parse_text(self, cells: pl.Series) -> ParsedTimes:
        """Parse times in any written form. Polars takes minutes and seconds off, which leaves few different texts."""
        runs = cells.rle_id()  # with a row a tag, a time is written many times over
        cells = cells.filter(runs.is_first_distinct())
        plain = cells.set(~matching(cells, _PLAIN_CLOCK), None)
        minutes, seconds, fraction = plain.str.extract_groups(_WITHIN_HOUR).struct.unnest()
        within = (minutes.cast(pl.Int64).fill_null(0) * 60 + seconds.cast(pl.Int64).fill_null(0)) * SECOND
        within += fraction.str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
        hours = plain.str.replace(_WITHIN_HOUR, ":00:00" if seconds.count() else ":00").fill_null(cells)
        distinct, schema = hours.drop_nulls().unique(maintain_order=True), dict.fromkeys(ParsedTimes._fields, pl.Int64)
        read = pl.DataFrame([self._parts(parse_timestamp(text)) for text in distinct], schema, orient="row")
        rows = hours.to_frame("text").join(read.with_columns(text=distinct), "text", "left", maintain_order="left")
        return ParsedTimes(*rows.select("day", pl.col("clock") + within, "offset")[runs])

    def _parts(self, stamp: Timestamp | None) -> tuple[int | None, ...]:
        day = stamp.date.day(self.order(stamp.date)) if stamp and stamp.date else None
        if stamp is None or (stamp.date and day is None):
            return None, None, None
        return day and day * DAY, stamp.clock, self.zone(stamp.zone) if isinstance(stamp.zone, str) else stamp.zone


def time_of_day(cells: pl.Series) -> pl.Series:
    """Rewrite the cells of a column of times of day in one form: 8.30, 0830 and 0.354167 all mean 8:30."""
    if (cells := texts(cells)).str.contains(":", literal=True).all():
        return cells
    cells = cells.str.replace(f"(?i){CLOCK_WORD}$", "")
    fraction = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
    if fraction.is_between(0, 1).all() and cells.str.contains(r"[.,]\d{3}").any():
        return ((fraction * 86400).round().cast(pl.Int64) % 86400 * 10**9).cast(pl.Time).cast(pl.String)
    if cells.str.contains(r"^\d{3,6}$").any():
        width = 6 if cells.str.contains(r"^\d{5,6}$").any() else 4
        cells = cells.str.zfill(width).str.replace(r"^(\d\d)(\d\d)(\d\d)?$", "$1:$2:$3").str.strip_suffix(":")
    if cells.str.contains(r"^\d\d?[.,](?:\d|[6-9]\d)$").any():
        return cells  # 8.5 may be half past, or 8.50 that a spreadsheet shortened
    cells = cells.str.replace(r"^(\d\d?)[.,-](\d\d)(?:[.-](\d\d))?$", "$1:$2:$3").str.strip_suffix(":")
    return cells.str.replace(r"^(\d\d?)$", "$1:00")


def _from_epoch(time: pl.Series, universal: bool) -> ParsedTimes:
    if not (possible := time.is_between(0, 130 * 365 * DAY, "left")).all():  # polars reads 23 as the year 23
        time = time.set(~possible.fill_null(False), None)
    zero = time * 0
    return ParsedTimes(time, zero, zero if universal else time.clear(len(time)))
