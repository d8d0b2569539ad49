"""Enter, correct, void and list the lab results of a dryer's live run. Nothing is ever erased.

The functions named `..._entries` check a request against a run and return the entries to log, so that the live service
and the command line apply the same rules.
"""

import math
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Literal, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference import lab
from dryframe.engine.runs import recording
from dryframe.engine.runs.lab_use import why_unused
from dryframe.engine.runs.run import Run
from dryframe.engine.runs.store import Store
from dryframe.engine.runs.unit_changes import changed_units
from dryframe.engine.times import MOST_AHEAD, instant, moment, period, present
from dryframe.kb.entries import Continuation, Entry, Lab, LabResult, LabRow, PlanChange
from dryframe.kb.journal.reading import LAST, Snapshot
from dryframe.kb.plan.stored import Plan, VariablePlan
from dryframe.kb.records import Event
from dryframe.ontology.measure import Conversion
from dryframe.ontology.refusal import Refused, choices

T = TypeVar("T")
Measured = TypeVar("Measured", LabResult, LabRow)
Status = Literal["stands", "corrected", "voided", "voiding"]


class LabRecord(msgspec.Struct, frozen=True, kw_only=True):
    """One entry, correction or voiding of a result, which its name and sampling time identify."""

    name: str
    time: datetime
    value: float | None  # None for a voiding
    unit: str
    reported: datetime
    status: Status
    by: str
    reason: str
    unused: str = ""  # only of one that was just entered: why the estimate will not use it


def enter(store: Store, dryer: str, results: Sequence[LabResult], by: str, reason: str = "") -> list[LabRecord]:
    """Add results to a dryer's live run, all or none, and return those that were new."""
    return _record(store, dryer, by, lambda run: new_result_entries(run, present(), results, reason))


def new_result_entries(run: Run, now: int, results: Sequence[LabResult], reason: str) -> list[Entry]:
    """Make the entry for new results, all or none. One that is resent changes nothing; one that differs is refused."""
    plan, history = run.engine.plan.stored, _checked_history(run, now, results)
    standing = _standing(history)
    for result in results:
        if (known := standing.setdefault((result.name, result.time), result)).value != result.value:
            sample = f"{result.name} sampled at {moment(result.time, plan.timezone)}"
            raise Refused(
                f"{sample} is on record as {known.value}, not {result.value}: amend it (`dryframe lab correct`)."
            )
    return _entries(
        after_pending([result for result in results if standing[result.name, result.time] is result], run), reason
    )


def lab_system_entries(run: Run, now: int, results: Sequence[LabResult], reason: str, *, dated: bool) -> list[Entry]:
    """Make the entry for a laboratory system's results, which may come again, and in any order.

    Another value corrects the one that stands. One that has been on record before counts as resent, even if it has
    since been corrected or voided, unless the sender has `dated` its report later than that.
    """
    history = _checked_history(run, now, results)
    standing, new = _standing(history), []
    for result in results:
        old = standing.get((result.name, result.time))
        same = [
            earlier
            for earlier in history
            if (earlier.name, earlier.time, earlier.value) == (result.name, result.time, result.value)
        ]
        resent = any(not dated or result.reported <= earlier.reported for earlier in same)
        if not resent and not (old and old.value == result.value):
            new.append(result)
    return _entries(after_pending(new, run), reason)


def results_at(
    plan: Plan, time: datetime, values: Mapping[str, float], reported: datetime | None, now: int | None = None
) -> list[LabResult]:
    """Turn the values of one sample into results, by default reported now."""
    sampled = instant(time, plan.timezone)
    known = instant(reported, plan.timezone) if reported else max(now or present(), sampled)
    return [LabResult(name, sampled, known, value) for name, value in _by_name(plan, values).items()]


def correct(
    store: Store, dryer: str, time: datetime, values: Mapping[str, float], by: str, reason: str
) -> list[LabRecord]:
    """Correct the results of the sample taken at `time`. Refuses if there are no `values`."""
    if not values:
        raise Refused("Give the right value of the result to correct.")
    return amend(store, dryer, time, values, by, reason)


def amend(
    store: Store, dryer: str, time: datetime, values: Mapping[str, float | None], by: str, reason: str
) -> list[LabRecord]:
    """Correct or void results in a dryer's live run, as `amendment_entries` describes, and return the new records."""
    return _record(store, dryer, by, lambda run: amendment_entries(run, present(), time, values, reason))


