"""Say why the estimate does not use a lab result that is on record."""

from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.correction.results import correction_key
from dryframe.engine.inference.state import State
from dryframe.engine.models.interface import OutputResult
from dryframe.engine.models.recurrent.model import RecurrentModel
from dryframe.engine.times import moment
from dryframe.kb.entries import LabResult
from dryframe.kb.plan.stored import SignalPlan
from dryframe.kb.schema.forms import duration


def why_unused(plan: CompiledPlan, state: State, result: LabResult) -> str:
    """Give the reason as a clause, or nothing for a result that is used, has done its work or may yet be used.

    `state` is the dryer's after the result was entered.
    """
    if result.value is None or result.name not in plan.places or state.time is None:
        return ""
    waiting = any((other.name, other.time) == (result.name, result.time) for other in state.lab.pending)
    variable = plan.variables[plan.places[result.name]]
    if isinstance(variable, SignalPlan):
        return _of_input(variable, state, result) if waiting else ""
    if any(start <= result.time <= end for start, end in state.operation.invalid):
        return "it was sampled in a period that is marked invalid"
    started = state.declared.time if state.declared and state.declared.batch == state.batch else state.batch_start
    if not waiting and result.reported < min(started, state.batch_start):
        return ""
    output = plan.places[result.name] - len(plan.stored.signals)
    material, rankings = plan.candidates(state.material or plan.stored.material)
    if not (rankings and rankings[output]):
        return f"no frame gives {result.name} for {material}"
    serving = state.selection.serving.get(result.name)
    frames = [frame for rank, frame in enumerate(rankings[output]) if rank == 0 or frame.id == serving]
    reasons = [_of_frame(plan, state, frame, output, result, waiting) for frame in frames]
    return reasons[0] if all(reasons) else ""


def _of_input(signal: SignalPlan, state: State, result: LabResult) -> str:
    if (held := state.sensors.held.get(signal.name)) and held.time > result.time:
        return "a later lab sample stands"
    if signal.lab and (state.time or 0) - result.time > signal.lab:
        return f"a result holds for only {duration(signal.lab)}"
    return ""


def _of_frame(
    plan: CompiledPlan, state: State, frame: CompiledFrame, output: int, result: LabResult, waiting: bool
) -> str:
    memory = state.frames.get(frame.id)
    if isinstance(frame.model, RecurrentModel):
        if not (memory and (batch := memory.model_state)):
            return ""
        assert result.value is not None
        outlet = frame.bound.outlets[frame.outlets[output]]
        value = outlet.conversion.inverse()(result.value)
        if result.time < batch.opened:
            earliest = moment(batch.opened, plan.stored.timezone)
            return f"it was sampled before this batch, which takes results from {earliest:%Y-%m-%d %H:%M:%S} on"
        if batch.is_discharge(OutputResult(result.time, outlet.position, result.reported, value)):
            return "it looks like the last batch's discharge, sampled before this one was started"
        if waiting and batch.is_forgotten(result.time, frame.model.step):
            return f"it was sampled longer ago than {frame.name} can go back"
        return ""
    if not frame.definition.correction:
        return f"{frame.name} has no lab correction, so the result only scores it"
    correction = memory.corrections.get(correction_key(result.name, state.material or "")) if memory else None
    if waiting or not correction or result.time not in correction.unused:
        return ""
    if correction.suspect and correction.suspect.comparison.time == result.time:
        return "it is far from the estimate, and counts in full only if the next result agrees"
    return f"it was far from the estimate, or {frame.name} had no usable readings when it was sampled"
