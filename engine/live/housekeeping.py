"""The live service's periodic tasks: leases, ticks, notices, outlines, and taking up an edit of `site.yaml`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import methodcaller
from typing import TYPE_CHECKING

from dryframe.engine.inference.rules.stage import NOTICE
from dryframe.engine.inference.state import State
from dryframe.engine.inference.step import step
from dryframe.engine.knowledge.tokens import SERVER
from dryframe.engine.live import journal_monitor
from dryframe.engine.live.answers import Update
from dryframe.engine.live.clock import ClockReading
from dryframe.engine.live.latest_values import LatestValues
from dryframe.engine.runs.outlines import PART, catch_up
from dryframe.engine.runs.run import Run
from dryframe.engine.runs.store import Store
from dryframe.engine.times import MOST_AHEAD
from dryframe.kb.entries import Entry, Notice, NoticeEnd, Tick
from dryframe.kb.journal.faults import JournalError
from dryframe.kb.journal.leases import RENEWAL
from dryframe.kb.schema.settings import SITE_FILE, site_stamp
from dryframe.ontology.refusal import Refused

if TYPE_CHECKING:
    from dryframe.engine.live.service import Live

_CHECK_INTERVAL = 0.25  # s
_OUTLINE_INTERVAL = 1.0  # s
_OUTLINE_PAUSE = 0.05  # s after each piece of work, since many dryers fall due together
_CLOCK_BEHIND = (
    "The server's clock is behind the last readings, so those that bring no time are stamped ahead of it. "
    "If the clock is right now and was ahead before, run `dryframe rewind`."
)
_CLOCK_JUMPED = (
    "The server's clock has jumped over a day ahead. For an hour, readings that bring no time are stamped as if it "
    "had not. Set the clock if it is wrong."
)

log = logging.getLogger("dryframe")


class Housekeeping:
    """Runs the periodic tasks of `live` between `start` and `stop`."""

    def __init__(self, live: Live) -> None:
        self.live = live
        self.notices: dict[str, str | None] = {"site-file": None}  # for every dryer: by name, the message if it stands
        self.dryer_notices: dict[str, dict[str, str | None]] = {}  # by dryer, over those
        self._owned: frozenset[str] = frozenset()
        self._ticking: dict[str, asyncio.Future[Update]] = {}
        self._last_stamp = self._recorded_stamp = site_stamp(live.store.folder)
        self._thread = ThreadPoolExecutor(1, "dryframe-leases")  # its own, so that no other work holds a renewal up
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Load the plans, take the leases and start the tasks. Raises `JournalError` if the database fails."""
        live = self.live
        await live.queue.refresh()
        if live.writer.fault:
            raise live.writer.fault
        if live.site_refusal:
            self._refuse_site_file(live.site_refusal)
        await self._renew_leases()
        await live.queue.refresh()
        self._journal_monitor = journal_monitor.JournalMonitor(live.store)
        with suppress(JournalError, OSError):
            await self._check_journal()
        duties = (
            (self._renew_leases, RENEWAL),
            (self._check_dryers, _CHECK_INTERVAL),
            (self._follow_site_file, 2 * _CHECK_INTERVAL),
            (self._check_journal, journal_monitor.INTERVAL),
            (self._check_records, journal_monitor.INTERVAL),
            (self._check_losses, journal_monitor.LOSS_INTERVAL),
        )
        self._tasks = [asyncio.create_task(_every(interval, duty)) for duty, interval in duties]

    async def stop(self) -> None:
        """Cancel the tasks, and wait for them to end."""
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        self._thread.shutdown(wait=False)

    async def _renew_leases(self) -> None:
        with suppress(JournalError):  # the leases then run out
            await asyncio.get_running_loop().run_in_executor(self._thread, self.live.leases.renew, self.live.dryers)
        self._announce_ownership()

    async def _check_journal(self) -> None:
        self.notices |= await asyncio.to_thread(self._journal_monitor.check)

    async def _check_records(self) -> None:
        """Have a worker check the next piece of the journal, if that is due and this server owns a dryer."""
        if self._owned and self._journal_monitor.records_are_due():
            faults = await self.live.worker.run(journal_monitor.check_records, by=SERVER)
            self.notices |= self._journal_monitor.damage_notice(faults)

    async def _check_losses(self) -> None:
        self.notices |= await asyncio.to_thread(self._journal_monitor.check_losses)

    def _announce_ownership(self) -> None:
        """Log and announce the dryers that this server has gained or lost."""
        live, owned = self.live, self.live.leases.owned()
        for dryers, template in ((owned - self._owned, "Serving %s."), (self._owned - owned, "No longer serving %s.")):
            if dryers:
                log.info(template, ", ".join(sorted(dryers)) if len(dryers) < 10 else f"{len(dryers)} dryers")
        for dryer in live.latest_values.keys() - owned:
            del live.latest_values[dryer]
        for dryer in owned ^ self._owned:
            live.announce(Update(dryer))
        self._owned = owned

    async def _check_dryers(self) -> None:
        """Announce stale values, and queue a tick for each dryer whose advisories must change without a sample."""
        live = self.live
        live.queue.expire()
        live.queue.refresh()
        self._announce_ownership()
        monotonic, reading = live.clock.monotonic(), live.queue.guard.read()
        for dryer, latest in live.latest_values.items():
            if (stale := latest.stale(monotonic)) and not latest.announced_stale:
                latest.announced_stale = True
                live.announce(Update(dryer))
            state, last_sample = latest.committed.state, latest.committed.last_sample
            clock = reading.believed(state.time)
            time = clock if stale or not last_sample else min(clock, last_sample.time_at(monotonic))
            due = state.rules.due is not None and state.rules.due <= time
            unsupported_actions = bool(state.rules.actions) and (stale or not last_sample)
            if dryer not in self._ticking and (
                due or unsupported_actions or self._notice_entries(dryer, state, reading)
            ):
                self._tick(dryer, Tick(time=time) if due or unsupported_actions else None, reading)

    def _tick(self, dryer: str, tick: Tick | None, reading: ClockReading) -> None:
        """Queue `tick` and any change of notices. A tick is journalled only if it changes something."""

        def entries(run: Run, _: int) -> list[Entry]:
            state, notices = run.engine.state, self._notice_entries(dryer, run.engine.state, reading)
            return [tick, *notices] if tick and step(run.engine.plan, state, tick)[0].rules != state.rules else notices

        def done(future: asyncio.Future[Update]) -> None:
            del self._ticking[dryer]
            if not future.cancelled():
                future.exception()  # marks it as retrieved; the next check tries again

        self._ticking[dryer] = self.live.queue.put(dryer, SERVER, entries)
        self._ticking[dryer].add_done_callback(done)

    def _notice_entries(self, dryer: str, state: State, reading: ClockReading) -> list[Entry]:
        """Return the entries that raise and clear notices, so that exactly the wanted ones are active."""
        clock = reading.believed(state.time)
        behind = state.time is not None and state.time > clock + MOST_AHEAD
        about_clock = _CLOCK_JUMPED if clock != reading.wall else _CLOCK_BEHIND if behind else None
        now, entries = max(clock, state.time or 0), list[Entry]()
        wanted = self.notices | self.dryer_notices.get(dryer, {}) | {"clock": about_clock}
        for name, message in wanted.items():
            advisory = state.rules.open_advisories.get(NOTICE + name)
            active = advisory.message if advisory and advisory.cleared is None else None
            if active and active != message:
                entries.append(NoticeEnd(time=now, name=name))
            if message and active != message:
                entries.append(Notice(time=now, name=name, severity="medium", message=message))
        return entries

    async def _follow_site_file(self) -> None:
        """Take up an edit of `site.yaml` once two checks agree, since an editor may save in several steps."""
        before, self._last_stamp = self._last_stamp, site_stamp(self.live.store.folder)
        if self._last_stamp != before or self._last_stamp == self._recorded_stamp:
            return
        try:
            await self.live.worker.run(methodcaller("sync"), by=SERVER)
            self.notices["site-file"] = None
            log.info("%s is taken up.", SITE_FILE)
        except (Refused, OSError) as refusal:
            self._refuse_site_file(refusal)
        self._recorded_stamp = before
        await self.live.refresh()
        await self._renew_leases()

    def _refuse_site_file(self, refusal: Exception) -> None:
        self.notices["site-file"] = message = f"{SITE_FILE} is not taken up, and the last plan stays. {refusal}"
        log.error("%s", message)


async def _every(interval: float, duty: Callable[[], Awaitable[None]]) -> None:
    """Await `duty` every `interval` seconds, whatever it raises."""
    while True:
        await asyncio.sleep(interval)
        try:
            await duty()
        except JournalError:
            continue  # the writer reports it
        except Exception:
            log.exception("Housekeeping failed, and goes on.")


async def keep_outlined(store: Store, latest_values: Mapping[str, LatestValues]) -> None:
    """Keep the live runs' outlines up to date, apart from the commits that samples wait for. Runs until cancelled."""
    due: dict[str, int] = {}  # the count of a dryer's estimates at which a part is complete
    while True:
        await asyncio.sleep(_OUTLINE_INTERVAL)
        for dryer, latest in tuple(latest_values.items()):
            while (count := latest.count) >= due.get(dryer, 1):
                try:
                    due[dryer] = count + await asyncio.to_thread(catch_up, store, dryer)
                except JournalError as fault:
                    log.warning("Long trends of %s will be slower for now. %s", dryer, fault)
                    due[dryer] = count + PART
                await asyncio.sleep(_OUTLINE_PAUSE)
