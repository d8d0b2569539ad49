"""Prove a journal: every hash of every chain holds, and the engine gives every value again from the stored log."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import pairwise, zip_longest
from typing import Any

import msgspec
import numpy as np

from dryframe.engine.audit.hashes import Findings, check_parts
from dryframe.engine.audit.network_outputs import (
    SAME_NETWORKS,
    TOLERANCE,
    NetworkRecomputer,
    agree,
    recorded_outputs,
    releases,
)
from dryframe.engine.audit.parallel import Advance, CheckPool, Progress
from dryframe.engine.inference.state import from_bytes
from dryframe.engine.runs import outlines as outlining
from dryframe.engine.runs.run import Engine, merged
from dryframe.engine.runs.store import Store
from dryframe.engine.times import moment, period
from dryframe.kb.entries import PlanChange
from dryframe.kb.journal import archiving, chain, integrity, views
from dryframe.kb.journal.faults import Altered, Damaged, JournalError, MissingArchive
from dryframe.kb.journal.integrity import RunPart
from dryframe.kb.journal.reading import RunInfo, Snapshot, StoredEntry
from dryframe.kb.plan.stored import SEMANTICS, Plan
from dryframe.kb.records import NUMBERS, Estimates, Event, Label
from dryframe.ontology.refusal import Refused

_WORDING = {"message", "reason", "cause"}  # keys of an event that the hashes cover, but a later release may reword


class FaultPlace(msgspec.Struct, frozen=True):
    """Where a fault of a run lies, as far as that is known."""

    fault: str
    run: int
    dryer: str
    time: datetime | None
    estimate: int | None


class Verification(msgspec.Struct):
    """The outcome of `verify`. It has a `head` only if the whole journal was checked, and has no fault."""

    ok: bool = True
    whole: bool = True  # else a period was checked, from the checkpoint before it
    head: str | None = None
    anchored: bool = False  # whether a head kept elsewhere was given; without one, a chain rewritten whole passes
    runs: int = 0
    recomputed: int = 0
    raw_only: int = 0  # estimates made under other semantics, of which the network's own output was recomputed
    chain_only: int = 0  # the rest of those, which were checked by their hashes alone
    recomputed_by: list[str] = []  # the releases that recompute both kinds in full
    incomplete: list[int] = []  # replays that were cut short
    faults: list[str] = []
    places: list[FaultPlace] = []  # of those faults that are in a run


class _RunCounts(msgspec.Struct):
    """What recomputing one run gave."""

    recomputed: int = 0
    raw_only: int = 0
    chain_only: int = 0
    other_semantics: set[int] = set()
    fault: str | None = None
    fault_time: int | None = None
    fault_estimate: int | None = None


def verify(
    store: Store, earlier: str | None, progress: Progress, start: datetime | None = None, end: datetime | None = None
) -> Verification:
    """Check the whole journal, or the knowledge and the samples of a period, and collect the faults.

    `earlier` is a head that was kept elsewhere, which the journal must once have had.
    """
    if earlier is not None and not re.fullmatch("[0-9a-f]{64}", earlier := earlier.strip().lower()):
        raise Refused("A head is 64 hexadecimal digits, as a verification shows it (`dryframe verify`).")
    if earlier and (start or end):
        raise Refused("A head covers the whole journal, so it cannot be checked for a period: give one or the other.")
    result = Verification(anchored=earlier is not None, whole=not (start or end))
    try:
        times = None if result.whole else period(start, end, store.timezone())
        with store.reading() as journal:
            findings = Findings(journal)
            result.faults = findings.faults
            findings.check_knowledge()
            if times:
                _check_period(store, findings, result, times, progress)
            else:
                _check_whole(store, findings, result, earlier, progress)
        result.places = [
            FaultPlace(words, run, dryer, _on_the_clock(store, time), estimate if isinstance(estimate, int) else None)
            for words, run, dryer, time, estimate in findings.in_runs
        ]
    except Damaged as fault:
        result.faults.append(str(fault))
    result.ok = not result.faults
    result.head = result.head if result.ok else None
    return result


def _on_the_clock(store: Store, time: int | None) -> datetime | None:
    """A time on the site's clock, unless it or the site has been altered past reading."""
    with suppress(Altered, OverflowError, TypeError, ValueError):
        return None if time is None else moment(time, store.timezone())
    return None


