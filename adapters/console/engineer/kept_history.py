"""A dryer's kept files as a survey, which is stored beside them so that no view reads them again.

These functions run in the worker process. A survey is made anew when the site's settings for the dryer change.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import numpy as np

from dryframe.adapters.console.engineer import left_out, uploads
from dryframe.adapters.console.engineer.option_words import refusals_reworded
from dryframe.adapters.console.engineer.tasks import FileSummary, Progress, read_files
from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.reports.survey_charts import SurveyCharts, survey_charts
from dryframe.engine import Site
from dryframe.engine.runs.read_back import invalid_periods
from dryframe.engine.times import moment
from dryframe.engine.training.survey import Periods, Survey
from dryframe.kb import VERSION
from dryframe.kb.plan.stored import material_key
from dryframe.kb.schema.forms import digest
from dryframe.ontology.refusal import Refused

_SUMMARY = "summary.json"
_FEWEST_PERIODS = 10  # of sampling, in a view


class LeftOutPeriod(NamedTuple):
    """A period that is left out, in µs since 1970 UTC."""

    start: int
    end: int
    results: int  # the outputs' lab results within it

    @property
    def start_text(self) -> str:
        """Its start in ISO 8601."""
        return moment(self.start, "UTC").isoformat()

    @property
    def end_text(self) -> str:
        """Its end in ISO 8601."""
        return moment(self.end, "UTC").isoformat()


class HistoryView(NamedTuple):
    """The charts of a period, and the ends of the whole history in ms since 1970 UTC."""

    charts: SurveyCharts
    whole: tuple[float, float]


@refusals_reworded()
def prepare(site: Site, dryer: str, new: DataFileSet | None, progress: Progress) -> None:
    """Survey the kept files, or `new` ones. Those replace the kept ones only once they have been read."""
    folder = site.store.folder
    if new is None:
        with uploads.in_use(folder, dryer) as files:
            _store(*_surveyed(site, dryer, files, progress), _survey_folder(site, dryer, files))
    else:
        surveyed = _surveyed(site, dryer, new, progress)
        _store(*surveyed, _survey_folder(site, dryer, uploads.keep(folder, dryer, new)))


@refusals_reworded()
def replace_part(site: Site, dryer: str, new: DataFileSet, progress: Progress) -> None:
    """Survey `new` files and options together with the kept history or lab files, where it has none of its own."""
    with uploads.in_use(site.store.folder, dryer) as old:
        prepare(site, dryer, DataFileSet(new.history or old.history, new.lab or old.lab, new.options), progress)


def summary(site: Site, dryer: str) -> FileSummary | None:
    """Say what the kept files hold. None if there are none, or they have yet to be surveyed."""
    if (files := uploads.kept(site.store.folder, dryer)) is None:
        return None
    try:
        return msgspec.json.decode((_survey_folder(site, dryer, files) / _SUMMARY).read_bytes(), type=FileSummary)
    except FileNotFoundError:
        return None


def left_out_periods(site: Site, dryer: str) -> list[LeftOutPeriod]:
    """List the periods that are left out, with how many lab results each takes away."""
    with uploads.in_use(site.store.folder, dryer) as files:
        survey = _mapped(site, dryer, files)
        times = survey.lab_time[survey.lab_variable >= len(site.plan(dryer).signals)]
    periods = left_out.periods(site.store.folder, dryer)
    return [LeftOutPeriod(*period, int(np.ptp(times.searchsorted(period)))) for period in periods]


def view(site: Site, dryer: str, start: int | None, end: int | None, columns: int) -> HistoryView:
    """Draw a period in µs, by default the whole history. One that reaches beyond that is moved back into it."""
    plan = site.plan(dryer)
    periods = Periods(*np.array(left_out.periods(site.store.folder, dryer), np.int64).reshape(-1, 2).T)
    with uploads.in_use(site.store.folder, dryer) as files:
        survey = _mapped(site, dryer, files)
        first, last = survey.time.item(0), survey.time.item(-1) + plan.period
        start, end = (first, last) if start is None or end is None else (start, end)
        length = min(max(end - start, _FEWEST_PERIODS * plan.period), last - first)
        start = min(max((start + end - length) // 2, first), last - length)
        charts = survey_charts(survey, plan, start, start + length, periods, columns)
    return HistoryView(charts, (first / 1000, last / 1000))


def _surveyed(site: Site, dryer: str, files: DataFileSet, progress: Progress) -> tuple[Survey, FileSummary]:
    contents = read_files(site, dryer, files, progress)
    assert contents.summary
    progress(0, 1, "checking the readings")
    survey, known = site.survey(dryer, contents.history, contents.lab), site.plan(dryer).materials
    seen = np.unique(survey.materials).tolist()
    if unknown := [name for name in seen if material_key(name) not in known]:
        products = ", ".join(unknown[:5]) + (" and others" if unknown[5:] else "")
        contents.summary.warnings.append(f"Training will pass over {products}, since the site has no such product.")
    return survey, contents.summary._replace(products=[name for name in seen if name not in unknown])


def _store(survey: Survey, read: FileSummary, folder: Path) -> None:
    """Write the survey's folder whole or not at all, and delete those made under earlier settings."""
    try:
        with TemporaryDirectory(dir=folder.parent) as temporary:
            (part := Path(temporary) / "survey").mkdir()
            survey.save(part)
            (part / _SUMMARY).write_bytes(msgspec.json.encode(read))
            if not folder.exists():
                part.rename(folder)
    except OSError as error:
        if not folder.exists():  # another person's job may have come first
            raise Refused(f"The server cannot keep what it read from the files: {error.strerror}.") from None
    for old in set(folder.parent.glob("survey-*")) - {folder}:
        shutil.rmtree(old, ignore_errors=True)


def _mapped(site: Site, dryer: str, files: DataFileSet) -> Survey:
    try:
        return Survey.mapped(_survey_folder(site, dryer, files))
    except FileNotFoundError:
        raise Refused(f"The files or the settings of {dryer} have changed: reload this page.") from None


def _survey_folder(site: Site, dryer: str, files: DataFileSet) -> Path:
    """Name the survey after all that it depends on besides the files. What is in service is no part of that."""
    assert files.kept_in
    plan = site.plan(dryer)
    settings = msgspec.structs.replace(
        plan, order=(), frames=(), materials={}, advice=None, shadow=None, control=None, control_frames=()
    )
    key = msgspec.json.encode([VERSION, settings, sorted(plan.materials), invalid_periods(site.store, dryer)])
    return files.kept_in / f"survey-{digest(key.decode())[:16]}"
