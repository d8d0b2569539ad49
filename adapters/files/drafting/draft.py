"""A site from a history and a lab file, with every guess written down."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from dryframe.adapters.files import HistoryFile, LabFile, Options, read_history, read_lab, words
from dryframe.adapters.files.drafting.columns import (
    DraftVariable,
    assign_names,
    basis_named,
    is_moisture,
    split_lab_columns,
    variables_in,
)
from dryframe.adapters.files.drafting.site_text import SiteDraft, StatedFacts, plan_of
from dryframe.adapters.files.notes import listed
from dryframe.adapters.files.reader import FileReader, TimedRows
from dryframe.adapters.files.same_header import TwoSensors
from dryframe.adapters.files.sheet import EMPTY
from dryframe.adapters.files.variables import Expected
from dryframe.engine.analysis import first_guesses
from dryframe.engine.analysis.survey import Survey
from dryframe.kb.entries import LabResult, Times
from dryframe.kb.plan.stored import Plan, material_key
from dryframe.kb.schema import formula
from dryframe.kb.schema.forms import duration
from dryframe.ontology.refusal import Refused
from dryframe.ontology.vocabulary import Vocabulary

_WEATHER = re.compile(
    r"(?i)ambient|outside|outdoor|weather|au(ss|ß)en|umgebung|наруж|улиц|окруж|环境|室外|humid|feucht|rh$"
)
_CHUNKS_FOR_PERIOD = 200


def draft_site(
    history_files: Sequence[Path], lab_files: Sequence[Path], stated: StatedFacts, options: Options
) -> SiteDraft:
    """Draft a site from a dryer's history and lab files. The draft lists each guess for a person to confirm."""
    apart: set[str] = set()  # the names of files that have proved to be of different sensors
    while True:
        try:
            return _draft(history_files, lab_files, stated, options, apart)
        except TwoSensors as refusal:
            if apart.issuperset(refusal.files):
                raise
            apart.update(refusal.files)


def _draft(
    history_files: Sequence[Path], lab_files: Sequence[Path], stated: StatedFacts, options: Options, apart: set[str]
) -> SiteDraft:
    draft = SiteDraft.start(stated)
    if apart:
        draft.add_guess(
            f"GUESSED: {listed(sorted(apart))} are of different sensors, since they differ in the same hours. "
            "Each `tag` begins with words that its file's name must keep."
        )
    unknown = Expected((), stated.dryer, draft.timezone, 1, lab=False)
    lab = variables_in(lab_files, replace(unknown, lab=True), options) if lab_files else []
    if lab_files and not lab:
        raise Refused(
            f"{lab_files[0].name} has no column of numbers: give a file with a time and a result in each row."
        )
    sensors = variables_in(history_files, unknown, options, apart)
    _declare_variables(draft, sensors, lab, stated)
    draft.period = duration(_guess_period(history_files, plan_of(draft), options))
    plan = plan_of(draft)
    try:
        history = read_history(history_files, plan, options)
        results = read_lab(lab_files, plan, options, history) if lab_files else None
    except Refused as refusal:
        if draft.zone_assumed and re.search("--conflicts|--file-timezone", str(refusal)):
            raise Refused(
                f"{refusal} The time zone was taken to be {draft.timezone}: if not, give --timezone."
            ) from None
        raise
    survey = _surveyed(plan, history)
    _guess_lab_settings(draft, results.results if results else [])
    _guess_sensor_settings(draft, survey, history, results.results if results else [])
    _guess_materials(draft, survey.materials, stated)
    _add_unit_guesses(draft, history, results)
    plan_of(draft)  # valid as written
    return draft