def _check_whole(
    store: Store, findings: Findings, result: Verification, earlier: str | None, progress: Progress
) -> None:
    """Recompute each run from its start, while the hashes are checked piece by piece."""
    journal = findings.journal
    with CheckPool(store, journal, 2 * integrity.count_estimates(journal), progress) as pool:
        runs = [(run, pool.submit(_recompute, run, None)) for run in journal.runs()]
        findings.check_pieces(pool, integrity.ranges(journal), integrity.HeadCheck(journal, earlier))
        _collect(findings, result, runs)
    for file in archiving.files(journal):
        findings.attempt(None, archiving.check_file, store.database.archives, file)
    findings.attempt(None, integrity.check_strays, journal)
    findings.attempt(None, views.check, journal.connection)
    result.head = findings.head


def _check_period(
    store: Store, findings: Findings, result: Verification, times: tuple[int, int], progress: Progress
) -> None:
    """Check the blocks of a period in each run, from the checkpoint before it."""
    journal = findings.journal
    parts: list[tuple[RunInfo, RunPart]] = []

    def find_part(run: RunInfo, last_sample: int) -> None:
        first, last = journal.block_from(run.id, times[0]), journal.block_from(run.id, min(times[1], last_sample))
        if first and last and (first.link.first_time or 0) <= times[1]:
            parts.append((run, RunPart(run.id, journal.checkpoint(run.id, first.link.seq - 1)[0], last.link.seq)))

    for run in journal.runs():
        if (span := journal.sample_span(run.id)) and span[0] <= times[1] and span[1] >= times[0]:
            findings.attempt(run.id, find_part, run, span[1])
    if not parts and not findings.faults:
        raise Refused("The journal has no readings in that period.")
    work = 2 * sum(integrity.count_in(journal, part) for _, part in parts)
    with CheckPool(store, journal, work, progress) as pool:
        runs = [(run, pool.submit(_recompute, run, part)) for run, part in parts]
        # From the entry before, since the checkpoint's own hash must hold too.
        chains = [integrity.widened(journal, run, after - 1, upto) for _, (run, after, upto) in parts]
        for checked in [pool.submit(check_parts, [part]) for part in chains]:
            findings.take(checked())
        _collect(findings, result, runs)


def _collect(findings: Findings, result: Verification, runs: list[tuple[RunInfo, Callable[[], _RunCounts]]]) -> None:
    other_semantics: set[int] = set()
    for run, recomputed in runs:
        counts = recomputed()
        result.runs += 1
        result.recomputed += counts.recomputed
        result.raw_only += counts.raw_only
        result.chain_only += counts.chain_only
        other_semantics |= counts.other_semantics
        if not run.complete:
            result.incomplete.append(run.id)
        if counts.fault:
            findings.add(run.id, counts.fault, counts.fault_time, counts.fault_estimate)
    if other_semantics and not findings.of_knowledge:
        by_semantics = releases(findings.journal)
        result.recomputed_by = sorted({by_semantics[semantics] for semantics in other_semantics & by_semantics.keys()})


