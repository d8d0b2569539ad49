"""Splits a history into batches, with readings judged and batches divided exactly as in service."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dryframe.engine.models.bounds import Bounds
from dryframe.engine.models.recurrent import batches, clock
from dryframe.engine.training.history import TrainingHistory
from dryframe.engine.training.recurrent.runs import MeasuredRun
from dryframe.kb.entries import Floats, LabResult, Mask, Times
from dryframe.kb.schema.forms import Pair
from dryframe.kb.schema.frame import tolerated

_MAX_RESULTS = 60  # of a batch; more are thinned evenly


class RecordedBatch(NamedTuple):
    """One batch's samples and lab results."""

    material: str
    previous: int | None  # when the batch before it was last seen
    time: Times
    running: Mask
    values: Floats  # [signal, then output; sample], NaN where unusable or not yet estimated
    results: list[LabResult]  # in order of sampling

    @property
    def length(self) -> int:
        """For how long the dryer ran, in µs."""
        return int(np.diff(self.time) @ self.running[:-1])

    def as_run(self, sources: Sequence[int], states: Sequence[str], step: int, hold: int) -> MeasuredRun | None:
        """Resample the batch in steps of `step` µs, or return None if it has too few results.

        `sources` are the rows of `values` that are conditions. The run starts at the first sampling time with a result
        for all `states`, and ends once readings have been missing for longer than `hold` µs.
        """
        values = self.values[list(sources)]
        missing = np.isnan(values).any(axis=0) | ~self.running
        if missing.all():
            return None
        conditions = clock.held(np.where(self.running, values, np.nan), values[:, np.argmin(missing)])
        drive = np.vstack([conditions, missing, missing])
        paced = clock.advance(clock.started(self.time.item(0), drive[:, 0]), step, hold, self.time, drive, self.running)
        step_means = np.column_stack([paced.completed, paced.so_far[:, -1]])

        by_age: dict[int, Floats] = {}
        times: dict[int, int] = {}
        for result in self.results:
            if result.name in states:
                age = paced.clock.age_at(result.time)
                times[age] = result.time
                by_age.setdefault(age, np.full(len(states), np.nan))[states.index(result.name)] = result.value
        first = next((age for age, results in by_age.items() if not np.isnan(results).any()), None)
        if first is None:
            return None
        ages = [age for age in by_age if age >= first]
        ages = [age for age in ages if step_means[-1, ages[0] // step : age // step].sum() * step <= hold]
        if len(ages) < 2:
            return None
        ages = [ages[round(index)] for index in np.linspace(0, len(ages) - 1, min(len(ages), _MAX_RESULTS))]
        results = np.column_stack([by_age[age] for age in ages])
        measured_again = ~np.isnan(results[:, 1:]).all(axis=1)
        readings = values[:, ~missing & (paced.ages >= ages[0]) & (paced.ages <= ages[-1])]
        if not measured_again.all() or not readings.shape[1]:
            return None
        return MeasuredRun(
            step_means[:-2], np.array(ages) / step, results, readings, np.array([times[age] for age in ages])
        )


def split_into_batches(history: TrainingHistory, requested: Mask, ranges: Mapping[str, Pair]) -> list[RecordedBatch]:
    """List the batches in which the dryer ran, as yet without their results.

    Samples not `requested` count as missing, and so do readings that a frame with these `ranges` would not tolerate.
    """
    limits = [
        tolerated(ranges[signal.name], None) if signal.name in ranges else signal.limits
        for signal in history.plan.signals
    ]
    usable = requested & Bounds(limits).holds(history.readings)
    starts: dict[int, tuple[str, int | None]] = {}  # by first row: the material, and the end of the batch before
    for segment in history.segments:
        running = history.running[segment.start : segment.stop]
        for row in batches.beginnings(segment, running, bool(history.running[max(segment.start - 1, 0)])):
            follows_another = segment.restarted and row == 0 and segment.start > 0
            previous = history.time.item(segment.start - 1) if follows_another else None
            starts[segment.start + row] = segment.material, previous
    recorded = []
    for start, stop in pairwise([*starts, len(history.time)]):
        rows = slice(start, stop)
        if requested[rows].any():
            outputs = np.full((len(history.plan.outputs), stop - start), np.nan)
            values = np.vstack([np.where(usable[:, rows], history.readings[:, rows], np.nan), outputs])
            recorded.append(RecordedBatch(*starts[start], history.time[rows], history.running[rows], values, []))
    return [batch for batch in recorded if batch.length]


def assign_results(recorded: Sequence[RecordedBatch], lab: Sequence[LabResult], step: int) -> list[RecordedBatch]:
    """Give each batch the results that were sampled in it, or up to a step before its first sample."""
    results = sorted(lab, key=lambda result: result.time)
    times = np.array([result.time for result in results], np.int64)
    assigned = []
    for batch in recorded:
        opened = batches.opening(batch.time.item(0), batch.previous, step)
        first, last = times.searchsorted([opened, batch.time.item(-1) + 1])
        assigned.append(batch._replace(results=results[first:last]))
    return assigned
