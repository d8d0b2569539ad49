"""Trains recurrent frames for each material in a history of batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from dryframe.engine.inference.lab_pairing import UNPAIRED, paired_rows
from dryframe.engine.training.dataset import requested_samples
from dryframe.engine.training.history import TrainingHistory
from dryframe.engine.training.interface import FitResult, Progress, TrainingTask
from dryframe.engine.training.recurrent.batches import RecordedBatch, assign_results, split_into_batches
from dryframe.engine.training.recurrent.dataset import MaterialDataset, whole_periods
from dryframe.engine.training.recurrent.model_selection import ModelSelection
from dryframe.kb.entries import LabResult, Mask
from dryframe.ontology.refusal import Refused

MAX_BATCHES = 60  # of a material; the latest are used
_STEPS_PER_BATCH = 32  # in a long one


def fit_recurrent_frames(task: TrainingTask, progress: Progress, kind: str | None) -> FitResult:
    """Choose a model for each material and output, of one `kind` or of any, and return the adequate ones."""
    plan, history, options = task.plan, task.history, task.options
    requested = requested_samples(history, options) & ~history.invalid
    batches, lab = split_into_batches(history, requested, options.ranges), _usable_results(history, requested)
    if len(batches) < 2:
        raise Refused(
            f"A recurrent frame needs at least two batches, and the history holds {len(batches)}: name them in a batch "
            "column, or train a soft sensor instead."
        )
    outputs = task.outputs(lab)
    datasets, result = list(_material_datasets(task, batches, lab)), FitResult()
    for number, dataset in enumerate(datasets):
        progress(number, len(datasets))
        selection = ModelSelection(dataset, outputs, kind)
        if plan.candidates(dataset.material)[1] is None:
            selection.skip("the material is unknown: declare it under classes in site.yaml")
        else:
            selection.run()
        within = (history.time >= dataset.batches[0].time[0]) & (history.time <= dataset.batches[-1].time[-1])
        for frame in selection.frames:
            result.add_frame(frame, within & requested)
        result.findings += selection.findings
        result.diagnoses += selection.diagnoses
        result.notes += selection.notes
    return result


def _usable_results(history: TrainingHistory, requested: Mask) -> list[LabResult]:
    """List the outputs' results that are physically possible, and whose sample is among those requested."""
    limits = {output.name: output.limits for output in history.plan.outputs}
    times = np.array([result.time for result in history.results], np.int64)
    rows = paired_rows(history.time, times, history.plan.gap)
    # A batch can be sampled more sparsely than the site's gap. Its results still count, with the sample before them.
    rows = np.where(rows == UNPAIRED, np.maximum(history.time.searchsorted(times, "right") - 1, 0), rows)
    return [
        result
        for result, is_requested in zip(history.results, requested[rows], strict=True)
        if is_requested
        and result.name in limits
        and result.value is not None
        and limits[result.name][0] <= result.value <= limits[result.name][1]
    ]


def _material_datasets(
    task: TrainingTask, batches: Sequence[RecordedBatch], lab: Sequence[LabResult]
) -> Iterator[MaterialDataset]:
    for material in dict.fromkeys(batch.material for batch in batches):
        own = [batch for batch in batches if batch.material == material]
        long_batch = float(np.quantile([batch.length for batch in own], 0.9))
        step = whole_periods(long_batch / _STEPS_PER_BATCH, task.plan.stored.period)
        measured = [batch for batch in assign_results(own, lab, step) if batch.results]
        yield MaterialDataset(task.plan, (measured or own)[-MAX_BATCHES:], step, task.options)
