"""Compare two releases by their errors against the same lab results, over the same samples. Nothing is recorded."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from dryframe.engine.analysis.evaluation.adequacy import MIN_RESULTS
from dryframe.engine.analysis.evaluation.candidate_plans import release_plan
from dryframe.engine.analysis.evaluation.evaluate import (
    EvaluationRequest,
    require_paired_results,
    run_log,
    was_trained_on,
)
from dryframe.engine.analysis.evaluation.judgement import differ_significantly, with_unit
from dryframe.engine.analysis.evaluation.result import ScoredOutput
from dryframe.engine.analysis.evaluation.scores import Scores, scores
from dryframe.engine.analysis.evaluation.series import Series, dry_run
from dryframe.engine.knowledge import releases
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment, period
from dryframe.kb.entries import Block, LabResult, Mask
from dryframe.kb.records import QUALITIES
from dryframe.kb.schema.frame import Frame
from dryframe.ontology.refusal import Refused


class ReleaseErrors(msgspec.Struct, frozen=True):
    """How one release did on one output. Errors are on the lab results at which both releases gave a value."""

    corrected: Scores | None
    uncorrected: Scores | None
    qualities: dict[str, int]  # samples


class OutputComparison(msgspec.Struct, frozen=True, kw_only=True):
    """Two releases on one output that both give."""

    output: str
    symbol: str
    lab_results: int  # in the period, whether scored or not
    releases: tuple[ReleaseErrors, ReleaseErrors]
    better: str | None  # the id of the release with the lower RMSE, unless the difference could be chance
    finding: str


class ReleaseComparison(msgspec.Struct, frozen=True, kw_only=True):
    """Two releases side by side, as `dryframe compare --json` prints them."""

    dryer: str
    releases: dict[str, str]  # the title of each by its id, in the order given
    source: str
    start: datetime
    end: datetime
    samples: int
    outputs: list[OutputComparison]
    notes: list[str]


def compare_releases(
    store: Store,
    dryer: str,
    references: tuple[str, str],
    history: Iterable[Block] | None,
    lab: Sequence[LabResult],
    request: EvaluationRequest,
    progress: Callable[[int, int], None],
) -> ReleaseComparison:
    """Run a history, or else the journal, through each release with its own fallbacks and lab correction."""
    plan, known = store.plan(dryer).stored, releases.read(store)
    pair = [known.named([reference])[0] for reference in references]
    if pair[0] is pair[1]:
        raise Refused(f"Both are the release {pair[0].id}: name another to compare it with.")
    titles = {release.id: releases.title(known, release, plan.timezone) for release in pair}
    plans, given = zip(*(release_plan(store, dryer, release.id) for release in pair), strict=True)
    if not (shared := sorted(given[0] & given[1])):
        raise Refused(f"{' and '.join(titles)} give no output in common on {dryer}, so they cannot be compared.")
    span = period(request.start, request.end, plan.timezone)
    log = run_log(store, plan, history, lab, request, span, with_estimates=False)
    outputs, results, scored = [plan.outputs[index] for index in shared], log.lab(), []
    with threadpool_limits(1):
        for done, compiled in enumerate(plans):
            progress(done, len(plans))
            estimates = dry_run(compiled, log.entries)
            scored.append(
                [ScoredOutput.of(plan, out, Series.of(estimates, out.name), results, span) for out in outputs]
            )
    require_paired_results(scored[0], results, plan.timezone)

    notes = []
    for release, curves, indices in zip(pair, scored, given, strict=True):
        frames = [frame for frame in map(known.document, release.versions) if isinstance(frame, Frame)]
        if any(was_trained_on(frame, dryer, curves) for frame in frames):
            notes.append(f"{titles[release.id]}, learnt from some of this period, which flatters it.")
        if alone := [plan.outputs[index].name for index in sorted(indices.difference(shared))]:
            notes.append(f"Only {titles[release.id]}, gives {' and '.join(alone)}.")
    time = scored[0][0].series.time
    return ReleaseComparison(
        dryer=dryer,
        releases=titles,
        source=log.source,
        start=moment(time.item(0), plan.timezone),
        end=moment(time.item(-1), plan.timezone),
        samples=len(time),
        outputs=[_compared(first, second, titles) for first, second in zip(*scored, strict=True)],
        notes=notes,
    )


def _compared(first: ScoredOutput, second: ScoredOutput, titles: dict[str, str]) -> OutputComparison:
    both = np.isfinite(first.paired.estimates.value + second.paired.estimates.value)
    sides, symbol, better = (_errors(first, both), _errors(second, both)), first.output.symbol, None
    if (count := int(both.sum())) < MIN_RESULTS:
        finding = f"Not compared: both gave a value at only {count} lab results, and it takes {MIN_RESULTS}."
    else:
        errors = [(side.paired.estimates.value - side.paired.lab)[both] for side in (first, second)]
        sizes = dict(zip(titles, (side.corrected.rmse for side in sides if side.corrected), strict=True))
        lower, higher = sorted(sizes, key=sizes.__getitem__)
        figures = f"RMSE {with_unit(sizes[lower], symbol)} against {with_unit(sizes[higher], symbol)}"
        if differ_significantly(*errors):
            better, finding = lower, f"{titles[lower]}, has the lower error: {figures}, on {count} lab results."
        else:
            finding = f"Neither is clearly better: {figures}, on {count} lab results, which could be chance."
    return OutputComparison(
        output=first.output.name, symbol=symbol, lab_results=len(both), releases=sides, better=better, finding=finding
    )


def _errors(side: ScoredOutput, both: Mask) -> ReleaseErrors:
    paired = side.paired.where(both)
    lab, estimates = paired.lab, paired.estimates
    qualities = dict(zip(QUALITIES, np.bincount(side.series.quality, minlength=len(QUALITIES)).tolist(), strict=True))
    return ReleaseErrors(
        scores(lab, estimates.value, estimates.low, estimates.high), scores(lab, estimates.raw), qualities
    )
