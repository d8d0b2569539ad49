"""Integrals, lags, dead times and differences of several sources at once, with the memory that they need."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from dryframe.engine.models.bounds import all_true
from dryframe.engine.models.features.dead_time import Taps
from dryframe.engine.models.features.lag import Lags, run_of
from dryframe.kb.entries import Floats, Mask, Times

MINUTE = 60_000_000
_LARGEST = 1e100  # sums and differences of anything less stay finite
_NEVER = -(2**62)


class FilterChain(NamedTuple):
    """What is done to a source, in this order. Times are in µs, and 0 leaves a step out."""

    source: int
    integral: bool
    lag: int
    delay: int
    difference: int


class FilterMemory(msgspec.Struct, frozen=True):
    """What the filters keep of the past. Every number is finite."""

    time: Times  # of the samples that a dead time still needs, and at least of the last one
    past: Floats  # the delayed traces at those times
    seen: Times  # when each source was last usable
    held: Floats  # the last value of each source, then of each integral
    counting: Mask  # the integrals that have begun in this batch
    shortfall: Floats  # of each lag behind what it follows


class Filters:
    """Runs several chains at once, and shares the steps that they have in common.

    Its traces are the sources, then the distinct integrals, then the distinct lags.
    """

    def __init__(self, chains: Sequence[FilterChain], sources: int, gap: int) -> None:
        integrated = sorted({chain.source for chain in chains if chain.integral})
        bases = [sources + integrated.index(chain.source) if chain.integral else chain.source for chain in chains]
        lags = sorted({(chain.lag, base) for chain, base in zip(chains, bases, strict=True) if chain.lag})
        self.gap, self.sources, self.unlagged = gap, sources, sources + len(integrated)
        lag_rows = {lag: row for row, lag in enumerate(lags, self.unlagged)}
        traced = [(lag_rows.get((chain.lag, base), base), chain) for chain, base in zip(chains, bases, strict=True)]
        origins = np.array([*range(sources), *integrated], np.intp)

        self.integrated = origins[sources:]
        self.lags = Lags(lags)
        self.origins = np.concatenate([origins, origins[self.lags.rows]])  # the source of each trace
        self.source_of = np.array([chain.source for chain in chains], np.intp)
        self.differenced = np.flatnonzero([chain.difference for chain in chains])
        earlier = [(row, chain.delay + chain.difference) for row, chain in traced if chain.difference]
        taps = [*((row, chain.delay) for row, chain in traced), *earlier]
        self.taps = Taps(taps)
        self.longest = max(delay for _, delay in taps)
        self.delayed = run_of(np.array(sorted({row for row, delay in taps if delay}), np.intp))

    def advance(
        self, memory: FilterMemory | None, time: Times, values: Floats, batch_start: int, rows: NDArray[np.intp]
    ) -> tuple[FilterMemory, Floats]:
        """`values[source, sample]` through each chain, as `[chain, row]`: NaN where the source is not usable."""
        memory = memory or self._blank(time[0] - 1)
        usable = np.abs(values) < _LARGEST
        if all_true(usable) and all_true(memory.seen >= time.item(0) - self.gap) and self._unbroken(time):
            return self._advance_complete(memory, time, values, time[-1:].repeat(self.sources), None, batch_start, rows)

        latest = np.maximum.accumulate(np.where(usable, np.arange(1, len(time) + 1), 0), axis=1)
        held = np.take_along_axis(np.column_stack([memory.held[: self.sources], values]), latest, axis=1)
        seen = np.column_stack([memory.seen, np.where(latest, time[latest - 1], memory.seen[:, None])])
        returns = usable & (time - seen[:, :-1] > self.gap)
        out = np.empty((len(self.source_of), len(rows)))
        for start, stop in pairwise(sorted({0, *np.flatnonzero(returns.any(axis=0)).tolist(), len(time)})):
            part, wanted = slice(start, stop), slice(*rows.searchsorted([start, stop]))
            memory, out[:, wanted] = self._advance_complete(
                memory, time[part], held[:, part], seen[:, stop], returns[:, start], batch_start, rows[wanted] - start
            )
        out[~usable[:, rows][self.source_of]] = np.nan
        return memory, out

    def restart(self, memory: FilterMemory, new_batch: bool) -> FilterMemory:
        """Lags and dead times begin again at each source's next usable value; in a new batch, integrals do too."""
        counting = np.zeros_like(memory.counting) if new_batch else memory.counting
        return msgspec.structs.replace(memory, seen=np.full(self.sources, _NEVER), counting=counting)

    def _blank(self, time: int) -> FilterMemory:
        return FilterMemory(
            time=np.array([time], np.int64),
            past=np.zeros((len(self.origins[self.delayed]), 1)),
            seen=np.full(self.sources, _NEVER),
            held=np.zeros(self.unlagged),
            counting=np.zeros(len(self.integrated), bool),
            shortfall=np.zeros(len(self.lags.rows)),
        )

    def _unbroken(self, time: Times) -> bool:
        return bool(time.item(-1) - time.item(0) <= self.gap or np.diff(time).max() <= self.gap)

    def _advance_complete(
        self,
        memory: FilterMemory,
        time: Times,
        values: Floats,
        seen: Times,
        fresh: Mask | None,
        batch_start: int,
        rows: NDArray[np.intp],
    ) -> tuple[FilterMemory, Floats]:
        """Samples with no value missing, in which the `fresh` sources begin at the first and none begins later."""
        kept = len(memory.time)
        times = np.concatenate([memory.time, time])
        steps = time - times[kept - 1 : -1]
        traces = np.empty((len(self.origins), len(times)))
        traces[self.delayed, :kept] = memory.past
        traces[: self.unlagged, kept - 1] = memory.held
        traces[: self.sources, kept:] = values
        now, before = traces[: self.unlagged, kept:], traces[: self.unlagged, kept - 1 : -1]

        counting, shortfall = memory.counting, memory.shortfall
        if len(self.integrated):
            areas = (now[self.integrated] + before[self.integrated]) * (steps / (2 * MINUTE))
            areas[:, 0] += memory.held[self.sources :]
            if fresh is not None:
                begun = fresh[self.integrated] & ~counting
                areas[begun, 0] = values[self.integrated[begun], 0] * ((time[0] - batch_start) / MINUTE)
                counting = counting | begun
            areas.cumsum(axis=1, out=now[self.sources :])
        if len(shortfall):
            changes = now - before
            if fresh is not None:
                changes[fresh[self.origins[: self.unlagged]], 0] = 0.0
                shortfall = np.where(fresh[self.origins[self.unlagged :]], 0.0, shortfall)
            shortfall = self.lags.advance(shortfall, steps, now, changes, traces[self.unlagged :, kept:])
        if fresh is not None:
            traces[fresh[self.origins], :kept] = traces[fresh[self.origins], kept, None]

        out = self.taps.read(times, traces, rows + kept)
        if len(self.differenced):
            out[self.differenced] -= out[len(self.source_of) :]
        oldest = max(int(times.searchsorted(time.item(-1) - self.longest, "right")) - 1, 0)
        past = np.array(traces[self.delayed, oldest:])
        return FilterMemory(times[oldest:], past, seen, now[:, -1].copy(), counting, shortfall), out[
            : len(self.source_of)
        ]
