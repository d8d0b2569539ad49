"""Lab results, each with when its sample was taken and when it became known."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dryframe.adapters.files import limits
from dryframe.adapters.files.history import HistoryFile
from dryframe.adapters.files.notes import Notes
from dryframe.adapters.files.opening import settled_layouts
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.ordering import local_time_text, merge_same_times
from dryframe.adapters.files.reader import FileReader, TimedRows
from dryframe.adapters.files.sheet import EMPTY, Readable
from dryframe.adapters.files.variables import REPORTED, Expected
from dryframe.engine.runs.lab_rows import by_result, standing_row
from dryframe.kb.entries import LabResult, LabRow
from dryframe.kb.plan.stored import Plan
from dryframe.ontology.refusal import Refused


class _Results(NamedTuple):
    """Some results of one variable as arrays, which can be counted before any row is made of them."""

    name: str
    time: NDArray[Any]
    reported: NDArray[Any]
    values: NDArray[Any]
    states: NDArray[Any]

    def rows(self) -> Iterator[LabRow]:
        columns = (array.tolist() for array in (self.time, self.reported, self.values, self.states))
        for time, known, value, state in zip(*columns, strict=True):
            number = value if math.isfinite(value) else None
            if state == "final" and (number is None or math.isnan(known)):
                yield LabRow(self.name, time, time, None, "waiting")
            else:
                yield LabRow(self.name, time, time if math.isnan(known) else int(known), number, state)


class LabFile:
    """The lab results in one or more files, with `notes` on how they were read.

    `results` are in order of `reported`. A sample that was reported again has both of its results, and one that was
    cancelled has none. `rows` also has what is cancelled or not yet authorised.

    A faulty row refuses the files, unless `row_by_row`: then it is left out, with a sentence in `faults`.
    """

    def __init__(
        self, paths: Sequence[Readable], plan: Plan, options: Options, history: HistoryFile | None, row_by_row: bool
    ) -> None:
        expected = Expected.in_lab(plan, history.days if history else frozenset())
        if history:
            expected = replace(expected, begins=history.begins, batch_starts=history.expected.batch_starts)
        self._reader = reader = FileReader(paths, expected, options, Notes(row_by_row))
        self._expected = expected
        found, count = [], 0
        for results in (results for chunk in reader for results in self._results_in(chunk)):
            found.append(results)
            count += len(results.time)
            limits.within(limits.LAB_RESULTS, count, reader.source, "lab results")
        rows = [row for results in found for row in results.rows()]
        first, last = options.period or (-np.inf, np.inf)
        self.rows = list(self._without_replicates([row for row in rows if first <= row.time <= last]))

        self.results = _uncancelled(self.rows, [variable.name for variable in expected.variables])
        given = {row.name for row in self.rows}
        absent = [variable.name for variable in expected.variables if variable.name not in given]
        missing = [f"No lab result for {', '.join(absent)}."] if absent else []
        self.notes, self.faults = [*missing, *reader.notes.sentences()], reader.notes.faults

    def layouts(self) -> list[dict[str, Any]]:
        """Return the layout of each kind of file that was read, as `site.yaml` keeps it."""
        return settled_layouts(self._reader.layouts)

    def _results_in(self, chunk: TimedRows) -> Iterator[_Results]:
        reported = chunk.values[0] if REPORTED in chunk.slots else chunk.time
        places = [place for place, slot in enumerate(chunk.slots) if slot in chunk.states]
        blank = (chunk.values[places] == EMPTY).all(axis=0)
        for place in places:
            slot, values = chunk.slots[place], chunk.values[place]
            name, states = self._expected.name(slot), chunk.states[slot]
            kept = (values != EMPTY) | (states == "waiting") | (blank & (states == "cancelled"))
            yield _Results(name, chunk.time[kept], reported[kept], values[kept], states[kept])

    def _without_replicates(self, rows: list[LabRow]) -> Iterator[LabRow]:
        """Yield the rows with one final value for each report. One that cannot be told is made to wait."""
        cancelled = {(row.name, row.time, row.reported, row.value) for row in rows if row.state == "cancelled"}
        reports: dict[tuple[str, int, int], list[float]] = {}
        for row in rows:
            if row.state != "final" or row.value is None or (row.name, row.time, row.reported, row.value) in cancelled:
                yield row
            else:
                reports.setdefault((row.name, row.time, row.reported), []).append(row.value)
        for (name, time, known), values in reports.items():
            try:
                yield LabRow(name, time, known, self._one_value(name, time, known, values))
            except Refused as refusal:
                self._reader.notes.refuse_row(refusal)
                yield LabRow(name, time, time, None, "waiting")

    def _one_value(self, name: str, time: int, known: int, replicates: list[float]) -> float:
        reader, expected = self._reader, self._expected
        if known < time:
            taken, told = local_time_text(time, expected.timezone), local_time_text(known, expected.timezone)
            raise Refused(f"{reader.source}: the sample of {taken} is reported earlier, at {told}: correct one time.")
        if len(replicates) == 1:
            return replicates[0]
        slot = [variable.name for variable in expected.variables].index(name)
        times = np.full(len(replicates), time)
        return float(merge_same_times(reader, (slot,), times, np.array([replicates]))[1].item())


def _uncancelled(rows: list[LabRow], names: list[str]) -> list[LabResult]:
    """Return the final rows of the results that stand, in order of report, then of sampling, then of `names`."""
    results = [
        LabResult(row.name, row.time, row.reported, row.value)
        for group in by_result(rows).values()
        if (standing := standing_row(group))
        for row in group
        if row.state == "final" and (row.reported < standing.reported or row is standing)
    ]
    return sorted(results, key=lambda result: (result.reported, result.time, names.index(result.name)))
