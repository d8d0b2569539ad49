"""Trains the control frame that stands beside a continuous dryer's soft sensors.

It is linear, so that its weights are its gains, and fed the setpoints and disturbances alone, each through a dead
time and a lag. A closed loop's history seldom supports more than that.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from dryframe.engine.training.control.identification import GainTerm, Identification, IdentifiedResponse, filtered_input
from dryframe.engine.training.dataset import Dataset, build_dataset
from dryframe.engine.training.frame_parts import rounded
from dryframe.engine.training.interface import FitResult, Progress, SoftSensor, TrainingTask
from dryframe.kb.plan.stored import ControlPlan
from dryframe.kb.schema.control import MoveSizing, pinned
from dryframe.kb.schema.forms import Pair, duration
from dryframe.kb.schema.frame import ComputedInput, Frame, Input, Layer, Output

_INTERVAL_ERRORS = 2.0  # standard errors to the ends of a gain's interval


def fit_control_frame(task: TrainingTask, progress: Progress, sensors: Sequence[SoftSensor], name: str) -> FitResult:
    """Identify one control frame from the soft sensors. The notes say which gains the data determine.

    There is none for batches, or where the site does not say what can be moved.
    """
    plan, result = task.plan.stored, FitResult()
    if (control := plan.control) is None or task.history.has_named_batches():
        return result
    affected = {variable for setpoint in control.setpoints for variable in setpoint.effects}
    affected.update(plan.advice.temperature if plan.advice else ())
    responses: list[IdentifiedResponse] = []
    source = None
    for number, (sensor_data, sensor) in enumerate(sensors):
        progress(number, len(sensors))
        if sensor_data.output.name not in affected:
            continue
        # Every setpoint is needed here, whatever inputs the soft sensor was given.
        dataset = build_dataset(task.history, replace(sensor_data.options, inputs=()), sensor_data.output)
        identification = Identification(dataset, control)
        if response := identification.of_output(sensor):
            responses.append(response)
            if source is None:
                source = SoftSensor(dataset, sensor)
                signals = [signal for signal in plan.signals if signal.name in affected]
                responses += filter(None, map(identification.of_signal, signals))
    if source is None:
        result.notes.append(
            "There is no control frame: it takes a setpoint that moves, and more lab results beside it."
        )
    else:
        result.add_frame(_write_frame(responses, source, control, name), source.dataset.samples)
        result.notes += _gain_notes(responses, control)
    return result


def _write_frame(responses: list[IdentifiedResponse], source: SoftSensor, control: ControlPlan, name: str) -> Frame:
    inputs: dict[str, Input] = {}
    computed: dict[str, ComputedInput] = {}
    weights: dict[str, list[float]] = {}
    for column, response in enumerate(responses):
        for term in response.terms:
            term_name = term.signal.name
            inputs.setdefault(term_name, _input(source.dataset, control, term))
            if not term.signal.lab:  # by the time of its report, a lab result has done all that it will
                filtered = filtered_input(term.signal, term.dynamics)
                term_name = filtered.name
                computed[term_name] = filtered
            weights.setdefault(term_name, [0.0] * len(responses))[column] = rounded(term.slope, 5)
    biases = tuple(rounded(response.offset) for response in responses)
    dryer = source.dataset.history.plan.dryer
    return Frame(
        format=1,
        name=name,
        description=f"Sizes moves. Trained on {responses[0].results} lab results from {dryer}.",
        applies_to=source.frame.applies_to,
        inputs=tuple(inputs.values()),
        computed=tuple(computed.values()),
        feed=tuple(weights),
        layers=(Layer(activation="linear", weights=tuple(map(tuple, weights.values())), biases=biases),),
        outputs=tuple(Output(**response.variable.measure()) for response in responses),
        control=MoveSizing(
            wait=duration(sum(responses[0].terms[0].dynamics)),
            margin={response.variable.name: rounded(response.margin, 3) for response in responses},
            gains={response.variable.name: _gain_intervals(response) for response in responses},
        ),
    )


def _input(dataset: Dataset, control: ControlPlan, term: GainTerm) -> Input:
    """Declare an input. A setpoint's range is where it stood for long enough to show in the product."""
    signal = term.signal
    stats = dataset.signals.get(dataset.history.plan.signals.index(signal))
    low, high = stats.range if stats and signal.name in control.disturbances else term.span
    low, high = np.clip([low, high], *dataset.options.ranges.get(signal.name, (low, high))).tolist()
    span = rounded(low, 4), rounded(high, 4)
    return Input(**signal.measure(), range=span if span[0] < span[1] else (low, high))


def _gain_intervals(response: IdentifiedResponse) -> dict[str, Pair]:
    intervals = {}
    for term in response.terms:
        margin = _INTERVAL_ERRORS * term.error
        intervals[term.signal.name] = rounded(term.slope - margin, 3), rounded(term.slope + margin, 3)
    return intervals


def _gain_notes(responses: list[IdentifiedResponse], control: ControlPlan) -> Iterator[str]:
    for response, setpoint in product(responses, control.setpoints):
        name = response.variable.name
        if name not in setpoint.effects or (gain := _gain_intervals(response).get(setpoint.name)) is None:
            continue
        if name in setpoint.gains:
            verdict = f"advice uses the step test's {setpoint.gains[name]:g} instead"
        elif not pinned(gain):
            verdict = "that is too uncertain, so advice says only which way to move it, until a step test is made"
        elif gain[0] * setpoint.effects[name] < 0:
            verdict = "that is the wrong way round, so advice says only which way to move it, until a step test is made"
        else:
            verdict = "advice can say how far to move it"
        step = next(term.signal.symbol for term in response.terms if term.signal.name == setpoint.name)
        form = f"+z.{max(0, 1 - math.floor(math.log10(max(map(abs, gain)) or 1)))}f"  # two digits of the larger end
        rise, change = f"1 {step}".strip(), f"{gain[0]:{form}} to {gain[1]:{form}} {response.variable.symbol}".strip()
        yield f"In this history, {rise} more {setpoint.name} changes {name} by {change}: {verdict}."
