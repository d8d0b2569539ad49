"""The page behind the one-time link, both at a site without accounts and in a folder without a site."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from dryframe.adapters.console.forms import read_form, text_field
from dryframe.adapters.console.rendering import templates, url
from dryframe.adapters.console.routing import ConsoleState, render, router
from dryframe.adapters.console.sessions import is_from_script
from dryframe.adapters.console.setup.invitation import Invitation
from dryframe.adapters.files.drafting.new_site import create_site_file, empty_site_text, is_free, sites_near
from dryframe.adapters.http.bodies import JsonResponse
from dryframe.engine.knowledge.accounts import SHORTEST_PASSWORD
from dryframe.kb.access.accounts import ROLES
from dryframe.ontology.refusal import Refused

_OUTDATED = "This link is incomplete, or from an earlier start of dryframe. Open the one that it showed last."
_USED = "This link has been used, and works only once. Log in with the name and password that were chosen then."


@router.get("/welcome")
async def welcome(request: Request, key: str = "") -> Response:
    """Show the form for the first account. Opening it does not use the link up."""
    console: ConsoleState = request.app.state.console
    if await asyncio.to_thread(console.site.accounts.listed):
        return render(request, "setup/link_used.html", message=_USED)
    valid = request.app.state.invitation.admits(key)
    return render(request, "setup/welcome.html", **_variables(console.site.store.folder, key if valid else "", False))


@router.post("/welcome")
async def make_first_account(request: Request) -> Response:
    """Make the site's first account, with every role, and log its owner in."""
    console: ConsoleState = request.app.state.console
    invitation: Invitation = request.app.state.invitation
    form = await read_form(request)
    name, password = text_field(form, "name"), str(form.get("password", ""))
    async with invitation.lock:
        if await asyncio.to_thread(console.site.accounts.listed):
            raise Refused(_USED)
        if not invitation.admits(text_field(form, "key")):
            raise Refused(_OUTDATED)
        if password != form.get("again"):
            raise Refused("The password and its repetition differ.")
        accounts = console.site.acting_as(name).accounts
        await asyncio.to_thread(accounts.add, name, ROLES, password, reason="The first account, by the one-time link")
        invitation.used = True
    secret = await console.sessions.log_in(request, name, password)
    return console.sessions.set_cookie(request, JsonResponse({"go": url("/")}), secret)


def routes_without_site(folder: Path, invitation: Invitation, started: asyncio.Event) -> APIRouter:
    """Return the pages of a server whose folder has no site. Nothing is written there until the form is sent.

    `started` is set once the server has seen a site file, and has put the whole console in their place.
    """
    routes = APIRouter()

    @routes.post("/welcome")
    async def begin_site(request: Request) -> Response:
        try:
            if not invitation.admits(text_field(await read_form(request), "key")):
                raise Refused(_OUTDATED)
            with suppress(FileExistsError):  # another tab was first
                if is_free(folder):
                    create_site_file(folder, empty_site_text())
        except Refused as refusal:
            return JsonResponse({"refused": str(refusal)})
        except OSError as error:
            return JsonResponse({"refused": f"dryframe cannot write in {folder.absolute()}: {error.strerror}."})
        await started.wait()
        return RedirectResponse(url("/welcome"), 307)  # the browser sends the form again, now to the console

    @routes.api_route("/{path:path}", methods=["GET", "POST"])
    async def any_page(request: Request, key: str = "") -> Response:
        if is_from_script(request):  # of a page that another server gave
            return JsonResponse({"refused": f"The server was started in {folder.absolute()}, which holds no site."})
        variables = _variables(folder, key if invitation.admits(key) else "", True)
        shared = {"simulated": None, "csrf": "", "request": request, "context": None}
        return HTMLResponse(templates.get_template("setup/welcome.html").render(shared | variables))

    return routes


def _variables(folder: Path, key: str, is_new: bool) -> dict[str, Any]:
    """What the page shows. Without the right key, that is nothing about the server's folders."""
    return {
        "key": key,
        "is_new": is_new,
        "folder": folder.absolute(),
        "near": sites_near(folder) if key and is_new else [],
        "shortest": SHORTEST_PASSWORD,
    }
