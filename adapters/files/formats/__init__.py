"""Opening a file as sheets. The first bytes tell the format, since the extensions of plants' files are often wrong."""

from pathlib import Path

from dryframe.adapters.files import limits
from dryframe.adapters.files.formats.delimited_text import DelimitedText
from dryframe.adapters.files.notes import NoTable, Notes
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import Sheet
from dryframe.adapters.files.tables import parquet_sheet
from dryframe.ontology.refusal import Refused

_MARKUP_STARTS = (b"<?xml", b"<html", b"<!doctype", b"<table", b"<meta", b"<style", b"<head", b"<div")
_OTHER_KINDS = {
    (b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "a compressed archive: unpack it",
    (b"%PDF",): "a PDF: export the table as CSV or Excel",
    (b"SQLite format",): "a database: export the table as CSV",
    (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"): "JSON: export the table as CSV",
}


def first_bytes(path: Path) -> bytes:
    """Return the start of a file without any byte-order mark, or refuse a file that cannot be read."""
    try:
        if path.exists() and not path.is_file():
            raise Refused(f"{path} is a folder or a pipe: name the files themselves.")
        limits.within(limits.FILE_BYTES, path.stat().st_size, path.name, "bytes in a file")
        with path.open("rb") as file:
            return file.read(512).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None


def open_sheets(path: Path, options: Options, notes: Notes) -> list[Sheet]:
    """Open a file of any supported format as sheets, or refuse it."""
    start = first_bytes(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from dryframe.adapters.files.formats import workbook

        return workbook.sheets(path, options.sheet, notes)
    if start.lstrip().lower().startswith(_MARKUP_STARTS):
        from dryframe.adapters.files.formats import markup

        return markup.sheets(path, options)
    if kind := next((kind for marks, kind in _OTHER_KINDS.items() if start.startswith(marks)), None):
        raise (Refused if "archive" in kind else NoTable)(f"{path.name} is {kind}.")
    return [parquet_sheet(path) if start.startswith(b"PAR1") else DelimitedText(path, options, notes).sheet()]
