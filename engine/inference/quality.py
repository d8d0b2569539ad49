"""The one place that decides whether a value is `good`.

A PLC acts on `good` and discards the rest. So a value is good only if every one of CONDITIONS holds, and is otherwise
`uncertain`, for the first reason that `judge` finds. The conditions about lab results concern only a frame with a
lab correction.
"""

from collections.abc import Iterator, Mapping
from itertools import chain

import msgspec
import numpy as np

from dryframe.engine.inference.assessment import Assessment, why_not_in_range
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.correction.memory import CorrectionState
from dryframe.engine.inference.correction.results import Period, periods
from dryframe.engine.inference.evidence import Evidence
from dryframe.engine.inference.observation import Observation
from dryframe.engine.models.bounds import any_true
from dryframe.engine.models.doubt import Doubt
from dryframe.engine.models.interface import Z90
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.plan.stored import Plan
from dryframe.kb.reasons import Code, Reason
from dryframe.kb.schema.forms import duration, microseconds

CONDITIONS: dict[str, tuple[Code, ...]] = {  # each with the reasons that say that it does not hold
    "in range": (
        Code.OUTSIDE_TRAINED_RANGE,
        Code.OUTSIDE_LEARNT_RANGE,
        Code.OUTSIDE_WATCHED_RANGE,
        Code.BATCH_TOO_LONG,
    ),
    "inputs good": (Code.INPUT_UNCERTAIN,),
    "on its curve": (Code.RESULT_OFF_CURVE, Code.UNUSUAL_START, Code.INTERRUPTED),
    "readings moving": (Code.READINGS_STILL,),
    "possible": (Code.CORRECTION_IMPOSSIBLE,),
    "known combination": (Code.NOVEL_COMBINATION,),
    "recovered": (Code.RECOVERING,),
    "lab level steady": (Code.LAB_LEVEL_STEP, Code.LAB_LEVEL_EXPLAINED),
    "last result agrees": (Code.SURPRISING_RESULT, Code.RESULT_EXPLAINED, Code.RESULT_DISAGREES),
    "recent result": (Code.NO_RESULT, Code.RESULT_TOO_OLD),
    "sensors confirmed": (Code.SENSOR_REPLACED,),
    "beats the lab": (Code.NO_GAIN,),
    "error as validated": (Code.ERROR_TOO_LARGE,),
    "settled": (Code.MAYBE_SETTLING,),
}
_PRECEDENCE = {code.stored: rank for rank, code in enumerate(code for codes in CONDITIONS.values() for code in codes)}
_SETTLED_BY_A_RESULT = {
    code.stored
    for code in (
        *CONDITIONS["recent result"],
        *(Code.RESULT_DISAGREES, Code.SENSOR_REPLACED, Code.NOVEL_COMBINATION, Code.ERROR_TOO_LARGE),
        *(Code.OUTSIDE_TRAINED_RANGE, Code.OUTSIDE_LEARNT_RANGE, Code.OUTSIDE_WATCHED_RANGE),
    )
}

_RECENT, _RECENT_RESULTS = microseconds("12h"), 6  # a result backs a frame for the longer: this, or usual intervals
_STILL, _STILL_PERIODS = microseconds("15min"), 5  # the longer of these, without any reading changing
_LARGEST_ERROR = 2.5  # times the validated one
_ERROR_WORTH_A_RESULT = 1.5  # likewise
_BETWEEN_REQUESTS = microseconds("30min")  # at least, from a result to asking for the next; or half a usual interval


class ServedValues(msgspec.Struct, frozen=True):
    """What the chosen frame gives for one output. Arrays have one value a sample of the segment."""

    assessed: Assessment
    evidence: Evidence
    rows: Mask | None  # where it serves; None for every sample, with the frame in range on each
    value: Floats
    raw: Floats | None = None  # before the lab correction, if there is one
    low: Floats | None = None
    high: Floats | None = None
    periods: tuple[Period, ...] = ()  # of its lab correction
    expected_error: Floats | None = None  # in validated errors, if the frame states one
    novel: Mask | None = None  # where its combination of inputs is new to it
    impossible: Mask | None = None  # where the correction was cut off at a physical limit


