"""What would have changed, had a candidate been active: its estimates beside those that were journalled."""

from collections import Counter

import msgspec
import numpy as np

from dryframe.engine.analysis.evaluation.comparison import PairedResults
from dryframe.engine.analysis.evaluation.judgement import differ_significantly, with_unit
from dryframe.engine.analysis.evaluation.scores import Scores, rms, scores
from dryframe.engine.analysis.evaluation.series import Series
from dryframe.kb.plan.stored import VariablePlan
from dryframe.kb.records import GOOD, QUALITIES

_ROUNDING = 1e-9  # relative: a smaller difference is none
_CLEARLY_LOWER = 0.95  # of the RMSE
_MORE_GOOD = 0.1  # of the samples


class Reassignment(msgspec.Struct, frozen=True):
    """Samples that would have had another frame or quality."""

    was_frame: str | None
    was_quality: str
    frame: str | None
    quality: str
    samples: int


class JournalChanges(msgspec.Struct, frozen=True, kw_only=True):
    """How one output's estimates would differ from the journalled ones."""

    output: str
    symbol: str
    findings: list[str]
    samples: int
    changed: int  # values that differ
    gained: int  # values where there was none
    lost: int
    typical: float | None  # the root mean square change, of the values that differ
    largest: float | None
    moves: list[Reassignment]
    was: Scores | None  # against the lab results for which both have a value
    would_be: Scores | None
    worse: bool
    better: bool  # its RMSE is clearly lower or, being no higher, a tenth more of the samples are good


def changes(
    output: VariablePlan, old: Series, new: Series, old_paired: PairedResults, new_paired: PairedResults
) -> JournalChanges:
    """Compare two series of the same samples, which have been paired with the same lab results."""
    differences = new.value - old.value
    differences = differences[np.abs(differences) > _ROUNDING * (1 + np.abs(old.value))]
    gained = int((np.isnan(old.value) & np.isfinite(new.value)).sum())
    lost = int((np.isfinite(old.value) & np.isnan(new.value)).sum())
    counts = f"{len(differences):,} differ in value, {gained:,} gain one and {lost:,} lose one"
    findings = [f"Of {len(old.time):,} estimates, {counts}."]
    if len(differences):
        typical, largest = (with_unit(size, output.symbol) for size in (rms(differences), np.abs(differences).max()))
        findings[0] += f" They differ by {typical} (RMS), and at most by {largest}."

    both = np.isfinite(old_paired.estimates.value + new_paired.estimates.value)
    lab, before, after = new_paired.lab[both], old_paired.estimates.at(both), new_paired.estimates.at(both)
    was, would_be = (scores(lab, series.value, series.low, series.high) for series in (before, after))
    significant = differ_significantly(after.value - lab, before.value - lab)
    worse = bool(was and would_be and would_be.rmse > was.rmse * (1 + _ROUNDING))
    closer = bool(was and would_be and significant and would_be.rmse <= _CLEARLY_LOWER * was.rmse)
    more_good = int((new.quality == GOOD).sum() - (old.quality == GOOD).sum()) > _MORE_GOOD * len(old.time)
    if was and would_be and len(differences):
        doubt = "" if significant else ", which could be chance"
        findings.append(
            f"Against {was.count:,} lab results, the RMSE goes from {with_unit(was.rmse, output.symbol)} to "
            f"{with_unit(would_be.rmse, output.symbol)}{doubt}."
        )
    return JournalChanges(
        output=output.name,
        symbol=output.symbol,
        findings=findings,
        samples=len(old.time),
        changed=len(differences),
        gained=gained,
        lost=lost,
        typical=rms(differences) if len(differences) else None,
        largest=float(differences[np.abs(differences).argmax()]) if len(differences) else None,
        moves=_reassignments(old, new),
        was=was,
        would_be=would_be,
        worse=worse,
        better=closer or (more_good and not worse),
    )


def _reassignments(old: Series, new: Series) -> list[Reassignment]:
    """The commonest come first."""
    rows, qualities = (old.frame != new.frame) | (old.quality != new.quality), np.array(QUALITIES, object)
    columns = old.frame[rows], qualities[old.quality[rows]], new.frame[rows], qualities[new.quality[rows]]
    return [Reassignment(*key, samples) for key, samples in Counter(zip(*columns, strict=True)).most_common()]
