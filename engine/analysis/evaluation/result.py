"""The result of an evaluation: what is reported and recorded, and the estimates behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, TypedDict

import msgspec

from dryframe.engine.analysis.evaluation.changes import JournalChanges, changes
from dryframe.engine.analysis.evaluation.comparison import LearnsFromLab, PairedResults, compare
from dryframe.engine.analysis.evaluation.judgement import Judgement, judge
from dryframe.engine.analysis.evaluation.series import Series
from dryframe.engine.tables import Table
from dryframe.engine.times import moment
from dryframe.kb.entries import LabResult
from dryframe.kb.plan.stored import Plan, VariablePlan
from dryframe.kb.registry.knowledge import Verdict


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """An evaluation, as `dryframe evaluate --json` prints it."""

    dryer: str
    subject: str  # name@version, or words for several frames
    frames: list[str]  # the versions that were judged
    source: str
    start: datetime
    end: datetime
    samples: int
    verdict: Verdict
    in_sample: bool = False  # a frame was trained on some of these results
    outputs: list[Judgement]
    changes: list[JournalChanges] = []  # from the journalled estimates, in a rehearsal or in shadow
    notes: list[str] = []


@dataclass(frozen=True)
class ScoredOutput:
    """One output's estimates, paired with its lab results."""

    output: VariablePlan
    series: Series
    paired: PairedResults
    gap: int  # µs: a longer silence parts the samples
    journalled: Series | None = None  # what was published for the same period

    @staticmethod
    def of(
        plan: Plan,
        output: VariablePlan,
        series: Series,
        lab: Sequence[LabResult],
        period: tuple[int, int],
        learns: LearnsFromLab | None = None,
    ) -> "ScoredOutput":
        """Keep the estimates and lab results within `period`. Journalled estimates need `learns`: see `scored_rows`."""
        start, end = period
        results = [result for result in lab if result.name == output.name and result.time <= end]
        paired = compare(series, results, start, plan.gap, learns)
        return ScoredOutput(output, series.between(start, end), paired, plan.gap)

    def judged(self) -> Judgement:
        """Score the estimates and give the verdict."""
        return judge(self.output, self.series, self.paired)

    def changes_from(self, old: "ScoredOutput") -> JournalChanges:
        """Compare with other estimates of the same samples."""
        return changes(self.output, old.series, self.series, old.paired, self.paired)


class _ResultRow(TypedDict):
    time: datetime
    output: str
    lab: float | None
    value: float | None
    low: float | None
    high: float | None


class EvaluationResult(NamedTuple):
    """An evaluation, with what is needed to draw it."""

    evaluation: Evaluation
    curves: list[ScoredOutput]  # in the order of the evaluation's outputs
    timezone: str

    def results(self) -> Table[dict[str, Any]]:
        """Each lab result beside the estimate that it was compared with."""
        rows = []
        for scored in self.curves:
            paired, estimates = scored.paired, scored.paired.estimates
            numbers = {"lab": paired.lab, "value": estimates.value, "low": estimates.low, "high": estimates.high}
            for row, time in enumerate(paired.time.tolist()):
                known = {name: None if math.isnan(cell := cells.item(row)) else cell for name, cells in numbers.items()}
                rows.append({"time": moment(time, self.timezone), "output": scored.output.name, **known})
        return Table(rows, self.timezone, _ResultRow)
