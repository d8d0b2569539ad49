"""Check a dryer before it goes live: gaps, dead or compressed signals, and what no frame covers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from dryframe.engine.analysis.survey import SignalStatistics, Survey
from dryframe.engine.inference.lab_pairing import UNPAIRED, paired_rows
from dryframe.engine.inference.quality import longest_standstill
from dryframe.engine.runs import read_back
from dryframe.engine.runs.replay import log_of
from dryframe.engine.runs.run import Engine
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment
from dryframe.kb.entries import Block, Entry, Lab, LabResult, PlanChange, Samples, Times
from dryframe.kb.plan.stored import Plan, SignalPlan, material_key
from dryframe.kb.reasons import Code, gist
from dryframe.kb.schema.forms import duration, microseconds

_FROZEN, _FROZEN_PERIODS = microseconds("30min"), 30  # a signal without its own `frozen` is suspect after both
_COMPRESSED = 4  # samples a bend
_LEAST_SAMPLES, _LEAST_BENDS = 100, 5  # from which compression is judged
_LEAST_STILL_SAMPLES = 10  # of a history in which nothing moves at all
_MISSING, _UNSERVED = 0.01, 0.1  # shares of the readings
_RECENT = microseconds("30d")  # of the journal


class Finding(msgspec.Struct, frozen=True):
    """One problem. A `fault` must be mended before going live, and a `warning` needs a look."""

    severity: Literal["fault", "warning"]
    kind: str
    subject: str
    sentence: str


class SiteCheck(msgspec.Struct, frozen=True):
    """One dryer's problems, faults first."""

    dryer: str
    source: str | None  # of the readings; None if there were none to look at
    samples: int
    findings: list[Finding]


def check(store: Store, dryer: str, history: Iterable[Block] | None, lab: Sequence[LabResult]) -> SiteCheck:
    """Run a history through the engine, and list its problems. Nothing is journalled.

    Without a history it takes the last month of the dryer's live run or latest replay.
    """
    compiled = store.plan(dryer)
    plan, survey, engine = compiled.stored, Survey(compiled.stored), Engine(store)
    source, entries = _journalled(store, plan) if history is None else ("the history", log_of(plan, history, lab))
    engine.advance(PlanChange(plan=compiled.key))
    outcomes: Counter[tuple[str, str, str]] = Counter()  # samples by output, material, and why they have no value
    results: list[LabResult] = []
    for entry in entries:
        estimates = engine.advance(entry).estimates
        for label, rows in zip(estimates.labels, np.bincount(estimates.label).tolist(), strict=False):
            if label.code != Code.STOPPED.stored:
                outcomes[label.output, label.material, gist(label.reason) if label.quality == "bad" else ""] += rows
        if isinstance(entry, Samples):
            survey.add(entry.block)
        elif isinstance(entry, Lab):
            results += entry.results
    findings = list(_uncovered(plan, survey.materials))
    if survey.samples:
        findings += [
            *_gaps(survey),
            *_standstill(survey),
            *_unserved(plan, outcomes),
            *lab_findings(plan, survey.time, results),
        ]
        for signal, statistics in zip(plan.signals, survey.statistics, strict=True):
            findings += _lab_fed(signal, results) if signal.lab else _sensor(survey, signal, statistics)
    findings.sort(key=lambda finding: finding.severity)
    return SiteCheck(dryer, source, survey.samples, findings)


def _journalled(store: Store, plan: Plan) -> tuple[str | None, Iterable[Entry]]:
    with store.reading() as journal:
        runs = [run for run in journal.runs(plan.dryer) if journal.sample_span(run.id)]
        if not runs:
            return None, ()
        run = max(runs, key=lambda run: (run.live, run.id))
        start = (Engine.after(store, journal, run.id)[0].state.time or 0) - _RECENT
    log = read_back.read(store, plan, run.id, start)
    return log.source, log.entries


def _covers(plan: Plan, material: str, output: str) -> bool:
    known = plan.materials.get(material_key(material))
    outlets = (outlet for index in (known.ranked if known else ()) for outlet in plan.frames[index].outlets)
    return any(plan.outputs[outlet.output].name == output for outlet in outlets)


def _uncovered(plan: Plan, seen: Counter[str]) -> Iterator[Finding]:
    for material in (material for material in seen if material_key(material) not in plan.materials):
        remedy = "declare it under `classes` in site.yaml"
        yield Finding(
            "fault", "material", material, f"{material}, in {seen[material]:,} rows of readings, is unknown: {remedy}."
        )
    named = (plan.materials.get(material_key(material)) for material in seen or [plan.material])
    materials = list(dict.fromkeys(material.name for material in named if material))
    for output in plan.outputs:
        if not any(_covers(plan, material, output.name) for material in plan.materials):
            sentence = f"No active frame gives {output.name}: train or register one, and activate it."
            yield Finding("fault", "output", output.name, sentence)
            continue
        for material in dict.fromkeys((*materials, plan.material)):
            if not _covers(plan, material, output.name):
                own = ", the material of readings that name none" if material == plan.material else ""
                sentence = f"No active frame gives {output.name} for {material}{own}."
                yield Finding("fault" if material in materials else "warning", "material", material, sentence)


def _gaps(survey: Survey) -> Iterator[Finding]:
    if survey.gaps:
        longest, plan = max(survey.gaps), survey.plan
        count = f"{len(survey.gaps):,} {'gap' if len(survey.gaps) == 1 else 'gaps'} of more than {duration(plan.gap)}"
        share = sum(gap.length for gap in survey.gaps) / (survey.last - survey.first)
        worst = f"the longest is {_rounded_duration(longest.length)}, from {_when(plan, longest.start)}"
        yield Finding("warning", "gap", plan.dryer, f"The readings have {count}, {share:.0%} of their span; {worst}.")


