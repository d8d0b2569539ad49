"""Sharing out the change of one frame's own output between two samples, among time and its inputs.

Time passes first, with every input held as it was. The inputs then take their real course one after another, and each
is given the change that it makes. That is done in their order and in its reverse, and the two are averaged. The shares
add up whatever the model, and are the Shapley values where inputs interact no more than in pairs.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dryframe.engine.audit.movement.period import EstimatedSegment, Period
from dryframe.engine.inference import chaining
from dryframe.engine.inference.assessment import assess
from dryframe.engine.inference.compiled_plan import CompiledFrame
from dryframe.engine.models.features.computed import BATCH_AGE
from dryframe.kb.entries import Floats
from dryframe.kb.schema.forms import microseconds
from dryframe.kb.schema.formula import parse
from dryframe.kb.schema.frame import Frame

_LAGS_REMEMBERED = 5  # time constants, after which under 1 % of a lag's past is left

Released = frozenset[int]  # the inputs that take their real course


class Dependence(NamedTuple):
    """What one of a frame's terms follows from."""

    inputs: frozenset[int]
    timed: bool = False  # it moves with the batch's age, even while its inputs stand still
    memory: int = 0  # µs for which its inputs' past still shows in it

    @property
    def is_mixed(self) -> bool:
        """Whether a change of it can have more than one cause."""
        return len(self.inputs) + self.timed > 1


class Shares(NamedTuple):
    """The parts of a change, in the site's unit."""

    time: float
    inputs: Floats  # in the frame's order
    lab: float  # what a recurrent frame made of new results


def dependences(frame: Frame) -> list[Dependence]:
    """What each input and each computed input follows from."""
    known = {BATCH_AGE: Dependence(frozenset(), True)}
    known |= {term.name: Dependence(frozenset([place])) for place, term in enumerate(frame.inputs)}
    for term in frame.computed:
        sources = [known[name] for name in parse(term.formula).names]
        lag, delay, difference = (microseconds(length or "0s") for length in (term.lag, term.delay, term.difference))
        known[term.name] = Dependence(
            frozenset().union(*(source.inputs for source in sources)),
            term.integral or any(source.timed for source in sources),
            max((source.memory for source in sources), default=0) + _LAGS_REMEMBERED * lag + delay + difference,
        )
    return [known[term.name] for term in frame.terms()[: len(frame.inputs) + len(frame.computed)]]


def warm_up(terms: list[Dependence]) -> int:
    """How much of the readings before the first sample is needed to share out these terms, in µs."""
    return max((term.memory for term in terms if term.is_mixed), default=0)


def share_out(period: Period, first: int, last: int, terms: list[Dependence]) -> Shares:
    """Share out the change in a frame's output before its lab correction. It must serve on both samples."""
    frame = period.serving(first)[0].frame
    start, end, count = period.raw.item(first), period.raw.item(last), len(frame.sources)
    if frame.model.stateful:
        value = cache(_recurrent_value(period, first, last))
        without_lab = value(frozenset(range(count))) if _has_new_results(period, first, last) else end
    else:
        value, without_lab = cache(_static_value(period, first, last, terms)), end
    timed = frame.model.stateful or any(term.timed for term in terms)
    aged = (value(frozenset()) if count else without_lab) if timed else start
    aged, without_lab = np.where(np.isfinite([aged, without_lab]), [aged, without_lab], [start, end]).tolist()
    shares = np.zeros(count)
    for order in (list(range(count)), list(range(count))[::-1]):
        reached = aged
        for done, place in enumerate(order, 1):
            following = without_lab if done == count else value(frozenset(order[:done]))
            if np.isfinite(following):  # a mixture that the model cannot take leaves its change to the next input
                shares[place] += (following - reached) / 2
                reached = following
    return Shares(aged - start, shares, end - without_lab)


def _static_value(period: Period, first: int, last: int, terms: list[Dependence]) -> Callable[[Released], float]:
    """The output at `last`, had only some inputs moved. A lag of one input is as it really was at either sample."""
    (_, before), (assessed, after) = period.serving(first), period.serving(last)
    frame, output = assessed.frame, period.parts[period.place(last)[0]].output
    mixed = [row for row, term in enumerate(terms) if term.is_mixed]
    in_mixed = frozenset().union(*(terms[row].inputs for row in mixed))
    change = cache(_change_of_terms(period, frame, first, last, warm_up(terms)))

    def value(released: Released) -> float:
        moved = np.where([term.inputs <= released for term in terms], after, before)
        for row in mixed:
            if not terms[row].inputs <= released and (terms[row].timed or terms[row].inputs & released):
                moved[row] += change(released & in_mixed)[row - len(frame.sources)]
        return frame.to_site(frame.model.outputs(moved[:, None])[frame.positions]).item(frame.outlets[output])

    return value


def _change_of_terms(
    period: Period, frame: CompiledFrame, first: int, last: int, memory: int
) -> Callable[[Released], Floats]:
    """The change in each computed input from `first` to `last`, had the other inputs always been as at `first`."""

    def change(released: Released) -> Floats:
        assert frame.model.computer
        batch_start = period.parts[period.place(first)[0]].estimation.observed.segment.batch_start
        begin = min(int(period.time.searchsorted(max(period.time.item(first) - memory, batch_start))), first)
        inputs, ends = period.inputs(frame, begin, last), np.array([first - begin, last - begin])
        held = [place for place in range(len(inputs)) if place not in released]
        inputs[held] = inputs[held, first - begin, None]
        time = period.time[begin : last + 1]
        _, computed = frame.model.computer.advance(None, time, inputs, batch_start, True, True, ends)
        return np.nan_to_num(computed[:, 1] - computed[:, 0])

    return change


def _recurrent_value(period: Period, first: int, last: int) -> Callable[[Released], float]:
    """The state at `last`, had only some inputs moved since `first`, and had no further lab result come."""
    serving, before = period.serving(first)

    def value(released: Released) -> float:
        memory, reached = period.parts[period.place(first)[0]].memories.get(serving.frame.id), np.nan
        for (plan, _, estimation, output), own in _segments(period, first, last):
            observed, outcomes = estimation.observed, estimation.outcomes
            frame = next(ran.frame for ran in outcomes[output].assessed if ran.frame.id == serving.frame.id)
            values = observed.readings.values.copy()
            for place, binding in enumerate(frame.bound.inputs):
                if place not in released:
                    values[binding.source, own] = binding.conversion.inverse()(before[place])
            known = replace(observed.lab, due=[due for due in observed.lab.due if due[0] < own.start])
            supposed = replace(observed, readings=replace(observed.readings, values=values), lab=known)
            deviations = chaining.input_deviations(frame, outcomes) if frame.feeders else None
            memory, assessed = assess(plan, frame, memory, supposed, None, deviations)
            reached = assessed.raw.item(frame.outlets[output], own.stop - 1)
        return reached

    return value


def _has_new_results(period: Period, first: int, last: int) -> bool:
    parts = _segments(period, first, last)
    return any(own.start <= row < own.stop for part, own in parts for row, _ in part.estimation.observed.lab.due)


def _segments(period: Period, first: int, last: int) -> Iterator[tuple[EstimatedSegment, slice]]:
    """The segments from that of `first` to that of `last`, each with its rows after `first` and up to `last`."""
    for number in range(period.place(first)[0], period.place(last)[0] + 1):
        start, stop = period.starts[number : number + 2]
        yield period.parts[number], slice(max(first + 1 - start, 0), min(last + 1, stop) - start)
