"""Acknowledging and shelving advisories."""

from starlette.responses import Response

from dryframe.adapters.console.forms import text_field
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.console.rule_words import advisory_title
from dryframe.adapters.http.access import STAFF
from dryframe.engine.runs.advisories import acknowledge_entries, shelve_entries
from dryframe.ontology.refusal import Refused


@page("POST /dryers/{dryer}/acknowledge", STAFF)
async def acknowledge(context: Context, dryer: str) -> Response:
    """Acknowledge the advisories that the form names, so that none is acknowledged unseen."""
    if not (keys := [str(key) for key in (await context.form()).getlist("key")]):
        raise Refused("Choose an advisory to acknowledge.")
    await context.live.record(
        dryer,
        context.by,
        lambda run, now: acknowledge_entries(run.engine.state.rules.open_advisories, keys, now, context.by, ""),
    )
    return context.done("Acknowledged." if len(keys) == 1 else f"{len(keys)} advisories are acknowledged.")


@page("POST /dryers/{dryer}/shelve", STAFF)
async def shelve(context: Context, dryer: str) -> Response:
    """Shelve an advisory or, without a length, unshelve it."""
    form = await context.form()
    key, length, reason = text_field(form, "key"), text_field(form, "length") or None, text_field(form, "reason")
    await context.live.record(
        dryer,
        context.by,
        lambda run, now: shelve_entries(run.engine.state.rules.open_advisories, key, length, now, context.by, reason),
    )
    return context.done(f"“{advisory_title(key)}” is {f'shelved for {length}' if length else 'no longer shelved'}.")
