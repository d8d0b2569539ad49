"""Search the journalled estimates, and give them as people and other programs see them."""

from collections.abc import Generator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from dryframe.engine.inference.rules.stage import STALE_PERIODS
from dryframe.engine.runs.retractions import Retractions
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment, period
from dryframe.kb.entries import PlanChange, Times
from dryframe.kb.journal import estimates as journalled
from dryframe.kb.journal.reading import LAST, RunInfo, Snapshot
from dryframe.kb.plan.stored import Plan
from dryframe.kb.reasons import worded
from dryframe.kb.registry.knowledge import Knowledge, name_of
from dryframe.ontology.refusal import Refused

_NAMED = ("batch", "lot", "frame", "output")
_MOST_NAMES = 500  # of each


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """One value of one output at one sample, with its 90 % interval from `low` to `high`, and its quality."""

    id: int
    run: int
    live: bool
    dryer: str
    time: datetime
    material: str
    batch: str | None
    lot: str | None
    output: str
    unit: str
    basis: str | None
    frame: str | None
    value: float | None
    raw: float | None  # before lab correction
    low: float | None
    high: float | None
    quality: str
    reason: str
    reason_code: str | None = None  # unlike the sentence, it never changes; None too if release 0.1.0 gave the reason
    retracted: list[str] = []  # what it rested on and was taken back since: a lab result, or its period


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """Which estimates to list.

    Where a dryer has live values only those match, unless `replays`, a `run` or a `frame` is asked for.
    """

    dryer: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    output: str | None = None
    batch: str | None = None
    lot: str | None = None
    frame: str | None = None
    quality: str | None = None
    run: int | None = None
    replays: bool = False
    retracted: bool = False  # only those that rest on a voided or corrected lab result, or an invalid period
    in_force: bool = False  # for a period between two samples, those then in force; always so for a single moment
    after: int | None = None  # the id of the last estimate on the page before


class Extent(NamedTuple):
    """What a search finds in one run."""

    run: RunInfo
    start: datetime
    end: datetime


def estimate(row: journalled.EstimateRow, run: RunInfo, zone: str, retractions: Retractions | None = None) -> Estimate:
    """Convert a stored row, with its time on the clock of `zone` and its reason as a whole sentence."""
    value, raw, low, high, cited = [None if number != number else number for number in row.numbers]
    output, unit, basis, material, batch, lot, frame, quality, reason, _, _ = row.label
    return Estimate(
        id=row.id,
        run=run.id,
        live=run.live,
        dryer=run.dryer,
        time=moment(row.time, zone),
        value=value,
        raw=value if raw is None else raw,
        low=low,
        high=high,
        retracted=retractions.of(row) if retractions else [],
        output=output,
        unit=unit,
        basis=basis,
        material=material,
        batch=batch,
        lot=lot,
        frame=frame,
        quality=quality,
        reason=worded(reason, cited),
        reason_code=row.label.code,
    )


def search(store: Store, query: Query) -> Generator[Estimate, None, None]:
    """Yield the estimates that match, run by run, in order of time."""
    zone = store.timezone()
    with store.reading() as journal:
        wanted, (at_run, at_time, at_id) = _filter(journal, query, zone), _position(journal, query.after)
        for run in (info for info in runs(store, journal, query) if info.id >= at_run):
            retractions, resumed = Retractions(store, journal, run.id), run.id == at_run
            start = _start(store, journal, run.id, wanted, query.in_force)
            start = max(start, at_time) if resumed else start
            for row in journalled.search(journal.connection, run.id, wanted._replace(start=start)):
                if (not resumed or row.id > at_id) and (not query.retracted or retractions.of(row)):
                    yield estimate(row, run, zone, retractions)


