"""Judge one product: how it is dried today, whether anything can be claimed for the estimate, and how much."""

import numpy as np
from msgspec.structs import replace

from dryframe.engine.analysis.worth.commissioning import compare_periods, has_enough_results
from dryframe.engine.analysis.worth.observations import Observations, Specification
from dryframe.engine.analysis.worth.potential import DRAWS, estimate_error, potential
from dryframe.engine.analysis.worth.resampling import (
    correlation_time,
    mean_of,
    range_of,
    resampled_weights,
)
from dryframe.engine.analysis.worth.result import Claim, Distribution, EstimateError, Potential, ProductWorth
from dryframe.kb.entries import Floats

_POINTS = 121  # of a distribution's curve


def product_worth(
    material: str,
    seen: Observations,
    specification: Specification,
    *,
    running_share: float = 1.0,
    response_minutes: float | None = None,
    lab_error: float | None = None,
    before: Observations | None = None,
) -> ProductWorth:
    """Judge a product by its lab results and held-out estimates. The same arguments give the same result.

    `response_minutes` is the response time by which `seen.earlier` was taken. `before` holds the results before a
    commissioning date, and `seen` then those after it.
    """
    rng, today = np.random.default_rng(0), seen.summary(specification)
    product = ProductWorth(
        material=material,
        running_share=running_share,
        wet_limit=specification.shown(specification.wet),
        dry_limit=specification.shown(specification.dry),
        target=specification.shown(specification.target),
        claim="few_results",
        today=today,
        response_minutes=None if seen.batches else response_minutes,
        commissioning=compare_periods(before, seen, specification, np.random.default_rng(1)) if before else None,
    )
    if today is None:
        return product
    claim, error, found, steered = _claim(seen, specification, response_minutes, lab_error, rng)
    off_spec, mean = specification.off_spec(seen.lab), specification.wetter * today.mean
    draws = [mean_of(off_spec, weights) for weights in resampled_weights(seen.fenced, seen.weights, DRAWS, rng)]
    return replace(
        product,
        claim=claim,
        off_spec=range_of(draws, today.off_spec) if today.off_spec and has_enough_results(seen) else None,
        below_limit=None if product.wet_limit is None else specification.wet - mean,
        below_target=None if specification.target is None else specification.target - mean,
        independent_results=int(len(seen.lab) / correlation_time(seen.fenced)),
        extreme_results=int((seen.fenced != seen.lab).sum()),
        error=error,
        potential=found,
        distribution=_distribution(specification, seen, steered, before),
    )


def _claim(
    seen: Observations,
    specification: Specification,
    response_minutes: float | None,
    lab_error: float | None,
    rng: np.random.Generator,
) -> tuple[Claim, EstimateError | None, Potential | None, Floats | None]:
    """What can be claimed, with the evidence, and the wetness that the results would have had if anything can."""
    if not np.isfinite(specification.wet):
        return "no_limit", None, None, None
    if not has_enough_results(seen):
        return "few_results", None, None, None
    if (scored := estimate_error(seen, rng)) is None:
        return "no_estimate", None, None, None
    error, is_better = scored
    if not is_better:
        return "no_better", error, None, None
    if not seen.batches and response_minutes is None:
        return "no_response_time", error, None, None
    found, steered = potential(seen, specification, error, lab_error, rng)
    gain = found.shift or found.avoided
    if gain is None or gain.low <= 0:
        return "unproven", error, found, None
    return "wetter" if found.shift else "less_off_spec", error, found, steered


def _distribution(
    specification: Specification, seen: Observations, steered: Floats | None, before: Observations | None
) -> Distribution | None:
    """Smooth the results with a Gaussian kernel, which is wide enough to hide the lab's rounding."""
    if not has_enough_results(seen) or not np.ptp(seen.fenced):
        return None
    earlier = before if before and has_enough_results(before) else None
    shown = np.concatenate([seen.fenced, [] if steered is None else steered, earlier.fenced if earlier else []])
    limits = [limit for limit in (specification.dry, specification.wet) if np.isfinite(limit)]
    ends = [*np.quantile(shown, [0.005, 0.995]), *limits]
    span = np.ptp(ends) or np.ptp(shown)
    grid = np.linspace(max(min(ends) - 0.1 * span, specification.bone_dry), max(ends) + 0.1 * span, _POINTS)
    grid = grid[:: specification.wetter]
    step = 10.0 ** np.round(np.log10(span / 30))
    narrowest = max(0.6 * np.diff(np.unique(seen.fenced)).min(), span / _POINTS)

    def curve(values: Floats, weights: Floats) -> list[float]:
        width = max(0.67 * np.ptp(np.quantile(values, [0.25, 0.75])) * len(values) ** -0.2, narrowest)  # Silverman
        density = [mean_of(np.exp(-(((values - at) / width) ** 2) / 2), weights) for at in grid]
        shares: list[float] = (np.array(density) * step / (width * np.sqrt(2 * np.pi))).round(6).tolist()
        return shares

    return Distribution(
        moisture=(specification.wetter * grid).round(6).tolist(),
        step=float(step),
        today=curve(seen.fenced, seen.weights),
        achievable=None if steered is None else curve(steered, seen.weights),
        before=curve(earlier.fenced, earlier.weights) if earlier else None,
    )