def _declare_variables(
    draft: SiteDraft, sensors: list[DraftVariable], lab: list[DraftVariable], stated: StatedFacts
) -> None:
    outputs, feed, draft.other_results = (
        split_lab_columns(lab) if lab else ([DraftVariable("moisture", "percent", None, "moisture")], [], [])
    )
    from_lab = {words.key(text) for series in (*outputs, *feed) for text in (series.header, series.name)}
    if copies := [series.header for series in sensors if words.key(series.header) in from_lab]:
        draft.add_guess(
            f"Left out of the signals: {listed(copies)}. A historian's copy of lab results looks into the future."
        )
    sensors = [series for series in sensors if series.header not in copies]
    if not sensors:
        raise Refused("The history has no column of numbers: give a file with a time and readings in each row.")
    assign_names([*outputs, *feed, *sensors, *draft.other_results])
    for series in (*outputs, *feed, *sensors, *draft.other_results):
        moisture = series.name == "moisture" or (series in lab and is_moisture(series))
        series.keys["unit"] = series.unit or ("percent" if moisture else series.guessed_unit() or "one")
        if moisture:
            series.keys["basis"] = basis_named(series) or stated.basis or "wet"
            if not (basis_named(series) or stated.basis) and series not in draft.other_results:
                draft.assume_wet(series)
        if series.tagged or series.header != series.name:
            series.keys["tag"] = series.header
    for series in feed:
        series.keys["lab"] = "8h"
    draft.signals, draft.outputs = [*sensors, *feed], outputs


def _guess_period(files: Sequence[Path], plan: Plan, options: Options) -> int:
    chunks = islice(FileReader(files, Expected.in_history(plan), options), _CHUNKS_FOR_PERIOD)
    return first_guesses.period(
        [np.diff(np.unique(time)).astype(np.int64) for chunk in chunks for time in _clocks(chunk)]
    )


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
        if own and "basis" in series.keys and not series.unit and max(result.value or 0 for result in own) <= 1:
            series.keys["unit"] = "kg/kg"
        if "lab" in series.keys and len(own) > 1:
            usual = float(np.median(np.diff(sorted(result.time for result in own))))
            series.keys["lab"] = duration(first_guesses.at_least(2 * usual))
            series.remarks.append("from the lab, held for about two of its intervals")


def _guess_sensor_settings(draft: SiteDraft, survey: Survey, history: HistoryFile, results: list[LabResult]) -> None:
    readings = {
        series.name: first_guesses.plausible(row, str(series.keys["unit"]))
        for series, row in zip(draft.signals, survey.readings, strict=True)
    }
    process = {series.name: readings[series.name] for series in draft.signals if not _WEATHER.search(series.header)}
    sampled = np.array([result.time for result in results], np.int64)
    if running := first_guesses.running(survey.time, process, survey.plan.gap, sampled):
        draft.running = f"{formula.quoted(running.signal)} > {running.threshold:g}"
        share = min(running.share, 0.99)
        levels = f"it is about {running.high:.3g} for {share:.0%} of the history, and otherwise about {running.low:.3g}"
        draft.running_remark = f"GUESSED: {levels}"
        draft.add_guess(
            f"GUESSED: the dryer runs while {draft.running}; {levels}. At other times there is no estimate."
        )
        survey = _surveyed(plan_of(draft), history)  # a stopped dryer's readings are rightly flat
    else:
        draft.add_guess(
            "No signal shows when the dryer is stopped: add `running`, or a stopped dryer may get estimates."
        )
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
            series.remarks.append(f"seen {np.nanmin(seen):.4g} to {np.nanmax(seen):.4g}")
    if len(dead) == sum("lab" not in series.keys for series in draft.signals):
        raise Refused("The history has no readings: give a file with a time and numbers in each row.")
    if dead:
        draft.add_guess(f"Left out, since they hold no numbers: {listed(series.header for series in dead)}.")
        draft.signals = [series for series in draft.signals if series not in dead]


def _guess_materials(draft: SiteDraft, seen: Iterable[str], stated: StatedFacts) -> None:
    lineages = {material_key(name): line for name, line in Vocabulary(stated.site_classes).materials.items()}
    names = {material_key(name): name for name in seen if name != draft.material}
    known = [lineages[key] for key in names if key in lineages]
    if stated.material is None and known and len(known) == len(names):
        draft.material = next(name for name in known[0] if all(name in line for line in known))
    new = [
        "".join(word[:1].upper() + word[1:] for word in name.split())
        for key, name in names.items()
        if key not in lineages
    ]
    draft.classes = {name: draft.material for name in new[:100] if re.fullmatch(r"\w[\w.-]{0,99}", name)}
    if draft.classes:
        draft.add_guess(f"GUESSED: {listed(draft.classes)} are kinds of {draft.material}; see `classes`.")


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
