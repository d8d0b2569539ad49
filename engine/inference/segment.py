"""Cutting a block at each new batch, change of material and long gap, so that later stages meet none of these."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from dryframe.engine.inference.compiled_plan import CompiledPlan, Rankings
from dryframe.engine.inference.state import State
from dryframe.engine.models.interface import Timing
from dryframe.kb.entries import Block, SampleLabels


class Segment(Timing, frozen=True, kw_only=True):
    """Samples of one batch and material with no long gap."""

    block: Block
    material: str
    candidates: Rankings | None  # None for an unknown material


def segments(plan: CompiledPlan, state: State, block: Block) -> list[Segment]:
    """Cut a block into segments. `state` says how the samples before it ended."""
    time, gap, declared = block.time, plan.stored.gap, state.declared
    previous, current, batch_start = state.time, (state.material, state.batch), state.batch_start
    uncut: dict[int, Segment] = {}  # by first row; each still holds the whole block
    for labels in _possible_starts(block, gap):
        start, first = labels.row, time.item(labels.row)
        material, batch = _material_and_batch(plan, state, labels)
        material, candidates = plan.candidates(material)
        previous = time.item(start - 1) if start else previous
        new_batch = (material, batch) != current
        restarted = new_batch or previous is None or first - previous > gap
        current, batch_start = (material, batch), first if new_batch else batch_start
        if restarted or not uncut:
            uncut[start] = Segment(
                block=block,
                time=time,
                material=material,
                batch=batch,
                batch_start=batch_start,
                candidates=candidates,
                new_batch=new_batch,
                restarted=restarted,
                previous=previous,
                declared=declared.time if declared and declared.batch == batch else None,
            )
    if len(uncut) == 1:
        return [*uncut.values()]
    parts = {start: block.cut(start, stop) for start, stop in pairwise([*uncut, len(time)])}
    return [replace(uncut[start], block=part, time=part.time) for start, part in parts.items()]


def _possible_starts(block: Block, gap: int) -> Sequence[SampleLabels]:
    """The rows at which the labels change or a long gap ends, each with its labels."""
    if block.time.item(-1) - block.time.item(0) <= gap:
        return block.spans
    label_rows = [labels.row for labels in block.spans]
    rows = sorted({*label_rows, *(np.flatnonzero(np.diff(block.time) > gap) + 1).tolist()})
    return [replace(block.spans[bisect_right(label_rows, row) - 1], row=row) for row in rows]


def _material_and_batch(plan: CompiledPlan, state: State, labels: SampleLabels) -> tuple[str, str | None]:
    """A sample's own labels come first, then those of a batch that a person started, then the dryer's material."""
    declared = state.declared
    if declared is None or labels.batch not in (None, declared.batch):
        return labels.material or plan.stored.material, labels.batch
    return labels.material or declared.material or plan.stored.material, declared.batch