def _standstill(survey: Survey) -> Iterator[Finding]:
    """Live sensors never all keep their last digit for long, but a PLC in STOP goes on giving its last readings."""
    plan, still = survey.plan, survey.still.flat
    throughout = survey.samples >= _LEAST_STILL_SAMPLES and still.length == survey.last - survey.first
    if throughout or still.length >= longest_standstill(plan):
        fact = f"No reading changed for {_rounded_duration(still.length)} from {_when(plan, still.start)}"
        remedy = "Check that the PLC was running, and give it a `pulse`. If the dryer was stopped, set `running`."
        yield Finding("fault" if throughout else "warning", "still", plan.dryer, f"{fact}. {remedy}")


def _unserved(plan: Plan, outcomes: Counter[tuple[str, str, str]]) -> Iterator[Finding]:
    reasons: dict[tuple[str, str], Counter[str]] = {}
    for (output, material, reason), rows in outcomes.items():
        if _covers(plan, material, output):
            reasons.setdefault((output, material), Counter())[reason] += rows
    for (output, material), counts in reasons.items():
        total, served = counts.total(), counts.pop("", 0)
        if total and (share := 1 - served / total) > _UNSERVED:
            fact = f"{output} has no value in {share:.0%} of the readings of {material}"
            sentence = f"{fact}, mostly because {counts.most_common(1)[0][0]}."
            yield Finding("warning" if served else "fault", "range", material, sentence)


def _sensor(survey: Survey, signal: SignalPlan, statistics: SignalStatistics) -> Iterator[Finding]:
    plan, name = survey.plan, signal.name
    if statistics.missing + statistics.invalid == survey.samples:
        needed = any(term.name == name for frame in plan.frames for term in frame.inputs)
        cause = (
            "its readings are all outside `valid`: check its unit" if statistics.invalid else "check its column or tag"
        )
        yield Finding("fault" if needed else "warning", "missing", name, f"{name} has no usable reading: {cause}.")
        return
    for kind, count, state in (
        ("missing", statistics.missing, "missing"),
        ("invalid", statistics.invalid, "outside `valid`"),
    ):
        if count > _MISSING * survey.samples:
            yield Finding("warning", kind, name, f"{name} is {state} in {count / survey.samples:.0%} of the readings.")
    yield from _movement(plan, signal, statistics)


def _movement(plan: Plan, signal: SignalPlan, statistics: SignalStatistics) -> Iterator[Finding]:
    name, flat = signal.name, statistics.flat
    frozen = flat.length >= (signal.frozen or max(_FROZEN, _FROZEN_PERIODS * plan.period))
    reading = f"{flat.value:.6g} {signal.symbol}".rstrip()
    stuck = f"it stood at {reading} for {_rounded_duration(flat.length)} from {_when(plan, flat.start)}"
    moving = statistics.usable - (flat.length // plan.period if frozen else 0)
    if moving >= max(_LEAST_SAMPLES, _COMPRESSED * statistics.bends) and statistics.bends >= _LEAST_BENDS:
        fact = f"only 1 reading in {moving // statistics.bends} is off a straight line"
        fact += f", and {stuck}" if frozen else ""
        looks = f"{name} looks heavily compressed{' or frozen' if frozen else ''}"
        remedy = "That is right for a setpoint; for a sensor, lower the historian's deadband."
        yield Finding("warning", "compressed", name, f"{looks}: {fact}. {remedy}")
    elif frozen:
        remedy = "" if signal.frozen else " If it is not rightly flat, give it `frozen`."
        yield Finding("warning", "frozen", name, f"{name} looks frozen: {stuck}.{remedy}")


def lab_findings(plan: Plan, time: Times, results: Sequence[LabResult]) -> Iterator[Finding]:
    """Warn of lab results that are impossible, or that mostly miss the samples at `time`, which may be thinned out."""
    reach = max(plan.gap, int(np.median(np.diff(time)))) if len(time) > 1 else plan.gap
    taken = np.array([result.time for result in results], np.int64)
    outside = int((paired_rows(time, taken, reach) == UNPAIRED).sum())
    if 2 * outside > len(taken):
        fact = f"{outside:,} of {len(taken):,} lab results were sampled when there are no readings"
        span = f"They run from {_when(plan, int(taken.min()))} to {_when(plan, int(taken.max()))}."
        yield Finding("warning", "lab", plan.dryer, f"{fact}: check both files' dates and time zones. {span}")
    for variable in plan.variables:
        low, high = variable.limits
        values = (result.value for result in results if result.name == variable.name and result.value is not None)
        if wrong := [value for value in values if not low <= value <= high]:
            sentence = f"{variable.name} has impossible lab results ({len(wrong):,}), such as {wrong[0]:.6g}."
            yield Finding("warning", "lab", variable.name, sentence)


def _lab_fed(signal: SignalPlan, results: list[LabResult]) -> Iterator[Finding]:
    if not any(result.name == signal.name for result in results):
        sentence = f"{signal.name} comes from the lab, and has no result: add the lab's files (`--lab`)."
        yield Finding("warning", "missing", signal.name, sentence)


def _rounded_duration(length: int) -> str:
    """A length in microseconds, to the nearest of the largest unit of which it holds two."""
    unit = next((unit for unit in map(microseconds, ("1d", "1h", "1min", "1s")) if length >= 2 * unit), 1000)
    return duration(round(length / unit) * unit)


def _when(plan: Plan, time: int) -> str:
    return f"{moment(time, plan.timezone):%Y-%m-%d %H:%M}"
