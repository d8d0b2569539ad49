"""Reading a table's cells as values: numbers in the site's units, with quality codes applied, and labels as codes."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from dryframe.adapters.files import limits, words
from dryframe.adapters.files.binding import ChannelBinding
from dryframe.adapters.files.header import SheetColumn
from dryframe.adapters.files.layout import Channel, Layout
from dryframe.adapters.files.notes import quoted
from dryframe.adapters.files.numbers import NumberReader
from dryframe.adapters.files.quality import code_states
from dryframe.adapters.files.sheet import EMPTY, ROW, texts
from dryframe.adapters.files.variables import normalised_unit, to_unit_of
from dryframe.kb.entries import Floats, LabState, Mask
from dryframe.kb.schema.forms import Pair


class LabelCodes:
    """Gives each material, batch and lot a number, so that it can be sorted, merged and held like a reading.

    `names[code]` is a label as first typed. Another letter case or a full stop after it begins no new batch.
    """

    def __init__(self, source: str) -> None:
        self.names: list[str] = []
        self._source, self._codes, self._latest = source, dict[str, int](), dict[SheetColumn, float]()

    def codes(self, cells: pl.Series) -> Floats:
        """Return the number of each cell's label, or EMPTY."""
        lengths, names = cells.rle().struct.unnest()
        names = texts(names).str.strip_suffix(".0") if cells.dtype.is_float() else texts(names)
        codes = [EMPTY if name is None else self._code(name) for name in names]
        limits.within(limits.LABELS, len(self.names), self._source, "different materials, batches and lots")
        return np.repeat(np.array(codes, np.float64), lengths.to_numpy())

    def filled_down_codes(self, rows: pl.DataFrame, column: SheetColumn, layout: Layout) -> Floats:
        """Return a column's codes. A label that is written only as it changes holds for the rows below it."""
        codes = self.codes(column.raw(rows))
        filled = [any(row[column.index :][:1]) for row in layout.sheet.head[layout.header.body.start :]]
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
    """Reads the `bound` channels of one table as floats in the site's units."""

    def __init__(self, layout: Layout, channels: list[Channel], bound: Mapping[Channel, ChannelBinding]) -> None:
        self._layout, self._bound, expected = layout, bound, layout.expected
        measured = [channel for channel in channels if channel in bound and not expected.is_label(bound[channel].slot)]
        columns: dict[int, list[Pair]] = {}
        for channel, (slot, conversions, _) in ((channel, bound[channel]) for channel in measured):
            columns.setdefault(channel.column.index, []).append(
                (-np.inf, np.inf) if conversions else expected.variables[slot].limits
            )
        sharing = Counter(qualities for qualities, _ in {(channel.qualities, channel.column) for channel in channels})
        by_column = {channel.column: channel for channel in measured}
        self._states = {
            column: code_states(layout, one, sharing[one.qualities] > 1) for column, one in by_column.items()
        }
        self.numbers = NumberReader(layout.sheet, layout.header.body.start, columns, layout.batches, layout.options)
        labels = {
            channel.column.index for channel in channels if channel in bound and expected.is_label(bound[channel].slot)
        }
        self.numeric = self.numbers.decimal_point_columns() - labels

    @np.errstate(all="ignore")
    def read(self, rows: pl.DataFrame, channel: Channel) -> Floats:
        """Return a channel's values: EMPTY for an empty cell, NaN for one that is unreadable or a bad reading."""
        cells, (numbers, suffixes) = channel.column.raw(rows), self.numbers.read(rows, channel.column.index)
        values = numbers.to_numpy()
        for conversion in self._bound[channel].conversions:
            values = conversion(values)
        if suffixes is not None:
            values = self._with_words(values.copy(), numbers, suffixes, cells, self._bound[channel])
        if not (finite := np.isfinite(values)).all():
            empty = (cells if cells.dtype.is_numeric() else texts(cells)).is_null().to_numpy()
            self._note(rows, ~finite & ~empty, cells, channel, "cell", "held no number and were taken as missing")
            values = np.where(finite, values, np.where(empty, EMPTY, np.nan))
        if self._layout.expected.lab or not channel.qualities:
            return values
        bad = self._marked(rows, channel, "cancelled", finite, "reading", "were marked bad and taken as missing")
        return np.where(bad, np.nan, values)

    def states(self, rows: pl.DataFrame, channel: Channel, values: Floats) -> np.ndarray:
        """Return the `LabState` of each of a channel's `values`. Among several status columns, a cancellation wins."""
        states, finite = np.full(rows.height, "final", object), np.isfinite(values)
        states[self._marked(rows, channel, "waiting", finite, "result", "were not yet authorised")] = "waiting"
        states[self._marked(rows, channel, "cancelled", finite, "result", "were marked as cancelled")] = "cancelled"
        unreadable = rows.filter(np.isnan(values) & (states == "final") & self._layout.notes.row_by_row)
        for row, cell in zip(unreadable[ROW], channel.column.raw(unreadable), strict=True):
            self._layout.notes.refuse_row(f"{self._layout.sheet}, row {row}: {quoted(cell)} is no number: correct it.")
        return states

    def _marked(self, rows: pl.DataFrame, channel: Channel, state: LabState, finite: Mask, *sentence: str) -> Mask:
        """Return which rows a quality column gives `state`, and count those with a `finite` value in a note."""
        marked = np.zeros(rows.height, bool)
        for column, states in self._states[channel.column].items():
            if codes := [code for code in states if states[code] == state]:
                own = (cells := column.text(rows).fill_null("")).is_in(codes).to_numpy()
                self._note(rows, own & finite, cells, channel, *sentence)
                marked |= own
        return marked

    def _with_words(
        self, values: Floats, numbers: pl.Series, suffixes: pl.Series, cells: pl.Series, bound: ChannelBinding
    ) -> Floats:
        """Apply the unit that follows a number, and read words such as On as 1 or 0. Any other suffix gives NaN."""
        variable = self._layout.expected.variables[bound.slot]
        values[suffixes.is_not_null().to_numpy()] = np.nan
        for suffix in suffixes.drop_nulls().unique(maintain_order=True).head(1000):
            if conversion := to_unit_of(variable, normalised_unit(suffix)):
                rows = suffixes.eq_missing(suffix).to_numpy()
                values[rows] = conversion.then(bound.rebase)(numbers.to_numpy()[rows])
        for number, states in enumerate((words.FALSE, words.TRUE) if variable.unit == "one" else ()):
            values[texts(cells).str.to_lowercase().is_in(states).fill_null(False).to_numpy()] = number
        return values

    def _note(self, rows: pl.DataFrame, which: Mask, cells: pl.Series, channel: Channel, *sentence: str) -> None:
        if amount := int(which.sum()):
            shown = (
                pl.DataFrame({"cell": cells, ROW: rows[ROW]})
                .filter(which)
                .unique("cell", keep="first", maintain_order=True)
            )
            place = f"{self._layout.expected.name(self._bound[channel].slot)}, {self._layout.sheet}"
            examples = [(str(cell), f"{place}, row {row}") for cell, row in shown.head(10).rows()]
            self._layout.notes.count(sentence[0], sentence[1], amount, examples)
