"""Make and check a run's outlines: of each part of 2,048 estimates, the few that long trends draw.

They only save time. A trend reads the estimates themselves wherever an outline is missing.
"""

from collections.abc import Iterator

import numpy as np

from dryframe.engine.runs.downsampling import points_of, series_of, thinned
from dryframe.engine.runs.store import Store
from dryframe.kb.entries import Times
from dryframe.kb.journal import estimates as journalled
from dryframe.kb.journal import outlines
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.outlines import Outline
from dryframe.kb.journal.reading import LAST, Snapshot
from dryframe.kb.records import NO_ESTIMATES, Estimates

PART = 2048  # these three are a stored format
_BUCKET = 128
_JUMP = 4  # a step in time so many times the one before it begins a bucket, so that a silence keeps its ends
_READ_AT_ONCE = 8 * PART


class Outliner:
    """Takes a run's estimates in order, however they are cut, and gives the outlines of each completed part."""

    def __init__(self, parts: int = 0) -> None:
        self.parts = parts
        self._ids, self._rest = np.empty(0, np.int64), NO_ESTIMATES

    def add(self, ids: Times, estimates: Estimates) -> list[Outline]:
        """Take the next estimates with their ids, and return the outlines of the parts that they complete."""
        if len(self._ids):
            ids, estimates = np.concatenate([self._ids, ids]), Estimates.join([self._rest, estimates])
        whole = len(ids) // PART * PART
        completed = sorted(_outlines(ids[:whole], estimates.cut(0, whole), self.parts))
        rest = estimates.cut(whole, len(ids))
        used, label = np.unique(rest.label, return_inverse=True)  # or the labels of a whole run would pile up
        self._ids, self._rest = ids[whole:], Estimates(rest.time, label, [rest.labels[at] for at in used], rest.numbers)
        self.parts += whole // PART
        return completed


def _outlines(ids: Times, estimates: Estimates, first_part: int) -> Iterator[Outline]:
    names = [series_of(label) for label in estimates.labels]
    for series in set(names):
        rows = np.flatnonzero(np.array([name == series for name in names])[estimates.label])
        bounds = np.searchsorted(rows, np.arange(0, len(ids) + 1, PART))
        if not len(parts := np.flatnonzero(np.diff(bounds))):
            continue
        starts, stops = bounds[parts], bounds[parts + 1]
        points = points_of(ids, estimates, slice(None) if len(rows) == len(ids) else rows, starts)
        steps = points.silence
        begins_bucket = np.append(False, (steps[1:] > _JUMP * steps[:-1]) & (steps[:-1] > 0))
        for start, stop in zip(starts, stops, strict=True):
            begins_bucket[start:stop:_BUCKET] = True
        kept = thinned(points, np.flatnonzero(begins_bucket)).packed()
        pieces = np.split(kept, np.searchsorted(kept["id"], points.id[starts[1:]]))
        for part, start, stop, piece in zip(parts.tolist(), starts.tolist(), stops.tolist(), pieces, strict=True):
            span = points.time.item(start), points.time.item(stop - 1)
            yield Outline(
                first_part + part, series, ids.item((part + 1) * PART - 1), *span, stop - start, piece.tobytes()
            )


def catch_up(store: Store, dryer: str) -> int:
    """Outline some of what a live run has gained. Returns how many more estimates complete the next part."""
    with store.reading() as journal:
        run = journal.live_run(dryer) or 0
        parts, last_id = outlines.end(journal.connection, run)
        last = journalled.by_id(journal.connection, last_id)
        gained = outlines.estimates_between(
            journal.connection, run, last.time if last else -LAST, LAST, last_id, _READ_AT_ONCE
        )
    outlines.add(store.database, run, Outliner(parts).add(*gained))
    return 0 if len(gained[0]) == _READ_AT_ONCE else PART - len(gained[0]) % PART


class OutlineCheck:
    """Checks for `verify` that each stored outline is what the run's estimates give. Raises `Altered`."""

    def __init__(self, journal: Snapshot, run: int) -> None:
        self._journal, self._run, self._outliner = journal, run, Outliner()

    def take(self, ids: Times, estimates: Estimates) -> None:
        """Take the run's next estimates, and check the parts that they complete."""
        first = self._outliner.parts
        if expected := self._outliner.add(ids, estimates):
            self._compare(first, self._outliner.parts - 1, expected)

    def end(self) -> None:
        """Check that no outline is stored for a part that the run lacks."""
        self._compare(-LAST, -1, [])
        self._compare(self._outliner.parts, LAST, [])

    def _compare(self, first: int, last: int, expected: list[Outline]) -> None:
        for stored in outlines.of_parts(self._journal.connection, self._run, first, last):
            if stored not in expected:
                raise Altered(
                    f"part {stored.part} of its outline, which long trends show, is not what its estimates give"
                )
