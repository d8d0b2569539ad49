"""Finding a sheet's header: where its titles end and its data begin, and what stands above each column."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise, zip_longest
from typing import Literal

import polars as pl

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.sheet import HEAD_ROWS, ROW, DataRange, Sheet, in_memory
from dryframe.adapters.files.timestamps import number_scale, parse_timestamp
from dryframe.ontology.refusal import Refused

_MOST_DATED_TITLES = 5
_SAMPLED_CELLS = 20
_MARKS_UNIT = re.compile(r"^\W*(?:[%°]|deg|\w{1,3}[23²³]?/\w{1,3}\W*$)")  # a row of units above the names
_DOTTED_CLOCK = re.compile(r"(?:[01]?\d|2[0-3])\.[0-5]\d\.[0-5]\d")
_SHAPE = str.maketrans("023456789", "1" * 9)  # cells that differ only in their digits are judged once

Kind = Literal["stamp", "date", "clock", "number", "text", "empty"]

_MOST_TITLES = 10


class NoTable(Refused):
    """The refusal of a sheet that is not a table of timed rows."""


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """A column of a sheet: its header, and a sample of its cells."""

    index: int
    name: str  # in the row of names; it may be empty
    other_texts: tuple[str, ...]  # in the header's other rows: units, descriptions, groups
    cells: list[str]  # the first ones that are not empty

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
        """The texts without their brackets, as `words.key` gives them."""
        return tuple(words.key(words.unbracketed(text)) for text in self.texts)

    @cached_property
    def kind(self) -> Kind:
        """What most of the sampled cells hold."""
        some = self.cells[:: len(self.cells) // _SAMPLED_CELLS + 1]
        timed = any(words.TIME_PART.search(key) or key in words.TIME for key in self.keys)
        stamps = [parsed for cell in some if (timed or not is_number(cell)) and (parsed := parse_timestamp(cell))]
        called = not words.TIME.isdisjoint(self.keys) and not all(map(is_number, some))
        if not stamps or (2 * len(stamps) < len(some) and not called):
            return "empty" if not some else "number" if any(map(is_number, some)) else "text"
        impossible = any(parsed.date and not any(map(parsed.date.day, parsed.date.orders)) for parsed in stamps)
        if not any(parsed.date for parsed in stamps) or (impossible and all(map(_DOTTED_CLOCK.fullmatch, some))):
            return "clock"
        return "stamp" if any(parsed.clock for parsed in stamps) else "date"


@dataclass(frozen=True)
class Header:
    """A sheet's columns, the titles above them, and where its data lie."""

    body: DataRange
    columns: list[SheetColumn]
    titles: list[str]  # the cells above the names
    legend: list[list[str]]  # their rows, which may list the tags with their units
    skipped: int  # rows above the names that are not empty
    row: int | None = None  # of the names, counted from 1


def find_header(sheet: Sheet, known: Callable[[str], bool], stated_row: int | None = None) -> Header:
    """Find the row that names the columns. `known` tells whether a text names one of the site's variables.

    `stated_row`, counted from 1, is taken unless it is empty or among the data, as in a lab file that is read along.
    """
    head = sheet.head
    if not any(map(any, head)):
        raise NoTable(f"{sheet} is empty: export it again.")
    timed = [_timed_columns(row) for row in head]
    if not any(timed):  # times such as 8.00 look like numbers
        timed = [{0} if _mostly_numbers(row) else set() for row in head]
    if not any(timed):
        seen = f" among its first {HEAD_ROWS}" if len(head) >= HEAD_ROWS else ""
        remedy = "export it again, with a date and time in each row"
        raise NoTable(f"{sheet} has no row with a time and readings{seen}: {remedy}.")
    counts = Counter(column for columns in timed for column in columns)
    clock = max(counts, key=lambda column: (counts[column], -column))
    data = [index for index, columns in enumerate(timed) if clock in columns]
    last = data[min(_MOST_DATED_TITLES, len(data) - 1)]
    candidates = [index for index in range(last) if any(head[index]) and clock not in timed[index]]
    wide = max(len(head[index]) for index in data)  # a logger's line about itself may be longer than its table
    names = max(candidates, key=lambda index: _header_score(head[index][:wide], clock, known), default=None)
    if names is not None and 1 + len(head[names]) < wide:  # a recorder's settings, above its block of channels
        names = next((index for index in candidates if index > names and len(head[index]) == wide), names)
    if stated_row and stated_row - 1 in candidates:
        names = stated_row - 1
    elif names is None or max(_header_score(head[index], clock, known) for index in candidates) <= 0:
        return _without_header(sheet, data[0], known)
    first = next(index for index in data if index > names)
    start = next(
        index for index in range(names + 1, first + 1) if index == first or _is_data(head[index], timed[index])
    )
    below = [row for row in head[names + 1 : first] if not _mostly_numbers(row) and not _timed_columns(row)]
    top = max((index + 1 for index in range(names) if not any(head[index][1:]) or timed[index]), default=0)
    rows = [
        _align_names(head[names], [head[index] for index in data if index >= first]),
        *below,
        *reversed(head[top:names]),
    ]
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    named = max(index + 1 for row in rows for index, cell in enumerate(row) if cell)
    cells = [_column_cells(head[first:], index) for index in range(width)]
    columns = [
        SheetColumn(index, *texts, cells[index]) for index, texts in enumerate(_column_texts(rows, len(below), cells))
    ]
    if sum(bool(row and row[0]) for row in below) > 1:  # each row of the block has a label, such as Unit
        columns = _with_channel_names(columns, rows[1 : 1 + len(below)])
    titles = [cell for row in head[:names] for cell in row if cell]
    return Header(DataRange(start, width, named), columns, titles, head[:names], sum(map(any, head[:top])), names + 1)


