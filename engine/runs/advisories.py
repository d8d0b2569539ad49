"""List, acknowledge and shelve advisories."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from dryframe.engine.inference.advice.stage import INFEASIBLE, MOVE
from dryframe.engine.inference.rules.stage import NOTICE, STALE_PERIODS
from dryframe.engine.runs.recording import record
from dryframe.engine.runs.run import Run
from dryframe.engine.runs.store import Store
from dryframe.engine.times import MOST_AHEAD, moment, period, present
from dryframe.kb.advisory import (
    ADVISORY,
    Action,
    Advisory,
    Change,
    Evidence,
    Severity,
    State,
    SupportingFact,
    Transition,
    by_urgency,
)
from dryframe.kb.entries import Acknowledge, Entry, Shelve
from dryframe.kb.journal.reading import LAST, RunInfo, Snapshot, latest_events
from dryframe.kb.plan.stored import Plan
from dryframe.kb.records import Event
from dryframe.kb.schema.forms import duration, microseconds
from dryframe.ontology.refusal import Refused, choices

LONGEST_SHELVING = microseconds("7d")
_TIMES = ("raised", "cleared", "acknowledged", "shelved_until")


class AdvisoryView(msgspec.Struct, frozen=True, kw_only=True):
    """An `Advisory` with its dryer, and with times on the site's clock."""

    rdf_class: ClassVar = "Shown"

    dryer: str
    run: int
    live: bool
    key: str
    rule: str | None
    severity: Severity
    state: State
    active: bool
    message: str
    action: Action | None
    condition: str
    evidence: tuple[Evidence, ...]
    chain: tuple[SupportingFact, ...]
    raised: datetime
    cleared: datetime | None
    acknowledged: datetime | None
    acknowledged_by: str | None
    shelved_until: datetime | None
    shelved_by: str | None
    shelving_reason: str | None


class AdvisoryChange(msgspec.Struct, frozen=True):
    """What happened to an advisory, when, why and by whom, with the advisory as it then stood."""

    time: datetime
    change: Change
    cause: str
    by: str | None
    advisory: AdvisoryView


def view_of(advisory: Advisory, run: RunInfo, zone: str) -> AdvisoryView:
    """Give an advisory its run and dryer, and put its times on the clock of `zone`."""
    fields = msgspec.structs.asdict(advisory)
    fields |= {name: moment(fields[name], zone) for name in _TIMES if fields[name] is not None}
    return AdvisoryView(dryer=run.dryer, run=run.id, live=run.live, active=advisory.active, **fields)


def advised_setpoint(plan: Plan, advisory: AdvisoryView) -> str | None:
    """Name the setpoint of an advisory that is only advice to move it: the optimiser's, or a derived rule's."""
    if advisory.key.startswith(NOTICE + MOVE):
        return advisory.key.removeprefix(NOTICE + MOVE)
    for rule in plan.advice.rules if plan.advice else ():
        if rule.id == advisory.rule and rule.action and rule.action.size and rule.action.setpoint in rule.message:
            return rule.action.setpoint
    return None


def longest_delay(plan: Plan) -> int:
    """Return the most by which a sample may lag the clock and still be on time, in µs."""
    return STALE_PERIODS * plan.period + MOST_AHEAD


def in_the_past(plan: Plan, advisory: AdvisoryView) -> AdvisoryView:
    """Word an advisory so that nobody takes its readings for present ones, and take away its move."""
    when, message = f"{advisory.raised:%Y-%m-%d %H:%M}", advisory.message
    if setpoint := advised_setpoint(plan, advisory):
        message = f"At {when} a move of {setpoint} was advised. Do not make it: there is no current value."
    elif advisory.rule or advisory.key == NOTICE + INFEASIBLE:  # the lab's and the server's need no samples
        message = f"At {when} this was reported, and it may have changed since: {message}"
    return replace(advisory, action=None, message=message)


def changes_in(events: Iterable[Event], run: RunInfo, zone: str) -> list[AdvisoryChange]:
    """Describe those of a run's events that are about advisories."""
    changes = []
    for event in events:
        if event.kind == ADVISORY:
            transition = msgspec.convert(event.detail, Transition)
            time, advisory = moment(event.time, zone), view_of(transition.advisory, run, zone)
            changes.append(AdvisoryChange(time, transition.change, transition.cause, transition.by, advisory))
    return changes


def open_advisories(journal: Snapshot, run: RunInfo, zone: str, seq: int = LAST, at: int = LAST) -> list[AdvisoryView]:
    """List a run's advisories that are not over, most urgent first: at its end, or at the time `at` in entry `seq`."""
    details = latest_events(journal, run.id, ADVISORY, seq, at)
    latest = (msgspec.json.decode(detail, type=Transition).advisory for detail in details)
    return [view_of(advisory, run, zone) for advisory in by_urgency(latest) if advisory.state != "normal"]


