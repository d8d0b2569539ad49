"""When a frame is adequate: its error is below that of every baseline that needs no model.

`evaluate`, the scoring of a shadow and every kind of training use this one rule. A caller chooses the results to score
and may ask for more evidence on top, but never accepts a frame that the rule fails.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dryframe.kb.entries import Floats
from dryframe.kb.registry.knowledge import Verdict

MIN_RESULTS = 5
CONSTANT = "a constant"
MATERIAL_MEANS = "each material's mean"  # the constant, where the results are of several materials
LAST_RESULT = "holding the last lab result"
FIRST_RESULT = "holding the first result"  # of a batch, for a recurrent frame
_TIE = 1e-9  # relative: a frame that only repeats a baseline must not win by rounding


class Baseline(NamedTuple):
    """The RMSE of a predictor that needs no model, and the frame's RMSE on the same lab results, in one unit."""

    name: str  # completes "it does no better than …"
    rmse: float
    frame_rmse: float

    @property
    def beaten(self) -> bool:
        """Whether the frame's error is the lower. A tie or a NaN is not a win."""
        return bool(self.frame_rmse < self.rmse * (1 - _TIE))


def means_by(values: Floats, group: NDArray[np.generic]) -> Floats:
    """Give each row of `values` the mean of its group. No frame that only knows the groups can do better."""
    means = np.empty(values.shape)
    for label in np.unique(group):
        own = values[group == label]
        means[group == label] = own[0] + (own - own[0]).mean(axis=0)  # exact where the values are all equal
    return means


def constant_name(materials: int) -> str:
    """Name the constant baseline of results from so many materials."""
    return MATERIAL_MEANS if materials > 1 else CONSTANT


def unbeaten(baselines: Iterable[Baseline]) -> list[Baseline]:
    """Return the baselines that the frame does not beat, in the order given."""
    return [baseline for baseline in baselines if not baseline.beaten]


def verdict(results: int, baselines: Sequence[Baseline]) -> Verdict:
    """Judge one output, which was scored on so many lab `results`.

    It is undecided on fewer than `MIN_RESULTS`, or if the results are all equal, so that a constant has no error.
    """
    all_equal = any(baseline.name in (CONSTANT, MATERIAL_MEANS) and baseline.rmse == 0 for baseline in baselines)
    if results < MIN_RESULTS or all_equal or not baselines:
        return "undecided"
    return "inadequate" if unbeaten(baselines) else "adequate"


def overall_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Judge several outputs together. One inadequate output fails them all; an undecided one does not count."""
    given = set(verdicts)
    if "inadequate" in given:
        return "inadequate"
    return "adequate" if "adequate" in given else "undecided"
