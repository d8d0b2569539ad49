"""`train --recipe`: trains a static network as one of the papers does, with no lab correction and no fallback."""

from collections.abc import Sequence

import msgspec
import numpy as np

from dryframe.engine.analysis.evaluation.comparison import compare
from dryframe.engine.analysis.evaluation.judgement import judge
from dryframe.engine.analysis.evaluation.series import Series
from dryframe.engine.models.network import Layers, Scaling
from dryframe.engine.training.dataset import Dataset
from dryframe.engine.training.diagnosis import SignalEffect, by_importance, signal_effect
from dryframe.engine.training.frame_parts import name_stem, rounded, scope_of, shortened_name, standard_scaling
from dryframe.engine.training.interface import FitResult, Progress, TrainingTask
from dryframe.engine.training.recipes.perceptron import backpropagation, levenberg_marquardt
from dryframe.engine.training.recipes.radial import radial
from dryframe.engine.training.reports import Attempt, ValidationScores
from dryframe.engine.training.static.model_search import ModelSearch
from dryframe.engine.training.static.trainer import diagnose, lab_evidence, start_search, with_verdict
from dryframe.engine.training.validation import cross_validate, result_folds
from dryframe.kb.entries import Floats, LabResult
from dryframe.kb.schema.frame import Frame, Input, Normalize, Output

RECIPES = {"drum": backpropagation, "corn": levenberg_marquardt, "radial": radial}
_STEP = 0.25  # standard deviations, by which a signal is raised to see its effect


def fit_recipe_frames(task: TrainingTask, progress: Progress, recipe: str) -> FitResult:
    """Fit a recipe's network, and return it even if it is inadequate, for comparison.

    Outputs with the same samples and inputs share a network, as in the corn paper.
    """
    result, datasets = FitResult(), task.datasets()
    groups: dict[tuple[bytes, tuple[int, ...]], list[ModelSearch]] = {}
    for dataset in datasets:
        if search := start_search(dataset, len(datasets), result):
            groups.setdefault((dataset.lab.row.tobytes(), tuple(dataset.signals)), []).append(search)
    result.add_dataset_notes(datasets)
    stem = task.options.name or f"{name_stem(task.plan.stored.dryer, task.options)}-{recipe}"
    for number, group in enumerate(groups.values()):
        progress(number, len(groups))
        outputs = [search.dataset.output.name for search in group] if len(groups) > 1 else []
        _fit_group(task, recipe, group, shortened_name("-".join([stem, *outputs])), result)
    return result


def _fit_group(task: TrainingTask, recipe: str, group: Sequence[ModelSearch], name: str, result: FitResult) -> None:
    """Fit and cross-validate one network for outputs that share their samples and inputs, and add it to `result`."""
    dataset, plan = group[0].dataset, task.plan.stored
    readings = task.history.readings[:, dataset.lab.row][list(dataset.signals)]
    values = np.array([search.dataset.lab.value for search in group])
    inputs = [
        Input(**plan.signals[index].measure(), range=stats.range, normalize=_scaling(recipe, row))
        for (index, stats), row in zip(dataset.signals.items(), readings, strict=True)
    ]
    outputs = [
        Output(**search.dataset.output.measure(), normalize=_scaling(recipe, row))
        for search, row in zip(group, values, strict=True)
    ]
    output_scaling = Scaling([output.normalize for output in outputs])
    x, y = Scaling([term.normalize for term in inputs]).apply(readings).T, output_scaling.apply(values).T
    fit_layers, seed = RECIPES[recipe], task.options.seed
    fold_networks, predictions = cross_validate(
        result_folds(group[0].examples().batch),
        fit=lambda rows: Layers(fit_layers(x[rows], y[rows], seed)),
        predict=lambda network, rows: output_scaling.undo(network(x[rows].T)).T,
    )
    attempts = [_judge(name, search, row) for search, row in zip(group, np.array(predictions).T, strict=True)]
    validation = {attempt.output: msgspec.to_builtins(attempt.scores) for attempt in attempts}
    frame = Frame(
        format=1,
        name=name,
        description=f"The {recipe} recipe, trained on {len(x)} lab results from {plan.dryer}.",
        applies_to=scope_of(dataset, task.vocabulary),
        inputs=tuple(inputs),
        layers=fit_layers(x, y, seed),
        outputs=tuple(outputs),
        evidence=lab_evidence(group[0]) | {"validation": validation},
    )
    result.add_frame(frame, dataset.samples)
    result.attempts += attempts
    networks = [Layers(frame.layers), *fold_networks]
    for number, (search, attempt) in enumerate(zip(group, attempts, strict=True)):
        diagnosis = diagnose(attempt, search.dataset, plan.dryer, np.array(predictions)[:, number])
        effects = [] if attempt.fault else _effects(dataset, networks, inputs, outputs[number], number, readings)
        result.diagnoses.append(msgspec.structs.replace(diagnosis, effects=effects))


