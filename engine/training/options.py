"""The choices that an engineer may fix. With none of them, `train` decides everything from the data."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

import msgspec

from dryframe.engine.times import instant
from dryframe.kb.plan.stored import Plan, material_key
from dryframe.kb.schema.forms import Duration, Form, Name, Pair, plain
from dryframe.ontology.refusal import Refused, choices
from dryframe.ontology.vocabulary import Vocabulary

_DATA_OPTIONS = {"outputs", "inputs", "without", "start", "end", "exclude", "material"}
_RECURRENT_OPTIONS = _DATA_OPTIONS | {"kind", "applies_to", "name", "fallbacks", "ranges"}


class TrainingOptions(Form, frozen=True, kw_only=True):
    """The options of `train`, which a frame's evidence stores. A time without an offset is on the site's clock."""

    outputs: tuple[str, ...] = ()  # by default, each that has lab results
    inputs: tuple[str, ...] = ()  # by default, each signal that is fit to be one
    without: tuple[str, ...] = ()
    delays: dict[str, Duration] = msgspec.field(default_factory=dict)  # dead times, by signal
    effects: dict[str, Literal["raises", "lowers"]] = msgspec.field(default_factory=dict)  # on the output, by signal
    start: datetime | None = None
    end: datetime | None = None
    exclude: tuple[tuple[datetime, datetime], ...] = ()
    material: str | None = None  # learn from its samples alone
    applies_to: Name | None = None  # a class of dryers; by default the frames are bound to this dryer
    name: Name | None = None
    lab_every: Duration | None = None  # in service, where that differs from the history
    fallbacks: bool = True
    seed: int = 0
    control: bool = True  # also make a control frame, where the site says what can be moved
    recipe: Literal["drum", "corn", "radial"] | None = None  # one of the papers' own, instead of the search
    ranges: dict[str, Pair] = msgspec.field(default_factory=dict)  # by signal: the most that its range may cover

    def allows_input(self, signal: str) -> bool:
        """Tell whether a signal may be an input."""
        return signal not in self.without and (signal in self.inputs or not self.inputs)


class RecurrentOptions(TrainingOptions, frozen=True, kw_only=True):
    """The options of `train --recurrent`. Those that only apply to static frames are refused."""

    kind: Literal["pure", "hybrid", "textbook"] | None = None  # by default validation chooses

    def __post_init__(self) -> None:
        if self.recipe:
            raise Refused("a recurrent frame takes no recipe: choose its kind instead")
        if meaningless := plain(self).keys() - _RECURRENT_OPTIONS:
            raise Refused(f"the option {min(meaningless)} has no meaning for a recurrent frame: leave it out")


def check_options(plan: Plan, options: TrainingOptions, vocabulary: Vocabulary) -> None:
    """Refuse options that contradict each other, or that name something which the dryer does not have."""
    if options.recipe and (options.delays or options.effects):
        raise Refused("The papers' recipes are static and unconstrained: leave out the delays and the directions.")
    outputs = [output.name for output in plan.outputs]
    named_signals = (*options.inputs, *options.without, *options.delays, *options.effects, *options.ranges)
    _check_names(plan, "signal", named_signals, [signal.name for signal in plan.signals])
    _check_names(plan, "output", options.outputs, outputs)
    if options.material and material_key(options.material) not in plan.materials:
        raise Refused(f"The material {options.material} is unknown: {choices(options.material, vocabulary.materials)}")
    if options.applies_to and options.applies_to not in (classes := vocabulary.dryers[plan.type]):
        raise Refused(f"{plan.dryer} is no {options.applies_to}: {choices(options.applies_to, classes)}")
    if options.effects and len(options.outputs or outputs) > 1:
        raise Refused("A direction of effect holds for one output: say which (`--output`).")
    for start, end in options.exclude:
        if instant(start, plan.timezone) >= instant(end, plan.timezone):
            raise Refused(f"The period to exclude from {start} ends before it begins: give its start first.")


def _check_names(plan: Plan, kind: str, names: Iterable[str], known: Sequence[str]) -> None:
    if unknown := set(names).difference(known):
        name = min(unknown)
        raise Refused(f"{plan.dryer} has no {kind} called {name}: {choices(name, known)}")
