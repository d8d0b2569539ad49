"""Trains a main static frame and its fallbacks for each output, or says why there are none."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from dryframe.engine.analysis.evaluation.adequacy import LAST_RESULT, constant_name
from dryframe.engine.training.dataset import Dataset
from dryframe.engine.training.diagnosis import Diagnosis, held_out_in
from dryframe.engine.training.frame_parts import name_stem, rounded, scope_of, shortened_name
from dryframe.engine.training.interface import FitResult, Progress, SoftSensor, TrainingTask
from dryframe.engine.training.reports import Attempt, ValidationScores, verdict_sentence
from dryframe.engine.training.static import acceptance, batch_ends
from dryframe.engine.training.static.backtest import Backtest
from dryframe.engine.training.static.export import CorrectedModel, write_frame
from dryframe.engine.training.static.model_search import ModelSearch
from dryframe.kb.entries import Floats
from dryframe.kb.schema.forms import digest, duration
from dryframe.kb.schema.frame import Frame, FrameScope

_MAX_NAMED_SIGNALS = 2  # in a fallback's name
_STEPS_PER_OUTPUT = 100  # of progress
_MAIN_FRAME_COST = 4  # in fallbacks


def fit_static_frames(task: TrainingTask, progress: Progress) -> FitResult:
    """Search for each output's main frame and fallbacks, and return those that are accepted."""
    result, datasets = FitResult(), task.datasets()
    total = len(datasets) * _STEPS_PER_OUTPUT
    for number, dataset in enumerate(datasets):
        progress(number * _STEPS_PER_OUTPUT, total)
        if search := start_search(dataset, len(datasets), result):
            dryers = [
                _DryerFrames(
                    search,
                    dryer,
                    _main_frame_name(dataset, len(datasets), dryer),
                    scope_of(dataset, task.vocabulary, dryer),
                    result,
                )
                for dryer in task.history.dryers()
            ]
            for share in _fit_output(search, dryers):
                progress(int((number + share) * _STEPS_PER_OUTPUT), total)
    result.add_dataset_notes(datasets)
    return result


def _main_frame_name(dataset: Dataset, outputs: int, dryer: str) -> str:
    """Name the main frame of one of so many outputs. A name that was asked for stands alone if there is only one."""
    stem = name_stem(dryer, dataset.options, len(dataset.history.dryers()) > 1)
    return shortened_name(stem if dataset.options.name and outputs == 1 else f"{stem}-{dataset.output.name}")


def start_search(dataset: Dataset, outputs: int, result: FitResult) -> ModelSearch | None:
    """Build a dataset's columns and drop its mistyped results. If too little is left, add a failed attempt instead."""
    if not dataset.shortfall():
        search = ModelSearch(dataset)
        if not dataset.shortfall():  # each step can drop results
            search.drop_outliers()
        if not dataset.shortfall():
            return search
    for dryer in dataset.history.dryers():
        attempt = Attempt(_main_frame_name(dataset, outputs, dryer), dataset.output.name, [], None, dataset.shortfall())
        result.attempts.append(with_verdict(attempt, dataset, dryer))
        result.diagnoses.append(diagnose(attempt, dataset, dryer, np.empty(0)))
    return None


def lab_evidence(search: ModelSearch) -> dict[str, Any]:
    """Give the number of lab results learnt from, and the time between results that is expected in service."""
    spacing = duration(round(search.examples().spacing / 1000) * 1000)
    return {"lab_results": search.dataset.lab.size, "lab_every": spacing}


def with_verdict(attempt: Attempt, dataset: Dataset, dryer: str) -> Attempt:
    """Add its sentence to the attempt at one dryer's main frame."""
    history, output = dataset.history, dataset.output
    rows = dataset.lab.row[history.dryer_of(dataset.lab.row) == dryer]
    subject = f"{output.name} on {dryer}" if len(history.dryers()) > 1 else output.name
    constant, counts = constant_name(len(history.materials(rows))), (len(rows), dataset.results_given(dryer))
    return msgspec.structs.replace(
        attempt, verdict=verdict_sentence(subject, attempt, constant, output.symbol, *counts)
    )


def diagnose(attempt: Attempt, dataset: Dataset, dryer: str, estimates: Floats) -> Diagnosis:
    """Diagnose the attempt at one dryer's main frame, given its held-out `estimates` of that dryer's lab results."""
    history, scores = dataset.history, attempt.scores
    diagnosis = Diagnosis.of(dryer, dataset.output, history.plan.timezone, attempt.fault)
    if not scores or not scores.results:
        return diagnosis
    lab = dataset.lab.where(history.dryer_of(dataset.lab.row) == dryer)
    return msgspec.structs.replace(
        diagnosis,
        frame=attempt.name,
        error=scores.corrected,
        uncorrected=scores.uncorrected,
        baselines={LAST_RESULT: scores.last_lab, constant_name(len(history.materials(lab.row))): scores.constant},
        held_out=held_out_in(history, lab.row, lab.time, lab.value, estimates),
    )


