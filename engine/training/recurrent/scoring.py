"""Scores recipes on held-out runs, simulated from their first result: which is best, and whether it is adequate."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dryframe.engine.analysis.evaluation.adequacy import CONSTANT, FIRST_RESULT, Baseline, unbeaten
from dryframe.engine.training.frame_parts import rounded
from dryframe.engine.training.recurrent.fitting import KineticFit, fit_model
from dryframe.engine.training.recurrent.model import KineticModel, ModelVariable
from dryframe.engine.training.recurrent.recipes import Recipe
from dryframe.engine.training.recurrent.runs import MeasuredRun, RunStack
from dryframe.engine.training.reports import CandidateScore, RecurrentFinding
from dryframe.engine.training.validation import cross_validate, run_folds
from dryframe.kb.entries import Floats, Mask

MIN_RUNS = 3  # with one run left to fit, no effect of a condition can be learnt, so recipes cannot be compared
_MIN_RUNS_FOR_PURE = 5  # with fewer, a network with no curve under it wins only by luck
_HUGE = 1e100  # stands for the error of a simulation that diverged


class HeldOutRun(NamedTuple):
    """A run, the fit that was made without it, and that fit's prediction of its results."""

    run: RunStack
    fit: KineticFit
    predicted: Floats


class ValidatedFit(NamedTuple):
    """A recipe's fit to all runs, with its cross-validation."""

    fit: KineticFit
    held_out: tuple[HeldOutRun, ...]

    def is_eligible(self) -> bool:
        """Tell whether there are enough runs for this kind of recipe to displace another."""
        return self.fit.model.recipe.kind != "pure" or len(self.held_out) >= _MIN_RUNS_FOR_PURE

    def run_errors(self, state: int = 0) -> Floats:
        """Give the mean squared error of a state on each held-out run."""
        errors = [(predicted - run.value)[run.state == state] for run, _, predicted in self.held_out]
        return np.maximum(np.fmin([np.mean(error**2) for error in errors], _HUGE), 1 / _HUGE)

    def mean_error(self) -> float:
        """Give the mean over the runs of the first state's mean squared error."""
        return float(self.run_errors().mean())

    def predicted_and_measured(self, state: int) -> tuple[Floats, Floats]:
        """Give all held-out predictions of a state, and the lab results beside them."""
        chosen = np.concatenate([held.run.state for held in self.held_out]) == state
        predicted = np.concatenate([held.predicted for held in self.held_out])
        return predicted[chosen], np.concatenate([held.run.value for held in self.held_out])[chosen]


def validate_recipe(
    recipe: Recipe, conditions: Sequence[ModelVariable], states: Sequence[ModelVariable], runs: Sequence[MeasuredRun]
) -> ValidatedFit:
    """Fit a recipe to all runs, and cross-validate it by run."""
    whole = fit_model(KineticModel(recipe, conditions, states, runs), runs)

    def fit_fold(chosen: Mask) -> KineticFit:
        others = list(compress(runs, chosen))
        return fit_model(KineticModel(recipe, conditions, states, others), others, whole.noise)

    def predict_fold(fit: KineticFit, chosen: Mask) -> list[HeldOutRun]:
        stacks = [RunStack.of([run]) for run in compress(runs, chosen)]
        return [HeldOutRun(stack, fit, fit.predict(stack)) for stack in stacks]

    fold_fits, held_out = cross_validate(run_folds(len(runs)), fit_fold, predict_fold)
    return ValidatedFit(_refit_if_stuck(whole, fold_fits, runs), tuple(held_out))


def is_clearly_better(errors: Floats, others: Floats) -> bool:
    """Tell whether mean squared errors, paired by run, are lower in all and by more than one standard error."""
    if len(others) < MIN_RUNS or errors.mean() >= others.mean():
        return False
    gains = np.log(others / errors)
    return bool(gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)))


def choose_fit(fits: Sequence[ValidatedFit]) -> ValidatedFit:
    """Choose the first recipe, or a hybrid with a lower error, unless another is clearly better than that one.

    A hybrid's prior keeps it near its curve, so little is risked by taking it.
    """
    hybrids = [fit for fit in fits if fit.fit.model.recipe.kind == "hybrid" and len(fit.held_out) >= MIN_RUNS]
    default = min([fits[0], *hybrids], key=ValidatedFit.mean_error)
    better = [fit for fit in fits if fit.is_eligible() and is_clearly_better(fit.run_errors(), default.run_errors())]
    return min(better, key=ValidatedFit.mean_error, default=default)


