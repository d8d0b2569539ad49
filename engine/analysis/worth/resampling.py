"""Weighted statistics of a time series, and their uncertainty by the circular block bootstrap."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from dryframe.engine.analysis.worth.result import Range
from dryframe.kb.entries import Floats, Mask

_BLOCK_MEMORIES = 3  # a block's length, in correlation times
_MIN_BLOCKS = 6


def mean_of(values: Floats | Mask, weights: Floats) -> float:
    """Return the weighted mean."""
    return float(values @ weights / weights.sum())


def spread_of(values: Floats, weights: Floats) -> float:
    """Return the weighted standard deviation."""
    return float(np.sqrt(mean_of((values - mean_of(values, weights)) ** 2, weights)))


def quantile_of(values: Floats, weights: Floats, level: float) -> float:
    """Return the lowest value at or below which the share `level` of the weight lies."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def correlation_time(values: Floats) -> float:
    """Return how many successive values tell as much of the mean as one independent value. It is at least 1.

    It is the sum of the autocorrelations, as far as Geyer's initial positive sequence goes.
    """
    count = len(values)
    if count < 4 or not np.ptp(values):
        return 1.0
    covariance = np.fft.irfft(np.abs(np.fft.rfft(values - values.mean(), 2 * count)) ** 2)[: count // 2 * 2]
    pairs = covariance.reshape(-1, 2).sum(axis=1) / covariance[0]
    return max(1.0, float(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1))


def resampled_weights(values: Floats, weights: Floats, draws: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield for each draw the `weights` times how often each value was drawn. Neighbours are drawn together."""
    count = len(values)
    length = max(count ** (1 / 3), _BLOCK_MEMORIES * correlation_time(values))
    length = max(1, min(round(length), count // _MIN_BLOCKS))
    for starts in rng.integers(count, size=(draws, count // length, 1)):
        yield np.bincount(((starts + np.arange(length)) % count).ravel(), minlength=count) * weights


def range_of(draws: ArrayLike, mid: float | None = None) -> Range:
    """Return the range that holds 90 % of the draws, about `mid` or else their median."""
    low, median, high = np.quantile(np.asarray(draws, float), [0.05, 0.5, 0.95]).tolist()
    return Range(low, median, high) if mid is None else Range(min(low, mid), mid, max(high, mid))
