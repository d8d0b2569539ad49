"""Reading delimited text: its encoding and separator from the first lines, then its rows a few megabytes at a time."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode

import polars as pl

from dryframe.adapters.files import limits
from dryframe.adapters.files.notes import Ambiguous, NoTable, Notes, quoted
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.options import SEPARATORS, Options
from dryframe.adapters.files.sheet import BATCH_CELLS, HEAD_ROWS, ROW, Batches, DataRange, Sheet, frame_of
from dryframe.ontology.refusal import Refused

_CHUNK = 4 * 2**20
_TIMED = re.compile(r"\d:\d\d|\d[-./]\d+[-./]\d|\d{5}")
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 gb18030 big5 cp932 cp949 cp866 cp874"
_ENCODINGS += " cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257"


class Utf8Pieces:
    """A text file's content in UTF-8, a few megabytes at a time. Its `encoding` is known once a byte is not ASCII."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self.encoding, self._usual = path, options.encoding, options.usual.get("encoding")

    def __iter__(self) -> Iterator[bytes]:
        decoder = None
        with self._path.open("rb") as file:
            while piece := file.read(_CHUNK) + file.readline(limits.LINE_BYTES):
                if not self.encoding and piece.isascii() and b"\0" not in piece[:200]:
                    yield piece
                    continue
                self.encoding = self.encoding or self._detect(piece)
                try:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    yield decoder.decode(piece).replace("\ufeff", "").encode()
                except (UnicodeError, LookupError, TypeError, AssertionError):
                    fault = f"{self._path.name} is not text in {self.encoding}"
                    raise Ambiguous(fault, "give its encoding, as in --encoding cp1251", "encoding") from None

    def _detect(self, piece: bytes) -> str:
        if b"\0" not in piece[:200]:
            with suppress(UnicodeDecodeError):
                codecs.utf_8_decode(piece)
                return "utf-8"
            if self._usual and not self._usual.startswith("utf"):
                return str(self._usual)
            lines = (line.translate(None, b"0123456789") for line in piece.splitlines() if not line.isascii())
            piece = b"\n".join(dict.fromkeys(lines))  # rows of digits say nothing of a language
        import chardet

        if not (name := chardet.detect(piece, include_encodings=_ENCODINGS.split(), compat_names=False)["encoding"]):
            raise NoTable(f"{self._path.name} is not text, an Excel workbook or Parquet: export it as one of these.")
        return "cp1252" if piece.decode(name, "replace") == piece.decode("cp1252", "replace") else name


