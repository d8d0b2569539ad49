"""One product's lab results with the estimates that a controller would have had, and what is asked of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dryframe.engine.analysis.worth.resampling import mean_of, spread_of
from dryframe.engine.analysis.worth.result import LabSummary
from dryframe.engine.models.energy import water_removed
from dryframe.kb.entries import Floats, Mask, Times
from dryframe.kb.plan.stored import LimitPlan
from dryframe.ontology.measure import Conversion

MIN_RESULTS = 30
MIN_INDEPENDENT_RESULTS = 10
# How old the estimate is that has acted on the product, in response times. A response time is a dead time and a
# lag. A quick controller makes up for some of the lag, and one that waits for each move to act takes up to two.
DELAYS = (0.75, 1.0, 1.25, 1.5, 2.0)
_LONGEST_INTERVAL = 2.0  # that one result stands for, in usual intervals
_FENCE = 5.0  # times the distance from the median that one result in ten exceeds


class Specification(NamedTuple):
    """A product's limits as wetness: the moisture, negated where the site counts dry matter. An open end is ±inf."""

    wetter: int  # from wetness to the site's numbers, and back
    wet: float
    dry: float
    target: float | None
    to_wet_percent: Conversion  # from the site's numbers

    @staticmethod
    def of(limit: LimitPlan, wetter: int, to_wet_percent: Conversion) -> "Specification":
        """Turn limits in the site's numbers into wetness."""
        low, high = -np.inf if limit.min is None else limit.min, np.inf if limit.max is None else limit.max
        dry, wet = sorted((wetter * low, wetter * high))
        return Specification(wetter, wet, dry, None if limit.target is None else wetter * limit.target, to_wet_percent)

    @property
    def bone_dry(self) -> float:
        """The wetness of a product without water."""
        return self.wetter * self.to_wet_percent.inverse()(0.0)

    def shown(self, wetness: float | None) -> float | None:
        """Give a wetness in the site's numbers, or None if it is an open end."""
        return self.wetter * wetness if wetness is not None and np.isfinite(wetness) else None

    def off_spec(self, wetness: Floats) -> Mask:
        """Mark what is past either limit. A value on a limit passes."""
        return (wetness > self.wet) | (wetness < self.dry)

    def extra_product(self, wetness: float, shift: Floats) -> Floats:
        """Give the tonnes of water that a tonne of product keeps if it leaves wetter by `shift`."""
        today, then = (self.to_wet_percent(self.wetter * level) for level in (wetness, wetness + shift))
        return -water_removed(1.0, today, then)


@dataclass(frozen=True)
class Observations:
    """A product's lab results in order of sampling. Values are wetness, and NaN stands for none.

    No estimate comes from a frame that was fitted to the result beside it.
    """

    time: Times
    lab: Floats
    last_lab: Floats  # the last earlier result that was known
    estimate: Floats  # at the time of sampling, whatever its quality
    trusted: Floats  # the same, where it was `good`
    earlier: Floats  # [delay, result]: the `good` estimate each of `DELAYS` before; unused for batches
    batches: bool = False  # each result is that of one batch at its discharge

    @cached_property
    def weights(self) -> Floats:
        """The time that each result stands for: until the next, so that retests in an upset do not count double."""
        if self.batches or len(self.time) < 2:
            return np.ones(len(self.time))
        intervals = np.diff(self.time).astype(float)
        # Weighted by length, the usual interval is the routine one even if most results are quick retests.
        usual = np.quantile(
            intervals, 0.5, weights=np.minimum(intervals, np.quantile(intervals, 0.9)), method="inverted_cdf"
        )
        weights: Floats = np.append(np.minimum(intervals / usual, _LONGEST_INTERVAL), 1.0)
        return weights

    @cached_property
    def fence(self) -> tuple[float, float]:
        """The wetness beyond which a result is a typo or a rare upset, and would swamp a mean or a spread."""
        middle = float(np.median(self.lab))
        reach = _FENCE * float(np.quantile(np.abs(self.lab - middle), 0.9)) or np.inf
        return middle - reach, middle + reach

    @cached_property
    def fenced(self) -> Floats:
        """The results, with the extreme ones drawn in to the fence."""
        return self.lab.clip(*self.fence)

    def summary(self, specification: Specification) -> LabSummary | None:
        """Sum the lab results up, if there are any."""
        if not len(self.lab):
            return None
        has_wet, has_dry = np.isfinite([specification.wet, specification.dry])
        return LabSummary(
            results=len(self.lab),
            mean=specification.wetter * mean_of(self.fenced, self.weights),
            spread=spread_of(self.fenced, self.weights),
            too_wet=mean_of(self.lab > specification.wet, self.weights) if has_wet else None,
            too_dry=mean_of(self.lab < specification.dry, self.weights) if has_dry else None,
            off_spec=mean_of(specification.off_spec(self.lab), self.weights) if has_wet or has_dry else None,
        )
