"""Steps 2 to 4 of the drum paper for one frame on one segment: check its ranges, then run its model."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dryframe.engine.inference import lab
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.readings import why_unusable
from dryframe.engine.inference.state import FrameMemory
from dryframe.engine.models.bounds import Bounds, all_true, any_true
from dryframe.engine.models.doubt import Doubt, RangeDoubts, check_range, outside_limits
from dryframe.engine.models.formula import evaluate
from dryframe.engine.models.interface import OutputResult, SegmentContext
from dryframe.kb.entries import Floats, LabResult, Mask
from dryframe.kb.reasons import Code

Rows = NDArray[np.intp]

_NO_DOUBTS = RangeDoubts()


class Eligibility(msgspec.Struct, frozen=True):
    """On which samples a frame may serve. A frame in range is also near; both are false where it was not needed."""

    in_range: Mask
    near: Mask
    applies: Mask | None = None  # where its condition holds; None for everywhere
    doubts: RangeDoubts = _NO_DOUBTS  # why it is not near, or not in range, besides its inputs

    def narrowed(self, doubts: RangeDoubts) -> "Eligibility":
        """What is left of this after further doubts."""
        if doubts == _NO_DOUBTS:
            return self
        in_range, near = self.in_range, self.near
        for rejection in doubts.rejections:
            near = near & ~rejection.rows
        for excursion in doubts.excursions:
            in_range = in_range & ~excursion.rows
        return Eligibility(in_range & near, near, self.applies, self.doubts.joined(doubts))


class Assessment(msgspec.Struct, frozen=True):
    """What one frame makes of one segment, before any lab correction."""

    frame: CompiledFrame
    eligibility: Eligibility
    rows: Rows | None  # where it ran; None for everywhere
    terms: Floats  # [term, row that ran]: what entered the model, in the frame's units
    computed: Floats | None  # [computed input, sample] of a frame with a lab correction, on every sample
    raw: Floats  # [outlet, sample] in the site's units, NaN where it did not run
    interval: tuple[Floats, Floats] | None  # the model's own, each end like `raw`
    wild: Mask | None  # where a reading was kept out of its lags; None for nowhere
    state: Any  # a stateful model's, after the last sample
    doubts: tuple[Doubt, ...]  # what makes its value uncertain without changing which frame is chosen


def assess(
    plan: CompiledPlan,
    frame: CompiledFrame,
    memory: FrameMemory | None,
    observed: Observation,
    needed: Mask | None,
    input_deviations: Floats | None = None,
    shared: Floats | None = None,
) -> tuple[FrameMemory | None, Assessment]:
    """Run a frame on those of the `needed` samples (None for all) on which it is at least near.

    `input_deviations` are the standard deviations of the inputs that other frames estimate. `shared` holds the
    computed inputs of the frame whose features this one shares.
    """
    model, values = frame.model, observed.readings.values.take(frame.sources, axis=0)
    eligibility, wild = _check_inputs(frame, observed, values, None if model.stateful else needed)
    everywhere = model.stateful or all_true(eligibility.near)  # a state moves even where it cannot serve
    rows = None if everywhere else eligibility.near.nonzero()[0]

    inputs = model.clamp(frame.to_frame(values))
    terms, computed = inputs if rows is None else inputs[:, rows], None
    if model.computer:
        tame = inputs if wild is None else np.where(wild, np.nan, inputs)
        memory, computed, on_rows = _advance_computed(frame, memory, observed, tame, rows, shared)
        terms = np.concatenate([terms, on_rows])
        eligibility = eligibility.narrowed(_check_computed(frame, eligibility.near, rows, on_rows))
    if frame.watches and not frame.definition.correction:
        eligibility = eligibility.narrowed(_check_watches(plan, frame, observed))

    context = _context(plan, frame, observed, eligibility, input_deviations) if model.stateful else None
    prediction = model.run(terms, memory.model_state if memory else None, context)
    eligibility = eligibility.narrowed(prediction.range_doubts)
    if model.stateful:
        memory = replace(memory or FrameMemory(), model_state=prediction.state)
        terms = np.vstack([terms, prediction.values])
        if needed is not None:
            eligibility = replace(eligibility, in_range=eligibility.in_range & needed, near=eligibility.near & needed)

    raw = _on_every_sample(frame.to_site(prediction.values[frame.positions]), rows, len(eligibility.near))
    if terms.shape[1] and not all_true(frame.possible.holds(raw)):
        eligibility = eligibility.narrowed(_check_possible(plan, frame, eligibility.near, raw))
    interval = frame.interval_in_site_units(prediction.ends) if prediction.ends else None
    withheld = None if wild is None else np.logical_or.reduce(wild)
    return memory, Assessment(
        frame, eligibility, rows, terms, computed, raw, interval, withheld, prediction.state, prediction.doubts
    )


def why_not_near(plan: CompiledPlan, assessed: Assessment, observed: Observation, rows: Mask) -> Iterator[Doubt]:
    """Yield why a frame can give no value on those of `rows` where its condition holds, the best reason first."""
    frame, applies = assessed.frame, assessed.eligibility.applies
    rows = rows if applies is None else rows & applies
    if observed.readings.faults is not None or frame.feeders:
        for source in frame.sources.tolist():
            yield from why_unusable(plan, observed.readings, source, rows)
    if not frame.definition.correction:
        yield from _farthest_input(plan, frame, observed, frame.tolerated, Code.OUTSIDE_TOLERATED_RANGE, rows)
    yield from assessed.eligibility.doubts.rejections


def why_not_applying(plan: CompiledPlan, assessed: Assessment, observed: Observation, rows: Mask) -> Iterator[Doubt]:
    """Yield why a frame's condition does not hold on some of `rows`."""
    frame, applies = assessed.frame, assessed.eligibility.applies
    if applies is not None and frame.when:
        rows = rows & ~applies
        for binding in frame.conditions:
            yield from why_unusable(plan, observed.readings, binding.source, rows)
        yield Doubt(rows, Code.NOT_APPLICABLE(frame=frame.name, condition=frame.when.text))


