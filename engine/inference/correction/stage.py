"""The stage after selection: the chosen frame's corrected values, with their intervals."""

import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference.assessment import Assessment
from dryframe.engine.inference.correction.results import Period
from dryframe.engine.inference.evidence import Evidence
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.quality import ServedValues, expected_error
from dryframe.engine.models.bounds import any_true
from dryframe.kb.entries import Floats, Mask

_SIDES = np.array([[0.0], [-1.0], [1.0]])  # the value, and the ends of its interval
_WIDTHS_AN_UPSET = 0.15  # an upset of size 1 widens the intervals as an input that is so far outside its range


def uncorrected(assessed: Assessment, evidence: Evidence, output: int, rows: Mask | None) -> ServedValues:
    """The values of a frame that has no lab correction, on `rows` (None for every sample)."""
    frame, outlet = assessed.frame, assessed.frame.outlets[output]
    served = ServedValues(assessed, evidence, rows, assessed.raw[outlet])
    if assessed.interval:
        return replace(served, low=assessed.interval[0][outlet], high=assessed.interval[1][outlet])
    if frame.definition.novelty and any_true(novel := frame.corrector.novelty(_terms_on(assessed, rows)) > 1):
        return replace(served, novel=_spread(novel, rows, False))
    return served


def corrected(
    observed: Observation,
    assessed: Assessment,
    evidence: Evidence,
    output: int,
    rows: Mask | None,
    periods: list[Period],
) -> ServedValues:
    """The values of a frame with a lab correction, on `rows` (None for every sample). `periods` must cover those."""
    frame, segment = assessed.frame, observed.segment
    corrector, raw, terms = frame.corrector.of(output), assessed.raw[frame.outlets[output]], _terms_on(assessed, rows)
    where = slice(None) if rows is None else rows.nonzero()[0]
    time, normalised = segment.time[where], corrector.from_site(raw[where])
    novelty = frame.corrector.novelty(terms) if frame.definition.novelty else None
    novelty = novelty if novelty is not None and novelty.max() > 1 else None
    features, excess = frame.corrector.features(terms, normalised), _excess(assessed, evidence, where, novelty)

    parts = []
    for start, end, state in periods:
        part = _among(where, start, end)
        if part.stop > part.start:
            samples = time[part], segment.batch_start, features[:, part], None if excess is None else excess[part]
            parts.append(corrector.tracker.estimate(state, corrector.blended(state), *samples))
    shift, half_width = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    numbers = _SIDES * half_width
    numbers[0] = 0.0
    numbers += normalised + shift
    numbers = corrector.to_site(numbers if corrector.rising else numbers[[0, 2, 1]])

    possible = np.minimum(np.maximum(numbers, corrector.limits[0]), corrector.limits[1])
    impossible = None
    if any_true(cut := possible[0] != numbers[0]):
        impossible = _spread(cut, rows, False)
        np.copyto(possible[0], raw[where], where=np.isnan(possible[0]))  # the filter overflowed
    value, low, high = _spread(possible, rows, np.nan)
    expected = _spread(expected_error(half_width, corrector.validated), rows, 0.0) if corrector.validated else None
    novel = None if novelty is None else _spread(_unconfirmed(assessed, evidence, terms, where, novelty), rows, False)
    return ServedValues(assessed, evidence, rows, value, raw, low, high, tuple(periods), expected, novel, impossible)


def _unconfirmed(
    assessed: Assessment, evidence: Evidence, terms: Floats, where: slice | np.ndarray, novelty: Floats
) -> Mask:
    """The samples served whose combination of inputs is new, and not near those at which lab results agreed."""
    novel = novelty > 1
    for start, end, state in next(iter(evidence.periods.values())):
        part = _among(where, start, end)
        if state.confirmations is not None and len(places := part.start + np.flatnonzero(novel[part])):
            novel[places] = ~assessed.frame.corrector.is_confirmed(terms[:, places], state.confirmations)
    return novel


def _excess(
    assessed: Assessment, evidence: Evidence, where: slice | np.ndarray, novelty: Floats | None
) -> Floats | None:
    """How far each sample served is from what the frame was trained on, in widths of a range; None if none is."""
    if novelty is None and evidence.upset is None and evidence.ranged is None:
        return None
    excess = assessed.frame.corrector.excess(None if evidence.ranged is None else evidence.ranged[:, where], novelty)
    return excess if evidence.upset is None else np.maximum(excess, _WIDTHS_AN_UPSET * evidence.upset[where])


def _terms_on(assessed: Assessment, rows: Mask | None) -> Floats:
    if rows is None or np.count_nonzero(rows) == assessed.terms.shape[1]:
        return assessed.terms
    return assessed.terms[:, rows if assessed.rows is None else rows[assessed.rows]]


def _among(where: slice | np.ndarray, start: int, end: int) -> slice:
    """The places among the samples served of those from `start` up to `end`."""
    return slice(start, end) if isinstance(where, slice) else slice(*where.searchsorted((start, end)).tolist())


def _spread(values: np.ndarray, rows: Mask | None, elsewhere: float) -> np.ndarray:
    """Values for the samples served as values for every sample."""
    if rows is None:
        return values
    full = np.full((*values.shape[:-1], len(rows)), elsewhere, values.dtype)
    full[..., rows] = values
    return full
