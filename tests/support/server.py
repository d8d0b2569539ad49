"""A site served for tests: in a thread of this process, or by the real command in a process of its own."""

import asyncio
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import httpx

from dryframe.adapters.event_loop import run_server
from dryframe.adapters.http.listener import ListenAddress
from dryframe.adapters.server import serving
from dryframe.engine.live.clock import Clock
from dryframe.kb.access.tokens import ROLES
from tests.support.plant import SECOND, START

# For `Popen`, so that `stop_in_order` reaches that process alone.
OWN_CONSOLE = {"creationflags": subprocess.CREATE_NO_WINDOW} if sys.platform == "win32" else {}
_CTRL_C = """
import ctypes, sys
kernel = ctypes.WinDLL("kernel32")
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


class StillClock(Clock):
    """A clock that stands at START until it is advanced."""

    def __init__(self):
        self.wall, self.steady = START, 0

    def now(self):
        return self.wall

    def monotonic(self):
        return self.steady

    def advance(self, seconds):
        """Move the wall clock and the monotonic clock on."""
        self.wall += int(seconds * SECOND)
        self.steady += int(seconds * SECOND)


def at(seconds):
    """Return the time `seconds` after START."""
    return datetime.fromtimestamp(START / SECOND + seconds, UTC)


def until(condition, seconds=15, pause=0.03):
    """Wait for `condition()` to give a true value, and return that. Fail after `seconds`."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"still not so after {seconds} s"
        time.sleep(pause)
    return value


def free_ports(count):
    """Return different loopback ports that are free at this moment."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def stop_in_order(process):
    """Stop a process as its service manager does, and return its exit status: systemd by SIGTERM, WinSW by Ctrl+C."""
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-c", _CTRL_C, str(process.pid)], capture_output=True, check=True)
    else:
        process.terminate()
    return process.wait(60)


def tokens_of(site):
    """A token for each role, named `the-ROLE`."""
    return {role: site.create_token(f"the-{role}", role) for role in ROLES}


class Client:
    """HTTP clients of one server.

    `client.ppcs`, `client.operator` and so on send that role's token; `client.nobody` sends none.
    """

    def __init__(self, url, tokens, verify=False):
        self.url, self.tokens, self._all = url, tokens, []
        for role, token in {"nobody": None, **tokens}.items():
            headers = {"authorization": f"Bearer {token}"} if token else {}
            self._all.append(httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=verify))
            setattr(self, role, self._all[-1])

    def post(self, sample, dryer="north"):
        """Submit a sample as the control system, and return the response."""
        return self.ppcs.post(f"/v1/dryers/{dryer}/samples", json=sample)

    def latest(self, dryer="north"):
        """Return a dryer's latest estimates."""
        return self.ppcs.get(f"/v1/dryers/{dryer}/estimates/latest").json()

    def close(self):
        for client in self._all:
            client.close()


def console_page(client, site, path, form=None):
    """Get a page of the console, or post a form and await its job, as a person with every role. Return the HTML."""
    browser = client.nobody
    if not browser.cookies:
        site.accounts.add("visitor", ("operator", "engineer", "auditor"), None)
        browser.cookies.set(f"dryframe-{browser.base_url.port}", site.accounts.admit("visitor"))
        token = re.search(r'name="csrf-token" content="(\w+)"', browser.get("/console/account").text)[1]
        browser.headers["x-csrf-token"] = token
    answer = browser.request("GET" if form is None else "POST", f"/console{path}", data=form, timeout=600)
    while "json" in answer.raise_for_status().headers["content-type"]:
        assert "job" in answer.json(), answer.text
        answer = browser.get(answer.json()["job"])
    return answer.text


@contextmanager
def served(site, clock=None, address=None, tokens=None, **options):
    """Run all that `serve` does in a thread, and give a `Client`. That also has `live`, and `call(coroutine)`."""
    tokens, started = tokens or tokens_of(site), Future()

    async def main():
        stop = asyncio.Event()
        try:
            async with serving(site, address or ListenAddress(port=0), clock) as server:
                started.set_result((server, asyncio.get_running_loop(), stop))
                await stop.wait()
        except Exception as fault:
            started.set_exception(fault)

    thread = threading.Thread(target=run_server, args=(main(),), daemon=True)
    thread.start()
    server, loop, stop = started.result(60)
    client = Client(server.listener.url, tokens, **options)
    client.live, client.call = server.live, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(60)
    try:
        yield client
    finally:
        client.close()
        loop.call_soon_threadsafe(stop.set)
        thread.join(60)


@contextmanager
def serve_command(folder, tokens, *options, **popen):
    """Run `dryframe serve` in a process, and give a `Client`. That also has the `process`, and `log()`."""
    command = [sys.executable, "-c", "from dryframe.adapters.cli import main; main()", "--site", str(folder)]
    process = subprocess.Popen([*command, "serve", "--port", "0", *options], stderr=subprocess.PIPE, text=True, **popen)
    lines = []
    threading.Thread(target=lambda: [lines.append(line) for line in process.stderr], daemon=True).start()

    def url():
        assert process.poll() is None, "".join(lines)
        return re.search(r"Listening on (\S+),", "".join(lines))

    try:
        client = Client(until(url, 120)[1], tokens)
        client.process, client.log = process, lambda: "".join(lines)
        yield client
        client.close()
    finally:
        process.kill()
        process.wait()
