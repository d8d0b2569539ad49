"""The training job: read the history, let the model kind fit and validate, record provenance, and register."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

import msgspec
import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from dryframe.engine.knowledge.life_cycle import ChangeRequest, LifeCycle, ServiceChange
from dryframe.engine.knowledge.objections import Objected
from dryframe.engine.runs.read_back import invalid_periods
from dryframe.engine.runs.replay import log_of
from dryframe.engine.times import instant
from dryframe.engine.training.control.trainer import fit_control_frame
from dryframe.engine.training.frame_parts import name_stem, provenance, shortened_name
from dryframe.engine.training.history import build_history
from dryframe.engine.training.interface import FitResult, Progress, Trainer, TrainingTask, no_progress
from dryframe.engine.training.kept_reports import keep_report
from dryframe.engine.training.options import RecurrentOptions, TrainingOptions, check_options
from dryframe.engine.training.pooling import pooled_history
from dryframe.engine.training.reports import TrainingReport
from dryframe.kb.entries import Block, LabResult
from dryframe.kb.registry.documents import body_of, version_of
from dryframe.kb.registry.knowledge import Evaluated, name_of
from dryframe.kb.schema.forms import digest
from dryframe.ontology.refusal import Refused


def train_and_register(
    life_cycle: LifeCycle,
    dryer: str,
    history: Iterable[Block],
    lab: Sequence[LabResult],
    others: Mapping[str, tuple[Iterable[Block], Sequence[LabResult]]],
    options: TrainingOptions,
    activate: bool,
    reason: str,
    progress: Progress,
) -> TrainingReport:
    """Train frames of the kind that the options ask for, and register them as one release.

    `others` holds the history and lab results of further dryers, which learn together with the first. Periods marked
    invalid on a live dryer are left out of its history too.
    """
    store = life_cycle.store
    if dryer in others:
        raise Refused(f"{dryer} is named twice: give all of its files together.")
    vocabulary, tasks = store.declared_site().vocabulary(), []
    check_options(store.plan(dryer).stored, options, vocabulary)
    for name, (samples, results) in {dryer: (history, lab), **others}.items():
        plan = store.plan(name)
        entries = chain(log_of(plan.stored, samples, results), invalid_periods(store, name))
        tasks.append(TrainingTask(plan, build_history(plan, entries), options, vocabulary))
    result = train(*tasks, progress=progress)
    zone = tasks[0].plan.stored.timezone
    left_out = [(instant(start, zone), instant(end, zone)) for start, end in options.exclude]
    report = TrainingReport(
        dryer, [], [], result.attempts, result.findings, result.notes, None, result.diagnoses, left_out
    )
    if result.frames:
        change = _register(life_cycle, dryer, result, activate, reason)
        names = {name_of(receipt.id) for receipt in change.frames}
        retired = [version for version in change.retired if name_of(version) not in names]
        report = replace(report, frames=change.frames, retired=retired, change=change)
    report.notes.extend(keep_report(store.folder, report, life_cycle.by))
    return report


def _register(life_cycle: LifeCycle, dryer: str, result: FitResult, activate: bool, reason: str) -> ServiceChange:
    """Register the release. An objection to its activation does not lose the training: it becomes a note."""
    register = partial(life_cycle.register, result.frames, together=True, verdicts=_inadequate(dryer, result))
    if activate:
        try:
            return register("activate", ChangeRequest(reason=reason))
        except Objected as objected:
            result.notes.append(f"The release is not activated. {objected}")
    return register(None, ChangeRequest(reason=reason))


def train(*tasks: TrainingTask, progress: Progress = no_progress) -> FitResult:
    """Fit frames to the histories of one dryer or more, and a control frame beside each dryer's soft sensors.

    The tasks have the same options. Nothing is registered.
    """
    options, pooled = tasks[0].options, len(tasks) > 1
    history = pooled_history([task.history for task in tasks], options)
    result = run_trainer(_trainer_for(options), dataclasses.replace(tasks[0], history=history), progress)
    for task in tasks if options.control else ():
        dryer = task.plan.stored.dryer
        if sensors := [
            sensor for sensor in result.soft_sensors if sensor.frame.applies_to.dryer == dryer or not pooled
        ]:
            name = shortened_name(f"{name_stem(dryer, options, pooled)}-control")
            control = run_trainer(partial(fit_control_frame, sensors=sensors, name=name), task)
            result.frames += control.frames
            result.notes += [f"{dryer}: {note}" if pooled else note for note in control.notes]
    return result


def run_trainer(trainer: Trainer, task: TrainingTask, progress: Progress = no_progress) -> FitResult:
    """Let one model kind fit its frames, and record in each the data and options that it came from."""
    with threadpool_limits(1), np.errstate(all="ignore"):  # threads only slow such small matrices
        result = trainer(task, progress)
    result.frames = [
        replace(frame, evidence=provenance(task.history, result.samples[frame.name], task.options) | frame.evidence)
        for frame in result.frames
    ]
    return result


def _trainer_for(options: TrainingOptions) -> Trainer:
    """Choose the model kind. Each is imported late, as each loads other slow parts of SciPy."""
    if isinstance(options, RecurrentOptions):
        from dryframe.engine.training.recurrent.trainer import fit_recurrent_frames

        return partial(fit_recurrent_frames, kind=options.kind)
    if options.recipe:
        from dryframe.engine.training.recipes.trainer import fit_recipe_frames

        return partial(fit_recipe_frames, recipe=options.recipe)
    from dryframe.engine.training.static.trainer import fit_static_frames

    return fit_static_frames


def _inadequate(dryer: str, result: FitResult) -> list[Evaluated]:
    """Give the verdict on each inadequate frame, which is kept for comparison but needs a reason to serve."""
    return [
        Evaluated(
            id=version_of(frame),
            document=digest(body_of(frame)),
            dryer=dryer,
            verdict="inadequate",
            alone=True,
            reason=f"Inadequate in validation: {attempt.fault}, for {attempt.output} on {dryer}.",
            figures=msgspec.to_builtins(attempt),
        )
        for frame in result.frames
        for attempt in result.failed_attempts(frame)
    ]
