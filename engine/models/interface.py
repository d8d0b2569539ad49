"""The interface that every kind of model implements. All numbers here are in the frame's own units.

A kind is a folder of `engine.models` whose `MODEL` is a subclass of `Model`. The engine checks the inputs' ranges,
converts units, advances computed inputs and selects among frames in the same way for every kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from dryframe.engine.models.bounds import NO_LIMITS, Bounds
from dryframe.engine.models.doubt import Doubt, RangeDoubts
from dryframe.engine.models.features.computed import FeatureComputer
from dryframe.engine.models.network import Scaling
from dryframe.kb.entries import Floats, Mask, Times
from dryframe.kb.schema.frame import Frame

Z90 = 1.6448536269514722  # standard deviations from the middle of a normal 90 % interval to its end


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    """When the samples of one segment were taken, and how the segment begins. Times are in microseconds."""

    time: Times
    batch: str | None
    batch_start: int
    new_batch: bool  # it begins a batch or a material
    restarted: bool  # that, or it follows a long gap: selection and filters start afresh
    previous: int | None  # the time of the sample before it
    declared: int | None = None  # when its batch was started, unless the samples alone tell of that


class OutputResult(msgspec.Struct, frozen=True, array_like=True):
    """A lab result for one of a frame's outputs. Without a value it voids an earlier one. Checkpoints store it."""

    time: int
    output: int  # among the frame's
    reported: int
    value: float | None
    age: int = 0  # of the batch when it was sampled, once a model has worked that out


class SegmentContext(NamedTuple):
    """What a stateful model is told of a segment, besides its inputs. Masks have one value a sample."""

    timing: Timing
    running: Mask  # the dryer is not known to be stopped
    in_range: Mask  # every input is in its trained range
    lost: Mask  # an input is unusable or beyond what the frame tolerates, or the period is marked invalid
    input_deviations: Floats | None  # [estimated input, sample]: standard deviations
    due: Sequence[tuple[int, OutputResult]]  # lab results, each with the sample from which it is known
    known_before: Callable[[int], list[OutputResult]]  # the results that stand just before a sample


class ModelOutput(msgspec.Struct, frozen=True):
    """What a model gives for the samples that it was run on."""

    values: Floats  # [output, sample]
    ends: tuple[Floats, Floats] | None = None  # of the 90 % interval, each like `values`
    state: Any = None  # of a stateful model, after the last sample
    range_doubts: RangeDoubts = RangeDoubts()
    doubts: tuple[Doubt, ...] = ()  # what makes a value uncertain without changing which frame is chosen


class Installation(NamedTuple):
    """What a model needs to know of the dryer that it serves."""

    gap: int = 1  # µs without a sample after which filters restart
    estimated_inputs: tuple[int, ...] = ()  # the places of the inputs that other frames estimate
    symbols: tuple[str, ...] = ()  # of the frame's outputs, for reasons
    kelvin_offsets: dict[str, float] | None = None  # from the plan; without them a model asks the ontology
    classes: frozenset[str] = frozenset()  # that the material belongs to


class Model(ABC):
    """A frame's own arithmetic. Arrays hold a row a quantity and a column a sample.

    Its terms are the frame's inputs, then its computed inputs, then any outputs that it feeds back.
    """

    key: ClassVar[str | None] = None  # the key of a frame that makes it this kind; None for a frame with no such key
    stateful: ClassVar[bool] = False  # it carries a state, so it runs on every sample and takes lab results itself
    step = 0  # of a stateful model, in µs: how far one pass takes its state,
    horizon = 0  # and how far it may be run ahead

    def __init__(self, frame: Frame, installation: Installation) -> None:
        self.frame = frame
        self.scaling = Scaling([term.normalize for term in frame.terms()])
        names = [signal.name for signal in frame.inputs]
        computer = FeatureComputer(names, frame.computed, installation.gap) if frame.computed else None
        self.computer = computer.for_material(installation.classes) if computer else None
        clamps = [signal.clamp for signal in frame.inputs]
        self._clamps = Bounds([clamp or NO_LIMITS for clamp in clamps], 0) if any(clamps) else None

    @abstractmethod
    def outputs(self, terms: Floats) -> Floats:
        """The outputs for given terms. A stateful model gives them one step into a batch."""

    def run(self, terms: Floats, state: Any, context: SegmentContext | None) -> ModelOutput:
        """Estimate a segment from its inputs and computed inputs. Only a stateful model is given a `context`."""
        return ModelOutput(self.outputs(terms))

    def explain(self, state: Any, zone: str) -> Any:
        """What a trace shows of a stateful model's state, with times on the clock of `zone`."""
        return None

    def clamp(self, inputs: Floats) -> Floats:
        """The inputs, each held within its `clamp` if the frame gives it one."""
        return inputs if self._clamps is None else np.minimum(np.maximum(inputs, self._clamps.low), self._clamps.high)

    def steady(self, inputs: Floats) -> Floats:
        """The outputs once the inputs have been constant for long. Outputs that are fed back follow the inputs."""
        given = len(self.frame.inputs)
        inputs, fed_back = self.clamp(inputs[:given]), inputs[given:]
        computed = [self.computer.steady(inputs)] if self.computer else []
        return self.outputs(np.vstack([inputs, *computed, fed_back]))
