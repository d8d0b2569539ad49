"""The console as an application below /console: its pages, static files, security headers and error handler."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dryframe.adapters.console import routing
from dryframe.adapters.console.jobs import Jobs
from dryframe.adapters.console.plain_words import plain
from dryframe.adapters.console.rendering import FOLDER, ROOT, SECTIONS, url
from dryframe.adapters.console.sessions import LoginSessions, is_from_script
from dryframe.adapters.console.setup.invitation import Invitation
from dryframe.adapters.console.setup.welcome import routes_without_site
from dryframe.adapters.http.bodies import JsonResponse
from dryframe.adapters.http.errors import HANDLED_ERRORS, error_response, is_unknown_route, status_and_message
from dryframe.engine import Site
from dryframe.engine.live.service import Live
from dryframe.ontology.refusal import Refused

_SECURITY_HEADERS = {
    # Charts and gauges have inline styles.
    "content-security-policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
_ERROR_TITLES = {403: "Not allowed", 404: "Not found", 422: "That cannot be shown", 503: "Not available now"}

for _module in walk_packages([str(FOLDER)], f"{__package__}."):
    if _module.name != __name__:
        import_module(_module.name)


@asynccontextmanager
async def mounted(server: FastAPI, site: Site, live: Live, invitation: Invitation) -> AsyncIterator[FastAPI]:
    """Mount the console on `server`, and stop its jobs at the end of the block."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    console = app.state.console = routing.ConsoleState(site, live, LoginSessions(site.accounts), Jobs())
    app.state.invitation, app.state.typed_readings = invitation, {}
    app.include_router(routing.router)
    for error_type in HANDLED_ERRORS:
        app.add_exception_handler(error_type, _handle_error)
    _mount(server, app)
    try:
        yield app
    finally:
        await console.jobs.close()


def without_site(folder: Path, invitation: Invitation, started: asyncio.Event) -> ASGIApp:
    """Return what a server runs until its folder has a site: the welcome page, and 503 for the API."""
    server, app = FastAPI(openapi_url=None), FastAPI(openapi_url=None, redirect_slashes=False)
    _mount(server, app)
    app.include_router(routes_without_site(folder, invitation, started))
    server.mount("/", error_response(HTTPException(503, "The server was started in a folder that holds no site.")))
    return server


def _mount(server: FastAPI, app: FastAPI) -> None:
    """Give `app` the static files, and put it below /console."""
    for section in SECTIONS:
        if (section / "static").is_dir():
            app.mount(f"/static/{section.name}", StaticFiles(directory=section / "static"))
    app.mount("/static", StaticFiles(directory=FOLDER / "static"))
    for path in ("/", ROOT):
        server.add_route(path, lambda _: RedirectResponse(url("/"), 303), include_in_schema=False)
    server.mount(ROOT, _with_security_headers(app))


def _with_security_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers.setdefault("cache-control", "no-cache" if "etag" in headers else "no-store")
                if scope["path"].endswith(".js"):  # Windows' registry may call it plain text
                    headers["content-type"] = "text/javascript; charset=utf-8"
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped


async def _handle_error(request: Request, error: Exception) -> Response:
    """Answer an error with a page, with the login page, or with JSON for the console's script.

    The script gets status 200, since a refusal is a form's ordinary answer and no failure of the page.
    """
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = Refused(f"The address is incomplete or mistyped, in the part called “{first['loc'][-1]}”.")
    elif isinstance(error, HTTPException) and is_unknown_route(error):
        error.detail = "The console has no such page."
    status, message = status_and_message(error)
    message = plain(message)
    if is_from_script(request):
        return JsonResponse({"refused": message, "status": status})
    if status == 401:
        wanted = f"{request.scope['raw_path'].decode('latin-1')}?{request.url.query}".removesuffix("?")
        return RedirectResponse(url("/login", to=wanted if request.method == "GET" and wanted != url("/") else ""), 303)
    context, title = getattr(request.state, "context", None), _ERROR_TITLES.get(status, "Something went wrong")
    return routing.render(request, "error.html", status=status, context=context, title=title, message=message)
