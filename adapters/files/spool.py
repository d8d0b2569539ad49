"""Holding any number of timed rows in bounded memory, and giving them back a stretch of time at a time."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from dryframe.adapters.files.sheet import EMPTY
from dryframe.kb.entries import Floats, Times
from dryframe.ontology.refusal import Refused

STRIDE = 256
_IN_MEMORY = 80 * 2**20
_WINDOW_CELLS = 2**20


class Part(NamedTuple):
    """Rows in time order, held by a `Spool`."""

    slots: tuple[int, ...]
    length: int
    marks: Times  # the time of every STRIDE-th row
    first: int
    last: int
    strict: bool  # no time is repeated
    stored: tuple[Times, Floats] | int  # or where they start in the file


class Spool:
    """Holds timed rows: in memory at first, and then in a temporary file."""

    def __init__(self) -> None:
        self._held, self._lock = 0, threading.Lock()

    def add(self, slots: tuple[int, ...], time: Times, values: Floats) -> Part:
        """Sort rows by time and keep them. `values` is [slot, row]."""
        if not (strict := bool((time[1:] > time[:-1]).all())):
            order = np.argsort(time, kind="stable")
            time, values = time[order], values[:, order]
            strict = bool((time[1:] > time[:-1]).all())
        self._held += time.nbytes + values.nbytes
        stored = (time, values) if self._held <= _IN_MEMORY else self._write(time, values)
        return Part(slots, len(time), time[::STRIDE].copy(), int(time[0]), int(time[-1]), strict, stored)

    def load(self, part: Part, slots: tuple[int, ...], start: int = 0, stop: int | None = None) -> tuple[Times, Floats]:
        """Return the times and values of some of a part's rows, EMPTY in those of `slots` that it lacks."""
        rows = slice(start, part.length if stop is None else min(stop, part.length))
        if isinstance(part.stored, tuple) and slots == part.slots:
            return part.stored[0][rows], part.stored[1][:, rows]
        time, values = np.empty(rows.stop - start, np.int64), np.full((len(slots), rows.stop - start), EMPTY)
        targets = [
            (1 + part.slots.index(slot), row) for slot, row in zip(slots, values, strict=True) if slot in part.slots
        ]
        for position, target in ((0, time), *targets):
            if isinstance(part.stored, tuple):
                target[:] = (part.stored[1][position - 1] if position else part.stored[0])[rows]
                continue
            with self._lock:
                self._file.seek(part.stored + 8 * (position * part.length + start))
                self._file.readinto(target.data)  # type: ignore[attr-defined]
        return time, values

    def between(self, parts: Sequence[Part], slots: tuple[int, ...], start: int, stop: int) -> tuple[Times, Floats]:
        """Return the rows of `parts` from the time `start` to before `stop`, one part after another."""
        times, values = [np.empty(0, np.int64)], [np.empty((len(slots), 0))]
        for part in (part for part in parts if part.first < stop and part.last >= start):
            low, high = np.searchsorted(part.marks, [start, stop]) * STRIDE
            time, some = self.load(part, slots, max(int(low) - STRIDE, 0), int(high))
            rows = slice(*np.searchsorted(time, [start, stop]))
            times.append(time[rows])
            values.append(some[:, rows])
        return np.concatenate(times), np.concatenate(values, axis=1)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _write(self, time: Times, values: Floats) -> int:
        try:
            offset = self._file.seek(0, 2)
            self._file.writelines(np.ascontiguousarray(array).data for array in (time, values))
            self._file.flush()
        except OSError as error:
            remedy = f"free some space in {tempfile.gettempdir()}, or set TMPDIR"
            raise Refused(
                f"A large history needs a temporary file, which failed ({error.strerror}): {remedy}."
            ) from None
        return offset


def windows(parts: Sequence[Part]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of stretches of time that cover `parts`, each with few enough rows for memory."""
    marks, width = np.sort(np.concatenate([part.marks for part in parts])), 1 + max(len(part.slots) for part in parts)
    edges = np.unique(marks[:: max(_WINDOW_CELLS // STRIDE // width, 1)]).tolist()
    return pairwise([*edges, max(part.last for part in parts) + 1])
