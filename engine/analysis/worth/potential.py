"""How much of a product's variation feedback on the estimate could remove, and what that allows.

A move made now acts only after the dryer's response time. So feedback removes just that part of a lab result's
deviation which the estimate had shown that long before. The rest remains: the estimate's own error, upsets that came
since, and all of the deviation while the estimate was not `good`. This is the minimum-variance benchmark of control
loop assessment, with the lab as the truth. Margins are quantiles of the results, so upsets keep their weight.
"""

from typing import NamedTuple

import numpy as np

from dryframe.engine.analysis.evaluation.adequacy import CONSTANT, LAST_RESULT, Baseline, unbeaten
from dryframe.engine.analysis.worth.observations import DELAYS, MIN_RESULTS, Observations, Specification
from dryframe.engine.analysis.worth.resampling import mean_of, quantile_of, range_of, resampled_weights, spread_of
from dryframe.engine.analysis.worth.result import EstimateError, Potential
from dryframe.kb.entries import Floats

TOO_WET = 0.10  # a larger share too wet is a fault to mend, and not a risk to keep
MENDED_RISK = 0.05  # the share too wet to aim for then
LEAST_RISK = 0.01  # the share allowed for a product that is hardly ever too wet
BATCH_REACH = (0.5, 1.0)  # the share of a deviation shown by the estimate that ending the batch by it removes
MOST_LAB_ERROR = 0.8  # of the estimate's error against the lab, which contains the lab's own
DRAWS = 400
_CONFIDENCE = 0.95  # with which the estimate must beat the lab alone


class _Assumptions(NamedTuple):
    """One choice of what the data cannot tell. Each is a share of the way from the most hopeful to the least."""

    controller: float  # how slowly it acts, or for batches how inexactly they are ended
    lab_error: float  # from its most to none: what the lab adds does not scatter the product
    growth: float  # of the scatter with the product's water content, from none to in proportion


class _Outcome(NamedTuple):
    """What one resampling and one set of assumptions give, in wetness."""

    shift: float
    without_estimate: float
    avoided: float
    mended_aim: float


def estimate_error(seen: Observations, rng: np.random.Generator) -> tuple[EstimateError, bool] | None:
    """Score the estimate, and tell whether it clearly beats the lab alone. None if too few results have one."""
    scored = np.isfinite(seen.estimate)
    if scored.sum() < MIN_RESULTS:
        return None
    lab, estimate, last = seen.fenced[scored], seen.estimate[scored].clip(*seen.fence), seen.last_lab[scored]
    last = np.where(np.isnan(last), lab.mean(), last.clip(*seen.fence))

    def baselines(weights: Floats) -> list[Baseline]:
        own, held = (mean_of((lab - guess) ** 2, weights) ** 0.5 for guess in (estimate, last))
        return [Baseline(CONSTANT, spread_of(lab, weights), own), Baseline(LAST_RESULT, held, own)]

    once = np.ones(len(lab))
    best = min(baselines(once), key=lambda baseline: baseline.rmse)
    wins = np.mean([not unbeaten(baselines(weights)) for weights in resampled_weights(lab, once, DRAWS, rng)])
    trusted = mean_of(np.isfinite(seen.trusted), seen.weights)
    error = EstimateError(results=len(lab), estimate=best.frame_rmse, lab_alone=best.rmse, trusted=trusted)
    return error, bool(best.beaten and wins >= _CONFIDENCE)