def current(store: Store, dryer: str | None, run: int | None) -> list[AdvisoryView]:
    """List the advisories that are not over: of one run, or of each dryer's live run or, failing
    that, its last replay. Those of a live run without a recent sample speak of the past.
    """
    zone, listed = store.timezone(), []
    with store.reading() as journal:
        for info in _runs(store, journal, dryer, run):
            advisories = open_advisories(journal, info, zone)
            if advisories and info.live and (span := journal.sample_span(info.id)):
                _, plan = store.plans_of_run(journal, info.id)[-1]
                if present() - span[1] > longest_delay(plan):
                    advisories = [in_the_past(plan, advisory) for advisory in advisories]
            listed += advisories
    return listed


def history(
    store: Store, dryer: str | None, run: int | None, start: datetime | None, end: datetime | None
) -> list[AdvisoryChange]:
    """List the changes of advisories in a period, in the same runs as `current`."""
    zone = store.timezone()
    span = period(start, end, zone)
    with store.reading() as journal:
        return [
            change
            for info in _runs(store, journal, dryer, run)
            for change in changes_in(
                (stored.event for stored in journal.events(info.id, [ADVISORY], *span)), info, zone
            )
        ]


def acknowledge_entries(
    alarms: dict[str, Advisory], keys: Sequence[str], now: int, by: str, reason: str
) -> list[Entry]:
    """Make the entries that acknowledge `keys`, or with none all that wait for it. A second time makes none."""
    chosen = [_known(alarms, key) for key in dict.fromkeys(keys)] or alarms.values()
    waiting = [advisory.key for advisory in chosen if advisory.state in ("unacknowledged", "returned")]
    return [Acknowledge(time=now, key=key, by=by, reason=reason) for key in waiting]


def shelve_entries(
    alarms: dict[str, Advisory], key: str, length: str | None, now: int, by: str, reason: str
) -> list[Entry]:
    """Make the entry that shelves `key` for a duration such as `2h`, or with none takes it off the shelf."""
    if length is not None and not 0 < microseconds(length) <= LONGEST_SHELVING:
        raise Refused(f"A shelving lasts up to {duration(LONGEST_SHELVING)}: for longer, change or retire the rule.")
    advisory = _known(alarms, key)
    if length is None and advisory.state != "shelved":
        raise Refused(f"{key} is not shelved.")
    if length is not None and not reason.strip():
        raise Refused("Give a reason, so that the next shift knows why it is shelved.")
    until = None if length is None else now + microseconds(length)
    return [Shelve(time=now, key=key, until=until, by=by, reason=reason)]


def acknowledge(store: Store, dryer: str, keys: Sequence[str], by: str, reason: str) -> list[AdvisoryChange]:
    """Acknowledge advisories in a dryer's live run, and return what changed."""

    def entries(run: Run) -> list[Entry]:
        return acknowledge_entries(run.engine.state.rules.open_advisories, keys, present(), by, reason)

    return _record(store, dryer, by, entries)


def shelve(store: Store, dryer: str, key: str, length: str | None, by: str, reason: str) -> list[AdvisoryChange]:
    """Shelve or unshelve an advisory in a dryer's live run, and return what changed."""

    def entries(run: Run) -> list[Entry]:
        return shelve_entries(run.engine.state.rules.open_advisories, key, length, present(), by, reason)

    return _record(store, dryer, by, entries)


def _record(store: Store, dryer: str, by: str, entries: Callable[[Run], list[Entry]]) -> list[AdvisoryChange]:
    with store.reading() as journal:
        runs = _runs(store, journal, dryer, None)
    if not (runs and runs[0].live):
        raise Refused(f"{dryer} has never run live, and a replay's advisories are only a record.")
    events = (event for pending in record(store, dryer, by, entries) for event in pending.records.events)
    return changes_in(events, runs[0], store.timezone())


def _known(alarms: dict[str, Advisory], key: str) -> Advisory:
    if key not in alarms:
        raise Refused(f"There is no advisory {key}: {choices(key, alarms) if alarms else 'none stands.'}")
    return alarms[key]


def _runs(store: Store, journal: Snapshot, dryer: str | None, run: int | None) -> list[RunInfo]:
    """The run asked for, or each dryer's live run, or failing that its last replay."""
    live_last = sorted(store.find_runs(journal, dryer, run), key=lambda info: info.live)
    return list({info.dryer: info for info in live_last}.values())
