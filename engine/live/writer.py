"""The one thread that runs the engine and writes. All the requests of a turn go into one durable commit."""

import logging
import time
from collections.abc import Collection, Sequence

import msgspec

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.state import State
from dryframe.engine.knowledge.tokens import SERVER
from dryframe.engine.live.answers import Update, public_events
from dryframe.engine.live.clock import Clock
from dryframe.engine.live.dryer_session import DryerSession, LastSample, QueuedRequest
from dryframe.engine.live.faults import Standby
from dryframe.engine.runs.advisories import AdvisoryView, changes_in
from dryframe.engine.runs.recording import live_run
from dryframe.engine.runs.store import Store
from dryframe.kb.access import tokens
from dryframe.kb.journal import following
from dryframe.kb.journal.faults import Conflict, JournalError, Unavailable
from dryframe.kb.journal.reading import RunInfo
from dryframe.kb.journal.schema import KNOWLEDGE
from dryframe.kb.journal.writing import commit
from dryframe.kb.registry import knowledge

_ATTEMPTS = 20
_OPENING_TIME = 0.05  # s of a turn that go to taking up dryers for which nothing waits

log = logging.getLogger("dryframe")


class CommittedUpdate(msgspec.Struct, frozen=True):
    """What a commit added to a dryer's run, and the dryer's state after it."""

    update: Update
    plan: CompiledPlan
    info: RunInfo
    state: State
    last_sample: LastSample | None
    advisories: list[AdvisoryView]