def _effects(
    dataset: Dataset, networks: Sequence[Layers], inputs: list[Input], output: Output, place: int, readings: Floats
) -> list[SignalEffect]:
    """Vary each of the `readings[input, result]` for the frame's network, which is the first, and those of the folds.

    `place` is the output's among those of the networks. They have no memory, so no effect is late.
    """
    scaling, output_scaling = Scaling([term.normalize for term in inputs]), Scaling([output.normalize])

    def change(network: Layers, row: int, values: Floats) -> Floats:
        changed = readings.copy()
        changed[row] = values
        after, before = (output_scaling.undo(network(scaling.apply(x))[[place]])[0] for x in (changed, readings))
        difference: Floats = after - before
        return difference

    effects = []
    for row, (index, stats) in enumerate(dataset.signals.items()):
        step = _STEP * stats.std
        gains, *of_folds = (change(network, row, readings[row] + step) / step for network in networks)
        swapped = change(networks[0], row, np.roll(readings[row], readings.shape[1] // 2))
        signal = dataset.history.plan.signals[index]
        effect = signal_effect(signal, stats.std, swapped, gains, [float(fold.mean()) for fold in of_folds])
        effects.append(msgspec.structs.replace(effect, delay=0 if effect.direction in ("raises", "lowers") else None))
    return by_importance(effects)


def _scaling(recipe: str, values: Floats) -> Normalize:
    """Scale by the drum paper's equation 1, or by the corn paper's equation 13 onto the range that its weights fit."""
    if recipe == "corn" and np.ptp(values):
        return Normalize(min=float(values.min()), max=float(values.max()), to=(-1.0, 1.0))
    return standard_scaling(values)


def _judge(name: str, search: ModelSearch, held_out: Floats) -> Attempt:
    """Judge one output's held-out predictions as `evaluate` judges a replay."""
    output, lab, count = search.dataset.output, search.dataset.lab, len(held_out)
    no_interval, quality, frames = np.full(count, np.nan), np.zeros(count, np.intp), np.full(count, None)
    labels = frames, search.examples().batch, search.dataset.history.material_of(lab.row).astype(object)
    series = Series(lab.time, held_out, held_out, no_interval, no_interval, quality, *labels)
    columns = lab.time.tolist(), lab.reported.tolist(), lab.value.tolist()
    results = [LabResult(output.name, time, reported, value) for time, reported, value in zip(*columns, strict=True)]
    judged = judge(output, series, compare(series, results, lab.time.item(0), 0))
    assert judged.estimate
    assert judged.constant
    errors = judged.estimate, judged.estimate, judged.last_lab or judged.constant, judged.constant
    scores = ValidationScores(judged.estimate.count, *(rounded(error.rmse, 4) for error in errors))
    fault = None if judged.verdict == "adequate" else judged.findings[0].partition(": ")[2].removesuffix(".")
    return with_verdict(
        Attempt(name, output.name, [], scores, fault), search.dataset, search.dataset.history.plan.dryer
    )
