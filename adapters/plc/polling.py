"""Polling a dryer's PLCs once a period, for a sample and any lab results."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from dryframe.adapters.plc import notices, readings
from dryframe.adapters.plc.connection import NoAnswer, PlcConnection
from dryframe.adapters.plc.points import Value
from dryframe.adapters.plc.readings import LabReading, PollResult
from dryframe.adapters.plc.wiring import DryerWiring
from dryframe.engine.live.samples import Sample
from dryframe.engine.live.service import Live
from dryframe.engine.runs import lab_results
from dryframe.kb.journal.faults import JournalError
from dryframe.kb.plan.stored import Plan
from dryframe.ontology.refusal import Refused

_LONGEST_POLL = 1.5  # periods, so that a PLC that hangs shows as bad within three
_STANDBY_INTERVAL = 250_000  # µs between two looks at whether the dryer has become ours
_STOPPED_PULSE = 1.5  # periods

VariableDefinitions = tuple[tuple[str, str, str | None, str | None, bool], ...]


def variable_definitions(plan: Plan) -> VariableDefinitions:
    """Return the names, units and tags that the addresses and scales in the settings were written for."""
    from_lab = {signal.name for signal in plan.signals if signal.lab}
    return tuple(
        (variable.name, variable.unit, variable.basis, variable.tag, variable.name in from_lab)
        for variable in plan.variables
    )


class Poller:
    """Submits one dryer's samples, while this server owns it."""

    def __init__(self, live: Live, plan: Plan, sources: list[tuple[PlcConnection, DryerWiring]]) -> None:
        self.live, self.dryer, self._sources = live, plan.dryer, sources
        self._definitions, self._period = variable_definitions(plan), plan.period
        self._by = "+".join(f"plc:{wired.plc}" for _, wired in sources if wired.signals)
        self._notice = notices.FaultNotice(live, self.dryer, notices.READING)
        self._lab_poller = LabPoller(live, self.dryer, notices.LAB)
        self._pulses: dict[str, tuple[Value, int | None]] = {}  # by PLC: the last count, and when it was seen to move

    async def run(self) -> None:
        """Poll once a period, until cancelled."""
        clock = self.live.clock
        due = clock.monotonic()
        while True:
            if self._may_poll():
                try:
                    await self._poll()
                except Exception:
                    notices.log.exception("Polling %s failed, and goes on.", self.dryer)
                due = max(due + self._period, clock.monotonic())
            else:
                self._pulses, due = {}, clock.monotonic() + min(self._period, _STANDBY_INTERVAL)
            await clock.sleep(max(due - clock.monotonic(), 0))

    def _may_poll(self) -> bool:
        if not (self.live.owns(self.dryer) and self.dryer in self.live.dryers):
            return False
        plan = self.live.plan(self.dryer)
        self._period = plan.period
        return self._fits(plan)

    def _fits(self, plan: Plan) -> bool:
        """Whether the settings suit `plan`. After a change of units, nothing is taken until new settings are."""
        return variable_definitions(plan) == self._definitions and bool(plan.running or not self._by)

    async def _poll(self) -> None:
        faults: list[str] = []
        counted = set(self._pulses)
        results = await asyncio.gather(*(self._read(connection, wired, faults) for connection, wired in self._sources))
        if self._pulses.keys() - counted or not self._may_poll():  # a first count cannot show whether it moves
            return
        try:
            with suppress(JournalError):  # the service reports it, and what is published goes stale
                if self._by:
                    await self.live.submit(self.dryer, [self._sample(results)], self._by, self._fits)
                await self._lab_poller.take(
                    [
                        LabTagValues(f"plc:{wired.plc}", f"the PLC {wired.plc}", result.lab)
                        for (_, wired), result in zip(self._sources, results, strict=True)
                        if result
                    ]
                )
        except Refused as refusal:
            faults.append(str(refusal))
        self._notice.report(faults)

    async def _read(self, connection: PlcConnection, wired: DryerWiring, faults: list[str]) -> PollResult | None:
        """Poll one PLC, adding to `faults`. Returns None if nothing that it says is to be believed."""
        try:
            result = await readings.read(connection, wired, min(connection.timeout, _LONGEST_POLL * self._period / 1e6))
        except NoAnswer as failure:
            faults.append(str(failure))
            self._pulses.pop(wired.plc, None)  # the program may run on for a while, and stop before we are back
            return None
        for point, fault in result.faults.items():
            if not fault.flag or point in wired.labels.values():
                faults.append(readings.fault_message(connection, point, fault))
        if wired.pulse and not self._pulse_moves(wired.plc, result.pulse):
            faults.append(
                f"The program of the PLC {connection.name} is not running: {wired.pulse.address} does not move."
            )
            return None
        return result

    def _pulse_moves(self, plc: str, pulse: Value | None) -> bool:
        """Whether the PLC's program runs. A PLC in STOP goes on answering, with the last values that it had."""
        if pulse is None:
            return False
        now = self.live.clock.monotonic()
        last, moved = self._pulses.get(plc, (pulse, None))
        if pulse != last:
            moved = now
        self._pulses[plc] = pulse, moved
        return moved is not None and now - moved < _STOPPED_PULSE * self._period

    def _sample(self, results: list[PollResult | None]) -> Sample:
        """Join the PLCs' results into one sample.

        Without its material or batch a sample could meet the wrong frame, so it keeps the last ones and gets no value.
        """
        signals: dict[str, float | None] = {}
        labels: dict[str, str | None] = {}
        stale, unread = list[str](), set[str]()
        for (_, wired), result in zip(self._sources, results, strict=True):
            if result:
                signals |= result.signals
                labels |= result.labels
            else:
                stale += wired.signals
            unread |= wired.labels.keys() - labels.keys() - {"lot"}
        if unread:
            state = self.live.state(self.dryer)
            labels |= {name: getattr(state, name, None) for name in unread}
            stale += signals
        return Sample(
            material=labels.get("material"),
            batch=labels.get("batch"),
            lot=labels.get("lot"),
            signals=signals,
            flagged=tuple(name for name, value in signals.items() if value is None and not unread),
            stale=tuple(stale),
        )


