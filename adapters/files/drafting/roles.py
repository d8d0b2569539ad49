"""Which of the files' columns become a drafted dryer's sensors and outputs, with their names, units and bases."""

from dryframe.adapters.files import words
from dryframe.adapters.files.drafting.columns import (
    DraftVariable,
    assign_names,
    basis_named,
    is_moisture,
    split_lab_columns,
)
from dryframe.adapters.files.drafting.corrections import ColumnCorrection, Corrections, VariableRole
from dryframe.adapters.files.drafting.site_text import SiteDraft, StatedFacts
from dryframe.adapters.files.notes import listed
from dryframe.kb.schema.limits import MOISTURE
from dryframe.ontology.refusal import Refused


def declare_variables(
    draft: SiteDraft,
    sensors: list[DraftVariable],
    lab: list[DraftVariable],
    stated: StatedFacts,
    corrections: Corrections,
) -> None:
    """Give the draft its signals and outputs, from the variables of the history (`sensors`) and of the lab files."""
    roles = _lab_roles(lab, sensors, corrections)
    outputs, feed, draft.other_results = (
        [series for series in roles if roles[series] == role] for role in ("output", "lab_signal", "unused")
    )
    for series in (*sensors, *lab):
        series.name = corrections.of(series.header).name or ""
    if not outputs:
        if any(corrections.of(series.header).role for series in lab) and draft.other_results:
            raise Refused("No column is left to estimate: choose one as the lab result.")
        if lab:
            draft.add_guess("No column looks like lab results: under `outputs`, put in the header of the moisture.")
        outputs = [DraftVariable(MOISTURE, "percent", None, MOISTURE)]
    _name_moisture(outputs, [*sensors, *lab], corrections)
    sensors = _without_unused(draft, sensors, [*outputs, *feed], corrections)
    if not sensors:
        raise Refused("The history has no column of numbers: give a file with a time and readings in each row.")
    assign_names(variables := [*outputs, *feed, *sensors, *draft.other_results, *draft.left_out])
    for series in variables:
        correction = corrections.of(series.header)
        _set_keys(series, correction, series.name.casefold() == MOISTURE or (series in lab and is_moisture(series)))
        if "basis" in series.keys and not series.keys["basis"]:
            series.keys["basis"] = stated.basis or "wet"
            if not stated.basis and series in (*outputs, *feed, *sensors):
                draft.assume_wet(series)
    for series in feed:
        series.keys["lab"] = "8h"
    draft.signals, draft.outputs = [*sensors, *feed], outputs


def _lab_roles(
    lab: list[DraftVariable], sensors: list[DraftVariable], corrections: Corrections
) -> dict[DraftVariable, VariableRole]:
    """Return the role of each lab column. In a file that is the history too, the well-filled ones are sensors."""
    history = {path for series in sensors for path in series.files}
    shared = [series for series in lab if history.issuperset(series.files)]
    results = [series for series in lab if series not in shared or series.sparse]
    if not any(is_moisture(series) and not words.names_feed(series.header) for series in results):
        results += [series for series in shared if is_moisture(series) and not words.names_feed(series.header)]
    outputs, feed, _ = split_lab_columns(results)
    roles: dict[DraftVariable, VariableRole] = {}
    for series in lab:
        stated = corrections.of(series.header).role
        guess: VariableRole = "sensor" if series in shared else "unused"
        roles[series] = stated or ("output" if series in outputs else "lab_signal" if series in feed else guess)
        series.role_guessed = not stated and roles[series] != "unused"
    return {series: role for series, role in roles.items() if series not in shared or role != "unused"}


def _name_moisture(outputs: list[DraftVariable], variables: list[DraftVariable], corrections: Corrections) -> None:
    """Call the only output that is a moisture by that word, unless it or another column was given a name."""
    moistures = [
        series
        for series in outputs
        if (basis := corrections.of(series.header).basis) != "none"
        and (basis or series.unnamed or (is_moisture(series) and not words.names_feed(series.header)))
    ]
    if len(moistures) == 1 and not any(series.name.casefold() == MOISTURE for series in variables):
        moistures[0].name = moistures[0].name or MOISTURE


def _without_unused(
    draft: SiteDraft, sensors: list[DraftVariable], from_lab: list[DraftVariable], corrections: Corrections
) -> list[DraftVariable]:
    """Return the history's variables that are signals. Lab results among them are not, nor what a person left out."""
    taken = {words.key(text) for series in from_lab for text in (series.header, series.name)}
    lab_files = {path for series in from_lab for path in series.files}
    results = [series for series in sensors if words.key(series.header) in taken]
    if copies := [series for series in results if not lab_files.issuperset(series.files)]:
        why = "A historian's copy of lab results looks into the future."
        draft.add_guess(f"Left out of the signals: {listed(series.header for series in copies)}. {why}")
        for series in copies:
            series.why_left_out = why
    unused = [series for series in sensors if series not in results and corrections.of(series.header).role == "unused"]
    draft.left_out = [*copies, *unused]
    return [series for series in sensors if series not in results and series not in unused]


def _set_keys(series: DraftVariable, correction: ColumnCorrection, looks_like_moisture: bool) -> None:
    """Set a variable's unit and tag. A moisture gets the key `basis`, which is None if nothing states it."""
    moisture = correction.basis != "none" if correction.basis else looks_like_moisture
    if not moisture and series.name.casefold() == MOISTURE:
        raise Refused(f"{listed([series.header])} is called {MOISTURE}, so it needs a basis: choose one, or rename it.")
    series.unit = correction.unit or series.unit
    series.keys["unit"] = series.unit or ("percent" if moisture else series.guessed_unit() or "one")
    if moisture:
        series.keys["basis"] = correction.basis or basis_named(series)
    if series.tagged or series.header != series.name:
        series.keys["tag"] = series.header
