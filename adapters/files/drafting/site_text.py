"""A drafted site, and its text with comments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryframe.adapters.files.drafting.columns import DraftVariable
from dryframe.adapters.files.drafting.corrections import Basis, RunningCondition
from dryframe.adapters.files.drafting.new_site import computer_zone, create_site_file
from dryframe.kb.plan.compiler import Planner
from dryframe.kb.plan.stored import Plan
from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.forms import checked
from dryframe.kb.schema.settings import SITE_FILE
from dryframe.kb.schema.site import SiteForm
from dryframe.kb.schema.yaml_text import scalar
from dryframe.ontology.refusal import Refused

_KEY_ORDER = ("unit", "basis", "tag", "valid", "frozen", "lab")
_LAYOUT_REMARKS = {
    "headers": "a file with other headers is read without this layout",
    "times_like": "a file with times of another form shows its own date order and decimal mark",
    "date_order": "for dates such as 03/04/24: dmy, mdy or ymd",
    "decimal": "for numbers such as 1,234",
    "role": "what the columns hold that are no signals",
}


@dataclass(frozen=True, kw_only=True)
class StatedFacts:
    """What a person tells `init`, because the files cannot."""

    dryer: str = "dryer"
    type: str | None = None
    material: str | None = None
    material_is_new: bool = False  # it is no class yet, and becomes one of the site's own
    timezone: str | None = None
    basis: Basis | None = None
    site_classes: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)  # of a site that it is to join


@dataclass
class SiteDraft:
    """A site with one dryer, as `init` will write it."""

    dryer: str
    type: str
    material: str
    timezone: str
    zone_assumed: bool
    site_classes: Mapping[str, str | tuple[str, ...]]  # those that its site already has
    period: str = "30s"
    running: str | None = None
    running_remark: str = ""
    running_condition: RunningCondition | None = None  # the same as `running`, by its sensor's header
    running_share: float | None = None  # of the history
    classes: dict[str, str] = field(default_factory=dict)
    signals: list[DraftVariable] = field(default_factory=list)
    outputs: list[DraftVariable] = field(default_factory=list)
    other_results: list[DraftVariable] = field(default_factory=list)  # other lab results, which could be outputs
    files: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # the layouts of `history` and `lab`
    left_out: list[DraftVariable] = field(default_factory=list)  # of the history's columns
    materials: list[str] = field(default_factory=list)  # that the history names
    samples: int = 0
    results: int = 0
    span: tuple[int, int] = (0, 0)  # the first and last time of the history, in µs since 1970
    lab_span: tuple[int, int] = (0, 0)
    warnings: list[str] = field(default_factory=list)  # on lab results that do not fit the history
    guesses: list[str] = field(default_factory=list)  # for a person to confirm
    notes: list[str] = field(default_factory=list)  # on how the files were read

    @staticmethod
    def start(stated: StatedFacts) -> "SiteDraft":
        """Start a draft without variables."""
        zone = stated.timezone or computer_zone()
        checked({"timezone": zone, "dryers": {}}, SiteForm, "--timezone")
        draft = SiteDraft(
            stated.dryer,
            stated.type or "Dryer",
            stated.material or "Material",
            zone,
            not stated.timezone,
            stated.site_classes,
        )
        if stated.material_is_new:
            draft.classes[draft.material] = "Material"
        if draft.zone_assumed:
            other = "If the plant's clocks keep another, change `timezone` (init takes --timezone)."
            draft.add_guess(f"ASSUMED: the time zone is {zone}, as on this computer. {other}")
        return draft

    @staticmethod
    def example(stated: StatedFacts) -> "SiteDraft":
        """Return a draft with example variables, for a site that has no files yet."""
        draft = SiteDraft.start(stated)
        sensor = {"unit": "degC", "valid": (-40, 200)}
        draft.signals = [
            DraftVariable(
                "", None, None, "inlet_air", keys=sensor | {"tag": "TT-101"}, remarks=["examples: name your own"]
            ),
            DraftVariable("", None, None, "outlet_air", keys=sensor | {"frozen": "30min"}),
        ]
        draft.outputs = [
            DraftVariable("", None, None, "moisture", keys={"unit": "percent", "basis": stated.basis or "wet"})
        ]
        if not stated.basis:
            draft.assume_wet(draft.outputs[0])
        plan_of(draft)
        return draft

    def add_guess(self, guess: str) -> None:
        """Add a guess to those that a person must confirm."""
        self.guesses.append(guess)

    def assume_wet(self, series: DraftVariable) -> None:
        """Record that a moisture was assumed to be on the wet basis."""
        series.basis_assumed = True
        series.remarks.append("basis ASSUMED")
        other = "If the lab reports water over dry matter, write `basis: dry` (init takes --basis)."
        self.add_guess(f"ASSUMED: {series.name} is on the wet basis, water over total mass. {other}")

    def text(self) -> str:
        """Return the text of `site.yaml`, with its comments."""
        return "\n".join(self._lines()) + "\n"

    def _lines(self) -> Iterator[str]:
        yield "# A dryframe site. Edit it freely: the next command records the change."
        if self.samples:
            read = f"{self.samples:,} samples and {self.results:,} lab results"
            yield f"# Drafted from {read}. Confirm what is marked ASSUMED, GUESSED or UNKNOWN."
        zone = "of times written without an offset"
        if self.zone_assumed:
            zone = f"ASSUMED: this computer's; {zone}"
        yield _line(0, f"timezone: {scalar(self.timezone)}", zone)
        yield _line(0, "# database: sqlite:///site.db", "or postgresql://user@host/name, for several servers")
        if self.classes:
            yield _line(0, "classes:", "the history's own materials; each parent is GUESSED")
            yield from (_line(1, line) for line in self.class_lines())
        else:
            yield _line(0, "# classes: {Rye: Grain}", "the site's own dryer types and materials")
        yield "dryers:"
        yield from (f"  {line}" for line in self.dryer_lines())

    def class_lines(self) -> Iterator[str]:
        """Yield the entries that it needs under `classes`, not indented."""
        return (f"{scalar(name)}: {scalar(parent)}" for name, parent in self.classes.items())

    def dryer_lines(self) -> Iterator[str]:
        """Yield its entry under `dryers`, not indented."""
        yield _line(0, f"{scalar(self.dryer)}:")
        yield _line(1, f"type: {scalar(self.type)}", "a class, such as GrainDryer, DrumDryer or FluidizedBedDryer")
        yield _line(1, f"material: {scalar(self.material)}", "a class, such as Corn; a sample's own overrides it")
        yield _line(
            1, f"period: {self.period}", "between samples, as in the history" if self.samples else "between samples"
        )
        if self.running:
            yield _line(1, f"running: {scalar(self.running)}", self.running_remark)
        else:
            yield _line(1, f"# running: {self.signals[0].name} > 40", "no estimate is given while this is false")
        yield _line(1, "# settle: 30min", "nor for this long after a start")
        yield _line(1, "signals:", "`tag` is the name in files and in the PLC")
        yield _line(2, "# A reading outside `valid`, or unchanged for `frozen`, is not used.")
        if self.samples:
            yield _line(2, "# Both are GUESSED, wide of what was seen: put in each sensor's own range.")
        yield from (_line(2, _entry(series), "; ".join(series.remarks)) for series in self.signals)
        yield _line(1, "outputs:", "basis: wet (water / total), dry (water / dry matter) or dry_matter")
        yield from (_line(2, _entry(series), "; ".join(series.remarks)) for series in self.outputs)
        yield from (_line(2, f"# {_entry(series)}", "also in the lab file") for series in self.other_results)
        if self.files:
            yield _line(1, "files:", "how later files are read; a command's options go ahead of these")
        for part, layouts in self.files.items():
            if layouts:
                yield _line(2, f"{part}:")
            for layout in layouts:
                yield from _layout_lines(layout, listed=len(layouts) > 1)


def plan_of(draft: SiteDraft) -> Plan:
    """The plan that the draft's text gives, which shows that it is valid."""
    (data,) = yaml_text.parse(draft.text().encode(), SITE_FILE)
    data["dryers"][draft.dryer].pop("files", None)  # a setting
    site = checked(data | {"classes": {**draft.site_classes, **draft.classes}}, SiteForm, SITE_FILE)
    return Planner(site.vocabulary(), site, draft.dryer).plan([])


