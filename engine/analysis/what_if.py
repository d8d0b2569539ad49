"""Run one frame on inputs that a person chooses with sliders.

The engine itself runs it, on a made-up dryer that has just the frame's inputs and outputs.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from dryframe.engine.analysis.forecast.arrival import Trajectory
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.range_status import RangeStatus, range_status
from dryframe.engine.inference.state import State
from dryframe.engine.inference.step import step
from dryframe.engine.models.features.computed import BATCH_AGE
from dryframe.engine.models.features.filters import MINUTE
from dryframe.engine.models.kinds import model_of
from dryframe.engine.runs.store import Store
from dryframe.engine.runs.unit_changes import conversion
from dryframe.kb.entries import Block, Floats, Lab, LabResult, PlanChange, SampleLabels, Samples
from dryframe.kb.plan.compiler import ActiveFrame, Planner
from dryframe.kb.plan.stored import VariablePlan
from dryframe.kb.schema.forms import Pair, duration, microseconds
from dryframe.kb.schema.formula import condition_names
from dryframe.kb.schema.frame import Frame, FrameScope, Input, MeasuredVariable, WatchedSignal, tolerated
from dryframe.kb.schema.site import DryerForm, SignalForm, SiteForm, VariableForm
from dryframe.ontology.refusal import Refused, choices
from dryframe.ontology.vocabulary import Vocabulary

T = TypeVar("T")
TIME = "time in the batch"  # no name of a signal has a space
_DRYER, _MATERIAL = "dryer", "Material"
_SWEEP = 61  # points along a slider
_USUAL_STEPS, _MOST_STEPS = 100, 1000
_USUAL_STEP = 10 * MINUTE  # of a frame that follows the batch's age without being recurrent


class Slider(NamedTuple):
    """An input as a scale to move along, in the frame's own unit.

    For a state of a recurrent frame, it is the value at the start of the batch.
    """

    variable: VariablePlan
    range: Pair
    tolerated: Pair
    ends: Pair
    step: float
    value: float = math.nan
    is_state: bool = False

    @property
    def standing(self) -> RangeStatus:
        """Where the value is against the trained and the tolerated range."""
        return range_status(self.value, self.range, self.tolerated)

    def at(self, value: float, exactly: bool = False) -> "Slider":
        """Return the slider moved to `value` or, unless `exactly`, to the step nearest to it, within its ends."""
        value = min(max(value, self.ends[0]), self.ends[1])
        return self._replace(value=value if exactly else float(f"{round(value / self.step) * self.step:.12g}"))


class WhatIf(NamedTuple):
    """A frame's outputs along one slider, before any lab correction."""

    sliders: list[Slider]
    along: Slider  # the one that the courses follow, with the others held
    places: Floats  # on that slider
    courses: list[Trajectory]  # one an output
    row: int  # of the courses, where the sliders stand


def what_if(store: Store, document: str, values: Mapping[str, float], along: str | None) -> WhatIf:
    """Run a stored frame with its sliders at `values`, sweeping the one called `along`.

    `document` is a stored frame's hash. A slider that is not given stands at a usual value.
    """
    runner = _runner(store, document)
    for name, value in values.items():
        if name not in runner.sliders or not math.isfinite(value):
            raise Refused(f"{name} cannot be set to {value:g}: {choices(name, runner.sliders)}")
    sliders = {
        name: slider.at(values.get(name, slider.value), exactly=name != TIME) for name, slider in runner.sliders.items()
    }
    if not sliders:
        raise Refused("This frame has no input to move.")
    moved = sliders.get(TIME) or sliders.get(along or "") or next(iter(sliders.values()))
    if TIME in sliders:
        places: Floats = np.linspace(*moved.ends, round(moved.ends[1] / moved.step) + 1)
    else:
        places = np.union1d(np.linspace(*moved.ends, _SWEEP), [moved.value, *moved.range, *moved.tolerated])
        places = places[(places >= moved.ends[0]) & (places <= moved.ends[1])]
    row = int(np.abs(places - moved.value).argmin())
    return WhatIf(list(sliders.values()), moved, places, runner.run(sliders, moved, places), row)


def in_frame_units(store: Store, document: str, dryer: str, readings: Mapping[str, float]) -> dict[str, float]:
    """Convert to the frame's units those of a dryer's readings and estimates that it has a slider for."""
    sliders, converted = _runner(store, document).sliders, {}
    for theirs in (
        variable for variable in store.plan(dryer).variables if variable.name in readings and variable.name in sliders
    ):
        ours = sliders[theirs.name]
        if (change := conversion(theirs, ours.variable)) and not ours.is_state:
            converted[theirs.name] = float(change(np.float64(readings[theirs.name])))
    return converted


