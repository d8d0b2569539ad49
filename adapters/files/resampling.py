"""Bringing tags that each have their own clock to common sample times. A value is only ever held forward."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from dryframe.adapters.files import limits
from dryframe.adapters.files.reader import FileReader
from dryframe.adapters.files.sheet import EMPTY
from dryframe.adapters.files.spool import STRIDE, Part, Spool, windows
from dryframe.adapters.files.timestamps import HOUR, SECOND
from dryframe.kb.entries import Floats, Times
from dryframe.kb.schema.forms import duration

_WINDOW = 20_000  # of a tag's first rows, from which its habits are judged
_SHARED = 0.9  # tags that have a value at this share of each other's times keep one clock
_BLOCK_CELLS = 2**19
_FOREVER = 2**61


class Resampler:
    """Makes samples at the logged times if the tags share nearly all of them, and otherwise on a grid of `period`.

    `logs` has the ordered parts of each slot, and whether an empty cell in them leaves the latest value standing.
    """

    def __init__(self, logs: Mapping[int, tuple[list[Part], bool]], spool: Spool, reader: FileReader) -> None:
        self._logs, self._spool, self._reader, self._period = logs, spool, reader, reader.expected.period
        self._stops, hold = np.sort(np.array(reader.stops, np.int64)), reader.options.hold
        marks = {
            slot: np.concatenate([part.marks for part in logs[slot][0]])
            for slot in logs
            if not reader.expected.is_label(slot)
        }
        ends = {slot: int(own[_WINDOW // STRIDE :].min(initial=_FOREVER)) for slot, own in marks.items()}
        first = {slot: series for slot, end in ends.items() if len((series := self._logged(slot, 0, end))[0])}
        shared = [time[time < min(ends.values())] for time, _ in first.values()]
        times = np.unique(np.concatenate([np.empty(0, np.int64), *shared]))
        self._on_grid = sum(map(len, shared)) < _SHARED * len(times) * len(first)
        self._phase = int(phases[0]) if len(phases := np.unique(times % self._period)) == 1 else 0
        by_change = any(_logged_by_change(*series) for series in first.values())
        usual = {slot: max(10 * self._period, _usual_silence(*series, by_change)) for slot, series in first.items()}
        self._holds = {slot: usual.get(slot, HOUR) if hold is None else hold for slot in ends}
        # When every tag is silent, the logger was off, and there is no sample.
        gap = 3 * int(np.quantile(np.diff(times), 0.9, method="lower")) if len(times) > 1 else 0
        self._silence = max(self._period, max(10 * self._period, gap) if hold is None else hold)
        self._expired: Counter[int] = Counter()  # by slot, the samples for which its latest value was too old

    def parts(self) -> Iterator[Part]:
        """Spool the samples, and note how they were made."""
        series = {slot: (np.array([-_FOREVER]), np.array([np.nan])) for slot in self._logs}
        spans, count = (
            list(windows([*{id(part): part for parts, _ in self._logs.values() for part in parts}.values()])),
            0,
        )
        for start, stop in spans:
            for slot, (time, values) in series.items():  # each goes on from its latest value
                new_time, new_values = self._logged(slot, start, stop)
                series[slot] = np.append(time[-1], new_time), np.append(values[-1], new_values)
            times = np.unique(np.concatenate([time for time, _ in series.values()]))
            first, counts = self._runs(times, start, times[-1] + self._period if stop == spans[-1][1] else stop)
            before = np.append(0, np.cumsum(counts))
            count += int(before[-1])
            limits.within(limits.SAMPLES, count, self._reader.source, "samples", "check the dryer's period and --hold")
            for begin in range(0, before[-1], size := max(_BLOCK_CELLS // len(series), 1)):
                index = np.searchsorted(before, numbers := np.arange(begin, min(begin + size, before[-1])), "right") - 1
                samples = first[index] + (numbers - before[index]) * self._period
                held = np.stack([self._held(slot, *series[slot], samples) for slot in series])
                yield self._spool.add(tuple(series), samples, held)
        if self._on_grid:
            self._reader.notes.say(
                f"Tags keep their own clocks: each value was held forward to a sample every {duration(self._period)}."
            )
        for slot, hold in self._holds.items():
            example = "", f"{self._reader.expected.name(slot)} after {duration(hold // SECOND * SECOND or hold)}"
            self._reader.notes.count(
                "reading", "were too old to hold (see --hold) and taken as missing", self._expired[slot], [example]
            )

    def _logged(self, slot: int, start: int, stop: int) -> tuple[Times, Floats]:
        parts, over_empty = self._logs[slot]
        time, (values,) = self._spool.between(parts, (slot,), start, stop)
        return (time[values != EMPTY], values[values != EMPTY]) if over_empty else (time, values)

    def _runs(self, times: Times, start: int, stop: int) -> tuple[Times, Times]:
        """Return the first sample time from each logged time on, and how many come before the next or a stop."""
        if not self._on_grid:
            return times, (times >= start).astype(np.int64)
        first = np.maximum(times, start)
        first += (self._phase - first) % self._period
        ends = np.minimum(np.append(times[1:], stop) - 1, times + self._silence)
        ends = np.minimum(ends, np.append(self._stops, _FOREVER)[np.searchsorted(self._stops, times)])
        return first, np.maximum((ends - first) // self._period + 1, 0)

    def _held(self, slot: int, time: Times, values: Floats, samples: Times) -> Floats:
        """Return the value held at each sample: NaN if a reading is too old, or the logger has stopped since."""
        index = np.searchsorted(time, samples, "right") - 1
        since, values = time[index], values[index]
        if slot not in self._holds:
            return values
        stopped = np.searchsorted(self._stops, since) != np.searchsorted(self._stops, samples)
        too_old = (samples - since > self._holds[slot]) | stopped
        self._expired[slot] += int((too_old & np.isfinite(values)).sum())
        return np.where(too_old, np.nan, values)


def _logged_by_change(time: Times, values: Floats) -> bool:
    steps = np.diff(time)
    irregular = len(steps) < 3 or np.mean(np.abs(steps - np.median(steps)) > 0.2 * np.median(steps)) > 0.02
    return bool(irregular and not (values[1:] == values[:-1]).any())


def _usual_silence(time: Times, values: Floats, by_change: bool) -> int:
    """Return how long a working tag may go without a new value, in microseconds."""
    steps = np.diff(time)
    repeats = steps.compress(values[1:] == values[:-1])  # after which it was logged again without a change
    usual = max(np.median(steps) if len(steps) else 0, np.quantile(repeats, 0.9, method="lower") if len(repeats) else 0)
    return max(3 * int(usual), HOUR if by_change and not len(repeats) else 0)
