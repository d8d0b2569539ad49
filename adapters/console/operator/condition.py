"""A dryer at a glance: how abnormal it is, and each value against its limits."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple

from dryframe.engine.live.answers import Current, Latest, without_values
from dryframe.engine.live.service import Live
from dryframe.engine.runs.advisories import AdvisoryView
from dryframe.kb.advisory import SEVERITIES
from dryframe.kb.plan.stored import LimitPlan, Plan, VariablePlan, material_key
from dryframe.kb.reasons import Code, is_idle
from dryframe.kb.schema.forms import Pair

TONES = {"low": "normal", "medium": "uncertain", "high": "bad", "critical": "bad"}  # of a severity
_GROUPING_WINDOW = timedelta(minutes=5)
_UNREADY_LABELS = {"training": "Training", "no frame": "No frame", "no readings": "Not live yet"}
_TONE_ORDER = ("bad", "uncertain", "normal")  # the gravest first

Unready = Literal["", "training", "no frame", "no readings"]


class Gauge(NamedTuple):
    """Positions on a bar, in percent of its width: a value, the band where it should be, and a wider band."""

    value: float | None
    band: Pair
    wider: Pair
    target: float | None = None
    learnt: Pair | None = None  # the band as lab results have widened it


class OutputDisplay(NamedTuple):
    """An output's current estimate, and how to show it."""

    estimate: Latest
    output: VariablePlan
    limit: LimitPlan | None
    idle: bool  # there is no value because the dryer is stopped, starting or not yet set up, which is no fault
    beyond: str  # the limit that it is past, in words
    tone: str
    digits: int  # after the point
    gauge: Gauge | None
    dry: bool = False  # it is a batch's moisture, and no longer too wet
    drying: bool = False  # it is a batch's moisture, and still too wet


class DryerCondition(NamedTuple):
    """A dryer's current values, and how abnormal it is."""

    plan: Plan
    current: Current
    values: list[OutputDisplay]
    tone: str
    label: str  # of its state
    waiting: int  # advisories that nobody has acknowledged
    shelved: list[AdvisoryView]  # those whose condition still stands
    unready: Unready  # what the dryer lacks before a value can be expected of it

    def urgency(self) -> tuple[int, int, str]:
        """Return a sort key that puts the most abnormal dryer first."""
        worst = max(
            (SEVERITIES.index(advisory.severity) for advisory in self.current.advisories if advisory.active), default=-1
        )
        return _TONE_ORDER.index(self.tone), -worst, self.plan.dryer.casefold()


def condition(live: Live, dryer: str, training: bool = False) -> DryerCondition:
    """Assess a dryer from its current estimates and advisories. One that the demo is `training` has neither."""
    plan = live.plan(dryer)
    current = without_values(plan, "waiting", "", []) if training else live.current(dryer)
    unready = "training" if training else _unready(live, plan, current)
    outputs = {output.name: output for output in plan.outputs}
    values = [
        _output_display(plan, outputs[estimate.output], estimate, bool(unready))
        for estimate in current.estimates
        if estimate.output in outputs
    ]
    shelved = [advisory for advisory in current.advisories if advisory.state == "shelved" and not advisory.cleared]
    tone, label = min(_findings(current, values, shelved, unready), key=lambda finding: _TONE_ORDER.index(finding[0]))
    waiting = sum(advisory.state in ("unacknowledged", "returned") for advisory in current.advisories)
    return DryerCondition(plan, current, values, tone, label, waiting, shelved, unready)


def _unready(live: Live, plan: Plan, current: Current) -> Unready:
    """Readings that have stopped, and a restart that awaits the next ones, are faults even of a new dryer."""
    if current.status in ("stale", "standby"):
        return ""
    if not any(material.ranked for material in plan.materials.values()):
        return "no frame"
    state = live.state(plan.dryer)
    return "no readings" if state and state.time is None else ""


