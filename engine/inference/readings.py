"""Step 1 of the drum paper: take a segment's readings, and keep only those that can be believed."""

from collections.abc import Iterator
from enum import IntEnum

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.lab import DueResults
from dryframe.engine.inference.segment import Segment
from dryframe.engine.inference.state import SensorMemory, Sensors
from dryframe.engine.models.bounds import all_true
from dryframe.engine.models.doubt import Doubt, outside_limits
from dryframe.kb import entries
from dryframe.kb.entries import Floats, LabResult, Mask, SensorNote, Times
from dryframe.kb.plan.stored import SignalPlan
from dryframe.kb.reasons import Code
from dryframe.kb.schema.forms import duration


class SensorFault(IntEnum):
    """Why a reading is not usable."""

    NONE = 0
    FLAGGED = entries.FLAGGED
    STALE = entries.STALE
    MISSING = 3
    INVALID = 4
    FROZEN = 5
    SPIKE = 6
    OUT_OF_SERVICE = 7
    NO_LAB_RESULT = 8


_FIRST_ROW = np.zeros(1, np.int64)
_PLAIN_FAULTS = {
    SensorFault.FLAGGED: Code.READING_FLAGGED,
    SensorFault.STALE: Code.READING_STALE,
    SensorFault.MISSING: Code.READING_MISSING,
    SensorFault.OUT_OF_SERVICE: Code.OUT_OF_SERVICE,
}


class Readings(msgspec.Struct, frozen=True):
    """A segment's readings after the sensor checks, in the site's units."""

    given: Floats  # [signal, sample] as read, or as held from the lab
    values: Floats  # [variable, sample]: the usable readings, else NaN; then a row for each output, NaN until estimated
    faults: NDArray[np.uint8] | None  # a `SensorFault` for each of `given`; None when all are usable


def take(plan: CompiledPlan, sensors: Sensors, segment: Segment, due: DueResults = ()) -> tuple[Sensors, Readings]:
    """Fill in the signals that come from the lab, and apply the checks that need no earlier reading."""
    given, flags, count = segment.block.readings, segment.block.flags, len(plan.stored.signals)
    if plan.from_lab:
        given, held = given.copy(), dict(sensors.held)
        for row, signal in plan.from_lab:
            given[row] = _held(signal, held, segment.time, due)
        sensors = sensors if held == sensors.held else replace(sensors, held=held)
    values = np.empty((len(plan.variables), len(segment.time)))
    values[:count], values[count:] = given, np.nan
    valid = plan.valid.holds(given)
    if flags is None and not sensors.out_of_service and all_true(valid):
        return sensors, Readings(given, values, None)

    faults = np.where(valid, 0, np.where(np.isfinite(given), SensorFault.INVALID, SensorFault.MISSING)).astype(np.uint8)
    if flags is not None:
        faults = np.where(flags, flags, faults)
    for row, _ in plan.from_lab:
        unusable = np.where(np.isnan(given[row]), SensorFault.NO_LAB_RESULT, SensorFault.INVALID)
        faults[row] = np.where(valid[row], 0, unusable)
    for name in sensors.out_of_service:
        faults[plan.places[name]] = SensorFault.OUT_OF_SERVICE
    values[:count][faults != 0] = np.nan
    return sensors, Readings(given, values, faults if faults.any() else None)


def check_movement(
    plan: CompiledPlan, sensors: Sensors, segment: Segment, readings: Readings, stopped: Mask | None = None
) -> tuple[Sensors, Readings]:
    """Take out frozen readings and spikes. Where the dryer is `stopped`, its readings are rightly flat."""
    if not plan.checked:
        return sensors, readings
    memories, failures = {}, []
    for row, signal in plan.checked:
        memory = (None if segment.restarted else sensors.memory.get(signal.name)) or SensorMemory()
        memories[signal.name], faulty = _movement(signal, memory, segment.time, readings.values[row], stopped)
        failures += [(row, fault, samples) for fault, samples in faulty]
    if failures:
        values = readings.values.copy()
        faults = np.zeros(readings.given.shape, np.uint8) if readings.faults is None else readings.faults.copy()
        for row, fault, samples in failures:
            faults[row, samples], values[row, samples] = fault, np.nan
        readings = Readings(readings.given, values, faults)
    return replace(sensors, memory=memories), readings


def note(sensors: Sensors, entry: SensorNote) -> Sensors:
    """Remember that a person has taken a sensor out of service, put it back, or replaced it."""
    out_of_service = set(sensors.out_of_service) - {entry.signal}
    if entry.status == "out-of-service":
        out_of_service.add(entry.signal)
    replaced = sensors.replaced | ({entry.signal: entry.time} if entry.status == "replaced" else {})
    return replace(sensors, out_of_service=tuple(sorted(out_of_service)), replaced=replaced)


