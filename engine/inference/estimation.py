"""Estimating every output on one segment: assess the candidates, select among them, correct, and grade."""

import msgspec
import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference import chaining, evidence, quality, selection
from dryframe.engine.inference.assessment import Assessment, assess
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.correction.results import corrections_in_force
from dryframe.engine.inference.correction.stage import corrected, uncorrected
from dryframe.engine.inference.evidence import NO_EVIDENCE, Evidence
from dryframe.engine.inference.observation import Observation
from dryframe.engine.inference.outcome import Outcome, decide
from dryframe.engine.inference.quality import ServedValues
from dryframe.engine.inference.state import FrameMemory, Selection, State
from dryframe.engine.models.bounds import all_true, any_true
from dryframe.kb.entries import Mask


class Estimation(msgspec.Struct, frozen=True):
    """The estimates of one segment."""

    observed: Observation  # with every output's estimates among its values
    outcomes: dict[int, Outcome]  # by the plan's output


def estimate(plan: CompiledPlan, state: State, observed: Observation, thorough: bool) -> tuple[State, Estimation]:
    """Estimate the outputs, each before any frame that it feeds. `thorough` runs every candidate, as a trace does."""
    candidates = _Candidates(plan, state, observed.segment.restarted, thorough)
    outcomes: dict[int, Outcome] = {}
    serving: dict[str, str] = {}
    for output in plan.stored.order:
        name = plan.stored.outputs[output].name
        assessed = candidates.assess_ranking(observed, output, outcomes)
        chosen, shares = candidates.select(assessed, name, len(observed.segment.time))
        judged = []
        for rank, rows in shares:
            served = candidates.serve(observed, output, outcomes, assessed[rank], rows)
            judged.append((served, quality.judge(plan, observed, output, served, state.sensors.replaced)))
        outcomes[output] = outcome = decide(plan, observed, output, assessed, chosen, judged, candidates.evidence)
        observed = observed.with_estimate(len(plan.stored.signals) + output, outcome.value)
        if (last := chosen.item(-1)) >= 0:
            serving[name] = assessed[last].frame.id
    remembered = Selection(serving=serving, streaks=candidates.streaks)
    return replace(state, frames=candidates.memories, selection=remembered), Estimation(observed, outcomes)


class _Candidates:
    """The candidate frames on one segment. A frame with several outputs is assessed once, and kept here."""

    def __init__(self, plan: CompiledPlan, state: State, restarted: bool, thorough: bool) -> None:
        self._plan, self._thorough = plan, thorough
        self._before = Selection() if restarted else state.selection
        self._assessed: dict[str, Assessment] = {}
        self._established: dict[str, Mask] = {}  # where each has been in range for `switch_after` samples in a row
        self.evidence: dict[str, Evidence] = {}
        self.memories = dict(state.frames)
        self.streaks: dict[str, int] = {}

    def assess_ranking(self, observed: Observation, output: int, outcomes: dict[int, Outcome]) -> list[Assessment]:
        """Go down an output's ranking. A frame need not run where a better one is established."""
        ranking = observed.segment.candidates[output] if observed.segment.candidates else []
        needed, wanted, assessed = observed.status.active, True, []
        for frame in ranking:
            if wanted or frame.remembers or frame.id in self._assessed:
                if frame.id not in self._assessed:
                    everywhere = self._thorough or len(frame.outlets) > 1
                    self._assess(observed, outcomes, frame, observed.status.active if everywhere else needed)
                assessed.append(self._assessed[frame.id])
                if frame is not ranking[-1] and wanted and not self._thorough:
                    needed = ~self._established[frame.id] if needed is None else needed & ~self._established[frame.id]
                    wanted = any_true(needed)
        return assessed

    def select(
        self, assessed: list[Assessment], output: str, count: int
    ) -> tuple[selection.Choice, list[tuple[int, Mask | None]]]:
        """Choose a frame for each of `count` samples. Also gives each chosen frame's rank with its samples."""
        if not assessed:
            return np.full(count, -1, np.intp), []
        previous, holder = self._before.serving.get(output), -1
        for rank, candidate in enumerate(assessed):
            if candidate.frame.id == previous:
                holder = rank
        if holder <= 0 and all_true(assessed[0].eligibility.in_range):  # the usual case needs no choosing
            return np.zeros(count, np.intp), [(0, None)]
        hesitates = self._plan.stored.switch_after > 1
        chosen = selection.choose(
            [candidate.eligibility.in_range for candidate in assessed],
            [candidate.eligibility.near for candidate in assessed],
            [self._established[candidate.frame.id] for candidate in assessed] if hesitates else None,
            holder,
        )
        ranks = np.bincount(chosen + 1)[1:].nonzero()[0].tolist()
        return chosen, [(rank, chosen == rank) for rank in ranks]

    def serve(
        self, observed: Observation, output: int, outcomes: dict[int, Outcome], assessed: Assessment, rows: Mask | None
    ) -> ServedValues:
        """The chosen frame's values on `rows`, with its lab correction if it has one."""
        frame, known = assessed.frame, self.evidence[assessed.frame.id]
        if not frame.definition.correction:
            return uncorrected(assessed, known, output, rows)
        periods = known.periods[output]
        if frame.shared_features:  # a fallback catches up on the results only when it serves
            memory = self.memories.get(frame.id) or FrameMemory()
            self.memories[frame.id], periods = corrections_in_force(
                self._plan, memory, frame, output, known.snapshots, observed, rows
            )
        served = corrected(observed, assessed, known, output, rows, periods)
        if frame.feeders:
            return chaining.widened(
                served, output, observed.readings.values, chaining.input_deviations(frame, outcomes)
            )
        return served

    def _assess(
        self, observed: Observation, outcomes: dict[int, Outcome], frame: CompiledFrame, needed: Mask | None
    ) -> None:
        plan = self._plan
        deviations = chaining.input_deviations(frame, outcomes) if frame.feeders else None
        source = self._assessed[frame.shared_features.source.id] if frame.shared_features else None
        shared = source.computed if source else None
        memory, assessed = assess(plan, frame, self.memories.get(frame.id), observed, needed, deviations, shared)
        if frame.feeders:
            assessed = replace(assessed, doubts=assessed.doubts + chaining.input_doubts(plan, frame, outcomes))
        known = NO_EVIDENCE
        if source:
            assessed, known = evidence.of_sharing(assessed, source, self.evidence[source.frame.id], observed)
        elif frame.definition.correction:
            memory, assessed, known = evidence.of_corrected(plan, memory or FrameMemory(), assessed, observed)
        elif frame.filter_memory and not frame.model.stateful:
            memory, known = evidence.of_uncorrected(memory or FrameMemory(), assessed, observed)
        self.evidence[frame.id] = known
        if memory is not None:
            self.memories[frame.id] = memory
        self._assessed[frame.id], self._established[frame.id] = assessed, assessed.eligibility.in_range
        if (switch_after := plan.stored.switch_after) > 1:
            self._established[frame.id], self.streaks[frame.id] = selection.established(
                assessed.eligibility.in_range, self._before.streaks.get(frame.id, 0), switch_after
            )