class Judgement(msgspec.Struct, frozen=True):
    """The doubts about served values, and what the rules are told of them."""

    doubts: list[Doubt]  # in order of precedence
    flags: Mapping[str, Mask]  # where each of `rule_terms.DOUBTS` holds


_NO_DOUBT = Judgement([], {})


def judge(
    plan: CompiledPlan, observed: Observation, output: int, served: ServedValues, replaced: Mapping[str, int]
) -> Judgement:
    """Find every condition that does not hold of served values. `replaced` says when each sensor was replaced."""
    assessed, name = served.assessed, plan.stored.outputs[output].name
    doubts = [] if served.rows is None else list(why_not_in_range(plan, assessed, observed, served.rows))
    doubts += assessed.doubts
    doubts += _about_conditions(plan, observed, name, served)
    steps = _steps_of_source(served, output)
    if served.periods or (replaced and not assessed.frame.model.stateful):
        shared = ((_step_reason(state, name), start, end) for start, end, state in steps)
        doubts += _joined(chain(_about_lab(observed, name, served, replaced), shared), len(served.value))
    if served.expected_error is not None and any_true(large := served.expected_error > _LARGEST_ERROR):
        doubts.append(Doubt(large, Code.ERROR_TOO_LARGE(frame=assessed.frame.name)))
    doubts += observed.status.doubts
    if served.periods:
        return Judgement(doubts, _flags(observed, served, doubts, steps))
    return Judgement(doubts, {}) if doubts else _NO_DOUBT


def conditions_of(frame: CompiledFrame) -> list[str]:
    """The names of the conditions that bear on a frame."""
    definition = frame.definition
    corrected, trained = bool(definition.correction), bool(definition.correction and definition.novelty)
    bears = dict.fromkeys(CONDITIONS, corrected) | {
        "in range": True,
        "inputs good": bool(frame.feeders),
        "on its curve": frame.model.stateful,
        "readings moving": trained,
        "known combination": bool(definition.novelty),
        "recovered": corrected or (bool(frame.filter_memory) and not frame.model.stateful),
        "sensors confirmed": not frame.model.stateful,
        "error as validated": corrected and bool(definition.validated_error()),
        "settled": True,
    }
    return [name for name in CONDITIONS if bears[name]]


def expected_error(half_width: Floats, validated: float) -> Floats:
    """The error that intervals stand for, in validated errors."""
    return half_width / (Z90 * validated)


def longest_standstill(plan: Plan) -> int:
    """For how long, in µs, all of a running dryer's readings may stay the same before they are doubted."""
    return max(_STILL, _STILL_PERIODS * plan.period)


def _about_conditions(plan: CompiledPlan, observed: Observation, name: str, served: ServedValues) -> Iterator[Doubt]:
    frame, evidence = served.assessed.frame.name, served.evidence
    if evidence.moved is not None:
        longest = longest_standstill(plan.stored)
        yield Doubt(observed.segment.time - evidence.moved >= longest, Code.READINGS_STILL(duration=duration(longest)))
    if served.impossible is not None:
        yield Doubt(served.impossible, Code.CORRECTION_IMPOSSIBLE(name=name))
    if served.novel is not None:
        yield Doubt(served.novel, Code.NOVEL_COMBINATION(frame=frame))
    if evidence.upset is not None:
        yield Doubt(evidence.upset > 0, Code.RECOVERING(frame=frame))


