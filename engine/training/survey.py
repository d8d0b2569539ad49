"""A history as training will see it, for looking at first: readings, failures, lab results, stops, gaps and batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.runs.replay import log_of
from dryframe.engine.training.history import build_history
from dryframe.kb.entries import Block, Floats, InvalidPeriod, LabResult, Mask, Times

_LARGEST = float(np.finfo(np.float32).max)


class Periods(NamedTuple):
    """Periods from each of `starts` to its end, in µs since 1970 UTC."""

    starts: Times
    ends: Times


class Survey(NamedTuple):
    """A dryer's checked history. All fields are plain arrays, so that a long one can be mapped from disk."""

    time: Times
    readings: NDArray[np.float32]  # [signal, sample]; NaN where missing or failed
    failed: Mask  # [signal, sample]: there is a reading, but the sensor checks reject it
    stopped: Mask
    active: Mask  # running, settled, of a known material and in no invalid period: what training may learn from
    invalid: Mask
    batch_rows: Times  # where a batch or a material begins
    batches: NDArray[np.str_]  # the name of each, or nothing
    materials: NDArray[np.str_]
    lab_variable: Times  # among the plan's signals, then its outputs
    lab_time: Times  # rising
    lab_value: Floats

    def rows(self, start: int, end: int) -> slice:
        """Give the samples from one time to another, both included."""
        return slice(int(self.time.searchsorted(start)), int(self.time.searchsorted(end, "right")))

    def periods(self, marked: Mask, rows: slice, period: int) -> Periods:
        """Give the periods of the `marked` among some `rows`. The last sample of each lasts for one `period`."""
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
        time = self.time[rows]
        return Periods(time[edges[::2]], time[edges[1::2] - 1] + period)

    def gaps(self, rows: slice, gap: int, period: int) -> Periods:
        """Give the periods of over `gap` µs without a sample, among some `rows` and to either side of them."""
        time = self.time[max(rows.start - 1, 0) : rows.stop + 1]
        before = np.flatnonzero(np.diff(time) > gap)
        return Periods(time[before] + period, time[before + 1])

    def batch_periods(self, period: int) -> Periods:
        """Give the period of each of `batches` and `materials`."""
        return Periods(
            self.time[self.batch_rows], self.time[np.append(self.batch_rows[1:], len(self.time)) - 1] + period
        )

    def lab(self, variable: int) -> tuple[Times, Floats]:
        """Give the times and values of one variable's lab results."""
        own = self.lab_variable == variable
        return self.lab_time[own], self.lab_value[own]

    def save(self, folder: Path) -> None:
        """Write each array into a file of an existing folder."""
        for name, array in self._asdict().items():
            np.save(folder / f"{name}.npy", array)

    @staticmethod
    def mapped(folder: Path) -> "Survey":
        """Open a saved survey. Only what is used is read from the disk."""
        arrays: Iterator[Any] = (np.asarray(np.load(folder / f"{name}.npy", "r")) for name in Survey._fields)
        return Survey(*arrays)


def survey(
    plan: CompiledPlan, history: Iterable[Block], lab: Sequence[LabResult], invalid: Iterable[InvalidPeriod] = ()
) -> Survey:
    """Run a history through the same sensor checks as training and service, and keep what a person needs to see."""
    given = []

    def noted(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            given.append(~np.isnan(block.readings) | (False if block.flags is None else block.flags != 0))
            yield block

    checked = build_history(plan, chain(log_of(plan.stored, noted(history), lab), invalid))
    firsts = [segment for segment in checked.segments if segment.new_batch or not segment.start]
    results = [result for result in checked.results if result.name in plan.places and result.value is not None]
    results.sort(key=lambda result: result.time)
    return Survey(
        time=checked.time,
        readings=checked.readings.clip(-_LARGEST, _LARGEST, out=checked.readings).astype(np.float32),
        failed=np.hstack(given) & np.isnan(checked.readings),
        stopped=~checked.running,
        active=checked.active,
        invalid=checked.invalid,
        batch_rows=np.array([segment.start for segment in firsts], np.int64),
        batches=np.array([segment.batch or "" for segment in firsts]),
        materials=np.array([segment.material for segment in firsts]),
        lab_variable=np.array([plan.places[result.name] for result in results], np.int64),
        lab_time=np.array([result.time for result in results], np.int64),
        lab_value=np.array([result.value for result in results], float),
    )