class _DryerFrames:
    """Judges and writes one dryer's frames for one output. Dryers that are trained together share the models."""

    def __init__(self, search: ModelSearch, dryer: str, name: str, scope: FrameScope, result: FitResult) -> None:
        self._search, self._dryer, self.name, self._scope, self._result = search, dryer, name, scope, result
        history, lab = search.dataset.history, search.dataset.lab
        self._results, self._materials = history.dryer_of(lab.row) == dryer, history.material_of(lab.row)

    def add_main(self, main: CorrectedModel, shares: dict[str, float], factors: acceptance.BayesFactors) -> bool:
        """Record the attempt, and add the frame if it is adequate on this dryer's own results. Tells whether it is."""
        dataset, backtest = self._search.dataset, self._search.backtest_on(main, self._results)
        materials, counts = np.unique(self._materials[self._results], return_counts=True)
        by_material = {
            material: self._search.backtest_on(main, self._results & (self._materials == material))
            for material in (materials.tolist() if len(materials) > 1 else ())
        }
        scores = {material: self._scores(own) for material, own in by_material.items() if own.results}
        fault = acceptance.main_fault(backtest, factors)
        attempt = Attempt(self.name, dataset.output.name, [], self._scores(backtest), fault, materials=scores)
        self._result.attempts.append(with_verdict(attempt, dataset, self._dryer))
        cautions, (mean, std, _) = acceptance.cautions(backtest, factors), self._search.output_scaling().line()
        self._result.diagnoses.append(
            msgspec.structs.replace(
                diagnose(attempt, dataset, self._dryer, mean + std * backtest.estimates),
                cautions=[] if fault else cautions,
                effects=[] if fault else list(main.effects),
                lab_every=(round(backtest.narrowest_spacing), round(backtest.widest_spacing)),
            )
        )
        if fault:
            return False
        evidence = {
            "blend": {member: round(share, 3) for member, share in shares.items()},
            "materials": dict(zip(materials.tolist(), counts.tolist(), strict=True)),
        }
        self._result.soft_sensors.append(SoftSensor(dataset, self._add_frame(attempt, main, evidence)))
        dataset.notes += [note for note in cautions if note not in dataset.notes]
        return True

    def add_fallback(self, model: CorrectedModel, omitted: list[str], used: list[str], fault: str | None) -> None:
        """Record the attempt at a fallback, and add the frame unless it has a `fault`."""
        name, output = _fallback_name(self.name, omitted, used), self._search.dataset.output.name
        scores = self._scores(model.backtest)
        self._result.attempts.append(attempt := Attempt(name, output, omitted, scores, fault, fallback_of=self.name))
        if not fault:
            self._add_frame(attempt, model, {"fallback_of": self.name})

    def _scores(self, backtest: Backtest) -> ValidationScores:
        unit = self._search.output_scaling().line()[1]
        errors = backtest.corrected, backtest.uncorrected, backtest.last_lab, backtest.constant
        return ValidationScores(backtest.results, *(rounded(error * unit, 4) for error in errors))

    def _add_frame(self, attempt: Attempt, model: CorrectedModel, evidence: dict[str, Any]) -> Frame:
        search, history = self._search, self._search.dataset.history
        description = f"Trained on {search.dataset.lab.size} lab results from {' and '.join(history.dryers())}"
        description += f", without {', '.join(attempt.without)}." if attempt.without else "."
        if search.catalogue.only_ends:
            description += f" {batch_ends.MEANING}"
        evidence = lab_evidence(search) | evidence | {"validation": msgspec.to_builtins(attempt.scores)}
        texts = attempt.name, description
        frame = write_frame(
            search.catalogue, model, search.typical_rows, search.output_scaling(), self._scope, *texts, evidence
        )
        self._result.add_frame(frame, search.dataset.samples & history.rows_of(self._dryer))
        return frame


def _fit_output(search: ModelSearch, dryers: list[_DryerFrames]) -> Iterator[float]:
    """Fit one output's main model and fallbacks for the dryers, yielding the share of that work which is done."""
    dataset = search.dataset
    main, shares, factors = search.fit_main()
    dryers = [frames for frames in dryers if frames.add_main(main, shares, factors)]
    if dryers and search.catalogue.only_ends:
        dataset.notes.append(f"The batches were sampled only at their ends. {batch_ends.MEANING}")
    groups = search.fallback_groups() if dryers and dataset.options.fallbacks else []
    names = {index: dataset.history.plan.signals[index].name for index in dataset.signals}
    for number, group in enumerate(groups):
        yield (number + _MAIN_FRAME_COST) / (len(groups) + _MAIN_FRAME_COST)
        omitted = [names[index] for index in group]
        used = [signal for signal in names.values() if signal not in omitted]
        fallback = search.fit_fallback(main, group)
        for frames in dryers:
            frames.add_fallback(fallback, omitted, used, acceptance.fallback_fault(fallback.backtest, main.backtest))


def _fallback_name(main: str, omitted: list[str], used: list[str]) -> str:
    """Name a fallback by the signals that it omits or by those that it uses, whichever are fewer."""
    word, signals = ("from", used) if len(used) < len(omitted) else ("without", omitted)
    if len(signals) > _MAX_NAMED_SIGNALS:
        signals = [signals[0], f"and-{len(signals) - 1}-more", digest("-".join(signals))[:4]]
    return shortened_name("-".join([main, word, *signals]))
