"""Finding a sheet's header: where its titles end and its data begin, and what stands above each column."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise, zip_longest
from typing import Literal, NamedTuple

import polars as pl

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.notes import NoTable
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.sheet import HEAD_ROWS, ROW, DataRange, Sheet, frame_of, in_memory, texts
from dryframe.adapters.files.timestamps import number_scale, parse_timestamp
from dryframe.adapters.files.words import PART, WHOLE, key

_MOST_TITLES, _MOST_DATED_TITLES, _SAMPLED_CELLS = 10, 5, 20
MARKS_UNIT = re.compile(r"(?i)^\W*(?:[%°]|deg|\w{1,3}[23²³]?/\w{1,3}\W*$)")
_CLOCK_NAMES = words.TIME | WHOLE["counted_time"]
_SHAPE = str.maketrans("023456789", "1" * 9)  # cells that differ only in their digits are judged once


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """A column of a sheet: its header, and a sample of its cells."""

    index: int
    name: str  # in the row of names; it may be empty
    other_texts: tuple[str, ...]  # in the header's other rows: units, descriptions, groups
    cells: list[str]  # the first ones that are not empty
    unit: str = ""  # in a row of units

    @property
    def texts(self) -> tuple[str, ...]:
        """The name and the other texts, without any that is empty."""
        return tuple(filter(None, (self.name, *self.other_texts)))

    @property
    def title(self) -> str:
        """What to call the column in a message."""
        return self.texts[0] if self.texts else f"column {self.index + 1}"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The texts without their brackets, as `words.key` gives them. There is at least one."""
        return tuple(key(words.unbracketed(text)) for text in self.texts or [""])

    @cached_property
    def kind(self) -> Literal["stamp", "date", "clock", "number", "text", "empty"]:
        """What most of the sampled cells hold."""
        some = self.cells[:: len(self.cells) // _SAMPLED_CELLS + 1]
        timed = self.mentions("time") or self.has(words.TIME)
        stamps = [parsed for cell in some if (timed or not is_number(cell)) and (parsed := parse_timestamp(cell))]
        if not stamps or (2 * len(stamps) < len(some) and not (self.has(words.TIME) and not all(map(is_number, some)))):
            return "empty" if not some else "number" if any(map(is_number, some)) else "text"
        dates = [stamp.date for stamp in stamps if stamp.date]
        if not dates or (not all(date.days() for date in dates) and self.all(r"[0-2]?\d\.[0-5]\d\.[0-5]\d")):
            return "clock"
        return "stamp" if any(stamp.clock for stamp in stamps) else "date"

    def has(self, names: Set[str]) -> bool:
        """Whether a text of the header is one of `names`."""
        return not names.isdisjoint(self.keys)

    def mentions(self, part: str) -> bool:
        """Whether the header contains one of the words that `words.PART` lists under `part`."""
        return any(map(PART[part].search, self.keys))

    def all(self, pattern: str) -> bool:
        """Whether every sampled cell matches a pattern."""
        return all(re.fullmatch(pattern, cell) for cell in self.cells)

    def any(self, pattern: str) -> bool:
        """Whether some sampled cell matches a pattern."""
        return any(re.fullmatch(pattern, cell) for cell in self.cells)

    def raw(self, batch: pl.DataFrame) -> pl.Series:
        """Return its cells in a batch, as the file has them."""
        return batch[str(self.index)]

    def text(self, batch: pl.DataFrame) -> pl.Series:
        """Return its cells in a batch as stripped text, null where empty."""
        return texts(self.raw(batch))


class Header(NamedTuple):
    """A sheet's columns, the rows above them, and where its data lie."""

    body: DataRange
    columns: list[SheetColumn]
    legend: list[list[str]]  # the rows above the names, which may list the tags with their units
    skipped: int  # how many of those are no part of the header
    row: int | None = None  # of the names, in the sheet's head

    @property
    def titles(self) -> list[str]:
        """The cells above the names."""
        return [cell for row in self.legend for cell in row if cell]

    def legend_of(self, name: str, column: SheetColumn) -> Iterator[str]:
        """Yield what the rows above say of a channel: in its row of a legend, a row of units or a line of text."""
        for row in self.legend:
            if name in row[:4]:
                yield from (cell for cell in row[row.index(name) + 1 :] if cell and not is_number(cell))
            elif key(row[0]) in WHOLE["unit"]:
                yield from filter(None, row[column.index :][:1])
            elif re.fullmatch(rf"(?i)\W*{re.escape(name)}(?: ?[:=]| in )\D+", line := ", ".join(filter(None, row))):
                yield line


def find_header(sheet: Sheet, known: Callable[[str], bool], stated_row: int | None = None) -> Header:
    """Find the row that names the columns. `known` tells whether a text names one of the site's variables.

    `stated_row`, counted from 1, is taken unless it is empty or among the data, as in a lab file that is read along.
    """
    head, counted = sheet.head, _counted_rows(sheet.head)
    timed = counted or [_timed_columns(row) for row in head]
    if not (counts := Counter(column for columns in timed for column in columns)):
        seen = f" among its first {HEAD_ROWS}" if len(head) >= HEAD_ROWS else ""
        fault = f"has no row with a time and readings{seen}" if head else "is empty"
        raise NoTable(f"{sheet} {fault}: export it again, with a date and time in each row.")
    clock = max(counts, key=lambda column: (counts[column], -column))
    data = [index for index, columns in enumerate(timed) if clock in columns]
    wide = max(len(head[index]) for index in data)  # a logger's line about itself may be longer than its table
    highest = max(_last_timed(head) + 1, data[0] - 3) if counted else 0  # a title with a date has no numbers below it
    lowest = data[: _MOST_DATED_TITLES + 1][-1]
    above = (index for index in range(highest, lowest) if clock not in timed[index])
    scores = {index: _header_score(head[index][:wide], clock, known) for index in above}
    if stated := [index for index in range(lowest) if sheet.numbers[index] == stated_row and not timed[index]]:
        names = stated[0]
    elif max(scores.values(), default=0) <= 0:
        return _without_header(sheet, data[0], known)
    else:
        names = max(scores, key=scores.__getitem__)
        if 1 + len(head[names]) < wide:  # a recorder's settings, above its channels
            names = next((index for index in scores if index > names and len(head[index]) == wide), names)
    first = next(index for index in data if index > names)
    start = next((index for index in range(names + 1, first) if timed[index] or _is_data(head[index])), first)
    before_gap = {at for at in range(names) if sheet.numbers[at + 1] > sheet.numbers[at] + 1}
    titles = (at for at in range(names) if not any(head[at][1:]) or timed[at] or at in before_gap)
    top = max(min(highest, names), max(titles, default=-1) + 1)
    below = [row for row in head[names + 1 : first] if not _mostly_numbers(row) and not _timed_columns(row)]
    rows = [_align_names(head[names], [head[at] for at in data if at >= first]), *below, *reversed(head[top:names])]
    named = max(index + 1 for row in rows for index, cell in enumerate(row) if cell)
    columns = _columns([row + [""] * (max(map(len, rows)) - len(row)) for row in rows], len(below), head[first:])
    return Header(DataRange(start, len(columns), named), columns, head[:names], top, names)


def _without_header(sheet: Sheet, start: int, known: Callable[[str], bool]) -> Header:
    """Describe a sheet that has no header, which is possible only for rows of a tag, a time and a value."""
    cells = (cell for row in sheet.head[start:] if _timed_columns(row) for cell in row if not is_number(cell))
    if len(sheet.head[start]) != 3 or not any(map(known, cells)):
        raise NoTable(f"{sheet} has no header: add a first row that names each column.")
    return Header(DataRange(start, 3, 3), _columns([[""] * 3], 0, sheet.head[start:]), [], start)


def _last_timed(head: list[list[str]]) -> int:
    return next((index for index in reversed(range(len(head))) if any(map(is_time, head[index]))), -1)


def _counted_rows(head: list[list[str]]) -> list[set[int]] | None:
    """Mark the data rows where their times look like numbers, as 8.00 and elapsed times do. Titles may have dates."""
    if (last := _last_timed(head)) == len(head) - 1:
        return None
    numeric = [at for at in range(last + 1, len(head)) if _mostly_numbers(head[at])]
    runs = [[at for _, at in run] for _, run in groupby(enumerate(numeric), lambda pair: pair[1] - pair[0])]
    rows = [at for at in numeric if at >= max(reversed(runs), key=len)[0]]  # settings above them may be numbers too
    if not rows or sum(any(map(is_time, row)) and any(map(is_number, row)) for row in head) > max(len(rows), 2):
        return None
    keys = {key(words.unbracketed(cell)) for row in head[last + 1 : rows[0]] for cell in row}
    is_named = keys & _CLOCK_NAMES or any(PART[part].search(" ".join(keys)) for part in ("elapsed", "clock"))
    is_counted = is_named if last >= 0 else not _timed_columns(head[rows[0]])
    return [{0} if index in rows else set() for index in range(len(head))] if is_counted else None


def _align_names(names: list[str], data: list[list[str]]) -> list[str]:
    """Move the names over their own columns, where every row shows that they stand elsewhere."""
    widths, filled = {len(row) for row in data[:-1] or data}, list(filter(None, names))
    if widths == {len(filled)} and "" in names[1 : names.index(filled[-1])] and names[0]:  # tabs, to line them up
        return filled
    if widths == {len(names) - 1} and names[0] == "#":  # a comment's mark
        return names[1:]
    # R names no column of row numbers, and the separator may also part a date from its time.
    timed = [key(words.unbracketed(name)) in words.TIME for name in names[:2]]
    is_shifted = widths == {len(names) + 1} and timed == [True, False] and is_time(data[0][1]) and data[0][-1]
    return ["", *names] if is_shifted else names


def is_time(cell: str) -> bool:
    """Whether a cell has the form of a date, a time of day or both."""
    return _has_time_shape(cell[:100].translate(_SHAPE))


@lru_cache(maxsize=4096)
def _has_time_shape(shape: str) -> bool:
    return bool(shape and not is_number(shape) and parse_timestamp(shape))


def _timed_columns(row: list[str]) -> set[int]:
    timed = {index for index, cell in enumerate(row) if is_time(cell)}
    if timed or any(key(cell) in words.TIME for cell in row if not is_number(cell)):
        return timed
    return {index for index, cell in enumerate(row) if len(cell) >= 5 and (number_scale(cell) or parse_timestamp(cell))}


def _mostly_numbers(row: list[str]) -> bool:
    others = [cell for cell in row if cell and not is_number(cell)]
    return sum(map(bool, row)) >= max(2 * len(others), 1) and words.TIME.isdisjoint(map(key, others))


def _is_data(row: list[str]) -> bool:
    numbering = [cell for cell in row if cell] == [str(number) for number in range(1, sum(map(bool, row)) + 1)]
    labelled = re.fullmatch(r"[^\W\d][^\d]*", row[0])  # such as a row of serial numbers
    return _mostly_numbers(row) and not numbering and not labelled


def _header_score(row: list[str], clock: int, known: Callable[[str], bool]) -> int:
    """How much a row looks like the one that names the columns."""
    cells = {cell for cell in row if cell and (not is_number(cell) or known(cell)) and not parse_timestamp(cell)}
    keys = {key(words.unbracketed(cell)) for cell in cells}
    roles = sum(not keys.isdisjoint(WHOLE[role]) for role in ("time", "tag", "value"))
    over_clock = clock < len(row) and key(words.unbracketed(row[clock])) in _CLOCK_NAMES
    return 3 * sum(map(known, cells)) + 2 * roles + 3 * over_clock + len(keys - {""}) - 2 * _mostly_numbers(row)


def _columns(rows: list[list[str]], below: int, data: list[list[str]]) -> list[SheetColumn]:
    """Make the columns under a header. Its `rows` are the names, the `below` ones under them, and those above.

    A merged cell has its text in its first column only: "Bed" over "1", "2" and "3" names "Bed 2". Over several
    columns of numbers, such as a setpoint and a reading, it names none of them alone.
    """
    own = [list(column) for column in zip(*rows, strict=True)]
    cells = [[row[index] for row in data if index < len(row) and row[index]] for index in range(len(own))]
    numeric = [any(map(is_number, column[:_SAMPLED_CELLS])) for column in cells]
    for upper, lower in pairwise([*range(len(rows))[below + 1 : below + 2], *range(1 + bool(below))]):
        groups: list[str] = list(accumulate(rows[upper], lambda left, text: text or left))
        for group, span in groupby(range(len(own)), groups.__getitem__):
            under = {index: rows[lower][index] for index in span if group and rows[lower][index]}
            series = {text for at, text in under.items() if numeric[at] and not words.QUALITY.search(key(text))}
            for index, text in under.items():
                own[index].append(words.JOINED.join((group, text)))
                if len(series) > 1 and not MARKS_UNIT.search(group):
                    own[index][upper] = own[index].pop() if upper == 0 else ""
    units = next((row for row in rows[1:] if key(row[0]) in WHOLE["unit"] or any(map(MARKS_UNIT.search, row[1:]))), [])
    columns = [
        SheetColumn(at, name, tuple(filter(None, others)), cells[at], units[at] if units else "")
        for at, (name, *others) in enumerate(own)
    ]
    block = rows[1 : 1 + below]
    return _with_channel_names(columns, block) if sum(bool(row[0]) for row in block) > 1 else columns


def _with_channel_names(columns: list[SheetColumn], block: list[list[str]]) -> list[SheetColumn]:
    """Name the columns that are headed by a channel's number, from the labelled rows in which they differ."""
    numbered = [column.index for column in columns if column.name.isdecimal()]
    telling = [row for row in block if key(row[0]) not in WHOLE["unit"] and len({row[at] for at in numbered}) > 1]
    names = {at: " ".join(filter(None, (row[at] for row in telling))) for at in numbered}
    are_distinct = len(set(names.values()) - {""}) == len(names)
    for at, column in ((at, columns[at]) for at in numbered):
        name = names[at] if are_distinct else f"Channel {column.name} {names[at]}".strip()
        columns[at] = replace(column, name=name, other_texts=(*column.other_texts, column.name))
    return columns


def with_times_down(sheet: Sheet) -> Sheet:
    """Return the sheet transposed if its times run across the top, as in a shift report, and otherwise as it is."""
    head = sheet.head
    if (cells := _unpivoted_days(sheet)) is None:
        top = max(_last_timed(head), 0)
        timed = [column for row in head[top : top + 1] for column, cell in enumerate(row) if is_time(cell)]
        under = (row[column] for row in head[top + 1 :] for column in timed if column < len(row))
        if len(head) >= HEAD_ROWS or len(timed) < 2 or any(map(is_number, head[top])) or not any(map(is_number, under)):
            return sheet
        if _counted_rows(head):  # the times are each channel's start
            return sheet
        top -= bool(top and any(map(is_time, head[top - 1][timed[0] :][:1])))  # dates over hours
        cells = frame_of([*head[:top], *zip_longest(*head[top:], fillvalue="")])
    turned = in_memory(sheet.path, sheet.tab, cells)
    return replace(sheet, head=turned.head, numbers=turned.numbers, batches=turned.batches)


def _unpivoted_days(sheet: Sheet) -> pl.DataFrame | None:
    """Unpivot a sheet with dates down the side and hours across the top. Its title or name gives the variable."""
    for top, (row, following) in enumerate(pairwise(sheet.head[: _MOST_TITLES + 1])):
        hours = {str(index): cell for index, cell in enumerate(row) if is_time(cell)}
        side = following[: min(map(int, hours), default=0)]
        day = next((str(at) for at, cell in enumerate(side) if _is_dated(cell)), "")
        if len(hours) > 1 and day and not any(_is_dated(cell) or is_number(cell) for cell in row):
            rows = pl.concat(sheet.batches(DataRange(top + 1, len(row), len(row))), how="diagonal_relaxed")
            limits.within(limits.WORKBOOK_CELLS, rows.height * len(hours), str(sheet), "cells in a sheet of days")
            rows = rows.select(ROW, pl.col(day, *hours).cast(pl.String))
            cells = rows.unpivot(index=[ROW, day], variable_name="hour")
            cells = cells.sort(ROW, maintain_order=True).drop_nulls("value").with_columns(pl.col("hour").replace(hours))
            cells.columns = [ROW, "0", "1", "2"]
            titles = frame_of([*([" ".join(title).strip()] for title in sheet.head[:top]), ["date", "time", "value"]])
            return pl.concat([titles.with_row_index(ROW, 1), cells])
    return None


def _is_dated(cell: str) -> bool:
    return bool(is_time(cell) and (parsed := parse_timestamp(cell)) and parsed.date)