def why_not_in_range(plan: CompiledPlan, assessed: Assessment, observed: Observation, rows: Mask) -> Iterator[Doubt]:
    """Yield why a frame is only near on some of `rows`."""
    frame = assessed.frame
    if any_true(rows := rows & ~assessed.eligibility.in_range):
        if not frame.definition.correction:
            yield from _farthest_input(plan, frame, observed, frame.range, Code.OUTSIDE_TRAINED_RANGE, rows)
        yield from assessed.eligibility.doubts.excursions


def _check_inputs(
    frame: CompiledFrame, observed: Observation, values: Floats, needed: Mask | None
) -> tuple[Eligibility, Mask | None]:
    """Give where a frame may serve as far as its inputs go, and which of them are wild, if any is.

    A frame with a lab correction only needs usable inputs here: `evidence` checks the ranges that it has learnt.
    """
    inside = frame.range.holds(values)
    everywhere = all_true(inside)
    in_range = inside[0] if everywhere and len(inside) else np.logical_and.reduce(inside)
    applies = None
    if frame.when:
        named = {term.name: term.conversion(observed.readings.values[term.source]) for term in frame.conditions}
        applies = np.broadcast_to(np.abs(evaluate(frame.when, named)) > 0, in_range.shape)
        needed = applies if needed is None else needed & applies
    if everywhere and needed is None:
        return Eligibility(in_range, in_range), None
    if frame.definition.correction:
        in_range = np.logical_and.reduce(values == values)
    near = in_range | np.logical_and.reduce(frame.tolerated.holds(values))
    if needed is not None:
        near &= needed
    wild = frame.wild(values) if frame.filter_memory and not everywhere else None
    return Eligibility(in_range & near, near, applies), wild if wild is not None and any_true(wild) else None


def _advance_computed(
    frame: CompiledFrame,
    memory: FrameMemory | None,
    observed: Observation,
    inputs: Floats,
    rows: Rows | None,
    shared: Floats | None,
) -> tuple[FrameMemory | None, Floats | None, Floats]:
    """Give the new memory, the computed inputs on every sample if others need them, and those on `rows`.

    A corrected frame computes on every sample: for the lab's results, and for the fallbacks that share its features.
    """
    assert frame.model.computer
    if frame.shared_features and shared is not None:
        return memory, None, (shared if rows is None else shared[:, rows])[frame.shared_features.computed]
    segment, corrected = observed.segment, bool(frame.definition.correction)
    timing = segment.batch_start, segment.restarted, segment.new_batch
    filters, computed = frame.model.computer.advance(
        memory.computed if memory else None, segment.time, inputs, *timing, None if corrected else rows
    )
    memory = replace(memory or FrameMemory(), computed=filters)
    if not corrected:
        return memory, None, computed
    return memory, computed, computed if rows is None else computed[:, rows]


