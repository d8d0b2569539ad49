"""A grid of cells, whatever kind of file held it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

EMPTY = math.inf  # the value of a cell with nothing in it. NaN is that of one that says that the reading is bad.
HEAD_ROWS = 300
BATCH_CELLS = 600_000
ROW = "row"  # a batch's column of row numbers, as a person counts them; its other columns are "0", "1", …

Batches = Iterator[pl.DataFrame]


class DataRange(NamedTuple):
    """Where a sheet's data lie."""

    start: int  # among the rows of the head
    width: int  # of the header
    named: int  # the same without the unnamed columns at its end
    numeric: frozenset[int] = frozenset()  # columns that may come as floats: a point in them is a decimal point


@dataclass(frozen=True, eq=False)
class Sheet:
    """A grid of cells: a text file, a Parquet file or a workbook's sheet."""

    path: Path
    tab: str | None  # its name in a workbook
    head: list[list[str]]  # the first rows that are not empty, with each cell stripped
    numbers: Sequence[int]  # of those rows
    batches: Callable[[DataRange], Batches]  # cells are text or null, or have a type of the file's own
    separator: str | None = None  # of a text file
    encoding: str | None = None  # of a text file
    hides_percents: bool = False  # a cell that shows 14.5% may come as 0.145
    serial_1970: int = 25_569  # the serial day of 1970-01-01, which is less in a workbook that counts from 1904
    size: int | None = None  # in bytes, of a table that is no file
    keeps: object = None  # the temporary folder that holds it, which lasts only while it is held

    def __str__(self) -> str:
        return f"{self.path.name}, sheet {self.tab}" if self.tab else self.path.name


Readable = Path | Sheet  # a file, or a table from `tables.table_sheet`


def in_memory(path: Path, tab: str | None, cells: pl.DataFrame, **details: Any) -> Sheet:
    """Make a sheet of cells that are already loaded as text."""
    filled = pl.any_horizontal(pl.exclude(ROW).str.strip_chars() != "")
    cells = (cells if ROW in cells else cells.with_row_index(ROW, 1)).filter(filled)
    head = [[(cell or "").strip() for cell in row] for row in cells.drop(ROW).head(HEAD_ROWS).rows()]
    numbers = cells[ROW].head(HEAD_ROWS).to_list()
    return Sheet(path, tab, head, numbers, lambda body: iter([cells.slice(body.start)]), **details)


def frame_of(rows: Sequence[Sequence[str]], width: int = 0) -> pl.DataFrame:
    """Make a table of text from rows of any lengths, with at least `width` columns."""
    columns = enumerate(zip_longest([""] * width, *rows))
    return pl.DataFrame([pl.Series(str(index), cells[1:], pl.String) for index, cells in columns])


def texts(cells: pl.Series) -> pl.Series:
    """Return cells as stripped text, null where empty."""
    stripped = cells.cast(pl.String).str.strip_chars()
    return stripped.set(stripped == "", None)


def matching(cells: pl.Series, pattern: str) -> pl.Series:
    """Return whether each cell of text contains a pattern. An empty one does not."""
    return cells.str.contains(pattern).fill_null(False)
