"""Samples as sources hand them in, and their checking against a plan."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import msgspec
import numpy as np

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.live.faults import NotNewer
from dryframe.engine.runs.labels import checked_label
from dryframe.engine.times import MOST_AHEAD, instant, moment
from dryframe.kb.entries import FLAGGED, STALE, Block, SampleLabels
from dryframe.kb.plan.stored import by_name_or_tag
from dryframe.ontology.refusal import Refused, choices

MOST_SAMPLES = 10_000  # in one list

Labels = tuple[str | None, str | None, str | None]  # material, batch, lot
_UNLABELLED: Labels = (None, None, None)


class Sample(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Readings by signal name or tag, in the site's units. A signal that is left out or null is a missing reading."""

    time: datetime | None = None  # none means now; without an offset it is on the site's clock
    material: str | None = None
    batch: str | int | None = None
    lot: str | int | None = None
    signals: dict[str, float | bool | None]
    flagged: tuple[str, ...] = ()  # signals that their source marks as bad
    stale: tuple[str, ...] = ()  # signals that it has not read lately


class CheckedSample(msgspec.Struct, frozen=True):
    """A checked sample, in the order of a plan's signals."""

    time: int
    readings: list[float]
    flags: list[int] | None
    labels: Labels


def check_samples(plan: CompiledPlan, samples: Sequence[Sample], clock: int, after: int) -> list[CheckedSample]:
    """Check samples in rising time. Those with no time of their own are given the first free one after `after`."""
    if len(samples) > MOST_SAMPLES:
        raise Refused(f"{len(samples):,} samples are too many for one list: send up to {MOST_SAMPLES:,} at a time.")
    rows: list[CheckedSample] = []
    for sample in samples:
        if sample.time is None:
            time = max(after, rows[-1].time) + 1 if rows else after + 1
        else:
            time = checked_time(sample.time, plan.stored.timezone, clock)
            if rows and time <= rows[-1].time:
                when = moment(time, plan.stored.timezone).isoformat()
                raise NotNewer(f"The sample of {when} is not newer than the one before it in the list: sort the list.")
        rows.append(check_sample(plan, sample, time))
    return rows


def check_sample(plan: CompiledPlan, sample: Sample, time: int) -> CheckedSample:
    """Check one sample's signals and labels against the plan, and stamp it with `time`."""
    places, readings, flags = _signal_indices(plan), [math.nan] * len(plan.stored.signals), None
    try:
        for name, value in sample.signals.items():
            if value is not None:
                if readings[place := places[name]] == readings[place]:
                    raise Refused(f"{plan.stored.signals[place].name} is given by its name and by its tag: send one.")
                readings[place] = value
            elif name not in places:
                raise KeyError(name)
        if sample.flagged or sample.stale:
            flags = [0] * len(readings)
            for flag, names in ((STALE, sample.stale), (FLAGGED, sample.flagged)):
                for name in names:
                    flags[places[name]] = flag
    except KeyError:
        raise Refused(f"{plan.stored.dryer} has no signal called {name[:100]}: {choices(name[:100], places)}") from None
    if (sample.material, sample.batch, sample.lot) == _UNLABELLED:
        return CheckedSample(time, readings, flags, _UNLABELLED)
    material, batch = checked_label(sample.material, "material"), checked_label(sample.batch, "batch")
    return CheckedSample(time, readings, flags, (material, batch, checked_label(sample.lot, "lot")))


def block_of(rows: Sequence[CheckedSample]) -> Block:
    """Gather checked samples into a block."""
    times, readings, flags, spans = [], [], None, []
    for index, row in enumerate(rows):
        times.append(row.time)
        readings.append(row.readings)
        if row.flags:
            flags = np.zeros((len(row.flags), len(rows)), np.uint8) if flags is None else flags
            flags[:, index] = row.flags
        if not index or row.labels != rows[index - 1].labels:
            spans.append(SampleLabels(index, *row.labels))
    by_signal = np.array(readings, float, order="F").T
    return Block(time=np.array(times, np.int64), readings=by_signal, flags=flags, spans=tuple(spans))


def checked_time(when: datetime, zone: str, clock: int) -> int:
    """Return the time of a past event in µs since 1970 UTC. It is refused if it is ahead of `clock`."""
    if not 1970 < when.year < 9000:  # a PLC that has lost its clock counts from 1970
        raise Refused(f"{when.isoformat()} cannot be right: set the sender's clock.")
    if (time := instant(when, zone)) > clock + MOST_AHEAD:
        raise Refused(
            f"{when.isoformat()} is over a minute ahead of this server's clock, {moment(clock, zone).isoformat()}: "
            "set the clocks, or check the time's offset."
        )
    return time


@lru_cache(maxsize=1024)
def _signal_indices(plan: CompiledPlan) -> Mapping[str, int]:
    """Map each signal's name and tags to its index in the plan."""
    signals = plan.stored.signals
    return {word: signals.index(signal) for word, signal in by_name_or_tag(signals).items()}
