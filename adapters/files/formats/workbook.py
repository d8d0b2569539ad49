"""Reading Excel and OpenDocument workbooks as sheets."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import polars as pl

from dryframe.adapters.files import limits
from dryframe.adapters.files.notes import Ambiguous, Notes, listed, quoted
from dryframe.adapters.files.sheet import Sheet, in_memory, matching
from dryframe.kb.child_process import MEMORY_LIMIT, call_with_limits
from dryframe.ontology.refusal import Refused

_DRIFT = 10  # ms: times that were filled down by a formula come out as 11:59:59.995
_TIMEOUT = 600  # s
_SIZE_REMEDY = "save it as CSV, or clear stray cells far from the table"


def sheets(path: Path, wanted: str | None, notes: Notes) -> list[Sheet]:
    """Read a workbook's visible sheets, or only the one called `wanted`."""
    limits.within(limits.WORKBOOK_BYTES, path.stat().st_size, path.name, "bytes in a workbook", "save it as CSV")
    try:
        return _sheets(path, path.read_bytes(), wanted, notes)
    except (Refused, KeyboardInterrupt, SystemExit):
        raise
    except MemoryError:
        fault = f"needs more than the limit of {MEMORY_LIMIT >> 20} MB of memory: {_SIZE_REMEDY}"
    except (
        BaseException
    ):  # the libraries raise many kinds of error for a damaged file, and Rust's panic is no Exception
        fault = "is damaged, has a password, or is an archive and no workbook: unpack it, or save it as .xlsx or CSV"
    raise Refused(f"{path.name} {fault}.")


def _sheets(path: Path, content: bytes, wanted: str | None, notes: Notes) -> list[Sheet]:
    settings = _settings(content, path.name, notes) if content.startswith(b"PK") else []
    has_percents = any(s.get("numFmtId") in ("9", "10") or "%" in s.get("formatCode", "") for s in settings)
    serial_1970 = 24_107 if any(s.get("date1904") in ("1", "true") for s in settings) else 25_569
    _load_on_trial(content, path.name)
    book, loaded = fastexcel.read_excel(content), []
    names = [name for name in book.sheet_names if wanted is None or name.casefold() == wanted.casefold()]
    if not names and len(book.sheet_names) > 1:
        remedy = f"give one of {listed(book.sheet_names)}"
        raise Ambiguous(f"{path.name} has no sheet {quoted(wanted)}", remedy, "sheet", book.sheet_names)
    for name in names or book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible != "visible" and wanted is None:
            notes.say(f"{path.name}: the hidden sheet {quoted(name)} was not read.")
        elif sheet.width:
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
            cells = pl.DataFrame({str(at): _cells(text, numbers[:, at]) for at, text in enumerate(sheet.to_polars())})
            cells = _with_percents(cells, content, name) if has_percents else cells
            tab = name if len(book.sheet_names) > 1 else None
            loaded.append(in_memory(path, tab, cells, hides_percents=not settings, serial_1970=serial_1970))
    return loaded


def _settings(content: bytes, source: str, notes: Notes) -> list[ElementTree.Element]:
    """Refuse a workbook that unpacks too far. Return an .xlsx's properties and styles, which fastexcel keeps back."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size, values = sum(member.file_size for member in archive.infolist()), 0
        limits.within(limits.WORKBOOK_BYTES, size, source, "bytes in a workbook, unpacked", "save it as CSV")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as xml:
                while piece := xml.read(2**22):
                    values += piece.count(b"</v>")
                    limits.within(limits.WORKBOOK_CELLS, values, source, "cells in a workbook", _SIZE_REMEDY)
                    fate = "held a formula's error and were taken as empty"
                    notes.count("cell", fate, piece.count(b' t="e"'), [("", source)])
        parts = {"xl/workbook.xml", "xl/styles.xml"}.intersection(archive.namelist())
        return [element for part in parts for element in ElementTree.fromstring(archive.read(part)).iter()]


def _load_on_trial(content: bytes, source: str) -> None:
    """Load the workbook in a process with limited memory first, and refuse it if it is too large.

    The reader allocates the rectangle between a sheet's far corners, and aborts its process if it cannot.
    """
    most_sheets, most_cells = limits.SHEETS, limits.WORKBOOK_CELLS

    def size() -> tuple[int, int, int]:  # a nested function is sent with its code, so the child imports no polars
        book, columns, cells = fastexcel.read_excel(content), 0, 0
        for name in book.sheet_names if len(book.sheet_names) <= most_sheets else ():
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, schema_sample_rows=1, dtypes="string")
            columns, cells = max(columns, sheet.width), cells + sheet.width * sheet.total_height
            if cells > most_cells:
                break
            if sheet.width:
                sheet.__arrow_c_array__()  # each use of a shared text becomes a copy
        return len(book.sheet_names), columns, cells

    count, columns, cells = call_with_limits(size, seconds=_TIMEOUT)
    limits.within(most_sheets, count, source, "sheets")
    limits.within(most_cells, cells, source, "cells in a workbook", _SIZE_REMEDY)
    limits.within(limits.COLUMNS, columns, source, "columns", _SIZE_REMEDY)


def _cells(text: pl.Series, number: pl.Series) -> pl.Series:
    """Return a column as text with every digit, where fastexcel rounds to nine decimals, and with times as shown."""
    rounded = matching(text, r"^-?\d+(\.\d+)?$") & (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    text = number.cast(pl.String).zip_with(rounded, text)
    time = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False)
    if not time.count():
        return text
    drifted = (time - (second := time.dt.round("1s"))).dt.total_milliseconds().abs().is_between(1, _DRIFT)
    text = second.dt.strftime("%Y-%m-%d %H:%M:%S").zip_with(drifted.fill_null(False), text)
    text = text.str.replace(r"^1900-01-01 00:", "24:").str.replace(r"^(1899-12-3.|1904-01-01) ", "")  # no date
    has_clock = (matching(text, r"^\d{4}-") & (second != second.dt.truncate("1d"))).any()
    return text if has_clock else text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")


def _with_percents(cells: pl.DataFrame, content: bytes, name: str) -> pl.DataFrame:
    """Rewrite the cells that are formatted as percentages, so that 0.145 becomes 14.5%. fastexcel gives no formats."""
    import openpyxl

    shown: dict[int, dict[int, str]] = {}
    left = limits.COLUMNS  # fastexcel leaves out the empty columns on the left
    with warnings.catch_warnings(action="ignore"):
        sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)[name]
        sheet.reset_dimensions()
        for cell in (cell for row in sheet.iter_rows(max_row=cells.height) for cell in row if cell.value is not None):
            left = min(left, cell.column)
            if isinstance(cell.value, int | float) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
                shown.setdefault(cell.column, {})[cell.row - 1] = f"{cell.value * 100:.15g}%"
    return cells.with_columns(cells[:, at - left].scatter([*rows], [*rows.values()]) for at, rows in shown.items())
