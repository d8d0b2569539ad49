"""One output's estimates over a period, worked out again from the journal with all that entered each frame."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dryframe.engine.inference.assessment import Assessment
from dryframe.engine.inference.compiled_plan import CompiledFrame, CompiledPlan
from dryframe.engine.inference.estimation import Estimation, estimate
from dryframe.engine.inference.observation import observe
from dryframe.engine.inference.outcome import RAW, Outcome
from dryframe.engine.inference.segment import segments
from dryframe.engine.inference.state import FrameMemory
from dryframe.engine.runs.run import Engine, merged
from dryframe.engine.runs.store import Store
from dryframe.kb.entries import Floats, Samples
from dryframe.kb.journal.reading import Snapshot
from dryframe.kb.records import Label


class EstimatedSegment(NamedTuple):
    """One segment as the engine estimated it."""

    plan: CompiledPlan
    memories: Mapping[str, FrameMemory]  # of the frames, just before it
    estimation: Estimation
    output: int  # among the plan's

    @property
    def outcome(self) -> Outcome:
        """The output's estimates."""
        return self.estimation.outcomes[self.output]


class Period:
    """Estimated segments in a row. A sample's number counts through all of them."""

    def __init__(self, parts: Sequence[EstimatedSegment]) -> None:
        self.parts = parts
        times = [part.estimation.observed.segment.time for part in parts]
        self.starts: list[int] = np.cumsum([0, *map(len, times)]).tolist()
        self.time = np.concatenate(times)
        self.value = np.concatenate([part.outcome.value for part in parts])
        raw = np.concatenate([part.outcome.numbers[RAW] for part in parts])
        self.raw = np.where(np.isnan(raw), self.value, raw)  # before the lab correction

    def place(self, sample: int) -> tuple[int, int]:
        """The number of a sample's segment, and its row there."""
        part = bisect_right(self.starts, sample) - 1
        return part, sample - self.starts[part]

    def serving(self, sample: int) -> tuple[Assessment, Floats]:
        """The frame that gave a sample's value, and its terms there, in its own units."""
        part, row = self.place(sample)
        outcome = self.parts[part].outcome
        assessed = outcome.assessed[outcome.chosen.item(row)]
        return assessed, assessed.terms[:, row if assessed.rows is None else assessed.rows.searchsorted(row)]

    def inputs(self, frame: CompiledFrame, first: int, last: int) -> Floats:
        """A frame's inputs on the samples `first` to `last`, `[input, sample]` in its own units. NaN where unusable."""
        (first_part, row), last_part, blocks = self.place(first), self.place(last)[0], []
        for plan, _, estimation, _ in self.parts[first_part : last_part + 1]:
            observed = estimation.observed
            values, unknown = observed.readings.values, np.full(len(observed.segment.time), np.nan)
            places = [plan.places.get(term.name) for term in frame.definition.inputs]
            blocks.append(np.array([unknown if place is None else values[place] for place in places]))
        return frame.model.clamp(frame.to_frame(np.hstack(blocks)[:, row : row + last - first + 1]))


def estimated_again(
    store: Store, journal: Snapshot, run: int, after: int, upto: int, label: Label
) -> Iterator[EstimatedSegment]:
    """Run the engine over the entries with `after` < seq <= `upto`. No value depends on advice, so that is left out.

    Yields the segments on which the dryer had the output that `label` names, in that unit.
    """
    engine, _ = Engine.after(store, journal, run, after)
    for entry in merged(stored.entry() for stored in journal.entries(run, after, upto)):
        if not isinstance(entry, Samples):
            engine.advance(entry)
            continue
        plan = engine.plan
        outputs = [
            index
            for index, output in enumerate(plan.stored.outputs)
            if output.name == label.output and output.is_in(label.unit, label.basis)
        ]
        for segment in segments(plan, engine.state, entry.block):
            memories = engine.state.frames
            state, observed = observe(plan, engine.state, segment)
            engine.state, estimation = estimate(plan, state, observed, thorough=False)
            for output in outputs:
                yield EstimatedSegment(plan, memories, estimation, output)
