"""Following a history's rows as series that run in one direction of time, so that two sensors are never merged."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dryframe.adapters.files.notes import quoted
from dryframe.adapters.files.ordering import SENSOR_REMEDY, local_time_text, one_row_per_time
from dryframe.adapters.files.reader import FileReader, TimedRows
from dryframe.adapters.files.same_header import FILE_MARK, TwoSensors, file_marks
from dryframe.adapters.files.sheet import Sheet
from dryframe.adapters.files.spool import Part, Spool
from dryframe.adapters.files.timestamps import HOUR
from dryframe.ontology.refusal import Refused

_OCCASIONAL = 0.2  # the share of rows that may repeat the time before
_LEAST_OVERLAP = 4  # readings in each series; fewer may be the seam between two exports
_ROUNDING = 0.02  # by this share, two exports of one sensor may differ


class _Series(NamedTuple):
    sheet: Sheet
    tag: tuple[str, ...]
    restarts: int  # how often the table had gone back in time before it


class SeriesCheck:
    """Spools a history's chunks, and refuses series that give one signal differently through the same hours."""

    def __init__(self, reader: FileReader, spool: Spool) -> None:
        self._reader, self._spool = reader, spool
        self._parts: dict[_Series, list[Part]] = {}
        self._latest: dict[object, tuple[int, int]] = {}  # by table, its last time and its restarts so far
        self._rising: Counter[object] = Counter()  # by table, its steps forward less those back
        self._spare: Counter[object] = Counter()  # by table, how many rows it has had that repeated no time

    def spooled(self, chunk: TimedRows) -> Iterator[Part]:
        """Spool a chunk, as a part for each time that it goes back. Rows that are merely shuffled make one part."""
        table, time, values = (chunk.sheet, chunk.tag, chunk.slots), chunk.time, chunk.values
        last, restarts = self._latest.get(table, (time[0], 0))
        steps = np.diff(time, prepend=last)
        self._rising[table] += int(np.sign(steps).sum())
        way = 1 if self._rising[table] >= 0 else -1  # the newest row may be first
        back, repeats = np.flatnonzero(way * steps < 0), int((steps[1:] == 0).sum())
        self._spare[table] += len(time) - 1 - int(repeats / _OCCASIONAL)
        if (
            repeats
            and self._spare[table] >= 0
            and chunk.has_seconds
            and not (back.any() or self._reader.options.conflicts)
        ):
            time, values, _ = one_row_per_time(time[::way], values[:, ::way], "last")  # two readings in one second
            fate = "had the time of the row before and were merged with it, keeping the later reading"
            self._reader.notes.count("row", fate, repeats)
        if np.count_nonzero(back) > (len(steps) - 1) / _LEAST_OVERLAP:
            yield self._spool.add(chunk.slots, time, values)
            return
        cuts = back[np.abs(steps[back]) >= 3 * np.median(np.abs(steps))][:1000].tolist() if len(back) else []
        for number, (start, stop) in enumerate(pairwise([0, *cuts, len(time)])):
            if start < stop:
                yield (part := self._spool.add(chunk.slots, time[start:stop], values[:, start:stop]))
                self._parts.setdefault(_Series(chunk.sheet, chunk.tag, restarts + number), []).append(part)
        self._latest[table] = chunk.time[-1], restarts + len(cuts)

    def refuse_two_sensors(self) -> None:
        """Refuse series that log one signal through the same hours, and mostly at other times or with other values."""
        spans = {one: (min(p.first for p in own), max(p.last for p in own)) for one, own in self._parts.items()}
        parts = [(series, part) for series, own in self._parts.items() for part in own]
        reaching: dict[int, list[tuple[_Series, Part]]] = {}  # by slot, the earlier parts that reach this far
        for one, part in sorted(parts, key=lambda pair: pair[1].first):
            for slot in (slot for slot in part.slots if not self._reader.expected.is_label(slot)):
                earlier = [pair for pair in reaching.get(slot, []) if pair[1].last > part.first]
                reaching[slot] = [*earlier, (one, part)]
                for other, its_part in [pair for pair in earlier if pair[0] != one][-3:]:
                    firsts, lasts = zip(spans[one], spans[other], strict=True)
                    overlap, whole = min(lasts) - max(firsts), max(lasts) - min(firsts)
                    was_set_back = one[:2] == other[:2] and overlap <= min(2 * HOUR, whole / 2)  # its clock
                    if not was_set_back and self._differ(part, its_part, slot, one.sheet is other.sheet):
                        raise self._refusal(other, one, slot, part.first)

    def _differ(self, one: Part, other: Part, slot: int, in_one_table: bool) -> bool:
        """Whether two parts mostly disagree while both run. Between files, --conflicts excuses only rounding."""
        series = []
        for part in (one, other):
            time, (values,) = self._spool.between([part], (slot,), one.first, min(one.last, other.last) + 1)
            series.append((time[np.isfinite(values)], values[np.isfinite(values)]))
        (times, readings), (other_times, other_readings) = series
        _, here, there = np.intersect1d(times, other_times, return_indices=True)
        is_chosen = bool(self._reader.options.conflicts)
        agree = np.isclose(readings[here], other_readings[there], _ROUNDING if is_chosen else 1e-5) | (
            is_chosen and in_one_table
        )
        fewer = min(len(np.unique(times)), len(np.unique(other_times)))
        return bool(fewer >= _LEAST_OVERLAP and 2 * agree.sum() < fewer)

    def _refusal(self, one: _Series, other: _Series, slot: int, since: int) -> Refused:
        expected, paths = self._reader.expected, [one.sheet.path, other.sheet.path]
        name, when = expected.name(slot), local_time_text(since, expected.timezone)
        if paths[0] == paths[1]:
            remedy = SENSOR_REMEDY if one[:2] == other[:2] else "give each its own tag or header in the file"
            return Refused(
                f"{paths[0].name} gives {name} twice and differently from {when} on, as two sensors would: {remedy}."
            )
        fault, marks = (
            f"{paths[0].name} and {paths[1].name} give {name} differently for the same hours",
            file_marks(paths),
        )
        if marks[paths[0]] == marks[paths[1]]:
            return Refused(
                f"{fault}: put each sensor's name into that of its file or, for one sensor, export one file."
            )
        tag = f"{marks[paths[1]]}{FILE_MARK}{expected.variables[slot].tag or name}"
        refusal = TwoSensors(
            f"{fault}. If they are of two sensors, give each a signal whose `tag` begins with a word of its file's "
            f"name, as in {quoted(tag)}. If they are of one, export its whole period again as one file."
        )
        refusal.files = paths[0].name, paths[1].name
        return refusal
