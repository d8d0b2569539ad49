"""Opening a file as sheets, with the readers of Parquet, HTML and XML.

The first bytes tell the format, since the extensions of plants' files are often wrong.
"""

from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser
from itertools import zip_longest
from pathlib import Path

import polars as pl

from dryframe.adapters.files import limits
from dryframe.adapters.files.formats.delimited_text import DelimitedText, encoding_of
from dryframe.adapters.files.notes import Notes
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import (
    BATCH_CELLS,
    HEAD_ROWS,
    ROW,
    DataRange,
    Sheet,
    head_of,
    in_memory,
    plain_columns,
)
from dryframe.ontology.refusal import Refused

_OTHER_KINDS = {
    (b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "a compressed archive: unpack it",
    (b"%PDF",): "a PDF: export the table as CSV or Excel",
    (b"SQLite format",): "a database: export the table as CSV",
    (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"): "JSON: export the table as CSV",
}

_MARKUP_STARTS = (b"<?xml", b"<html", b"<!doctype", b"<table", b"<meta", b"<style", b"<head", b"<div")
_ROWS, _CELLS = ("tr", "row"), ("td", "th", "cell")


def open_sheets(path: Path, options: Options, notes: Notes) -> list[Sheet]:
    """Open a file of any supported format as sheets, or refuse it."""
    try:
        if path.exists() and not path.is_file():
            raise Refused(f"{path} is a folder or a pipe: name the files themselves.")
        limits.within(limits.FILE_BYTES, path.stat().st_size, path.name, "bytes in a file")
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from dryframe.adapters.files.formats import workbook

        return workbook.sheets(path, options.sheet, notes)
    if start.startswith(b"PAR1"):
        return [_parquet(path)]
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(_MARKUP_STARTS):
        return _markup_sheets(path, options.encoding, options.sheet)
    for marks, kind in _OTHER_KINDS.items():
        if start.removeprefix(b"\xef\xbb\xbf").startswith(marks):
            raise Refused(f"{path.name} is {kind}.")
    return [DelimitedText(path, options, notes).sheet()]


def _parquet(path: Path) -> Sheet:
    return Sheet(path, None, head_of(_parquet_rows(path, 0, HEAD_ROWS)), partial(_parquet_batches, path))


def _parquet_batches(path: Path, body: DataRange) -> Iterator[pl.DataFrame]:
    start = body.start - 1
    while (rows := _parquet_rows(path, start, 2 * BATCH_CELLS // body.width)).height:
        rows.columns = [str(index) for index in range(rows.width)]
        yield rows.with_row_index(ROW, start + 1)
        start += rows.height


def _parquet_rows(path: Path, start: int, length: int) -> pl.DataFrame:
    try:
        table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        schema = table.collect_schema()
        limits.within(limits.COLUMNS, len(schema), path.name, "columns")
        limits.within(limits.SAMPLES, table.select(pl.len()).collect().item(), path.name, "rows")
        return table.select(pl.nth(plain_columns(schema))).slice(start, length).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise Refused(f"{path.name} is a damaged Parquet file: export it again.") from None


def _markup_sheets(path: Path, encoding: str | None, wanted: str | None) -> list[Sheet]:
    """Read the tables of an HTML page or of Excel 2003's XML, which web reports save under the name .xls."""
    limits.within(limits.MARKUP_BYTES, path.stat().st_size, path.name, "bytes in HTML or XML", "save it as CSV")
    content, reader = path.read_bytes(), _TableParser(path.name)
    try:
        reader.feed(content.decode(encoding := encoding or encoding_of(content, path)))
    except (UnicodeError, LookupError):
        raise Refused(f"{path.name} is not text in {encoding}: give its encoding, as in --encoding cp1251.") from None
    except AssertionError:  # how the parser reports a malformed declaration
        reader.sheets.clear()
    tables = {name: rows for name, rows in reader.sheets.items() if any(map(any, rows))}
    tables = {name: rows for name, rows in tables.items() if name.casefold() == (wanted or "").casefold()} or tables
    if not tables:
        raise Refused(f"{path.name} is a web page or XML with no table: export the table as CSV.")
    return [
        in_memory(path, name if len(tables) > 1 else None, _markup_cells(rows), ";") for name, rows in tables.items()
    ]


def _markup_cells(rows: list[list[str]]) -> pl.DataFrame:
    columns = zip_longest(*([" ".join(cell.split()) or None for cell in row] for row in rows))
    return pl.DataFrame([pl.Series(str(index), column, pl.String) for index, column in enumerate(columns)])


class _TableParser(HTMLParser):
    """Collects the cells of tables.

    A page's tables follow each other on one sheet. A merged cell has its text in its first place only.
    """

    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source
        self._rows: list[list[str]] = []
        self.sheets = {"": self._rows}
        self._open = False
        self._next = self._width = self._height = 0
        self._covered: dict[int, int] = {}  # by column, the row up to which a cell from above reaches

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag, given = tag.rpartition(":")[2], {key.rpartition(":")[2]: value or "" for key, value in attrs}
        if tag == "worksheet":
            self._rows = self.sheets.setdefault(given.get("name", ""), [])
            self._open = False
            limits.within(limits.SHEETS, len(self.sheets), self._source, "sheets")
        elif tag in _ROWS:
            self._rows.append([])
            self._next, self._height, self._open = 0, self._height + 1, False
        elif tag in _CELLS and self._rows:
            self._begin_cell({key: int(value) for key, value in given.items() if value.isdecimal() and len(value) < 9})
        elif tag == "br":
            self.handle_data(" ")
        self._open &= tag not in ("comment", "script", "style")
        limits.within(limits.WORKBOOK_CELLS, self._width * self._height, self._source, "cells in a workbook")

    def handle_endtag(self, tag: str) -> None:
        self._open &= tag.rpartition(":")[2] not in (*_CELLS, *_ROWS, "table")

    def handle_data(self, data: str) -> None:
        if self._open and len(self._rows[-1][-1]) < limits.LABEL_LETTERS:
            self._rows[-1][-1] += data

    def _begin_cell(self, numbers: dict[str, int]) -> None:
        column = max(self._next, numbers.get("index", 0) - 1)
        while self._covered.get(column, 0) >= self._height:
            column += 1
        self._next = column + max(numbers.get("colspan", 1), numbers.get("mergeacross", 0) + 1)
        self._width = max(self._width, self._next)
        limits.within(limits.COLUMNS, self._width, self._source, "columns")
        if (rows_below := numbers.get("rowspan", 1) - 1) > 0:
            self._covered |= dict.fromkeys(range(column, self._next), self._height + rows_below)
        self._rows[-1] += [""] * (column + 1 - len(self._rows[-1]))
        self._open = True
