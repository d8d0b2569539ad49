"""The change from an earlier estimate to a later one, as parts that add up to it.

The period is cut into stretches, over each of which one frame follows one product. Within a stretch, the change is
shared out among that frame's inputs, time and the lab. The step from one stretch to the next is a part of its own.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from dryframe.engine.audit.movement.attribution import dependences, share_out, warm_up
from dryframe.engine.audit.movement.period import Period, estimated_again
from dryframe.engine.runs.store import Store
from dryframe.engine.times import instant, moment
from dryframe.kb.journal import estimates as journalled
from dryframe.kb.journal.estimates import EstimateFilter, EstimateRow
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.reading import Snapshot
from dryframe.kb.plan.stored import SEMANTICS, Plan
from dryframe.kb.schema.frame import Frame
from dryframe.ontology.refusal import Refused

MOST_SAMPLES = 50_000  # between the two estimates
_MOST_WARM_UP = 10_000  # periods before the earlier one

Cause = Literal["signal", "lab", "time", "frame", "batch", "gap"]


class Contribution(msgspec.Struct, frozen=True):
    """What one cause has added to an estimate, in its unit."""

    cause: Cause
    name: str | None  # of a signal, or of another output that the frame takes as an input
    added: float


class Movement(msgspec.Struct, frozen=True, kw_only=True):
    """An estimate's change since an earlier one. The parts add up to `change`, and the largest comes first."""

    since: datetime  # the time of the earlier estimate
    earlier_id: int
    earlier_value: float
    change: float
    parts: list[Contribution]


class _Stretch(NamedTuple):
    first: int
    last: int
    frame: str
    material: str
    batch_start: int


@np.errstate(all="ignore")
def movement(store: Store, estimate_id: int, since: datetime | timedelta) -> Movement:
    """Say why an estimate differs from the one that stood at `since`, or that long before it.

    If there was no value then, the first one after is taken. Refuses an estimate without a value, a later `since`,
    and a period that is too long or that another release estimated.
    """
    with store.reading() as journal:
        entry, later = journal.entry_of(estimate_id), journalled.by_id(journal.connection, estimate_id)
        if not (entry and later):
            raise Refused(f"There is no estimate {estimate_id}: check the number in a search (`dryframe estimates`).")
        if later.label.frame is None:
            raise Refused(f"Estimate {estimate_id} has no value, so it has not moved: choose one that has.")
        run, upto = entry.link.run, entry.link.seq
        plans = [(seq, plan) for seq, plan in store.plans_of_run(journal, run) if seq < upto]
        earlier = _earlier(journal, run, later, since, plans[-1][1])
        after = _start(store, journal, run, earlier, plans)
        parts, count = [], 0
        for part in estimated_again(store, journal, run, after, upto, later.label):
            time = part.estimation.observed.segment.time
            count += int(np.count_nonzero((time > earlier.time) & (time <= later.time)))
            if count > MOST_SAMPLES:
                raise Refused(f"The period has over {MOST_SAMPLES:,} rows of readings: choose a later time.")
            parts.append(part)
    period = Period(parts)
    first, last = (_sample_of(period, row) for row in (earlier, later))
    contributions = [Contribution(*cause, added) for cause, added in _added(period, first, last).items() if added]
    return Movement(
        since=moment(earlier.time, plans[-1][1].timezone),
        earlier_id=earlier.id,
        earlier_value=period.value.item(first),
        change=period.value.item(last) - period.value.item(first),
        parts=sorted(contributions, key=lambda part: -abs(part.added)),
    )


def _earlier(journal: Snapshot, run: int, later: EstimateRow, since: datetime | timedelta, plan: Plan) -> EstimateRow:
    """The estimate that stood at `since` or, if that has no value, the first after it that has."""
    time = instant(since, plan.timezone) if isinstance(since, datetime) else later.time - since // timedelta(0, 0, 1)
    if time > later.time:
        when = moment(later.time, plan.timezone).isoformat(" ", "seconds")
        raise Refused(f"Estimate {later.id} is of {when}: give a time before that.")
    wanted = EstimateFilter(time - plan.gap, time, later.label.output)
    start = (journalled.extent(journal.connection, run, wanted) or (time, time))[1]
    rows = journalled.search(journal.connection, run, wanted._replace(start=start, end=later.time))
    earlier = next(row for row in rows if row.label.frame is not None)
    if not any(
        output.name == earlier.label.output and output.is_in(earlier.label.unit, earlier.label.basis)
        for output in plan.outputs
    ):
        raise Refused(f"{later.label.output} was in another unit or on another basis then: choose a later time.")
    return earlier


