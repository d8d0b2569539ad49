"""Chooses the serving frames to retrain from the live journal, and puts their new versions in shadow."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.knowledge import catalogue
from dryframe.engine.knowledge.life_cycle import ChangeRequest, LifeCycle, ServiceChange
from dryframe.engine.knowledge.registration import RegistrationReceipt
from dryframe.engine.runs import read_back
from dryframe.engine.runs.replay import log_of
from dryframe.engine.runs.store import Store
from dryframe.engine.times import period
from dryframe.engine.training.adaptation.predecessor import RangeChange
from dryframe.engine.training.adaptation.retraining import Retrained, Retrainer
from dryframe.engine.training.diagnosis import Diagnosis
from dryframe.engine.training.interface import Progress
from dryframe.engine.training.kept_reports import keep_report
from dryframe.engine.training.reports import Attempt, RecurrentFinding, TrainingReport
from dryframe.kb.entries import Block, Entry, LabResult
from dryframe.kb.registry.documents import version_of
from dryframe.kb.schema.frame import Frame
from dryframe.ontology.refusal import Refused


class AdaptationRequest(msgspec.Struct, frozen=True, kw_only=True):
    """What to adapt, and from which period of the journal."""

    frame: str | None = None  # by default, each that ranks first for a material in the journal
    start: datetime | None = None
    end: datetime | None = None
    reason: str = ""
    unless_shadowed: bool = False  # refuse if the dryer has other frames in shadow once the training is done


class Adaptation(msgspec.Struct):
    """The outcome of `adapt`. `frames` are now in shadow, and empty if nothing adequate was found."""

    dryer: str
    frames: list[RegistrationReceipt] = []
    ranges: list[RangeChange] = []
    attempts: list[Attempt] = []  # of static frames
    findings: list[RecurrentFinding] = []  # of recurrent frames
    control: list[RegistrationReceipt] = []  # a shadow cannot judge them, so they wait for its promotion
    notes: list[str] = []
    change: ServiceChange | None = None  # names the release; None if there are no frames
    diagnoses: list[Diagnosis] = []  # of each main frame that was tried

    def as_training(self) -> TrainingReport:
        """Give the part that any training reports."""
        return TrainingReport(
            self.dryer, self.frames, [], self.attempts, self.findings, self.notes, self.change, self.diagnoses
        )


def adapt(
    life_cycle: LifeCycle,
    dryer: str,
    earlier: Iterable[Block],
    lab: Sequence[LabResult],
    request: AdaptationRequest,
    progress: Progress,
) -> Adaptation:
    """Retrain the serving frames on the live journal and any `earlier` history, into shadow as one release."""
    store = life_cycle.store
    plan, report = store.plan(dryer), Adaptation(dryer)
    live = read_back.read(store, plan.stored, None, *period(request.start, request.end, plan.stored.timezone))
    entries = [*_log_before(plan, earlier, lab, live.blocks[0].time.item(0)), *live.entries]
    retrainer = Retrainer(store, plan, entries, request.start, request.end)
    materials = retrainer.history.materials()
    serving = _frames_to_adapt(store, plan, materials, request.frame)
    static = [frame for frame in serving if not frame.model.stateful]
    recurrent = dict(_recurrent_frames_by_material(plan, materials, serving))

    retrained: list[Retrained] = []
    for number, old in enumerate(static):
        progress(number, len(static) + len(recurrent))
        retrained.append(retrainer.static(old))
        report.notes += [f"{old.name}: {note}" if len(serving) > 1 else note for note in retrained[-1].result.notes]
    for number, (material, frames) in enumerate(recurrent.items(), len(static)):
        progress(number, len(static) + len(recurrent))
        try:
            retrained.append(retrainer.recurrent(frames, material))
        except Refused as refusal:  # one material's few batches must not hold up the others
            report.notes.append(f"The recurrent frames of {material} are not adapted. {refusal}")
        else:
            report.notes += retrained[-1].result.notes
    for versions in retrained:
        report.ranges += versions.ranges
        report.attempts += versions.result.attempts
        report.findings += versions.result.findings
        report.diagnoses += versions.result.diagnoses

    control_frames: list[Frame] = []
    if not request.frame:
        for old in dict.fromkeys(frame for material in materials for frame in plan.control_frames(material)[:1]):
            result, ranges = retrainer.control(old, retrained)
            control_frames += result.frames
            report.ranges += ranges
            report.notes += result.notes

    new = [frame for versions in retrained for frame in versions.result.frames]
    knowledge = catalogue.read(store)
    if not all(knowledge.is_active(version_of(frame)) for frame in new):
        why = ChangeRequest(reason=request.reason or f"adapted from {live.source}")
        report.change = _into_shadow(life_cycle, dryer, [*new, *control_frames], why, request.unless_shadowed)
        report.frames, report.control = report.change.frames[: len(new)], report.change.frames[len(new) :]
        report.notes += keep_report(store.folder, report.as_training(), life_cycle.by, as_latest=False)
    return report


def _into_shadow(
    life_cycle: LifeCycle, dryer: str, frames: list[Frame], why: ChangeRequest, unless_shadowed: bool
) -> ServiceChange:
    if unless_shadowed:  # the preview's stamp also catches a shadow that is started after this check
        preview = life_cycle.register(frames, "shadow", replace(why, preview=True), together=True)
        if preview.withdrawn or life_cycle.store.plan(dryer).stored.shadow:
            raise Refused(f"Other frames run in shadow on {dryer}, and they stay.")
        why = replace(why, expected=preview.stamp)
    return life_cycle.register(frames, "shadow", why, together=True)


def _log_before(plan: CompiledPlan, history: Iterable[Block], lab: Sequence[LabResult], time: int) -> Iterator[Entry]:
    """Give the part of a history before `time`, from which the journal takes over."""
    blocks = (block.cut(0, count) for block in history if (count := int(block.time.searchsorted(time))))
    return log_of(plan.stored, blocks, [result for result in lab if result.time < time])


def _frames_to_adapt(
    store: Store, plan: CompiledPlan, materials: Sequence[str], reference: str | None
) -> list[CompiledFrame]:
    """List the frame named, or else the first frame and the first recurrent frame for each material and output."""
    rankings = [ranking for material in materials for ranking in plan.candidates(material)[1] or ()]
    if reference:
        version = catalogue.read(store).find(reference).id
        frames = [frame for ranking in rankings for frame in ranking if frame.id == version]
    else:
        frames = [frame for ranking in rankings for frame in (*ranking[:1], *_first_recurrent(ranking))]
    if not frames:
        subject = f"{reference} is no active frame that" if reference else "No active frame"
        raise Refused(f"{subject} serves the journal of {plan.stored.dryer}: train one first.")
    for frame in frames:
        if main := frame.definition.evidence.get("fallback_of"):
            raise Refused(f"{frame.name} is a fallback, which is made with its main frame: activate and adapt {main}.")
    return list(dict.fromkeys(frames))


def _first_recurrent(ranking: Sequence[CompiledFrame]) -> list[CompiledFrame]:
    """List the first recurrent frame, if any. It serves the forecasts, even where another frame outranks it."""
    return [frame for frame in ranking if frame.model.stateful][:1]


def _recurrent_frames_by_material(
    plan: CompiledPlan, materials: Sequence[str], adapted: Sequence[CompiledFrame]
) -> Iterator[tuple[str, list[CompiledFrame]]]:
    """Yield all the recurrent frames of each material, feeders first, if one of them is to be adapted."""
    for material in materials:
        if not (rankings := plan.candidates(material)[1]):
            continue
        frames = []
        for ranking in (rankings[output] for output in plan.stored.order):
            frames += _first_recurrent([frame for frame in ranking if frame in adapted]) or _first_recurrent(ranking)
        if any(frame in adapted for frame in frames):
            yield material, list(dict.fromkeys(frames))
