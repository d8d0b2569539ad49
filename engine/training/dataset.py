"""Selects what one output is learnt from: its sound lab results, and the signals that are fit to be its inputs."""

from dataclasses import dataclass, field

import numpy as np

from dryframe.engine.times import instant
from dryframe.engine.training import screening
from dryframe.engine.training.history import LabSeries, TrainingHistory
from dryframe.engine.training.options import TrainingOptions
from dryframe.engine.training.screening import ReadingStats
from dryframe.kb.entries import Mask
from dryframe.kb.plan.stored import VariablePlan, material_key
from dryframe.ontology.refusal import Refused

MIN_RESULTS = 12
MAX_RESULTS = 6000  # more are thinned evenly
MAX_INPUTS = 32
_MIN_PRESENT = 0.7  # the share of the results that must have a reading of each input
_MIN_COMPLETE = 0.4  # the share that must have a reading of all inputs
_LOOK_BACK = np.array([[0], [3], [8], [20], [60]])  # samples


@dataclass
class Dataset:
    """One output's lab results and input signals. `notes` say what was left out, and why."""

    history: TrainingHistory
    options: TrainingOptions
    output: VariablePlan
    samples: Mask  # those to learn from
    lab: LabSeries
    signals: dict[int, ReadingStats] = field(default_factory=dict)  # the inputs, by index among the plan's signals
    constant_signals: dict[int, ReadingStats] = field(default_factory=dict)  # these can only be watched
    notes: list[str] = field(default_factory=list)

    def drop_results(self, dropped: Mask, reason: str) -> None:
        """Leave out some lab results, and note why."""
        self.note_dropped(int(dropped.sum()), reason)
        self.lab = self.lab.where(~dropped)

    def note_dropped(self, count: int, reason: str) -> None:
        """Note that so many lab results are left out, if any are."""
        if count:
            self.notes.append(f"{count} lab {'result' if count == 1 else 'results'} left out: {reason}.")

    def results_given(self, dryer: str) -> int:
        """Count a dryer's lab results for the output, before any was left out."""
        history = self.history
        times = np.array([result.time for result in history.results if result.name == self.output.name], np.int64)
        return int((history.dryer_of(history.nearest_rows(times)) == dryer).sum())

    def reject_signal(self, name: str, reason: str) -> None:
        """Note that a signal is no input, or refuse if the engineer has asked for it."""
        if name in self.options.inputs:
            raise Refused(f"{name} cannot be an input: {reason}. Leave it out.")
        self.notes.append(f"{name} is not used: {reason}.")

    def shortfall(self) -> str | None:
        """Say why nothing can be learnt from the dataset, if that is so."""
        if self.lab.size < MIN_RESULTS:
            counted = "result is" if self.lab.size == 1 else "results are"
            return f"only {self.lab.size} lab {counted} usable, and it takes at least {MIN_RESULTS}"
        if not np.ptp(self.lab.value):
            return "all of its lab results are the same"
        return None if self.signals else "no signal is fit to be an input"


def build_dataset(history: TrainingHistory, options: TrainingOptions, output: VariablePlan) -> Dataset:
    """Screen an output's lab results, and choose its input signals."""
    requested, paired = requested_samples(history, options), history.lab_series(output.name)
    dataset = Dataset(history, options, output, requested & history.active, paired.where(requested[paired.row]))
    unpaired = sum(result.name == output.name for result in history.results) - paired.size
    dataset.note_dropped(unpaired, "the history has no readings at that time")
    if dataset.lab.size >= MIN_RESULTS:
        dataset.drop_results(
            screening.interpolated(dataset.lab),
            "they lie on straight lines, as when a historian interpolates a tag, and would teach the future",
        )
        dataset.drop_results(
            screening.repeated(dataset.lab), "they only repeat the one before, as a historian holds a tag"
        )
    low, high = output.limits
    dataset.drop_results(~((dataset.lab.value >= low) & (dataset.lab.value <= high)), "physically impossible")
    dataset.drop_results(~dataset.samples[dataset.lab.row], "taken in a stop, a start or an invalid period")
    if dataset.lab.size >= MIN_RESULTS:
        _choose_signals(dataset, paired)
        _keep_strongest_signals(dataset)
    dataset.lab = dataset.lab.where(np.arange(0, dataset.lab.size, dataset.lab.size // MAX_RESULTS + 1))
    return dataset


def requested_samples(history: TrainingHistory, options: TrainingOptions) -> Mask:
    """Mark the samples that are within the options' dates and of their material. Refuses if there is none."""
    time, zone = history.true_time, history.plan.timezone
    requested = np.ones(len(time), bool)
    if options.start:
        requested &= time >= instant(options.start, zone)
    if options.end:
        requested &= time < instant(options.end, zone)
    for start, end in options.exclude:
        requested &= (time < instant(start, zone)) | (time >= instant(end, zone))
    if options.material:
        for segment in history.segments:
            requested[segment.start : segment.stop] &= material_key(segment.material) == material_key(options.material)
    if not requested.any():
        raise Refused("No part of the history is within the dates and of the material asked for.")
    return requested


def _choose_signals(dataset: Dataset, all_results: LabSeries) -> None:
    history, options = dataset.history, dataset.options
    for index, signal in enumerate(history.plan.signals):
        if not options.allows_input(signal.name):
            continue
        readings = history.readings[index]
        present = np.isfinite(readings[dataset.lab.row]).mean()
        if present == 0 or (present < _MIN_PRESENT and not options.inputs):
            dataset.reject_signal(signal.name, "it has no usable reading beside many of the lab results")
        elif not signal.lab and screening.copies_target(history.time, readings, all_results):
            dataset.reject_signal(signal.name, f"it copies or interpolates the lab's {dataset.output.name}")
        else:
            stats = screening.reading_stats(readings[dataset.samples])
            low, high = np.clip(stats.range, *options.ranges.get(signal.name, stats.range)).tolist()
            if low == high:
                dataset.reject_signal(signal.name, "it never moves")
                dataset.constant_signals[index] = stats._replace(range=(low, high))
            else:
                dataset.signals[index] = stats._replace(range=(low, high))


def _keep_strongest_signals(dataset: Dataset) -> None:
    """Where signals are too many, or too often missing, drop those that correlate least with the results."""
    values = dataset.lab.value
    usable, strength = {}, {}
    for index in dataset.signals:
        delayed = dataset.history.readings[index, np.maximum(dataset.lab.row - _LOOK_BACK, 0)]
        usable[index] = np.isfinite(delayed[0])
        correlations = (
            screening.abs_correlation(readings, values) + screening.abs_correlation(np.diff(readings), np.diff(values))
            for readings in delayed
        )
        strength[index] = max(*correlations, 1e-9)

    def drop(index: int, reason: str) -> None:
        dataset.reject_signal(dataset.history.plan.signals[index].name, reason)
        del usable[index], dataset.signals[index]

    for index in sorted(usable, key=lambda index: -strength[index])[MAX_INPUTS:]:
        drop(index, f"it is not among the {MAX_INPUTS} strongest signals")
    enough = max(_MIN_COMPLETE * len(values), MIN_RESULTS)
    while len(usable) > 1 and not dataset.options.inputs and np.all([*usable.values()], axis=0).sum() < enough:
        worst = max(usable, key=lambda index: (~usable[index]).mean() / strength[index])
        drop(worst, "too few lab results have it and every other input")
    if usable:
        dataset.drop_results(~np.all([*usable.values()], axis=0), "an input had no usable reading")
