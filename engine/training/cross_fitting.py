"""Estimates over a whole history from frames that never saw the lab results which they are set beside."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dryframe.engine.analysis.evaluation.candidate_plans import CandidatePlans
from dryframe.engine.analysis.evaluation.series import Series, dry_run
from dryframe.engine.inference.compiled_plan import CompiledFrame
from dryframe.engine.runs.store import Store
from dryframe.engine.training.history import LabSeries, TrainingHistory
from dryframe.engine.training.interface import Progress, TrainingTask
from dryframe.engine.training.job import train
from dryframe.engine.training.options import RecurrentOptions, TrainingOptions
from dryframe.engine.training.validation import result_folds
from dryframe.kb.entries import Entry, Mask
from dryframe.kb.schema.forms import checked
from dryframe.kb.schema.frame import Frame

# Of the options that the frame in service was trained with, those that say how, and not on which part of the data.
_METHOD_OPTIONS = ("inputs", "without", "delays", "effects", "exclude", "lab_every", "seed", "recipe", "ranges", "kind")


class FittedFold(NamedTuple):
    """What was trained without one fold of the lab results."""

    held_out: Mask  # over the results
    estimates: list[Series]  # over the whole history, one for each frame; none if nothing adequate was found
    control: Frame | None


def cross_fit(
    store: Store,
    history: TrainingHistory,
    entries: Sequence[Entry],
    output: str,
    results: LabSeries,
    like: CompiledFrame | None,
    with_control: bool,
    progress: Progress,
) -> Iterator[FittedFold]:
    """Train without each fold of `results` in turn, and run the engine over the `entries` that `history` came from.

    The frames are trained as `like` was, without fallbacks, and nothing is registered. `with_control` also identifies
    a control frame, in the first fold that gives one.
    """
    dryer, options = history.plan.dryer, _options_like(like, output)
    plan, vocabulary = store.plan(dryer), store.declared_site().vocabulary()
    batches = history.batch_starts(results.row) * history.has_named_batches()
    folds = result_folds(batches, np.unique(history.material_of(results.row), return_inverse=True)[1])
    numbers = np.unique(folds)
    for done, number in enumerate(numbers):
        progress(done, len(numbers))
        held_out = folds == number
        chosen = replace(options, control=True) if with_control and not options.control else options
        frames = train(TrainingTask(plan, _without(history, output, results, held_out), chosen, vocabulary)).frames
        control = next((frame for frame in frames if frame.control), None)
        with_control &= control is None
        estimates = [
            Series.of(dry_run(CandidatePlans(store, dryer, frame).alone, entries), output)
            for frame in frames
            if not frame.control and any(given.name == output for given in frame.outputs)
        ]
        yield FittedFold(held_out, estimates, control)


def _options_like(frame: CompiledFrame | None, output: str) -> TrainingOptions:
    recorded = frame.definition.evidence.get("options") if frame else None
    method = {key: recorded[key] for key in _METHOD_OPTIONS if key in recorded} if isinstance(recorded, dict) else {}
    source = "The training options of the frame in service"
    if frame and frame.model.stateful:
        return checked(method | {"fallbacks": False}, RecurrentOptions, source)
    return checked(method | {"outputs": [output], "fallbacks": False, "control": False}, TrainingOptions, source)


def _without(history: TrainingHistory, output: str, results: LabSeries, held_out: Mask) -> TrainingHistory:
    """The history without some results, and without the samples that lead up to each from the result before."""
    following = results.row.searchsorted(np.arange(len(history.time)))
    hidden = np.append(held_out, False)[following]
    times = set(results.time[held_out].tolist())
    kept = tuple(result for result in history.results if result.name != output or result.time not in times)
    return dataclasses.replace(history, results=kept, active=history.active & ~hidden, invalid=history.invalid | hidden)
