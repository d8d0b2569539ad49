"""A site from a history and a lab file, with every guess written down."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from dryframe.adapters.files import HistoryFile, LabFile, Options, read_history, read_lab
from dryframe.adapters.files.drafting.columns import EXAMPLES, variables_in
from dryframe.adapters.files.drafting.corrections import Corrections, RunningCondition
from dryframe.adapters.files.drafting.roles import declare_variables
from dryframe.adapters.files.drafting.site_text import SiteDraft, StatedFacts, plan_of
from dryframe.adapters.files.notes import listed
from dryframe.adapters.files.reader import FileReader, TimedRows
from dryframe.adapters.files.same_header import TwoSensors
from dryframe.adapters.files.sheet import EMPTY
from dryframe.adapters.files.variables import Expected
from dryframe.engine.analysis import first_guesses
from dryframe.engine.analysis.site_check import lab_findings
from dryframe.engine.analysis.survey import Survey
from dryframe.kb.entries import Floats, LabResult, Times
from dryframe.kb.plan.stored import Plan, material_key
from dryframe.kb.schema import formula
from dryframe.kb.schema.forms import duration
from dryframe.ontology.refusal import Refused
from dryframe.ontology.vocabulary import Vocabulary

_WEATHER = re.compile(
    r"(?i)ambient|outside|outdoor|weather|au(ss|ß)en|umgebung|наруж|улиц|окруж|环境|室外|humid|feucht|rh$"
)
_CHUNKS_FOR_PERIOD = 200
_ROWS_FOR_PERIOD = 20_000
_FULL_SHARE = 0.9  # of the cells of a table that is logged on one clock, whose sensors may fail at times
_MOST_MATERIALS = 100
_UNCORRECTED = Corrections()


class LabFilesRefused(Refused):
    """The lab files cannot be read with their own options. `__cause__` is the reader's refusal."""


def draft_site(
    history_files: Sequence[Path],
    lab_files: Sequence[Path],
    stated: StatedFacts,
    options: Options,
    corrections: Corrections = _UNCORRECTED,
    lab_options: Options | None = None,
) -> SiteDraft:
    """Draft a site from a dryer's history and lab files. A file may be among both.

    The draft lists each guess for a person to confirm. What `corrections` state is not guessed. With
    `lab_options`, the `options` are for the history alone, and a fault in the lab files raises `LabFilesRefused`.
    """
    apart: set[str] = set()  # the names of files that have proved to be of different sensors
    while True:
        try:
            return _draft(history_files, lab_files, stated, options, lab_options, corrections, apart)
        except TwoSensors as refusal:
            if apart.issuperset(refusal.files):
                raise
            apart.update(refusal.files)


def _draft(
    history_files: Sequence[Path],
    lab_files: Sequence[Path],
    stated: StatedFacts,
    options: Options,
    lab_options: Options | None,
    corrections: Corrections,
    apart: set[str],
) -> SiteDraft:
    draft = SiteDraft.start(stated)
    if apart:
        draft.add_guess(
            f"GUESSED: {listed(sorted(apart))} are of different sensors, since they differ in the same hours. "
            "Each `tag` begins with words that its file's name must keep."
        )
    unknown = Expected((), stated.dryer, draft.timezone, 1, lab=False)
    sensors = variables_in(history_files, unknown, options, apart)
    with _reading_lab(lab_options):
        lab = variables_in(lab_files, replace(unknown, lab=True), lab_options or options) if lab_files else []
        if lab_files and not lab:
            remedy = "give a file with a time and a result in each row"
            raise Refused(f"{lab_files[0].name} has no column of numbers: {remedy}.")
    declare_variables(draft, sensors, lab, stated, corrections)
    try:
        history, survey = _read_at_its_period(draft, history_files, options)
        with _reading_lab(lab_options):
            has_lab = bool(draft.outputs[0].files)
            results = read_lab(lab_files, survey.plan, lab_options or options, history) if has_lab else None
    except Refused as refusal:
        if draft.zone_assumed and re.search("--conflicts|--file-timezone", str(refusal)):
            refusal.args = (f"{refusal} The time zone was taken to be {draft.timezone}: if not, give --timezone.",)
        raise
    lab_results = results.results if results else []
    _guess_lab_settings(draft, lab_results)
    readings = {
        series.name: first_guesses.plausible(row, str(series.keys["unit"]))
        for series, row in zip(draft.signals, survey.readings, strict=True)
    }
    if not (corrections.running and _state_running(draft, readings, corrections.running)):
        _guess_running(draft, survey, readings, lab_results)
    # A stopped dryer's readings are rightly flat.
    _guess_sensor_settings(draft, _surveyed(plan_of(draft), history) if draft.running else survey, readings)
    _guess_materials(draft, survey.materials, stated)
    _add_unit_guesses(draft, history, results)
    draft.span = survey.first, survey.last
    if sampled := [result.time for result in lab_results]:
        draft.lab_span = min(sampled), max(sampled)
    draft.warnings += [finding.sentence for finding in lab_findings(plan_of(draft), survey.time, lab_results)]
    return draft


