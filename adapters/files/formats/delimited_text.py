"""Reading delimited text: its encoding and separator from the first lines, then its rows a few megabytes at a time."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl

from dryframe.adapters.files import limits
from dryframe.adapters.files.notes import Notes, quoted
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.options import SEPARATORS, Options
from dryframe.adapters.files.sheet import BATCH_CELLS, HEAD_ROWS, ROW, DataRange, Sheet
from dryframe.ontology.refusal import Refused

_SEPARATORS = "\t;|,"  # a comma comes last, since it may be a decimal mark
_PLANT_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5", "cp932", "cp949"),
    *("cp866", "cp874", *(f"cp{page}" for page in range(1250, 1258))),
)
TIMED = re.compile(r"\d:\d\d|\d[-./]\d+[-./]\d|\d{5}")

# A lone °, ², ³, µ or º is too little to tell a language by, and some code pages would swallow the F of °F.
_UNIT_SIGN = re.compile(rb"(?<![\x80-\xff])[\xb0\xb2\xb3\xb5\xba](?![\x80-\xff])")

_CHUNK = 4 * 2**20


def line_repair(lines: list[str]) -> Callable[[bytes], bytes] | None:
    """Return a function that turns a malformed export into ordinary delimited text, or None if none is needed."""
    rows = [line for line in lines if TIMED.search(line)][-50:]
    if any('="' in row for row in rows[:3]):  # written so that Excel keeps a cell as text
        return partial(re.compile(rb'(?m)(^|[\t;,|])="').sub, rb'\1"')
    if not rows or separator_of(lines) != " ":
        return None
    if all(re.fullmatch(r'"[^"]*(?:""[^"]*)*"', row) for row in rows[:-1] or rows):
        return _unquote_lines
    width = Counter(len(re.split(r" {2,}", row.strip())) for row in rows).most_common(1)[0][0]
    headed = any(len(re.split(r" {2,}", line.strip())) == width for line in lines if not TIMED.search(line))
    return spaces_to_tabs if width > 1 and headed else None


def _unquote_lines(text: bytes) -> bytes:
    """Remove the quotes that Excel puts around a line when it takes the whole of it for one cell."""
    return re.sub(rb'(?m)^"(.*)"$', lambda line: line[1].replace(b'""', b'"'), text)


def spaces_to_tabs(text: bytes) -> bytes:
    """Turn columns that are aligned with spaces into tab-separated ones."""
    return re.sub(rb" {2,}", b"\t", re.sub(rb"(?m)^ +| +$", b"", text))


def separator_of(lines: list[str]) -> str:
    """Return the separator that a `sep=` line states, or else the one that most timed rows have."""
    if stated := re.match(r'"?sep=([\t;|, ])', lines[0]):
        return stated[1]
    rows = [re.sub(r'"[^"]*"', "", line) for line in lines if TIMED.search(line)][-50:] or lines
    for share in (0.8, 0.3):
        for separator in _SEPARATORS:
            if sum(separator in row for row in rows) >= share * len(rows):
                return separator
    return " "


def encoding_of(piece: bytes, path: Path, usual: str | None = None) -> str:
    """Detect the encoding of the start of a file, or refuse a file that is not text."""
    if b"\0" not in piece[:200]:
        with suppress(UnicodeDecodeError):
            codecs.utf_8_decode(piece)
            return "utf-8"  # spares nearly every file the detector's start-up
        if usual and not usual.startswith("utf"):
            return usual
        # Rows of digits say nothing of a language, and mislead the detector.
        piece = b"\n".join(
            dict.fromkeys(line.translate(None, b"0123456789") for line in piece.splitlines() if not line.isascii())
        )
        if _UNIT_SIGN.sub(b"", piece).isascii():
            return "cp1252"
    import chardet

    if encoding := chardet.detect(piece, include_encodings=_PLANT_ENCODINGS, compat_names=False)["encoding"]:
        return encoding
    raise Refused(f"{path.name} is not text, an Excel workbook or Parquet: export it as one of these.")


class DelimitedText:
    """Reads a file of delimited text."""

    def __init__(self, path: Path, options: Options, notes: Notes) -> None:
        self._path, self._notes = path, notes
        self._encoding, self._usual_encoding = options.encoding, options.usual.get("encoding")
        self._repair: Callable[[bytes], bytes] = bytes
        first, lines = self._read_start()
        if repair := line_repair(lines):
            self._repair = repair
            first, lines = self._read_start()
        self._spaced = repair is spaces_to_tabs or separator_of(lines) == " "  # an empty cell then leaves no trace
        stated = SEPARATORS.get(options.separator or "")
        self._separator = "\t" if repair is spaces_to_tabs else stated or separator_of(lines)
        limits.within(limits.COLUMNS, max(line.count(self._separator) for line in lines) + 1, path.name, "columns")
        records = list(islice(self._records(first, 0), HEAD_ROWS))
        self._lines = [line for line, _ in records]
        self._head = [[cell.strip() for cell in cells] for _, cells in records]
        self._counted_to = 0  # the line up to which short rows are in the notes: a file may be passed over again

    def sheet(self) -> Sheet:
        """Return the file as a sheet."""
        return Sheet(
            self._path,
            None,
            self._head,
            self._batches,
            " " if self._spaced else self._separator,
            encoding=self._encoding or "utf-8",
        )

    def _read_start(self) -> tuple[bytes, list[str]]:
        first, chunks = b"", self._chunks()
        while len(first) < limits.LINE_BYTES and (chunk := next(chunks, None)):
            first += chunk
        return first, first[: limits.LINE_BYTES * 2].decode(errors="ignore").split("\n", HEAD_ROWS)[:HEAD_ROWS]

    def _chunks(self) -> Iterator[bytes]:
        """Yield whole records in UTF-8, with plain line ends."""
        rest = b""
        for piece in self._decoded_pieces():
            text = rest + piece if rest else piece
            if b"\r" in text:
                text = (
                    text[:-1].replace(b"\r\n", b"\n").removesuffix(b"\r" if text.endswith(b"\n") else b"") + text[-1:]
                )
                text = text[:-1].replace(b"\r", b"\n") + text[-1:]  # a last CR may be half of a CR LF
            cut = _last_record_end(text)
            longest = max(len(text) - cut, text.find(b"\n"))
            limits.within(limits.LINE_BYTES, longest, self._path.name, "bytes in a line", "is it a table?")
            rest = text[cut:]
            if cut:
                yield self._repair(text[:cut])
        if rest := rest.rstrip(b"\x1a\x00"):  # DOS ends a file with ^Z, and a power cut with zeros
            yield self._repair(rest.replace(b"\r", b"\n"))

    def _decoded_pieces(self) -> Iterator[bytes]:
        decoder = None
        with self._path.open("rb") as file:
            while piece := file.read(_CHUNK) + file.readline(limits.LINE_BYTES):
                if decoder is None and not self._encoding and piece.isascii() and b"\0" not in piece[:200]:
                    yield piece
                    continue
                self._encoding = self._encoding or encoding_of(piece, self._path, self._usual_encoding)
                try:
                    decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                    yield decoder.decode(piece).replace("\ufeff", "").encode()
                except (UnicodeError, LookupError, TypeError, AssertionError):
                    remedy = "give its encoding, as in --encoding cp1251"
                    raise Refused(f"{self._path.name} is not text in {self._encoding}: {remedy}.") from None

    def _records(self, chunk: bytes, before: int) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's line number and cells. `before` counts the lines ahead of the chunk."""
        lines = io.TextIOWrapper(io.BytesIO(chunk), "utf-8", newline="\n")
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        line = before + 1
        try:
            for cells in reader:
                spilled = before + reader.line_num > line
                if spilled and any(self._contains_rows(cell, len(cells)) for cell in cells):
                    raise csv.Error
                yield line, cells
                line = before + reader.line_num + 1
        except csv.Error:
            fault = "a quotation mark opens a cell and is not closed, or the cell is too long"
            raise Refused(f"{self._path.name}, row {line}: {fault}; correct the row.") from None

    def _contains_rows(self, cell: str, width: int) -> bool:
        return any(line.count(self._separator) >= width - 1 and TIMED.search(line) for line in cell.split("\n")[1:])

    def _batches(self, body: DataRange) -> Iterator[pl.DataFrame]:
        before, to_skip = 0, self._lines[body.start] - 1
        for chunk in self._chunks():
            if to_skip:
                *skipped, chunk = chunk.split(b"\n", to_skip)
                before, to_skip = before + len(skipped), to_skip - len(skipped)
            if (regular := self._read_regular(chunk, body)) is not None:
                yield regular.with_row_index(ROW, before + 1)
                before += regular.height
                continue
            records = (record for record in self._records(chunk, before) if record[1])
            while some := list(islice(records, BATCH_CELLS // 4 // body.width)):
                yield self._read_irregular(some, body, cut_off=not chunk.endswith(b"\n"))
            before += chunk.count(b"\n")

    def _read_regular(self, chunk: bytes, body: DataRange) -> pl.DataFrame | None:
        """Split a chunk with polars, which is far faster, or return None unless each line is one whole row."""
        separator = self._separator.encode()
        width = chunk.count(separator, 0, chunk.find(b"\n")) + 1
        if self._separator == " " or (width != body.width and not body.width < width == self._usual_width(body)):
            return None
        for numeric in dict.fromkeys((body.numeric, frozenset[int]())):
            schema = {str(column): pl.Float64 if column in numeric else pl.String for column in range(width)}
            with suppress(pl.exceptions.PolarsError):
                rows = pl.read_csv(chunk, has_header=False, separator=self._separator, schema=schema)
                if _is_regular(rows, chunk, separator, body):
                    return rows
                break
        return None

    def _usual_width(self, body: DataRange) -> int:
        return Counter(len(row) for row in self._head[body.start :] if any(row)).most_common(1)[0][0]

    def _read_irregular(self, records: list[tuple[int, list[str]]], body: DataRange, cut_off: bool) -> pl.DataFrame:
        """Make a batch of records of differing lengths, refusing any whose values cannot be placed."""
        usual = self._usual_width(body)
        last_cells = [row[body.named - 1] for row in self._head[body.start :] if len(row) >= body.named]
        ends_in_number = 2 * sum(map(is_number, last_cells)) > len(last_cells)
        for line, cells in records:
            if len(cells) > body.width:
                padded = not "".join(cells[body.width :]).strip()
                harmless = padded and (len(cells) <= usual or ends_in_number or self._separator != ",")
                if not harmless and any(map(is_number, cells[body.named - 1 :])):
                    raise self._wrong_width(line, cells, body)
            elif len(cells) < min(body.named, usual) and any(map(is_number, cells)):
                if self._spaced:
                    raise self._wrong_width(line, cells, body)
                if line > self._counted_to:
                    fate = "ended early, and the last columns were taken as empty"
                    self._notes.count("row", fate, 1, [("", f"{self._path.name}, row {line}")])
                    self._counted_to = line
                if cut_off:
                    cells.pop()  # the file ends inside this cell: 76.125 may have become 7
        columns = [*islice(zip_longest(*(cells for _, cells in records)), body.width)]
        columns += [(None,) * len(records)] * (body.width - len(columns))
        rows = pl.DataFrame([pl.Series(str(index), cells, pl.String) for index, cells in enumerate(columns)])
        return rows.with_columns(pl.Series(ROW, [line for line, _ in records], pl.UInt32))

    def _wrong_width(self, line: int, cells: list[str], body: DataRange) -> Refused:
        hint = " If its commas are decimal marks, export it with semicolons." if self._separator == "," else ""
        fault = f"has {len(cells)} cells and the header has {body.width}, so its values cannot be placed"
        return Refused(f"{self._path.name}, row {line} {fault}: correct {quoted(self._separator.join(cells))}.{hint}")


def _is_regular(rows: pl.DataFrame, chunk: bytes, separator: bytes, body: DataRange) -> bool:
    if any(rows[:, column].null_count() < rows.height for column in range(body.width, rows.width)):
        return False
    if b'"' in chunk:
        stray = rows.select(pl.any_horizontal(False, pl.col(pl.String).str.contains_any(['"', "\n"]).any()))
        return not stray.item() and chunk.count(separator) == rows.height * (rows.width - 1)
    # A short row leaves the last column null, so only then is it worth counting.
    return not rows[:, -1].has_nulls() or chunk.count(separator) == rows.height * (rows.width - 1)


def _last_record_end(text: bytes) -> int:
    """Return the offset after the last line end that is outside quotation marks, or after the last if no near one
    is.
    """
    cut = last = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, cut) if b'"' in text else 0
    for _ in range(50):
        if quotes % 2 == 0 or cut == 0:
            break
        earlier = text.rfind(b"\n", 0, cut - 1) + 1
        quotes, cut = quotes - text.count(b'"', earlier, cut), earlier
    return cut if quotes % 2 == 0 and cut and len(text) >= _CHUNK // 4 else last
