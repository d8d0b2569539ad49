"""Dead times: what a trace was a while ago, on the straight line between the two samples around that time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dryframe.kb.entries import Floats, Times

_MANY = 128  # samples from which a copy a tap is quicker than one look-up for all


class Taps:
    """Rows of a matrix of traces, each read with its own delay, given as (row, delay in µs)."""

    def __init__(self, taps: Sequence[tuple[int, int]]) -> None:
        self.taps = taps
        self.rows = np.array([row for row, _ in taps], np.intp)[:, None]
        delays, self.delay_of = np.unique(np.array([delay for _, delay in taps], np.int64), return_inverse=True)
        self.delays = delays[:, None]

    def read(self, time: Times, traces: Floats, columns: NDArray[np.intp]) -> Floats:
        """`[tap, column]`. A trace is taken to have had its first value for ever."""
        if len(columns) >= _MANY and (shifted := self._shifted(time, traces, columns)) is not None:
            return shifted
        wanted = np.maximum(time[columns] - self.delays, time[0])
        before, after = time.searchsorted(wanted, "right") - 1, time.searchsorted(wanted)
        earlier = time.take(before)
        share = (wanted - earlier) / np.maximum(time.take(after) - earlier, 1)
        if len(columns) < _MANY:
            starts = self.rows * traces.shape[1]  # `take` is several times as quick as an index of rows and columns
            first = traces.take(starts + before.take(self.delay_of, axis=0))
            second = traces.take(starts + after.take(self.delay_of, axis=0))
            between: Floats = first + share.take(self.delay_of, axis=0) * (second - first)
            return between
        out = np.empty((len(self.taps), len(columns)))
        uneven = share.any(axis=1)
        for tap, (row, _), delay in zip(out, self.taps, self.delay_of, strict=True):
            traces[row].take(before[delay], out=tap, mode="clip")
            if uneven[delay]:
                tap += share[delay] * (traces[row].take(after[delay]) - tap)
        return out

    def _shifted(self, time: Times, traces: Floats, columns: NDArray[np.intp]) -> Floats | None:
        """The same for evenly spaced samples, where a dead time is a shift."""
        step, start, count = int(time[1] - time[0]), int(columns[0]), len(columns)
        if start * step < self.delays[-1, 0] or (np.diff(time) != step).any() or (np.diff(columns) != 1).any():
            return None
        out = np.empty((len(self.taps), count))
        for tap, (row, delay) in zip(out, self.taps, strict=True):
            before, rest = divmod(start * step - delay, step)
            tap[:] = traces[row, before : before + count]
            if rest:
                tap += rest / step * (traces[row, before + 1 : before + 1 + count] - tap)
        return out
