"""Advise on setpoints for where a run has got to, or for a state that is described. Nothing is journalled."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
import numpy as np

from dryframe.engine.analysis.forecast import origin, planned_conditions
from dryframe.engine.analysis.forecast.request import ForecastRequest
from dryframe.engine.inference.advice.memory import OperatingPoint
from dryframe.engine.inference.advice.response import ResponseModel
from dryframe.engine.inference.advice.result import Advice, no_advice
from dryframe.engine.inference.advice.schedule import advise_batch
from dryframe.engine.inference.advice.setpoints import advise
from dryframe.engine.inference.advice.situation import Situation, runs_in_batches
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.rules.stage import STALE_PERIODS
from dryframe.engine.inference.step import step
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment
from dryframe.kb.entries import Samples
from dryframe.kb.plan.stored import by_name_or_tag
from dryframe.kb.schema.forms import Duration, Form, Text, checked, duration
from dryframe.ontology.refusal import Refused, choices


class AdviceRequest(Form, frozen=True, kw_only=True):
    """What to advise on: the state in `at`, or else the last sample of a run."""

    at: dict[Text, float] = {}  # noqa: RUF012  # signals and outputs, in the site's units
    material: Text | None = None
    age: Duration | None = None  # of a described batch
    run: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None  # a replay, in place of the live run
    least: Literal["energy", "time"] | None = None

    def __post_init__(self) -> None:
        if self.at and self.run is not None:
            raise Refused("a run has its own state: give either the run or the state")
        if (self.material or self.age) and not self.at:
            raise Refused("a material or an age belongs to a described state: give its readings too")


class AdviceAnswer(msgspec.Struct, frozen=True, kw_only=True):
    """Advice, with the state that it is for."""

    dryer: str
    material: str
    run: int | None  # None for a described state
    time: datetime | None  # of the run's last sample
    advice: Advice


@np.errstate(all="ignore")
def consult(store: Store, dryer: str, data: object, now: int) -> AdviceAnswer:
    """Check `data` as an `AdviceRequest`, and answer it. `now` is in µs since 1970 UTC."""
    request, plan = checked(data, AdviceRequest, "The advice"), store.plan(dryer)
    if plan.stored.control is None:
        raise Refused(f"{dryer} has no setpoints: list them under control in site.yaml (docs/reference/site.md).")
    given = _given(plan, request)
    outputs = {name: value for name, value in given.items() if plan.places[name] >= len(plan.stored.signals)}
    material = request.material or plan.stored.material if given else None
    forecast_request = ForecastRequest(start=outputs, material=material, age=request.age, run=request.run)
    start = origin.origin(store, plan, forecast_request, now)
    if not given and start.run is None:
        raise Refused(f"{dryer} has no live readings: describe a state with --at, or name a replay with --run.")
    material = start.state.material or plan.stored.material
    if start.run is not None:
        advice = _for_a_run(plan, start, request, now)
    elif runs_in_batches(plan, material, None):
        advice = _for_a_batch(store, plan, start, given, request)
    else:
        advice = _for_a_state(plan, material, given)
    time = None if start.run is None else moment(start.time, plan.stored.timezone)
    return AdviceAnswer(dryer=dryer, material=material, run=start.run, time=time, advice=advice)


def _given(plan: CompiledPlan, request: AdviceRequest) -> dict[str, float]:
    variables = by_name_or_tag(plan.variables)
    for name, value in request.at.items():
        if name not in variables:
            raise Refused(f"{plan.stored.dryer} has no signal or output called {name}: {choices(name, variables)}")
        origin.check_possible(variables[name], value)
    return {variables[name].name: value for name, value in request.at.items()}


def _for_a_run(plan: CompiledPlan, start: origin.Origin, request: AdviceRequest, now: int) -> Advice:
    memory = start.state.advice
    if start.live and request.run is None and now - start.time > STALE_PERIODS * plan.stored.period:
        return no_advice(f"the last readings are {duration((now - start.time) // 10**6 * 10**6)} old")
    if memory.last is None or memory.plan != plan.key:
        return no_advice("the knowledge has changed since the last readings: wait for the next, or replay again")
    situation = Situation(plan, memory.last)
    if runs_in_batches(plan, memory.last.material, start.state.batch):
        return advise_batch(situation, start.state, request.least)
    return advise(situation)


def _for_a_state(plan: CompiledPlan, material: str, given: dict[str, float]) -> Advice:
    """The dryer is taken to be at rest. What is not given, the control frame supplies."""
    values = np.array([given.get(variable.name, np.nan) for variable in plan.variables])
    situation = Situation(plan, OperatingPoint(material=material, values=values))
    if name := next((setpoint.name for setpoint in situation.control.setpoints if setpoint.name not in given), None):
        raise Refused(f"The state has no value for the setpoint {name}: add --at {name}=VALUE.")
    response = ResponseModel(situation)
    for name, value in response.at_rest().items():
        values[plan.places[name]] = given.get(name, value)
    if name := next(
        (name for name in situation.limits if situation.is_output(name) and np.isnan(situation[name])), None
    ):
        raise Refused(f"The state has no value for {name}, and {response.why_no_frame}: add --at {name}=VALUE.")
    return advise(situation)


def _for_a_batch(
    store: Store, plan: CompiledPlan, start: origin.Origin, given: dict[str, float], request: AdviceRequest
) -> Advice:
    """One planned sample starts the frames. A setpoint that is not given may begin anywhere."""
    assert plan.stored.control
    free = {setpoint.name: setpoint for setpoint in plan.stored.control.setpoints if setpoint.name not in given}
    usual = {
        name: setpoint.bounds[0] + round(np.ptp(setpoint.bounds) / 2 / setpoint.resolution) * setpoint.resolution
        for name, setpoint in free.items()
    }
    planned = {
        name: {0: value} for name, value in (usual | given).items() if plan.places[name] < len(plan.stored.signals)
    }
    prepared = planned_conditions.forecast_plan(store, plan, start, planned)
    if name := next((name for name in prepared.states if name not in given), None):
        raise Refused(f"The batch has no value for {name} to start from: add --at {name}=VALUE.")
    if why := next((prepared.left_out[name] for name in prepared.states if name in prepared.left_out), None):
        raise Refused(f"{why[:1].upper()}{why[1:]}, with --at.")
    state, _ = step(
        prepared.plan, start.state, Samples(block=planned_conditions.samples(plan.stored, start, planned, 0))
    )
    assert state.advice.last
    return advise_batch(Situation(prepared.plan, state.advice.last), state, request.least, free)
