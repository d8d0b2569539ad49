"""Putting a history's rows into strictly rising time, and merging the rows that have the same time."""

from collections.abc import Iterator

import numpy as np

from dryframe.adapters.files.notes import Ambiguous, quoted
from dryframe.adapters.files.reader import FileReader
from dryframe.adapters.files.sheet import EMPTY
from dryframe.adapters.files.spool import Part, Spool, windows
from dryframe.adapters.files.timestamps import SECOND
from dryframe.engine.times import moment
from dryframe.kb.entries import Floats, Times

SENSOR_REMEDY = (
    "name the column that tells them apart with --role HEADER=sensor, or choose one with --only HEADER=VALUE"
)


def in_order(parts: list[Part], slots: tuple[int, ...], spool: Spool, reader: FileReader) -> Iterator[Part]:
    """Yield the rows of `parts` in strictly rising time. Only those that overlap or repeat a time are copied."""
    clusters: list[list[int]] = []
    end = 0
    for index, part in sorted(enumerate(parts), key=lambda pair: pair[1].first):
        if not clusters or part.first > end:
            clusters.append([])
        clusters[-1].append(index)
        end = max(end, part.last) if len(clusters[-1]) > 1 else part.last
    for cluster in ([parts[index] for index in sorted(indices)] for indices in clusters):  # as in the files
        if len(cluster) == 1 and cluster[0].strict:
            yield cluster[0]
            continue
        for time, values in (spool.between(cluster, slots, *window) for window in windows(cluster)):
            order = np.argsort(time, kind="stable")
            yield spool.add(slots, *merge_same_times(reader, slots, time[order], values[:, order]))


@np.errstate(over="ignore", invalid="ignore")
def one_row_per_time(time: Times, values: Floats, choice: str | None) -> tuple[Times, Floats, Floats]:
    """Return each time once, the values chosen for it, and a conflicting value, which is NaN where the rows agree.

    A number outweighs a bad reading, and that an empty cell.
    """
    starts, finite = np.flatnonzero(np.diff(time, prepend=time[0] - 1)), np.isfinite(values)
    numbers = np.where(finite, values, np.nan)
    low, high = np.fmin.reduceat(numbers, starts, axis=1), np.fmax.reduceat(numbers, starts, axis=1)
    differ, chosen = high - low > 1e-12 * np.abs(high), low
    if choice == "mean":
        counts = np.add.reduceat(finite.astype(int), starts, axis=1)
        shares = np.nan_to_num(numbers / np.repeat(counts, np.diff(starts, append=len(time)), axis=1))  # no overflow
        chosen = np.where(differ, np.clip(np.add.reduceat(shares, starts, axis=1), low, high), low)
    elif choice:
        rows = np.where(finite, np.arange(len(time)), np.nan)
        picked = (np.fmin if choice == "first" else np.fmax).reduceat(rows, starts, axis=1)
        chosen = np.where(differ, np.take_along_axis(numbers, np.nan_to_num(picked).astype(int), axis=1), low)
    all_empty = np.logical_and.reduceat(values == EMPTY, starts, axis=1)
    return time[starts], np.where(all_empty, EMPTY, chosen), np.where(differ, high, np.nan)


def merge_same_times(reader: FileReader, slots: tuple[int, ...], time: Times, values: Floats) -> tuple[Times, Floats]:
    """Merge rows that have the same time, as --conflicts says. Without that option, refuse rows that disagree."""
    expected, choice = reader.expected, reader.options.conflicts
    if (time[1:] > time[:-1]).all():
        return time, values
    once, chosen, others = one_row_per_time(time, values, choice)
    if (disputed := ~np.isnan(others)).any() and choice is None:
        row, position = np.argwhere(disputed.T)[0]
        slot, both = slots[position], (chosen[position, row], others[position, row])
        shown = [quoted(reader.labels.names[int(one)]) if expected.is_label(slot) else f"{one:.10g}" for one in both]
        when = local_time_text(once[row], expected.timezone)
        fault = f"two rows at {when} give {expected.name(slot)} as {' and as '.join(shown)}"
        remedy = "remove one, or give --conflicts first, last or mean"
        if not expected.lab and len(time) >= 20 and expected.period < 60 * SECOND and not (time % (60 * SECOND)).any():
            remedy = (
                f"no time has seconds, so if a spreadsheet has dropped them, use the first export; if not, {remedy}"
            )
        elif not expected.lab:
            remedy = f"if they are of two sensors, {SENSOR_REMEDY}; if of one, {remedy}"
        raise Ambiguous(f"{reader.source}: {fault}", remedy, "conflicts", ("first", "last", "mean"))
    if choice == "mean" and any(labelled := [expected.is_label(slot) for slot in slots]):
        chosen[labelled] = one_row_per_time(time, values[labelled], "last")[1]
    reader.notes.count("row", "had the time of another and were merged with it", len(time) - len(once))
    reader.notes.count("conflict", f"between such rows were settled by the {choice}", int(disputed.sum()))
    return once, chosen


def local_time_text(time: int, zone: str) -> str:
    """Format a time for a message, on the wall clock of `zone`."""
    return str(moment(int(time), zone).replace(tzinfo=None))
