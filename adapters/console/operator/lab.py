"""Listing, entering and amending a dryer's lab results."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from starlette.datastructures import FormData
from starlette.responses import Response

from dryframe.adapters.console.forms import text_field
from dryframe.adapters.console.plain_words import plain
from dryframe.adapters.console.rendering import stated
from dryframe.adapters.console.routing import ANYONE, Context, RequestContext, page
from dryframe.adapters.http.access import STAFF
from dryframe.engine.inference.lab import standing
from dryframe.engine.live.samples import checked_time
from dryframe.engine.runs.notes import lab_level
from dryframe.engine.times import moment, parse_time
from dryframe.kb.plan.stored import Plan
from dryframe.ontology.refusal import Refused

_NUMBER = re.compile(r"[-+]?(\d{1,15}([.,]\d{0,15})?|[.,]\d{1,15})", re.ASCII)
_LATEST_SHOWN = 6
_PAGE = timedelta(days=7)
_CONFIRMED = "confirmed when questioned"


class LatestResult(NamedTuple):
    """A result that stands, and why the estimate does not use it, if it does not."""

    name: str
    time: datetime
    value: float | None
    unused: str


def latest_results(context: RequestContext, dryer: str) -> list[LatestResult]:
    """List a dryer's latest results, the newest first, without waiting for the database."""
    if not (state := context.live.state(dryer)):
        return []
    results = sorted(standing((*state.lab.recent, *state.lab.pending)), key=lambda result: -result.time)
    return [
        LatestResult(
            result.name, moment(result.time, context.timezone), result.value, context.live.why_unused(dryer, result)
        )
        for result in results[:_LATEST_SHOWN]
    ]


@page("GET /dryers/{dryer}/lab", ANYONE)
async def all_results(context: Context, dryer: str, upto: str = "") -> Response:
    """Show a week of results with their corrections, up to a day, by default that of the latest."""
    plan, latest = context.live.plan(dryer), latest_results(context, dryer)
    day = parse_time(upto) if upto else latest[0].time if latest else context.now()
    if not 1970 < day.year < 9000:
        raise Refused(f"{day.date()} cannot be right: check the year.")
    end = datetime.combine(day.date(), datetime.max.time(), ZoneInfo(plan.timezone))
    start = end - _PAGE + timedelta.resolution
    records = await context.in_thread(context.site.lab_results, dryer, start=start, end=end)
    return context.render(
        "operator/lab.html",
        dryer=dryer,
        records=records[::-1],
        start=start,
        end=end,
        week=_PAGE,
        variables={variable.name: variable for variable in plan.variables},
        can_edit=context.has_role(*STAFF),
    )


@page("POST /dryers/{dryer}/lab", STAFF)
async def enter_lab(context: Context, dryer: str) -> Response:
    """Enter a lab result. An implausible one must be confirmed."""
    form, plan = await context.form(), context.live.plan(dryer)
    time = _sampling_time(context, form)
    texts = {variable.name: text_field(form, f"value:{variable.name}") for variable in plan.variables}
    if not (values := {name: _parse_result(name, text) for name, text in texts.items() if text}):
        raise Refused("Type the result.")
    if question := await _question(context, dryer, form, time, values, amending=False):
        return question
    update = await context.live.lab(dryer, values, time, context.by, reason=_CONFIRMED if "sure" in form else "")
    fate = "is entered" if update.entries else "was already on record"
    return context.done(f"{_described(plan, values, time)} {fate}.{_notes(context, dryer, time, values)}")


@page("POST /dryers/{dryer}/lab/amend", STAFF)
async def amend_lab(context: Context, dryer: str) -> Response:
    """Correct or void a lab result. An implausible value must be confirmed, as for a new result."""
    form = await context.form()
    name, time, reason = text_field(form, "name"), _sampling_time(context, form), text_field(form, "reason")
    values = {} if "void" in form else {name: _parse_result(name, text_field(form, "value"))}
    if values and (question := await _question(context, dryer, form, time, values, amending=True)):
        return question
    if reason and "sure" in form:
        reason = f"{reason} ({_CONFIRMED})"
    update = await context.live.amend_lab(dryer, {name: values.get(name)}, time, context.by, reason)
    if not update.entries:
        raise Refused("That is the value on record: change it, or void the result.")
    if values:
        done = f"{_described(context.live.plan(dryer), values, time)} now stands"
    else:
        done = f"{name} sampled at {time:%Y-%m-%d %H:%M} is voided"
    message = f"{done}. The first entry stays on record.{_notes(context, dryer, time, values)}"
    return context.redirect(message=message) if "listed" in form else context.done(message)


@page("POST /dryers/{dryer}/lab/accept", STAFF)
async def accept_lab_level(context: Context, dryer: str) -> Response:
    """Accept the level to which an output's lab results have jumped."""
    form = await context.form()
    output, reason = text_field(form, "output"), text_field(form, "reason")
    update = await context.live.record(dryer, context.by, lambda run, now: lab_level(run, now, output, reason))
    if not update.entries:
        raise Refused("The lab's level no longer needs accepting.")
    return context.done(f"The lab's level is accepted, and {output} follows it from the next readings.")


async def _question(
    context: RequestContext, dryer: str, form: FormData, time: datetime, values: dict[str, float], *, amending: bool
) -> Response | None:
    """Ask about implausible values, unless the form confirms those very values."""
    entry = repr((time.isoformat(), values))
    if form.get("sure") == entry:
        return None
    questions = await context.in_thread(
        context.site.question_lab, dryer, time, values, None if amending else context.now()
    )
    if not questions:
        return None
    title, label = "Is this right? It is not entered yet.", "It is right: enter it"
    return context.render("operator/question.html", title=title, questions=questions, entry=entry, label=label)


def _described(plan: Plan, values: dict[str, float], time: datetime) -> str:
    results = " and ".join(
        f"{variable.name} {stated(values[variable.name], variable.symbol, 6)}"
        for variable in plan.variables
        if variable.name in values
    )
    return f"The result {results}, sampled at {time:%Y-%m-%d %H:%M},"


def _notes(context: RequestContext, dryer: str, time: datetime, values: dict[str, float]) -> str:
    """Say which of the results just entered the estimate will not use, and why."""
    reasons = context.live.unused_results(dryer, values, time)
    return "".join(f" The estimate does not use this {name}: {plain(why)}." for name, why in reasons.items())


def _parse_result(name: str, text: str) -> float:
    """Parse a number with a decimal point or comma."""
    if not _NUMBER.fullmatch(bare := text.removesuffix("%").strip()):
        raise Refused(f"{name}: “{text[:50]}” is not a number. Write it as 14.2 or 14,2.")
    return float(bare.replace(",", "."))


def _sampling_time(context: RequestContext, form: FormData) -> datetime:
    """Read when a sample was taken. The field `fold` says which is meant of an hour that the clock repeats."""
    if not (text := text_field(form, "time")):
        raise Refused("Give the date and time at which the lab sample was taken.")
    time = parse_time(text, needs_time_of_day=True)
    if not time.tzinfo and (fold := text_field(form, "fold")):
        time = time.replace(tzinfo=ZoneInfo(context.timezone), fold=fold == "second")
    return moment(checked_time(time, context.timezone, context.live.clock.now()), context.timezone)
