"""Chooses the inputs and the recipe for each output of one material: drying first, then temperature, then quality."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dryframe.engine.inference.variable_roles import is_moisture, is_response
from dryframe.engine.training.diagnosis import Diagnosis
from dryframe.engine.training.recurrent.dataset import MaterialDataset
from dryframe.engine.training.recurrent.diagnosis import diagnose
from dryframe.engine.training.recurrent.export import write_frame
from dryframe.engine.training.recurrent.recipes import CURVE_RECIPES, RADIAL, TEMPERATURE_RECIPES, Recipe
from dryframe.engine.training.recurrent.runs import MeasuredRun
from dryframe.engine.training.recurrent.scoring import (
    ValidatedFit,
    choose_fit,
    is_clearly_better,
    judge_state,
    validate_recipe,
)
from dryframe.engine.training.reports import RecurrentFinding
from dryframe.kb.plan.stored import VariablePlan
from dryframe.kb.schema.forms import Pair
from dryframe.kb.schema.frame import Frame

_CLOCK_SHARE = 0.99  # of a signal's variance that goes with the batch's age, from which it is only a clock
_MIN_RUN_SHARE = 0.8  # of the usable runs, which a model must keep if it is to be fed by other frames


class RecipeComparison(NamedTuple):
    """Recipes validated on the same inputs, outputs and runs."""

    runs: dict[int, MeasuredRun]  # by the batch's index
    candidates: list[ValidatedFit]
    chosen: ValidatedFit

    def beats(self, other: "RecipeComparison") -> bool:
        """Tell whether the chosen fit is clearly better than the other's for the first state, on the same runs."""
        comparable = self.runs.keys() == other.runs.keys() and self.chosen.is_eligible()
        return comparable and is_clearly_better(self.chosen.run_errors(), other.chosen.run_errors())


