"""One log of all that people and their systems did: to the knowledge, and on each dryer. Samples are no part of it."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from datetime import datetime
from functools import cache, partial
from heapq import merge

import msgspec

from dryframe.engine.knowledge.audit_log import DetailedAuditEntry, audit_log
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, moment, period
from dryframe.kb.entries import (
    Acknowledge,
    BatchStart,
    BatchUndo,
    Entry,
    InvalidPeriod,
    Lab,
    LabLevelAccepted,
    SensorNote,
    Shelve,
    Start,
)
from dryframe.kb.journal import retractions
from dryframe.kb.journal.latest_entries import newest_first
from dryframe.kb.journal.reading import Snapshot, StoredEntry

ACT_LABELS = {
    "site": "Changed the site",
    "register": "Registered",
    "activate": "Activated",
    "retire": "Retired",
    "shadow": "Put in shadow",
    "withdraw": "Took out of shadow",
    "evaluate": "Evaluated",
    "token": "Issued a token to",
    "revoke": "Revoked the token of",
    "user": "Enrolled",
    "dismiss": "Removed the account of",
    "restore": "Restored",
    "archive": "Sealed the archive",
    "resume": "Went on after a loss from",
    "replay": "Replayed",
    "lab": "Entered the lab result",
    "correct-lab": "Corrected the lab result",
    "void-lab": "Voided the lab result",
    "accept-level": "Accepted the lab's level of",
    "sensor": "Noted of the sensor",
    "invalid": "Marked as invalid",
    "batch": "Started the batch",
    "batch-undo": "Took back the start of",
    "acknowledge": "Acknowledged",
    "shelve": "Shelved",
    "unshelve": "Unshelved",
}
_LIVE_KINDS = ("lab", "accept-level", "sensor", "invalid", "batch", "batch-undo", "acknowledge", "shelve")

_Described = tuple[str, str, list[str]]  # an act, what it was done to, and any detail


class Activity(DetailedAuditEntry, frozen=True):
    """One act, at the time when it was recorded. A change of knowledge has no dryer."""

    dryer: str | None = None


def activity(
    store: Store, find: str, dryer: str | None, start: datetime | None, end: datetime | None
) -> Generator[Activity, None, None]:
    """Yield the acts of a period that hold every word of `find`, in any case, the newest first."""
    zone, words = store.timezone(), find.casefold().split()
    first, last = period(start, end, zone)
    changes = [
        Activity(**msgspec.structs.asdict(change))
        for change in ([] if dryer else reversed(audit_log(store)))
        if first <= instant(change.time, zone) <= last
    ]
    with store.reading() as journal, ExitStack() as stack:
        describer = _Describer(
            store, journal, {run.id: run.dryer for run in store.find_runs(journal, dryer, None)}, zone
        )
        on_dryers = [
            stack.enter_context(closing(describer.acts(newest_first(journal, live, kinds, first, last))))
            for live, kinds in ((True, _LIVE_KINDS), (False, ("start",)))
        ]
        for act in merge(*on_dryers, changes, key=lambda act: act.time, reverse=True):
            parts = str(act.time), act.by, ACT_LABELS.get(act.act, act.act), act.dryer or "", act.id, act.reason
            text = " ".join((*parts, *act.detail)).casefold()
            if all(word in text for word in words):
                yield act


class _Describer:
    """Puts the entries of the runs in `dryers` into words."""

    def __init__(self, store: Store, journal: Snapshot, dryers: dict[int, str], zone: str) -> None:
        self._journal, self._dryers, self._zone = journal, dryers, zone
        self._replaced = cache(self._read_replaced)
        self._plans = cache(partial(store.plans_of_run, journal))

    def acts(self, entries: Generator[StoredEntry, None, None]) -> Generator[Activity, None, None]:
        with closing(entries):
            for stored in entries:
                if (link := stored.link).run in self._dryers:
                    entry, time = stored.entry(), moment(link.recorded, self._zone)
                    described = self._results(stored, entry) if isinstance(entry, Lab) else self._note(entry)
                    for act, subject, detail in described:
                        reason = getattr(entry, "reason", "")
                        yield Activity(act, subject, link.actor, time, reason, detail, self._dryers[link.run])

    def _results(self, stored: StoredEntry, entry: Lab) -> Iterator[_Described]:
        for result in reversed(entry.results):
            was = self._replaced(stored.link.run).get((stored.link.id, result.name, result.time))
            sampled = f"sampled at {self._clock(result.time)}"
            units = self._units(stored, result.name)
            unit = units[-1] if units and (was is None or len(set(units)) == 1) else ""  # `was` may be in a former one
            if result.value is None:
                yield "void-lab", result.name, [sampled if was is None else f"{was}{unit}, {sampled}"]
            elif was is None:
                yield "lab", result.name, [f"{result.value}{unit}, {sampled}"]
            else:
                yield "correct-lab", result.name, [f"from {was} to {result.value}{unit}, {sampled}"]

    def _units(self, stored: StoredEntry, name: str) -> list[str]:
        """What follows a variable's numbers, such as ` °C`, by each plan of the run up to an entry."""
        return [
            f" {variable.unit_words}".rstrip()
            for seq, plan in self._plans(stored.link.run)
            if seq < stored.link.seq
            for variable in plan.variables
            if variable.name == name
        ]

    def _note(self, entry: Entry) -> Iterator[_Described]:
        match entry:
            case Start():
                yield "replay", entry.source or "given data", []
            case LabLevelAccepted():
                yield "accept-level", entry.name, []
            case SensorNote():
                yield "sensor", entry.signal, [entry.status.replace("-", " ")]
            case InvalidPeriod():
                yield "invalid", f"{self._clock(entry.start)} to {self._clock(entry.end)}", []
            case BatchStart():
                yield "batch", entry.batch, [f"of {entry.material}"] if entry.material else []
            case BatchUndo():
                yield "batch-undo", entry.batch, []
            case Acknowledge():
                yield "acknowledge", entry.key, []
            case Shelve(until=int(until)):
                yield "shelve", entry.key, [f"until {self._clock(until)}"]
            case Shelve():
                yield "unshelve", entry.key, []

    def _read_replaced(self, run: int) -> dict[tuple[int, str | None, int | None], float | None]:
        """The values that a run's corrections and voidings replaced, by entry, name and sampling time."""
        return {(old.entry, old.name, old.sampled): old.was for old in retractions.of_run(self._journal, run)}

    def _clock(self, time: int) -> str:
        return f"{moment(time, self._zone):%Y-%m-%d %H:%M:%S}"