@contextmanager
def _reading_lab(lab_options: Options | None) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if lab_options is None:
            raise
        raise LabFilesRefused(str(refusal)) from refusal


def _read_at_its_period(draft: SiteDraft, files: Sequence[Path], options: Options) -> tuple[HistoryFile, Survey]:
    """Give the draft its period, and read the history.

    A full table's period is taken from its first rows. Only if the whole history proves to have another is it
    read a second time.
    """

    def read(period: int) -> tuple[HistoryFile, Survey]:
        draft.period = duration(period)
        history = read_history(files, plan := plan_of(draft), options)
        return history, _surveyed(plan, history)

    history, survey = read(early := _guess_period(files, plan_of(draft), options, _ROWS_FOR_PERIOD))
    if first_guesses.period([np.diff(block.time) for block in history]) == early:
        return history, survey
    overall = _guess_period(files, plan_of(draft), options, math.inf)
    return (history, survey) if overall == early else read(overall)


def _guess_period(files: Sequence[Path], plan: Plan, options: Options, enough_rows: float) -> int:
    """Guess the period. `enough_rows` in a run of a full table with every sensor stand for the rest."""
    steps, rows, sensors = [], 0, {slot for slot, signal in enumerate(plan.signals) if not signal.lab}
    for chunk in islice(FileReader(files, Expected.in_history(plan), options), _CHUNKS_FOR_PERIOD):
        steps += [np.diff(np.unique(time)).astype(np.int64) for time in _clocks(chunk)]
        is_full = sensors <= set(chunk.slots) and np.mean(chunk.values != EMPTY) >= _FULL_SHARE
        if (rows := rows + len(chunk.time) if is_full else 0) >= enough_rows:
            break
    return first_guesses.period(steps)


def _clocks(chunk: TimedRows) -> list[Times]:
    """Return the times of a chunk's first rows, or each column's own where the columns take turns."""
    time, filled = chunk.time[:5000], chunk.values[:, :5000] != EMPTY
    filled = filled[filled.any(axis=1)]
    return [time[row] for row in filled] if len(filled) > 1 and (filled.sum(axis=0) <= 1).all() else [time]


def _surveyed(plan: Plan, history: HistoryFile) -> Survey:
    survey = Survey(plan)
    for block in history:
        survey.add(block)
    return survey


def _guess_lab_settings(draft: SiteDraft, results: list[LabResult]) -> None:
    for series in (*draft.outputs, *(signal for signal in draft.signals if "lab" in signal.keys)):
        own = [result for result in results if result.name == series.name]
        if values := [result.value for result in own if result.value is not None]:
            series.seen = min(values), max(values)
        if own and "basis" in series.keys and not series.unit and max(result.value or 0 for result in own) <= 1:
            series.keys["unit"] = "kg/kg"
        if "lab" in series.keys and len(own) > 1:
            usual = float(np.median(np.diff(sorted(result.time for result in own))))
            series.keys["lab"] = duration(first_guesses.at_least(2 * usual))
            series.remarks.append("from the lab, held for about two of its intervals")


def _guess_sensor_settings(draft: SiteDraft, survey: Survey, readings: dict[str, Floats]) -> None:
    dead = []
    for series, statistics in zip(draft.signals, survey.statistics, strict=True):
        seen = readings[series.name]
        if "lab" in series.keys:
            continue
        if statistics.missing == survey.samples:
            dead.append(series)
        elif np.isfinite(seen).any():
            if limits := first_guesses.valid(seen, str(series.keys["unit"])):
                series.keys["valid"] = limits
            if limit := first_guesses.frozen(statistics, survey.plan.period):
                series.keys["frozen"] = duration(limit)
            series.seen = float(np.nanmin(seen)), float(np.nanmax(seen))
            series.examples = series.examples or [f"{value:.5g}" for value in seen[np.isfinite(seen)][:EXAMPLES]]
            series.remarks.append(f"seen {np.nanmin(seen):.4g} to {np.nanmax(seen):.4g}")
    if len(dead) == sum("lab" not in series.keys for series in draft.signals):
        raise Refused("The history has no readings: give a file with a time and numbers in each row.")
    if dead:
        draft.add_guess(f"Left out, since they hold no numbers: {listed(series.header for series in dead)}.")
        draft.signals = [series for series in draft.signals if series not in dead]
        for series in dead:
            series.why_left_out = "It holds no numbers."
        draft.left_out += dead