def _findings(
    current: Current, values: list[OutputDisplay], shelved: list[AdvisoryView], unready: Unready
) -> Iterator[tuple[str, str]]:
    """Yield the tone and label of each abnormality. Of equally grave ones, the first names the dryer's state."""
    if any(value.tone == "bad" for value in values):
        yield "bad", {"stale": "No readings", "standby": "Not served here"}.get(current.status, "No value")
    for advisory in current.advisories:
        if advisory.active and TONES[advisory.severity] != "normal":
            yield TONES[advisory.severity], f"{advisory.severity.capitalize()} advisory"
    for value in values:
        if value.tone == "uncertain":
            yield "uncertain", "Uncertain" if value.estimate.quality == "uncertain" else "Out of limits"
    if unready:
        yield "normal", _UNREADY_LABELS[unready]
    if shelved:
        grave = any(TONES[advisory.severity] == "bad" for advisory in shelved)
        yield "uncertain" if grave else "normal", f"{len(shelved)} shelved"
    if any(value.drying for value in values):
        yield "normal", "Drying"
    idle = next((value.estimate.reason_code for value in values if value.idle), None)
    yield "normal", "Normal" if idle is None else "Stopped" if idle == Code.STOPPED.stored else "Starting"


def _output_display(plan: Plan, output: VariablePlan, estimate: Latest, unready: bool) -> OutputDisplay:
    material = plan.materials.get(material_key(estimate.material))
    limit, value = material.limits.get(output.name) if material else None, estimate.value
    digits = 2 if abs(value or 0) < (10 if output.symbol else 100) else 1
    if value is None:
        idle = unready or is_idle(estimate.reason_code)
        return OutputDisplay(estimate, output, limit, idle, "", "normal" if idle else "bad", digits, None)
    above, below = (
        (limit and limit.max is not None and value > limit.max),
        (limit and limit.min is not None and value < limit.min),
    )
    too_wet = below if output.wetter < 0 else above
    is_batch_moisture = bool(plan.runs_batches and plan.advice and output.name == plan.advice.moisture)
    still_drying = is_batch_moisture and too_wet
    dry = is_batch_moisture and not too_wet and bool(limit and (limit.min if output.wetter < 0 else limit.max))
    beyond = "" if still_drying else "above the limit" if above else "below the limit" if below else ""
    tone = "uncertain" if beyond or estimate.quality != "good" else "normal"
    if abs(value) < 1 and not output.symbol:
        digits += 2
    bar = _limit_gauge(limit, value) if limit else None
    return OutputDisplay(estimate, output, limit, False, beyond, tone, digits, bar, dry, bool(still_drying))


def _limit_gauge(limit: LimitPlan, value: float) -> Gauge | None:
    if not (marks := [mark for mark in (limit.min, limit.target, limit.max) if mark is not None]):
        return None
    margin = (marks[-1] - marks[0]) or abs(marks[0]) / 2 or 1
    scale = min(marks[0] - margin, value), max(marks[-1] + margin, value)
    band = scale[0] if limit.min is None else limit.min, scale[1] if limit.max is None else limit.max
    return gauge(value, band, band, scale, limit.target)


def gauge(
    value: float | None,
    band: Pair,
    wider: Pair,
    scale: Pair | None = None,
    target: float | None = None,
    learnt: Pair | None = None,
) -> Gauge:
    """Place a value and its bands on a bar. By default the band takes the middle. A stray value stands at the end."""
    middle = learnt or band
    margin = (middle[1] - middle[0]) / 3 or 1
    low, high = scale or (middle[0] - margin, middle[1] + margin)

    def place(number: float) -> float:
        return round(min(100, max(0, 100 * (number - low) / (high - low))), 1)

    at, aim = (None if number is None else place(number) for number in (value, target))
    widened = (place(learnt[0]), place(learnt[1])) if learnt else None
    return Gauge(at, (place(band[0]), place(band[1])), (place(wider[0]), place(wider[1])), aim, widened)


def grouped(advisories: Sequence[AdvisoryView]) -> list[list[AdvisoryView]]:
    """Group the advisories raised within minutes of a first one, which usually share its cause.

    The groups, and the advisories in each, stay most urgent first.
    """
    groups: dict[int, list[AdvisoryView]] = {}
    first, firsts = None, {}
    for advisory in sorted(advisories, key=lambda advisory: advisory.raised):
        if first is None or advisory.raised - first.raised > _GROUPING_WINDOW:
            first = advisory
        firsts[advisory.key] = id(first)
    for advisory in advisories:
        groups.setdefault(firsts[advisory.key], []).append(advisory)
    return list(groups.values())