def first_difference(recorded: Estimates, again: Estimates) -> tuple[int, str] | None:
    """Find the first row on which two sets of estimates differ beyond `TOLERANCE`, and say how."""
    if len(recorded) != len(again):
        return 0, f"begins {len(recorded)} estimates where the readings give {len(again)}"
    uncoded = any(label.reason and not label.reason_code for label in recorded.labels)
    recorded, again = (_comparable(side, uncoded) for side in (recorded, again))
    places = {label: index for index, label in enumerate(again.labels)}
    ours, theirs = (
        np.array([places.get(label, -1) for label in side.labels], np.intp)[side.label] for side in (recorded, again)
    )
    same = (recorded.time == again.time) & (ours == theirs) & agree(recorded.numbers, again.numbers).all(axis=0)
    if same.all():
        return None
    row = int(same.argmin())
    rows = (
        (side.time.item(row), *side.labels[side.label[row]], *side.numbers[:, row].tolist())
        for side in (recorded, again)
    )
    name, was, now = next(
        cell for cell in zip(("time", *Label._fields, *NUMBERS), *rows, strict=True) if not _alike(*cell[1:])
    )
    return row, f"has {name} {was!r}, but the stored readings and plan give {now!r}".replace(" nan", " none")


def _comparable(estimates: Estimates, uncoded: bool) -> Estimates:
    """Reasons are compared by their codes and values. Only those of format 1, which has none, go by their words."""
    ignored: dict[str, Any] = {"reason_code": None, "reason_values": None} if uncoded else {"reason": ""}
    return msgspec.structs.replace(estimates, labels=[label._replace(**ignored) for label in estimates.labels])


def _alike(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return (math.isnan(a) and math.isnan(b)) or abs(a - b) <= TOLERANCE * max(1, abs(b))
    if isinstance(a, dict) and isinstance(b, dict):
        return all(key in a and key in b and _alike(a[key], b[key]) for key in (a.keys() | b.keys()) - _WORDING)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_alike, a, b))
    return bool(a == b)


def _recompute(store: Store, journal: Snapshot, advance: Advance, run: RunInfo, part: RunPart | None) -> _RunCounts:
    """Recompute a whole run with its outlines, or a part that begins at a checkpoint, up to the first fault."""
    recomputer = _Recomputer(store)
    counts = _RunCounts(other_semantics=recomputer.other_semantics)
    outlines = None if part else outlining.OutlineCheck(journal, run.id)
    try:
        integrity.check_run_row(journal, run)
        if part and part.after:
            with _running(part.after):
                recomputer.resume(journal, run.id, part.after)
        for page in integrity.pages(journal, *(part or (run.id,))):
            with _running(page.entries[0].link.seq):
                recomputer.check(page)
            if outlines:
                outlines.take(page.ids, page.estimates)
            counts.recomputed += len(page.ids) - recomputer.skipped
            counts.raw_only += recomputer.raw_only
            counts.chain_only += recomputer.skipped - recomputer.raw_only
            advance(len(page.ids))
        if outlines:
            outlines.end()
    except (Altered, MissingArchive) as fault:
        counts.fault = str(fault)
        if isinstance(fault, Altered):
            counts.fault_time, counts.fault_estimate = fault.time, fault.estimate
    return counts


@contextmanager
def _running(seq: int) -> Iterator[None]:
    """Report a failure of the engine as `Altered`: altered entries can break it in any way."""
    try:
        yield
    except JournalError:
        raise
    except Exception as error:
        raise Altered(f"it cannot be run from its entry {seq} on ({type(error).__name__}: {error})") from None


