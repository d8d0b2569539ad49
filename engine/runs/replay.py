"""Run a history through the engine and into the journal, as a run of its own."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain, islice

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.lab_pairing import reported_after_sampling
from dryframe.engine.runs.outlines import Outliner
from dryframe.engine.runs.run import BLOCK, Run
from dryframe.engine.runs.store import Store
from dryframe.kb.advisory import ADVISORY
from dryframe.kb.entries import Block, End, Entry, Lab, LabResult, Samples, Times
from dryframe.kb.journal import outlines
from dryframe.kb.journal.writing import Pending, commit
from dryframe.kb.plan.stored import Plan
from dryframe.kb.reasons import gist
from dryframe.kb.records import Estimates, Label
from dryframe.ontology.refusal import Refused

_ENTRIES_A_COMMIT = 8
_COMMONEST = 5

Publish = Callable[[Times, Estimates], None]  # takes ids and estimates, once they are durable


class FrameCount(msgspec.Struct, frozen=True):
    """How many estimates of one output and quality a frame gave."""

    output: str
    frame: str | None
    quality: str
    rows: int


class ReasonCount(msgspec.Struct, frozen=True):
    """How many estimates had one kind of reason."""

    reason: str
    rows: int


class ReplaySummary(msgspec.Struct, frozen=True):
    """What a replay recorded: its run, its ids, and counts by frame, reason and advisory."""

    run: int
    dryer: str
    estimates: int
    first_id: int | None
    last_id: int | None
    lab_results: int
    frames: list[FrameCount]
    reasons: list[ReasonCount]
    advisories: dict[str, int]  # how often each was raised


def log_of(plan: Plan, history: Iterable[Block], lab: Iterable[LabResult] = ()) -> Iterator[Entry]:
    """Turn a history and its lab results into entries, each result ahead of the block in which it was sampled.

    Refuses blocks of the wrong shape, and times that do not rise.
    """
    waiting = deque(sorted(lab, key=lambda result: (result.time, result.reported)))
    last = None
    for block in history:
        _check(plan, block, last)
        for start in range(0, len(block), BLOCK):
            part = block.cut(start, start + BLOCK)
            last = part.time.item(-1)
            yield from _lab_until(waiting, last + plan.gap)
            yield Samples(block=part)
    yield from _lab_until(waiting, None)


def replay(
    store: Store, dryer: str, history: Iterable[Block], lab: Iterable[LabResult], source: str, by: str, publish: Publish
) -> ReplaySummary:
    """Record a history as a new run, and sum it up. While one group of blocks is written, the next is computed."""
    plan = store.plan(dryer)
    entries = log_of(plan.stored, history, reported_after_sampling(lab, _corrected_outputs(plan)))
    first = list(islice(entries, 2))  # a history that is refused at once leaves no run
    run, collector = Run.start(store, plan, by, live=False, source=source), _Collector(publish)
    pendings = (run.take(entry, by) for entry in chain(first, entries, [End()]))
    with store.reading() as journal:
        served = any(info.live for info in journal.runs())

    def write(group: list[Pending]) -> list[Pending]:
        with store.database.yielding_to_writers() if served else nullcontext():
            commit(store.database, group)
        return group

    with ThreadPoolExecutor(1) as writer, threadpool_limits(1):
        written: Future[list[Pending]] = writer.submit(list)
        while group := list(islice(pendings, _ENTRIES_A_COMMIT)):
            durable, written = written.result(), writer.submit(write, group)
            collector.add(durable)
        collector.add(written.result())
    outlines.add(store.database, run.chain.run or 0, collector.outlines)
    return collector.summary(run.chain.run or 0, dryer)


class _Collector:
    """Publishes, counts and outlines the estimates of committed entries."""

    def __init__(self, publish: Publish) -> None:
        self.publish = publish
        self.rows: Counter[Label] = Counter()
        self.ids: list[int] = []
        self.lab_results = 0
        self.outliner = Outliner()
        self.outlines: list[outlines.Outline] = []
        self.raised: Counter[str] = Counter()

    def add(self, pendings: list[Pending]) -> None:
        events = [event for pending in pendings for event in pending.records.events]
        self.lab_results += sum(event.kind == "lab" for event in events)
        self.raised.update(
            event.subject for event in events if event.kind == ADVISORY and event.detail["change"] == "raised"
        )
        if pendings := [pending for pending in pendings if len(pending.records.estimates)]:
            estimates = Estimates.join([pending.records.estimates for pending in pendings])
            ids = np.arange(len(estimates)) + pendings[0].first_id
            self.ids = [self.ids[0] if self.ids else ids.item(0), ids.item(-1)]
            for label, rows in zip(estimates.labels, np.bincount(estimates.label).tolist(), strict=False):
                self.rows[label._replace(batch=None, lot=None)] += rows
            self.outlines += self.outliner.add(ids, estimates)
            self.publish(ids, estimates)

    def summary(self, run: int, dryer: str) -> ReplaySummary:
        frames: Counter[tuple[str, str | None, str]] = Counter()
        reasons: Counter[str] = Counter()
        for label, rows in (+self.rows).items():
            frames[label.output, label.frame, label.quality] += rows
            reasons[gist(label.reason)] += rows if label.reason else 0
        counts = [FrameCount(*key, rows) for key, rows in frames.most_common()]
        commonest = [ReasonCount(*pair) for pair in (+reasons).most_common(_COMMONEST)]
        first, last = self.ids or (None, None)
        raised = dict(self.raised.most_common())
        return ReplaySummary(run, dryer, self.rows.total(), first, last, self.lab_results, counts, commonest, raised)


def _corrected_outputs(plan: CompiledPlan) -> set[str]:
    """Those that a lab correction adjusts. A stateful frame holds a result back by itself, unless it starts from it."""
    frames = [plan.frame(index) for index in range(len(plan.stored.frames))]
    corrected = {output for frame in frames if frame.definition.correction for output in frame.outlets}
    states = {output for frame in frames if frame.model.stateful for output in frame.outlets}
    return {plan.stored.outputs[output].name for output in corrected - states}


def _lab_until(waiting: deque[LabResult], time: int | None) -> Iterator[Lab]:
    results = []
    while waiting and (time is None or waiting[0].time <= time):
        results.append(waiting.popleft())
    if results:
        yield Lab(results=tuple(sorted(results, key=lambda result: result.reported)))


def _check(plan: Plan, block: Block, last: int | None) -> None:
    if block.readings.shape != (len(plan.signals), len(block)):
        raise Refused(f"A block needs one row of readings for each of the {len(plan.signals)} signals of {plan.dryer}.")
    if len(block) and ((np.diff(block.time) <= 0).any() or (last is not None and block.time[0] <= last)):
        raise Refused("The readings' times must rise strictly: sort them, and merge those that share a time.")
