"""The values that are published for each dryer, and subscriptions to them. All of them are committed."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Self

from dryframe.engine.audit.estimates import Estimate
from dryframe.engine.inference.rules.stage import STALE_PERIODS
from dryframe.engine.live.answers import Current, Update, as_latest, without_values
from dryframe.engine.live.writer import CommittedUpdate
from dryframe.engine.runs.advisories import longest_delay
from dryframe.kb.plan.stored import Plan
from dryframe.kb.schema.forms import duration

_MOST_UNREAD = 100_000  # updates and estimates that a subscriber may fall behind by


@dataclass(slots=True)
class LatestValues:
    """The newest committed values of one dryer, since this server began to serve it."""

    committed: CommittedUpdate
    estimates: list[Estimate] = field(default_factory=list)  # of the newest sample
    readings: tuple[Plan, list[float]] | None = None
    late: bool = False  # whether the newest sample was already old when it came
    count: int = 0  # of all estimates
    announced_stale: bool = False

    def take(self, committed: CommittedUpdate) -> None:
        """Take in what a commit added."""
        plan = committed.plan.stored
        self.count += len(committed.update.estimates)
        if committed.update.estimates and (last_sample := committed.last_sample):
            self.estimates, self.readings = (
                committed.update.estimates[-len(plan.outputs) :],
                (plan, last_sample.row.readings),
            )
            self.late = last_sample.clock - last_sample.row.time > longest_delay(plan)
            self.announced_stale = False
        elif committed.plan is not self.committed.plan and not self._still_valid_under(plan):
            self.estimates = []
        self.committed = committed

    def stale(self, monotonic: int) -> bool:
        """Whether too many periods have passed since the last sample was received."""
        last_sample = self.committed.last_sample
        return (
            last_sample is not None
            and monotonic - last_sample.received >= STALE_PERIODS * self.committed.plan.stored.period
        )

    def current(self, monotonic: int, fault: Exception | None) -> Current:
        """Return what may be published at `monotonic`. `fault` is the journal's, if it is failing."""
        plan, last_sample = self.committed.plan.stored, self.committed.last_sample
        advisories, state = self.committed.advisories, self.committed.state
        if not (last_sample and self.estimates and self.readings):
            return without_values(plan, "waiting", "waiting for readings", advisories, state)
        if self.stale(monotonic):
            cause = "the journal cannot be written" if fault else "no readings have come"
            return without_values(
                plan, "stale", f"stale: {cause} for {duration(STALE_PERIODS * plan.period)}", advisories, state
            )
        if self.late:
            return without_values(
                plan, "stale", "stale: the last readings came too late to be current", advisories, state
            )
        if any(start <= last_sample.row.time <= end for start, end in self.committed.state.operation.invalid):
            return without_values(plan, "waiting", "the period is marked invalid", advisories, state)
        pairs = zip(self.readings[0].signals, self.readings[1], strict=True)
        readings = {signal.name: value if math.isfinite(value) else None for signal, value in pairs}
        estimates = as_latest(self.estimates)
        return Current(dryer=plan.dryer, status="fresh", estimates=estimates, advisories=advisories, readings=readings)

    def _still_valid_under(self, plan: Plan) -> bool:
        """Whether the estimates survive a change of plan: their units must be the same, and their frames in service."""
        serving = {None, *(frame.id for frame in plan.frames)}
        same = [(output.name, output.unit, output.basis) for output in plan.outputs] == [
            (estimate.output, estimate.unit, estimate.basis) for estimate in self.estimates
        ]
        return same and all(estimate.frame in serving for estimate in self.estimates)


class Subscription:
    """Every update in order. The iteration ends when the service stops, or if the reader falls too far behind."""

    def __init__(self, subscriptions: set["Subscription"], dryer: str | None) -> None:
        self.dryer, self._subscriptions = dryer, subscriptions
        self._unread: deque[Update] = deque()
        self._size = 0
        self._ready = asyncio.Event()
        subscriptions.add(self)

    def put(self, update: Update) -> None:
        """Queue an update for the reader."""
        self._unread.append(update)
        self._size += 1 + len(update.estimates)
        self._ready.set()
        if self._size > _MOST_UNREAD:
            self.close()

    def skip(self) -> None:
        """Drop what is unread."""
        self._unread.clear()
        self._size = 0

    def close(self) -> None:
        """Unsubscribe, and end the iteration."""
        self._subscriptions.discard(self)
        self.skip()
        self._ready.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> AsyncIterator[Update]:
        return self

    async def __anext__(self) -> Update:
        while not self._unread:
            if self not in self._subscriptions:
                raise StopAsyncIteration
            self._ready.clear()
            await self._ready.wait()
        update = self._unread.popleft()
        self._size -= 1 + len(update.estimates)
        return update
