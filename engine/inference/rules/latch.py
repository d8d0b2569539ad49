"""ISA-18.2's deadband and delays: when a condition that comes and goes becomes a change of state."""

import msgspec
import numpy as np

from dryframe.engine.models.bounds import any_true
from dryframe.kb.entries import Floats, Mask, Times

Signal = Floats | float  # a float stands for every sample of a segment


class Latch(msgspec.Struct, frozen=True, array_like=True):
    """A condition's state after its delays."""

    on: bool = False
    since: int | None = None  # the first sample that pushed toward the other state, if none has pushed back


OFF = Latch()


def ever(truth: Signal) -> bool:
    """Whether a truth signal is true (1) at any sample."""
    return truth == 1.0 if isinstance(truth, float) else any_true(truth == 1.0)


def at(signal: Signal, row: int) -> float:
    """Return a signal's value at one sample."""
    return float(signal if isinstance(signal, float) else signal[row])


def flips(
    time: Times, rise: Signal, fall: Signal, delays: tuple[int, int], latch: Latch, urgent: Signal = 0.0
) -> tuple[list[int], Latch]:
    """Return the rows at which the latch changes state, and the latch after the last row.

    A sample pushes up where `rise` is true, else down where `fall` is. One that does neither, being unknown or inside
    the deadband, changes nothing and stops no timer. The latch follows a push that has lasted its delay (`delays` are
    on and off, in µs), and at once one up that is `urgent`.
    """
    if len(time) == 1:  # a live sample, at a thirtieth of the cost
        if at(rise, 0) == 1.0:
            return _flip_of_one(time.item(), True, 0 if at(urgent, 0) == 1.0 else delays[0], latch)
        if at(fall, 0) == 1.0:
            return _flip_of_one(time.item(), False, delays[1], latch)
        return [], latch
    ups, urgent_rows = _as_mask(rise, time), _as_mask(urgent, time) if ever(urgent) else None
    if not (pushing := ups | (fall == 1.0)).all():
        rows = pushing.nonzero()[0]
        if not len(rows):
            return [], latch
        turning, latch = _flips_of_pushes(
            time[rows], ups[rows], None if urgent_rows is None else urgent_rows[rows], delays, latch
        )
        return rows[turning].tolist(), latch
    turning, latch = _flips_of_pushes(time, ups, urgent_rows, delays, latch)
    return turning.tolist(), latch


def _as_mask(truth: Signal, time: Times) -> Mask:
    return np.full(len(time), truth == 1.0) if isinstance(truth, float) else truth == 1.0


def _flips_of_pushes(
    time: Times, up: Mask, urgent: Mask | None, delays: tuple[int, int], latch: Latch
) -> tuple[Times, Latch]:
    """Do as `flips` does, among samples that each push one way or the other."""
    edges = np.concatenate(((0,), (up[1:] != up[:-1]).nonzero()[0] + 1, (len(up),)))  # of each run of pushes one way
    ways, starts = up[edges[:-1]], time[edges[:-1]]
    if latch.since is not None and ways[0] != latch.on:
        starts[0] = latch.since
    due = starts + np.where(ways, *delays)
    if urgent is not None:
        rows = (urgent & up).nonzero()[0]
        np.minimum.at(due, edges.searchsorted(rows, "right") - 1, time[rows])
    lasted = time[edges[1:] - 1] >= due
    states = np.concatenate(((latch.on,), ways[lasted]))
    on = states.item(-1)
    turning = time.searchsorted(due[lasted][states[1:] != states[:-1]])
    return turning, Latch(on, None if ways[-1] == on else starts.item(-1))


def _flip_of_one(time: int, up: bool, delay: int, latch: Latch) -> tuple[list[int], Latch]:
    if up == latch.on:
        return [], Latch(up)
    since = time if latch.since is None else latch.since
    return ([0], Latch(up)) if time - since >= delay else ([], Latch(latch.on, since))
