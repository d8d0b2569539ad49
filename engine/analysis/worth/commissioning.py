"""Compare a product's lab results before and after a commissioning date, and tell a change from chance."""

import numpy as np
from scipy.special import stdtrit

from dryframe.engine.analysis.worth.observations import (
    MIN_INDEPENDENT_RESULTS,
    MIN_RESULTS,
    Observations,
    Specification,
)
from dryframe.engine.analysis.worth.resampling import correlation_time, mean_of, resampled_weights, spread_of
from dryframe.engine.analysis.worth.result import Change, Commissioning, Range
from dryframe.kb.entries import Floats

_DRAWS = 400
_FALSE_ALARM = 0.01  # of each of the four figures, so that chance passes for a change in under one page in twenty
_RESULTS_A_DEGREE = 3  # independent results for each degree of freedom of a block bootstrap's variance


def has_enough_results(seen: Observations) -> bool:
    """Tell whether there are enough results to judge by, also counting neighbours that are alike as one."""
    return len(seen.lab) >= MIN_RESULTS and len(seen.lab) / correlation_time(seen.fenced) >= MIN_INDEPENDENT_RESULTS


def compare_periods(
    before: Observations, after: Observations, specification: Specification, rng: np.random.Generator
) -> Commissioning:
    """Give each side's figures, and their changes with a range from Student's t on the bootstrap's standard error."""
    was, now = before.summary(specification), after.summary(specification)
    if not (was and now and has_enough_results(before) and has_enough_results(after)):
        return Commissioning(before=was, after=now)
    sizes = _figures(after, specification, after.weights) - _figures(before, specification, before.weights)
    variance, independent = np.zeros(len(sizes)), []
    for side in (before, after):
        draws = resampled_weights(side.fenced, side.weights, _DRAWS, rng)
        independent.append(len(side.lab) / correlation_time(side.fenced))
        # A share that never occurred has no spread in the draws, yet one result more would have changed it.
        least = np.array([0.0, 0.0, 1.0, 1.0]) / len(side.lab) ** 2
        variance += np.maximum(np.var([_figures(side, specification, weights) for weights in draws], axis=0), least)
    usual, rare = stdtrit(min(independent) / _RESULTS_A_DEGREE, [0.95, 1 - _FALSE_ALARM / 2]).tolist()
    wetter, spread, too_wet, off_spec = (
        Change(Range(size - usual * error, size, size + usual * error), abs(size) <= rare * error)
        for size, error in zip(sizes.tolist(), np.sqrt(variance).tolist(), strict=True)
    )
    extra_product, may_be_wetter = None, now.too_wet is not None and too_wet.size.low <= 0
    if not wetter.could_be_chance and (wetter.size.mid < 0 or may_be_wetter):
        shifts = np.array([wetter.size.low, wetter.size.mid, wetter.size.high])
        extra_product = Range(*specification.extra_product(specification.wetter * was.mean, shifts).tolist())
    return Commissioning(
        before=was,
        after=now,
        wetter=wetter,
        spread=spread,
        too_wet=None if now.too_wet is None else too_wet,
        off_spec=None if now.off_spec is None else off_spec,
        extra_product=extra_product,
        avoided=None if off_spec.could_be_chance else off_spec.size * -1,
    )


def _figures(seen: Observations, specification: Specification, weights: Floats) -> Floats:
    shares = (mean_of(marked, weights) for marked in (seen.lab > specification.wet, specification.off_spec(seen.lab)))
    return np.array([mean_of(seen.fenced, weights), spread_of(seen.fenced, weights), *shares])