class _Recomputer:
    """Runs one log from its start, trusting no checkpoint but the one with which other semantics end."""

    def __init__(self, store: Store) -> None:
        self.store, self.engine = store, Engine(store)
        self.networks = NetworkRecomputer(store)
        self.semantics = SEMANTICS  # of the plan in force
        self.other_semantics: set[int] = set()  # under which estimates were made
        self.skipped = self.raw_only = 0  # of the last page: such estimates, and those whose network was run again

    def resume(self, journal: Snapshot, run: int, seq: int) -> None:
        """Start from the checkpoint at an entry, in place of the run's start."""
        change, state = journal.last_entry(run, "plan", seq), journal.checkpoint(run, seq)[1]
        if not change or not isinstance(in_force := change.entry(), PlanChange):
            raise Altered("its plan was removed")
        self.semantics = self.store.documents.get(in_force.plan, Plan).semantics
        if self.semantics == SEMANTICS:
            self.engine.state = from_bytes(state)
        elif self.semantics == SAME_NETWORKS:
            self.networks.resume(state)

    def check(self, page: integrity.EntryPage) -> None:
        start = row = self.skipped = self.raw_only = 0
        changes = [index for index, stored in enumerate(page.entries) if index and stored.link.kind == "plan"]
        for stop in (*changes, len(page.entries)):
            part = page.entries[start:stop]
            count = sum(stored.link.estimates for stored in part)
            if part[0].link.kind == "plan" and isinstance(change := part[0].entry(), PlanChange):
                was, self.semantics = self.semantics, self.store.documents.get(change.plan, Plan).semantics
                if was != self.semantics == SEMANTICS and (handed_over := page.checkpoints.get(part[0].link.seq)):
                    self.engine.state, part = from_bytes(handed_over), part[1:]
            if self.semantics == SEMANTICS:
                records = [self.engine.advance(entry) for entry in merged(stored.entry() for stored in part)]
                again = Estimates.join([step.estimates for step in records])
                if difference := first_difference(page.estimates.cut(row, row + count), again):
                    raise _wrong_estimate(page, min(row + difference[0], len(page.ids) - 1), difference[1])
                recorded = [event for stored in part for event in page.events.get(stored.link.seq, ())]
                _compare_events(recorded, [event for step in records for event in step.events])
            else:
                self.skipped += count
                if count:
                    self.other_semantics.add(self.semantics)
                if self.semantics == SAME_NETWORKS:
                    self._check_networks(page, part, row)
            start, row = stop, row + count

    def _check_networks(self, page: integrity.EntryPage, entries: list[StoredEntry], row: int) -> None:
        """Recompute the networks' outputs for some of a page's entries, whose estimates begin at `row`."""
        ends = {index for index, stored in enumerate(entries, 1) if stored.link.seq in page.checkpoints}
        for start, stop in pairwise(sorted({0, *ends, len(entries)})):
            recorded = page.estimates.cut(row, row + sum(stored.link.estimates for stored in entries[start:stop]))
            covered, again = self.networks.follow(entries[start:stop], recorded)
            given = recorded_outputs(recorded)
            if (wrong := covered & ~agree(given, again)).any():
                first = int(wrong.argmax())
                raise _wrong_estimate(
                    page,
                    row + first,
                    f"has the network's output {given.item(first)!r}, "
                    f"but the stored readings and frame give {again.item(first)!r}",
                )
            if stop in ends and self.networks.awaits_checkpoint:
                self.networks.resume(page.checkpoints[entries[stop - 1].link.seq])
            self.raw_only += int(covered.sum())
            row += len(recorded)


def _wrong_estimate(page: integrity.EntryPage, row: int, how: str) -> Altered:
    estimate = page.ids.item(row)
    return Altered(f"estimate {estimate} {how}", time=page.estimates.time.item(row), estimate=estimate)


def _compare_events(recorded: list[tuple[Any, ...]], again: list[Event]) -> None:
    """Events of one block may come in another order when it is cut differently."""
    sides = [sorted(rows, key=lambda row: row[:3]) for rows in (recorded, list(map(chain.event_row, again)))]
    for ours, theirs in zip_longest(*sides):
        if ours != theirs and not (ours and theirs and _alike(_decoded(ours), _decoded(theirs))):
            time, kind, subject, *_ = ours or theirs
            raise Altered(f"the {kind} event on {subject} is not what the log gives", time=time)


def _decoded(event: tuple[Any, ...]) -> list[Any]:
    return [*event[:3], json.loads(event[3]), *event[4:]]