def potential(
    seen: Observations,
    specification: Specification,
    error: EstimateError,
    lab_error: float | None,
    rng: np.random.Generator,
) -> tuple[Potential, Floats]:
    """Work out what steering by the estimate could do. Also returns the wetness that each result would then have had.

    `lab_error` is the standard deviation of the lab's results on one material, or None if it is unknown.
    """
    most = MOST_LAB_ERROR * error.estimate
    outcomes = []
    for weights in resampled_weights(seen.fenced, seen.weights, DRAWS, rng):
        assumed = _Assumptions(*rng.random(3))
        noise = most * (1 - assumed.lab_error) if lab_error is None else min(lab_error, most)
        outcomes.append(_outcome(seen, specification, weights, assumed, noise))
    shift, without_estimate, avoided, mended_aim = np.array(outcomes).T

    mean = mean_of(seen.fenced, seen.weights)
    too_wet = mean_of(seen.lab > specification.wet, seen.weights) > TOO_WET
    aim = min(mean, float(np.median(mended_aim))) if too_wet else mean + max(float(np.median(shift)), 0.0)
    steered = aim + _steered(seen, seen.weights, 0.5)
    found = Potential(
        aim=specification.wetter * aim,
        spread=spread_of(steered, seen.weights),
        too_wet=mean_of(steered > specification.wet, seen.weights),
        off_spec=mean_of(specification.off_spec(steered), seen.weights),
        shift=None if too_wet else range_of(shift),
        extra_product=None if too_wet else range_of(specification.extra_product(mean, shift.clip(0))),
        avoided=range_of(avoided) if too_wet else None,
        without_estimate=0.0 if too_wet else max(float(np.median(without_estimate)), 0.0),
    )
    return found, steered


def _outcome(
    seen: Observations, specification: Specification, weights: Floats, assumed: _Assumptions, noise: float
) -> _Outcome:
    mean = mean_of(seen.fenced, weights)
    measured = seen.fenced - mean
    today = _without_noise(measured, weights, noise)
    steered = _without_noise(_steered(seen, weights, assumed.controller), weights, noise)
    # What acting better on the lab's results would remove is not owed to the estimate.
    left_by_lab = _without_noise(_unexplained(measured, seen.last_lab.clip(*seen.fence), weights), weights, noise)
    by_lab = today * min(1.0, spread_of(left_by_lab, weights) / (spread_of(today, weights) or 1.0))

    risk = min(max(mean_of(mean + today > specification.wet, weights), LEAST_RISK), TOO_WET)
    lab_margin, margin = (quantile_of(deviations, weights, 1 - risk) for deviations in (by_lab, steered))
    room = specification.wet - mean
    water = max(mean - specification.bone_dry, abs(margin), 1e-9)
    shift = (min(lab_margin, max(room, 0.0)) - margin) / (1 + assumed.growth * max(margin, 0.0) / water)

    aim = min(mean, specification.wet - quantile_of(steered, weights, 1 - MENDED_RISK))
    off_by_lab, off = (mean_of(specification.off_spec(aim + deviations), weights) for deviations in (by_lab, steered))
    return _Outcome(shift, room - lab_margin, off_by_lab - off, aim)


def _steered(seen: Observations, weights: Floats, controller: float) -> Floats:
    """The results' deviations from their mean, less what a controller would have removed."""
    deviations = seen.fenced - mean_of(seen.fenced, weights)
    if seen.batches:
        reach = BATCH_REACH[1] - controller * (BATCH_REACH[1] - BATCH_REACH[0])
        return _unexplained(deviations, seen.trusted.clip(*seen.fence), weights, reach)
    return _unexplained(deviations, seen.earlier[int(controller * len(DELAYS))].clip(*seen.fence), weights)


def _unexplained(deviations: Floats, known: Floats, weights: Floats, reach: float = 1.0) -> Floats:
    """Take from the deviations the share `reach` of their regression on `known`, where that has a value."""
    has_value = np.isfinite(known)
    if not weights @ has_value:
        return deviations
    known = np.where(has_value, known - mean_of(known[has_value], weights[has_value]), 0.0)
    slope = max(mean_of(known * deviations, weights), 0.0) / (mean_of(known**2, weights) or 1.0)
    return deviations - reach * slope * known


def _without_noise(deviations: Floats, weights: Floats, noise: float) -> Floats:
    """Narrow measured deviations to the spread that they have without the lab's own error, by at most half."""
    kept: float = max(1 - (noise / (spread_of(deviations, weights) or 1.0)) ** 2, 0.25) ** 0.5
    return deviations * kept
