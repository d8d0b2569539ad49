"""A dryer's history as blocks of samples.

Tags that each have their own clock are brought to common sample times. A value is only ever held forward.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from dryframe.adapters.files import limits
from dryframe.adapters.files.options import Options
from dryframe.adapters.files.ordering import (
    Spool,
    SpooledRows,
    VariableGroup,
    in_order,
    merge_same_times,
    refuse_stacked_series,
    refuse_two_sensors,
    with_later_readings,
)
from dryframe.adapters.files.reader import FileReader
from dryframe.adapters.files.sheet import EMPTY, Readable
from dryframe.adapters.files.tables import EmptyTable
from dryframe.adapters.files.timestamps import DAY, HOUR
from dryframe.adapters.files.variables import LABELS, Expected
from dryframe.kb.entries import Block, Floats, SampleLabels, Times
from dryframe.kb.schema.forms import duration
from dryframe.ontology.refusal import Refused

_WINDOW = 20_000  # of a tag's first values, from which its habits are judged
_SHARED = 0.9  # tags that have a value at this share of each other's times keep one clock
_BLOCK_CELLS = 2**19
_NEVER = np.iinfo(np.int64).min // 2

_BLOCK = 65_536


@dataclass
class TagCursor:
    """Walks through one variable's logged values in time order, with only a window of them in memory."""

    slot: int
    chunks: Iterator[tuple[Times, Floats]]
    time: Times
    values: Floats
    hold: int = 0
    latest: tuple[int, float] = (_NEVER, np.nan)
    expired: int = 0  # samples for which the latest value was too old

    @staticmethod
    def of(group: VariableGroup, slot: int, spool: Spool, over_empty: bool) -> "TagCursor":
        """Open a variable of a group.

        An empty cell ends a value, unless `over_empty` or the group's habit is to leave unchanged ones out.
        """
        over_empty |= group.sparse or (group.own_clock and len(group.slots) > 1)

        def chunks() -> Iterator[tuple[Times, Floats]]:
            for part in group.parts:
                time, (values,) = spool.load(part, (slot,))
                written = values != EMPTY if over_empty else slice(None)
                yield time[written], values[written]

        series = TagCursor(slot, chunks(), np.empty(0, np.int64), np.empty(0))
        series.fill()
        return series

    def fill(self) -> None:
        """Load values until the window is full or none are left."""
        while len(self.time) < _WINDOW and (chunk := next(self.chunks, None)):
            self.time, self.values = np.append(self.time, chunk[0]), np.append(self.values, chunk[1])

    def at(self, samples: Times, stops: Times) -> Floats:
        """Return the value held at each sample time: NaN if it is too old, or if the logger has stopped since."""
        time, values = np.append(self.latest[0], self.time), np.append(self.latest[1], self.values)
        index = np.searchsorted(time, samples, "right") - 1
        since = time[index]
        stopped = np.searchsorted(stops, since) != np.searchsorted(stops, samples)
        too_old = (samples - since > self.hold) | (stopped if self.hold < -_NEVER else False)
        self.expired += int((too_old & np.isfinite(values[index])).sum())
        return np.where(too_old, np.nan, values[index])

    def drop_to(self, time: int) -> None:
        """Move the window past `time`, remembering the latest value."""
        if count := int(np.searchsorted(self.time, time, "right")):
            self.latest = int(self.time[count - 1]), float(self.values[count - 1])
            self.time, self.values = self.time[count:], self.values[count:]
        self.fill()