def _about_lab(
    observed: Observation, name: str, served: ServedValues, replaced: Mapping[str, int]
) -> Iterator[tuple[Reason, int, int]]:
    """Yield what the lab results give cause to doubt, each with its first sample and its end."""
    frame, time = served.assessed.frame, observed.segment.time
    confirmed = [(start, end, state.filters.time) for start, end, state in served.periods]
    for start, end, state in served.periods:
        for reason in _about_results(state, name, frame.name, observed):
            yield reason, start, end
        longest = max(_RECENT, _RECENT_RESULTS * state.interval)
        if state.filters.time is not None and time.item(end - 1) > (expiry := state.filters.time + longest):
            first = max(start, int(time.searchsorted(expiry, "right")))
            yield Code.RESULT_TOO_OLD(name=name, frame=frame.name), first, end
    if replaced and not served.periods:
        standing = periods(observed, name)
        confirmed = [(start, end, max((r.time for r in results), default=None)) for start, end, results in standing]
    for binding in frame.bound.inputs if replaced else ():
        for start, end, latest in confirmed if binding.name in replaced else ():
            if latest is None or latest < replaced[binding.name]:
                first = max(start, int(time.searchsorted(replaced[binding.name])))
                yield Code.SENSOR_REPLACED(name=binding.name, frame=frame.name), first, end


def _about_results(state: CorrectionState, name: str, frame: str, observed: Observation) -> Iterator[Reason]:
    explanation = state.explanation
    if state.step is not None:
        yield _step_reason(state, name)
    elif state.suspect or state.disagrees:
        if explanation:
            yield Code.RESULT_EXPLAINED(name=name, how=explanation)
        else:
            yield Code.SURPRISING_RESULT(name=name) if state.suspect else Code.RESULT_DISAGREES(name=name, frame=frame)
    if state.filters.time is None:
        yield Code.NO_RESULT(frame=frame, material=observed.segment.material)
    if state.drift.no_gain:
        yield Code.NO_GAIN(frame=frame)


def _steps_of_source(served: ServedValues, output: int) -> list[Period]:
    """Where a fallback's main frame doubts the lab's level. The fallback may have caught up too late to see why."""
    if not served.assessed.frame.shared_features:
        return []
    return [period for period in served.evidence.periods[output] if period.state.step is not None]


def _step_reason(state: CorrectionState, name: str) -> Reason:
    explanation = state.explanation
    return Code.LAB_LEVEL_EXPLAINED(name=name, how=explanation) if explanation else Code.LAB_LEVEL_STEP(name=name)


def _joined(spans: Iterator[tuple[Reason, int, int]], count: int) -> list[Doubt]:
    """Join the spans of each reason, in order of precedence: the order of appearance depends on the cut into blocks."""
    rows: dict[Reason, Mask] = {}
    for reason, start, end in spans:
        if reason not in rows:
            rows[reason] = np.zeros(count, bool)
        rows[reason][start:end] = True
    return [Doubt(rows[reason], reason) for reason in sorted(rows, key=lambda key: (_PRECEDENCE[key.code], key))]


def _flags(observed: Observation, served: ServedValues, doubts: list[Doubt], steps: list[Period]) -> dict[str, Mask]:
    """Where each condition that rules can name holds. `steps` are those of a fallback's main frame."""
    segment, flags = observed.segment, dict[str, Mask]()
    wanted = None if served.expected_error is None else served.expected_error > _ERROR_WORTH_A_RESULT
    for doubt in doubts:
        if doubt.reason.code in _SETTLED_BY_A_RESULT:
            wanted = doubt.rows if wanted is None else wanted | doubt.rows
    wanted = wanted.copy() if wanted is not None and any_true(wanted) else None
    for start, end, state in served.periods:
        surprised = state.suspect is not None or (state.disagrees and bool(state.explanation))
        kinds = {
            "surprised": surprised and state.step is None,
            "lab_stepped": state.step is not None,
            "unearned": state.drift.no_gain,
            "drifting": state.drift.drifting,
        }
        for kind, holds in kinds.items():
            if holds:
                flags.setdefault(kind, np.zeros(len(segment.time), bool))[start:end] = True
        if wanted is not None and state.taken:
            soonest = state.taken[-1].reported + max(_BETWEEN_REQUESTS, state.interval // 2)
            wanted[start:end] &= segment.time[start:end] >= soonest
    for start, end, _ in steps:
        flags.setdefault("lab_stepped", np.zeros(len(segment.time), bool))[start:end] = True
    if wanted is not None:
        flags["lab_wanted"] = wanted
    return flags if served.rows is None else {kind: rows & served.rows for kind, rows in flags.items()}
