"""Listing, acknowledging and shelving advisories."""

from collections.abc import Callable

from starlette.responses import Response

from dryframe.adapters.http.access import ANYONE, PLANT, STAFF
from dryframe.adapters.http.bodies import JsonResponse
from dryframe.adapters.http.routing import Context, route
from dryframe.engine.live.faults import Standby
from dryframe.engine.runs.advisories import AdvisoryChange, AdvisoryView, acknowledge_entries, shelve_entries
from dryframe.kb.advisory import Advisory
from dryframe.kb.entries import Entry
from dryframe.kb.schema.forms import Duration, Form, Text


class ReasonBody(Form, frozen=True, kw_only=True):
    """The reason for an action, which the journal keeps."""

    reason: Text = ""


class ShelveBody(Form, frozen=True, kw_only=True):
    """How long to shelve an advisory, and why."""

    duration: Duration
    reason: Text


@route("GET /v1/dryers/{dryer}/advisories", ANYONE, gives=list[AdvisoryView])
async def list_advisories(context: Context, dryer: str) -> Response:
    """List the advisories that are not over, the most urgent first."""
    if (current := context.live.current(dryer)).status == "standby":  # an empty list would say that all is well
        raise Standby(f"{dryer} is not served here: {current.estimates[0].reason}.")
    return JsonResponse(current.advisories)


@route("POST /v1/dryers/{dryer}/advisories/{key}/acknowledge", PLANT, ReasonBody, list[AdvisoryChange])
async def acknowledge_advisory(context: Context, dryer: str, key: str) -> Response:
    """Record that someone has seen the advisory."""
    body = await context.body(ReasonBody)
    return await _record_change(
        context, dryer, lambda advisories, now: acknowledge_entries(advisories, [key], now, context.by, body.reason)
    )


@route("POST /v1/dryers/{dryer}/advisories/{key}/shelve", STAFF, ShelveBody, list[AdvisoryChange])
async def shelve_advisory(context: Context, dryer: str, key: str) -> Response:
    """Silence the advisory for a duration such as `2h`."""
    body = await context.body(ShelveBody)
    return await _record_change(
        context,
        dryer,
        lambda advisories, now: shelve_entries(advisories, key, body.duration, now, context.by, body.reason),
    )


@route("POST /v1/dryers/{dryer}/advisories/{key}/unshelve", STAFF, ReasonBody, list[AdvisoryChange])
async def unshelve_advisory(context: Context, dryer: str, key: str) -> Response:
    """End the advisory's shelving early."""
    body = await context.body(ReasonBody)
    return await _record_change(
        context, dryer, lambda advisories, now: shelve_entries(advisories, key, None, now, context.by, body.reason)
    )


async def _record_change(
    context: Context, dryer: str, entries: Callable[[dict[str, Advisory], int], list[Entry]]
) -> Response:
    update = await context.live.record(
        dryer, context.by, lambda run, now: entries(run.engine.state.rules.open_advisories, now)
    )
    return JsonResponse(update.changes)
