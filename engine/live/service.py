"""The live service: samples and entries go in, and only what is durable comes out."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from time import monotonic
from typing import Self

from dryframe.engine.inference.state import State
from dryframe.engine.live import resent
from dryframe.engine.live.answers import Answer, Current, Update, without_values
from dryframe.engine.live.clock import Clock
from dryframe.engine.live.dryer_session import EntryBuilder, Overlap, PlanCheck
from dryframe.engine.live.faults import NotNewer, Standby, UnknownDryer
from dryframe.engine.live.housekeeping import Housekeeping, keep_outlined
from dryframe.engine.live.latest_values import LatestValues, Subscription
from dryframe.engine.live.maintenance import keep_adapted
from dryframe.engine.live.request_queue import RequestQueue
from dryframe.engine.live.samples import Sample, checked_time
from dryframe.engine.live.worker import OpenSite, Worker
from dryframe.engine.live.writer import CommittedUpdate, Writer
from dryframe.engine.runs import lab_results
from dryframe.engine.runs.lab_use import why_unused
from dryframe.engine.runs.run import Run
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant
from dryframe.kb.access import tokens
from dryframe.kb.entries import Entry, LabResult
from dryframe.kb.journal.leases import leases_on
from dryframe.kb.plan.stored import Plan
from dryframe.ontology.refusal import Refused, choices

_LONGEST_LOOK = 1.0  # s


class Live:
    """The live service of one site. Use it as `async with site.live() as live`, and from that event loop only.

    What is not taken raises `Refused` (or its kinds `NotNewer` and `UnknownDryer`). `Unavailable` (or its kind
    `Standby`) means that it may be sent again later.
    """

    def __init__(
        self, store: Store, open_site: OpenSite, clock: Clock | None = None, site_refusal: Refused | None = None
    ) -> None:
        self.site_refusal = site_refusal  # why `site.yaml` was not taken up at the start
        self.served_before = store.memory.site_copy("served").exists()  # so faulty settings must not keep it down
        self.store, self.clock = store, clock or Clock()
        self.worker = Worker(store, open_site)
        self.writer = Writer(store, self.clock)
        self.latest_values: dict[str, LatestValues] = {}
        self._subscriptions: set[Subscription] = set()

    async def __aenter__(self) -> Self:
        self.leases = leases_on(self.store.database)
        self.queue = RequestQueue(self.writer, self.clock, self.leases.owned, self._publish)
        self._housekeeping = Housekeeping(self)
        await self._housekeeping.start()
        self._outlining = asyncio.create_task(keep_outlined(self.store, self.latest_values))
        self._adapting = asyncio.create_task(keep_adapted(self))
        return self

    async def __aexit__(self, *_: object) -> None:
        self.end_subscriptions()
        self._outlining.cancel()
        self._adapting.cancel()
        await self._housekeeping.stop()
        await self.queue.close()
        await asyncio.to_thread(self.leases.release)
        await self.worker.close()

    # What is known now, without waiting

    @property
    def dryers(self) -> list[str]:
        """The names of all the site's dryers, whichever server owns them."""
        return list(self.writer.plans)

    def plan(self, dryer: str) -> Plan:
        """Return the dryer's plan in force. Raises `UnknownDryer`."""
        if (plan := self.writer.plans.get(dryer)) is None:
            raise UnknownDryer(f"The site has no dryer called {dryer[:100]}: {choices(dryer[:100], self.dryers)}")
        return plan.stored

    def owns(self, dryer: str) -> bool:
        """Whether this server holds the dryer's lease."""
        return dryer in self.leases.owned()

    def state(self, dryer: str) -> State | None:
        """The engine's state as committed, if this server has taken the dryer up."""
        return self.latest_values[dryer].committed.state if self.owns(dryer) and dryer in self.latest_values else None

    def why_unused(self, dryer: str, result: LabResult) -> str:
        """Say why the estimate does not use a lab result that is on record, or nothing if it does."""
        state = self.state(dryer)
        return why_unused(self.latest_values[dryer].committed.plan, state, result) if state else ""

    def unused_results(self, dryer: str, values: Mapping[str, float], time: datetime) -> dict[str, str]:
        """Say, by name, why the estimate does not use results that were just entered for the sample of `time`."""
        plan = self.plan(dryer)
        results = lab_results.results_at(plan, time, values, None, self.clock.now())
        return {result.name: why for result in results if (why := self.why_unused(dryer, result))}

    def current(self, dryer: str) -> Current:
        """Return the dryer's present values. Call it each time that you publish: they turn bad with time alone."""
        plan = self.plan(dryer)
        if not self.owns(dryer):
            return without_values(plan, "standby", self.leases.why_not(), [])
        if dryer not in self.latest_values:
            return without_values(plan, "waiting", "waiting for readings", [])
        return self.latest_values[dryer].current(self.clock.monotonic(), self.writer.fault)

    # Adding to a dryer's run

    async def submit(self, dryer: str, samples: Sequence[Sample], by: str, fits: PlanCheck | None = None) -> Answer:
        """Estimate and journal samples, all or none. One that was sent before gets its first answer.

        They are refused if `fits` is false of the plan in force when their turn comes.
        """
        self._check_owned(dryer)
        outcome: Answer | Overlap = await self.queue.put(dryer, by, samples, fits)
        if isinstance(outcome, Answer):
            return outcome
        old, new, zone = samples[: outcome.samples], samples[outcome.samples :], self.plan(dryer).timezone
        first = await asyncio.to_thread(resent.first_answer, self.store, outcome.run, zone, old)
        if first is None:
            message = resent.too_late_message(dryer, instant(old[0].time, zone) if old[0].time else 0, zone)
            if new:
                raise NotNewer(f"{message} Nothing of the list was taken: send the late samples as backfill.")
            await self.backfill(dryer, old, by)
            raise NotNewer(f"{message} Its readings are kept.")
        if not new:
            return first
        rest = await self.submit(dryer, new, by, fits)
        return Answer(first.estimates + rest.estimates, rest.advisories)

    async def backfill(self, dryer: str, samples: Sequence[Sample], by: str) -> Update:
        """Keep readings from the past. They give no estimate."""
        return await self.record(dryer, by, lambda run, now: resent.backfill(run, samples, now))

    async def lab(
        self,
        dryer: str,
        values: Mapping[str, float],
        time: datetime,
        by: str,
        reported: datetime | None = None,
        reason: str = "",
        *,
        superseding: bool = False,
    ) -> Update:
        """Enter the results of the sample taken at `time`. Sent again, they change nothing.

        Another value for a result on record is refused, as a person may have mistyped the time, unless `superseding`.
        """
        last_sample = self.latest_values[dryer].committed.last_sample if dryer in self.latest_values else None
        # Reported by the samples' own clock, so that the next sample uses it.
        arrival = last_sample.time_at(self.clock.monotonic()) if last_sample else None

        def entries(run: Run, now: int) -> list[Entry]:
            for moment in filter(None, (time, reported)):
                checked_time(moment, run.engine.plan.stored.timezone, now)
            results = lab_results.results_at(run.engine.plan.stored, time, values, reported, min(arrival or now, now))
            if superseding:
                return lab_results.lab_system_entries(run, now, results, reason, dated=reported is not None)
            return lab_results.new_result_entries(run, now, results, reason)

        return await self.record(dryer, by, entries)

    async def amend_lab(
        self, dryer: str, values: Mapping[str, float | None], time: datetime, by: str, reason: str
    ) -> Update:
        """Correct results, or void those whose value is None."""
        checked_time(time, self.plan(dryer).timezone, self.clock.now())
        return await self.record(
            dryer, by, lambda run, now: lab_results.amendment_entries(run, now, time, values, reason)
        )

    async def record(self, dryer: str, by: str, entries: EntryBuilder) -> Update:
        """Commit what `entries(run, now)` gives. It is called in the writer's thread, perhaps more than once."""
        self._check_owned(dryer)
        update: Update = await self.queue.put(dryer, by, entries)
        return update

    def notice(self, name: str, message: str | None, dryer: str | None = None) -> None:
        """Keep an advisory standing on one dryer or on all, or with no `message` keep it cleared."""
        (self._housekeeping.dryer_notices.setdefault(dryer, {}) if dryer else self._housekeeping.notices)[name] = (
            message
        )

    def forget_notice(self, name: str) -> None:
        """Keep an advisory cleared on every dryer, wherever it was raised."""
        self.notice(name, None)
        for notices in self._housekeeping.dryer_notices.values():
            notices.pop(name, None)

    # Following

    def subscribe(self, dryer: str | None = None) -> Subscription:
        """Follow all that is committed from now on: `with live.subscribe() as updates: async for update in updates`."""
        return Subscription(self._subscriptions, dryer)

    async def watch(self, dryer: str) -> AsyncIterator[Current]:
        """The dryer as it is now, and again whenever that changes, also by going stale. A slow reader skips some."""
        with self.subscribe(dryer) as updates:
            yield self.current(dryer)
            async for _ in updates:
                updates.skip()
                yield self.current(dryer)

    def announce(self, update: Update) -> None:
        """Pass an update to the subscribers of its dryer."""
        for subscription in tuple(self._subscriptions):
            if subscription.dryer in (None, update.dryer):
                subscription.put(update)

    def end_subscriptions(self) -> None:
        """Close every subscription, so that streaming responses end."""
        for subscription in tuple(self._subscriptions):
            subscription.close()

    # Knowledge

    async def refresh(self) -> None:
        """Take up new plans, tokens and others' entries now, instead of within a quarter of a second."""
        await asyncio.wait([self.queue.refresh()], timeout=_LONGEST_LOOK)

    async def holder(self, token: str) -> tokens.Holder | None:
        """Whom a token names, unless it is unknown or revoked. While the database is down, as last known."""
        key = tokens.hashed(token)
        if key not in self.writer.holders or monotonic() - self.writer.refreshed > tokens.LAG:
            await self.refresh()
        return self.writer.holders.get(key)

    def _check_owned(self, dryer: str) -> None:
        self.plan(dryer)
        if not self.owns(dryer):
            raise Standby(f"{dryer} is not served here: {self.leases.why_not()}.")

    def _publish(self, updates: list[CommittedUpdate]) -> None:
        for committed in updates:
            if (latest := self.latest_values.get(committed.update.dryer)) is None:
                latest = self.latest_values[committed.update.dryer] = LatestValues(committed)
            latest.take(committed)
            if self._subscriptions:
                self.announce(committed.update)
