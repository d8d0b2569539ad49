"""Reads a log as training needs it: the readings that pass the sensor checks, and the lab results that stand."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.lab import standing
from dryframe.engine.inference.lab_pairing import UNPAIRED, paired_rows
from dryframe.engine.inference.observation import observe
from dryframe.engine.inference.segment import segments
from dryframe.engine.inference.state import State
from dryframe.engine.inference.step import step
from dryframe.engine.models.features.computed import FeatureComputer
from dryframe.kb.entries import Entry, Floats, InvalidPeriod, Lab, LabResult, Mask, PlanChange, Samples, Times
from dryframe.kb.plan.stored import Plan, material_key
from dryframe.ontology.refusal import Refused

Rows = NDArray[np.intp]


class HistorySegment(NamedTuple):
    """The rows `start:stop` of a history, which have one batch, one material and no long gap.

    The end of a block ends a segment too, so a long batch can have several.
    """

    start: int
    stop: int
    material: str
    batch: str | None
    batch_start: int  # µs
    new_batch: bool  # it begins a batch or a material
    restarted: bool  # that, or it follows a long gap
    dryer: str
    shift: int = 0  # µs added to its times, in a history that pools several dryers


class LabSeries(NamedTuple):
    """One variable's lab results in order of sampling, each with the row of the sample to which it belongs."""

    row: Rows
    time: Times
    reported: Times
    value: Floats

    @property
    def size(self) -> int:
        """The number of results."""
        return len(self.row)

    def where(self, keep: Mask | Rows) -> "LabSeries":
        """Select some of the results."""
        return LabSeries(self.row[keep], self.time[keep], self.reported[keep], self.value[keep])


