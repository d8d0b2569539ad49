"""Numbers with either decimal mark, with thousands marks, and with a unit after them."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import polars as pl

from dryframe.adapters.files.notes import Ambiguous, quoted
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import ROW, Batches, Sheet, matching, texts
from dryframe.kb.schema.forms import Pair

_MARKS = {"point": ".", "comma": ","}
_TO_ASCII = dict(zip("０１２３４５６７８９．，－＋％−–\u00a0\u202f\u2009’", "0123456789.,-+%--   '", strict=True))
_AMBIGUOUS = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"  # 1,234 is about one or about a thousand
_GROUPED = r"^[-+]?[1-9][0-9]{{0,2}}(?:[{0}][0-9]{{2,3}})*[{0}][0-9]{{3}}(?:[{1}][0-9]*)?$"  # thousands, decimal
_SUFFIXED = r"^'?((?:[-+] *)?[0-9.,](?:[0-9.,]|[ '][0-9]{3})*(?:[eE][-+]?[0-9]+)?) ?([^0-9 .,:/+-].{0,15})?$"
_BOTH_MARKS = re.compile(r"\.\d{3},|,\d{3}\.")
_NUMBER = re.compile(r"(?:[-+−] *)?(?:\d[\d.,' \u00a0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?(?: ?(?:%|°[CF]))?")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, in any locale's notation."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def _split_suffix(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each cell's figures, null if it has none, and what follows them."""
    parts = cells.str.replace_many(_TO_ASCII).str.extract_groups(_SUFFIXED).struct
    return parts[0].str.replace_all("[ ']", ""), parts[1]


def _floats(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the names of the marks that some cell can only be using as its decimal mark."""
    figures = _split_suffix(texts(pl.Series(cells, dtype=pl.String)).drop_nulls().unique())[0]
    figures = figures.filter(~matching(figures, _AMBIGUOUS))
    forms = {
        name: rf"^[-+]?[0-9]*[{mark}][0-9]+(?:[eE].*)?$|{_GROUPED.format('.,'.strip(mark), mark)}"
        for name, mark in _MARKS.items()
    }
    return {name for name, form in forms.items() if matching(figures, form).any()}


class NumberReader:
    """Reads a sheet's value `columns`, each given with the limits of the variables that it holds.

    Only a cell such as 1,234 depends on what the rest of the sheet shows.
    """

    def __init__(
        self,
        sheet: Sheet,
        start: int,
        columns: Mapping[int, list[Pair]],
        batches: Callable[[], Batches],
        options: Options,
    ) -> None:
        self._sheet, self._columns, self._batches, self._options = sheet, columns, batches, options
        self._head = {at: [row[at] for row in sheet.head[start:] if at < len(row)] for at in columns}
        self._marks: dict[int, str] = {}
        # A workbook's numbers have points whatever its texts have, unless a column has text such as 1.234,5.
        self._typed = {at for at in columns if not sheet.separator and not any(map(_BOTH_MARKS.search, self._head[at]))}

    @cached_property
    def decimal(self) -> str | None:
        """`point` or `comma`, if the first rows show the one decimal mark and not the other."""
        marks = _decimal_marks([cell for cells in self._head.values() for cell in cells])
        return marks.pop() if len(marks) == 1 else None

    def settled(self) -> str | None:
        """Return the decimal mark of the numbers that were read, as far as it is known."""
        return min(self._marks.values()) if len(set(self._marks.values())) == 1 else self.decimal

    def decimal_point_columns(self) -> frozenset[int]:
        """Return the columns in which a point is surely a decimal point."""
        has_commas = any("," in cell for cells in self._head.values() for cell in cells)
        is_sure = self._options.decimal != "comma" and (self._sheet.separator == "," or self.decimal == "point")
        return frozenset(self._columns if is_sure and not has_commas else ())

    def read(self, batch: pl.DataFrame, column: int) -> tuple[pl.Series, pl.Series | None]:
        """Return a column's numbers, null where there is none, and any text that follows them."""
        cells = batch[str(column)]
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            # By way of text, a float32 76.1 stays 76.1 and does not become 76.09999847.
            return (cells.cast(pl.String) if cells.dtype == pl.Float32 else cells).cast(pl.Float64), None
        cells, suffixes = cells.cast(pl.String), None
        if (numbers := _floats(cells)).null_count() > cells.null_count():
            odd = (numbers.is_null() & cells.is_not_null()).arg_true()
            figures, after = _split_suffix(texts(cells.gather(odd)))
            cells, suffixes = cells.clone().scatter(odd, figures), cells.clear(len(cells)).scatter(odd, after)
            for thousands, decimal in (".,", ",."):  # in 1,234.5 and 1.234.567 they can be nothing else
                grouped = matching(figures, _GROUPED.format(thousands, decimal)) & ~matching(figures, _AMBIGUOUS)
                figures = figures.str.replace_all(thousands, "", literal=True).zip_with(grouped, figures)
            numbers = numbers.scatter(odd, _floats(figures))
        sure = "." if column in self._typed else _MARKS.get(self._marks.get(column, ""), "")
        doubtful = cells.str.contains_any([mark for mark in ".," if mark != sure]).fill_null(False)
        if not doubtful.any() or not (doubtful := doubtful & matching(cells, _AMBIGUOUS)).any():
            return numbers, suffixes
        if column not in self._marks:
            first_row = batch[ROW].filter(doubtful)[0]
            self._marks[column] = self._decide_mark(column, texts(cells.filter(doubtful)), first_row)
        thousands_marked = doubtful & ~matching(cells, f"[{_MARKS[self._marks[column]]}]")
        return (numbers * 1000).round().zip_with(thousands_marked, numbers), suffixes

    def _decide_mark(self, column: int, doubtful: pl.Series, row: int) -> str:
        """Decide a column's decimal mark, given its cells such as 1,234, by the first evidence that there is."""
        typed = {"point"} if column in self._typed else set()
        own = (_decimal_marks(self._head[column]) or self._marks_by_column[column]) - typed
        given = {self._options.decimal} if self._options.decimal and len(own) != 1 else own
        marks = given or set().union(*self._marks_by_column.values()) - typed
        if not marks and (usual := self._options.usual.get("decimal")):
            return str(usual)
        used = {name for name, mark in _MARKS.items() if matching(doubtful, f"[{mark}]").any()}
        thousands = doubtful.str.replace("[.,]", "").cast(pl.Float64)
        numbers = [cell for cells in self._head.values() for cell in cells if is_number(cell) and cell != "0"]
        in_limits = any(thousands.is_between(low, high).any() for low, high in self._columns[column])
        are_several = numbers and sum(map(len, self._columns.values())) >= 3
        is_fixed_format = are_several and all(re.search(r"[.,]\d{3}$", number) for number in numbers)
        is_decimal = (used == {"point"} and self._sheet.separator == ",") or not in_limits or is_fixed_format
        if len(marks := marks or (used if is_decimal else set())) == 1:
            return marks.pop()
        fault = f"the mark in {quoted(doubtful[0])} could be a decimal mark or a thousands mark"
        remedy = "give --decimal comma or --decimal point"
        raise Ambiguous(f"{self._sheet}, row {row}: {fault}", remedy, "decimal", _MARKS)

    @cached_property
    def _marks_by_column(self) -> dict[int, set[str]]:
        """The decimal marks that each column shows, in the first batch in which any does."""
        shown = (
            {at: _decimal_marks(batch[str(at)].cast(pl.String)) for at in self._columns} for batch in self._batches()
        )
        return next((marks for marks in shown if any(marks.values())), {at: set() for at in self._columns})