def _check_computed(frame: CompiledFrame, near: Mask, rows: Rows | None, computed: Floats) -> RangeDoubts:
    doubts = _NO_DOUBTS
    if not all_true(finite := np.isfinite(computed)):
        for row in np.flatnonzero(~finite.all(axis=1)).tolist():
            lacking = near & ~np.isfinite(_on_every_sample(computed[row : row + 1], rows, len(near))[0])
            reason = Code.NOT_COMPUTABLE(name=frame.definition.computed[row].name, frame=frame.name)
            doubts = doubts.joined(RangeDoubts((Doubt(lacking, reason),)))
    for row, name, trained, tolerated in () if frame.definition.correction else frame.computed_limits:
        values = _on_every_sample(computed[row : row + 1], rows, len(near))[0]
        doubts = doubts.joined(check_range(values, trained, tolerated, name=name, unit="", frame=frame.name))
    return doubts


def _check_watches(plan: CompiledPlan, frame: CompiledFrame, observed: Observation) -> RangeDoubts:
    excursions: list[Doubt] = []
    for watch, bounds in frame.watches:
        values = observed.readings.values[watch.source]
        if not all_true(inside := bounds.holds(values)[0]):
            about = {"name": watch.name, "unit": plan.variables[watch.source].symbol, "frame": frame.name}
            excursions += outside_limits(Code.OUTSIDE_WATCHED_RANGE, values, watch.range, ~inside, **about)
    return RangeDoubts((), tuple(excursions))


def _check_possible(plan: CompiledPlan, frame: CompiledFrame, near: Mask, raw: Floats) -> RangeDoubts:
    """Reject the frame wherever one of its values is not finite or is physically impossible."""
    possible = frame.possible.holds(raw)
    rejections: list[Doubt] = []
    for row, outlet in enumerate(frame.bound.outlets):
        if (impossible := near & ~possible[row]).any():
            output, finite = plan.stored.outputs[outlet.output], np.isfinite(raw[row])
            about = {"name": output.name, "frame": frame.name}
            rejections.append(Doubt(impossible & ~finite, Code.OUTPUT_NOT_FINITE(**about)))
            rejections += outside_limits(
                Code.OUTPUT_IMPOSSIBLE, raw[row], outlet.limits, impossible & finite, unit=output.symbol, **about
            )
    return RangeDoubts(tuple(rejections))


def _context(
    plan: CompiledPlan, frame: CompiledFrame, observed: Observation, eligibility: Eligibility, deviations: Floats | None
) -> SegmentContext:
    """What a stateful model is told, with the lab results of its outputs in the frame's units."""
    outlets = {plan.stored.outputs[outlet.output].name: outlet for outlet in frame.bound.outlets}
    delivery, lost = observed.lab, ~eligibility.near
    for halt in observed.status.halts:
        if halt.reason.code == Code.INVALID_PERIOD.stored:
            lost = lost | halt.rows

    def converted(result: LabResult) -> OutputResult:
        outlet = outlets[result.name]
        value = None if result.value is None else float(outlet.conversion.inverse()(np.float64(result.value)))
        return OutputResult(result.time, outlet.position, result.reported, value)

    def known_before(sample: int) -> list[OutputResult]:
        results = lab.standing((*delivery.earlier, *(result for row, result in delivery.due if row < sample)))
        return [converted(result) for result in results if result.name in outlets]

    due = [(row, converted(result)) for row, result in delivery.due if result.name in outlets]
    return SegmentContext(observed.segment, observed.running, eligibility.in_range, lost, deviations, due, known_before)


def _farthest_input(
    plan: CompiledPlan, frame: CompiledFrame, observed: Observation, bounds: Bounds, code: Code, rows: Mask
) -> Iterator[Doubt]:
    """For each of `rows`, yield a doubt about the input that is farthest outside `bounds`, in widths of its range."""
    if not len(frame.sources):
        return
    places, values = rows.nonzero()[0], observed.readings.values
    spans = bounds.spans_outside(values.take(places, axis=1).take(frame.sources, axis=0))
    outside = spans.max(axis=0) > 0
    places, farthest = places[outside], spans.argmax(axis=0)[outside]
    for index in np.bincount(farthest).nonzero()[0].tolist():
        source, worst = frame.sources[index], np.zeros(len(rows), bool)
        worst[places[farthest == index]] = True
        about = {"name": plan.variables[source].name, "unit": plan.variables[source].symbol, "frame": frame.name}
        yield from outside_limits(code, values[source], bounds.limits[index], worst, **about)


def _on_every_sample(values: Floats, rows: Rows | None, count: int) -> Floats:
    """Values for `rows` as values for all `count` samples, with NaN on the others."""
    if rows is None:
        return values
    full = np.full((len(values), count), np.nan)
    full[:, rows] = values
    return full
