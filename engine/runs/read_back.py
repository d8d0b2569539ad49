"""Read a run back from the journal, in today's signals and units, for backtests and retraining."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import islice

import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference.lab import standing
from dryframe.engine.runs.batch_starts import without_undone
from dryframe.engine.runs.replay import log_of
from dryframe.engine.runs.run import merged
from dryframe.engine.runs.store import Store
from dryframe.engine.runs.unit_changes import conversions
from dryframe.kb.entries import Block, Entry, Floats, InvalidPeriod, Lab, LabResult, PlanChange, Samples, SensorNote
from dryframe.kb.journal import estimates as journalled
from dryframe.kb.journal.chain import ChainLink
from dryframe.kb.journal.reading import LAST, RunInfo, Snapshot
from dryframe.kb.plan.stored import Plan
from dryframe.kb.records import Estimates
from dryframe.ontology.measure import Measure
from dryframe.ontology.refusal import Refused

_FACTS = ("plan", "lab", "sensor", "invalid", "batch", "batch-undo")  # all that bears on estimates, besides the samples
_PAGE = 20_000  # entries whose estimates are read at once


@dataclass
class RunLog:
    """A dryer's entries, ready to be run through the engine. `source` says in words where they came from."""

    entries: list[Entry]
    source: str
    estimates: Estimates = field(default_factory=lambda: Estimates.join([]))  # as journalled, where asked for
    run: int | None = None  # the one that it was read from

    @property
    def blocks(self) -> list[Block]:
        """The blocks of samples, in order."""
        return [entry.block for entry in self.entries if isinstance(entry, Samples)]

    def lab(self) -> list[LabResult]:
        """List the results that stand, less those sampled in a period marked invalid."""
        invalid = [entry for entry in self.entries if isinstance(entry, InvalidPeriod)]
        results = standing(result for entry in self.entries if isinstance(entry, Lab) for result in entry.results)
        return [result for result in results if not any(span.start <= result.time <= span.end for span in invalid)]


def read(
    store: Store, plan: Plan, run: int | None = None, start: int = -LAST, end: int = LAST, with_estimates: bool = False
) -> RunLog:
    """Read the log of a run, by default the live one, in the signals and units of `plan`.

    It has the blocks that hold the samples from `start` to `end` (µs), and all of the run's lab results and notes.
    Refuses a period without samples.
    """
    with store.reading() as journal:
        info = _run(journal, plan.dryer, run)
        first, last = journal.block_from(info.id, start), journal.block_from(info.id, end)
        if first is None or (first.link.first_time or 0) > end:
            raise Refused(f"Run {info.id} of {plan.dryer} has no readings in that period.")
        upto = last.link.seq if last else LAST
        samples = journal.entries(info.id, first.link.seq - 1, upto, ("samples",))
        log = merge(without_undone(journal.entries(info.id, kinds=_FACTS)), samples, key=lambda stored: stored.link.seq)
        periods: list[tuple[PlanTranslation, list[ChainLink]]] = []  # each plan, with its blocks if estimates are read
        lab: list[LabResult] = []

        def translated() -> Iterator[Entry]:
            """All but the changes of plan, which go to `periods`, and the lab results, which go to `lab`."""
            last_time = -LAST
            for stored in log:
                if isinstance(logged := stored.entry(), PlanChange):
                    periods.append((PlanTranslation(store.documents.get(logged.plan, Plan), plan), []))
                    continue
                translation, links = periods[-1]
                if isinstance(logged, Samples):
                    last_time = logged.block.time.item(-1)
                    if with_estimates:
                        links.append(stored.link)
                for entry in translation.entry(logged):
                    if isinstance(entry, Lab):  # whatever its report says, no earlier sample can have known it
                        for result in entry.results:
                            lab.append(replace(result, reported=max(result.reported, last_time + 1)))
                    else:
                        yield entry

        entries = list(_with_results_ahead(plan, list(merged(translated())), lab))
        parts = [
            translation.estimates(journalled.of_entries(journal.connection, page)[1])
            for translation, links in periods
            for page in _pages(links)
        ]
    return RunLog(entries, "the live journal" if info.live else f"replay {info.id}", Estimates.join(parts), info.id)


