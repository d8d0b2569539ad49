"""Drive the engine over one dryer's log, with each entry and its records going to the journal."""

from collections import deque
from collections.abc import Iterable, Iterator
from copy import copy

from msgspec.structs import replace

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.state import State, from_bytes, to_bytes
from dryframe.engine.inference.step import step
from dryframe.engine.runs.store import Store
from dryframe.engine.runs.unit_changes import changed_units
from dryframe.kb import VERSION
from dryframe.kb.entries import Block, Entry, GapFilled, Lab, PlanChange, Samples, Start
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import LAST, Snapshot
from dryframe.kb.journal.writing import ChainEnd, Pending, commit
from dryframe.kb.records import Records

BLOCK = 8192  # the most samples in an entry, and so the most that a trace has to recompute
_CHECKPOINT_AFTER = 2048  # samples and entries


class Engine:
    """Holds the state of a run, and applies `step` to it under the plan that the log names."""

    def __init__(self, store: Store, state: State | None = None) -> None:
        self.store, self.state = store, state or State()

    @property
    def plan(self) -> CompiledPlan:
        """The plan in force."""
        return self.store.compiled_plan(self.state.plan)

    def advance(self, entry: Entry) -> Records:
        """Apply one entry to the state, and return the estimates and events that it gives."""
        if isinstance(entry, Start):
            self.state = replace(self.state, live=entry.live)
            return Records()
        plan = self.store.compiled_plan(entry.plan) if isinstance(entry, PlanChange) else self.plan
        self.state, records = step(plan, self.state, entry)
        return records

    def follow(self, entries: Iterable[Entry]) -> int:
        """Advance over logged entries, for the state alone. Returns how many entries and samples they held."""
        count = 0
        for entry in merged(entries):
            self.advance(entry)
            count += _size(entry)
        return count

    @staticmethod
    def after(store: Store, journal: Snapshot, run: int, seq: int = LAST) -> "tuple[Engine, int]":
        """Rebuild the engine as it stood after the entry `seq`, from the last checkpoint before that.

        Also returns how many entries and samples lie between the two.
        """
        start, stored = journal.checkpoint(run, seq)
        try:
            engine = Engine(store, from_bytes(stored) if stored else None)
        except (ValueError, TypeError):
            raise Altered(
                f"The checkpoint at entry {start} of run {run} cannot be read: verify the journal (`dryframe verify`)."
            ) from None
        return engine, engine.follow(logged.entry() for logged in journal.entries(run, start, seq))


class Run:
    """An engine together with the end of its chain in the journal.

    `take` moves the engine ahead of the journal. If the commit then fails, `reset_to` the state before it.
    """

    def __init__(self, engine: Engine, chain: ChainEnd, unsaved: int = 0) -> None:
        self.engine, self.chain, self._unsaved = engine, chain, unsaved
        self._latest: deque[Samples] = deque(maxlen=256)  # live samples, which may not be committed yet

    @staticmethod
    def start(store: Store, plan: CompiledPlan, by: str, *, live: bool, source: str = "") -> "Run":
        """Commit the start of a new run. Raises `Conflict` if it is live and the dryer has a live run already."""
        run = Run(Engine(store), ChainEnd())
        entries = Start(dryer=plan.stored.dryer, live=live, source=source, software=VERSION), PlanChange(plan=plan.key)
        commit(store.database, [run.take(entry, by) for entry in entries])
        return run

    @staticmethod
    def resume(store: Store, run: int, known: "Run | None" = None) -> "Run":
        """Open a stored run at its end.

        It starts from the last checkpoint or, much sooner, from a `known` run whose committed end the journal still
        has.
        """
        with store.reading() as journal:
            if known and known.chain.run == run and journal.holds(known.chain):
                resumed = Run(Engine(store, known.engine.state), copy(known.chain), known._unsaved)
                resumed.catch_up(journal)
                return resumed
            chain = journal.chain(run)
            engine, unsaved = Engine.after(store, journal, run, chain.seq)
        return Run(engine, chain, unsaved)

    @property
    def latest_samples(self) -> list[Samples]:
        """The live samples taken last, which the journal may not have yet."""
        return list(self._latest)

    def catch_up(self, journal: Snapshot) -> None:
        """Follow what other processes have added."""
        assert self.chain.run is not None
        end = journal.chain(self.chain.run)
        self._unsaved += self.engine.follow(stored.entry() for stored in journal.entries(end.run or 0, self.chain.seq))
        self.chain.seq, self.chain.hash = end.seq, end.hash

    def reset_to(self, state: State) -> None:
        """Set the engine to `state`, at which the journal ends: all that was taken is now committed, or is given up."""
        self.engine.state = state
        self._latest.clear()

    def take(self, entry: Entry, by: str) -> Pending:
        """Advance over an entry, and return it ready to commit, with its records and a checkpoint if one is due."""
        if (state := self.engine.state).plan and isinstance(entry, PlanChange):
            new = self.engine.store.compiled_plan(entry.plan)
            entry = replace(entry, conversions=changed_units(self.engine.plan.stored, new.stored))
        if state.live and isinstance(entry, Samples):
            self._latest.append(entry)
        elif state.live and state.time is not None and isinstance(entry, Lab | PlanChange):
            from dryframe.engine.runs.late_lab_replay import with_replayed_inputs  # which imports this module

            entry = with_replayed_inputs(self.engine.store, self.chain.run or 0, state, entry, self._latest)
        elif state.live and isinstance(entry, GapFilled):
            from dryframe.engine.runs.late_lab_replay import with_warm_filters

            entry = with_warm_filters(self.engine.store, self.chain.run or 0, state, entry, self._latest)
        records = self.engine.advance(entry)
        self._unsaved += _size(entry)
        checkpoint = b""
        upgraded = state.plan and state.semantics != self.engine.state.semantics  # `verify` cannot work that state out
        if upgraded or self._unsaved >= _CHECKPOINT_AFTER:
            checkpoint, self._unsaved = to_bytes(self.engine.state), 0
        return Pending(self.chain, entry, by, records, checkpoint)


def merged(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Join neighbouring small blocks of a log, which then gives the same results much sooner."""
    blocks: list[Block] = []
    size = 0
    for entry in entries:
        if blocks and (not isinstance(entry, Samples) or size + len(entry.block) > BLOCK):
            yield Samples(block=Block.join(blocks))
            blocks, size = [], 0
        if isinstance(entry, Samples):
            blocks.append(entry.block)
            size += len(entry.block)
        else:
            yield entry
    if blocks:
        yield Samples(block=Block.join(blocks))


def _size(entry: Entry) -> int:
    return len(entry.block.time) if isinstance(entry, Samples) else 1
