"""Limits on several quantities at once. Arrays hold a row a quantity and a column a sample."""

from collections.abc import Sequence

import numpy as np

from dryframe.engine.models.network import column
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.plan.stored import UNLIMITED
from dryframe.kb.schema.forms import Pair

NO_LIMITS: Pair = (-UNLIMITED, UNLIMITED)
_SLACK = 1e-9  # of the span: a reading on the end of a range stays inside after a change of unit


def all_true(mask: Mask) -> bool:
    """The same as `mask.all()`, at a tenth of its cost for the single sample of a live step."""
    return 0 not in mask.tobytes()


def any_true(mask: Mask) -> bool:
    """The same as `mask.any()`, and as cheap as `all_true`."""
    return 1 in mask.tobytes()


class Bounds:
    """A low and a high limit for each of several quantities, ends included. A NaN is outside."""

    def __init__(self, limits: Sequence[Pair], slack: float = _SLACK) -> None:
        self.limits = limits
        margins = [slack * ((high - low) or abs(low) / 1000) if high - low < UNLIMITED else 0 for low, high in limits]
        self.low = column([max(low - margin, -UNLIMITED) for (low, _), margin in zip(limits, margins, strict=True)])
        self.high = column([min(high + margin, UNLIMITED) for (_, high), margin in zip(limits, margins, strict=True)])

    def holds(self, values: Floats) -> Mask:
        """Whether each value is within its limits, as [quantity, sample]."""
        inside = values >= self.low
        inside &= values <= self.high
        return inside

    def exceeded(self, values: Floats) -> bool:
        """Whether any value is beyond its limits. A NaN is not."""
        return any_true(values < self.low) or any_true(values > self.high)

    def spans_outside(self, values: Floats) -> Floats:
        """How far each value lies outside its limits, in widths of its range: 0 for one inside, and for NaN."""
        spans: Floats = np.fmax(np.maximum(self.low - values, values - self.high) / (self.high - self.low), 0)
        return spans

    def farthest_outside(self, values: Floats) -> Floats:
        """For each sample, the largest of `spans_outside`."""
        farthest: Floats = self.spans_outside(values).max(axis=0, initial=0.0)
        return farthest