def _state_running(draft: SiteDraft, readings: dict[str, Floats], running: RunningCondition) -> bool:
    """Write a person's condition into the draft, unless its column is no longer a sensor. Returns whether it did."""
    if running.header is not None:
        sensor = next((s for s in draft.signals if s.header == running.header and "lab" not in s.keys), None)
        if sensor is None or not len(seen := readings[sensor.name][np.isfinite(readings[sensor.name])]):
            return False
        draft.running_share = float(np.mean(seen > running.threshold if running.above else seen < running.threshold))
        if not draft.running_share:
            fact = f"In the history {sensor.name} is never {'above' if running.above else 'below'} that threshold"
            raise Refused(f"{fact}, so the dryer would never count as running: choose one within its range.")
        draft.running = f"{formula.quoted(sensor.name)} {'>' if running.above else '<'} {running.threshold:.10g}"
        draft.running_remark = f"true for {draft.running_share:.0%} of the history; otherwise there is no estimate"
    draft.running_condition = running
    return True


def _guess_running(draft: SiteDraft, survey: Survey, readings: dict[str, Floats], results: list[LabResult]) -> None:
    process = {series.name: readings[series.name] for series in draft.signals if not _WEATHER.search(series.header)}
    sampled = np.array([result.time for result in results], np.int64)
    if not (running := first_guesses.running(survey.time, process, survey.plan.gap, sampled)):
        draft.add_guess(
            "No signal shows when the dryer is stopped: add `running`, or a stopped dryer may get estimates."
        )
        return
    header = next(series.header for series in draft.signals if series.name == running.signal)
    draft.running_condition = RunningCondition(header=header, threshold=running.threshold)
    draft.running = f"{formula.quoted(running.signal)} > {running.threshold:g}"
    draft.running_share = share = min(running.share, 0.99)
    levels = f"it is about {running.high:.3g} for {share:.0%} of the history, and otherwise about {running.low:.3g}"
    draft.running_remark = f"GUESSED: {levels}"
    draft.add_guess(f"GUESSED: the dryer runs while {draft.running}; {levels}. At other times there is no estimate.")


def _guess_materials(draft: SiteDraft, seen: Iterable[str], stated: StatedFacts) -> None:
    vocabulary = Vocabulary({**stated.site_classes, **draft.classes})
    lineages = {material_key(name): line for name, line in vocabulary.materials.items()}
    names = {material_key(name): name for name in seen if name != draft.material}
    draft.materials = list(names.values())[:_MOST_MATERIALS]
    known = [lineages[key] for key in names if key in lineages]
    if stated.material is None and known and len(known) == len(names):
        draft.material = next(name for name in known[0] if all(name in line for line in known))
    new = [
        "".join(word[:1].upper() + word[1:] for word in name.split())
        for key, name in names.items()
        if key not in lineages
    ]
    kinds = {name: draft.material for name in new[:_MOST_MATERIALS] if re.fullmatch(r"\w[\w.-]{0,99}", name)}
    draft.classes |= kinds
    if kinds:
        draft.add_guess(f"GUESSED: {listed(kinds)} are kinds of {draft.material}; see `classes`.")
    declared = {*lineages, *map(material_key, draft.classes)}
    if undeclared := [name for key, name in names.items() if key not in declared]:
        warning = (
            f"Rows of {listed(undeclared)} will not be learnt from, and get no estimate. A dryer takes up to "
            f"{_MOST_MATERIALS} products, with only letters, digits, spaces, dashes and dots in their names. "
            "Rename them in the files and in the control system, or leave the product's column unused."
        )
        draft.warnings.append(warning)
        draft.add_guess(warning)


def _add_unit_guesses(draft: SiteDraft, history: HistoryFile, lab: LabFile | None) -> None:
    unstated = [series for series in (*draft.signals, *draft.outputs) if not series.unit]
    guessed = [series for series in unstated if series.keys["unit"] != "one"]
    for series in unstated:
        series.remarks.insert(0, "unit GUESSED" if series in guessed else "unit UNKNOWN")
    by_unit: dict[object, list[str]] = {}
    for series in unstated:
        if series.unreadable_unit:
            unit_text = f"{listed([series.unreadable_unit])}, the unit of {series.name}"
            draft.add_guess(f"UNKNOWN: {unit_text}. Its numbers are taken as they stand.")
        else:
            by_unit.setdefault(series.keys["unit"], []).append(series.name)
    for unit, names in by_unit.items():
        opening = "UNKNOWN, so written as `one`: the unit of" if unit == "one" else f"GUESSED: {unit} is the unit of"
        draft.add_guess(f"{opening} {listed(names)}. The files state none.")
    draft.samples, draft.results = history.samples, len(lab.results) if lab else 0
    draft.files = {"history": history.layouts(), "lab": lab.layouts() if lab else []}
    draft.notes = [*history.notes, *(lab.notes if lab else ())]
