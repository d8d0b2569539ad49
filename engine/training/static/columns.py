"""Lists the inputs and computed inputs that a static model may use, and computes their values on a history."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from dryframe.engine.models.features.computed import BATCH_AGE, FeatureComputer
from dryframe.engine.models.features.filters import MINUTE
from dryframe.engine.models.network import Scaling
from dryframe.engine.training.dataset import Dataset
from dryframe.engine.training.frame_parts import rounded
from dryframe.engine.training.history import Rows
from dryframe.engine.training.screening import ReadingStats
from dryframe.engine.training.static import batch_ends
from dryframe.engine.training.static.regression import MIN_COLUMN_STD
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.plan.stored import SignalPlan
from dryframe.kb.schema.forms import Pair, digest, duration, microseconds
from dryframe.kb.schema.formula import quoted
from dryframe.kb.schema.frame import ComputedInput, Input, Normalize

AGE, GROUP = -1, -2  # in place of a signal's index: functions of the batch's age; indicators of a material or a dryer
MAX_LOOK_BACK = 45 * 1440 * MINUTE
_CLAMP_SPANS, _TOLERATED_SPANS = 0.5, 2.0  # beyond the range
_LAGS = (1, 3, 9, 27, 81)  # in time units
_DEAD_TIMES = (1, 2, 3, 5, 7, 10, 13, 17, 22, 29)  # in time units
_UNSMOOTHED_SAMPLES = 20
_AGE_MARGIN = 0.15  # of a usual batch, around the ages of the results
_AGE_TIME_CONSTANTS = (0.1, 0.3, 1.0)  # in usual batches
_LEAST_AGE = 1e-9  # minutes, so that a mean over the batch so far has a value at its first sample too
_START_SHARE = 0.1  # of a usual batch: the time constant with which its start fades from the starting conditions
_MIN_SPREAD = 0.01  # standard deviations: the square root would magnify rounding errors near zero
_MAX_CLASSES = 64  # of materials, the most sampled first
_MAX_DEPARTURES = 96  # columns by which one class's response to one signal departs from the others'

Summary = Literal["sum", "squares", "mean", "spread", "start"]


class Tap(NamedTuple):
    """A view of a signal: through a first-order lag and a dead time (both in µs), or a summary of the batch so far."""

    lag: int = 0
    delay: int = 0
    summary: Summary | None = None
    material: str | None = None  # a class, outside which the column is zero


BATCH_SUMMARIES = (Tap(summary="start"), Tap(summary="mean"), Tap(summary="spread"))
_MADE_FROM: dict[Summary | None, tuple[Summary, ...]] = {"mean": ("sum",), "spread": ("sum", "squares")}


class ModelColumn(NamedTuple):
    """One input or computed input, with the signal that it derives from."""

    term: Input | ComputedInput
    signal: int  # the index among the plan's signals, or AGE or GROUP
    needs: tuple[int, ...] = ()  # the columns that its formula names
    dryer: str | None = None  # it is one in this dryer's frame, and zero in those of the others

    def look_back(self) -> int:
        """Give how far back the column looks, in µs. Summaries, and then ages and materials, rank beyond any filter."""
        if isinstance(self.term, Input):
            return 0
        if self.term.integral or self.needs:
            return 2 * MAX_LOOK_BACK
        if self.signal < 0 or self.term.material:
            return 8 * MAX_LOOK_BACK
        return sum(microseconds(length) for length in (self.term.lag, self.term.delay) if length)


class Design(NamedTuple):
    """The columns of one regression. For each: its index in the catalogue, its signal, and its tap's number."""

    columns: Rows
    signal: Rows
    tap: Rows  # rises with how far back the column looks


def lag_taps(unit: int) -> list[Tap]:
    """List the present reading and its first-order lags, for a time unit in µs."""
    return [Tap(), *(Tap(lag=steps * unit) for steps in _LAGS)]


