"""The advice stage of `step`. In a live run it turns advice into notices, which become advisories.

It is pure, and its results do not depend on the cut into blocks, so `verify` recomputes every move that was advised.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference.advice.memory import AdviceState, OperatingPoint
from dryframe.engine.inference.advice.result import Advice, SetpointMove
from dryframe.engine.inference.advice.schedule import advise_batch
from dryframe.engine.inference.advice.setpoints import advise
from dryframe.engine.inference.advice.situation import Situation, runs_in_batches
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.estimation import Estimation
from dryframe.engine.inference.outcome import HIGH, LOW, VALUE
from dryframe.engine.inference.state import State
from dryframe.kb.advisory import Action, Evidence, Severity
from dryframe.kb.entries import Block, Floats, Mask, Notice, NoticeEnd, Times
from dryframe.kb.plan.stored import material_key
from dryframe.kb.records import GOOD, QUALITIES

MOVE, INFEASIBLE = "move.", "infeasible"  # the notices' names; the first is followed by a setpoint's
REVIEWS_A_WAIT = 4  # while no move is acting

Notices = list[Notice | NoticeEnd]


def parts(plan: CompiledPlan, state: State, block: Block) -> list[Block]:
    """Cut a block after each sample at which a batch may be reviewed, since that needs the frames' states there."""
    control = plan.stored.control
    if not (state.live and control and control.wait) or len(block) == 1:
        return [block]
    ends = sorted({*(np.flatnonzero(_review_rows(control.wait, state.time, block.time)) + 1).tolist(), len(block)})
    return [block.cut(start, stop) for start, stop in pairwise([0, *ends])]


def on_segment(plan: CompiledPlan, engine_state: State, estimation: Estimation) -> tuple[AdviceState, Notices]:
    """Advise on a segment, and return the stage's new state and its notices.

    `engine_state` is that after the segment.
    """
    segment, state = estimation.observed.segment, engine_state.advice
    notices: Notices = []
    if plan.stored.control is None and not state.plan:
        return state, notices
    if state.plan != plan.key or segment.restarted:
        state = _end_notices(state, segment.time.item(0), notices)
    if plan.stored.control is None:
        return AdviceState(), notices
    adviser = _SegmentAdviser(plan, engine_state, estimation)
    state = replace(state, plan=plan.key, filters=adviser.filters, last=adviser.operating_point(len(segment.time) - 1))
    if engine_state.live and (wait := _live_wait(plan, segment.material)):
        if runs_in_batches(plan, segment.material, segment.batch):
            adviser.reviews = _review_rows(wait, segment.previous, segment.time) & bool(plan.stored.control.wait)
        row = 0
        while (later := adviser.needs_review(state)[row:].nonzero()[0]).size:
            row += later.item(0)
            state = _review(adviser, state, row, wait, notices)
            row += 1
    return state, notices


def may_advise(plan: CompiledPlan, state: State, time: int, material: str | None, batch: str | None) -> bool:
    """Foresee whether a live run's next samples, which end at `time` with these labels, will have advice worked out.

    The server schedules its work by this, so a wrong guess changes no result.
    """
    control, material = plan.stored.control, material or state.material or plan.stored.material
    if not control or time < state.advice.due or not (wait := _live_wait(plan, material)):
        return False
    if not runs_in_batches(plan, material, batch or state.batch):
        return True
    return bool(control.wait and _review_rows(wait, state.time, np.array([time]))[0])


def _review_rows(wait: int, before: int | None, time: Times) -> Mask:
    """Mark the first sample of each half wait, by the clock."""
    halves = np.append(before or 0, time) // max(wait // 2, 1)
    firsts: Mask = halves[1:] != halves[:-1]
    return firsts


@lru_cache(maxsize=1024)
def _live_wait(compiled: CompiledPlan, name: str) -> int | None:
    """Return the wait after a move in µs, or None where no live advice is given.

    Advice gives way to rules that size moves, so that no setpoint is moved twice.
    """
    plan, material = compiled.stored, material_key(name)
    if not (plan.control and plan.advice and (wait := plan.control.advised.get(material))):
        return None
    actions = (plan.advice.rules[index].action for index in plan.materials[material].rules)
    sized = {action.setpoint for action in actions if action and action.size}
    return None if any(setpoint.name in sized for setpoint in plan.control.setpoints) else wait


