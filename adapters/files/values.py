"""Reading a table's cells as values: numbers in the site's units, with quality codes applied, and labels as codes."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.binding import ChannelBinding
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.lab_states import lab_states
from dryframe.adapters.files.layout import Channel, Layout, TimedTable
from dryframe.adapters.files.notes import Notes, listed, quoted
from dryframe.adapters.files.numbers import NumberReader
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.sheet import EMPTY, ROW, texts
from dryframe.adapters.files.variables import Expected, normalised_unit
from dryframe.kb.entries import Floats, LabState
from dryframe.kb.schema.forms import Pair
from dryframe.ontology.measure import IDENTITY, Conversion
from dryframe.ontology.refusal import Refused

_COMMONEST = 0.8  # the share of readings from which a code that nothing else explains is taken as the good one
_CONFIDENT = 50
_UA_SEVERITY = 2**30
_OF_READINGS = re.compile("[qk][uvw]?ali[dt]|valid|gultig|jakosc|качество|достоверн|质量|有效")
_DA_FAULTS = range(4, 96, 4)  # bad or uncertain in OPC DA


def unusable_codes(
    layout: Layout, channel: Channel, options: Options, shared: bool, lab: bool
) -> dict[SheetColumn, dict[str, LabState]]:
    """Return the codes that mark a value as unusable, for each of a channel's quality columns.

    Makers disagree: 0 is bad to OPC DA and WinCC, and good to OPC UA, PI and Wonderware. So a column's codes are judged
    together. `shared` says that the columns apply to several channels. A bad reading counts as cancelled.
    """
    standard = [column for column in channel.qualities if "opc" in column.keys[0]]
    standard = standard or [column for column in channel.qualities if not column.keys[0].startswith("flag")]
    unusable: dict[SheetColumn, dict[str, LabState]] = {}
    for column in standard or channel.qualities:
        header = column.keys[0]
        counts = {code: count for (code,), count in layout.count_rows(column, having=channel.column).items()}
        coded = any(map(_integer, counts)) or words.VALIDITY.search(header) or words.INVALIDITY.search(header)
        if lab and (header in words.LAB_STATE or not coded):
            states = lab_states([code for (code,) in layout.count_rows(column)], header, options)
            unusable[column] = {code: state for code, state in states.items() if state != "final"}
            continue
        is_row_wide = not channel.tag and not words.QUALITY.sub("", header)
        if is_row_wide and _are_grades(set(map(words.key, counts))):
            continue
        # A whole row's "Status" is as likely the dryer's state as the readings'.
        verdicts = _judge_codes(counts, header, (shared or lab) and not _OF_READINGS.search(header), options)
        if unexplained := [code for code, good in verdicts.items() if good is None]:
            codes = listed(unexplained)
            remedy = f"name those that mean good, as in --good-quality {quoted(unexplained[0])}"
            if not channel.tag:
                ignore = quoted(f"{column.title}=ignore")
                remedy = f"if they judge the product, give --role {ignore}; if they judge the readings, {remedy}"
            raise Refused(f"{layout.sheet}: the column {quoted(column.title)} has the codes {codes}: {remedy}.")
        unusable[column] = {code: "cancelled" for code, good in verdicts.items() if not good}
    return unusable


def _are_grades(codes: set[str]) -> bool:
    """Whether a column's codes judge the product, in words such as Off-spec or in letters from A on."""
    return any(map(words.GRADE.search, codes)) or ("a" in codes and codes <= {"", *"abcd"})


def _judge_codes(counts: Mapping[str, int], header: str, words_only: bool, options: Options) -> dict[str, bool | None]:
    """Return whether each code means good, or None where that cannot be told."""
    stated = {code.casefold() for code in options.good_quality}
    if any(code.casefold() in stated for code in counts) or (stated and options.excerpt):
        return {code: code.casefold() in stated for code in counts}
    numbers = {code: number for code in counts if (number := _integer(code)) is not None}
    # A plain "Error" may count a controller's, or the dryer's faults, so it speaks only beside a single value.
    if words.INVALIDITY.search(header) and not (words_only and header.startswith(("error", "fehler"))):
        clear = {"", "none", "noerror", "null", "ok", "good", *words.FALSE}
        return {code: numbers.get(code) == 0 or words.key(code) in clear for code in counts}
    verdicts = {code: _judge_word(code) for code in counts}
    if words_only:
        return {code: good is not False for code, good in verdicts.items()}
    verdicts |= {code: _judge_number(number, set(numbers.values()), header) for code, number in numbers.items()}
    unexplained = {code: counts[code] for code, good in verdicts.items() if good is None}
    explained_good = sum(counts[code] for code, good in verdicts.items() if good)
    if unexplained and explained_good < sum(unexplained.values()):
        commonest = max(unexplained, key=lambda code: unexplained[code])
        if options.excerpt or any(good and code for code, good in verdicts.items()):
            return verdicts
        if unexplained[commonest] < _COMMONEST * sum(unexplained.values()) or numbers.get(commonest) in _DA_FAULTS:
            return verdicts
        verdicts[commonest] = True
    return {code: bool(good) for code, good in verdicts.items()}