def count(store: Store, query: Query, most: int) -> int:
    """Count the estimates that match, on all pages, but stop at `most`."""
    if query.retracted:
        with closing(search(store, msgspec.structs.replace(query, after=None))) as matches:
            return sum(1 for _ in islice(matches, most))
    zone, counted = store.timezone(), 0
    with store.reading() as journal:
        wanted = _filter(journal, query, zone)
        for run in runs(store, journal, query):
            start = _start(store, journal, run.id, wanted, query.in_force)
            counted += journalled.count(journal.connection, run.id, wanted._replace(start=start), most - counted)
    return counted


def known_names(store: Store) -> dict[str, list[str]]:
    """List the latest batches, lots, frames and outputs that estimates bear, under those keys of `Query`."""
    with store.reading() as journal:
        known = {key: journalled.latest_names(journal.connection, key, _MOST_NAMES) for key in _NAMED}
    return known | {"frame": list(dict.fromkeys(map(name_of, known["frame"])))}


def extents(store: Store, query: Query) -> list[Extent]:
    """List the runs in which any estimate matches, with the times of the first and the last."""
    zone = store.timezone()
    with store.reading() as journal:
        wanted = _filter(journal, query, zone)
        return [
            Extent(run, moment(times[0], zone), moment(times[1], zone))
            for run in runs(store, journal, query)
            for start in [_start(store, journal, run.id, wanted, query.in_force)]
            if (times := journalled.extent(journal.connection, run.id, wanted._replace(start=start)))
        ]


def in_force_until(time: Times, next_time: Times, period: int) -> Times:
    """Return when estimates cease to be current: at the next sample or, if that comes too late, after one period."""
    return np.where(next_time <= time + STALE_PERIODS * period, next_time, time + period)


def runs(store: Store, journal: Snapshot, query: Query) -> list[RunInfo]:
    """List the runs that a query covers, as `Query` describes."""
    candidates = store.find_runs(journal, query.dryer, query.run)
    if query.replays or query.frame or query.run is not None:
        return candidates
    with_live_values = {run.dryer for run in candidates if run.live and journal.sample_span(run.id)}
    return [run for run in candidates if run.live or run.dryer not in with_live_values]


def _filter(journal: Snapshot, query: Query, zone: str) -> journalled.EstimateFilter:
    start, end = period(query.start, query.end, zone)
    if query.frame:  # a misspelt name must not look like a frame that gave nothing
        Knowledge.read(journal).find(query.frame if "@" in query.frame else name_of(query.frame))
    return journalled.EstimateFilter(start, end, query.output, query.batch, query.lot, query.frame, query.quality)


def _start(store: Store, journal: Snapshot, run: int, wanted: journalled.EstimateFilter, in_force: bool) -> int:
    """The start of a search's period or, if no sample falls in it, the time of the one that was then in force."""
    if wanted.start == -LAST or wanted.end == LAST or not (in_force or wanted.start == wanted.end):
        return wanted.start
    block = journal.block_from(run, wanted.start)
    stored = journal.last_entry(run, "plan", block.link.seq if block else LAST)
    if not (stored and isinstance(change := stored.entry(), PlanChange)):
        return wanted.start
    period = store.documents.get(change.plan, Plan).period
    before = journalled.extent(
        journal.connection, run, journalled.EstimateFilter(wanted.start - STALE_PERIODS * period, wanted.start)
    )
    after = journalled.extent(journal.connection, run, journalled.EstimateFilter(wanted.start))
    following = after[0] if after else LAST
    if not before or following <= wanted.end:
        return wanted.start
    until = in_force_until(np.array([before[1]]), np.array([following]), period).item()
    return before[1] if wanted.start < until else wanted.start


def _position(journal: Snapshot, after: int | None) -> tuple[int, int, int]:
    """The run, time and id of an estimate."""
    if after is None:
        return -1, 0, 0
    if not ((stored := journal.entry_of(after)) and (row := journalled.by_id(journal.connection, after))):
        raise Refused(f"There is no estimate {after}.")
    return stored.link.run, row.time, after
