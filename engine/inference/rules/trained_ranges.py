"""Finding the readings that are outside what the frames were trained on: the drum paper's message to the user.

A reading counts if it is outside the range of the frame that gives the value, or of every frame that was tried and
takes it. So a fallback that serves on a cold day is reported, while frames that share out a range between them are not.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dryframe.engine.inference.assessment import Assessment
from dryframe.engine.inference.compiled_plan import CompiledFrame
from dryframe.engine.inference.evidence import Evidence
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.outcome import Grade, Outcome
from dryframe.kb.entries import Mask
from dryframe.kb.records import GOOD
from dryframe.kb.schema.forms import Pair


class RangeViolation(NamedTuple):
    """The samples on which one reading is outside one frame's trained range."""

    source: int
    rows: Mask
    frame: str
    range: Pair
    unserved: Mask  # where the output has no value


def range_violations(observed: Observation, outcome: Outcome) -> list[RangeViolation]:
    """Return the violations that count, among the frames that were tried for one output."""
    if not outcome.assessed or outcome.grades == [Grade(outcome.assessed[0].frame.id, GOOD)]:
        return []
    chosen, values = outcome.chosen, observed.readings.values
    if not any(assessed.frame.any_outside(values) for assessed in outcome.assessed):
        return []
    unserved = chosen < 0 if observed.status.active is None else (chosen < 0) & observed.status.active
    unjudged = unserved  # without a value, the best-ranked frame that applies stands in for the serving one
    covered = np.zeros(values.shape, bool)
    suspects = []
    for rank, assessed in enumerate(outcome.assessed):
        tried = unserved | (chosen >= rank)
        if assessed.eligibility.applies is not None:
            tried &= assessed.eligibility.applies
        if not tried.any():
            continue
        judged, unjudged = (chosen == rank) | (unjudged & tried), unjudged & ~tried
        inside = assessed.frame.range.holds(values.take(assessed.frame.sources, axis=0))
        trusted = _trusted(assessed, outcome.evidence[assessed.frame.id])
        inside |= trusted[: len(inside)] & ~np.isnan(values[assessed.frame.sources])
        covered[assessed.frame.sources] |= inside & tried
        for source, limits, holds in _not_always_inside(assessed.frame, inside, trusted, observed):
            rows = tried & ~holds & (values[source] == values[source])
            suspects.append((RangeViolation(source, rows, assessed.frame.name, limits, unserved), judged))
    counted = (
        violation._replace(rows=violation.rows & (judged | ~covered[violation.source]))
        for violation, judged in suspects
    )
    return [violation for violation in counted if violation.rows.any()]


def _trusted(assessed: Assessment, evidence: Evidence) -> Mask:
    """[ranged quantity, sample]: where a corrected frame is trusted, whatever its trained ranges say."""
    frame = assessed.frame
    if evidence.beyond is not None:
        return ~evidence.beyond
    return np.zeros((len(frame.sources) + len(frame.watches), 1), bool)


def _not_always_inside(
    frame: CompiledFrame, inside: Mask, trusted: Mask, observed: Observation
) -> Iterator[tuple[int, Pair, Mask]]:
    for index in np.flatnonzero(~inside.all(axis=1)).tolist():
        yield frame.bound.inputs[index].source, frame.bound.inputs[index].range, inside[index]
    for row, (watch, bounds) in enumerate(frame.watches, len(trusted) - len(frame.watches)):
        yield watch.source, watch.range, bounds.holds(observed.readings.values[watch.source])[0] | trusted[row]
