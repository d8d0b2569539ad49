"""What the rules see of a segment once it has been estimated."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dryframe.engine.inference import readings
from dryframe.engine.inference.compiled_plan import CompiledPlan
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.outcome import HIGH, LOW, Outcome
from dryframe.engine.inference.rules.trained_ranges import RangeViolation, range_violations
from dryframe.engine.inference.rules.wording import amount
from dryframe.kb.entries import Floats, Mask

Flags = dict[tuple[str, int], Mask]  # by kind and variable; one that is nowhere true may be left out


class RuleContext:
    """The readings, estimates and flags of a part of a segment in which the dryer is stopped throughout, or nowhere."""

    __slots__ = ("_observed", "_outcomes", "_plan", "_rows", "_violations", "flags", "stopped", "time", "values")

    def __init__(
        self,
        plan: CompiledPlan,
        observed: Observation,
        outcomes: Mapping[int, Outcome],
        violations: list[RangeViolation],
        flags: Flags,
    ) -> None:
        self._plan, self._observed, self._outcomes, self._violations = plan, observed, outcomes, violations
        self._rows = slice(0, None)
        self.time, self.values, self.flags, self.stopped = observed.segment.time, observed.readings.values, flags, False

    @staticmethod
    def split(plan: CompiledPlan, observed: Observation, outcomes: Mapping[int, Outcome]) -> "list[RuleContext]":
        """Cut a segment wherever the dryer stops or starts, and return a context for each part."""
        violations: list[RangeViolation] = []
        for outcome in outcomes.values():
            violations += range_violations(observed, outcome)
        whole = plan, observed, outcomes, violations, _flags(plan, observed, outcomes, violations)
        if (stopped := observed.stopped) is None:
            return [RuleContext(*whole)]
        edges = [0, *(np.flatnonzero(stopped[1:] != stopped[:-1]) + 1).tolist(), len(stopped)]
        return [
            RuleContext(*whole)._narrowed(slice(start, stop), stopped.item(start)) for start, stop in pairwise(edges)
        ]

    def interval(self, output: int, end: str) -> Floats:
        """Return the `low` or `high` end of an output's interval at each sample."""
        return self._outcomes[output].numbers[LOW if end == "low" else HIGH, self._rows]

    def quality(self, output: int) -> NDArray[np.int8]:
        """Return an output's quality at each sample, as an index into `QUALITIES`."""
        return self._outcomes[output].quality[self._rows]

    def rank(self, output: int) -> NDArray[np.intp]:
        """Return the rank of the frame that gave each of an output's values."""
        return self._outcomes[output].chosen[self._rows]

    def fault(self, source: int, row: int) -> str:
        """Say why a reading is not usable."""
        words = readings.fault_in_words(self._plan, self._observed.readings, source, row + self._rows.start)
        return words or f"{self._plan.variables[source].name} is usable"

    def range(self, source: int, row: int) -> str:
        """Describe the nearest of the ranges that a reading is outside."""
        value = self.values.item(source, row)
        missed = [
            violation
            for violation in self._violations
            if violation.source == source and violation.rows[row + self._rows.start]
        ]
        if not missed:
            return "unknown"
        _, _, frame, (low, high), _ = min(
            missed, key=lambda violation: max(violation.range[0] - value, value - violation.range[1])
        )
        return f"{amount(low, '')} to {amount(high, self._plan.variables[source].unit_words)} for {frame}"

    def _narrowed(self, rows: slice, stopped: bool) -> "RuleContext":
        self._rows, self.stopped, self.time, self.values = rows, stopped, self.time[rows], self.values[:, rows]
        self.flags = {key: mask[rows] for key, mask in self.flags.items()}
        return self


def _flags(
    plan: CompiledPlan, observed: Observation, outcomes: Mapping[int, Outcome], violations: list[RangeViolation]
) -> Flags:
    """Return where each condition that rules can name holds, for each variable."""
    flags: Flags = {}
    for violation in violations:
        flags["outside", violation.source] = violation.rows | flags.get(("outside", violation.source), False)
        flags["rejected", violation.source] = (violation.rows & violation.unserved) | flags.get(
            ("rejected", violation.source), False
        )
    if observed.readings.faults is not None:
        for source in np.flatnonzero(observed.readings.faults.any(axis=1)).tolist():
            faults = observed.readings.faults[source]
            out_of_service = faults == readings.SensorFault.OUT_OF_SERVICE.value
            flags["out_of_service", source] = out_of_service
            flags["failed", source] = (faults != 0) & ~out_of_service
    for output, outcome in outcomes.items():
        for _, judgement in outcome.served:
            for kind, rows in judgement.flags.items():
                key = kind, len(plan.stored.signals) + output
                flags[key] = rows | flags.get(key, False)
    return flags