def amendment_entries(
    run: Run, now: int, time: datetime, values: Mapping[str, float | None], reason: str
) -> list[Entry]:
    """Make the entry that corrects results, or voids those whose value is None, from the next sample on.

    With no `values`, it voids all the results of the sample.
    """
    plan = run.engine.plan.stored
    sampled, values = instant(time, plan.timezone), _by_name(plan, values)
    if not reason.strip():
        raise Refused("Correcting or voiding a lab result takes a reason, for the record.")
    for name, value in values.items():
        check(plan, LabResult(name, sampled, sampled, value), now)
    standing = _standing(on_record(run, sampled, sampled))
    after_last_sample, new = (run.engine.state.time or 0) + 1, []
    for name, value in (values or {name: None for name, _ in standing} or {"lab": None}).items():
        if (old := standing.get((name, sampled))) is None:
            when = moment(sampled, plan.timezone)
            raise Refused(
                f"No {name} result sampled at {when} stands: see all results (`dryframe lab list {plan.dryer}`)."
            )
        if value != old.value:
            new.append(LabResult(name, sampled, max(old.reported, after_last_sample), value))
    return _entries(new, reason)


def listed(
    store: Store, dryer: str, start: datetime | None = None, end: datetime | None = None, run: int | None = None
) -> list[LabRecord]:
    """List the records of a run, by default the live one, in order of sampling."""
    plan = store.plan(dryer).stored
    limits = period(start, end, plan.timezone)
    with store.reading() as journal:
        store.find_runs(journal, dryer, run)
        run = journal.live_run(dryer) if run is None else run
        return [] if run is None else records(store, journal, run, *limits)


def standing_results(journal: Snapshot, run: int, name: str, start: int, end: int) -> list[tuple[int, LabResult]]:
    """List one variable's results that are neither corrected nor voided, sampled from `start` to `end` (µs).

    They come in order of sampling, each with the `seq` of its entry, which tells the plan and so the unit.
    """
    stored_events = [stored for stored in journal.events(run, ("lab",), start, end) if stored.event.subject == name]
    last_seq = {stored.event.time: stored.seq for stored in stored_events}
    results = lab.standing(_result(stored.event) for stored in stored_events)
    return [(last_seq[result.time], result) for result in sorted(results, key=lambda result: result.time)]


def check(plan: Plan, result: LabResult, now: int) -> None:
    """Refuse a result with an unknown name, an impossible value, or a report before its lab sample or after `now`."""
    from_lab = [signal for signal in plan.signals if signal.lab]
    variables: dict[str, VariablePlan] = {variable.name: variable for variable in (*plan.outputs, *from_lab)}
    if result.name not in variables:
        raise Refused(f"{plan.dryer} takes no lab result called {result.name}: {choices(result.name, variables)}")
    variable, value = variables[result.name], result.value
    if value is not None and not (math.isfinite(value) and variable.limits[0] <= value <= variable.limits[1]):
        raise Refused(f"{result.name} cannot be {f'{value} {variable.symbol}'.strip()}: check the value and its unit.")
    sampled, reported = (moment(time, plan.timezone) for time in (result.time, result.reported))
    if result.reported < result.time:
        raise Refused(f"The result is reported at {reported}, before its lab sample was taken at {sampled}.")
    if result.reported > now + MOST_AHEAD:
        raise Refused(f"{reported} is in the future: check the date, and that the site's time zone is {plan.timezone}.")


def _by_name(plan: Plan, values: Mapping[str, T]) -> dict[str, T]:
    """Replace each tag among the keys by its variable's name."""
    names = {variable.tag: variable.name for variable in plan.variables if variable.tag not in (None, variable.name)}
    for tag in values.keys() & names.keys():
        if names[tag] in values:
            raise Refused(f"{names[tag]} is given by its name and by its tag: send one.")
    return {names.get(key, key): value for key, value in values.items()}


def _checked_history(run: Run, now: int, results: Sequence[LabResult]) -> list[LabResult]:
    """Check results, and return all that is on record for their period."""
    if not results:
        raise Refused("There is no lab result to enter.")
    for result in results:
        check(run.engine.plan.stored, result, now)
    return on_record(run, min(result.time for result in results), max(result.time for result in results))


def on_record(run: Run, start: int, end: int) -> list[LabResult]:
    """The results for samples taken from `start` to `end`: those in the journal, then those not yet committed."""
    results = [in_present_units(_result(event), change) for event, change in lab_events(run, "lab", start, end)]
    coming = (result for result in run.engine.state.lab.pending if result.reported != lab.UNREPORTED)
    return results + [result for result in coming if start <= result.time <= end]