class ModelSelection:
    """Selects one material's models. `run` fills `frames`, `findings`, `diagnoses` and `notes`."""

    def __init__(self, dataset: MaterialDataset, outputs: Sequence[VariablePlan], kind: str | None) -> None:
        self._dataset, self._outputs, self._kind = dataset, outputs, kind
        self.frames: list[Frame] = []
        self.findings: list[RecurrentFinding] = []
        self.diagnoses: list[Diagnosis] = []
        self.notes: list[str] = []
        observed = dict(self._usable_signals())
        running_signals = dataset.plan.running.names if dataset.plan.running else frozenset()
        self._signals = [name for name, (low, high) in observed.items() if high > low]
        self._constant_signals = {
            name: seen for name, seen in observed.items() if name not in self._signals and name not in running_signals
        }

    def skip(self, reason: str) -> None:
        """Record that no output gets a frame."""
        for output in self._outputs:
            self._record(RecurrentFinding(material=self._dataset.material, output=output.name, runs=0, reason=reason))

    def run(self) -> None:
        """Select a model for each output, so that the estimates of the earlier ones can feed the later."""
        temperatures = [output.name for output in self._outputs if output.is_temperature]
        moistures = [output.name for output in self._outputs if is_moisture(output)]
        for name in moistures:
            self._select_drying(name, temperatures[0] if temperatures and name == moistures[0] else None)
        for name in temperatures:
            if all(finding.output != name for finding in self.findings):
                inputs = [*self._signals, *self._first_estimated(moistures)]
                self._conclude(name, self._compare(TEMPERATURE_RECIPES, inputs, [name]))
        moisture, temperature = self._first_estimated(moistures), self._first_estimated(temperatures)
        for output in self._outputs:
            if output.name not in (*moistures, *temperatures):
                self._select_quality(output.name, moisture, temperature)

    def _usable_signals(self) -> Iterator[tuple[str, Pair]]:
        """Yield the signals that can be set or foreseen, with the range that each covered."""
        dataset, options = self._dataset, self._dataset.options
        for name in options.inputs or [signal.name for signal in dataset.plan.stored.signals]:
            if name in options.without or (not options.inputs and is_response(dataset.plan, name)):
                continue
            if (seen := dataset.observed_range(name)) is None:
                self.notes.append(f"{name} is not used for {dataset.material}: too many of its readings are unusable.")
            elif not options.inputs and dataset.age_dependence(name) > _CLOCK_SHARE:
                self.notes.append(f"{name} is not used for {dataset.material}: it only tells the batch's age.")
            else:
                yield name, seen

    def _select_drying(self, moisture: str, temperature: str | None) -> None:
        """Model the moisture alone, unless the paper's one radial network for it and the temperature is better."""
        alone = self._compare(CURVE_RECIPES, self._signals, [moisture])
        joint = self._compare([RADIAL], self._signals, [moisture, temperature]) if temperature else None
        if alone and joint and (self._kind == "pure" or joint.beats(alone)) and self._accept(joint, alone.candidates):
            return
        self._conclude(moisture, alone, joint.candidates if joint else ())

    def _select_quality(self, name: str, moisture: list[str], temperature: list[str]) -> None:
        """Feed a quality with the estimated drying, as in the paper, unless the signals alone are better."""
        direct, fed = self._compare(CURVE_RECIPES, self._signals, [name]), None
        if moisture or temperature:
            inputs = [*moisture, *temperature] if temperature else [*self._signals, *moisture]
            fed = self._compare(CURVE_RECIPES, inputs, [name])
        if (
            fed
            and direct
            and len(fed.runs) >= _MIN_RUN_SHARE * len(direct.runs)
            and (self._kind == "pure" or not direct.beats(fed))
        ):
            self._conclude(name, fed, direct.candidates)
        else:
            self._conclude(name, direct, fed.candidates if fed else ())

    def _compare(
        self, recipes: Sequence[Recipe], inputs: Sequence[str], outputs: Sequence[str]
    ) -> RecipeComparison | None:
        """Validate the recipes of the wanted kind. None if there is none, or the runs are too few or never change."""
        recipes = [recipe for recipe in recipes if self._kind in (None, recipe.kind)]
        by_batch = self._dataset.runs(inputs, outputs)
        runs = list(by_batch.values())
        if len(runs) < 2 or not recipes:
            return None
        conditions, states = self._dataset.conditions(inputs, runs), self._dataset.states(outputs, runs)
        if not all(state.half_span for state in states):
            return None
        candidates = [validate_recipe(recipe, conditions, states, runs) for recipe in recipes]
        return RecipeComparison(by_batch, candidates, choose_fit(candidates))

    def _conclude(self, name: str, comparison: RecipeComparison | None, others: Sequence[ValidatedFit] = ()) -> None:
        """Accept the chosen fit, or failing that the one with the least error, or record why there is no frame."""
        material = self._dataset.material
        if comparison is None:
            reason = "it needs two batches, each with two lab results that differ"
            count = len(self._dataset.runs(self._signals, [name]))
            self._record(RecurrentFinding(material=material, output=name, runs=count, reason=reason))
            return
        least_error = comparison._replace(chosen=min(comparison.candidates, key=ValidatedFit.mean_error))
        if not self._accept(comparison, others) and not self._accept(least_error, others):
            runs, candidates = list(comparison.runs.values()), [*comparison.candidates, *others]
            self._record(judge_state(material, comparison.chosen, 0, candidates, runs), comparison.chosen, runs)

    def _accept(self, comparison: RecipeComparison, others: Sequence[ValidatedFit]) -> bool:
        """Make the chosen fit a frame, if it is adequate for each of its states. `others` only appear in the report."""
        dataset, chosen, runs = self._dataset, comparison.chosen, list(comparison.runs.values())
        findings = [
            judge_state(dataset.material, chosen, state, [*comparison.candidates, *(() if state else others)], runs)
            for state in range(len(chosen.fit.model.states))
        ]
        if not all(finding.adequate for finding in findings):
            return False
        frame = write_frame(dataset, chosen, runs, self._constant_signals, findings)
        self.frames.append(frame)
        for finding in findings:
            self._record(replace(finding, frame=frame.name), chosen, runs)
        dataset.add_estimates(frame)
        return True

    def _record(
        self, finding: RecurrentFinding, fit: ValidatedFit | None = None, runs: Sequence[MeasuredRun] = ()
    ) -> None:
        self.findings.append(finding)
        self.diagnoses.append(diagnose(self._dataset, finding, fit, runs))

    def _first_estimated(self, names: Sequence[str]) -> list[str]:
        """List the first of these outputs that a frame already gives, if any."""
        return [name for name in names if name in self._dataset.estimated][:1]
