"""The engineer's slow work, as the worker process runs it. It reads the files and draws the charts too."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from dryframe.adapters.console.engineer import left_out
from dryframe.adapters.console.engineer.option_words import refusals_reworded, reworded
from dryframe.adapters.console.engineer.uploads import DataFileSet, in_use
from dryframe.adapters.reports.evaluation_charts import charts_by_output, residuals_chart
from dryframe.adapters.reports.page import DrawnTraining, draw_training
from dryframe.engine import Site
from dryframe.engine.analysis.evaluation.judgement import Judgement
from dryframe.engine.analysis.evaluation.result import Evaluation, EvaluationResult
from dryframe.engine.analysis.evaluation.shadow_score import objection
from dryframe.engine.analysis.evaluation.side_by_side import ReleaseComparison
from dryframe.engine.analysis.site_check import lab_findings
from dryframe.engine.knowledge.life_cycle import ServiceChange
from dryframe.engine.knowledge.registration import RegistrationReceipt
from dryframe.engine.knowledge.releases import ReleaseListing
from dryframe.engine.times import moment
from dryframe.engine.training.adaptation.job import Adaptation
from dryframe.engine.training.kept_reports import latest_report, release_report
from dryframe.engine.training.reports import TrainingReport
from dryframe.kb.entries import LabResult
from dryframe.kb.registry.documents import registrables
from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.forms import plain
from dryframe.ontology.refusal import Refused

Progress = Callable[[int, int, str], None]


class FileSummary(NamedTuple):
    """What was read from the files."""

    source: str
    samples: int
    start: datetime
    end: datetime
    results: dict[str, int]  # by signal or output
    notes: list[str]
    warnings: list[str]
    products: Sequence[str] = ()  # known once the history is surveyed


class RegisteredFrames(NamedTuple):
    """What a registration gave."""

    receipts: list[RegistrationReceipt]
    releases: dict[str, str]  # the title of each that they make up, by id
    rehearsable: list[RegistrationReceipt]  # the main frames among them that give estimates on some dryer


class TrainingResult(NamedTuple):
    """A kept training, drawn."""

    dryer: str
    by: str
    time: datetime
    release: ReleaseListing | None  # as it stands now
    report: TrainingReport
    drawn: DrawnTraining


class AdaptedFrames(NamedTuple):
    """What an adaptation gave, with its charts and tables."""

    outcome: Adaptation
    drawn: DrawnTraining


class ChartedEvaluation(NamedTuple):
    """An evaluation with its charts."""

    evaluation: Evaluation
    charts: list[dict[str, Markup]]  # for each output, by caption
    summary: FileSummary | None = None


class FileContents(NamedTuple):
    """A history and its lab results, as read from files."""

    history: Any = None
    lab: Sequence[LabResult] = ()
    summary: FileSummary | None = None


def register(site: Site, texts: list[tuple[str, bytes]], reason: str) -> RegisteredFrames:
    """Register the frames and rules in YAML texts, each given with its source's name."""
    documents = [document for source, text in texts for document in registrables(yaml_text.parse(text, source), source)]
    return _registered(site, site.add(documents, reason=reason))


def as_yaml(site: Site, reference: str) -> str:
    """Write a frame or rule as YAML."""
    return yaml_text.write(plain(site.show(reference)))


@refusals_reworded()
def train(site: Site, dryers: list[str], request: dict[str, Any], progress: Progress) -> None:
    """Train the dryers together on their kept files, less the periods left out. A `kind` asks for recurrent frames."""
    folder, (dryer, *others) = site.store.folder, dryers
    if others and "kind" in request:
        raise Refused("Only soft sensors learn from several dryers: train drying curves for each dryer on its own.")
    periods = [period for name in dryers for period in left_out.periods(folder, name)]
    zone = site.plan(dryer).timezone
    request = request | {"exclude": [[moment(time, zone) for time in period] for period in sorted(set(periods))]}
    with ExitStack() as stack:
        data = {name: _read_kept(site, name, stack, progress)[:2] for name in dryers}
        learn = (
            site.train_recurrent
            if "kind" in request
            else partial(site.train, others={name: data[name] for name in others})
        )
        learn(dryer, *data[dryer], progress=_stage(progress, "fitting"), **request)


def training_result(site: Site, dryer: str, release: str) -> TrainingResult | None:
    """Draw the kept report of the training that made a `release`, or else of a dryer's latest."""
    folder, listings = site.store.folder, {listing.id: listing for listing in site.releases()}
    if release:
        frames = {frame.id for frame in listings[release].frames} if release in listings else set()
        kept = release_report(folder, release, frames)
    else:
        kept = latest_report(folder, dryer)
    if kept is None:
        return None
    report = kept.report
    report.notes[:] = map(reworded, report.notes)
    made = {receipt.id for receipt in report.frames}
    listing = listings.get(report.frames[0].release) if made else None
    listing = listing if listing and any(frame.id in made for frame in listing.frames) else None
    time = moment(kept.time, report.diagnoses[0].timezone if report.diagnoses else "UTC")
    return TrainingResult(report.dryer, kept.by, time, listing, report, draw_training(report))


