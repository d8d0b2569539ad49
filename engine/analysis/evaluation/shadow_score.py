"""Score the frames in shadow against the lab, beside the estimates that were published."""

from dataclasses import replace

import msgspec
import numpy as np

from dryframe.engine.analysis.evaluation.adequacy import overall_verdict
from dryframe.engine.analysis.evaluation.comparison import learns_from_lab
from dryframe.engine.analysis.evaluation.judgement import Judgement
from dryframe.engine.analysis.evaluation.result import Evaluation, EvaluationResult, ScoredOutput
from dryframe.engine.analysis.evaluation.series import Series
from dryframe.engine.inference import shadow
from dryframe.engine.knowledge.moves import shadow_of
from dryframe.engine.knowledge.objections import ShadowReview
from dryframe.engine.runs import read_back
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment
from dryframe.kb.journal.reading import LAST, Snapshot
from dryframe.kb.plan.stored import Plan
from dryframe.kb.records import QUALITIES, Event
from dryframe.kb.registry.knowledge import name_of


def score(store: Store, dryer: str) -> EvaluationResult | None:
    """Compare the shadow's journalled estimates with the published ones. Returns None before its first sample.

    The verdict is on the values that the frames in shadow gave themselves. The changes count every value that would
    be published after promotion, also those from frames that stay in service.
    """
    plan = store.plan(dryer).stored
    in_shadow = shadow_of(plan)
    with store.reading() as journal:
        run = journal.live_run(dryer)
        events = [] if run is None else _events(store, journal, run, plan)
    if not events:
        return None
    first, last = events[0].time, events[-1].time
    log = read_back.read(store, plan, run, first, last, with_estimates=True)
    lab, learns, curves, changes, judgements = log.lab(), learns_from_lab(store, run), [], [], []
    for output in (output for output in plan.outputs if output.name in in_shadow.outputs):
        published = Series.of(log.estimates, output.name).between(first, last)
        shadowed = _series([event for event in events if event.subject == output.name], published)
        was, new, own = (
            ScoredOutput.of(plan, output, series, lab, (first, LAST), learns)
            for series in (published, shadowed, _given_by(shadowed, in_shadow.frames))
        )
        curves.append(replace(own, journalled=published))
        changes.append(new.changes_from(was))
        judgements.append(_judged(own, shadowed))
    evaluation = Evaluation(
        dryer=dryer,
        subject="the frames in shadow",
        frames=list(in_shadow.frames),
        source=log.source,
        start=moment(first, plan.timezone),
        end=moment(last, plan.timezone),
        samples=len(curves[0].series.time),
        verdict=overall_verdict(judgement.verdict for judgement in judgements),
        outputs=judgements,
        changes=changes,
    )
    return EvaluationResult(evaluation, curves, plan.timezone)


def review(store: Store, dryer: str) -> ShadowReview:
    """Sum the score up for the life cycle."""
    frames = shadow_of(store.plan(dryer).stored).frames
    result = score(store, dryer)
    changes = result.evaluation.changes if result else []
    decided = result is not None and result.evaluation.verdict != "undecided"
    return ShadowReview(
        frames, decided, objection(result), [line for change in changes for line in change.findings[1:]]
    )


def objection(result: EvaluationResult | None) -> str | None:
    """Say in a sentence what in a score speaks against promotion, or return None if nothing does."""
    if result is None:
        return "The frames in shadow have not seen live readings yet."
    for judgement, change in zip(result.evaluation.outputs, result.evaluation.changes, strict=True):
        if judgement.verdict != "adequate":
            return f"{judgement.output} in shadow: {judgement.findings[0]}"
        if change.worse or change.lost > change.gained:
            return f"{change.output} is worse in shadow than as published. {' '.join(change.findings)}"
    return None


def _given_by(series: Series, versions: tuple[str, ...]) -> Series:
    """The same rows, with no value where another frame gave it."""
    own = np.array([frame in versions for frame in series.frame], bool)
    quality, frame = np.where(own, series.quality, QUALITIES.index("bad")), series.frame.copy()
    frame[~own] = None
    return replace(series.only(own), quality=quality, frame=frame)


def _judged(own: ScoredOutput, shadowed: Series) -> Judgement:
    """Judge the shadow's own values, or say that there were none."""
    if np.isfinite(own.series.value).any():
        return own.judged()
    others = ", ".join(sorted({name_of(frame) for frame in shadowed.frame[np.isfinite(shadowed.value)]}))
    instead = f"every value came from {others}" if others else "there never was a value"
    return msgspec.structs.replace(own.judged(), findings=[f"Not judged: it never served, and {instead}."])


def _events(store: Store, journal: Snapshot, run: int, plan: Plan) -> list[Event]:
    """The shadow's estimates since its present frames began there, as long as the outputs' units have stood."""
    since = None
    for seq, earlier in store.plans_of_run(journal, run):
        since = (since or seq) if _same_shadow(earlier, plan) else None
    first = since and next(journal.entries(run, since, kinds=("samples",)), None)
    if not first:
        return []
    return [stored.event for stored in journal.events(run, (shadow.KIND,), first.link.first_time or 0)]


def _same_shadow(earlier: Plan, plan: Plan) -> bool:
    if earlier.shadow is None or set(earlier.shadow.frames) != set(shadow_of(plan).frames):
        return False
    return len(earlier.outputs) == len(plan.outputs) and all(
        old.name == new.name and new.is_in(old.unit, old.basis)
        for old, new in zip(earlier.outputs, plan.outputs, strict=True)
    )


def _series(events: list[Event], published: Series) -> Series:
    value = np.array([event.value for event in events], float)
    raw, low, high = (np.array([event.detail.get(key) for event in events], float) for key in ("raw", "low", "high"))
    return Series(
        time=published.time,
        value=value,
        raw=np.where(np.isnan(raw), value, raw),
        low=low,
        high=high,
        quality=np.array([QUALITIES.index(event.detail["quality"]) for event in events], np.intp),
        frame=np.array([event.detail.get("frame") for event in events], object),
        batch=published.batch,
        material=published.material,
    )
