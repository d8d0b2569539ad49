"""Reading the tables of an HTML page or of Excel 2003's XML, which web reports save under the name .xls."""

import io
from pathlib import Path

from lxml import etree

from dryframe.adapters.files import limits
from dryframe.adapters.files.formats.delimited_text import Utf8Pieces
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import Sheet, frame_of, in_memory
from dryframe.ontology.refusal import Refused


def sheets(path: Path, options: Options) -> list[Sheet]:
    """Read a sheet for each worksheet. A page's tables follow each other on one sheet."""
    limits.within(limits.MARKUP_BYTES, path.stat().st_size, path.name, "bytes in HTML or XML", "save it as CSV")
    page, tables = io.BytesIO(b"".join(Utf8Pieces(path, options))), dict[str, list[list[str]]]()
    covered: dict[int, int] = {}
    width = height = 0
    for _, row in etree.iterparse(page, html=True, encoding="utf-8", tag=("tr", "row", "ss:row")):
        name = next((sheet.get("ss:name", "") for sheet in row.iterancestors("worksheet", "ss:worksheet")), "")
        cells = _cells(row, covered, height, path.name)
        tables.setdefault(name, []).append(cells)
        width, height = max(width, len(cells)), height + 1
        limits.within(limits.SHEETS, len(tables), path.name, "sheets")
        limits.within(limits.WORKBOOK_CELLS, width * height, path.name, "cells in a workbook")
        row.clear()
    tables = {name: rows for name, rows in tables.items() if any(map(any, rows))}
    names = [name for name in tables if name.casefold() == (options.sheet or "").casefold()] or tables
    if not names:
        raise Refused(f"{path.name} is a web page or XML with no table: export the table as CSV.")
    return [in_memory(path, name if len(names) > 1 else None, frame_of(tables[name]), separator=";") for name in names]


def _cells(row: etree._Element, covered: dict[int, int], number: int, source: str) -> list[str]:
    """Return a row's texts, with that of a merged cell in its first place only.

    `covered` is kept up to date: by column, the number of the first row that no cell from above reaches.
    """
    etree.strip_elements(row, "comment", "script", "style", with_tail=False)
    for line_break in row.iter("br"):
        line_break.text = " "
    cells: list[str] = []
    for cell in row.iter("td", "th", "cell", "ss:cell"):
        given = {key.removeprefix("ss:"): int(text) for key, text in cell.items() if text.isdecimal() and len(text) < 9}
        column = max(len(cells), given.get("index", 0) - 1)
        while covered.get(column, 0) > number:
            column += 1
        end = column + max(given.get("colspan", 1), given.get("mergeacross", 0) + 1)
        limits.within(limits.COLUMNS, end, source, "columns")
        covered.update(dict.fromkeys(range(column, end), number + given.get("rowspan", 1)))
        cells += [""] * (end - len(cells))
        cells[column] = " ".join(etree.tostring(cell, method="text", encoding=str, with_tail=False).split())
    return cells
