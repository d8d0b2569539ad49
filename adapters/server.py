"""All that `dryframe serve` runs: the live service, and each protocol on top of it."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

from fastapi import FastAPI

from dryframe.adapters.console.app import mounted
from dryframe.adapters.event_loop import run_server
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
from dryframe.kb.journal.faults import Unavailable

_CONNECTORS = (SOURCES, MQTT, NOTIFICATIONS)
_RETRY_INTERVAL = 2.0  # s between attempts to reach the database
_SWITCH_INTERVAL = 0.0003  # s. A sample needs the interpreter's lock some 30 times, each after a thread that computes.

log = logging.getLogger("dryframe")


class RunningServer(NamedTuple):
    """The parts of a server that is listening."""

    live: Live
    app: FastAPI
    listener: HttpListener
    console: FastAPI


@asynccontextmanager
async def serving(site: Site, address: ListenAddress, clock: Clock | None = None) -> AsyncIterator[RunningServer]:
    """Run the live service, the API, the console, the PLC links and the other connectors within the block."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(HttpListener(address))
        live = await _start_live_service(site, clock, stack)
        app = create_app(live)
        console = await stack.enter_async_context(mounted(app, site, live))
        await stack.enter_async_context(connected(live))
        for connector in _CONNECTORS:
            await stack.enter_async_context(connector.serving(live))
        await stack.enter_async_context(listener.serving(root_router(app), live.end_subscriptions))
        yield RunningServer(live, app, listener, console)


async def serve(site: Site, address: ListenAddress) -> None:
    """Serve a site until cancelled, and log what a new user must do next."""
    async with serving(site, address) as server:
        gc.freeze()  # the collector need never walk the libraries again, which would hold up a sample
        gc.set_threshold(20_000)
        sys.setswitchinterval(_SWITCH_INTERVAL)
        log.info("Listening on %s, with the console at / and the API described at /docs.", server.listener.url)
        if not server.live.writer.holders:
            log.warning("There is no token yet: `dryframe token create NAME --role ppcs` makes one.")
        if not await asyncio.to_thread(site.accounts.listed):
            log.info("Nobody can log in to the console yet: `dryframe user add NAME --role engineer` makes an account.")
        if not any(map(server.live.owns, server.live.dryers)):
            log.info("Another server owns the dryers. This one waits, and takes over if that stops.")
        await asyncio.Event().wait()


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
                log.error("%s Waiting for it.", last_message)
            await asyncio.sleep(_RETRY_INTERVAL)