@dataclass(frozen=True)
class TrainingHistory:
    """A dryer's checked readings and standing lab results. The masks have one element for each sample."""

    plan: Plan
    time: Times
    readings: Floats  # [signal, sample], NaN where unusable; a signal from the lab is held from its report
    active: Mask  # running, settled, of a known material, and in no invalid period
    segments: list[HistorySegment]
    results: tuple[LabResult, ...]
    running: Mask  # not known to be stopped
    invalid: Mask

    def lab_series(self, name: str) -> LabSeries:
        """Pair a variable's lab results with samples as in service, leaving out those that have no sample."""
        results = sorted((result for result in self.results if result.name == name), key=lambda result: result.time)
        time = np.array([result.time for result in results], np.int64)
        reported = np.array([max(result.reported, result.time) for result in results], np.int64)
        values = np.array([result.value for result in results], float)
        rows = paired_rows(self.time, time, self.plan.gap)
        return LabSeries(rows, time, reported, values).where(rows != UNPAIRED)

    def nearest_rows(self, times: Times) -> Rows:
        """Give the row of the sample nearest to each of some times."""
        return np.searchsorted(self.time[:-1] + np.diff(self.time) // 2, times)

    def batch_starts(self, rows: Rows) -> Times:
        """Give the time at which each row's batch began."""
        return np.array([segment.batch_start for segment in self.segments], np.int64)[self._segment_numbers(rows)]

    def materials(self, rows: Rows | None = None) -> list[str]:
        """List the materials of some rows, by default of all, in alphabetical order."""
        numbers = range(len(self.segments)) if rows is None else np.unique(self._segment_numbers(rows)).tolist()
        return sorted({self.segments[number].material for number in numbers})

    def material_of(self, rows: Rows) -> NDArray[np.str_]:
        """Give each row's material."""
        return np.array([segment.material for segment in self.segments])[self._segment_numbers(rows)]

    def dryer_of(self, rows: Rows) -> NDArray[np.str_]:
        """Give each row's dryer."""
        return np.array([segment.dryer for segment in self.segments])[self._segment_numbers(rows)]

    def dryers(self) -> list[str]:
        """List the dryers in the order of their rows. Only a pooled history has more than one."""
        return list(dict.fromkeys(segment.dryer for segment in self.segments))

    def rows_of(self, dryer: str) -> Mask:
        """Mark one dryer's samples."""
        return self._by_sample([segment.dryer == dryer for segment in self.segments])

    @cached_property
    def true_time(self) -> Times:
        """The times at which the samples were really taken. They differ from `time` only in a pooled history."""
        shifts: Times = self._by_sample([segment.shift for segment in self.segments])
        return self.time - shifts

    def classes(self, material: str) -> tuple[str, ...]:
        """List a material's own class and its ancestors; none for an unknown material."""
        known = self.plan.materials.get(material_key(material))
        return known.classes if known else ()

    def has_named_batches(self) -> bool:
        """Tell whether any sample carries a batch's name."""
        return any(segment.batch for segment in self.segments)

    def computed_inputs(self, computer: FeatureComputer, inputs: Floats, rows: Rows) -> Floats:
        """Run the service's feature code over `inputs[input, sample]`, and return `[feature, row]` at rising `rows`."""
        memory, parts = None, []
        computers = {material: computer.for_material(self.classes(material)) for material in self.materials()}
        for segment in self.segments:
            samples = slice(segment.start, segment.stop)
            wanted = rows[rows.searchsorted(segment.start) : rows.searchsorted(segment.stop)] - segment.start
            timing = segment.batch_start, segment.restarted, segment.new_batch
            advance = computers[segment.material].advance
            memory, part = advance(memory, self.time[samples], inputs[:, samples], *timing, wanted)
            parts.append(part)
        return np.hstack(parts)

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 of the samples and of the lab results, whatever the form of the files that held them."""
        samples = hashlib.sha256(self.time.astype("<i8").tobytes())
        for signal in self.readings:
            samples.update(np.where(np.isnan(signal), np.inf, signal).astype("<f8").tobytes())
        labels = [(segment.start, segment.material, segment.batch) for segment in self.segments if segment.new_batch]
        samples.update(repr(labels).encode())
        results = sorted((result.name, result.time, result.reported, result.value) for result in self.results)
        return {"history": samples.hexdigest(), "lab": hashlib.sha256(repr(results).encode()).hexdigest()}

    def _by_sample(self, by_segment: list[Any]) -> NDArray[Any]:
        return np.repeat(by_segment, [segment.stop - segment.start for segment in self.segments])

    def _segment_numbers(self, rows: Rows) -> Rows:
        return np.searchsorted([segment.start for segment in self.segments], rows, "right") - 1


@np.errstate(all="ignore")
def build_history(plan: CompiledPlan, entries: Iterable[Entry]) -> TrainingHistory:
    """Run a log through the stages of inference that come before any frame.

    An invalid period counts wherever in the log it is declared.
    """
    state, _ = step(plan, State(), PlanChange(plan=plan.key))
    times, readings, active, running = [], [], [], []
    history_segments: list[HistorySegment] = []
    results: list[LabResult] = []
    invalid_periods = []
    for entry in entries:
        if isinstance(entry, Samples):
            for segment in segments(plan, state, entry.block):
                state, observed = observe(plan, state, segment)
                start = history_segments[-1].stop if history_segments else 0
                labels = segment.material, segment.batch, segment.batch_start, segment.new_batch, segment.restarted
                history_segments.append(HistorySegment(start, start + len(segment.time), *labels, plan.stored.dryer))
                times.append(segment.time)
                running.append(observed.running)
                readings.append(observed.readings.values[: len(plan.stored.signals)])
                known_material = np.full(len(segment.time), segment.candidates is not None)
                settled = observed.status.active
                active.append(known_material if settled is None else known_material & settled)
        elif isinstance(entry, InvalidPeriod):
            invalid_periods.append(entry)
        elif not isinstance(entry, PlanChange):
            state, _ = step(plan, state, entry)
            if isinstance(entry, Lab):
                results += entry.results
    if not history_segments:
        raise Refused("The history has no readings: there is nothing to learn from.")
    time = np.concatenate(times)
    invalid = np.zeros(len(time), bool)
    for period in invalid_periods:
        invalid[time.searchsorted(period.start) : time.searchsorted(period.end, "right")] = True
    return TrainingHistory(
        plan=plan.stored,
        time=time,
        readings=np.concatenate(readings, axis=1),
        active=np.concatenate(active) & ~invalid,
        segments=history_segments,
        results=standing(results),
        running=np.concatenate(running),
        invalid=invalid,
    )