class _FrameRunner:
    """A frame, compiled for a made-up dryer. It is also that plan's store of documents."""

    def __init__(self, frame: Frame) -> None:
        in_condition = condition_names(frame.applies_to.when, frame.name)
        terms: list[Input | WatchedSignal] = [
            *frame.inputs,
            *(term for term in frame.watches if term.name in in_condition),
        ]
        scope = FrameScope(dryer=_DRYER, material=_MATERIAL, when=frame.applies_to.when)
        watches = tuple(term for term in frame.watches if term.name in in_condition)
        self._frame = replace(frame, applies_to=scope, watches=watches, correction=None, control=None)
        period = microseconds(frame.recurrence.step) if frame.recurrence else _USUAL_STEP
        dryer = DryerForm(
            type="Dryer",
            material=_MATERIAL,
            period=duration(period),
            signals={term.name: _declared(SignalForm, term) for term in terms},
            outputs={output.name: _declared(VariableForm, output) for output in frame.outputs},
        )
        planner = Planner(Vocabulary(), SiteForm(timezone="UTC", dryers={_DRYER: dryer}), _DRYER)
        self._plan = planner.plan([ActiveFrame(frame.name, frame.name, 0, self._frame)])
        self._compiled = CompiledPlan(_DRYER, self)
        self.sliders = {
            signal.name: _slider_of(term, signal) for term, signal in zip(terms, self._plan.signals, strict=True)
        }
        for state, output in zip(frame.recurrence.states if frame.recurrence else (), self._plan.outputs, strict=False):
            widest = tolerated(state.range, state.tolerated)
            usual = sum(state.start) / 2 if state.start else state.range[0] + 0.9 * (state.range[1] - state.range[0])
            self.sliders[state.name] = _scaled_slider(output, state.range, widest).at(usual)._replace(is_state=True)
        if steps := _steps(frame, period):
            minutes = VariablePlan(
                name=TIME, unit="min", basis=None, quantity=None, symbol="min", tag=None, limits=(0, 0)
            )
            span = 0.0, steps * period / MINUTE
            self.sliders[TIME] = Slider(minutes, span, span, span, period / MINUTE).at(span[1] / 4)

    def get(self, key: str, form: type[T]) -> T:
        return cast("T", self._frame if form is Frame else self._plan)

    def run(self, sliders: Mapping[str, Slider], moved: Slider, places: Floats) -> list[Trajectory]:
        """Along time it is one batch. Along an input each place is a batch of its own, so that filters are at rest."""
        held = [sliders[signal.name] for signal in self._plan.signals]
        readings = np.array([places if slider is moved else np.full(len(places), slider.value) for slider in held])
        starts = [0] if TIME in sliders else range(len(places))
        block = Block(
            time=np.arange(len(places), dtype=np.int64) * self._plan.period,
            readings=readings.reshape(len(held), len(places)),
            spans=tuple(SampleLabels(row, None, str(row)) for row in starts),
        )
        results = tuple(LabResult(name, 0, 0, slider.value) for name, slider in sliders.items() if slider.is_state)
        state = State()
        for entry in (PlanChange(plan=_DRYER), Lab(results=results), Samples(block=block)):
            state, records = step(self._compiled, state, entry)
        outputs = self._plan.outputs
        return [
            Trajectory.of(output, records.estimates, slice(row, None, len(outputs)))
            for row, output in enumerate(outputs)
        ]


@lru_cache(maxsize=8)
def _runner(store: Store, document: str) -> _FrameRunner:
    return _FrameRunner(store.documents.get(document, Frame))


def _declared(form: type[T], term: MeasuredVariable) -> T:
    return form(unit=term.unit, basis=term.basis, quantity=term.quantity)  # type: ignore[call-arg]


def _steps(frame: Frame, period: int) -> int:
    """How far to follow a batch; 0 for a frame whose values do not depend on its age."""
    if frame.recurrence:
        longest = frame.recurrence.longest
        return min(max(microseconds(longest) // period, 1), _MOST_STEPS) if longest else _USUAL_STEPS
    computer = model_of(frame).computer
    ages = computer and BATCH_AGE in computer.named and BATCH_AGE not in computer.inputs
    return _USUAL_STEPS if ages or any(term.integral for term in frame.computed) else 0


def _slider_of(term: Input | WatchedSignal, variable: VariablePlan) -> Slider:
    """A slider at a usual value. For a watched signal without a range, it spans a part of what is possible."""
    if term.range is None:
        ends = max(variable.limits[0], -100.0), min(variable.limits[1], 1000.0)
        return Slider(variable, variable.limits, variable.limits, ends, (ends[1] - ends[0]) / 1100).at(0)
    if isinstance(term, WatchedSignal):
        return _scaled_slider(variable, term.range, variable.limits).at(sum(term.range) / 2)
    mean = term.normalize.mean if term.normalize else None
    usual = mean if mean is not None and term.range[0] <= mean <= term.range[1] else sum(term.range) / 2
    return _scaled_slider(variable, term.range, tolerated(term.range, term.tolerated)).at(usual)


def _scaled_slider(variable: VariablePlan, trained: Pair, widest: Pair) -> Slider:
    """A slider that reaches a little beyond what is tolerated, unless that is impossible or very far off."""
    span = trained[1] - trained[0] or abs(trained[0]) or 1.0
    size = 10.0 ** (math.floor(math.log10(span)) - 2)
    low = max(max(widest[0], trained[0] - 2.5 * span) - span / 5, min(variable.limits[0], trained[0]))
    high = min(min(widest[1], trained[1] + 2.5 * span) + span / 5, max(variable.limits[1], trained[1]))
    low, high = (float(f"{end * size:.12g}") for end in (math.ceil(low / size), math.floor(high / size)))
    return Slider(variable, trained, widest, (low, high), size)