def judge_state(
    material: str, chosen: ValidatedFit, state: int, candidates: Sequence[ValidatedFit], runs: Sequence[MeasuredRun]
) -> RecurrentFinding:
    """Score one state of the chosen fit against a constant and against holding each run's first result.

    Both the fit and its held-out predictions must be adequate. The latter may instead be judged on the interior runs
    alone, and must then halve both errors: the others needed an extrapolation that the frame's ranges rule out in
    service. With two runs all is extrapolation, and only the fit is judged.
    """
    name, stack = chosen.fit.model.states[state].name, RunStack.of(runs)
    own = stack.state == state
    predicted, measured = chosen.predicted_and_measured(state)
    errors, fitted_errors = predicted - measured, (chosen.fit.predict(stack) - stack.value)[own]
    baseline_errors = {
        FIRST_RESULT: stack.start_values[state, stack.run[own]] - measured,
        CONSTANT: measured.mean() - measured,
    }

    def beats_baselines(frame_errors: Floats, results: Mask | slice = slice(None), factor: float = 1.0) -> bool:
        frame_rmse = factor * _rmse(frame_errors[results])
        return not unbeaten(
            Baseline(key, _rmse(theirs[results]), frame_rmse) for key, theirs in baseline_errors.items()
        )

    too_few = len(runs) < MIN_RUNS
    validated = too_few or beats_baselines(errors)
    if not validated and (interior := _interior_runs(runs)[stack.run[own]]).any():
        validated = beats_baselines(errors, interior, factor=2.0)
    adequate = validated and beats_baselines(fitted_errors)
    baseline_rmse = {key: _rmse(theirs) for key, theirs in baseline_errors.items()}
    if not adequate:
        reason = f"it does no better than {min(baseline_rmse, key=baseline_rmse.__getitem__)}"
    else:
        reason = "two batches are too few to compare curves or to test the signals' effects" if too_few else ""
    r = float(np.corrcoef(predicted, measured)[0, 1])
    return RecurrentFinding(
        material=material,
        output=name,
        runs=len(runs),
        adequate=adequate,
        reason=reason,
        rmse=_rmse(errors),
        fitted_rmse=_rmse(fitted_errors),
        r=round(r, 4) if np.isfinite(r) else None,
        first_result_rmse=baseline_rmse[FIRST_RESULT],
        constant_rmse=baseline_rmse[CONSTANT],
        candidates=[_candidate_score(candidate, name, candidate is chosen) for candidate in candidates],
    )


def _refit_if_stuck(whole: KineticFit, fold_fits: Sequence[KineticFit], runs: Sequence[MeasuredRun]) -> KineticFit:
    """Restart the fit to all runs from a fold's fit, if that suits them far better: only folds are validated."""
    stack = RunStack.of(runs)

    def cost(fit: KineticFit) -> float:
        return float(np.fmin(np.mean(((fit.predict(stack) - stack.value) / whole.noise[stack.state]) ** 2), _HUGE))

    best_fold = min(fold_fits, key=cost)
    if cost(whole) <= 1.5 * cost(best_fold):
        return whole
    return min(whole, fit_model(best_fold.model, runs, start=best_fold.parameters), key=cost)


def _interior_runs(runs: Sequence[MeasuredRun]) -> Mask:
    """Mark the runs whose mean conditions lie within those of the others."""
    means = np.array([run.conditions.mean(axis=1) for run in runs])
    slack, interior = 0.02 * np.ptp(means, axis=0), []
    for index, own in enumerate(means):
        others = np.delete(means, index, axis=0)
        interior.append(((others.min(axis=0) - slack <= own) & (own <= others.max(axis=0) + slack)).all())
    return np.array(interior)


def _candidate_score(candidate: ValidatedFit, output: str, chosen: bool) -> CandidateScore:
    model = candidate.fit.model
    states, inputs = [state.name for state in model.states], [condition.name for condition in model.conditions]
    predicted, measured = candidate.predicted_and_measured(states.index(output))
    recipe = f"{model.recipe.name} for {' and '.join(states)}" if len(states) > 1 else model.recipe.name
    return CandidateScore(recipe, model.recipe.kind, inputs, _rmse(predicted - measured), chosen)


def _rmse(errors: Floats) -> float:
    """Compute the root mean square to five digits, as a finite number that JSON can hold."""
    return rounded(np.fmin(np.sqrt(np.mean(errors**2)), _HUGE), 5)
