"""Gathering the evidence about one frame on one segment: lab results, learnt ranges, upsets and still readings.

This comes before selection, since the learnt ranges decide where the frame may serve.
"""

from itertools import groupby

import msgspec
import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference import upset_recovery
from dryframe.engine.inference.assessment import Assessment
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.correction import input_snapshots
from dryframe.engine.inference.correction.memory import InputSnapshot
from dryframe.engine.inference.correction.results import Period, corrections_in_force
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.state import FrameMemory
from dryframe.engine.models.bounds import all_true
from dryframe.kb.entries import Floats, Mask, Times

_UPSET_EFFECT = 3.0  # usual errors of extrapolation, from which a corrected frame is in an upset
_UPSET_WIDTHS = 0.15  # of a range past what is tolerated, from which any other frame's lags are upset
_LARGEST_UPSET = 20.0  # so that three time constants end any upset of a corrected frame


class Evidence(msgspec.Struct, frozen=True):
    """What is known of a frame on each sample of a segment, besides its own output."""

    upset: Floats | None = None  # what is left of one, where 1 is the least that matters
    # The rest is of a frame with a lab correction.
    snapshots: dict[int, InputSnapshot] = {}
    periods: dict[int, list[Period]] = {}  # by the plan's output; of the source, for one that shares
    ranged: Floats | None = None  # its ranged quantities, if any is outside its trained range
    effect: Floats | None = None  # of extrapolating beyond the learnt ranges, in usual errors
    beyond: Mask | None = None  # [ranged quantity, sample]: what it is out of range for
    moved: Times | None = None  # when a reading last changed; None if one does on every sample


NO_EVIDENCE = Evidence()


def of_uncorrected(memory: FrameMemory, assessed: Assessment, observed: Observation) -> tuple[FrameMemory, Evidence]:
    """Follow what readings beyond the tolerated ranges have left in the lags of a frame with no lab correction."""
    frame, sizes = assessed.frame, None
    if not all_true(assessed.eligibility.near):
        sizes = frame.tolerated.farthest_outside(observed.readings.values[frame.sources]) / _UPSET_WIDTHS
    memory, left = _recover(memory, assessed, observed, sizes, frame.filter_memory)
    return memory, Evidence(left)


def of_corrected(
    plan: CompiledPlan, memory: FrameMemory, assessed: Assessment, observed: Observation
) -> tuple[FrameMemory, Assessment, Evidence]:
    """Take in the lab results that fall due, and narrow the frame's eligibility to the ranges then in force."""
    frame = assessed.frame
    snapshots, last = input_snapshots.take(plan, memory, assessed, observed)
    periods = {}
    for output in frame.outlets:
        memory, periods[output] = corrections_in_force(plan, memory, frame, output, snapshots, observed, None)
    memory, moved = _movement(plan, memory, observed) if frame.definition.novelty else (memory, None)
    assessed, evidence = _within_ranges(assessed, assessed.computed, observed, Evidence(None, snapshots, periods))
    sizes = None if evidence.effect is None else np.minimum(evidence.effect / _UPSET_EFFECT, _LARGEST_UPSET)
    memory, left = _recover(memory, assessed, observed, sizes, frame.corrector.recovery or frame.filter_memory)
    return replace(memory, snapshots=snapshots, last=last), assessed, replace(evidence, upset=left, moved=moved)


def of_sharing(
    assessed: Assessment, source: Assessment, theirs: Evidence, observed: Observation
) -> tuple[Assessment, Evidence]:
    """The evidence about a fallback, which has the learnt ranges and the upsets of the frame that it shares with."""
    shared = assessed.frame.shared_features
    assert shared
    computed = None if source.computed is None else source.computed[shared.computed]
    return _within_ranges(assessed, computed, observed, replace(theirs, ranged=None, effect=None, beyond=None))


def _within_ranges(
    assessed: Assessment, computed: Floats | None, observed: Observation, evidence: Evidence
) -> tuple[Assessment, Evidence]:
    """A frame with several outputs learns its ranges from the results of the first."""
    ranges = assessed.frame.corrector.ranges
    values = ranges.values(observed.readings.values, computed)
    if not ranges.trained.exceeded(values):
        return assessed, evidence
    runs = groupby(next(iter(evidence.periods.values())), key=lambda period: id(period.state.confirmations))
    learnt = [(run[0].start, run[-1].end, run[0].state.confirmations) for run in (list(run) for _, run in runs)]
    check, eligibility = ranges.check(values, learnt), assessed.eligibility
    # Its reasons come ahead of those about an output that it gave from such inputs.
    eligibility = replace(eligibility.narrowed(check.doubts), doubts=check.doubts.joined(eligibility.doubts))
    evidence = replace(evidence, ranged=values, effect=check.effect, beyond=check.beyond)
    return replace(assessed, eligibility=eligibility), evidence


def _recover(
    memory: FrameMemory, assessed: Assessment, observed: Observation, sizes: Floats | None, time_constant: int
) -> tuple[FrameMemory, Floats | None]:
    wild = assessed.wild
    if sizes is not None and observed.status.active is not None:
        sizes = sizes * observed.status.active
    if sizes is not None and wild is not None:
        sizes = np.where(upset_recovery.isolated(wild, memory.was_wild), 0.0, np.minimum(sizes, _worst(wild)))
    upset, left = upset_recovery.follow(memory.upset, sizes, observed.segment, time_constant)
    was_wild = wild is not None and bool(wild[-1])
    if (upset, was_wild) != (memory.upset, memory.was_wild):
        memory = replace(memory, upset=upset, was_wild=was_wild)
    return memory, left


def _worst(wild: Mask) -> Floats:
    """A wild reading enters no lag, so how wild it was does not matter."""
    return np.where(wild, _LARGEST_UPSET, np.inf)


def _movement(plan: CompiledPlan, memory: FrameMemory, observed: Observation) -> tuple[FrameMemory, Times | None]:
    """When any of the dryer's sensors last changed. A PLC that is stopped goes on giving its last readings."""
    if len(plan.sensed) < 2:
        return memory, None
    time, readings = observed.segment.time, observed.readings.given.take(plan.sensed, axis=0)
    if not all_true(np.isfinite(readings)):
        readings = np.nan_to_num(readings)
    changed = np.empty(len(time), bool)
    changed[0] = memory.readings != readings[:, 0].tobytes() or observed.segment.restarted
    if len(time) > 1:
        np.logical_or.reduce(readings[:, 1:] != readings[:, :-1], out=changed[1:])
    if observed.stopped is not None:
        changed |= observed.stopped
    moved = None if all_true(changed) else np.maximum.accumulate(np.where(changed, time, memory.moved))
    latest = (time if moved is None else moved).item(-1)
    return replace(memory, readings=readings[:, -1].tobytes(), moved=latest), moved
