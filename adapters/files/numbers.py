"""Numbers with either decimal mark, with thousands marks, and with a unit after them."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import polars as pl

from dryframe.adapters.files.notes import quoted
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import ROW, Sheet, texts
from dryframe.kb.schema.forms import Pair
from dryframe.ontology.refusal import Refused

_TO_ASCII = dict(zip("０１２３４５６７８９．，－＋％−–\u00a0\u202f\u2009’", "0123456789.,-+%--   '", strict=True))
_AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234 is about one or about a thousand
_SUFFIXED = r"^'?([-+]?[0-9.,](?:[0-9.,]|[ '][0-9]{3})*(?:[eE][-+]?[0-9]+)?) ?([^0-9 .,:/+-].{0,15})?$"
_NUMBER = re.compile(r"[-+−]?(?:\d[\d.,' \u00a0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?(?: ?(?:%|°[CF]))?")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, in any locale's notation."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def _grouped_pattern(thousands: str, decimal: str) -> str:
    return rf"^[-+]?[1-9][0-9]{{0,2}}(?:(?:[{thousands}][0-9]{{2,3}})*[{thousands}][0-9]{{3}})(?:[{decimal}][0-9]*)?$"


def _split_suffix(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's figures, null if it has none, and what follows them."""
    parts = cells.str.replace_many(_TO_ASCII).str.extract_groups(_SUFFIXED).struct
    return parts[0].str.replace_all("[ ']", ""), parts[1]