def why_unusable(plan: CompiledPlan, readings: Readings, source: int, rows: Mask) -> Iterator[Doubt]:
    """Yield the reasons for which the plan's variable `source` has no usable value on some of `rows`."""
    rows = rows & np.isnan(readings.values[source])
    if source >= len(plan.stored.signals):
        yield Doubt(rows, Code.NO_INPUT_ESTIMATE(name=plan.variables[source].name))
    elif readings.faults is not None:
        for fault in np.unique(readings.faults[source, rows]).tolist():
            faulty = rows & (readings.faults[source] == fault)
            yield from _fault_doubts(plan.stored.signals[source], SensorFault(fault), readings.given[source], faulty)


def fault_in_words(plan: CompiledPlan, readings: Readings, source: int, row: int) -> str:
    """Why a variable has no usable value on one sample; empty if it has one."""
    rows = np.arange(readings.values.shape[1]) == row
    return next((doubt.words(row) for doubt in why_unusable(plan, readings, source, rows) if doubt.rows[row]), "")


def _fault_doubts(signal: SignalPlan, fault: SensorFault, given: Floats, rows: Mask) -> Iterator[Doubt]:
    name, unit = signal.name, signal.symbol
    match fault:
        case SensorFault.INVALID:
            yield from outside_limits(Code.READING_INVALID, given, signal.limits, rows, name=name, unit=unit)
        case SensorFault.FROZEN:
            yield Doubt(rows, Code.READING_FROZEN(name=name, unit=unit, duration=duration(signal.frozen or 0)), given)
        case SensorFault.SPIKE:
            yield Doubt(rows, Code.READING_SPIKE(name=name, unit=unit, limit=signal.spike or 0.0), given)
        case SensorFault.NO_LAB_RESULT:
            yield Doubt(rows, Code.LAB_INPUT_EXPIRED(name=name, duration=duration(signal.lab or 0)))
        case _:
            yield Doubt(rows, _PLAIN_FAULTS[fault](name=name))


def _held(signal: SignalPlan, held: dict[str, LabResult], time: Times, due: DueResults) -> Floats:
    """A signal's latest lab result on each sample, from its report until it expires. Updates `held`."""
    values = np.full(len(time), np.nan)
    start = 0
    for row, result in (*((row, result) for row, result in due if result.name == signal.name), (len(time), None)):
        if current := held.get(signal.name):
            expiry = time.searchsorted(current.reported + (signal.lab or 0), "right")
            values[start : min(row, expiry)] = current.value
        if result and result.value is not None and (current is None or result.time >= current.time):
            held[signal.name] = result
        elif result and current and result.time == current.time:
            del held[signal.name]
        start = row
    return values


def _movement(
    signal: SignalPlan, memory: SensorMemory, time: Times, values: Floats, stopped: Mask | None
) -> tuple[SensorMemory, list[tuple[SensorFault, Times]]]:
    """Find the samples on which one signal is frozen or spikes.

    A spike is far from both readings before it, so a true step costs one sample and a return costs none.
    """
    if len(values) == 1:
        return _movement_of_one(signal, memory, time.item(), values.item(), stopped is not None and stopped.item())
    rows = np.flatnonzero(values == values)
    if not len(rows):
        return memory, []
    time, series = time[rows], np.concatenate([(memory.before, memory.last), values[rows]])
    jump = np.abs(series[2:] - series[1:-1])
    moved = jump != 0 if stopped is None else (jump != 0) | stopped[rows]
    changed, faults = time, []
    if not moved.all():
        changed = np.maximum.accumulate(np.where(moved, time, time[0] if moved[0] else memory.changed))
        if signal.frozen and (frozen := time - changed >= signal.frozen).any():
            faults.append((SensorFault.FROZEN, rows[frozen]))
    if signal.spike and (far := jump > signal.spike).any():
        spikes = far & ~(np.abs(series[2:] - series[:-2]) <= signal.spike)
        if spikes.any():
            faults.append((SensorFault.SPIKE, rows[spikes]))
    return SensorMemory(before=series.item(-2), last=series.item(-1), changed=changed.item(-1)), faults


def _movement_of_one(
    signal: SignalPlan, memory: SensorMemory, time: int, value: float, stopped: bool
) -> tuple[SensorMemory, list[tuple[SensorFault, Times]]]:
    """Do as `_movement` does for a live sample, in floats, which are ten times as quick as arrays."""
    if value != value:
        return memory, []
    changed, faults = time if value != memory.last or stopped else memory.changed, []
    if signal.frozen and time - changed >= signal.frozen:
        faults.append((SensorFault.FROZEN, _FIRST_ROW))
    if signal.spike and abs(value - memory.last) > signal.spike and not abs(value - memory.before) <= signal.spike:
        faults.append((SensorFault.SPIKE, _FIRST_ROW))
    return SensorMemory(before=memory.last, last=value, changed=changed), faults
