"""Check a typed lab result for a slip of the finger, before it is entered. Only the person who typed it can decide."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import numpy as np

from dryframe.engine.analysis.evaluation.live_score import estimates_around
from dryframe.engine.analysis.evaluation.series import Series
from dryframe.engine.inference.lab_pairing import UNPAIRED, paired_rows
from dryframe.engine.runs import lab_results
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant
from dryframe.kb.entries import BatchStart
from dryframe.kb.journal.reading import Snapshot
from dryframe.kb.plan.stored import Plan, VariablePlan
from dryframe.kb.schema.forms import microseconds

_HALF_INTERVALS = 3  # from the estimate; about five standard deviations, of which the lab's own error takes some
_FROM_ESTIMATE = 0.25  # of its size, where the estimate has no interval
_FROM_RESULTS = 0.5  # of their size, where there is no estimate
_OLD = timedelta(hours=24)
_INTAKE_AHEAD = microseconds("15min")  # of the start of its batch
_LOOK_BACK = microseconds("7d")


def questions(store: Store, dryer: str, time: datetime, values: Mapping[str, float], now: datetime | None) -> list[str]:
    """Return a sentence for each thing that is implausible about the sample taken at `time`, which has an offset.

    What is impossible is refused instead. Without `now`, as for an amendment, the sampling time is not in question.
    """
    plan = store.plan(dryer).stored
    clock, sampled = instant(now or time, plan.timezone), instant(time, plan.timezone)
    for result in lab_results.results_at(plan, time, values, None, clock):
        lab_results.check(plan, result, clock)
    doubts = [f"The lab sample was taken over a day ago, on {time:%Y-%m-%d}."] if now and now - time > _OLD else []
    with store.reading() as journal:
        for variable in plan.variables:
            if (value := values.get(variable.name)) is None:
                continue
            if (estimate := _estimate_at(journal, plan, variable, sampled)) and not _may_be_intake(
                journal, plan, estimate
            ):
                doubt = _far_from_estimate(variable, value, estimate)
            else:
                run = journal.live_run(dryer) or 0
                earlier = lab_results.standing_results(journal, run, variable.name, sampled - _LOOK_BACK, sampled)
                doubt = _far_from_results(variable, value, np.array([result.value for _, result in earlier]).tolist())
            if doubt:
                doubts.append(f"{f'{variable.name} {value:g} {variable.symbol}'.strip()} is far from {doubt}.")
    return doubts


def _estimate_at(journal: Snapshot, plan: Plan, variable: VariablePlan, sampled: int) -> Series | None:
    """The one row of the sample that the result would belong to, if that has a value."""
    series = estimates_around(journal, plan.dryer, variable, [sampled], plan.gap)
    if series is None:
        return None
    rows = paired_rows(series.time, np.array([sampled]), plan.gap)
    return None if rows[0] == UNPAIRED or np.isnan(series.value[rows[0]]) else series.at(rows)


def _may_be_intake(journal: Snapshot, plan: Plan, estimate: Series) -> bool:
    """Whether a batch was started soon after an estimate, which then says nothing about a sample of the new one."""
    stored = journal.last_entry(journal.live_run(plan.dryer) or 0, "batch")
    start = stored.entry() if stored and plan.runs_batches else None
    return isinstance(start, BatchStart) and 0 <= start.time - estimate.time.item() <= _INTAKE_AHEAD


def _far_from_estimate(variable: VariablePlan, value: float, estimate: Series) -> str | None:
    middle, low, high = estimate.value.item(), estimate.low.item(), estimate.high.item()
    if np.isnan(low + high):
        tolerance, interval = _FROM_ESTIMATE * _size(variable, middle), ""
    else:
        tolerance, interval = _HALF_INTERVALS * (high - low) / 2, f" (90 % interval {low:.4g} to {high:.4g})"
    if abs(value - middle) <= tolerance:
        return None
    return f"the estimate when the lab sample was taken, {f'{middle:.4g} {variable.symbol}'.strip()}{interval}"


def _far_from_results(variable: VariablePlan, value: float, results: list[float]) -> str | None:
    if not results:
        return None
    low, high = min(results), max(results)
    if low - _FROM_RESULTS * _size(variable, low) <= value <= high + _FROM_RESULTS * _size(variable, high):
        return None
    return f"the results of the week before, {low:.4g} to {high:.4g} {variable.symbol}".strip()


def _size(variable: VariablePlan, value: float) -> float:
    """The distance from bone dry, so that 96 % of dry matter is as small as 4 % of water."""
    return abs(value - variable.limits[1]) if variable.wetter < 0 else abs(value)