def _with_channel_names(columns: list[SheetColumn], block: list[list[str]]) -> list[SheetColumn]:
    """Name the columns that are headed by a channel's number, from the rows of the block in which they differ."""
    numbered = [column for column in columns if column.name.isdecimal()]
    telling = [
        row
        for row in block
        if words.key(row[0]) not in words.UNIT and len({row[column.index] for column in numbered}) > 1
    ]
    names = {column: " ".join(filter(None, (row[column.index] for row in telling))) for column in numbered}
    if len(set(names.values()) - {""}) < len(names):
        names = {column: f"Channel {column.name} {name}".strip() for column, name in names.items()}
    return [
        replace(column, name=names[column], other_texts=(*column.other_texts, column.name))
        if column in names
        else column
        for column in columns
    ]


def _without_header(sheet: Sheet, start: int, known: Callable[[str], bool]) -> Header:
    """Describe a sheet that has no header, which is possible only for rows of a tag, a time and a value."""
    width = len(sheet.head[start])
    cells = (cell for row in sheet.head[start:] if _timed_columns(row) for cell in row if not is_number(cell))
    if width != 3 or not any(map(known, cells)):
        raise NoTable(f"{sheet} has no header: add a first row that names each column.")
    columns = [SheetColumn(index, "", (), _column_cells(sheet.head[start:], index)) for index in range(width)]
    return Header(DataRange(start, width, width), columns, [], [], sum(map(any, sheet.head[:start])))


def _align_names(names: list[str], data: list[list[str]]) -> list[str]:
    """Move the names over their own columns, where every row shows that they stand elsewhere."""
    widths, filled = {len(row) for row in data[:-1] or data}, list(filter(None, names))
    if widths == {len(filled)} and "" in names[1 : names.index(filled[-1])] and names[0]:  # tabs, to line them up
        return filled
    if widths == {len(names) - 1} and names[0] == "#":  # a comment's mark
        return names[1:]
    # R names no column of row numbers, and the separator may also part a date from its time.
    timed = [words.key(words.unbracketed(name)) in words.TIME for name in names[:2]]
    if widths == {len(names) + 1} and timed == [True, False] and all(is_time(row[1]) and row[-1] for row in data[:1]):
        return ["", *names]
    return names


def is_time(cell: str) -> bool:
    """Whether a cell has the form of a date, a time of day or both."""
    return _has_time_shape(cell[:100].translate(_SHAPE))


@lru_cache(maxsize=4096)
def _has_time_shape(shape: str) -> bool:
    return bool(shape and not is_number(shape) and parse_timestamp(shape))


def _timed_columns(row: list[str]) -> set[int]:
    timed = {index for index, cell in enumerate(row) if is_time(cell)}
    if timed or any(words.key(cell) in words.TIME for cell in row if not is_number(cell)):
        return timed
    return {index for index, cell in enumerate(row) if len(cell) >= 5 and (number_scale(cell) or parse_timestamp(cell))}