class _SegmentAdviser:
    """A segment, with its control frames' lags and dead times brought up to date."""

    def __init__(self, plan: CompiledPlan, state: State, estimation: Estimation) -> None:
        segment, self.values = estimation.observed.segment, estimation.observed.readings.values
        self.plan, self.state, self.segment, self.outcomes = plan, state, segment, estimation.outcomes
        self.reviews: Mask | None = None  # of a batch: the samples at which it may be advised
        self.filters, self._computed = {}, dict[str, Floats]()
        rows = None if state.live else np.array([len(segment.time) - 1])
        for frame in plan.control_frames(segment.material):
            if computer := frame.model.computer:
                inputs = frame.model.clamp(frame.to_frame(self.values.take(frame.sources, axis=0)))
                timing = segment.batch_start, segment.restarted, segment.new_batch
                self.filters[frame.id], self._computed[frame.id] = computer.advance(
                    state.advice.filters.get(frame.id), segment.time, inputs, *timing, rows
                )

    def operating_point(self, row: int) -> OperatingPoint:
        """Return the dryer at one sample. An estimate that is not good counts as missing."""
        values, doubt, faults = self.values[:, row].copy(), {}, {}
        for index, outcome in self.outcomes.items():
            name, numbers = self.plan.stored.outputs[index].name, outcome.numbers[:, row].tolist()
            quality = outcome.grades[outcome.grade[row]].quality
            if quality != GOOD:
                values[self.plan.places[name]] = np.nan
                faults[name] = f"{name} is {QUALITIES[quality]} ({outcome.reason(row)})"
            elif numbers[HIGH] >= numbers[LOW]:
                doubt[name] = numbers[VALUE] - numbers[LOW], numbers[HIGH] - numbers[VALUE]
        from_end = row - len(self.segment.time)
        computed = {key: terms[:, from_end].copy() for key, terms in self._computed.items()}
        return OperatingPoint(
            material=self.segment.material, values=values, doubt=doubt, faults=faults, computed=computed
        )

    def advice(self, row: int) -> Advice:
        """Work out the advice at one sample."""
        situation = Situation(self.plan, self.operating_point(row))
        return advise(situation) if self.reviews is None else advise_batch(situation, self.state)

    def due(self, state: AdviceState) -> Mask:
        """Mark the samples at which new advice may be given."""
        due = self.segment.time >= state.due
        return due if self.reviews is None else due & self.reviews

    def needs_review(self, state: AdviceState) -> Mask:
        """Mark the samples at which advice may be given or withdrawn."""
        rows = self.due(state)
        if state.open_notices:
            rows |= self.doubtful()
            for name in state.open_notices:
                rows |= self.followed(state, name)
        return rows

    def doubtful(self) -> Mask:
        """Where an estimate that has limits is not good."""
        limits, outputs = (
            self.plan.stored.materials[material_key(self.segment.material)].limits,
            self.plan.stored.outputs,
        )
        poor = [outcome.quality != GOOD for index, outcome in self.outcomes.items() if outputs[index].name in limits]
        doubtful: Mask = np.logical_or.reduce([np.zeros(len(self.segment.time), bool), *poor])
        return doubtful

    def followed(self, state: AdviceState, notice: str) -> Mask:
        """Where a setpoint has gone half of the way that was advised."""
        if (move := state.open_notices[notice]) is None:
            return np.zeros(len(self.segment.time), bool)
        reading = self.values[self.plan.places[notice.removeprefix(MOVE)]]
        followed: Mask = (reading - move[0]) / (move[1] - move[0]) >= 0.5
        return followed


def _review(adviser: _SegmentAdviser, state: AdviceState, row: int, wait: int, notices: Notices) -> AdviceState:
    """Withdraw and give advice at one sample.

    A move that has been made is withdrawn, so that it is not made twice, and its wait starts again from then.
    """
    time = adviser.segment.time.item(row)
    if made := [name for name in state.open_notices if adviser.followed(state, name)[row]]:
        state = replace(_end_notices(state, time, notices, made), due=time + wait)
    if not adviser.due(state)[row]:
        return _end_notices(state, time, notices) if adviser.doubtful()[row] else state
    advice = adviser.advice(row)
    fresh = {MOVE + move.setpoint: move for move in advice.moves}
    open_notices = {name: None if move.to is None else (move.now, move.to) for name, move in fresh.items()}
    if advice.verdict == "infeasible":
        open_notices[INFEASIBLE] = None
        notices.append(Notice(time=time, name=INFEASIBLE, severity="medium", message=advice.message))
    _end_notices(state, time, notices, [name for name in state.open_notices if name not in open_notices])
    notices += [_notice(advice, name, move, time, time + wait) for name, move in fresh.items()]
    return replace(state, open_notices=open_notices, due=time + (wait if fresh else wait // REVIEWS_A_WAIT))


def _end_notices(state: AdviceState, time: int, notices: Notices, names: list[str] | None = None) -> AdviceState:
    names = list(state.open_notices) if names is None else names
    notices += [NoticeEnd(time=time, name=name) for name in names]
    return replace(state, open_notices={name: move for name, move in state.open_notices.items() if name not in names})


def _notice(advice: Advice, name: str, move: SetpointMove, time: int, expires: int) -> Notice:
    evidence = [Evidence(move.setpoint, move.now, move.unit)]
    severity: Severity = "low"
    for prediction in advice.predictions:
        for when, value in (
            ("", prediction.now),
            (" if left alone", prediction.alone),
            (" after the move", prediction.after),
        ):
            evidence.append(Evidence(prediction.name + when, value, prediction.unit))
        if (prediction.min is not None and prediction.alone < prediction.min) or (
            prediction.max is not None and prediction.alone > prediction.max
        ):
            severity = "medium"
    action = Action(setpoint=move.setpoint, direction=move.direction, size=move.size, unit=move.unit, to=move.to)
    binding = f" Bound by {'; '.join(advice.binding)}." if advice.binding else ""
    message = advice.message + binding + "".join(f" From {frame}." for frame in advice.frames)
    return Notice(
        time=time,
        name=name,
        severity=severity,
        message=message,
        evidence=tuple(evidence),
        action=action,
        expires=expires,
    )
