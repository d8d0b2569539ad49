"""A stored plan compiled for running: its limits, conversions and weights as arrays."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from dryframe.engine.inference.correction.corrector import Corrector
from dryframe.engine.inference.correction.shared_features import SharedFeatures, share_features
from dryframe.engine.models.bounds import NO_LIMITS, Bounds
from dryframe.engine.models.interface import Installation
from dryframe.engine.models.kinds import model_of
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.plan.stored import FramePlan, Plan, material_key
from dryframe.kb.schema import formula
from dryframe.kb.schema.forms import microseconds
from dryframe.kb.schema.frame import ComputedInput, Frame, tolerated
from dryframe.ontology.measure import IDENTITY, Conversion

T = TypeVar("T")

_WILD_WIDTHS = 5  # of its range, outside which a reading is taken for a fault


class Documents(Protocol):
    """Where stored plans and frames come from, by their hashes."""

    def get(self, key: str, form: type[T]) -> T: ...


class RowConversions:
    """One conversion for each row of an array. Rows that need none cost nothing."""

    def __init__(self, conversions: Sequence[Conversion]) -> None:
        self._changes = [(row, conversion) for row, conversion in enumerate(conversions) if conversion != IDENTITY]

    def __call__(self, values: Floats) -> Floats:
        if self._changes:
            values = values.copy()
        for row, conversion in self._changes:
            values[row] = conversion(values[row])
        return values


class CompiledFrame:
    """A frame's model, joined to one dryer's signals and outputs. Limits are in the site's units.

    An outlet is one of the frame's outputs that the dryer has.
    """

    def __init__(self, plan: Plan, bound: FramePlan, frame: Frame, classes: frozenset[str] = frozenset()) -> None:
        """`classes` are those of the material, as far as the frame's computed inputs name them."""
        self.id, self.name, self.bound, self.definition = bound.id, frame.name, bound, frame
        self.outputs, self.symbols = plan.outputs, [variable.symbol for variable in plan.variables]
        self.period, self.lab_interval = plan.period, plan.advice.lab_every if plan.advice else None
        signals = len(plan.signals)

        self.sources = np.array([binding.source for binding in bound.inputs], np.intp)  # among the plan's variables
        self.to_frame = RowConversions([binding.conversion for binding in bound.inputs])
        self.range = Bounds([binding.range for binding in bound.inputs])
        self.tolerated = Bounds([binding.tolerated for binding in bound.inputs])
        # The inputs that other frames estimate, and which of the plan's outputs each of them is.
        self.estimated_inputs = [place for place, binding in enumerate(bound.inputs) if binding.source >= signals]
        self.feeders = [bound.inputs[place].source - signals for place in self.estimated_inputs]

        self.watches = [(watch, Bounds([watch.range])) for watch in bound.watches if watch.range != NO_LIMITS]
        ranged = (*bound.inputs, *(watch for watch, _ in self.watches))
        self._ranged = np.array([term.source for term in ranged], np.intp), Bounds([term.range for term in ranged])
        self.when = formula.parse(frame.applies_to.when) if frame.applies_to.when else None
        named = self.when.names if self.when else ()
        self.conditions = [binding for binding in (*bound.inputs, *bound.watches) if binding.name in named]
        self.computed_limits = [
            (row, term.name, Bounds([term.range]), Bounds([tolerated(term.range, term.tolerated)]))
            for row, term in enumerate(frame.computed)
            if term.range
        ]

        self.outlets = {outlet.output: row for row, outlet in enumerate(bound.outlets)}  # by the plan's output
        positions = [outlet.position for outlet in bound.outlets]
        self.positions = slice(None) if len(positions) == len(frame.outputs) else positions
        self.to_site = RowConversions([outlet.conversion for outlet in bound.outlets])
        self.possible = Bounds([outlet.limits for outlet in bound.outlets], 0)

        installation = Installation(
            plan.gap, tuple(self.estimated_inputs), self._symbols(plan), bound.kelvin_offsets, classes
        )
        self.model = model_of(frame, installation)
        self.remembers = bool(frame.computed) or self.model.stateful  # so it advances whether it is needed or not
        self.shared_features: SharedFeatures | None = None
        self.filter_memory = max((_memory_of(term) for term in frame.computed), default=0)

    @cached_property
    def corrector(self) -> Corrector:
        """Its lab correction and its check for novel inputs."""
        return Corrector(self)

    @cached_property
    def _tame(self) -> Bounds:
        weak = self.corrector.ranges.weak if self.definition.correction else np.zeros(len(self.sources), bool)
        limits = []
        for binding, is_weak in zip(self.bound.inputs, weak, strict=True):
            (low, high), (least, most) = binding.range, binding.tolerated
            margin = _WILD_WIDTHS * (high - low)
            limits.append(NO_LIMITS if is_weak else (min(least, low - margin), max(most, high + margin)))
        return Bounds(limits)

    def any_outside(self, variables: Floats) -> bool:
        """Whether an input or a watched signal is known to be outside its range, on any sample of `variables`."""
        sources, bounds = self._ranged
        return bounds.exceeded(variables.take(sources, axis=0))

    def wild(self, inputs: Floats) -> Mask:
        """Which inputs, in the site's units, are so far out that they must enter no lag and confirm no range."""
        return (inputs < self._tame.low) | (inputs > self._tame.high)

    def interval_in_site_units(self, ends: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """A model's interval for each outlet: low end first, and within what is physically possible."""
        first, second = (self.to_site(end[self.positions]) for end in ends)
        least, most = self.possible.low, self.possible.high
        return np.clip(np.minimum(first, second), least, most), np.clip(np.maximum(first, second), least, most)

    def _symbols(self, plan: Plan) -> tuple[str, ...]:
        """What follows a value of each output in a reason, which cites it in the frame's own unit."""
        symbols = [f"{output.unit} {output.basis or ''}".strip() for output in self.definition.outputs]
        for outlet in self.bound.outlets:
            if outlet.conversion == IDENTITY and outlet.output >= 0:
                symbols[outlet.position] = plan.outputs[outlet.output].symbol
        return tuple(symbols)


def _memory_of(term: ComputedInput) -> int:
    """For how long a reading stays in a computed input, in microseconds. An integral keeps it for the whole batch."""
    lengths = ("100000d",) if term.integral else (term.lag, term.delay, term.difference)
    return sum(microseconds(length) for length in lengths if length)


Rankings = list[list[CompiledFrame]]  # for each of the plan's outputs, its candidate frames, best first


class CompiledPlan:
    """One dryer's plan. Frames are compiled on first use, so those for materials that never come cost nothing."""

    def __init__(self, key: str, documents: Documents, plan: Plan | None = None) -> None:
        """A `plan` that is only being tried stands in for the stored one."""
        self.key, self.stored, self._documents = key, plan or documents.get(key, Plan), documents
        signals = self.stored.signals
        self.variables = self.stored.variables
        self.places = {variable.name: index for index, variable in enumerate(self.variables)}
        self.valid = Bounds([signal.limits for signal in signals])
        self.running = formula.parse(self.stored.running) if self.stored.running else None
        self.checked = [(row, signal) for row, signal in enumerate(signals) if signal.frozen or signal.spike]
        self.from_lab = [(row, signal) for row, signal in enumerate(signals) if signal.lab]
        self.sensed = [row for row, signal in enumerate(signals) if not signal.lab]
        self._frames: dict[tuple[int, frozenset[str]], CompiledFrame] = {}
        self._control_frames: dict[str, list[CompiledFrame]] = {}
        self._candidates: dict[str, tuple[str, Rankings]] = {}

    def frame(self, index: int, classes: Sequence[str] = ()) -> CompiledFrame:
        """The frame at a place among the stored plan's, for a material of these `classes`."""
        bound = self.stored.frames[index]
        frame = self._documents.get(bound.document, Frame)
        named = frozenset(classes).intersection(term.material for term in frame.computed)
        if (index, named) not in self._frames:
            self._frames[index, named] = CompiledFrame(self.stored, bound, frame, named)
        return self._frames[index, named]

    def control_frames(self, material: str) -> list[CompiledFrame]:
        """The frames that size moves for a material, best first."""
        if material not in self._control_frames:
            ranked = self.stored.control.ranked.get(material_key(material), ()) if self.stored.control else ()
            if not ranked:
                return []
            classes = frozenset(self.stored.materials[material_key(material)].classes)
            self._control_frames[material] = [
                CompiledFrame(self.stored, bound, self._documents.get(bound.document, Frame), classes)
                for bound in (self.stored.control_frames[index] for index in ranked)
            ]
        return self._control_frames[material]

    def candidates(self, material: str) -> tuple[str, Rankings | None]:
        """The material's proper name and its rankings, which are None if it is unknown."""
        if material not in self._candidates:
            if (known := self.stored.materials.get(material_key(material))) is None:
                return material, None
            frames = [self.frame(index, known.classes) for index in known.ranked]
            share_features(frames)
            outputs = range(len(self.stored.outputs))
            rankings = [[frame for frame in frames if output in frame.outlets] for output in outputs]
            self._candidates[material] = known.name, rankings
        return self._candidates[material]

    @cached_property
    def shadow(self) -> "CompiledPlan | None":
        """The plan that promoting the frames in shadow would bring."""
        return CompiledPlan(self.stored.shadow.plan, self._documents) if self.stored.shadow else None

    @cached_property
    def measures(self) -> dict[str, str]:
        """The unit and basis of each variable, as the state records them."""
        return {variable.name: variable.unit_and_basis for variable in self.variables}
