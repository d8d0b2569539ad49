"""Forecast a dryer: run the engine on planned samples, from a copy of its state. Nothing is journalled."""

import math
from collections.abc import Iterator
from datetime import datetime

import msgspec
import numpy as np

from dryframe.engine.analysis.forecast.arrival import Arrival, Trajectory, arrival
from dryframe.engine.analysis.forecast.origin import Origin, origin, output_called
from dryframe.engine.analysis.forecast.planned_conditions import (
    ForecastPlan,
    Schedule,
    forecast_plan,
    samples,
    schedule,
)
from dryframe.engine.analysis.forecast.request import ForecastRequest
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.step import step
from dryframe.engine.runs.run import BLOCK
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment
from dryframe.kb.entries import Block, Floats, Samples
from dryframe.kb.plan.stored import material_key
from dryframe.kb.reasons import worded
from dryframe.kb.records import Estimates
from dryframe.kb.schema.forms import checked, microseconds
from dryframe.ontology.refusal import Refused

_MINUTE = 60e6
_USUAL_PERIODS = 240  # the horizon where no frame is recurrent


class ForecastPoint(msgspec.Struct, frozen=True):
    """One output's forecast at one time."""

    time: datetime
    minutes: float  # from the start
    output: str
    frame: str | None
    value: float | None
    low: float | None
    high: float | None
    quality: str
    reason: str


class Forecast(msgspec.Struct, frozen=True, kw_only=True):
    """A forecast, as `dryframe forecast --json` prints it."""

    dryer: str
    material: str
    batch: str | None
    run: int | None  # the one that it continues; None from a given state
    live: bool
    start: datetime
    timezone: str
    units: dict[str, str]  # the symbol and basis of each output that is forecast
    held: dict[str, float]  # inputs that keep their last reading until the plan changes them
    arrivals: list[Arrival]
    departures: list[ForecastPoint]  # each output's first point that is uncertain, and its first without a value
    notes: list[str]
    points: list[ForecastPoint]  # in order of time, and then of the outputs


def parse_request(data: object) -> ForecastRequest:
    """Check plain data, such as a JSON body, as a request for a forecast."""
    return checked(data, ForecastRequest, "The forecast")


def forecast(store: Store, dryer: str, request: ForecastRequest, now: int) -> Forecast:
    """Forecast each output that some frame can give under the planned conditions. `now` is in µs since 1970 UTC.

    Refuses, with each output's reason, if there is none.
    """
    plan = store.plan(dryer)
    start = origin(store, plan, request, now)
    planned = schedule(plan, request.changes, start.time)
    prepared = forecast_plan(store, plan, start, planned)
    targets = _targets(plan, start, request)
    horizon = microseconds(request.horizon) if request.horizon else _horizon(prepared, planned)
    block = samples(plan.stored, start, planned, horizon)
    trajectories = _courses(prepared, start, block)
    without_value = {
        name: prepared.left_out.get(name) or curve.reason(0) for name, curve in trajectories.items() if curve.is_empty()
    }
    if len(without_value) == len(trajectories):
        raise Refused(_refusal(prepared, start, request, without_value))
    trajectories = {name: trajectory for name, trajectory in trajectories.items() if name not in without_value}
    minutes = np.round((block.time - start.time) / _MINUTE, 7)
    arrivals = [
        arrival(trajectories, name, target, minutes, moment(start.time, plan.stored.timezone))
        for name, target in targets.items()
        if name in trajectories
    ]
    shown = len(minutes) if request.horizon else _rows_to_show(trajectories, arrivals, minutes)
    points = list(_points(trajectories, start, minutes[:shown].tolist(), plan.stored.timezone))
    return Forecast(
        dryer=dryer,
        material=start.state.material or plan.stored.material,
        batch=None if start.run is None else start.state.batch,
        run=start.run,
        live=start.live,
        start=moment(start.time, plan.stored.timezone),
        timezone=plan.stored.timezone,
        units={name: trajectory.unit for name, trajectory in trajectories.items()},
        held=prepared.held,
        arrivals=arrivals,
        departures=_departures(points),
        notes=list(_notes(prepared, start, planned, without_value, now)),
        points=points,
    )