def _mostly_numbers(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    numbers = sum(map(is_number, cells))
    return numbers > 0 and 2 * numbers >= len(cells) and not any(words.key(cell) in words.TIME for cell in cells)


def _is_data(row: list[str], timed: set[int]) -> bool:
    numbering = [cell for cell in row if cell] == [str(number) for number in range(1, sum(map(bool, row)) + 1)]
    labelled = bool(row) and bool(re.fullmatch(r"[^\W\d][^\d]*", row[0]))  # such as a row of serial numbers
    return bool(timed) or (_mostly_numbers(row) and not numbering and not labelled)


def _header_score(row: list[str], clock: int, known: Callable[[str], bool]) -> int:
    """How much a row looks like the one that names the columns."""
    cells = {cell for cell in row if cell and (not is_number(cell) or known(cell)) and not parse_timestamp(cell)}
    keys = {words.key(words.unbracketed(cell)) for cell in cells}
    roles = sum(not keys.isdisjoint(role) for role in (words.TIME, words.TAG, words.VALUE))
    over_clock = clock < len(row) and words.key(words.unbracketed(row[clock])) in words.TIME
    return 3 * sum(map(known, cells)) + 2 * roles + 3 * over_clock + len(keys - {""}) - 2 * _mostly_numbers(row)


def _column_texts(rows: list[list[str]], below: int, cells: list[list[str]]) -> list[tuple[str, tuple[str, ...]]]:
    """Each column's name and other texts.

    A merged cell has its text in its first column only: "Bed" over "1", "2" and "3" names "Bed 2". Over several
    columns of numbers, such as a setpoint and a reading, it names none of them alone.
    """
    own = [[row[index] for row in rows] for index in range(len(cells))]
    numeric = [any(map(is_number, column_cells[:_SAMPLED_CELLS])) for column_cells in cells]
    for upper, lower in pairwise([*range(len(rows))[below + 1 : below + 2], *range(1 + bool(below))]):
        groups: list[str] = list(accumulate(rows[upper], lambda left, text: text or left))
        for group, span in groupby(range(len(cells)), groups.__getitem__):
            under = {index: rows[lower][index] for index in span if group and rows[lower][index]}
            series = {text for at, text in under.items() if numeric[at] and not words.QUALITY.search(words.key(text))}
            for index, text in under.items():
                own[index].append(words.JOINED.join((group, text)))
                if len(series) > 1 and not _MARKS_UNIT.search(group):
                    own[index][upper] = own[index].pop() if upper == 0 else ""
    return [(texts[0], tuple(filter(None, texts[1:]))) for texts in own]


def _column_cells(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def with_times_down(sheet: Sheet) -> Sheet:
    """Return the sheet transposed if its times run across the top, as in a shift report, and otherwise as it is."""
    head = sheet.head
    if daily := _unpivot_days(sheet):
        return daily
    if len(head) >= HEAD_ROWS:
        return sheet
    top = next((index for index in reversed(range(len(head))) if any(map(is_time, head[index]))), 0)
    timed = [column for column, cell in enumerate(head[top] if head else ()) if is_time(cell)]
    under = [row[column] for row in head[top + 1 :] for column in timed if column < len(row)]
    if len(timed) < 2 or any(map(is_number, head[top])) or not any(map(is_number, under)):
        return sheet
    if top and timed[0] < len(head[top - 1]) and is_time(head[top - 1][timed[0]]):  # dates over hours
        top -= 1
    rows = [row for row in head[top:] if any(row)]
    turned = [*head[:top], *zip_longest(*rows, fillvalue="")]
    columns = zip_longest(*turned, fillvalue="")
    cells = pl.DataFrame([pl.Series(str(index), column, pl.String) for index, column in enumerate(columns)])
    return in_memory(sheet.path, sheet.tab, cells, sheet.separator)


def _unpivot_days(sheet: Sheet) -> Sheet | None:
    """Unpivot a sheet with dates down the side and hours across the top. Its title or name gives the variable."""
    head = sheet.head
    for top, row in enumerate(head[: min(_MOST_TITLES, len(head) - 1)]):
        hours = {index: cell for index, cell in enumerate(row) if is_time(cell) and not _is_dated(cell)}
        dates = [index for index, cell in enumerate(head[top + 1][: min(hours, default=0)]) if _is_dated(cell)]
        if len(hours) > 1 and dates and not any(map(_is_dated, row)) and not any(map(is_number, row)):
            rows = pl.concat(sheet.batches(DataRange(top + 1, len(row), len(row))), how="diagonal_relaxed")
            limits.within(limits.WORKBOOK_CELLS, rows.height * len(hours), str(sheet), "cells in a sheet of days")
            cells = rows.select(ROW, *(pl.col(str(at)).cast(pl.String) for at in (dates[0], *hours)))
            cells = cells.unpivot(index=[ROW, str(dates[0])]).sort(ROW, maintain_order=True).drop_nulls("value")
            cells = cells.with_columns(pl.col("variable").replace({str(at): hour for at, hour in hours.items()}))
            cells.columns = [ROW, "0", "1", "2"]
            start = [*([" ".join(title).strip()] for title in head[:top]), ["date", "time", "value"]]
            start += [
                [(cell or "").strip() for cell in data_row] for data_row in cells.drop(ROW).head(HEAD_ROWS).rows()
            ]
            return Sheet(sheet.path, sheet.tab, start, lambda _, cells=cells: iter([cells]), sheet.separator)  # type: ignore[misc]
    return None


def _is_dated(cell: str) -> bool:
    return bool(is_time(cell) and (parsed := parse_timestamp(cell)) and parsed.date)
