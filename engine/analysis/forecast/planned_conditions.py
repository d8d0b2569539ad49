"""Turn planned conditions into samples, and make the plan under which the engine may run on them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dryframe.engine.analysis.forecast.origin import Origin, check_possible
from dryframe.engine.analysis.forecast.request import PlannedChange
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.variable_roles import is_response
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant
from dryframe.kb.entries import Block, SampleLabels
from dryframe.kb.plan.stored import Plan, by_name_or_tag, material_key
from dryframe.kb.schema.forms import duration, microseconds
from dryframe.ontology.refusal import Refused, choices

Schedule = dict[str, dict[int, float]]  # by signal, then by the time since the start
MOST_SAMPLES = 50_000
_USUAL_SAMPLES = 2000


class ForecastPlan(NamedTuple):
    """A dryer's plan, reduced to the frames that can run on planned conditions."""

    plan: CompiledPlan
    frames: list[CompiledFrame]  # those that may serve
    states: list[str]  # the outputs that have a recurrent frame, and so need a value to start from
    held: dict[str, float]  # their inputs that keep the last reading, at least at first
    left_out: dict[str, str]  # by output: why no frame may serve


def schedule(plan: CompiledPlan, changes: Iterable[PlannedChange], start: int) -> Schedule:
    """Check the planned changes, and order each signal's by their time since `start`, in µs."""
    signals = by_name_or_tag(plan.stored.signals)
    timed = [(_offset(change, plan.stored.timezone, start), change.signals) for change in changes]
    planned: Schedule = {}
    for offset, values in sorted(timed, key=lambda change: change[0]):
        for name, value in values.items():
            if name not in signals:
                raise Refused(f"{plan.stored.dryer} has no signal called {name}: {choices(name, signals)}")
            check_possible(signals[name], value)
            planned.setdefault(signals[name].name, {})[max(offset, 0)] = value
    return planned


def forecast_plan(store: Store, plan: CompiledPlan, origin: Origin, planned: Schedule) -> ForecastPlan:
    """Keep the frames whose inputs are known ahead. Where an output has a recurrent frame, only those serve it."""
    material = origin.state.material or plan.stored.material
    frames: dict[str, CompiledFrame] = {}
    states, left_out = [], {}
    for output, ranked in zip(
        plan.stored.outputs, plan.candidates(material)[1] or [[]] * len(plan.stored.outputs), strict=True
    ):
        ranked = [frame for frame in ranked if frame.model.stateful] or ranked
        states += [output.name] if ranked and ranked[0].model.stateful else []
        obstacles = [_obstacle(plan, frame, origin, planned) for frame in ranked]
        frames |= {frame.id: frame for frame, obstacle in zip(ranked, obstacles, strict=True) if not obstacle}
        if all(obstacles):
            left_out[output.name] = obstacles[0] if ranked else f"no active frame gives it for {material}"
    used = {term.name for frame in frames.values() for term in frame.bound.inputs}
    held = {name: value for name, value in origin.readings.items() if name in used and 0 not in planned.get(name, ())}
    known = {*origin.readings, *(name for name, changes in planned.items() if 0 in changes)}
    planning = _without_sensor_checks(plan, material, set(frames), known)
    return ForecastPlan(
        CompiledPlan(plan.key, store.documents, planning), list(frames.values()), states, held, left_out
    )


def samples(plan: Plan, origin: Origin, planned: Schedule, horizon: int) -> Block:
    """Make the planned samples up to `horizon` µs after the origin.

    A sample each period, or as few periods apart as a long horizon needs, and one at each change.
    """
    apart = plan.period * max(1, min(horizon // (plan.period * _USUAL_SAMPLES), plan.gap // plan.period))
    if horizon > MOST_SAMPLES * apart:
        raise Refused(f"The horizon is over the limit of {MOST_SAMPLES:,} times {duration(apart)}: shorten it.")
    changes = np.array([offset for steps in planned.values() for offset in steps if offset < horizon], np.int64)
    offsets = np.union1d(np.arange(0, horizon, apart), np.append(changes, horizon))
    readings = np.empty((len(plan.signals), len(offsets)))
    for row, signal in enumerate(plan.signals):
        given = planned.get(signal.name, {})
        values = np.array([origin.readings.get(signal.name, np.nan), *given.values()])
        readings[row] = values[np.searchsorted(list(given), offsets, "right")]
    time = np.maximum(origin.time + offsets, (origin.state.time or 0) + 1)
    return Block(time=time, readings=readings, spans=(SampleLabels(0, origin.state.material, origin.state.batch),))


def _offset(change: PlannedChange, zone: str, start: int) -> int:
    return instant(change.time, zone) - start if change.time else microseconds(change.after or "0s")


def _obstacle(plan: CompiledPlan, frame: CompiledFrame, origin: Origin, planned: Schedule) -> str:
    """Why a frame cannot serve, or "".

    A response would move with the plan and with the product, so holding it still would give a wrong curve.
    """
    inputs = [term.name for term in frame.bound.inputs if term.source < len(plan.stored.signals)]
    if moving := ", ".join(name for name in inputs if name not in planned and not _may_be_held(plan, frame, name)):
        other = (
            "train a frame that follows each batch (`train --recurrent`) without them"
            if frame.model.stateful
            else "train a frame that follows each batch (`train --recurrent`), or ask for advice on a continuous dryer"
        )
        return f"{frame.name} needs {moving}, which may follow from the plan and cannot be held: plan them, or {other}"
    if unknown := [name for name in inputs if name not in origin.readings and 0 not in planned.get(name, ())]:
        return f"{frame.name} needs {', '.join(unknown)} from the start, and there is no usable reading: plan a value"
    return ""


def _may_be_held(plan: CompiledPlan, frame: CompiledFrame, signal: str) -> bool:
    if (response := is_response(plan, signal)) is not None:
        return not response
    return frame.definition.recurrence is not None and signal not in frame.definition.recurrence.drifting


def _without_sensor_checks(plan: CompiledPlan, material: str, frames: set[str], known: set[str]) -> Plan:
    """Planned values are rightly flat, and jump. The dryer is taken to run unless the signals say otherwise."""
    stored, key = plan.stored, material_key(material)
    materials = {
        name: replace(
            material_plan, ranked=tuple(index for index in material_plan.ranked if stored.frames[index].id in frames)
        )
        for name, material_plan in stored.materials.items()
        if name == key
    }
    signals = tuple(replace(signal, frozen=None, spike=None, lab=None) for signal in stored.signals)
    running = stored.running if plan.running and plan.running.names <= known else None
    return replace(stored, signals=signals, materials=materials, running=running, settle=0)
