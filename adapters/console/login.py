"""Logging in and out, and a person's own account page."""

import asyncio

from fastapi import Request
from starlette.responses import Response

from dryframe.adapters.console.forms import (
    read_form,
)
from dryframe.adapters.console.rendering import ROOT, url
from dryframe.adapters.console.routing import ANYONE, ConsoleState, Context, page, render, router
from dryframe.adapters.http.bodies import JsonResponse
from dryframe.engine.knowledge.accounts import SHORTEST_PASSWORD
from dryframe.ontology.refusal import Refused


@router.get("/login")
async def login_page(request: Request, to: str = "") -> Response:
    """Show the login form. `to` is the page to go to afterwards."""
    console: ConsoleState = request.app.state.console
    return render(request, "login.html", to=to, nobody=not await asyncio.to_thread(console.site.accounts.listed))


@router.post("/login")
async def log_in(request: Request) -> Response:
    """Check a name and password, and set the login cookie."""
    sessions = request.app.state.console.sessions
    sessions.check_csrf(request)
    form = await read_form(request)
    name, password, to = (str(form.get(key, "")) for key in ("name", "password", "to"))
    secret = await sessions.log_in(request, name, password)
    response: Response = sessions.set_cookie(
        request, JsonResponse({"go": to if to.startswith(f"{ROOT}/") else url("/")}), secret
    )
    return response


@page("POST /logout", ANYONE)
async def log_out(context: Context) -> Response:
    """End this login."""
    return await context.console.sessions.log_out(
        context.request, context.redirect(url("/login"), "You are logged out.")
    )


@page("GET /", ANYONE)
async def home(context: Context) -> Response:
    """Go to the first page that the person may see or, at a site without dryers, take an engineer to the set-up."""
    if not context.live.dryers and context.has_role("engineer"):
        return context.redirect(url("/setup"))
    return context.redirect(next((link.path for link in context.nav_links()), url("/account")))


@page("GET /account", ANYONE)
async def account(context: Context) -> Response:
    """Show the person's roles, and the form that changes their password."""
    return context.render("account.html", shortest=SHORTEST_PASSWORD)


@page("POST /account", ANYONE)
async def change_password(context: Context) -> Response:
    """Change the person's password, which ends their other logins."""
    form, sessions = await context.form(), context.console.sessions
    old, new, repeated = (str(form.get(key, "")) for key in ("old", "new", "again"))
    if new != repeated:
        raise Refused("The new password and its repetition differ.")
    await sessions.log_in(context.request, context.by, old)
    await context.in_thread(context.site.accounts.set_password, context.by, new)
    response = context.redirect(message="Your password is changed, and you are logged out everywhere else.")
    return sessions.set_cookie(context.request, response, await sessions.log_in(context.request, context.by, new))
