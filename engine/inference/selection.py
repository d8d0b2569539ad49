"""Which candidate gives each sample's value. Candidates are numbered from 0, the best-ranked; −1 is none."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dryframe.engine.models.bounds import all_true
from dryframe.kb.entries import Mask

Choice = NDArray[np.intp]


def established(in_range: Mask, before: int, switch_after: int) -> tuple[Mask, int]:
    """Where a frame has been in range for `switch_after` samples in a row, and its streak after the last, up to that.

    `before` is its streak before the first sample.
    """
    if before >= switch_after and all_true(in_range):
        return in_range, switch_after
    places = np.arange(1, len(in_range) + 1)
    streak = places - np.maximum.accumulate(np.where(in_range, -before, places))
    return streak >= switch_after, min(streak.item(-1), switch_after)


def first(masks: Sequence[Mask], otherwise: Choice) -> Choice:
    """For each sample, the number of the first mask that holds, written over `otherwise`."""
    for index in reversed(range(len(masks))):
        otherwise[masks[index]] = index
    return otherwise


def choose(in_range: Sequence[Mask], near: Sequence[Mask], established: Sequence[Mask] | None, previous: int) -> Choice:
    """Choose the best-ranked candidate in range, failing that the best-ranked near.

    With `established` (in range for `switch_after` samples in a row), the frame that gave the previous value
    stays while it is in range and no better-ranked one is established.
    """
    chosen = first(in_range, first(near, np.full(len(near[0]), -1, np.intp)))
    if established is None:
        return chosen
    gains = np.flatnonzero((chosen >= 0) & (chosen < np.concatenate([[previous], chosen[:-1]])))
    releases: dict[int, Choice] = {}
    end = -1
    for row in gains.tolist():
        if row > end:
            holder = chosen.item(row - 1) if row else previous
            if holder not in releases:
                released = np.logical_or.reduce([~in_range[holder], *established[:holder]])
                releases[holder] = np.flatnonzero(np.append(released, True))
            end = releases[holder].item(releases[holder].searchsorted(row))
            chosen[row:end] = holder
    return chosen
