"""Whether the dryer is running and has settled. Otherwise a network gives a confident, meaningless number."""

import msgspec
import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.readings import Readings, why_unusable
from dryframe.engine.inference.state import Operation
from dryframe.engine.models.bounds import any_true
from dryframe.engine.models.doubt import Doubt
from dryframe.engine.models.formula import evaluate
from dryframe.kb.entries import Floats, InvalidPeriod, Mask, Times
from dryframe.kb.reasons import Code
from dryframe.kb.schema.forms import duration

_MOST_INVALID = 64  # periods remembered
_NEVER = np.iinfo(np.int64).min // 2


class RunningCheck(msgspec.Struct, frozen=True):
    """The dryer's `running` condition on a segment."""

    truth: Floats | None = None  # 1, 0 or NaN for unknown; None if the dryer has no such condition
    stopped: Mask | None = None  # None for nowhere


class OperatingStatus(msgspec.Struct, frozen=True):
    """On which samples of a segment the dryer's state allows a value, and a good one."""

    active: Mask | None = None  # where a value may be given; None for everywhere
    halts: tuple[Doubt, ...] = ()  # why not, elsewhere
    doubts: tuple[Doubt, ...] = ()  # what makes any frame's value uncertain


_NO_CONDITION, _NORMAL = RunningCheck(), OperatingStatus()


def check_running(plan: CompiledPlan, readings: Readings) -> RunningCheck:
    """Evaluate the `running` condition. This precedes the check for frozen readings, which a stop would set off."""
    if not plan.running:
        return _NO_CONDITION
    values = readings.values[:, 0].tolist() if readings.values.shape[1] == 1 else readings.values  # floats are quicker
    truth = evaluate(plan.running, {name: values[plan.places[name]] for name in plan.running.names})
    truth = truth if isinstance(truth, np.ndarray) and truth.ndim else np.full(readings.values.shape[1], truth)
    return RunningCheck(truth, None if np.count_nonzero(truth) == len(truth) else truth == 0)


def operating_status(
    plan: CompiledPlan, operation: Operation, time: Times, readings: Readings, running: RunningCheck
) -> tuple[Operation, OperatingStatus]:
    """Find the samples that may have no value: stopped, not known to run, settling, or in an invalid period."""
    halts: list[Doubt] = []
    doubts: list[Doubt] = []
    if running.truth is not None:
        if running.stopped is not None:
            halts.append(Doubt(running.stopped, Code.STOPPED()))
        unknown = _unknown(plan, readings, running)
        if unknown is not None:
            halts += _why_unknown(plan, readings, unknown)
        if plan.stored.settle:
            operation, settling, doubts = _settle(plan, operation, time, running.stopped, unknown)
            halts += settling
    for start, end in operation.invalid:
        if start <= time.item(-1) and end >= time.item(0):
            halts.append(Doubt((time >= start) & (time <= end), Code.INVALID_PERIOD()))
    if not halts and not doubts:
        return operation, _NORMAL
    active = ~np.logical_or.reduce([halt.rows for halt in halts]) if halts else None
    return operation, OperatingStatus(active, tuple(halts), tuple(doubts))


def invalidate(operation: Operation, entry: InvalidPeriod) -> Operation:
    """Remember a period that a person has marked invalid."""
    return replace(operation, invalid=(*operation.invalid, (entry.start, entry.end))[-_MOST_INVALID:])


def _unknown(plan: CompiledPlan, readings: Readings, running: RunningCheck) -> Mask | None:
    """Where it is unknown whether the dryer runs, now that frozen readings and spikes are out; None for nowhere."""
    truth = running.truth if readings.faults is None else check_running(plan, readings).truth
    assert truth is not None
    unknown = np.isnan(truth)
    if running.stopped is not None:
        unknown &= ~running.stopped
    return unknown if any_true(unknown) else None


def _why_unknown(plan: CompiledPlan, readings: Readings, unknown: Mask) -> list[Doubt]:
    assert plan.running
    causes = [
        doubt._replace(reason=doubt.reason.hiding_running())
        for name in sorted(plan.running.names)
        for doubt in why_unusable(plan, readings, plan.places[name], unknown)
    ]
    return [*causes, Doubt(unknown, Code.RUNNING_UNKNOWN())]


def _settle(
    plan: CompiledPlan, operation: Operation, time: Times, stopped: Mask | None, unknown: Mask | None
) -> tuple[Operation, list[Doubt], list[Doubt]]:
    """After a start there is no value for a while. After a silence, which may hide a start, it is uncertain.

    Returns the new memory, then the doubts that withhold the value, then those that make it uncertain.
    """
    settle, gap, first = plan.stored.settle, plan.stored.gap, time.item(0)
    seen = _NEVER if operation.seen is None else operation.seen
    steady = operation.since is not None and first - seen <= gap and first - operation.since >= settle
    if steady and unknown is None and stopped is None:
        return replace(operation, seen=time.item(-1)), [], []
    rows = np.arange(len(time)) if unknown is None else np.flatnonzero(~unknown)
    if not len(rows):
        return operation, [], []

    known_time = time[rows]
    runs = np.ones(len(rows), bool) if stopped is None else ~stopped[rows]
    after_stop = np.concatenate([[operation.seen is not None and operation.since is None], ~runs[:-1]])
    begins = after_stop | (np.diff(known_time, prepend=seen) > gap)
    latest = np.maximum.accumulate(np.where(begins, np.arange(len(rows)), -1))
    since = np.where(latest < 0, operation.since or 0, known_time[latest])
    witnessed = np.where(latest < 0, operation.witnessed, after_stop[latest])

    def unsettled(among: Mask, code: Code) -> list[Doubt]:
        holds = np.zeros(len(time), bool)
        holds[rows] = runs & among & (known_time - since < settle)
        return [Doubt(holds, code(duration=duration(settle)))] if holds.any() else []

    remembered = replace(
        operation, seen=known_time.item(-1), since=since.item(-1) if runs[-1] else None, witnessed=witnessed.item(-1)
    )
    return remembered, unsettled(witnessed, Code.SETTLING), unsettled(~witnessed, Code.MAYBE_SETTLING)
