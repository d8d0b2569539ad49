"""Scores a model as it would have done in service, by running the real lab correction over held-out predictions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri

from dryframe.engine.analysis.evaluation.adequacy import means_by
from dryframe.engine.analysis.evaluation.scores import rms
from dryframe.engine.inference.correction.corrector import DriftFeatures
from dryframe.engine.inference.correction.memory import LabComparison
from dryframe.engine.inference.correction.tracker import CorrectionTracker
from dryframe.engine.training.frame_parts import rounded
from dryframe.engine.training.history import Rows
from dryframe.engine.training.static.regression import Examples
from dryframe.kb.entries import Floats, Times
from dryframe.kb.schema.correction import Correction

_MAX_RESULTS = 1000  # given to the correction, over all passes at one spacing
_MAX_PASSES = 2
_CALIBRATION_SCORES = 39  # these count as so many results in service, until real ones replace them
# Their quantiles, shuffled so that large and small ones leave the service's window evenly.
_LEVELS = (np.arange(_CALIBRATION_SCORES) * 16 % _CALIBRATION_SCORES + 1) / (_CALIBRATION_SCORES + 1)
_NORMAL_SCORES = tuple(ndtri((1 + _LEVELS) / 2).tolist())  # without any, the first results would all be surprising


class Backtest(NamedTuple):
    """Root mean square errors of the normalised output, on results that the correction had not yet been given."""

    corrected: float
    uncorrected: float
    last_lab: float
    constant: float  # each group's own mean
    significance: float  # the z score of the correlation between estimates and results, within the groups
    results: int
    calibration: tuple[float, ...]  # quantiles of |error| / predicted deviation, which start the intervals
    groups: int = 1
    estimates: Floats = np.empty(0)  # of each result, in the first pass that scored it; NaN if none did
    widest_spacing: float = 0.0  # between the results given to the correction in any pass, in µs
    narrowest_spacing: float = 0.0


def run_backtest(examples: Examples, reported: Times, held_out: Floats, correction: Correction) -> Backtest:
    """Correct the `held_out` predictions with results as far apart as in service, each from its report on.

    As in service, each group has a correction of its own, and the last lab result is that of the same group.
    """
    size, usual_error = examples.x.shape[1], rms(examples.y - held_out)
    tracker = CorrectionTracker(replace(correction, scores=_NORMAL_SCORES, cap=None), validated=usual_error)
    features = DriftFeatures(correction, np.zeros(size), np.ones(size))(examples.x.T, held_out)
    parts, spacings = [], []
    for group in np.flatnonzero(np.bincount(examples.group) > 1):
        own = np.flatnonzero(examples.group == group)
        selected = examples.where(own)
        for given in _passes(selected):
            spacings += (np.diff(given[:2]) * selected.usual_gap()).tolist()
            corrections = _corrections(tracker, selected, reported[own], held_out[own], features[:, own], given)
            parts += [(own[rows], own[last], shift, variance) for rows, last, shift, variance in corrections]
    estimates = np.full(len(held_out), np.nan)
    if not parts:
        return Backtest(1.0, 1.0, 1.0, 1.0, 0.0, 0, (), estimates=estimates)
    rows, last, shift, variance = map(np.concatenate, zip(*parts, strict=True))
    values = held_out[rows] + shift
    calibration = _calibration(np.abs(examples.y[rows] - values) / np.sqrt(variance))
    same_batch = examples.batch[last] == examples.batch[rows]  # beating another batch's last result proves nothing
    if same_batch.mean() > 0.5:
        rows, last, values = rows[same_batch], last[same_batch], values[same_batch]
    scored, first = np.unique(rows, return_index=True)
    truth, count, estimates[scored] = examples.y[rows], len(scored), values[first]
    group = examples.group[rows]
    estimated, measured = values - means_by(values, group), truth - means_by(truth, group)
    correlation = np.mean(estimated * measured) / (rms(estimated) * rms(measured) or 1.0)
    return Backtest(
        corrected=rms(truth - values),
        uncorrected=rms(truth - held_out[rows]),
        last_lab=rms(truth - examples.y[last]),
        constant=rms(measured),
        significance=float(correlation * count**0.5),
        results=count,
        calibration=calibration,
        groups=len(np.unique(group)),
        estimates=estimates,
        widest_spacing=max(spacings, default=0.0),
        narrowest_spacing=min(spacings, default=0.0),
    )


def _calibration(ratios: Floats) -> tuple[float, ...]:
    """Summarise the ratios as quantiles."""
    return tuple(rounded(score, 3) for score in np.maximum(np.quantile(ratios, _LEVELS, method="weibull"), 1e-6))


def _passes(examples: Examples) -> Iterator[Rows]:
    """Yield the results that each pass gives to the correction.

    Unless the spacing in service is declared, it may well be wider than in a campaign of sampling.
    """
    count, usual = len(examples.y), examples.usual_gap()
    for widening in (1,) if examples.spacing_declared else (1, 4):
        stride = max(1, min(round(widening * examples.spacing / usual), count // 8))
        passes = min(stride, _MAX_PASSES, max(1, _MAX_RESULTS * stride // count))
        for number in range(passes):
            yield np.arange(number * stride // passes, count, stride)[-_MAX_RESULTS:]


def _corrections(
    tracker: CorrectionTracker, examples: Examples, reported: Times, held_out: Floats, features: Floats, given: Rows
) -> Iterator[tuple[Rows, Rows, Floats, Floats]]:
    """Run one pass. Yields rows, the last result known on each, the correction there, and its variance."""
    track, time, batch = tracker.fresh(), examples.time, examples.batch
    known_from = np.maximum.accumulate(np.maximum(time.searchsorted(reported[given]), given + 1)).tolist()
    for row, (start, end) in zip(given.tolist(), pairwise([*known_from, len(time)]), strict=True):
        seen = LabComparison(
            time.item(row), batch.item(row), features[:, row], held_out.item(row), examples.y.item(row)
        )
        track = tracker.take(track, seen)
        blended = tracker.filters.blend(track.filters)
        for batch_start in dict.fromkeys(batch[start:end].tolist()):
            rows = start + np.flatnonzero(batch[start:end] == batch_start)
            shift, variance = tracker.filters.predict(blended, time[rows], batch_start, features[:, rows])
            yield rows, np.full(len(rows), row), shift, variance
