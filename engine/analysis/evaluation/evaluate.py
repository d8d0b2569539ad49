"""Judge a frame, or the active ones together, on a history or on the journal, and record the verdict."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from dryframe.engine.analysis.evaluation.adequacy import overall_verdict
from dryframe.engine.analysis.evaluation.candidate_plans import CandidatePlans, active_plan
from dryframe.engine.analysis.evaluation.changes import JournalChanges
from dryframe.engine.analysis.evaluation.comparison import learns_from_lab
from dryframe.engine.analysis.evaluation.importance import importance
from dryframe.engine.analysis.evaluation.result import Evaluation, EvaluationResult, ScoredOutput
from dryframe.engine.analysis.evaluation.series import Series, dry_run
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.knowledge import catalogue, registration
from dryframe.engine.runs import read_back
from dryframe.engine.runs.read_back import RunLog
from dryframe.engine.runs.replay import log_of
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, moment, parse_time, period
from dryframe.kb.entries import Block, Entry, LabResult
from dryframe.kb.journal.reading import LAST
from dryframe.kb.plan.stored import Plan
from dryframe.kb.registry import documents
from dryframe.kb.registry.knowledge import Evaluated
from dryframe.kb.registry.revision import Revision
from dryframe.kb.schema.forms import microseconds
from dryframe.kb.schema.frame import Frame
from dryframe.ontology.refusal import Refused

_LEAD_IN = microseconds("14d")  # of journal read before the period, so that filters and corrections have settled
_PROGRESS_STEPS = 100
_IN_SAMPLE = "It was trained on some of this period, so these scores flatter it: judge it on later data too."


class EvaluationRequest(msgspec.Struct, frozen=True, kw_only=True):
    """What to evaluate, and over which period."""

    frame: str | os.PathLike[str] | Frame | None = None  # name[@version], a file or a frame; None for the active ones
    start: datetime | None = None
    end: datetime | None = None
    run: int | None = None  # of the journal, where no history is given; by default the live one
    source: str = ""  # what to call a given history
    importance: bool = False  # costs a run of the engine for each signal


def evaluate(
    store: Store,
    dryer: str,
    history: Iterable[Block] | None,
    lab: Sequence[LabResult],
    request: EvaluationRequest,
    by: str,
    progress: Callable[[int, int], None],
) -> EvaluationResult:
    """Run a history through the engine, score the estimates against the lab, and record the verdict.

    Without a history it is a rehearsal: it reads a run of the journal, and also says what would have changed.
    `progress` is told the work done and the work in all.
    """
    plan = store.plan(dryer).stored
    candidate = None if request.frame is None else CandidatePlans(store, dryer, _requested_frame(store, request.frame))
    compiled = candidate.alone if candidate else active_plan(store, dryer)
    subjects = [
        compiled.frame(index)
        for index, bound in enumerate(compiled.stored.frames)
        if candidate is None or bound.id == candidate.version
    ]
    if not subjects:
        raise Refused(f"No active frame fits {dryer}: name the frame to judge.")
    given = sorted({outlet.output for frame in subjects for outlet in frame.bound.outlets})
    outputs, zone = [plan.outputs[index] for index in given], plan.timezone
    span = period(request.start, request.end, zone)
    log = run_log(store, plan, history, lab, request, span)
    results = log.lab()

    def advance(share: float) -> None:
        progress(int(_PROGRESS_STEPS * share / (2 if request.importance else 1)), _PROGRESS_STEPS)

    with threadpool_limits(1):
        estimates = dry_run(compiled, _with_progress(log.entries, advance))
        scored = [ScoredOutput.of(plan, output, Series.of(estimates, output.name), results, span) for output in outputs]
        require_paired_results(scored, results, zone)
        judgements = [output.judged() for output in scored]
        if request.importance:
            sizes = importance(compiled, log.blocks, results, lambda share: advance(1 + share))
            judgements = [replace(judgement, importance=sizes[judgement.output]) for judgement in judgements]
        changes, scored = _beside_journal(store, candidate.among_active if candidate else compiled, log, scored, span)

    time = scored[0].series.time
    served = {share.frame for judgement in judgements for share in judgement.frames}
    frames = [frame for frame in subjects if candidate or frame.id in served]
    in_sample = any(was_trained_on(frame.definition, dryer, scored) for frame in frames)
    if in_sample:
        judgements = [replace(judgement, findings=[*judgement.findings, _IN_SAMPLE]) for judgement in judgements]
    evaluation = Evaluation(
        dryer=dryer,
        subject=candidate.version if candidate else "the active frames",
        frames=[frame.id for frame in frames],
        source=log.source,
        start=moment(time.item(0), zone),
        end=moment(time.item(-1), zone),
        samples=len(time),
        verdict=overall_verdict(judgement.verdict for judgement in judgements),
        outputs=judgements,
        changes=changes,
        in_sample=in_sample,
    )
    _record(store, evaluation, by, candidate.frame if candidate else None)
    return EvaluationResult(evaluation, scored, zone)


def _record(store: Store, evaluation: Evaluation, by: str, candidate: Frame | None) -> None:
    """Add an event about each version that was judged. A candidate is kept with it, since it may not be registered."""
    deciding = next(output for output in evaluation.outputs if output.verdict == evaluation.verdict)
    reason = f"{deciding.findings[0].removesuffix('.')}, for {deciding.output} on {evaluation.dryer}."
    without_shares = [replace(output, frames=[]) for output in evaluation.outputs]
    figures = msgspec.to_builtins(replace(evaluation, outputs=without_shares))
    serving = [[share.frame for share in output.frames] for output in evaluation.outputs]

    def change(revision: Revision) -> None:
        for version in evaluation.frames:
            event = Evaluated(
                id=version,
                document=revision.keep(candidate) if candidate else revision.knowledge.versions[version].document,
                dryer=evaluation.dryer,
                verdict=evaluation.verdict,
                in_sample=evaluation.in_sample,
                alone=candidate is not None or all(frames == [version] for frames in serving),
                reason=reason,
                figures={key: figures[key] for key in ("source", "start", "end", "samples", "outputs")},
            )
            revision.add(event)

    registration.revise(store, by, change)


def _requested_frame(store: Store, given: str | os.PathLike[str] | Frame) -> Frame:
    if isinstance(given, str) and not _looks_like_a_path(given):
        read = [catalogue.show(store, catalogue.read(store).find(given, prefer_active=False).id)]
    else:
        read = documents.gather([given])
    if len(read) != 1 or not isinstance(read[0], Frame):
        raise Refused(f"{given} is not a single frame: evaluate one at a time.")
    return read[0]


def _looks_like_a_path(text: str) -> bool:
    return Path(text).suffix.lower() in (".yaml", ".yml", ".json") or "/" in text or "\\" in text


def run_log(
    store: Store,
    plan: Plan,
    history: Iterable[Block] | None,
    lab: Sequence[LabResult],
    request: EvaluationRequest,
    span: tuple[int, int],
    *,
    with_estimates: bool = True,
) -> RunLog:
    """Return the given history as a log, or else the journal's from a while before `span`. Refuses an empty span."""
    start, end = span
    if history is not None:
        if request.run is not None:
            raise Refused("Give either a history or a run of the journal, not both.")
        log = RunLog(list(log_of(plan, history, lab)), request.source or "given data")
    elif lab:
        raise Refused(
            "A rehearsal uses the journal's own lab results: leave out the lab's files (`--lab`), or add a history."
        )
    else:
        log = read_back.read(store, plan, request.run, max(start - _LEAD_IN, -LAST), end, with_estimates)
    if not any(((block.time >= start) & (block.time <= end)).any() for block in log.blocks):
        raise Refused(f"There are no readings in {log.source}{' in that period' if log.blocks else ''}.")
    return log