class Writer:
    """Serves requests for all dryers, a turn at a time.

    Other threads may read `plans`, `holders`, `refreshed` and `fault`, which are replaced and never changed.
    Between turns they may use `ready_session` and `lent`.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self.store, self.clock = store, clock
        self.plans: dict[str, CompiledPlan] = {}
        self.holders: dict[str, tokens.Holder] = {}  # by the token's hash
        self.refreshed = 0.0  # when those were last known to be in force, by `time.monotonic`
        self.fault: JournalError | None = None  # of the last turn
        self.commits = 0
        self.lent: set[str] = set()  # dryers whose session another thread is drafting on, and a turn must leave alone
        self._sessions: dict[str, DryerSession] = {}
        self._behind: set[str] = set()  # dryers whose run may have grown elsewhere, or that have a new plan
        self._knowledge_seq = -1  # the length of its chain
        self._seen: int | None = None  # the last entry looked at
        self._write_failed = (
            False  # a full disk can be read, so after a failed write only a write shows that all is well
        )
        self._updates: list[CommittedUpdate] = []

    def ready_session(self, dryer: str) -> DryerSession | None:
        """Return a dryer's session, if it is open and not known to be behind the journal."""
        return None if dryer in self._behind else self._sessions.get(dryer)

    def turn(self, requests: Sequence[QueuedRequest], owned: Collection[str], refresh: bool) -> list[CommittedUpdate]:
        """Give each request its outcome, and return what was committed.

        With `refresh`, first read what other processes have written.
        """
        self._updates = []
        if refresh:
            self._sessions = {dryer: session for dryer, session in self._sessions.items() if dryer in owned}
        try:
            for _ in range(_ATTEMPTS):
                try:
                    self._attempt(requests, owned, refresh or self._seen is None)
                    break
                except Conflict:
                    self._revert()
            else:
                raise Unavailable("Other processes keep writing to the same runs: send this again.")
        except JournalError as fault:
            self._revert()
            if str(fault) != str(self.fault):
                log.error("%s", fault)
            self.fault, self._write_failed = fault, self._write_failed or bool(requests)
            for request in requests:
                request.outcome = fault
        except Exception:  # a draft that stayed would go into every later commit, and fail that too
            self._revert()
            raise
        return self._updates

    def _attempt(self, requests: Sequence[QueuedRequest], owned: Collection[str], refresh: bool) -> None:
        began = time.monotonic()
        waiting: dict[str, list[QueuedRequest]] = {}
        for request in requests:
            waiting.setdefault(request.dryer, []).append(request)
        if refresh:
            self._refresh(owned)
            self.refreshed = began
            for dryer in self.plans.keys() & owned:
                if time.monotonic() < began + _OPENING_TIME and dryer not in waiting and dryer not in self.lent:
                    self._draft(dryer, [], owned)
        sessions = [session for dryer, queued in waiting.items() if (session := self._draft(dryer, queued, owned))]
        if pendings := [pending for session in sessions for pending in session.pendings]:
            commit(self.store.database, pendings, knowledge=self._knowledge_seq)
            self.refreshed, self.commits = began, self.commits + 1
            self._write_failed = False
        if self.fault and not self._write_failed:
            log.warning("The database works again.")
            self.fault = None
        for session in sessions:
            self._add_update(session, session.confirm())

    def _draft(self, dryer: str, requests: list[QueuedRequest], owned: Collection[str]) -> DryerSession | None:
        """Draft one dryer's requests. A fault in its run becomes their outcome, and holds up no other dryer."""
        try:
            if dryer not in owned or dryer not in self.plans:
                raise Standby(f"This server does not own {dryer}: send this to the one that does.")
            session = self._sessions.get(dryer)
            if session is None or dryer in self._behind:
                session = self._open_session(dryer, session)
            if not session.drafted_ahead:
                session.draft(requests)
        except Exception as fault:
            if type(fault) in (Conflict, Unavailable):
                raise
            if requests and not isinstance(fault, Standby):
                log.exception("%s cannot be served.", dryer)
            self._sessions.pop(dryer, None)
            for request in requests:
                request.outcome = fault
            return None
        return session

    def _refresh(self, owned: Collection[str]) -> None:
        """Read new plans and tokens, and note the runs that other processes have added to."""
        with self.store.reading() as journal:
            seen, ends = following.grown(journal, self._seen)
            if ends.get(KNOWLEDGE, self._knowledge_seq) != self._knowledge_seq:
                planned = knowledge.planned(journal)
                self.plans = {
                    name: self.store.compiled_plan(key) for name, key in (planned.plans if planned else {}).items()
                }
                self.holders, self._knowledge_seq = tokens.in_force(journal), ends[KNOWLEDGE]
        self._seen = seen
        self._sessions = {dryer: session for dryer, session in self._sessions.items() if dryer in self.plans}
        for dryer, session in self._sessions.items():
            seq = session.run.chain.seq
            if ends.get(session.info.id, seq) != seq or session.plan.key != self.plans[dryer].key:
                self._behind.add(dryer)

    def _open_session(self, dryer: str, before: DryerSession | None) -> DryerSession:
        """Continue a dryer's run from the journal, under the plan in force."""
        if before:
            before.revert()  # what was drafted ahead has been overtaken
        run = live_run(self.store, dryer, SERVER, before.run if before else None)
        with self.store.reading() as journal:
            (info,) = journal.runs(run=run.chain.run)
            events = following.events_after(journal, info.id, before.run.chain.seq, run.chain.seq) if before else []
        session = self._sessions[dryer] = DryerSession(run, info, self.clock.monotonic())
        if before and before.state.time == session.state.time:
            session.last_sample = before.last_sample
            session.revert()
        self._behind.discard(dryer)
        self._add_update(
            session, Update(dryer, [], changes_in(events, info, session.plan.stored.timezone), public_events(events))
        )
        return session

    def _add_update(self, session: DryerSession, update: Update) -> None:
        advisories = session.advisories(session.state)
        self._updates.append(
            CommittedUpdate(update, session.plan, session.info, session.state, session.last_sample, advisories)
        )

    def _revert(self) -> None:
        """Discard all drafts. A commit that failed may yet have taken effect, so every run's end is read again."""
        for dryer, session in self._sessions.items():
            if dryer not in self.lent:
                session.revert()
        self._seen, self._knowledge_seq = None, -1  # after a failover, a chain of the same length may be another
