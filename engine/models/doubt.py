"""A reason to distrust or withhold a value, with the samples for which it holds."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dryframe.engine.models.bounds import Bounds
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.reasons import Code, Reason, Value, sentence, worded
from dryframe.kb.schema.forms import Pair


class Doubt(NamedTuple):
    """A reason, the samples for which it holds and, if its sentence cites a number, that number on each sample."""

    rows: Mask
    reason: Reason
    cited: Floats | None = None  # meaningless outside `rows`

    def words(self, row: int) -> str:
        """The reason's sentence for one sample."""
        return worded(sentence(self.reason), None if self.cited is None else self.cited.item(row))


class RangeDoubts(NamedTuple):
    """Why a frame is not fit for some samples. On each sample, the first doubt that holds is the one to give."""

    rejections: tuple[Doubt, ...] = ()  # it can give no value
    excursions: tuple[Doubt, ...] = ()  # it is outside its trained range, so another frame is preferred

    def joined(self, later: "RangeDoubts") -> "RangeDoubts":
        """These doubts, followed by the `later` ones."""
        return RangeDoubts(self.rejections + later.rejections, self.excursions + later.excursions)


def outside_limits(code: Code, values: Floats, limits: Pair, rows: Mask, **details: Value) -> Iterator[Doubt]:
    """Yield doubts such as "ambient_air 3.4 °C is below 16.0 (…)" for those of `rows` that are outside `limits`.

    The value and the limit are rounded alike, with more digits where fewer would show two equal numbers.
    `details` are the other values of the reason.
    """
    places = rows.nonzero()[0]
    chosen = values[places]
    span = limits[1] - limits[0]
    usual = max(1, 2 - math.floor(math.log10(span))) if 0 < span < math.inf else 1
    for side, limit, past in (("below", limits[0], chosen < limits[0]), ("above", limits[1], chosen > limits[1])):
        left = places[past]
        for decimals in (usual, usual + 2, usual + 6, None):
            if not len(left):
                break
            exact = np.concatenate((values[left], (limit,)))
            shown = _rounded(exact, decimals)
            distinct = ((shown != shown[-1]) | (np.abs(exact - limit) < 1e-12))[:-1]
            if len(hit := left[distinct]):
                holds, cited = np.zeros(len(values), bool), np.empty(len(values))
                holds[hit], cited[left] = True, shown[:-1]
                yield Doubt(holds, code(side=side, limit=shown.item(-1), **details), cited)
            left = left[~distinct]


def check_range(values: Floats, trained: Bounds, tolerated: Bounds, **details: Value) -> RangeDoubts:
    """Check one quantity that a frame works out for itself against its trained and its tolerated range."""

    def doubts(code: Code, bounds: Bounds) -> tuple[Doubt, ...]:
        return tuple(outside_limits(code, values, bounds.limits[0], ~bounds.holds(values)[0], **details))

    return RangeDoubts(doubts(Code.OUTSIDE_TOLERATED_RANGE, tolerated), doubts(Code.OUTSIDE_TRAINED_RANGE, trained))


def _rounded(values: Floats, decimals: int | None) -> Floats:
    return values if decimals is None else np.where(np.abs(values) < 1e15, values.round(decimals), values) + 0.0
