"""Samples that are not newer than the last: one sent again gets its first answer, and a late one is kept."""

from collections.abc import Iterator, Sequence

import numpy as np

from dryframe.engine.audit.estimates import Estimate
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.live.answers import Answer, list_estimates
from dryframe.engine.live.faults import NotNewer
from dryframe.engine.live.samples import CheckedSample, Sample, block_of, check_sample, check_samples
from dryframe.engine.runs.advisories import open_advisories
from dryframe.engine.runs.run import BLOCK, Run
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, moment
from dryframe.kb.entries import Backfill, Block, Entry, PlanChange, Samples
from dryframe.kb.journal import chain, estimates, following
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import RunInfo, Snapshot, StoredEntry
from dryframe.ontology.refusal import Refused


def first_answer(store: Store, run: RunInfo, zone: str, samples: Sequence[Sample]) -> Answer | None:
    """Return the answer that these samples had, or None if the run holds none of their times.

    The samples must have rising times. Raises `NotNewer` if one differs from the stored one, or only some are stored.
    """
    times = [instant(sample.time, zone) for sample in samples if sample.time]
    repeated: list[Estimate] = []
    late: int | None = None
    with store.reading() as journal:
        for time, sample, (stored, block, plan, answers) in zip(
            times, samples, _blocks(store, journal, run, times), strict=True
        ):
            place, outputs = int(block.time.searchsorted(time)), len(plan.stored.outputs)
            if block.time[place] != time:
                late = time
            elif _is_same_sample(plan, sample, block.cut(place, place + 1)):
                repeated += answers[place * outputs : (place + 1) * outputs]
                seq = stored.link.seq
            else:
                raise NotNewer(
                    f"{run.dryer} already has another sample of {_iso_time(time, zone)}, and that one stands."
                )
        if repeated and late:
            raise NotNewer(
                f"{too_late_message(run.dryer, late, zone)} Nothing of the list was taken: send it as backfill."
            )
        return Answer(repeated, open_advisories(journal, run, zone, seq)) if repeated else None


def too_late_message(dryer: str, time: int, zone: str) -> str:
    """Say why a late sample gives no estimate."""
    return f"The sample of {_iso_time(time, zone)} is older than the last one of {dryer}, and gives no estimate."


def backfill(run: Run, samples: Sequence[Sample], now: int) -> list[Entry]:
    """The entries that keep readings from the past. Sent again, they are not kept twice."""
    if any(sample.time is None for sample in samples):
        raise Refused("Backfilled readings are from the past: give each sample its time.")
    rows = check_samples(run.engine.plan, samples, now, 0)
    entries = [Backfill(block=block_of(rows[at : at + BLOCK])) for at in range(0, len(rows), BLOCK)]
    with run.engine.store.reading() as journal:
        return [
            entry
            for entry in entries
            if chain.encode(entry) not in following.backfills(journal, run.chain.run, entry.block.time.item(-1))
        ]


def _blocks(
    store: Store, journal: Snapshot, run: RunInfo, times: list[int]
) -> Iterator[tuple[StoredEntry, Block, CompiledPlan, list[Estimate]]]:
    """For each time, the first block that ends then or later, with its plan and estimates."""
    current = None
    for time in times:
        if current is None or current[1].time[-1] < time:
            stored = journal.block_from(run.id, time)
            change = stored and journal.last_entry(run.id, "plan", stored.link.seq)
            entry, key = stored and stored.entry(), change and change.entry()
            if not (stored and isinstance(entry, Samples) and isinstance(key, PlanChange)):
                raise Altered(
                    f"Part of the live run of {run.dryer} was removed: verify the journal (`dryframe verify`)."
                )
            plan, (ids, given) = store.compiled_plan(key.plan), estimates.of_entries(journal.connection, [stored.link])
            current = stored, entry.block, plan, list_estimates(given, ids.item(0), run, plan.stored.timezone)
        yield current


def _is_same_sample(plan: CompiledPlan, sample: Sample, stored: Block) -> bool:
    """Whether `sample` has the readings, flags and labels of the one in `stored`."""
    try:
        row: CheckedSample = check_sample(plan, sample, 0)
    except Refused:  # it names a signal that the dryer did not have then
        return False
    span = stored.spans[0]
    flags = None if stored.flags is None or not stored.flags.any() else stored.flags[:, 0].tolist()
    same_labels = (row.labels, row.flags) == ((span.material, span.batch, span.lot), flags)
    return same_labels and np.array_equal(row.readings, stored.readings[:, 0], equal_nan=True)


def _iso_time(time: int, zone: str) -> str:
    return moment(time, zone).isoformat()