class DelimitedText:
    """Reads a file of delimited text."""

    def __init__(self, path: Path, options: Options, notes: Notes) -> None:
        self._path, self._notes, self._pieces = path, notes, Utf8Pieces(path, options)
        self._repairs: list[tuple[bytes, bytes]] = []  # patterns, and what replaces them
        lines = [line.strip(" \n") for line in islice(self._lines(), 2 * HEAD_ROWS)]
        timed = [index for index, line in enumerate(lines) if _TIMED.search(line)]
        below = [line for line in lines[max(timed, default=-1) + 1 :] if re.search(r"\d", line)]  # as of elapsed times
        rows = (below if len(below) > len(timed) else [lines[index] for index in timed])[-50:]
        if any('="' in row for row in rows[:3]):  # written so that Excel keeps a cell as text
            self._repairs = [(rb'(?m)(^|[\t;,|])="', rb'\1"')]
        elif rows and all(
            re.fullmatch(r'"[^"]*(?:""[^"]*)*"', row) for row in rows[:-1] or rows
        ):  # Excel took each for a cell
            self._repairs, rows = [(rb'(?m)^"(.*)"$', rb"\1"), (b'""', b'"')], [row[1:-1] for row in rows]
        self._separator = self._delimiter = SEPARATORS.get(options.separator or "") or _separator_of(lines, rows)
        widths = {line: len(re.split(" {2,}", line)) for line in lines}
        headers = {widths[line] for line in lines if not _TIMED.search(line) and line not in rows}
        ruler = next((line for line in lines[:HEAD_ROWS] if re.fullmatch("-+(?: -+){1,98}", line)), "")
        if self._separator == " " and ruler:  # a database's printed answer, whose dashes show each column's width
            cells = [rb"((?:[^\x80-\xbf\n][\x80-\xbf]*){%d}) " % len(dashes) for dashes in ruler.split()[:-1]]
            tabbed = b"".join(rb"\%d\t" % number for number in range(1, len(cells) + 1))
            self._repairs, self._delimiter = [(b"(?m)^[- ]+$", b""), (b"(?m)^" + b"".join(cells), tabbed)], "\t"
        elif self._separator == " " and mode(widths.get(row, 1) for row in rows or [""]) in headers - {1}:
            self._repairs, self._delimiter = [(rb"(?m)^ +| +$", b""), (rb" {2,}", b"\t")], "\t"  # a printed table
        limits.within(
            limits.COLUMNS, max(line.count(self._delimiter) for line in ["", *lines]) + 1, path.name, "columns"
        )
        self._head = dict(islice(self._records(self._lines(every=True), 0), HEAD_ROWS))
        self._short_rows: set[int] = set()  # those in the notes: a file may be passed over again

    def sheet(self) -> Sheet:
        """Return the file as a sheet."""
        head, encoding = [[cell.strip() for cell in row] for row in self._head.values()], self._pieces.encoding
        return Sheet(self._path, None, head, [*self._head], self._batches, self._separator, encoding or "utf-8")

    def _lines(self, every: bool = False) -> Iterator[str]:
        """Yield the lines that are not empty, or `every` one."""
        lines = (line for chunk in self._chunks() for line in io.BytesIO(chunk))
        return (line.decode() for line in lines if every or line.strip(b' \t\n,;|"'))

    def _chunks(self) -> Iterator[bytes]:
        """Yield whole records in UTF-8, with plain line ends and any repairs made."""
        rest = b""
        for piece in self._pieces:
            text = rest + piece
            if b"\r" in text:
                body = text.rstrip(b"\r")  # a last CR may be half of a CR LF
                text = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + text[len(body) :]
            cut = _last_record_end(text)
            longest = max(len(text) - cut, text.find(b"\n"))
            limits.within(limits.LINE_BYTES, longest, self._path.name, "bytes in a line", "is it a table?")
            rest = text[cut:]
            if cut:
                yield self._repaired(text[:cut])
        if rest := rest.rstrip(b"\x1a\x00"):  # DOS ends a file with ^Z, and a power cut with zeros
            yield self._repaired(rest.replace(b"\r", b"\n"))

    def _repaired(self, text: bytes) -> bytes:
        for pattern, replacement in self._repairs:
            text = re.sub(pattern, replacement, text)
        return text

    def _records(self, lines: Iterator[str], before: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the cells of each record that is not empty. `before` counts the lines above."""
        reader, line = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True), before + 1
        try:
            for cells in reader:
                spilled = "".join(cells).split("\n")[1:] if before + reader.line_num > line else ()
                if any(text.count(self._delimiter) >= len(cells) - 1 and _TIMED.search(text) for text in spilled):
                    raise csv.Error  # one cell has swallowed the rows below it
                if "".join(cells).strip():
                    yield line, cells
                line = before + reader.line_num + 1
        except csv.Error:
            fault = "a quotation mark opens a cell and is not closed, or the cell is too long"
            raise Refused(f"{self._path.name}, row {line}: {fault}; correct the row.") from None

    def _batches(self, body: DataRange) -> Batches:
        """Yield the rows. Polars splits a chunk in which each line is one whole row, and `csv` any other."""
        before, to_skip, head = 0, [*self._head][body.start] - 1, [*self._head.values()][body.start :]
        usual = mode(map(len, head))
        last_cells = [row[body.named - 1] for row in head if len(row) >= body.named]
        may_shift = self._separator == "," and 2 * sum(map(is_number, last_cells)) <= len(last_cells)
        for chunk in self._chunks():
            if to_skip:
                *skipped, chunk = chunk.split(b"\n", to_skip)
                before, to_skip = before + len(skipped), to_skip - len(skipped)
            if (regular := self._read_regular(chunk, body, max(usual, body.width))) is not None:
                yield regular.with_row_index(ROW, before + 1)
                before += regular.height
                continue
            records = self._records(map(bytes.decode, io.BytesIO(chunk)), before)
            while some := dict(islice(records, BATCH_CELLS // 4 // body.width)):
                for line, cells in ((line, cells) for line, cells in some.items() if len(cells) != body.width):
                    self._check_width(line, cells, body, usual, may_shift)
                    if len(cells) < min(body.named, usual) and not chunk.endswith(b"\n"):
                        cells.pop()  # the file ends inside this cell: 76.125 may have become 7
                    del cells[body.width :]
                yield frame_of([*some.values()], body.width).with_columns(pl.Series(ROW, [*some], pl.UInt32))
            before += chunk.count(b"\n")

    def _read_regular(self, chunk: bytes, body: DataRange, width: int) -> pl.DataFrame | None:
        """Split a chunk with polars, or return None unless each line is a row with nothing beyond the header."""
        delimiter = self._delimiter.encode()
        if delimiter == b" " or chunk.count(delimiter, 0, chunk.find(b"\n")) + 1 != width:
            return None
        for numeric in dict.fromkeys((body.numeric, frozenset[int]())):  # a word among numbers fails the first
            schema = {str(column): pl.Float64 if column in numeric else pl.String for column in range(width)}
            with suppress(pl.exceptions.PolarsError):
                rows = pl.read_csv(chunk, has_header=False, separator=self._delimiter, schema=schema)
                has_quotes, strays = b'"' in chunk, pl.col(pl.String).str.contains_any(['"', "\n"]).any()
                may_be_short = has_quotes or rows[:, -1].has_nulls()
                irregular = (
                    any(rows[:, column].count() for column in range(body.width, width))
                    or (has_quotes and rows.select(pl.any_horizontal(False, strays)).item())
                    or (may_be_short and chunk.count(delimiter) != rows.height * (width - 1))
                )
                return None if irregular else rows
        return None

    def _check_width(self, line: int, cells: list[str], body: DataRange, usual: int, may_shift: bool) -> None:
        """Refuse a row whose values cannot be placed, and note one that ends early.

        `usual` is the length of most rows. If `may_shift`, a decimal comma could push a value into an empty last cell.
        """
        is_short = len(cells) < min(body.named, usual) and any(map(is_number, cells))
        overflows = "".join(cells[body.width :]).strip() or (may_shift and len(cells) > max(usual, body.width))
        if (overflows and any(map(is_number, cells[body.named - 1 :]))) or (is_short and self._separator == " "):
            hint = " If its commas are decimal marks, export it with semicolons." if self._separator == "," else ""
            fault = f"has {len(cells)} cells and the header has {body.width}, so its values cannot be placed"
            raise Refused(
                f"{self._path.name}, row {line} {fault}: correct {quoted(self._delimiter.join(cells))}.{hint}"
            )
        if is_short and line not in self._short_rows:
            self._short_rows.add(line)
            place = ("", f"{self._path.name}, row {line}")
            self._notes.count("row", "ended early, and the last columns were taken as empty", 1, [place])


def _separator_of(lines: list[str], rows: list[str]) -> str:
    """Return the separator that a `sep=` line states, or else the one that most `rows` have.

    A comma comes last, since it may be a decimal mark.
    """
    if stated := re.match(r'"?sep=([\t;|,])', "".join(lines[:1])):
        return stated[1]
    rows = [re.sub(r'"[^"]*"', "", row) for row in rows]
    if not any(";" in line for line in lines if not re.search(r"\d:\d\d", line)):  # RSLogix writes 08:00:00;123
        rows = [re.sub(r"(?<=:\d\d);(?=\d{3},[^;]*$)", "", row) for row in rows]
    shares = {mark: sum(mark in row for row in rows) / max(len(rows), 1) for mark in "\t;|,"}
    return next(
        (mark for least in (0.8, 0.3) for mark, share in shares.items() if share >= least), " " if rows else ","
    )


def _last_record_end(text: bytes) -> int:
    """Return the offset after the last line end outside quotation marks, or after the last if no near one is."""
    cut = last = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, cut) if b'"' in text else 0
    while quotes % 2 and 0 < cut > last - 10_000:
        earlier = text.rfind(b"\n", 0, cut - 1) + 1
        quotes, cut = quotes - text.count(b'"', earlier, cut), earlier
    return cut if quotes % 2 == 0 and cut and len(text) >= _CHUNK // 4 else last