def _start(store: Store, journal: Snapshot, run: int, earlier: EstimateRow, plans: list[tuple[int, Plan]]) -> int:
    """The seq of the entry after which the engine is run again: before `earlier`, by as much as its frame needs."""
    entry = journal.entry_of(earlier.id)
    assert entry is not None
    plan = next(plan for seq, plan in reversed(plans) if seq < entry.link.seq)
    if plan.semantics != SEMANTICS or plans[-1][1].semantics != SEMANTICS:
        raise Refused("Another release of dryframe made the estimates of that time: choose a time after the upgrade.")
    upgraded = max((seq for (_, old), (seq, _) in pairwise(plans) if old.semantics != SEMANTICS), default=0)
    document = next(frame.document for frame in plan.frames if frame.id == earlier.label.frame)
    needed = min(warm_up(dependences(store.documents.get(document, Frame))), _MOST_WARM_UP * plan.period)
    block = journal.block_from(run, earlier.time - needed) or entry
    return max(min(block.link.seq, entry.link.seq) - 1, upgraded)


def _sample_of(period: Period, row: EstimateRow) -> int:
    """Find a recorded estimate in the period, and put its value in place of the one that equals it but for rounding."""
    recorded = row.numbers[0]
    for sample in np.flatnonzero(period.time == row.time).tolist():
        if recorded is not None and math.isclose(period.value[sample], recorded, rel_tol=1e-6, abs_tol=1e-6):
            if period.raw[sample] == period.value[sample]:
                period.raw[sample] = recorded
            period.value[sample] = recorded
            return int(sample)
    raise Altered(f"Estimate {row.id} does not follow from its readings: verify the journal (`dryframe verify`).")


def _added(period: Period, first: int, last: int) -> dict[tuple[Cause, str | None], float]:
    """What each cause has added from one sample to another. Both must have a value."""
    added: dict[tuple[Cause, str | None], float] = defaultdict(float)
    terms_of = cache(lambda frame: dependences(frame.definition))
    stretches: list[_Stretch] = []
    for piece in _unbroken(period, first, last):
        frame = period.serving(piece.first)[0].frame
        timed = any(term.timed for term in terms_of(frame))
        if not stretches:
            stretches.append(piece)
        elif cause := _break(stretches[-1], piece, frame.model.stateful, timed):
            added[cause, None] += period.value.item(piece.first) - period.value.item(stretches[-1].last)
            stretches.append(piece)
        else:
            stretches[-1] = piece._replace(first=stretches[-1].first)
    correction = period.value - period.raw
    for stretch in (stretch for stretch in stretches if stretch.last > stretch.first):
        frame = period.serving(stretch.first)[0].frame
        shares = share_out(period, stretch.first, stretch.last, terms_of(frame))
        added["time", None] += shares.time
        added["lab", None] += shares.lab + correction.item(stretch.last) - correction.item(stretch.first)
        for term, share in zip(frame.definition.inputs, shares.inputs.tolist(), strict=True):
            added["signal", term.name] += share
    return added


def _unbroken(period: Period, first: int, last: int) -> Iterator[_Stretch]:
    """The runs of samples from `first` to `last` on which one frame served within one segment."""
    for part, offset in zip(period.parts, period.starts, strict=False):
        chosen, segment = part.outcome.chosen, part.estimation.observed.segment
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(chosen)) + 1).tolist(), len(chosen)]):
            ends = max(offset + start, first), min(offset + stop - 1, last)
            if chosen[start] >= 0 and ends[0] <= ends[1]:
                frame = part.outcome.assessed[chosen.item(start)].frame
                yield _Stretch(*ends, frame.id, segment.material, segment.batch_start)


def _break(before: _Stretch, after: _Stretch, stateful: bool, timed: bool) -> Cause | None:
    """Why the step from one stretch to the next cannot be put down to the signals, if it cannot."""
    if before.material != after.material or ((stateful or timed) and before.batch_start != after.batch_start):
        return "batch"
    if before.frame != after.frame:
        return "frame"
    return "gap" if stateful and after.first > before.last + 1 else None
