"""All that `dryframe serve` runs: the live service, and each protocol on top of it."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from dryframe.adapters.console.app import mounted, without_site
from dryframe.adapters.console.setup.invitation import Invitation
from dryframe.adapters.event_loop import run_server
from dryframe.adapters.files.drafting.new_site import is_free, site_file_gone, sites_near
from dryframe.adapters.http.app import create_app
from dryframe.adapters.http.listener import HttpListener, ListenAddress
from dryframe.adapters.http.routing import root_router
from dryframe.adapters.mqtt.service import MQTT
from dryframe.adapters.notifications import NOTIFICATIONS
from dryframe.adapters.plc.service import connected
from dryframe.adapters.sources.following import SOURCES
from dryframe.engine import Site
from dryframe.engine.live.clock import Clock
from dryframe.engine.live.service import Live
from dryframe.kb.journal.faults import Damaged, Unavailable
from dryframe.kb.schema.settings import site_stamp

_RESTORE_ADVICE = " Stop the server, and run `dryframe restore` with a backup."
_CONNECTORS = (SOURCES, MQTT, NOTIFICATIONS)
_RETRY_INTERVAL = 2.0  # s between attempts to reach the database
_SITE_INTERVAL = 0.1  # s between looks for a new site's file
_SWITCH_INTERVAL = 0.0003  # s. A sample needs the interpreter's lock some 30 times, each after a thread that computes.

log = logging.getLogger("dryframe")


class RunningServer(NamedTuple):
    """The parts of a server that is listening."""

    live: Live
    app: FastAPI
    listener: HttpListener
    console: FastAPI


class _FirstStart:
    """What the listener serves in a folder without a site: the welcome page, and later the whole server."""

    def __init__(self, folder: Path, invitation: Invitation) -> None:
        self._started = asyncio.Event()
        self._app = without_site(folder, invitation, self._started)
        self._live: Live | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def hand_over(self, server: RunningServer) -> None:
        """Pass all further requests to `server`."""
        self._app, self._live = root_router(server.app), server.live
        self._started.set()

    def end_streams(self) -> None:
        """End the streaming responses, if there can be any."""
        if self._live:
            self._live.end_subscriptions()


@asynccontextmanager
async def serving(site: Site, address: ListenAddress, clock: Clock | None = None) -> AsyncIterator[RunningServer]:
    """Run the live service, the API, the console, the PLC links and the other connectors within the block."""
    with HttpListener(address) as listener:
        async with AsyncExitStack() as stack:
            server = await _start(site, listener, Invitation(), clock, stack)
            async with listener.serving(root_router(server.app), server.live.end_subscriptions):
                yield server


async def serve(site: Site, address: ListenAddress) -> None:
    """Serve a site until cancelled, and log what a new user must do next. A free folder gets a new site."""
    begins = is_free(site.store.folder)
    async with _serving_new_site(site, address) if begins else serving(site, address) as server:
        gc.freeze()  # the collector need never walk the libraries again, which would hold up a sample
        gc.set_threshold(20_000)
        sys.setswitchinterval(_SWITCH_INTERVAL)
        if begins:
            log.info("A site is begun in %s. Leave this running: Ctrl+C stops it.", site.store.folder.absolute())
        else:
            await _log_start(site, server)
        await asyncio.Event().wait()


@asynccontextmanager
async def _serving_new_site(site: Site, address: ListenAddress) -> AsyncIterator[RunningServer]:
    """Serve the welcome page until the folder has a site file, and then do as `serving` does, on the same port."""
    folder, invitation = site.store.folder, Invitation()
    first = _FirstStart(folder, invitation)
    with HttpListener(address) as listener:
        async with AsyncExitStack() as stack, listener.serving(first, first.end_streams):
            log.info("Listening on %s, with no site yet in %s.", listener.url, folder.absolute())
            for other in sites_near(folder)[:3]:
                log.warning("There is a site in %s. If you meant that, press Ctrl+C and name it with --site.", other)
            log.info(
                "To set up a dryer here, open this link. It works once:\n\n  %s%s\n", listener.url, invitation.path
            )
            while not (stamp := site_stamp(folder)) or not stamp[1]:
                await asyncio.sleep(_SITE_INTERVAL)
            first.hand_over(server := await _start(site, listener, invitation, None, stack))
            yield server


async def _start(
    site: Site, listener: HttpListener, invitation: Invitation, clock: Clock | None, stack: AsyncExitStack
) -> RunningServer:
    """Start every part but the listener. They stop with `stack`."""
    live = await _start_live_service(site, clock, stack)
    app = create_app(live)
    console = await stack.enter_async_context(mounted(app, site, live, invitation))
    await stack.enter_async_context(connected(live))
    for connector in _CONNECTORS:
        await stack.enter_async_context(connector.serving(live))
    return RunningServer(live, app, listener, console)


async def _log_start(site: Site, server: RunningServer) -> None:
    live, address = server.live, server.listener.url
    log.info("Listening on %s, with the console at / and the API described at /docs.", address)
    if site_stamp(site.store.folder) is None and site.store.memory.site_copy("opened").exists():
        log.warning("%s Until then the dryers are served as last recorded.", site_file_gone(site.store.folder))
    if live.dryers and not live.writer.holders:
        log.warning(
            "There is no token yet: the console's Set-up or `dryframe token create NAME --role ppcs` makes one."
        )
    if live.dryers and not any(map(live.owns, live.dryers)):
        log.info("Another server owns the dryers. This one waits, and takes over if that stops.")
    if not await asyncio.to_thread(site.accounts.listed):
        link = address + server.console.state.invitation.path
        log.info("Nobody can log in to the console yet. This link makes the first account:\n\n  %s\n", link)


def run(main: Coroutine[Any, Any, None]) -> None:
    """Run a server, logging to standard error, until Ctrl+C or the service manager stops it."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)

    async def until_signalled() -> None:
        task, loop = asyncio.ensure_future(main), asyncio.get_running_loop()
        for name in ("SIGINT", "SIGTERM", "SIGBREAK"):  # the last is Windows' own
            if number := getattr(signal, name, None):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        with suppress(asyncio.CancelledError):
            await task

    run_server(until_signalled())


async def _start_live_service(site: Site, clock: Clock | None, stack: AsyncExitStack) -> Live:
    """Start the live service once the database answers: after a power cut the server may well start first."""
    last_message = None
    while True:
        try:
            return await stack.enter_async_context(await asyncio.to_thread(site.live, clock))
        except Unavailable as error:
            if str(error) != last_message:
                last_message = str(error)
                cure = _RESTORE_ADVICE if isinstance(error, Damaged) else ""
                log.error("%s%s Waiting for it.", last_message, cure)
            await asyncio.sleep(_RETRY_INTERVAL)