class Resampler:
    """Brings tags that have their own clocks to common sample times, by holding each value forward.

    The samples are at the logged times if the tags share nearly all of them, and otherwise on a grid of `period`.
    """

    def __init__(self, signals: list[TagCursor], labels: list[TagCursor], period: int, hold: int | None) -> None:
        self._series, self._period = [*signals, *labels], period
        self.slots = tuple(series.slot for series in self._series)
        signals = [series for series in signals if len(series.time)]
        end = min((series.time[-1] for series in signals if len(series.time) >= _WINDOW), default=-_NEVER)
        window_times = [series.time[series.time <= end] for series in signals]
        times = np.unique(np.concatenate([np.empty(0, np.int64), *window_times]))
        self.on_grid = sum(map(len, window_times)) < _SHARED * len(times) * len(signals)
        phases = np.unique(times % period)
        self._phase = int(phases[0]) if len(phases) == 1 else 0
        by_change = any(map(_logged_by_change, signals))
        for series in signals:
            series.hold = _usual_silence(series, period, by_change) if hold is None else hold
        for series in labels:
            series.hold = -_NEVER
        # When every tag is silent, the logger was off, and there is no sample.
        usual = 3 * int(np.quantile(np.diff(times), 0.9, method="lower")) if len(times) > 1 else 0
        self._silence = max(period, max(10 * period, usual) if hold is None else hold)

    def rows(self, stops: Times, source: str) -> Iterator[tuple[Times, Floats]]:
        """Yield blocks of sample times with their values, [slot, row]. `stops` are when the logger stopped."""
        count = 0
        for first, counts in self._runs(stops):
            count += int(counts.sum())
            limits.within(limits.SAMPLES, count, source, "samples", "check the dryer's period and --hold")
            for samples in _expanded(first, counts, self._period, max(_BLOCK_CELLS // len(self.slots), 1)):
                yield samples, np.stack([series.at(samples, stops) for series in self._series])

    def _runs(self, stops: Times) -> Iterator[tuple[Times, Times]]:
        """Runs of sample times, as the first of each and its length, for as far as every series has been loaded."""
        last = np.empty(0, np.int64)
        while waiting := [series for series in self._series if len(series.time)]:
            unfinished = [series.time[-1] for series in waiting if len(series.time) >= _WINDOW]
            end = int(min(unfinished, default=max(series.time[-1] for series in waiting)))
            times = np.unique(np.concatenate([last, *(series.time[series.time <= end] for series in waiting)]))
            if self.on_grid:
                yield self._grid(times[:-1], times[1:], stops)
            else:
                yield times[len(last) :], np.ones(len(times) - len(last), np.int64)
            for series in waiting:
                series.drop_to(end)
            last = times[-1:]
        if self.on_grid:
            yield self._grid(last, last + self._period, stops)

    def _grid(self, times: Times, following: Times, stops: Times) -> tuple[Times, Times]:
        """For each logged time, the first sample time from it on, and how many come before the next or a stop."""
        first = times + (self._phase - times) % self._period
        ends = np.minimum(following - 1, times + self._silence)
        ends = np.minimum(ends, np.append(stops, -_NEVER)[np.searchsorted(stops, times)])
        return first, np.maximum((ends - first) // self._period + 1, 0)


def _expanded(first: Times, counts: Times, period: int, size: int) -> Iterator[Times]:
    before = np.append(0, np.cumsum(counts))
    for start in range(0, before[-1], size):
        numbers = np.arange(start, min(start + size, before[-1]))
        index = np.searchsorted(before, numbers, "right") - 1
        yield first[index] + (numbers - before[index]) * period


def _repeats(series: TagCursor) -> Times:
    """The intervals after which a value was logged again although it had not changed."""
    return np.diff(series.time).compress(series.values[1:] == series.values[:-1])


def _logged_by_change(series: TagCursor) -> bool:
    steps = np.diff(series.time)
    irregular = len(steps) < 3 or np.mean(np.abs(steps - np.median(steps)) > 0.2 * np.median(steps)) > 0.02
    return bool(irregular) and not len(_repeats(series))


def _usual_silence(series: TagCursor, period: int, by_change: bool) -> int:
    """Return how long a working tag may go without a new value, in microseconds."""
    steps, repeats = np.diff(series.time), _repeats(series)
    usual = max(np.median(steps) if len(steps) else 0, np.quantile(repeats, 0.9, method="lower") if len(repeats) else 0)
    return max(10 * period, 3 * int(usual), HOUR if by_change and not len(repeats) else 0)


class HistoryFile:
    """The samples in a dryer's history files.

    The files are read, and any refusal is raised, on construction. Iterating gives blocks in strictly rising time, as
    often as wanted. `samples` counts them, `notes` are sentences on how the files were read, and `layouts()` gives
    the same as entries for `site.yaml`.
    """

    def __init__(self, paths: Sequence[Readable], expected: Expected, options: Options) -> None:
        reader = FileReader(paths, expected, options)
        self._expected, self._spool, options = expected, Spool(), reader.options
        groups = self._groups(reader, options)
        for group in groups:
            group.parts = in_order(group, self._spool, partial(merge_same_times, reader, expected, options))
        one_clock = len(groups) == 1 and not groups[0].sparse and options.hold is None
        self._parts = groups[0].parts if one_clock else self._resampled(groups, reader, options)
        if options.period:
            self._parts = list(self._within(*options.period))
        self._labels, self.layouts = reader.labels.names, reader.settled
        self.samples = sum(part.length for part in self._parts)
        if not self.samples:
            if options.period:
                raise EmptyTable(f"{reader.source} has no readings in this period.")
            raise Refused(f"{reader.source}: no row has a time and a reading; export it again.")
        self.notes = [*self._missing_signals(reader, groups), *reader.notes.sentences()]

    def __iter__(self) -> Iterator[Block]:
        count = len(self._expected.variables)
        for part in self._parts:
            labelled = max(part.slots) >= count
            for start in range(0, part.length, _BLOCK):
                slots = tuple(range(count + len(LABELS) if labelled else count))
                time, values = self._spool.load(part, slots, start, start + _BLOCK)
                readings = values[:count]
                if (empty := readings == EMPTY).any():
                    readings = np.where(empty, np.nan, readings)
                spans = self._label_spans(values[count:]) if labelled else (SampleLabels(),)
                yield Block(time=time, readings=np.ascontiguousarray(readings), spans=spans)

    @property
    def begins(self) -> int:
        """The time of the first sample, in microseconds since 1970."""
        return int(next(iter(self)).time[0])

    @cached_property
    def days(self) -> frozenset[int]:
        """The days since 1970 that have samples, or enough of them to tell a lab file's date order."""
        return frozenset(day for part in self._parts for day in (np.append(part.marks, part.last) // DAY).tolist())

    def _within(self, start: int, end: int) -> Iterator[SpooledRows]:
        """Yield the samples from `start` to `end`. Values logged before `start` have by now been held into it."""
        for part in self._parts:
            if start <= part.first and part.last <= end:
                yield part
            elif part.first <= end and start <= part.last:
                time, values = self._spool.load(part, part.slots)
                if (kept := (start <= time) & (time <= end)).any():
                    yield self._spool.add(part.slots, time[kept], values[:, kept])

    def _missing_signals(self, reader: FileReader, groups: list[VariableGroup]) -> Iterator[str]:
        filled = {slot for group in groups for slot in +group.filled}
        sensors = {
            slot: variable.name
            for slot, variable in enumerate(self._expected.variables)
            if not getattr(variable, "lab", 0)
        }
        for what, slots in (
            ("column", sensors.keys() - reader.slots),
            ("reading", sensors.keys() & reader.slots - filled),
        ):
            if slots:
                yield f"No {what} for {', '.join(sensors[slot] for slot in sorted(slots))}: taken as missing."

    def _label_spans(self, codes: Floats) -> tuple[SampleLabels, ...]:
        codes = np.where(np.isfinite(codes), codes, -1).astype(np.int64)
        starts = np.flatnonzero(np.diff(codes, prepend=-2).any(axis=0))
        rows = zip(starts.tolist(), codes[:, starts].T.tolist(), strict=True)
        return tuple(
            SampleLabels(row, *(None if code < 0 else self._labels[code] for code in labels)) for row, labels in rows
        )

    def _groups(self, reader: FileReader, options: Options) -> list[VariableGroup]:
        by_slots: dict[tuple[int, ...], VariableGroup] = {}
        rows = 0
        logs: list[tuple[Path, SpooledRows]] = []  # the parts that were in order of time, as a logger writes
        for chunk in reader if options.conflicts else with_later_readings(reader):
            group = by_slots.setdefault(chunk.slots, VariableGroup(chunk.slots))
            group.own_clock |= chunk.own_clock
            group.parts.append(self._spool.add(chunk.slots, chunk.time, chunk.values))
            if ((steps := np.diff(chunk.time)) >= 0).all() or (steps <= 0).all():
                logs.append((chunk.file, group.parts[-1]))
            else:
                refuse_stacked_series(chunk, self._expected, options)
            group.tally(chunk.values[: sum(not self._expected.is_label(slot) for slot in chunk.slots)] != EMPTY)
            rows += len(chunk.time)
            limits.within(limits.SAMPLES, rows, reader.source, "rows")
        refuse_two_sensors(logs, self._spool, self._expected, options)
        groups: list[VariableGroup] = []
        for group in by_slots.values():  # files with a variable in common are stretches of one table
            for other in [other for other in groups if self._share_a_variable(group, other)]:
                groups.remove(other)
                other.join(group)
                group = other
            groups.append(group)
        return groups

    def _share_a_variable(self, group: VariableGroup, other: VariableGroup) -> bool:
        return any(not self._expected.is_label(slot) for slot in set(group.slots) & set(other.slots))

    def _resampled(self, groups: list[VariableGroup], reader: FileReader, options: Options) -> list[SpooledRows]:
        every = {slot: group for group in groups for slot in group.slots}
        series = [TagCursor.of(every[slot], slot, self._spool, options.hold is not None) for slot in sorted(every)]
        signals = [cursor for cursor in series if not self._expected.is_label(cursor.slot)]
        resampler = Resampler(signals, series[len(signals) :], self._expected.period, options.hold)
        rows = resampler.rows(np.sort(np.array(reader.stops, np.int64)), reader.source)
        parts = [self._spool.add(resampler.slots, time, values) for time, values in rows]
        if resampler.on_grid:
            period = duration(self._expected.period)
            reader.notes.say(f"Tags keep their own clocks: each value was held forward to a sample every {period}.")
        for cursor in signals:
            example = [
                (
                    "",
                    f"{self._expected.name(cursor.slot)} after {duration(cursor.hold // 10**6 * 10**6 or cursor.hold)}",
                )
            ]
            reader.notes.count(
                "reading", "were too old to hold (see --hold) and taken as missing", cursor.expired, example
            )
        return parts
