"""Measured runs, and stacks of them that one pass through a law simulates together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dryframe.engine.models.recurrent.law import Law
from dryframe.kb.entries import Floats, Times


class MeasuredRun(NamedTuple):
    """One batch in steps. Its first result has every state, and is the only one that a simulation is given."""

    conditions: Floats  # [condition, step], from the batch's beginning
    ages: Floats  # of the results, in steps
    results: Floats  # [state, result], NaN where a state was not measured
    readings: Floats  # [condition, sample], from the first result to the last
    times: Times = np.empty(0, np.int64)  # at which the results were sampled, in µs since 1970 UTC

    def intervals(self) -> "list[MeasuredRun]":
        """Cut the run from each complete result to the next, for fitting one step ahead."""
        complete = np.flatnonzero(~np.isnan(self.results).any(axis=0))
        return [self._replace(ages=self.ages[[a, b]], results=self.results[:, [a, b]]) for a, b in pairwise(complete)]


class RunStack(NamedTuple):
    """Runs side by side. `run`, `state`, `age` and `value` list all their results after the first."""

    conditions: Floats  # [step since the run's first result, condition, 1, run]
    start_ages: Floats  # [run]: the age at the first result
    start_values: Floats  # [state, run]
    run: Times
    state: Times
    age: Floats
    value: Floats

    @staticmethod
    def of(runs: Sequence[MeasuredRun]) -> "RunStack":
        """Stack runs, extending the shorter ones with their last conditions."""
        steps = max(int(run.ages[-1]) - int(run.ages[0]) for run in runs) + 1
        conditions = [
            run.conditions[:, np.minimum(int(run.ages[0]) + np.arange(steps), run.conditions.shape[1] - 1)].T
            for run in runs
        ]
        measured = [np.nonzero(~np.isnan(run.results[:, 1:])) for run in runs]
        return RunStack(
            np.stack(conditions, axis=-1)[:, :, None],
            np.array([run.ages[0] for run in runs]),
            np.column_stack([run.results[:, 0] for run in runs]),
            np.repeat(np.arange(len(runs)), [len(states) for states, _ in measured]),
            np.concatenate([states for states, _ in measured]),
            np.concatenate([run.ages[1:][results] for run, (_, results) in zip(runs, measured, strict=True)]),
            np.concatenate([run.results[:, 1:][cells] for run, cells in zip(runs, measured, strict=True)]),
        )

    def usual_pace(self, trials: int) -> Floats:
        """Give the `pace` for `simulate` at which no run is faster or slower than the law."""
        return np.zeros((len(self.start_values), trials, len(self.start_ages)))

    def simulate(self, law: Law, pace: Floats, disturbances: Floats | None = None) -> Floats:
        """Predict `[trial, result]`, with the law running on its own output.

        `pace` is `[state, trial, run]`. `disturbances[step, state, trial, 1]` is added as each step begins.
        """
        first_step = np.floor(self.start_ages)
        values = np.broadcast_to(self.start_values[:, None], pace.shape)
        path = np.empty((len(self.conditions), *pace.shape))
        for step, conditions in enumerate(self.conditions):
            path[step] = values = values if disturbances is None else values + disturbances[step]
            if step + 1 < len(path):
                start = first_step + step if step else self.start_ages
                values = law.advance(values, conditions, start, first_step + step + 1, pace)
        steps = (np.floor(self.age) - first_step[self.run]).astype(np.int64)
        before_results = path[steps, :, :, self.run].transpose(1, 2, 0)
        conditions = self.conditions[steps, :, :, self.run].transpose(1, 2, 0)
        start = np.maximum(np.floor(self.age), self.start_ages[self.run])
        reached = law.advance(before_results, conditions, start, self.age, pace[:, :, self.run])
        return reached[self.state, :, np.arange(len(steps))].T
