"""Recording that a sensor is out of service, and that a period's readings mean nothing."""

from typing import cast, get_args

from starlette.responses import Response

from dryframe.adapters.console.forms import text_field
from dryframe.adapters.console.routing import Context, page
from dryframe.adapters.http.access import STAFF
from dryframe.engine.runs import notes
from dryframe.engine.times import parse_time
from dryframe.ontology.refusal import Refused

_ON_RECORD = "This is on record already."


@page("POST /dryers/{dryer}/sensor", STAFF)
async def note_sensor(context: Context, dryer: str) -> Response:
    """Take a sensor out of service, put it back, or note that it was replaced."""
    form = await context.form()
    signal, status, reason = (text_field(form, key) for key in ("signal", "status", "reason"))
    if status not in get_args(notes.SensorStatus):
        raise Refused("Choose what has happened to the sensor.")
    update = await context.live.record(
        dryer, context.by, lambda run, now: notes.sensor(run, now, signal, cast("notes.SensorStatus", status), reason)
    )
    use = "no longer used" if status == "out-of-service" else "used from now on"
    return context.done(
        f"{signal} is {status.replace('-', ' ')}, and its readings are {use}." if update.entries else _ON_RECORD
    )


@page("POST /dryers/{dryer}/invalid", STAFF)
async def mark_invalid(context: Context, dryer: str) -> Response:
    """Mark a period whose readings say nothing about the dryer."""
    form = await context.form()
    start, end, reason = (text_field(form, key) for key in ("start", "end", "reason"))
    if not (start and end and reason):
        raise Refused("Give the period's start and end, and a reason for the record.")
    first, last = (parse_time(text, needs_time_of_day=True) for text in (start, end))
    update = await context.live.record(
        dryer, context.by, lambda run, now: notes.invalid_period(run, now, first, last, reason)
    )
    return context.done(
        "The period is marked invalid. The estimates that were given stay on record." if update.entries else _ON_RECORD
    )
