"""The engine as a pure function. It reads no clock, and gives the same results however samples are cut into blocks."""

import msgspec
import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference import lab, operation, readings, shadow
from dryframe.engine.inference.advice import stage as advice
from dryframe.engine.inference.carry_over import carried_over
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.correction.input_snapshots import with_gap_filled, with_recalled
from dryframe.engine.inference.estimation import Estimation, estimate
from dryframe.engine.inference.observation import observe
from dryframe.engine.inference.outcome import as_estimates
from dryframe.engine.inference.rules import stage as rules
from dryframe.engine.inference.segment import segments
from dryframe.engine.inference.state import State, from_bytes
from dryframe.kb.entries import (
    BatchStart,
    BatchUndo,
    Block,
    Continuation,
    Entry,
    GapFilled,
    InvalidPeriod,
    Lab,
    LabLevelAccepted,
    LabRows,
    PlanChange,
    Samples,
    SensorNote,
)
from dryframe.kb.records import Estimates, Event, Records


class Inference(msgspec.Struct, frozen=True):
    """All that the engine made of one block of samples."""

    estimations: list[Estimation]  # one for each segment
    events: list[Event]


def step(plan: CompiledPlan, state: State, entry: Entry) -> tuple[State, Records]:
    """Advance a run by one entry of its log, and give the new state with the records to journal.

    Samples give estimates and advisories. Other entries, such as lab results, mostly change what later samples give.
    For a `PlanChange`, `plan` is the new plan.
    """
    if isinstance(entry, Continuation):
        return replace(from_bytes(entry.state), rules=state.rules), Records()
    if state.shadow or (state.live and plan.stored.shadow):
        return shadow.beside(_step, plan, state, entry)
    return _step(plan, state, entry)


@np.errstate(all="ignore")
def infer(plan: CompiledPlan, state: State, block: Block, thorough: bool = False) -> tuple[State, Inference]:
    """Run the stages on a block of samples, segment by segment. `thorough` runs every candidate frame."""
    estimations, events = [], []
    for part in advice.parts(plan, state, block):
        for segment in segments(plan, state, part):
            state, observed = observe(plan, state, segment)
            state, estimation = estimate(plan, state, observed, thorough)
            advice_state, notices = advice.on_segment(plan, state, estimation)
            rules_state, advisories = rules.on_segment(plan, state.rules, estimation, notices)
            state = replace(state, rules=rules_state, advice=advice_state)
            estimations.append(estimation)
            events += advisories
    return state, Inference(estimations, events)


def _step(plan: CompiledPlan, state: State, entry: Entry) -> tuple[State, Records]:
    events: tuple[Event, ...] = ()
    match entry:
        case Samples():
            state, inference = infer(plan, state, entry.block)
            parts = [as_estimates(plan, part.observed.segment, part.outcomes) for part in inference.estimations]
            return state, Records(Estimates.join(parts), tuple(inference.events))
        case Lab():
            memory, events = lab.receive(state.lab, entry.results)
            state = replace(state, lab=memory)
        case GapFilled() if entry.recalled:
            state = replace(state, frames=with_gap_filled(state.frames, entry))
        case LabRows():
            events = tuple(map(lab.rows_event, entry.results))
        case PlanChange():
            state = carried_over(plan, state, entry.conversions)
        case _:
            state = _noted(state, entry)
    if isinstance(entry, Lab | InvalidPeriod) and (periods := state.operation.invalid):
        state = replace(state, lab=lab.discard(state.lab, periods, [output.name for output in plan.stored.outputs]))
    if isinstance(entry, Lab | PlanChange) and entry.recalled:
        state = replace(state, frames=with_recalled(plan, state.frames, entry.recalled))
    rules_state, advisories = rules.on_entry(plan, state.rules, entry, state.live)
    return replace(state, rules=rules_state), Records(events=(*events, *advisories))


def _noted(state: State, entry: Entry) -> State:
    """Take in what people note about a dryer. Other entries change nothing here."""
    match entry:
        case LabLevelAccepted():
            state = replace(state, lab=replace(state.lab, accepted=state.lab.accepted | {entry.name: entry.time}))
        case SensorNote():
            return replace(state, sensors=readings.note(state.sensors, entry))
        case InvalidPeriod():
            return replace(state, operation=operation.invalidate(state.operation, entry))
        case BatchStart():
            return replace(state, declared=entry)
        case BatchUndo():
            return _resumed(state, from_bytes(entry.recalled))
    return state


def _resumed(state: State, recalled: State) -> State:
    """Go on with the batch that `recalled` is following. Advisories keep their own history."""
    if recalled.shadow and recalled.shadow.plan == state.plan:
        recalled = recalled.shadow
    frames = {
        name: replace(memory, snapshots=state.frames[name].snapshots | memory.snapshots)
        for name, memory in recalled.frames.items()
        if name in state.frames
    }
    trends = {name: getattr(recalled.rules, name) for name in ("batch_began", "running_since", "materials", "windows")}
    return replace(
        state,
        declared=recalled.declared,
        material=recalled.material,
        batch=recalled.batch,
        batch_start=recalled.batch_start,
        frames=state.frames | frames,
        selection=recalled.selection,
        advice=recalled.advice,
        rules=replace(state.rules, **trends),
    )