def _integer(code: str) -> int | None:
    if match := re.fullmatch(r"(?i)(?:0x|16#)([0-9a-f]{1,16})|(-?\d{1,18})(?:[.,]0+)?", code):
        return int(match[1], 16) if match[1] else int(match[2])
    return None


def _judge_word(code: str) -> bool | None:
    key = words.key(code)
    if words.GOOD.match(key) or not code:
        return not re.search("uncertain|bad", key)
    return False if words.BAD.search(key) or key.startswith(("not", "nicht", "не")) or key in ("no", "nein") else None


def _judge_number(code: int, seen: set[int], header: str) -> bool | None:
    if any(abs(number) >= _UA_SEVERITY for number in seen):
        return 0 <= code < _UA_SEVERITY
    if any(
        192 <= number <= 219 or number == 128 for number in seen
    ):  # OPC DA: both top bits of the low byte; 128 is PROFIBUS's good
        return code & 0xC0 == 0xC0 or 128 <= code <= 131
    if header == "confidence":  # Honeywell PHD: a percentage, and -1 for none
        return code >= _CONFIDENT
    if words.VALIDITY.search(header):
        return code in (1, -1)
    if 0 in seen and 133 in seen:  # Wonderware: 133 is a good value that was moved to the query's start
        return code in (0, 133)
    return None


class LabelCodes:
    """Gives each material, batch and lot a number, so that it can be sorted, merged and held like a reading.

    `names[code]` is a label as first typed. Another letter case or a full stop after it begins no new batch.
    """

    def __init__(self, source: str) -> None:
        self.names: list[str] = []
        self._source = source
        self._codes: dict[str, int] = {}
        self._latest: dict[SheetColumn, float] = {}

    def codes(self, cells: pl.Series) -> Floats:
        """Return the number of each cell's label, or EMPTY."""
        runs = cells.rle().struct.unnest()
        names = texts(runs["value"])
        names = names.str.strip_suffix(".0") if cells.dtype.is_float() else names
        codes = [EMPTY if name is None else self._code(name) for name in names]
        limits.within(limits.LABELS, len(self.names), self._source, "different materials, batches and lots")
        return np.repeat(np.array(codes, np.float64), runs["len"].to_numpy())

    def filled_down_codes(self, rows: pl.DataFrame, column: SheetColumn, layout: Layout) -> Floats:
        """Return a column's codes. A label that is written only as it changes holds for the rows below it."""
        codes = self.codes(rows[str(column.index)])
        head = layout.sheet.head[layout.header.body.start :]
        filled = [column.index < len(row) and bool(row[column.index]) for row in head if any(row)]
        if not filled[0] or any(map(all, pairwise(filled))):
            return codes
        codes = np.append(self._latest.get(column, EMPTY), codes)
        codes = codes[np.maximum.accumulate(np.where(codes == EMPTY, 0, np.arange(len(codes))))]
        self._latest[column] = codes[-1]
        return codes[1:]

    def _code(self, cell: str) -> int:
        name = unicodedata.normalize("NFKC", cell[: limits.LABEL_LETTERS + 1])
        limits.within(limits.LABEL_LETTERS, len(name), self._source, "characters in a label", "shorten it")
        name = " ".join("".join(letter if letter.isprintable() else " " for letter in name).split()).rstrip(".") or "?"
        if (code := self._codes.setdefault(name.casefold(), len(self.names))) == len(self.names):
            self.names.append(name)
        return code