def _targets(plan: CompiledPlan, start: Origin, request: ForecastRequest) -> dict[str, float]:
    """The targets that are asked for or, failing any, the moisture's target or wettest limit for this material."""
    if request.targets:
        return {output_called(plan, name, value).name: value for name, value in request.targets.items()}
    material, targets = plan.stored.materials.get(material_key(start.state.material or "")), {}
    for output in plan.stored.outputs:
        if output.wetter and material and (limit := material.limits.get(output.name)):
            wettest = limit.min if output.wetter < 0 else limit.max
            targets[output.name] = wettest if limit.target is None else limit.target
    return {name: target for name, target in targets.items() if target is not None}


def _horizon(prepared: ForecastPlan, planned: Schedule) -> int:
    last_change = max((max(changes) for changes in planned.values()), default=0)
    lengths = (frame.model.horizon for frame in prepared.frames if frame.model.stateful)
    return max(lengths, default=last_change + _USUAL_PERIODS * prepared.plan.stored.period)


def _courses(prepared: ForecastPlan, start: Origin, block: Block) -> dict[str, Trajectory]:
    state, parts = start.state, []
    for first in range(0, len(block), BLOCK):
        state, records = step(prepared.plan, state, Samples(block=block.cut(first, first + BLOCK)))
        parts.append(records.estimates)
    estimates, outputs = Estimates.join(parts), prepared.plan.stored.outputs
    return {
        output.name: Trajectory.of(output, estimates, slice(index, None, len(outputs)))
        for index, output in enumerate(outputs)
    }


def _refusal(prepared: ForecastPlan, start: Origin, request: ForecastRequest, without_value: dict[str, str]) -> str:
    dryer = prepared.plan.stored.dryer
    lines = [f"{name} cannot be forecast: {reason}." for name, reason in without_value.items()]
    if start.run is None:
        lacking = [name for name in prepared.states if name not in request.start]
        lines += [f"Give the value at the start for {', '.join(lacking)}."] if lacking else []
        lines += [] if request.is_given() else [f"{dryer} has no live readings: give a state, or a replay's run."]
    return "\n".join(lines)


def _notes(
    prepared: ForecastPlan, start: Origin, planned: Schedule, without_value: dict[str, str], now: int
) -> Iterator[str]:
    yield from (f"There is no forecast of {name}: {reason}." for name, reason in without_value.items())
    used = {term.name for frame in prepared.frames for term in (*frame.bound.inputs, *frame.bound.watches)}
    used |= prepared.plan.running.names if prepared.plan.running else set()
    yield from (f"No frame here uses {name}, so planning it changes nothing." for name in planned if name not in used)
    if start.live and now - start.time > prepared.plan.stored.gap:
        yield f"It starts from the last readings, which are {(now - start.time) / _MINUTE:,.0f} min old."


def _rows_to_show(trajectories: dict[str, Trajectory], arrivals: list[Arrival], minutes: Floats) -> int:
    """The rows up to a little after every target is surely reached, or up to where all values have ended."""
    count = max(int(np.flatnonzero(np.isfinite(trajectory.value))[-1]) for trajectory in trajectories.values()) + 2
    ends = [reached.latest if reached.has_interval else reached.minutes for reached in arrivals]
    if ends and all(ends):
        count = min(count, int(np.searchsorted(minutes, 1.1 * max(end for end in ends if end))) + 1)
    return count


def _points(
    trajectories: dict[str, Trajectory], start: Origin, minutes: list[float], zone: str
) -> Iterator[ForecastPoint]:
    numbers = {
        name: np.column_stack([curve.value, curve.low, curve.high, curve.cited]).tolist()
        for name, curve in trajectories.items()
    }
    for row, since in enumerate(minutes):
        time = moment(start.time + round(since * _MINUTE / 1000) * 1000, zone)
        for name, trajectory in trajectories.items():
            value, low, high, cited = (None if math.isnan(number) else number for number in numbers[name][row])
            label = trajectory.labels[row]
            yield ForecastPoint(
                time, since, name, label.frame, value, low, high, label.quality, worded(label.reason, cited)
            )


def _departures(points: list[ForecastPoint]) -> list[ForecastPoint]:
    firsts: dict[tuple[str, str], ForecastPoint] = {}
    for point in points:
        if point.quality != "good":
            firsts.setdefault((point.output, point.quality), point)
    return list(firsts.values())