def was_trained_on(frame: Frame, dryer: str, scored: Sequence[ScoredOutput]) -> bool:
    """Tell whether any of the scored lab results lies in the period that a frame learnt from."""
    texts = [frame.evidence.get(key) for key in ("first", "last")]
    try:
        first, last = (instant(parse_time(str(text)), "UTC") for text in texts)
    except Refused:  # evidence is free, and only `train` writes these
        return False
    overlaps = (((output.paired.time >= first) & (output.paired.time <= last)).any() for output in scored)
    return frame.evidence.get("dryer") == dryer and any(overlaps)


def _with_progress(entries: Sequence[Entry], advance: Callable[[float], None]) -> Iterator[Entry]:
    for done, entry in enumerate(entries, 1):
        yield entry
        advance(done / len(entries))


def require_paired_results(scored: Sequence[ScoredOutput], lab: Sequence[LabResult], zone: str) -> None:
    """Refuse a score without any lab result beside a sample, and say why there is none."""
    if any(len(output.paired.lab) for output in scored):
        return
    names = [paired.output.name for paired in scored]
    sampled = [result.time for result in lab if result.name in names]
    if not sampled:
        raise Refused(f"There is no lab result for {' or '.join(names)}, so there is nothing to judge by.")
    time = scored[0].series.time
    results = f"{moment(min(sampled), zone)} to {moment(max(sampled), zone)}"
    samples = f"{moment(time.item(0), zone)} to {moment(time.item(-1), zone)}"
    raise Refused(f"No lab result ({results}) falls among the readings ({samples}): check the dates and the time zone.")


def _beside_journal(
    store: Store, plan: CompiledPlan, log: RunLog, scored: list[ScoredOutput], span: tuple[int, int]
) -> tuple[list[JournalChanges], list[ScoredOutput]]:
    """What would have changed with `plan` in force, and the scored outputs with their journalled estimates added."""
    if not len(log.estimates):
        return [], scored
    estimates, lab = dry_run(plan, log.entries), log.lab()
    changes, completed = [], []
    for candidate in scored:
        output = candidate.output
        old, new = Series.of(log.estimates, output.name), Series.of(estimates, output.name)
        if len(old.between(*span).time):  # an output may be newer than the journal
            was = ScoredOutput.of(plan.stored, output, old, lab, span, learns_from_lab(store, log.run))
            would_be = ScoredOutput.of(plan.stored, output, new.at(np.isin(new.time, old.time)), lab, span)
            changes.append(would_be.changes_from(was))
            candidate = dataclasses.replace(candidate, journalled=was.series)
        completed.append(candidate)
    return changes, completed
