"""The last step of the set-up: putting the trained frames in service, and getting readings in."""

import asyncio
import ipaddress
import json
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

from starlette.responses import Response

from dryframe.adapters.console.engineer.tasks import training_result
from dryframe.adapters.console.forms import number_field, text_field
from dryframe.adapters.console.rendering import url
from dryframe.adapters.console.routing import Context, RequestContext, page
from dryframe.adapters.console.setup import tasks
from dryframe.adapters.console.setup.steps import seen_materials, seen_ranges, setups
from dryframe.adapters.http.access import ENGINEER
from dryframe.engine import Site
from dryframe.engine.inference.rules.stage import STALE_PERIODS
from dryframe.engine.knowledge.tokens import Token, is_taken
from dryframe.engine.live.samples import Sample
from dryframe.engine.times import moment
from dryframe.engine.training.kept_reports import latest_report
from dryframe.kb.journal.leases import RENEWAL
from dryframe.kb.plan.stored import Plan
from dryframe.ontology.refusal import Refused


class TypedReadings(NamedTuple):
    """When readings were last typed in for a dryer, and by whom."""

    estimate: int  # the id of their last estimate
    by: str


@page("GET /setup/dryers/{dryer}/live", ENGINEER)
async def live_page(context: Context, dryer: str, release: str = "") -> Response:
    """Show what going live would do or, once the dryer has frames in service, how its readings get in."""
    plan = context.live.plan(dryer)
    if not plan.frames:
        candidate = await context.in_worker(tasks.candidate, dryer, release)
        made = await context.in_worker(training_result, "", candidate.release) if candidate else None
        latest = await context.in_thread(latest_report, context.site.store.folder, dryer)
        failed = latest is not None and not latest.report.frames
        return context.render("setup/go_live_page.html", plan=plan, candidate=candidate, made=made, last_failed=failed)
    materials = await context.in_thread(seen_materials, context, plan)
    return context.render(
        "setup/readings.html",
        **_arrival(context, plan),
        **_request(context, plan, materials),
        seen=await context.in_thread(seen_ranges, context, dryer),
        tokens=await context.in_thread(_sending_tokens, context.site),
    )


@page("POST /setup/dryers/{dryer}/live", ENGINEER)
async def go_live(context: Context, dryer: str) -> Response:
    """Activate the release exactly as it was previewed."""
    form, address = await context.form(), url(f"/setup/dryers/{dryer}/live")
    if context.live.plan(dryer).frames:
        return context.redirect(address, f"{dryer} is live already.")
    candidate = await context.in_worker(tasks.candidate, dryer, text_field(form, "release"))
    if candidate is None or candidate.outdated:
        raise Refused("The dryer has been changed since this page was opened: train it again.")
    reason, overrule = text_field(form, "reason"), "overrule" in form
    if overrule and not reason:
        raise Refused("Say why it should go live in spite of the objection: the journal keeps your reason.")
    terms = {"reason": reason or "Going live", "overrule": overrule, "expected": text_field(form, "stamp")}
    await context.in_worker(Site.change, "activate", candidate.release, **terms)
    await context.live.refresh()
    if setup := await context.in_thread(setups(context).of_dryer, dryer):
        await context.in_thread(setups(context).finish, setup.key, context.by)
    return context.redirect(address)


@page("GET /setup/dryers/{dryer}/arrival", ENGINEER)
async def arrival(context: Context, dryer: str) -> Response:
    """Show whether readings are arriving, and the present estimate."""
    return context.render("setup/arrival.html", **_arrival(context, context.live.plan(dryer)))


@page("POST /setup/dryers/{dryer}/readings", ENGINEER)
async def enter_readings(context: Context, dryer: str) -> Response:
    """Journal typed readings as the dryer's present ones, in the person's name."""
    plan, form, live = context.live.plan(dryer), await context.form(), context.live
    if live.current(dryer).status == "fresh" and not _typist(context, dryer):
        raise Refused("The control system is sending readings, and typed ones would be mixed in with them.")
    sensors = [signal.name for signal in plan.signals if not signal.lab]
    signals: dict[str, float | bool | None] = {name: number_field(form, f"signal:{name}", name) for name in sensors}
    if all(value is None for value in signals.values()):
        raise Refused("Type in what the dryer's panel shows now.")
    if not live.owns(dryer):  # the lease of a dryer that was just added comes with the next renewal
        await asyncio.sleep(RENEWAL)
    sample = Sample(signals=signals, material=text_field(form, "material") or None)
    answer = await live.submit(dryer, [sample], context.by)
    context.request.app.state.typed_readings[dryer] = TypedReadings(answer.estimates[-1].id, context.by)
    return context.done("The readings are on record under your name.")


@page("POST /setup/dryers/{dryer}/tokens", ENGINEER)
async def create_token(context: Context, dryer: str) -> Response:
    """Make a token for the control system, and show it this once."""
    plan, tokens = context.live.plan(dryer), await context.in_thread(context.site.tokens)
    names = (f"{dryer[:70]} control system{f' {number}' if number > 1 else ''}" for number in count(1))
    name = next(name for name in names if not is_taken(name, [token.name for token in tokens]))
    secret = await context.in_worker(Site.create_token, name, "ppcs")
    materials = await context.in_thread(seen_materials, context, plan)
    sending = await context.in_thread(_sending_tokens, context.site)
    variables = _request(context, plan, materials) | {"secret": secret, "name": name}
    return context.render("setup/connection.html", plan=plan, tokens=sending, **variables)


@page("POST /setup/tokens/revoke", ENGINEER)
async def revoke_token(context: Context) -> Response:
    """Revoke a token with which readings are sent."""
    name = text_field(await context.form(), "name")
    if name not in (token.name for token in await context.in_thread(_sending_tokens, context.site)):
        raise Refused(f"“{name}” is no longer in force: reload the page.")
    await context.in_thread(context.site.revoke_token, name)
    return context.redirect(message=f"“{name}” is revoked.")


def _sending_tokens(site: Site) -> list[Token]:
    return [token for token in site.tokens() if token.role == "ppcs" and not token.revoked]


def _typist(context: RequestContext, dryer: str) -> str | None:
    """Return who typed in the dryer's latest readings, unless they came another way."""
    typed, latest = context.request.app.state.typed_readings.get(dryer), context.live.latest_values.get(dryer)
    return typed.by if typed and latest and latest.estimates and latest.estimates[-1].id == typed.estimate else None


def _arrival(context: RequestContext, plan: Plan) -> dict[str, object]:
    latest = context.live.latest_values.get(plan.dryer)
    last = latest.committed.last_sample if latest else None
    return {
        "plan": plan,
        "current": context.live.current(plan.dryer),
        "received": moment(last.clock, plan.timezone) if last else None,
        "typist": _typist(context, plan.dryer),
        "lasts": STALE_PERIODS * plan.period,
    }


def _request(context: RequestContext, plan: Plan, materials: list[str]) -> dict[str, object]:
    """The example request. Its readings are null, so that sending it as it stands makes up no value."""
    body: dict[str, object] = {"material": None if materials[1:] else materials[0]} if materials else {}
    body["signals"] = {signal.name: None for signal in plan.signals if not signal.lab}
    request = context.request
    return {
        "address": f"{request.url.scheme}://{request.url.netloc}/v1/dryers/{quote(plan.dryer)}/samples",
        "is_local": ipaddress.ip_address(request.scope["server"][0]).is_loopback,
        "body": json.dumps(body, indent=2, ensure_ascii=False),
        "secret": None,
        "materials": materials,
    }