def dead_time_taps(unit: int, period: int) -> list[Tap]:
    """List the present reading and its dead times, each smoothed to stand in for the dead times between."""
    shortest_lag = unit // 2 if unit > period else 0
    delayed = [Tap(steps * unit // 8 if steps > 3 else shortest_lag, steps * unit) for steps in _DEAD_TIMES]
    return [Tap(), Tap(shortest_lag), *delayed] if shortest_lag else [Tap(), *delayed]


def unsmoothed_taps(period: int) -> list[Tap]:
    """List every recent sample, for a fast process whose dead time is sharp."""
    return [Tap(delay=steps * period) for steps in range(_UNSMOOTHED_SAMPLES + 1)]


class ColumnCatalogue:
    """A dataset's candidate columns, numbered in the order in which designs ask for them. The inputs come first.

    `length` is that of a usual batch if the data are `batched`, else the time that the lab results span, in µs.
    """

    def __init__(self, dataset: Dataset) -> None:
        history, lab = dataset.history, dataset.lab
        self.dataset, self.plan = dataset, history.plan
        self.columns = [
            ModelColumn(_input(self.plan.signals[signal], stats), signal) for signal, stats in dataset.signals.items()
        ]
        self._indices = {(column.signal, Tap()): index for index, column in enumerate(self.columns)}

        last_times = {segment.batch_start: history.time.item(segment.stop - 1) for segment in history.segments}
        batch_starts = history.batch_starts(lab.row)
        lengths = [last_times[start] - start for start in set(batch_starts.tolist())]
        self.batched = len(lengths) > 1 and max(lengths) > 0 and history.has_named_batches()
        self.length = float(np.mean(lengths) if self.batched else np.ptp(lab.time))
        margin = _AGE_MARGIN * self.length
        self.only_ends = self.batched and lab.size > 0 and batch_ends.sampled_at_ends(dataset, margin)
        if self.batched:
            ages = history.time[lab.row] - batch_starts
            youngest, oldest = max(ages.min() - margin, 0), min(ages.max() + margin, max(lengths))
            least = max(youngest - margin, 0) if self.only_ends else 0
            sampled = float(youngest / MINUTE), float(oldest / MINUTE)
            self.columns += _age_columns(self.length / MINUTE, sampled, float(least / MINUTE))
        self._age_indices = range(len(dataset.signals), len(self.columns))
        self._classes = _distinguishing_classes([history.classes(name) for name in history.material_of(lab.row)])
        self.columns += map(_indicator, self._classes)
        if len(history.dryers()) > 1:
            self.columns += map(_dryer_indicator, history.dryers())
        self._group_indices = range(self._age_indices.stop, len(self.columns))

        self.ending_ranges = batch_ends.ending_ranges(dataset) if self.only_ends else {}
        self.range_checks = np.arange(len(self.ending_ranges)) + len(self.columns)  # columns that no design uses
        for signal, ending in self.ending_ranges.items():
            term = _range_at_end(self.plan.signals[signal].name, dataset.signals[signal], ending)
            self.columns.append(ModelColumn(term, signal))

    def time_units(self) -> list[int]:
        """List the time units worth trying, in µs. Slow ones need a long history, and lab results far apart."""
        period, spacing = self.plan.period, float(np.median(np.diff(self.dataset.lab.time)))
        slowest = min(min(self.length / 3, MAX_LOOK_BACK) / _DEAD_TIMES[-1], max(16 * period, spacing / 4))
        multiples = [period * 4**power for power in range(1, 10)]
        return [period, *(unit for unit in multiples if unit <= slowest)][-4:]

    def design(self, taps: Sequence[Tap], full: bool = False) -> Design:
        """Make the design of every signal through every tap, the batch's age and the material. New columns are added.

        A `full` design also has each signal's integral over the batch, and lets its effect depend on the material.
        """
        if full and self.batched:
            taps = [*taps, Tap(summary="sum")]
        chosen = {
            self._index(signal, tap): (signal, number)
            for number, tap in enumerate(taps)
            for signal in self.dataset.signals
            # A spread has no direction of effect to keep to.
            if tap.summary != "spread" or self.plan.signals[signal].name not in self.dataset.options.effects
        }
        chosen |= dict.fromkeys(self._age_indices, (AGE, len(taps)))
        chosen |= dict.fromkeys(self._group_indices, (GROUP, len(taps) + 4))
        if full:
            chosen |= {self._index(signal, tap): (signal, len(taps) + 8) for signal, tap in self._departures()}
        return Design(np.array(list(chosen), np.intp), *np.array(list(chosen.values()), np.intp).reshape(-1, 2).T)

    def term(self, index: int, dryer: str) -> Input | ComputedInput:
        """Declare a column as one dryer's frame has it."""
        column = self.columns[index]
        return replace(column.term, formula="1") if column.dryer == dryer else column.term

    def with_needs(self, kept: Mask) -> Mask:
        """Add to the `kept` columns those from which they are computed."""
        needed = [index for column, keep in zip(self.columns, kept, strict=True) if keep for index in column.needs]
        return kept | np.isin(np.arange(len(kept)), needed)

    def table(self, rows: Rows) -> Floats:
        """Compute the normalised `[row, column]` at rising `rows` of the history, with the code used in service."""
        history, terms = self.dataset.history, [column.term for column in self.columns]
        inputs = [term for term in terms if isinstance(term, Input)]
        computed = [term for term in terms if isinstance(term, ComputedInput)]
        computer = FeatureComputer([term.name for term in inputs], computed, self.plan.gap)
        low, high = np.array([term.clamp for term in inputs]).T[:, :, None]
        readings = history.readings[list(self.dataset.signals)]
        np.clip(readings, low, high, out=readings)
        table = np.vstack([readings[:, rows], history.computed_inputs(computer, readings, rows)])
        for row, column in zip(table, self.columns, strict=True):
            if column.dryer:
                row[:] = history.dryer_of(rows) == column.dryer
        return np.ascontiguousarray(Scaling([term.normalize for term in terms]).apply(table).T)

    def standardise(self, columns: Rows, table: Floats, at_results: Rows) -> None:
        """Scale some columns by their values at the lab results, which are rows of `table`. It is changed in place."""
        for index in columns.tolist():
            column, values = self.columns[index], table[at_results, index]
            assert column.term.normalize
            mean, std, _ = column.term.normalize.line()
            shift, scale = float(np.nanmean(values)), max(float(np.nanstd(values)), MIN_COLUMN_STD)
            table[:, index] = (table[:, index] - shift) / scale
            normalize = Normalize(mean=rounded(mean + shift * std, 12), std=rounded(std * scale))
            self.columns[index] = column._replace(term=replace(column.term, normalize=normalize))

    def _departures(self) -> list[tuple[int, Tap]]:
        """List the columns that let a class respond to a signal in its own way, unless the engineer has fixed that."""
        fixed = {*self.dataset.options.effects, *self.dataset.options.delays}
        signals = [signal for signal in self.dataset.signals if self.plan.signals[signal].name not in fixed]
        classes = self._classes[: _MAX_DEPARTURES // max(len(signals), 1)]
        return [(signal, Tap(material=name)) for name in classes for signal in signals]

    def _index(self, signal: int, tap: Tap) -> int:
        name, fixed_delays = self.plan.signals[signal].name, self.dataset.options.delays
        delay = microseconds(fixed_delays[name]) if name in fixed_delays else tap.delay
        tap = tap._replace(lag=tap.lag // 1000 * 1000, delay=0 if tap.summary in _MADE_FROM else delay)
        if (signal, tap) not in self._indices:
            needs = tuple(self._index(signal, Tap(summary=part)) for part in _MADE_FROM.get(tap.summary, ()))
            parts = [quoted(self.columns[index].term.name) for index in needs]
            term = _computed(name, self.dataset.signals[signal], tap, parts, self.length)
            self._indices[signal, tap] = len(self.columns)
            self.columns.append(ModelColumn(term, signal, needs))
        return self._indices[signal, tap]


def _input(signal: SignalPlan, stats: ReadingStats) -> Input:
    """Declare an input. Clamped, it cannot lead the network far astray, so it is tolerated well beyond its range."""
    low, high = stats.range

    def widened(spans: float) -> Pair:
        margin, (least, most) = spans * (high - low), signal.limits
        return max(min(rounded(low - margin), low), least), min(max(rounded(high + margin), high), most)

    return Input(
        **signal.measure(),
        range=stats.range,
        tolerated=widened(_TOLERATED_SPANS),
        clamp=widened(_CLAMP_SPANS),
        normalize=Normalize(mean=rounded(stats.mean, 12), std=rounded(stats.std)),
    )


def _computed(signal: str, stats: ReadingStats, tap: Tap, parts: list[str], batch_length: float) -> ComputedInput:
    """Declare a signal seen through a tap. `parts` name the integrals that a summary is made from. Times are in µs."""
    mean, std, minutes = rounded(stats.mean, 12), rounded(stats.std), batch_length / MINUTE
    lag, delay = (duration(length) if length else None for length in (tap.lag, tap.delay))
    centred = f"{quoted(signal)} {'-' if mean >= 0 else '+'} {abs(mean)!r}"
    age, fading = f"max({BATCH_AGE}, {_LEAST_AGE!r})", rounded(_START_SHARE * minutes, 4)
    match tap.summary:
        case None:
            formula, mean = (centred, 0.0) if tap.material else (quoted(signal), mean)
        case "sum":
            formula, mean, std = centred, 0.0, std * minutes / 2
        case "squares":
            formula, mean, std = f"({centred}) ** 2", 0.0, std**2 * minutes
        case "start":
            formula, mean = f"({centred}) * exp(-{BATCH_AGE} / {fading!r}) / {fading!r}", 0.0
        case "mean":
            formula, mean = f"{parts[0]} / {age}", 0.0
        case "spread":
            floor = rounded((_MIN_SPREAD * std) ** 2, 3)
            formula, mean = f"sqrt(max({parts[1]} / {age} - ({parts[0]} / {age}) ** 2, {floor!r}))", 0.0
    words = tap.summary, lag and f"lag{lag}", delay and f"delay{delay}", tap.material and f"for.{_short(tap.material)}"
    return ComputedInput(
        name=".".join(filter(None, (_short(signal), *words))),
        formula=formula,
        integral=tap.summary is not None and not parts,
        lag=lag,
        delay=delay,
        material=tap.material,
        normalize=Normalize(mean=mean, std=rounded(std)),
    )


def _short(name: str) -> str:
    return name if len(name) <= 60 else f"{name[:50]}{digest(name)[:10]}"


def _distinguishing_classes(lineages: list[tuple[str, ...]]) -> list[str]:
    """List the classes that hold some of the results but not all, the most sampled first, given each one's classes."""
    counts = Counter(name for lineage in lineages for name in lineage)
    return [name for name, count in counts.most_common() if count < len(lineages)][:_MAX_CLASSES]


def _indicator(material: str) -> ModelColumn:
    """Declare a column that is one on a class of materials, and else zero."""
    name, normalize = f"material.{_short(material)}", Normalize(mean=0.0, std=1.0)
    return ModelColumn(ComputedInput(name=name, formula="1", material=material, normalize=normalize), GROUP)


def _dryer_indicator(dryer: str) -> ModelColumn:
    term = ComputedInput(name=f"dryer.{_short(dryer)}", formula="0", normalize=Normalize(mean=0.0, std=1.0))
    return ModelColumn(term, GROUP, dryer=dryer)


def _range_at_end(signal: str, stats: ReadingStats, ending: Pair) -> ComputedInput:
    """Declare a copy of a signal whose range is where batches have ended. A width beyond that, there is no value."""
    low, high = ending
    return ComputedInput(
        name=f"{_short(signal)}.at_end",
        formula=quoted(signal),
        range=ending,
        tolerated=(rounded(2 * low - high), rounded(2 * high - low)),
        normalize=Normalize(mean=rounded(stats.mean, 12), std=rounded(stats.std)),
    )


def _age_columns(usual_length: float, sampled_ages: Pair, least_age: float) -> list[ModelColumn]:
    """Declare the batch's age and its decays, in minutes.

    Outside the `sampled_ages` the frame is out of range, and below `least_age` it gives no value.
    """
    age = ComputedInput(
        name="batch.age",
        formula=BATCH_AGE,
        range=sampled_ages,
        tolerated=(least_age, 5 * max(sampled_ages[1], usual_length)),
        normalize=Normalize(mean=rounded(usual_length / 2), std=rounded(usual_length / 2)),
    )
    decays = [
        ComputedInput(
            name=f"batch.youth{number}",
            formula=f"exp(-{BATCH_AGE} / {rounded(share * usual_length, 4)!r})",
            normalize=Normalize(mean=rounded(share * -np.expm1(-1 / share), 3), std=0.5),
        )
        for number, share in enumerate(_AGE_TIME_CONSTANTS, 1)
    ]
    return [ModelColumn(term, AGE) for term in (age, *decays)]
