"""One dryer's live run on the server that owns it: requests become entries, and committed entries become answers."""

from asyncio import Future
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from dryframe.engine.audit.estimates import Estimate
from dryframe.engine.inference.advice.stage import may_advise
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.state import State
from dryframe.engine.live.answers import Answer, Update, list_estimates, public_events
from dryframe.engine.live.clock import ClockReading
from dryframe.engine.live.samples import CheckedSample, Sample, block_of, check_samples
from dryframe.engine.runs.advisories import AdvisoryView, changes_in, view_of
from dryframe.engine.runs.run import BLOCK, Run
from dryframe.engine.times import instant
from dryframe.kb.advisory import Advisory
from dryframe.kb.entries import Entry, Samples
from dryframe.kb.journal.reading import RunInfo
from dryframe.kb.journal.writing import Pending
from dryframe.kb.plan.stored import Plan
from dryframe.kb.records import Event
from dryframe.ontology.refusal import Refused

# While the clock is behind the last sample, time goes on at this rate. Filters and delays keep working, and the
# clock catches up.
_SLEW_RATE = 0.95
_LONG_LIST = 256  # samples, which take a few milliseconds

EntryBuilder = Callable[[Run, int], Sequence[Entry]]  # takes the run as it stands and the time; may raise `Refused`
PlanCheck = Callable[[Plan], bool]  # whether samples are meant for the plan that they meet


class Overlap(NamedTuple):
    """The outcome when a list's first `samples` are not newer than the run's last. None of the list was taken."""

    samples: int
    run: RunInfo


class QueuedRequest(msgspec.Struct, eq=False):
    """Samples to estimate, or entries to record. The writer sets `outcome`."""

    dryer: str
    by: str
    wanted: Sequence[Sample] | EntryBuilder
    clock: ClockReading  # when it was received
    received: int  # the same moment on the monotonic clock
    deadline: float  # in the event loop's time
    future: Future[Any]
    fits: PlanCheck | None = None
    outcome: Answer | Update | Overlap | Exception | None = None


class LastSample(msgspec.Struct, frozen=True):
    """A dryer's newest sample, and when it was received by the wall clock and by the monotonic clock."""

    row: CheckedSample
    clock: int
    received: int

    def time_at(self, monotonic: int) -> int:
        """Return the time at `monotonic` by the clock of the samples' sender, which may lag ours."""
        return self.row.time + 1 + monotonic - self.received


class _Draft(msgspec.Struct, frozen=True):
    """Entries that await their commit."""

    requests: list[tuple[QueuedRequest, int]]  # each with its number of samples
    pendings: list[Pending]
    state: State  # after the entries


