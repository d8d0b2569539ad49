"""Step 5 of the drum paper: one output's value, quality and reason on each sample, as they are journalled."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from dryframe.engine.inference.assessment import Assessment, why_not_applying, why_not_near
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.evidence import Evidence
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.quality import Judgement, ServedValues
from dryframe.engine.inference.segment import Segment
from dryframe.engine.inference.selection import Choice
from dryframe.engine.models.bounds import any_true
from dryframe.engine.models.doubt import Doubt
from dryframe.kb.entries import Floats, Mask
from dryframe.kb.reasons import Code, Reason, sentence, stored_values, worded
from dryframe.kb.records import BAD, GOOD, NUMBERS, QUALITIES, UNCERTAIN, Estimates, Label

VALUE, RAW, LOW, HIGH, CITED = map(NUMBERS.index, ("value", "raw", "low", "high", "cited"))


class Grade(msgspec.Struct, frozen=True):
    """The frame, quality and reason that some samples share."""

    frame: str | None
    quality: int
    reason: Reason | None = None


class Outcome(msgspec.Struct, frozen=True):
    """One output's estimates on one segment."""

    assessed: Sequence[Assessment]  # as much of the output's ranking as was needed
    chosen: Choice  # into `assessed`
    numbers: Floats  # a row for each of NUMBERS
    grade: NDArray[np.intp]  # into `grades`
    grades: list[Grade]
    served: Sequence[tuple[ServedValues, Judgement]]
    evidence: Mapping[str, Evidence]  # by frame

    @property
    def value(self) -> Floats:
        """The published value on each sample, NaN where there is none."""
        values: Floats = self.numbers[VALUE]
        return values

    @property
    def quality(self) -> NDArray[np.int8]:
        """GOOD, UNCERTAIN or BAD on each sample."""
        return np.array([grade.quality for grade in self.grades], np.int8).take(self.grade)

    def reason(self, row: int) -> str:
        """Why one sample's value is not good, in words."""
        reason = self.grades[self.grade[row]].reason
        return worded(sentence(reason), self.numbers.item(CITED, row)) if reason else ""


def decide(
    plan: CompiledPlan,
    observed: Observation,
    output: int,
    assessed: Sequence[Assessment],
    chosen: Choice,
    served: Sequence[tuple[ServedValues, Judgement]],
    evidence: Mapping[str, Evidence],
) -> Outcome:
    """Put the chosen frames' values together, and give every sample its quality and its first reason."""
    numbers = np.empty((len(NUMBERS), len(chosen)))
    numbers.fill(np.nan)
    outcome = Outcome(assessed, chosen, numbers, np.zeros(len(chosen), np.intp), [], served, evidence)
    if (not served or served[0][0].rows is not None) and any_true(unserved := chosen < 0):
        _grade_unserved(plan, observed, output, outcome, unserved)
    for given, judgement in served:
        for index, values in ((VALUE, given.value), (RAW, given.raw), (LOW, given.low), (HIGH, given.high)):
            if values is not None and given.rows is None:
                numbers[index] = values
            elif values is not None:
                np.copyto(numbers[index], values, where=given.rows)
        _grade_served(outcome, given, judgement.doubts)
    return outcome


def as_estimates(plan: CompiledPlan, segment: Segment, outcomes: Mapping[int, Outcome]) -> Estimates:
    """The outcomes of all of the plan's outputs as rows, in order of time and then of the outputs."""
    spans, labels, ordered = segment.block.spans, [], []
    for index, output in enumerate(plan.stored.outputs):
        ordered.append(outcomes[index])
        words = output.name, output.unit, output.basis, segment.material, segment.batch, spans[0].lot
        for grade in outcomes[index].grades:
            reason = grade.reason
            why = (sentence(reason), reason.code, stored_values(reason)) if reason else ("", None, None)
            labels.append(Label(*words, grade.frame, QUALITIES[grade.quality], *why))
    time, label, numbers = segment.time, ordered[0].grade, ordered[0].numbers
    if len(ordered) > 1:
        offsets = np.cumsum([0, *(len(outcome.grades) for outcome in ordered[:-1])])
        label = (np.stack([outcome.grade for outcome in ordered], axis=1) + offsets).ravel()
        numbers = np.stack([outcome.numbers for outcome in ordered], axis=2).reshape(len(NUMBERS), -1)
        time = time.repeat(len(ordered))
    if len(spans) > 1:  # within a segment they differ only in the lot
        lengths = np.diff([*(span.row for span in spans), len(segment.time)]) * len(ordered)
        pairs, label = np.unique(np.arange(len(spans)).repeat(lengths) * len(labels) + label, return_inverse=True)
        labels = [labels[pair % len(labels)]._replace(lot=spans[pair // len(labels)].lot) for pair in pairs.tolist()]
    return Estimates(time, label, labels, numbers)


def _grade_served(outcome: Outcome, given: ServedValues, doubts: list[Doubt]) -> None:
    assessed, rows = given.assessed, given.rows
    if rows is not None or doubts:
        rows = assessed.eligibility.near if rows is None else rows
        if not any_true(rows := _grade(outcome, rows, assessed.frame.id, UNCERTAIN, doubts)):
            return
        outcome.grade[rows] = len(outcome.grades)
    outcome.grades.append(Grade(assessed.frame.id, GOOD))


def _grade_unserved(plan: CompiledPlan, observed: Observation, output: int, outcome: Outcome, rows: Mask) -> None:
    """Give the reason of the dryer's state if there is one, and else that of the best-ranked frame that applies."""
    segment = observed.segment
    rows = _grade(outcome, rows, None, BAD, observed.status.halts)
    for why in (why_not_near, why_not_applying):
        for assessed in outcome.assessed:
            rows = _grade(outcome, rows, None, BAD, why(plan, assessed, observed, rows))
    if segment.candidates is None:
        last = Code.UNKNOWN_MATERIAL(material=segment.material)
    else:
        last = Code.NO_FRAME(name=plan.stored.outputs[output].name, material=segment.material, dryer=plan.stored.dryer)
    _grade(outcome, rows, None, BAD, [Doubt(rows, last)])


def _grade(outcome: Outcome, rows: Mask, frame: str | None, quality: int, doubts: Iterable[Doubt]) -> Mask:
    """Give each of `rows` the first reason that holds for it, and return those left without one."""
    if not any_true(rows):
        return rows
    for doubt in doubts:
        if len(places := (hit := rows & doubt.rows).nonzero()[0]):
            outcome.grade[places] = len(outcome.grades)
            outcome.grades.append(Grade(frame, quality, doubt.reason))
            if doubt.cited is not None:
                outcome.numbers[CITED][places] = doubt.cited[places]
            if not any_true(rows := rows ^ hit):
                break
    return rows
