"""Starting a batch, with a warning of what that ends, and taking a start back."""

from collections.abc import Iterator
from typing import NamedTuple

from starlette.responses import Response

from dryframe.adapters.console.forms import text_field
from dryframe.adapters.console.operator.condition import DryerCondition, condition
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.http.access import STAFF
from dryframe.engine.inference.state import State
from dryframe.engine.runs import batch_starts
from dryframe.engine.runs.labels import known_material
from dryframe.engine.runs.run import Run
from dryframe.kb.entries import BatchStart, Entry, SampleLabels
from dryframe.kb.plan.stored import material_key


class StartStatus(NamedTuple):
    """The latest start of a batch, and what has become of it."""

    start: BatchStart
    awaits_sample: bool
    can_be_undone: bool


def start_status(state: State | None, now: int) -> StartStatus | None:
    """Describe the latest start of a batch, unless the samples have since named another."""
    if not (state and (start := state.declared)):
        return None
    begun = state.batch == start.batch
    if not begun and (state.time or 0) > start.time:
        return None
    return StartStatus(start, not begun, now - start.time <= batch_starts.UNDO_WITHIN)


@page("POST /dryers/{dryer}/batch", STAFF)
async def start_batch(context: Context, dryer: str) -> Response:
    """Start a batch of a material. If that costs the estimate, it must be confirmed."""
    form, assessed = await context.form(), condition(context.live, dryer)
    name, material = text_field(form, "batch"), text_field(form, "material")
    entry, warnings = repr((name, material)), list[str]()

    def entries(run: Run, now: int) -> list[Entry]:
        starts = batch_starts.start(run, now, name, material)
        if starts and form.get("sure") != entry:
            warnings[:] = _warnings(assessed, name, material, batch_starts.last_labels(run))
        return [] if warnings else starts

    update = await context.live.record(dryer, context.by, entries)
    if warnings:
        title, label = "Is this right? The batch is not started yet.", "It is right: start it"
        return context.render("operator/question.html", title=title, questions=warnings, entry=entry, label=label)
    return context.done(f"Batch {name} {'starts with the next readings' if update.entries else 'was already started'}.")


@page("POST /dryers/{dryer}/batch/undo", STAFF)
async def undo_batch(context: Context, dryer: str) -> Response:
    """Take back the start of the batch that the form names."""
    name = text_field(await context.form(), "batch")
    await context.live.record(dryer, context.by, lambda run, now: batch_starts.undo(run, now, name))
    return context.done(f"The start of {name} is taken back. The batch before it goes on from the next readings.")


def _warnings(assessed: DryerCondition, name: str, material: str, in_samples: SampleLabels) -> Iterator[str]:
    """Say what starting a batch would lose, or why it may not start. `in_samples` is what they name themselves."""
    if in_samples.batch not in (None, name):
        yield f"The readings name their own batch, now {in_samples.batch}. {name} starts only once they name it."
    plan, values = assessed.plan, [value for value in assessed.values if value.estimate.value is not None]
    if plan.runs_batches and values and not any(value.dry for value in values):
        estimate = values[0].estimate
        running = f"Batch {estimate.batch}" if estimate.batch else "A batch"
        reading = f"{estimate.output} {estimate.value:.{values[0].digits}f} {values[0].output.symbol}".strip()
        yield f"{running} is still drying, at {reading}. This ends it, and the estimate starts afresh."
    chosen = known_material(plan, material or None)
    if in_samples.material and material_key(in_samples.material) != material_key(chosen.name):
        yield f"The readings name their own material, {in_samples.material}, which counts in place of {chosen.name}."
    elif not chosen.ranked:
        yield f"No frame applies to {chosen.name}, so there will be no value."