@refusals_reworded()
def adapt(site: Site, dryer: str, earlier: bool, request: dict[str, Any], progress: Progress) -> AdaptedFrames:
    """Retrain the serving frames from the journal and, if `earlier`, from the kept files less the periods left out."""
    with ExitStack() as stack:
        history, lab, _ = _read_kept(site, dryer, stack, progress) if earlier else FileContents((), ())
        periods = left_out.periods(site.store.folder, dryer) if earlier else []
        blocks = (part for block in history for part in left_out.outside(block, periods))
        lab = [result for result in lab if not any(start <= result.time < end for start, end in periods)]
        outcome = site.adapt(dryer, blocks, lab, progress=_stage(progress, "fitting"), **request)
    outcome.notes[:] = map(reworded, outcome.notes)
    return AdaptedFrames(outcome, draw_training(outcome.as_training()))


@refusals_reworded()
def evaluate(
    site: Site, dryer: str, files: DataFileSet | None, reference: str, request: dict[str, Any], progress: Progress
) -> ChartedEvaluation:
    """Evaluate on the files, or else on the journal. The frame is looked up here, so no text is taken as a path."""
    contents = read_files(site, dryer, files, progress) if files else FileContents()
    frame = site.show(reference) if reference else None
    request = request | {"frame": frame, "source": files.source() if files else "", "importance": bool(files)}
    result = site.evaluate(dryer, contents.history, contents.lab, progress=_stage(progress, "estimating"), **request)
    return _charted(result)._replace(summary=contents.summary)


def evaluate_on_kept(
    site: Site, dryer: str, reference: str, request: dict[str, Any], progress: Progress
) -> ChartedEvaluation:
    """Evaluate on the dryer's kept files."""
    with in_use(site.store.folder, dryer) as files:
        return evaluate(site, dryer, files, reference, request, progress)


def compare(site: Site, dryer: str, pair: list[str], request: dict[str, Any], progress: Progress) -> ReleaseComparison:
    """Score two releases on the journal."""
    return site.compare(dryer, pair[0], pair[1], progress=_stage(progress, "estimating"), **request)


def shadow_score(site: Site, dryer: str) -> tuple[ChartedEvaluation | None, str | None]:
    """Score a dryer's shadow, and give any objection to its promotion."""
    result = site.shadow_score(dryer)
    return _charted(result) if result else None, objection(result)


def live_score(site: Site, reference: str, dryer: str) -> list[tuple[Judgement, Markup | None]]:
    """Score what a frame published on a dryer, with a chart of the residuals for each output."""
    zone = site.plan(dryer).timezone
    scored = [(curves.judged(), curves) for curves in site.live_score(reference, dryer)]
    return [(score, residuals_chart(score, curves, zone) if score.estimate else None) for score, curves in scored]


def _registered(site: Site, change: ServiceChange) -> RegisteredFrames:
    receipts, releases = change.frames, change.releases
    mains = {frame.id for frame in site.frames() if not frame.fallback_of and not frame.sizes_moves}
    rehearsable = [receipt for receipt in receipts if receipt.id in mains and receipt.dryers]
    return RegisteredFrames(receipts, releases, rehearsable)


def _charted(result: EvaluationResult) -> ChartedEvaluation:
    return ChartedEvaluation(result.evaluation, charts_by_output(result))


def _read_kept(site: Site, dryer: str, stack: ExitStack, progress: Progress) -> FileContents:
    files = stack.enter_context(in_use(site.store.folder, dryer))
    if not files.lab:
        raise Refused(f"There are no lab results for {dryer} to learn from: add a lab file to its history.")
    return read_files(site, dryer, files, progress)


def read_files(site: Site, dryer: str, files: DataFileSet, progress: Progress) -> FileContents:
    """Read a dryer's files, and sum up what they hold."""
    progress(0, 1, "reading the files")
    history, lab = files.read(plan := site.plan(dryer))
    results, notes = (lab.results, lab.notes) if lab else ([], [])
    times = np.concatenate([block.time for block in history])
    start, end = (moment(times.item(row), plan.timezone) for row in (0, -1))
    warnings = [finding.sentence for finding in lab_findings(plan, times, results)]
    messages = [reworded(note) for note in (*history.notes, *notes)]
    summary = FileSummary(
        files.source(), history.samples, start, end, Counter(result.name for result in results), messages, warnings
    )
    return FileContents(history, results, summary)


def _stage(progress: Progress, stage: str) -> Callable[[int, int], None]:
    progress(0, 1, stage)
    return lambda done, total: progress(done, total, stage)