class DryerSession:
    """A live run that is being served.

    `draft` moves the run ahead of the journal. After the commit, call `confirm`, or `revert` if it failed.
    """

    def __init__(self, run: Run, info: RunInfo, opened: int) -> None:
        self.run, self.info = run, info
        self.plan: CompiledPlan = run.engine.plan
        self.state: State = run.engine.state  # as committed
        self.last_sample: LastSample | None = None
        self.pendings: list[Pending] = []
        self.drafted_ahead = False  # whether the next turn's requests have been drafted already
        self._drafted_sample: LastSample | None = None
        self._opened = opened
        self._drafts: list[_Draft] = []
        self._advisories: dict[str, Advisory] = {}
        self._advisory_views: list[AdvisoryView] = []

    def now(self, reading: ClockReading, monotonic: int) -> int:
        """Return the clock's time, or a time after the last sample if the clock is behind that."""
        last, since = (
            self.run.engine.state.time,
            self._drafted_sample.received if self._drafted_sample else self._opened,
        )
        clock = reading.believed(last)
        return clock if last is None else max(clock, last + int(max(monotonic - since, 0) * _SLEW_RATE))

    def draft(self, requests: Sequence[QueuedRequest]) -> None:
        """Run the engine on requests, and add their entries to `pendings`.

        Neighbouring samples from one sender become one block. A refusal becomes the outcome of its request.
        """
        joined: list[tuple[QueuedRequest, int]] = []
        rows: list[CheckedSample] = []
        for request in requests:
            if joined and (callable(request.wanted) or request.by != joined[0][0].by):
                self._take_samples(joined, rows)
                joined, rows = [], []
            try:
                if callable(request.wanted):
                    entries = request.wanted(self.run, self.now(request.clock, request.received))
                    self._take([(request, 0)], entries)
                elif more := self._admit(request, request.wanted, rows[-1].time if rows else None):
                    joined.append((request, len(more)))
                    rows += more
            except Refused as refusal:
                request.outcome = refusal
        if joined:
            self._take_samples(joined, rows)

    def is_slow(self, request: QueuedRequest) -> bool:
        """Whether drafting a request may take milliseconds: entries such as lab results, a long list, or advice."""
        if callable(request.wanted) or len(request.wanted) > _LONG_LIST:
            return True
        if not (self.plan.stored.control and request.wanted):
            return False
        last = request.wanted[-1]
        try:
            time = instant(last.time, self.plan.stored.timezone) if last.time else request.clock.wall
        except Refused:  # as the request will be
            return False
        return may_advise(self.plan, self.state, time, last.material, None if last.batch is None else str(last.batch))

    def draft_ahead(self, requests: Sequence[QueuedRequest]) -> None:
        """Draft requests before their turn. After a failure, the turn drafts them again and deals with the fault."""
        try:
            self.draft(requests)
            self.drafted_ahead = True
        except Exception:
            self.revert()

    def confirm(self) -> Update:
        """Answer the requests, whose entries are now durable."""
        zone, outputs = self.plan.stored.timezone, len(self.plan.stored.outputs)
        update = Update(self.info.dryer, [], [], [], len(self.pendings))
        for draft in self._drafts:
            estimates: list[Estimate] = []
            events: list[Event] = []
            for pending in draft.pendings:
                estimates += list_estimates(pending.records.estimates, pending.first_id, self.info, zone)
                events += pending.records.events
            events = events and public_events(events)
            changes = changes_in(events, self.info, zone) if events else []
            start = 0
            for request, samples in draft.requests:
                if samples:
                    request.outcome = Answer(estimates[start : start + samples * outputs], self.advisories(draft.state))
                    start += samples * outputs
                else:
                    request.outcome = Update(update.dryer, estimates, changes, events, len(draft.pendings))
            update.estimates.extend(estimates)
            update.changes.extend(changes)
            update.events.extend(events)
        self.state, self.last_sample = self.run.engine.state, self._drafted_sample
        self.revert()
        return update

    def revert(self) -> None:
        """Discard the drafts, and go on from what is committed."""
        self.run.reset_to(self.state)
        self._drafted_sample, self.pendings, self._drafts = self.last_sample, [], []
        self.drafted_ahead = False

    def advisories(self, state: State) -> list[AdvisoryView]:
        """Return the open advisories of `state`, the most urgent first. The list is reused until they change."""
        if state.rules.open_advisories != self._advisories:
            self._advisories = state.rules.open_advisories
            self._advisory_views = [
                view_of(advisory, self.info, self.plan.stored.timezone) for advisory in state.rules.advisories()
            ]
        return self._advisory_views

    def _admit(self, request: QueuedRequest, samples: Sequence[Sample], last: int | None) -> list[CheckedSample]:
        """Check a request's samples and return those to estimate.

        If there are none, the request gets its outcome here.
        """
        if request.fits and not request.fits(self.plan.stored):
            raise Refused(f"The signals or units of {self.info.dryer} changed while the sample was on its way.")
        now = request.clock.believed(last) if last else self.now(request.clock, request.received)
        last = last or self.run.engine.state.time or 0
        rows = check_samples(self.plan, samples, request.clock.wall, max(now - 1, last))
        if not rows:
            request.outcome = Answer([], self.advisories(self.state))
        elif rows[0].time <= last:
            request.outcome = Overlap(sum(row.time <= last for row in rows), self.info)
            return []
        return rows

    def _take_samples(self, requests: list[tuple[QueuedRequest, int]], rows: list[CheckedSample]) -> None:
        self._take(requests, [Samples(block=block_of(rows[at : at + BLOCK])) for at in range(0, len(rows), BLOCK)])
        newest = requests[-1][0]
        self._drafted_sample = LastSample(rows[-1], newest.clock.believed(rows[-1].time), newest.received)

    def _take(self, requests: list[tuple[QueuedRequest, int]], entries: Sequence[Entry]) -> None:
        before = self.run.engine.state
        try:
            pendings = [self.run.take(entry, requests[0][0].by) for entry in entries]
        except Refused:
            self.run.engine.state = before
            raise
        self.pendings += pendings
        self._drafts.append(_Draft(requests, pendings, self.run.engine.state))
