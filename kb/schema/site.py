"""A site as people write it in `site.yaml`."""

import sys
from importlib import resources
from typing import TYPE_CHECKING, Annotated, ClassVar
from zoneinfo import ZoneInfo

import msgspec

from dryframe.kb.schema.control import Control
from dryframe.kb.schema.forms import Duration, Form, Name, Pair, Text, microseconds
from dryframe.kb.schema.limits import AdviceSettings, StatedLimits
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from dryframe.ontology.vocabulary import Vocabulary

RESERVED = frozenset({"time", "reported", "material", "batch", "lot"})  # columns of a history or lab file


class VariableForm(Form, frozen=True, kw_only=True):
    """An output of a dryer, and the part that a signal has in common with one."""

    rdf_class: ClassVar = "Variable"

    unit: str
    basis: str | None = None
    quantity: str | None = None
    tag: Text | tuple[Text, ...] | None = None  # of several, the first is today's
    description: Text = ""

    def tags(self) -> tuple[str, ...]:
        """Its present tag, and then its former ones."""
        return tuple(filter(None, self.tag if isinstance(self.tag, tuple) else [self.tag]))


class SignalForm(VariableForm, frozen=True, kw_only=True):
    """A sensor of a dryer, or a lab value that frames take as an input, with its checks."""

    rdf_class: ClassVar = "Signal"

    valid: Pair | None = None
    frozen: Duration | None = None  # a reading unchanged for this long is unusable
    spike: Annotated[float, msgspec.Meta(gt=0)] | None = None  # so is one that jumps by more than this
    lab: Duration | None = None  # comes from the lab, and is held from its report for this long

    def __post_init__(self) -> None:
        if self.valid and self.valid[0] >= self.valid[1]:
            raise Refused(f"valid {list(self.valid)} is reversed or empty: write [low, high]")


class DryerForm(Form, frozen=True, kw_only=True):
    """One of the site's dryers, with its signals and outputs."""

    rdf_class: ClassVar = "Dryer"

    type: Name
    material: Name
    period: Duration
    switch_after: Annotated[int, msgspec.Meta(ge=1, le=10**6)] = 1
    gap: Duration | None = None  # a longer silence resets selection and filters
    running: Text | None = None  # a condition on the signals
    settle: Duration | None = None  # from a start until values are given
    advice: AdviceSettings = AdviceSettings()
    control: Control | None = None
    limits: StatedLimits = {}  # its own, ahead of the site's  # noqa: RUF012
    signals: dict[Name, SignalForm]
    outputs: Annotated[dict[Name, VariableForm], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        if not microseconds(self.period):
            raise Refused("period is zero: give the time between two samples")
        if self.gap and microseconds(self.gap) <= microseconds(self.period):
            raise Refused("gap must be longer than period")
        if self.settle and not self.running:
            raise Refused("settle counts from a start: say when the dryer is running")
        names = [name.casefold() for name in (*self.signals, *self.outputs)]
        for name in names:
            if name in RESERVED or names.count(name) > 1:
                raise Refused(f"the name {name} is taken by another column, signal or output: choose another")
        self._check_tags()

    def _check_tags(self) -> None:
        variables = {**self.signals, **self.outputs}
        tags = [tag for variable in variables.values() for tag in variable.tags()]
        for tag in tags:
            if tags.count(tag) > 1:
                raise Refused(f"the tag {tag} is given twice: give each signal its own")
        for name, variable in variables.items():
            for tag in variable.tags():
                if tag != name and tag in variables:  # a reading under that word could be either's
                    raise Refused(f"the tag {tag} of {name} is the name of another signal or output: rename that one")


class SiteForm(Form, frozen=True, kw_only=True):
    """The knowledge in `site.yaml`."""

    timezone: str
    classes: dict[Name, Name | tuple[Name, ...]] = {}  # noqa: RUF012  # each with its parent or parents
    limits: StatedLimits = {}  # noqa: RUF012
    dryers: dict[Name, DryerForm]

    def __post_init__(self) -> None:
        if not _is_zone(self.timezone):
            raise Refused(f"the timezone {self.timezone} is unknown: use a name such as Europe/Tallinn")

    def vocabulary(self) -> "Vocabulary":
        """The dryer types and materials that this site knows. It loads the ontology."""
        from dryframe.ontology.vocabulary import Vocabulary

        used_as_classes = {dryer.type for dryer in self.dryers.values()}
        for parents in self.classes.values():
            used_as_classes.update([parents] if isinstance(parents, str) else parents)
        return Vocabulary(self.classes, other_names=self.dryers.keys() - used_as_classes)


def _is_zone(name: str) -> bool:
    if sys.platform == "win32":  # `ZoneInfo` would find the file of europe/berlin, which is no zone anywhere else
        return name in resources.files("tzdata").joinpath("zones").read_text("ascii").split()
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True