def refuse_existing(folder: Path) -> None:
    """Refuse a folder that already has a site file."""
    if (path := folder / SITE_FILE).exists():
        remedy = "edit it, add to it with add-dryer, or name another folder with --site"
        raise Refused(f"{path} exists already, and init never overwrites: {remedy}.")


def write_site(folder: Path, draft: SiteDraft) -> Path:
    """Write the draft as a new site file in `folder`, and return its path."""
    return create_site_file(folder, draft.text())


def _line(depth: int, text: str, remark: str = "") -> str:
    line = "  " * depth + text
    return f"{line:<34}  # {remark}" if remark else line


def _layout_lines(layout: Mapping[str, Any], listed: bool) -> Iterator[str]:
    """Yield the lines of a layout under `history` or `lab`, as an item of a list if it is `listed`."""
    for key, value in layout.items():
        text = (
            f"[{', '.join(map(scalar, value))}]"
            if isinstance(value, list)
            else value
            if isinstance(value, int)
            else scalar(value)
        )
        dash = "" if not listed else "- " if key == "headers" else "  "
        yield _line(3, f"{dash}{key}: {text}", _LAYOUT_REMARKS.get(key, ""))
    if "file_timezone" not in layout:
        yield _line(3 + listed, "# file_timezone: UTC", "if its clock is not the site's, and it does not say so")


def _entry(series: DraftVariable) -> str:
    keys = (f"{key}: {_value(series.keys[key])}" for key in _KEY_ORDER if key in series.keys)
    return f"{scalar(series.name)}: {{{', '.join(keys)}}}"


def _value(value: object) -> str:
    return f"[{', '.join(f'{number:.10g}' for number in value)}]" if isinstance(value, tuple) else scalar(str(value))
