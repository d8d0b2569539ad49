"""Lab results wait from when they are logged until the first sample at or after their report."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from dryframe.engine.inference.state import LabMemory
from dryframe.kb.entries import KnownRows, LabResult, Times
from dryframe.kb.records import Event

UNREPORTED = 0  # the report time of a voiding that is the engine's own, and no part of the lab's record
ROWS = "lab-rows"  # the kind of the events by which a result's known rows are looked up
_RECENT = 256  # results remembered of each name

DueResults = Sequence[tuple[int, LabResult]]  # each with the sample from which it takes effect


class LabDelivery(msgspec.Struct, frozen=True):
    """The lab results that bear on one segment."""

    earlier: tuple[LabResult, ...]  # in effect before the first sample
    due: DueResults
    awaited: tuple[LabResult, ...]  # logged, and reported after the last sample
    accepted: dict[str, int]  # by output: when a person last accepted the level of its results


def receive(memory: LabMemory, results: Iterable[LabResult]) -> tuple[LabMemory, tuple[Event, ...]]:
    """Queue the results, with an event for each. A resent one changes nothing."""
    known = {(result.name, result.time): result.value for result in (*memory.recent, *memory.pending)}
    fresh = []
    for result in results:
        if result.value is None or known.get((result.name, result.time)) != result.value:
            known[result.name, result.time] = result.value
            fresh.append(result)
    pending = tuple(sorted((*memory.pending, *fresh), key=_effective))
    events = tuple(Event(result.time, "lab", result.name, result.value, result.reported) for result in fresh)
    return replace(memory, pending=pending), events


def rows_event(known: KnownRows) -> Event:
    """Return the event that keeps a result's known rows under its sampling time."""
    return Event(known.time, ROWS, known.name, detail={"known": msgspec.json.decode(msgspec.json.encode(known))})


def discard(memory: LabMemory, periods: Sequence[tuple[int, int]], outputs: Collection[str]) -> LabMemory:
    """Void the outputs' results that were sampled in invalid periods, as the readings beside them teach nothing."""

    def invalid(result: LabResult) -> bool:
        return result.name in outputs and any(start <= result.time <= end for start, end in periods)

    voidings = [LabResult(result.name, result.time, UNREPORTED, None) for result in memory.recent if invalid(result)]
    pending = sorted((*voidings, *(result for result in memory.pending if not invalid(result))), key=_effective)
    return replace(memory, pending=tuple(pending))


def deliver(memory: LabMemory, time: Times) -> tuple[LabMemory, LabDelivery]:
    """Take from the queue the results that take effect on the samples at `time`."""
    end = time.item(-1)
    if not memory.pending or _effective(memory.pending[0]) > end:
        return memory, LabDelivery(memory.recent, (), memory.pending, memory.accepted)
    due = [result for result in memory.pending if _effective(result) <= end]
    rows = time.searchsorted([_effective(result) for result in due]).tolist()
    awaited = memory.pending[len(due) :]
    delivery = LabDelivery(memory.recent, list(zip(rows, due, strict=True)), awaited, memory.accepted)
    return replace(memory, pending=awaited, recent=_latest(standing((*memory.recent, *due)))), delivery


def standing(results: Iterable[LabResult]) -> tuple[LabResult, ...]:
    """The results in the order given, less those that a later one superseded or voided."""
    kept: dict[tuple[str, int], LabResult] = {}
    for result in results:
        kept.pop((result.name, result.time), None)
        if result.value is not None:
            kept[result.name, result.time] = result
    return tuple(kept.values())


def _latest(results: tuple[LabResult, ...]) -> tuple[LabResult, ...]:
    """The last results of each name, so that frequent ones do not crowd out the others."""
    if len(results) <= _RECENT:
        return results
    counts, kept = Counter[str](), []
    for result in reversed(results):
        counts[result.name] += 1
        if counts[result.name] <= _RECENT:
            kept.append(result)
    return tuple(reversed(kept))


def _effective(result: LabResult) -> int:
    return max(result.reported, result.time)
