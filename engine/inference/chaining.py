"""Uncertainty passed on from a frame to those that take its output as an input."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.outcome import HIGH, LOW, Outcome
from dryframe.engine.inference.quality import ServedValues
from dryframe.engine.models.doubt import Doubt
from dryframe.engine.models.interface import Z90
from dryframe.kb.entries import Floats
from dryframe.kb.reasons import Code
from dryframe.kb.records import UNCERTAIN


def input_deviations(frame: CompiledFrame, outcomes: Mapping[int, Outcome]) -> Floats:
    """The standard deviation of each estimated input, from its interval, as [input, sample] in the frame's unit."""
    widths = []
    for place, feeder in zip(frame.estimated_inputs, frame.feeders, strict=True):
        to_frame, numbers = frame.bound.inputs[place].conversion, outcomes[feeder].numbers
        widths.append(np.abs(to_frame(numbers[HIGH]) - to_frame(numbers[LOW])))
    deviations: Floats = np.array(widths) / (2 * Z90)
    return deviations


def input_doubts(plan: CompiledPlan, frame: CompiledFrame, outcomes: Mapping[int, Outcome]) -> tuple[Doubt, ...]:
    """Doubt a frame wherever an estimate that it takes as an input is uncertain."""
    return tuple(
        Doubt(
            outcomes[feeder].quality == UNCERTAIN,
            Code.INPUT_UNCERTAIN(name=plan.stored.outputs[feeder].name, frame=frame.name),
        )
        for feeder in frame.feeders
    )


def widened(served: ServedValues, output: int, values: Floats, deviations: Floats) -> ServedValues:
    """Make a corrected frame's interval at least as wide as the intervals of its inputs alone would make it.

    `values` holds the segment's variables. The two widths are not added: an interval learned from lab results
    already holds the usual error of the inputs.
    """
    if served.low is None or served.high is None:
        return served
    frame = served.assessed.frame
    outlet, inputs = frame.outlets[output], frame.to_frame(values.take(frame.sources, axis=0))
    squares = np.zeros(len(served.value))
    for place, deviation in zip(frame.estimated_inputs, np.nan_to_num(deviations), strict=True):
        shift = np.zeros(inputs.shape)
        shift[place] = Z90 * deviation
        above, below = (frame.to_site(frame.model.steady(inputs + side * shift)[frame.positions]) for side in (1, -1))
        squares += np.nan_to_num((above[outlet] - below[outlet]) / 2) ** 2
    reach = np.sqrt(squares)
    return replace(
        served,
        low=np.minimum(served.low, np.maximum(served.value - reach, frame.possible.low[outlet])),
        high=np.maximum(served.high, np.minimum(served.value + reach, frame.possible.high[outlet])),
    )
