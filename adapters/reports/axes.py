"""The axes of a chart: where a number or a time falls on one, and round places for its ticks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from dryframe.kb.entries import Floats, Times

_SECOND, _MINUTE, _HOUR, _DAY = 1, 60, 3600, 86_400
_CLOCK_STEPS = (  # seconds between ticks
    *(_SECOND * n for n in (1, 2, 5, 10, 15, 30)),
    *(_MINUTE * n for n in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * n for n in (1, 2, 3, 6, 12)),
    *(_DAY * n for n in (1, 2, 7, 14)),
)
_MOST_X_TICKS = 8
_MOST_CUTS = 20
_NARROW_TICKS = 3.3  # for which the narrowest chart has room
_PADDING = 0.08  # of the data's range, at each end
_LARGEST = 1e300  # so that the length of an axis cannot overflow


@dataclass(frozen=True)
class Axis:
    """What a chart's axis shows. With a `timezone`, its values are microseconds since 1970 UTC."""

    title: str = ""  # with the unit
    ends: tuple[float, float] | None = None  # by default, a little beyond the data
    timezone: str | None = None
    cuts: Sequence[tuple[int, int]] = ()  # times that take up no room, in order
    labelled: bool = True  # false for the x axis of a chart that lies under another with the same one


class AxisTick(NamedTuple):
    """A labelled place on an axis."""

    value: float
    label: str
    date: str = ""  # written under a time of day
    minor: bool = False  # a narrow chart leaves its label out


class Scale:
    """An axis fitted to the data that it shows."""

    def __init__(self, axis: Axis, data: Floats) -> None:
        data = data[np.isfinite(data)].clip(-_LARGEST, _LARGEST)
        self.axis, self.is_empty = axis, axis.ends is None and not len(data)
        low, high = axis.ends or ((float(data.min()), float(data.max())) if len(data) else (0.0, 1.0))
        if axis.timezone:
            padding = 0.0 if high - low >= 1e6 else 1e6
        elif high - low <= 1e-9 * max(abs(low), abs(high), 1e-100):  # equal but for rounding
            padding = max(1.0, abs(low) / 100)
        else:
            padding = 0.0 if axis.ends else _PADDING * (high - low)
        self.low, self.high = low - padding, high + padding
        self._cuts = [(start, end) for start, end in axis.cuts if self.low < start and end < self.high]

    def share(self, values: ArrayLike) -> Floats:
        """Return how far along the axis each value is: 0 at its low end and 1 at its high end."""
        values = np.asarray(values, float).clip(-_LARGEST, _LARGEST)
        left_out = sum(values.clip(start, end) - start for start, end in self._cuts)
        length = self.high - self.low - sum(end - start for start, end in self._cuts)
        shares: Floats = (values - self.low - left_out) / length
        return shares

    def knots(self) -> tuple[Floats, Floats]:
        """Return the shares and the values between which the axis is straight, for finding the value at a place."""
        values = np.array([self.low, *(end for cut in self._cuts for end in cut), self.high], float)
        return self.share(values), values

    def ticks(self, most: int = _MOST_X_TICKS) -> list[AxisTick]:
        """Return ticks at round numbers or at round times of the plant's clock, with at most `most` steps between."""
        if self.is_empty:
            return []
        if self.axis.timezone is None:
            return _number_ticks(self.low, self.high, most)
        zone = ZoneInfo(self.axis.timezone)
        if not self._cuts:
            return _time_ticks(self.low, self.high, zone, most)
        ticks: list[AxisTick] = []
        last_major = -1.0  # its share
        for value in (self.low, *(end for _, end in self._cuts)):
            if not ticks or self.share(value) - self.share(ticks[-1].value) >= 1 / most:
                time = datetime.fromtimestamp(value / 1e6, zone)
                minor = bool(self.share(value) - last_major < 1 / _NARROW_TICKS)
                last_major = last_major if minor else float(self.share(value))
                ticks.append(AxisTick(value, f"{time:%H:%M}", f"{time:%Y-%m-%d}", minor))
        return ticks


def without_idle_time(time: Times, gap: int, timezone: str) -> Axis:
    """Return a time axis for samples at `time` that leaves out their long silences, if those would fill most of it."""
    steps = np.diff(time)
    busy = int(steps[steps <= gap].sum())
    longest_kept = max(gap, busy // 10)
    idle = np.flatnonzero(steps > longest_kept)
    if not len(idle) or len(idle) > _MOST_CUTS or steps[idle].sum() < busy:
        return Axis(timezone, timezone=timezone)
    cuts = [(time.item(row) + longest_kept // 2, time.item(row + 1)) for row in idle]
    return Axis(f"{timezone}, idle time left out", timezone=timezone, cuts=cuts)


def _round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _number_ticks(low: float, high: float, most: int) -> list[AxisTick]:
    step = _round_step((high - low) / most)
    exponent = math.floor(math.log10(step) + 1e-9)
    magnitude = math.floor(math.log10(max(abs(low), abs(high))))
    form = f"z.{max(0, -exponent)}f" if -6 < magnitude < 9 else f"z.{max(1, magnitude - exponent + 1)}g"
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    labels = {n: format(n * step, form) for n in multiples}
    wide = any(len(label) > 4 for label in labels.values())
    return [AxisTick(n * step, label, minor=wide and n % 2 == 1) for n, label in labels.items()]


def _time_ticks(low: float, high: float, zone: ZoneInfo, most: int) -> list[AxisTick]:
    least = (high - low) / 1e6 / most
    step = next((step for step in _CLOCK_STEPS if step >= least), None)
    midnight = datetime.fromtimestamp(low / 1e6, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    times = _clock_times(midnight, step, low / 1e6) if step else _month_starts(midnight, least)
    ticks, last_date = [], ""
    every = 3 if step and step >= _DAY and least * most / step > 2 * _NARROW_TICKS else 2  # dates are wide
    for number, time in takewhile(lambda numbered: numbered[1].timestamp() <= high / 1e6, times):
        value, date, minor = time.timestamp() * 1e6, f"{time:%Y-%m-%d}", number % every != 0
        if value < low:
            continue
        if step is None or step >= _DAY:
            ticks.append(AxisTick(value, date if step else f"{time:%Y-%m}", minor=minor))
            continue
        dated = not minor and date != last_date
        last_date = date if dated else last_date
        label = f"{time:%H:%M:%S}" if step < _MINUTE else f"{time:%H:%M}"
        ticks.append(AxisTick(value, label, date if dated else "", minor))
    return ticks


def _clock_times(midnight: datetime, step: int, start: float) -> Iterator[tuple[int, datetime]]:
    """Times `step` seconds apart, numbered from `midnight`, beginning a little before `start`."""
    for number in count(max(0, int(start - midnight.timestamp()) // step - 1)):
        if step <= _HOUR:  # in elapsed time, so that an hour that the clocks repeat or skip is ticked as it passed
            yield number, datetime.fromtimestamp(midnight.timestamp() + number * step, midnight.tzinfo)
        else:
            yield number, midnight + timedelta(seconds=number * step)


def _month_starts(midnight: datetime, least: float) -> Iterator[tuple[int, datetime]]:
    """Firsts of months, a round number of months and at least `least` seconds apart, numbered."""
    months = least / (30.4 * _DAY)
    step = next((step for step in (1, 2, 3, 6, 12) if step >= months), None) or 12 * round(_round_step(months / 12))
    for number in range(12 * midnight.year // step, 12 * 9999 // step):
        year, month = divmod(number * step, 12)
        yield number, midnight.replace(year=year, month=month + 1, day=1)
