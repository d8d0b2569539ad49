"""A grid of cells, whatever kind of file held it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

EMPTY = math.inf  # the value of a cell with nothing in it. NaN is that of one that says that the reading is bad.
HEAD_ROWS = 300
BATCH_CELLS = 600_000
ROW = "row"  # a batch's column of row numbers, as a person counts them; its other columns are "0", "1", …


@dataclass(frozen=True)
class DataRange:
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
    head: list[list[str]]  # the first rows, with each cell stripped
    batches: Callable[[DataRange], Iterator[pl.DataFrame]]  # cells are text or null, or have a type of the file's own
    separator: str | None = None  # of a text file
    hides_percents: bool = False  # a cell that shows 14.5% may come as 0.145
    encoding: str | None = None  # of a text file
    size: int | None = None  # in bytes, of a table that is no file

    def __str__(self) -> str:
        return f"{self.path.name}, sheet {self.tab}" if self.tab else self.path.name


Readable = Path | Sheet  # a file, or a table from `tables.table_sheet`


def plain_columns(schema: pl.Schema) -> list[int]:
    """Return the positions of a typed table's columns that can hold a time, a number or a text."""
    unreadable = pl.Binary, pl.Duration, pl.Object
    return [index for index, kind in enumerate(schema.dtypes()) if not kind.is_nested() and kind not in unreadable]


def head_of(rows: pl.DataFrame) -> list[list[str]]:
    """Return a typed table's names and then its rows, as text."""
    cells = rows.select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
    return [rows.columns, *map(list, cells.rows())]


def in_memory(path: Path, tab: str | None, cells: pl.DataFrame, separator: str | None = None) -> Sheet:
    """Make a sheet of cells that are already loaded as text."""
    head = [[(cell or "").strip() for cell in row] for row in cells.head(HEAD_ROWS).rows()]
    return Sheet(path, tab, head, lambda body: iter([cells.with_row_index(ROW, 1).slice(body.start)]), separator)


def texts(cells: pl.Series) -> pl.Series:
    """Return cells as stripped text, null where empty."""
    stripped = cells.cast(pl.String).str.strip_chars()
    return stripped.set(stripped == "", None)