def _floats(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _remove_thousands_marks(figures: pl.Series) -> pl.Series:
    """Without the thousands marks of 1,234.5 and 1.234.567, which can be nothing else."""
    for thousands, decimal in (".,", ",."):
        grouped = figures.str.contains(_grouped_pattern(thousands, decimal)) & ~figures.str.contains(_AMBIGUOUS)
        figures = figures.str.replace_all(thousands, "", literal=True).zip_with(grouped.fill_null(False), figures)
    return figures


def _decimal_marks(cells: pl.Series) -> set[str]:
    """The marks that some cell can only be using as its decimal mark."""
    figures = _split_suffix(texts(cells).drop_nulls().unique())[0]
    figures = figures.filter(~figures.str.contains(_AMBIGUOUS))
    return {
        mark
        for mark, other in (".,", ",.")
        if figures.str.contains(rf"^[-+]?[0-9]*[{mark}][0-9]+(?:[eE].*)?$|{_grouped_pattern(other, mark)}").any()
    }


class NumberReader:
    """Reads a sheet's value columns. Only a cell such as 1,234 depends on what the rest of the sheet shows."""

    def __init__(
        self,
        sheet: Sheet,
        start: int,
        columns: Mapping[int, list[Pair]],  # with the limits of each variable that they hold
        batches: Callable[[], Iterator[pl.DataFrame]],
        options: Options,
    ) -> None:
        self._sheet, self._columns, self._batches = sheet, columns, batches
        self._stated = {"point": ".", "comma": ",", None: None}[options.decimal]
        head = {c: [row[c] for row in sheet.head[start:] if c < len(row)] for c in columns}
        self._commas = {column for column, cells in head.items() if any("," in cell for cell in cells)}
        self._head = head
        self._usual = {"point": ".", "comma": ",", None: None}[options.usual.get("decimal")]
        self._marks: dict[int, str | None] = {}

    def decimal_point_columns(self) -> frozenset[int]:
        """Return the columns in which a point is surely a decimal point."""
        if self._commas or "," in (self._stated, self._usual):
            return frozenset()
        if self._sheet.separator == "," or any("." in self._marks_in_head(column) for column in self._columns):
            return frozenset(self._columns)
        return frozenset()

    def decimal(self) -> str | None:
        """Return `point` or `comma`, if the numbers that were read have the one decimal mark and not the other."""
        marks = set(self._marks.values()) or _decimal_marks(
            pl.Series([cell for cells in self._head.values() for cell in cells], dtype=pl.String)
        )
        return {".": "point", ",": "comma"}.get(marks.pop() or "") if len(marks) == 1 else None

    def read(self, batch: pl.DataFrame, column: int) -> tuple[pl.Series, pl.Series | None]:
        """Return a column's numbers, null where there is none, and any text that follows them."""
        cells = batch[str(column)]
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            # By way of text, a float32 76.1 stays 76.1 and does not become 76.09999847.
            return (cells.cast(pl.String) if cells.dtype == pl.Float32 else cells).cast(pl.Float64), None
        cells, suffixes = cells.cast(pl.String), None
        plain = _floats(cells)
        if plain.null_count() > cells.null_count():
            odd = (plain.is_null() & cells.is_not_null()).arg_true()
            figures, after = _split_suffix(texts(cells.gather(odd)))
            cells, suffixes = cells.clone().scatter(odd, figures), cells.clear(len(cells)).scatter(odd, after)
            plain = plain.scatter(odd, _floats(_remove_thousands_marks(figures)))
        known = "." if self._sheet.separator is None else self._marks.get(column)  # a workbook's numbers have points
        if known and not cells.str.contains("," if known == "." else ".", literal=True).any():
            return plain, suffixes
        ambiguous = cells.str.strip_chars().str.contains(_AMBIGUOUS).fill_null(False)
        if self._sheet.separator is None:
            ambiguous &= cells.str.contains(",", literal=True).fill_null(False)
        if ambiguous.any():
            mark = self._decimal_mark(column, texts(cells.filter(ambiguous)), batch[ROW].filter(ambiguous)[0])
            thousands_marked = ambiguous & ~cells.str.contains(mark, literal=True).fill_null(False)
            plain = (plain * 1000).round().zip_with(thousands_marked, plain)
        return plain, suffixes

    def _decimal_mark(self, column: int, ambiguous: pl.Series, row: int) -> str:
        if column not in self._marks:
            self._marks[column] = self._decide_mark(column, ambiguous)
        if mark := self._marks[column]:
            return mark
        fault = f"the mark in {quoted(ambiguous[0])} could be a decimal mark or a thousands mark"
        raise Refused(f"{self._sheet}, row {row}: {fault}; give --decimal comma or --decimal point.")

    def _decide_mark(self, column: int, ambiguous: pl.Series) -> str | None:
        """Decide a column's decimal mark, given its cells such as 1,234. None means that nothing tells."""
        own = self._marks_in_head(column) or self._marks_by_column[column]
        if self._sheet.separator is None:
            own = own - {"."}
        if len(own) == 1:
            return own.pop()
        if self._stated or own:
            return self._stated
        others = set().union(*self._marks_by_column.values()) - ({"."} if self._sheet.separator is None else set())
        if others:
            return others.pop() if len(others) == 1 else None
        if self._usual:
            return self._usual
        used = set(ambiguous.str.extract("([.,])").unique())
        if len(used) > 1:
            return None
        sure = (
            (used == {"."} and self._sheet.separator == ",")
            or self._all_have_three_decimals()
            or self._too_large_as_thousands(ambiguous)
        )
        return used.pop() if sure else None

    def _marks_in_head(self, column: int) -> set[str]:
        return _decimal_marks(pl.Series(self._head[column], dtype=pl.String))

    @cached_property
    def _marks_by_column(self) -> dict[int, set[str]]:
        shown: dict[int, set[str]] = {column: set() for column in self._columns}
        for batch in self._batches():
            for column, marks in shown.items():
                marks |= _decimal_marks(batch[str(column)])
            if any(shown.values()):
                break
        return shown

    def _all_have_three_decimals(self) -> bool:
        """Whether several variables all have three digits after the mark, which then must be a decimal mark."""
        numbers = [cell for cells in self._head.values() for cell in cells if is_number(cell) and cell != "0"]
        several = sum(map(len, self._columns.values())) >= 3
        return several and bool(numbers) and all(re.search(r"[.,]\d{3}$", cell) for cell in numbers)

    def _too_large_as_thousands(self, ambiguous: pl.Series) -> bool:
        """Whether a thousands mark would put these cells beyond the limits of every variable in their column."""
        thousands = ambiguous.str.replace("[.,]", "").cast(pl.Float64)
        column = int(ambiguous.name)
        return not any(thousands.is_between(low, high).any() for low, high in self._columns[column])