def lab_events(run: Run, kind: str, start: int, end: int) -> list[tuple[Event, Conversion | None]]:
    """List the events of a kind for samples from `start` to `end`, in a live run and the runs that it continues.

    Each comes with the conversion to its variable's present unit and basis, if those have changed since.
    """
    store, plan = run.engine.store, run.engine.plan.stored

    def of_run(number: int, end: int) -> Iterator[tuple[Event, Conversion | None]]:
        if (stored := journal.last_entry(number, "continue")) and isinstance(entry := stored.entry(), Continuation):
            rewound = stored.link.recorded  # nothing from after that moment was carried over
            for event, change in of_run(entry.run, min(end, rewound)):
                yield replace(event, known=event.known and min(event.known, rewound)), change
        if events := journal.events(number, (kind,), start, end):
            plans = store.plans_of_run(journal, number)
            for place, group in groupby(events, lambda stored: bisect(plans, stored.seq, key=itemgetter(0)) - 1):
                changes = changed_units(plans[place][1], plan)
                yield from ((stored.event, changes.get(stored.event.subject)) for stored in group)

    with store.reading() as journal:
        return list(of_run(run.chain.run or 0, end))


@np.errstate(all="ignore")  # 100 % on a wet basis has no dry basis
def in_present_units(measured: Measured, change: Conversion | None) -> Measured:
    """Convert the value of a result or a row, as `lab_events` says."""
    if change is None or measured.value is None:
        return measured
    return replace(measured, value=float(change(np.float64(measured.value))))


def _result(event: Event) -> LabResult:
    return LabResult(event.subject, event.time, event.known or event.time, event.value)


def _standing(history: list[LabResult]) -> dict[tuple[str, int], LabResult]:
    return {(result.name, result.time): result for result in lab.standing(history)}


def after_pending(results: list[LabResult], run: Run) -> list[LabResult]:
    """Delay reports so that no result takes effect ahead of a pending one for its sample, which would undo it."""
    waiting = {(result.name, result.time): result.reported for result in run.engine.state.lab.pending}
    return [
        replace(result, reported=max(result.reported, waiting.get((result.name, result.time), 0))) for result in results
    ]


def _entries(results: list[LabResult], reason: str) -> list[Entry]:
    return [Lab(results=tuple(sorted(results, key=lambda result: result.reported)), reason=reason)] if results else []


def _record(store: Store, dryer: str, by: str, entries: Callable[[Run], list[Entry]]) -> list[LabRecord]:
    """Log the entries, and list their results."""
    runs: list[Run] = []  # of each attempt

    def entries_for(run: Run) -> list[Entry]:
        runs.append(run)
        return entries(run)

    if not (pendings := recording.record(store, dryer, by, entries_for)):
        return []
    with store.reading() as journal:
        entered = records(store, journal, pendings[0].chain.run or 0, -LAST, LAST, seq=pendings[0].chain.seq)
    engine = runs[-1].engine

    def unused(record: LabRecord) -> str:
        sampled, reported = (instant(time, "UTC") for time in (record.time, record.reported))
        return why_unused(engine.plan, engine.state, LabResult(record.name, sampled, reported, record.value))

    return [replace(record, unused=unused(record)) for record in entered]


def records(store: Store, journal: Snapshot, run: int, start: int, end: int, seq: int | None = None) -> list[LabRecord]:
    """List a run's records for samples taken from `start` to `end` (µs), in order of sampling.

    With `seq`, only those of that entry. Each is in the unit that the plan had when it was entered.
    """
    events = journal.events(run, ("lab",), start, end, seq)
    if not events:
        return []
    zone, context = store.timezone(), {}
    units: dict[str, str] = {}
    for stored in journal.entries(run, upto=events[-1].seq, kinds=("plan", "lab")):
        if isinstance(entry := stored.entry(), PlanChange):
            units = {
                variable.name: variable.unit_and_basis for variable in store.documents.get(entry.plan, Plan).variables
            }
        elif isinstance(entry, Lab):
            context[stored.link.seq] = units, entry.reason
    listing = []
    later: dict[tuple[str, int], Status] = {}
    for entry_seq, by, event in reversed(events):
        key = event.subject, event.time
        record = LabRecord(
            name=event.subject,
            time=moment(event.time, zone),
            value=event.value,
            unit=context[entry_seq][0].get(event.subject, ""),
            reported=moment(event.known or event.time, zone),
            status="voiding" if event.value is None else later.get(key, "stands"),
            by=by,
            reason=context[entry_seq][1],
        )
        later[key] = "voided" if event.value is None else "corrected"
        listing.append(record)
    listing.reverse()
    return sorted(listing, key=lambda record: record.time)