class LabTagValues(NamedTuple):
    """The lab results that one poll found in one place."""

    by: str  # for the journal
    place: str  # for messages
    results: Mapping[str, LabReading | None]


class LabPoller:
    """Enters the lab results that stand in a PLC's tags, each once however often it is read."""

    def __init__(self, live: Live, dryer: str, notice: str) -> None:
        self.live, self.dryer = live, dryer
        self._notice = notices.FaultNotice(live, dryer, notice)
        self._seen: dict[str, tuple[LabReading | None, bool]] = {}  # at the last poll, and whether we saw it arrive
        self._taken: dict[str, LabReading] = {}

    async def take(self, polled: Sequence[LabTagValues]) -> None:
        """Enter each result that has been the same for two polls: its two tags may be met half written."""
        before, self._seen, refusals = self._seen, {}, []
        for by, place, results in polled:
            for name, reading in results.items():
                unchanged = name in before and before[name][0] == reading
                self._seen[name] = before[name] if unchanged else (reading, name in before)
                if unchanged and reading and reading != self._taken.get(name):
                    try:
                        await self._enter(name, reading, by, arrived=before[name][1])
                    except Refused as refusal:
                        refusals.append(f"The lab result in {place} is not taken. {refusal}")
        self._notice.report(refusals)

    async def _enter(self, name: str, reading: LabReading, by: str, *, arrived: bool) -> None:
        """Enter a result, unless the journal has it from before a restart or a person has since corrected it."""
        listed = await asyncio.to_thread(lab_results.listed, self.live.store, self.dryer, reading.time, reading.time)
        known = [record for record in listed if record.name == name]
        if all(record.value != reading.value for record in known):
            if known:
                raise Refused(
                    f"{name} sampled at {known[0].time} is on record as {known[0].value}, not {reading.value}: "
                    "enter the new lab sample's time, or amend it (`dryframe lab correct`)."
                )
            # One that was already there may be days old, and must not be held as if it had just been reported.
            await self.live.lab(self.dryer, {name: reading.value}, reading.time, by, None if arrived else reading.time)
        self._taken[name] = reading
