"""The diagnosis of a recurrent model: its held-out batches, and what each condition does to its curves."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from dryframe.engine.analysis.evaluation.adequacy import CONSTANT, FIRST_RESULT
from dryframe.engine.training.diagnosis import Diagnosis, SignalEffect, by_importance, held_out, signal_effect
from dryframe.engine.training.recurrent.dataset import MaterialDataset
from dryframe.engine.training.recurrent.fitting import KineticFit
from dryframe.engine.training.recurrent.runs import MeasuredRun, RunStack
from dryframe.engine.training.recurrent.scoring import MIN_RUNS, ValidatedFit
from dryframe.engine.training.reports import RecurrentFinding
from dryframe.kb.entries import Floats

_STEP = 0.1  # standard deviations


def diagnose(
    dataset: MaterialDataset, finding: RecurrentFinding, fit: ValidatedFit | None, runs: Sequence[MeasuredRun]
) -> Diagnosis:
    """Diagnose the output of a finding. `fit` is the model that was judged on the `runs`, if there was one."""
    plan, fault = dataset.plan.stored, None if finding.adequate else finding.reason
    diagnosis = Diagnosis.of(plan.dryer, dataset.variable(finding.output), plan.timezone, fault)
    diagnosis = replace(diagnosis, material=finding.material)
    if fit is None or finding.rmse is None:
        return diagnosis
    state = [state.name for state in fit.fit.model.states].index(finding.output)
    times = [run.times[1:][np.isfinite(run.results[state, 1:])] for run in runs]
    batches = np.repeat(np.arange(len(runs)), [len(own) for own in times])
    predicted, measured = fit.predicted_and_measured(state)
    baselines = {FIRST_RESULT: finding.first_result_rmse or 0.0, CONSTANT: finding.constant_rmse or 0.0}
    cautions = []
    if finding.adequate and finding.reason:
        cautions.append(f"{finding.reason.capitalize()}.")
    elif finding.adequate and finding.rmse >= min(baselines.values()):
        cautions.append("It beats the lab alone only on batches whose conditions lie between those of the others.")
    return replace(
        diagnosis,
        error=finding.rmse,
        baselines=baselines,
        cautions=cautions,
        held_out=held_out(np.concatenate(times), measured, predicted, [finding.material] * len(batches), batches),
        effects=_effects(dataset, fit, state, runs) if finding.adequate and len(runs) >= MIN_RUNS else [],
    )


def _effects(
    dataset: MaterialDataset, fit: ValidatedFit, state: int, runs: Sequence[MeasuredRun]
) -> list[SignalEffect]:
    """Raise each condition throughout every batch, and take it from another batch."""
    stack, effects = RunStack.of(runs), []
    fold_fits = {id(held.fit): held.fit for held in fit.held_out}.values()

    def change(model: KineticFit, condition: int, values: Floats) -> Floats:
        conditions = stack.conditions.copy()
        conditions[:, condition] = values
        difference: Floats = model.predict(stack._replace(conditions=conditions)) - model.predict(stack)
        own: Floats = difference[stack.state == state]
        return own

    for number, condition in enumerate(fit.fit.model.conditions):
        values = stack.conditions[:, number]
        spread = float(np.hstack([run.conditions[number] for run in runs]).std()) or condition.half_span
        step = _STEP * spread
        gains = change(fit.fit, number, values + step) / step
        fold_gains = [float(change(model, number, values + step).mean()) / step for model in fold_fits]
        swapped = change(fit.fit, number, np.roll(values, len(runs) // 2, axis=-1))
        effects.append(signal_effect(dataset.variable(condition.name), spread, swapped, gains, fold_gains))
    return by_importance(effects)