class ValueReader:
    """Reads the value columns of one table as floats in the site's units."""

    def __init__(
        self,
        layout: Layout,
        table: TimedTable,
        bound: Mapping[Channel, ChannelBinding],
        expected: Expected,
        options: Options,
        notes: Notes,
    ) -> None:
        self._bound, self._expected, self._options, self._notes = bound, expected, options, notes
        self._source = str(layout.sheet)
        columns: dict[int, list[Pair]] = {}
        self._bad: dict[SheetColumn, dict[SheetColumn, dict[str, LabState]]] = {}
        for channel in (
            channel for channel in table.channels if channel in bound and not expected.is_label(bound[channel].slot)
        ):
            limits = (-np.inf, np.inf) if bound[channel].conversions else expected.variables[bound[channel].slot].limits
            columns.setdefault(channel.column.index, []).append(limits)
            if channel.column not in self._bad:
                shared = len({other.column for other in table.channels if other.qualities == channel.qualities}) > 1
                self._bad[channel.column] = unusable_codes(layout, channel, options, shared, expected.lab)
        self.numbers = NumberReader(layout.sheet, layout.header.body.start, columns, layout.batches, options)
        self.numeric = self.numbers.decimal_point_columns() - {
            o.column.index for o in bound if expected.is_label(bound[o].slot)
        }

    def read(self, rows: pl.DataFrame, channel: Channel) -> Floats:
        """Return a channel's values: EMPTY for an empty cell, NaN for one that is unreadable or a bad reading."""
        cells, bound = rows[str(channel.column.index)], self._bound[channel]
        numbers, suffixes = self.numbers.read(rows, channel.column.index)
        values = numbers.to_numpy()
        for conversion in bound.conversions:
            values = _converted(values, conversion)
        if suffixes is not None:
            values = self._apply_suffixes_and_states(values.copy(), numbers, suffixes, cells, bound)
        finite = np.isfinite(values)
        if not finite.all():
            empty = (cells if cells.dtype.is_numeric() else texts(cells)).is_null().to_numpy()
            self._note_cells(rows, ~finite & ~empty, cells, "cell", "held no number and were taken as missing", bound)
            values = np.where(finite, values, np.where(empty, EMPTY, np.nan))
        for column, codes in self._bad[channel.column].items():
            if codes and not self._expected.lab:
                quality = texts(rows[str(column.index)]).fill_null("")
                marked_bad = quality.is_in(list(codes)).to_numpy()
                self._note_cells(
                    rows, marked_bad & finite, quality, "reading", "were marked bad and taken as missing", bound
                )
                values = np.where(marked_bad, np.nan, values)
        return values

    def states(self, rows: pl.DataFrame, channel: Channel, values: Floats) -> np.ndarray:
        """Return the `LabState` of each of a channel's `values`. Among several status columns, a cancellation wins."""
        states, bound = np.full(rows.height, "final", object), self._bound[channel]
        for state, fate in (("waiting", "were not yet authorised"), ("cancelled", "were marked as cancelled")):
            for column, codes in self._bad[channel.column].items():
                status = texts(rows[str(column.index)]).fill_null("")
                marked = status.is_in([code for code in codes if codes[code] == state]).to_numpy()
                self._note_cells(rows, marked & np.isfinite(values), status, "result", fate, bound)
                states[marked] = state
        if self._notes.row_by_row:
            unreadable = rows.filter(np.isnan(values) & (states == "final"))
            for row, cell in unreadable.select(ROW, str(channel.column.index)).rows():
                self._notes.refuse_row(f"{self._source}, row {row}: {quoted(cell)} is no number: correct it.")
        return states

    def _apply_suffixes_and_states(
        self, values: Floats, numbers: pl.Series, suffixes: pl.Series, cells: pl.Series, bound: ChannelBinding
    ) -> Floats:
        """Apply the unit that follows a number, and read words such as On as 1 or 0. Any other suffix gives NaN."""
        variable = self._expected.variables[bound.slot]
        for suffix in suffixes.drop_nulls().unique().head(1000):
            unit, rows = normalised_unit(suffix), (suffixes == suffix).fill_null(False).to_numpy()
            own = unit in (variable.unit, variable.symbol)
            conversion = IDENTITY if own else self._options.spellings(variable.unit).get(unit)
            values[rows] = _converted(numbers.to_numpy()[rows], conversion.then(bound.rebase)) if conversion else np.nan
        if suffixes.n_unique() > 1000:
            values[suffixes.is_not_null().to_numpy()] = np.nan
        if variable.unit == "one":
            state = texts(cells).str.to_lowercase()
            values[state.is_in(words.TRUE).fill_null(False).to_numpy()] = 1
            values[state.is_in(words.FALSE).fill_null(False).to_numpy()] = 0
        return values

    def _note_cells(
        self, rows: pl.DataFrame, which: np.ndarray, cells: pl.Series, thing: str, fate: str, bound: ChannelBinding
    ) -> None:
        if amount := int(which.sum()):
            shown = pl.DataFrame({"cell": cells.cast(pl.String), ROW: rows[ROW]}).filter(which)
            shown = shown.unique("cell", keep="first", maintain_order=True).head(10)
            name = self._expected.name(bound.slot)
            examples = [(cell, f"{name}, {self._source}, row {row}") for cell, row in shown.rows()]
            self._notes.count(thing, fate, amount, examples)


def _converted(values: Floats, conversion: Conversion) -> Floats:
    with np.errstate(all="ignore"):
        return conversion(values)