class PlanTranslation:
    """Converts what was recorded under an earlier plan to the signals, outputs and units of today's.

    A variable that is gone, or whose unit no longer converts, is left out.
    """

    def __init__(self, then: Plan, now: Plan) -> None:
        self.now = now
        old, new = _measures(then), _measures(now)
        self.conversions = conversions(then, now)
        self.rows = {signal.name: row for row, signal in enumerate(then.signals) if signal.name in self.conversions}
        self.same = list(old.items()) == list(new.items()) and len(then.signals) == len(now.signals)

    def entry(self, entry: Entry) -> Iterator[Entry]:
        """Yield the converted entry, or nothing if it is about a signal that is gone."""
        if self.same:
            yield entry
        elif isinstance(entry, Samples):
            yield Samples(block=self._block(entry.block))
        elif isinstance(entry, Lab):
            yield replace(
                entry, results=tuple(self.result(result) for result in entry.results if result.name in self.conversions)
            )
        elif not isinstance(entry, SensorNote) or any(signal.name == entry.signal for signal in self.now.signals):
            yield entry

    def result(self, result: LabResult) -> LabResult:
        """Convert a lab result."""
        if result.value is None:
            return result
        return replace(result, value=self._converted(result.name, np.array([result.value])).item())

    def estimates(self, estimates: Estimates) -> Estimates:
        """Convert the numbers of estimates in place. Their labels keep the earlier units."""
        for name in () if self.same else {label.output for label in estimates.labels}:
            rows = np.array([label.output == name for label in estimates.labels])[estimates.label]
            value, raw, *ends = self._converted(name, estimates.numbers[:4, rows])
            estimates.numbers[:4, rows] = value, raw, np.minimum(*ends), np.maximum(*ends)
        return estimates

    def _block(self, block: Block) -> Block:
        readings = np.full((len(self.now.signals), len(block)), np.nan)
        flags = None if block.flags is None else np.zeros(readings.shape, np.uint8)
        for row, signal in enumerate(self.now.signals):
            if (was := self.rows.get(signal.name)) is not None:
                readings[row] = self._converted(signal.name, block.readings[was])
                if flags is not None and block.flags is not None:
                    flags[row] = block.flags[was]
        return replace(block, readings=readings, flags=flags)

    @np.errstate(all="ignore")
    def _converted(self, name: str, values: Floats) -> Floats:
        if name not in self.conversions:
            return values * np.nan
        return self.conversions[name](values)


def _with_results_ahead(plan: Plan, entries: list[Entry], lab: list[LabResult]) -> Iterator[Entry]:
    """Put each result ahead of its sample, as in a replay, so that any frame can take its input snapshot."""
    notes: list[Entry] = []

    def blocks() -> Iterator[Block]:
        for entry in entries:
            if isinstance(entry, Samples):
                yield entry.block
            else:
                notes.append(entry)

    for entry in log_of(plan, blocks(), lab):
        yield from (*notes, entry)
        notes.clear()
    yield from notes


def _measures(plan: Plan) -> dict[str, Measure]:
    return {variable.name: Measure(variable.unit, variable.basis, variable.quantity) for variable in plan.variables}


def _run(journal: Snapshot, dryer: str, run: int | None) -> RunInfo:
    runs = [info for info in journal.runs(dryer) if journal.sample_span(info.id)]
    for info in reversed(runs):
        if info.id == run or (run is None and info.live):
            return info
    lacking = "no live readings" if run is None else f"no run {run} with readings"
    cure = f": give files, or choose one of its runs ({', '.join(str(info.id) for info in runs[-10:])})" if runs else ""
    raise Refused(f"The journal of {dryer} has {lacking}{cure}.")


def _pages(links: list[ChainLink]) -> Iterator[list[ChainLink]]:
    left = iter(links)
    while page := list(islice(left, _PAGE)):
        yield page


def has_run_live(store: Store, dryer: str) -> bool:
    """Tell whether the journal has live samples of a dryer."""
    with store.reading() as journal:
        run = journal.live_run(dryer)
        return run is not None and bool(journal.sample_span(run))


def invalid_periods(store: Store, dryer: str) -> list[InvalidPeriod]:
    """List the invalid periods of the dryer's live run, in the order in which they were declared."""
    with store.reading() as journal:
        run = journal.live_run(dryer)
        entries = [] if run is None else [stored.entry() for stored in journal.entries(run, kinds=("invalid",))]
    return [entry for entry in entries if isinstance(entry, InvalidPeriod)]
