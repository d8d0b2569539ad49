"""Input just past each figure of docs/reference/limits.md, given to the real command or server with capped memory."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from tests.engine.recurrent import curves
from tests.limits.over_limit_inputs import COMMANDS, MB, SiteFile, Sparse
from tests.support.plant import dryframe, make_site, site_data, write_yaml
from tests.support.requirements import needs_linux
from tests.support.server import free_ports, serve_command, tokens_of

PAGE = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text(encoding="utf-8")
LIMITS = {what: int(figure.replace(",", "")) for what, figure in re.findall(r"(?m)^\| (.+?) \| ([\d,]+)", PAGE)}
CAP, SECONDS = 2**30, 2  # of addresses; of CPU
SAMPLES = "/v1/dryers/north/samples"
RUNNING = {"Query rows": 3, "Query time": LIMITS["Query time"]}  # s more, for what only running a query can show
PASSWORD = "the right password"
QUICK = ("Tags", "Workbook memory", "Workbook memory: xlsb", "Query memory")  # also on a busy machine, untimed

on_linux = needs_linux("caps the address space")


def cap_memory():
    """Limit the address space of the process that is about to start."""
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


def cpu_seconds(process):
    """Return the CPU time of a process and of its children that have ended."""
    return sum(process.cpu_times()[:4])


def mentions(limit, sentence):
    """Whether a sentence has the figure `limit` in it, with or without thousands marks."""
    return re.search(rf"(?<![\d,])(?:{limit:,}|{limit})(?!,?\d)", sentence)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """The folder of a site with a recurrent frame and a live run."""
    make_site(folder := tmp_path_factory.mktemp("site"), curves.drying(errors=curves.ERRORS)).close()
    dryframe(folder, "batch", "north", "one")  # begins a live run
    return folder


def arguments_for(case, folder):
    """Yield the arguments of a case's command, writing into `folder` the files that they stand for."""
    for place, word in enumerate(COMMANDS[case](LIMITS[case.partition(":")[0]])):
        path = folder / f"given{place}"
        if isinstance(word, SiteFile):
            write_yaml(folder / "site.yaml", dict(word))
        elif isinstance(word, Sparse):
            with path.open("wb") as file:
                file.truncate(word)
            yield path
        elif isinstance(word, bytes):
            path.write_bytes(word)
            yield path
        else:
            yield word


def refusal(folder, words, given=""):
    """Run a command that must be refused, and return its message and its seconds of CPU."""
    command = [sys.executable, "-c", "from dryframe.adapters.cli import main; main()", "--site", folder, *words]
    before, cap = psutil.Process().cpu_times(), cap_memory if sys.platform == "linux" else None
    done = subprocess.run(command, input=given, capture_output=True, text=True, preexec_fn=cap)
    seconds = sum(psutil.Process().cpu_times()[2:4]) - sum(before[2:4])
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr[-2000:]
    return done.stderr, seconds


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(case, marks=pytest.mark.long) for case in COMMANDS)])
def test_a_command_refuses(plant, tmp_path, case, request):
    folder, what = shutil.copytree(plant, tmp_path / "site"), case.partition(":")[0]
    message, seconds = refusal(folder, arguments_for(case, folder))
    print(f"{case}: {seconds:.2f} s")
    assert mentions(LIMITS[what], message), message[:500]
    assert seconds < SECONDS + RUNNING.get(what, 0) or not request.node.get_closest_marker("long")


@on_linux
@pytest.mark.long
def test_a_long_password_is_refused(plant):
    message, seconds = refusal(plant, ["user", "add", "one", "--role=operator"], "x" * (LIMITS["Password"] + 1))
    assert mentions(LIMITS["Password"], message)
    assert seconds < SECONDS


def refuses_long_head(server, size):
    """Whether a request with `size` KiB of headers is refused with the limit named."""
    with socket.create_connection(("127.0.0.1", server.nobody.base_url.port), 10) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * size * 1024)
        answer = connection.makefile("rb").read().decode()
    return answer.startswith("HTTP/1.1 400") and str(size * 1024) in answer


def refuses(answer, status, figure):
    """Assert an answer's status, and return whether it names the limit."""
    assert answer.status_code == status, answer.text
    return mentions(figure, answer.text)


def log_in(server, name, password="a wrong password"):
    """Try to log in to the console, and return the page."""
    token = re.search(r'"csrf-token" content="(\w+)', server.nobody.get("/console/login").text)[1]
    form = {"name": name, "password": password}
    return server.nobody.post("/console/login", data=form, headers={"x-csrf-token": token}).text


def refuses_upload(server, megabytes):
    """Whether an upload past the limit is refused on its stated length, before any of it is read."""
    log_in(server, "engineer", PASSWORD)
    token = re.search(r'"csrf-token" content="(\w+)', server.nobody.get("/console/account").text)[1]
    cookie = "; ".join(f"{name}={value}" for name, value in server.nobody.cookies.items())
    with closing(HTTPConnection("127.0.0.1", server.nobody.base_url.port, timeout=60)) as connection:
        headers = {"cookie": cookie, "x-csrf-token": token, "content-length": str(megabytes * MB + 1)}
        connection.request("POST", "/console/training/north/files", headers=headers)
        return mentions(megabytes, connection.getresponse().read().decode())


def last_guess_is_refused(server, names):
    """Give a wrong password for each name, and return whether only the last was one too many."""
    assert all("is wrong" in log_in(server, name) for name in names[:-1])
    server.began = cpu_seconds(psutil.Process(server.process.pid))  # each guess before it costs a slow hash, by design
    return "too many" in log_in(server, names[-1])


def one_more_is_closed(port, most, closed=-1):
    """Assert that the server keeps `most` connections, and at the next closes the one at index `closed`."""
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 10)) for _ in range(most + 1)]
        with suppress(ConnectionResetError):
            while connections[closed].recv(4096):  # OPC UA says why
                pass
        connections[most - 1].settimeout(0.2)
        with pytest.raises(TimeoutError):
            connections[most - 1].recv(1)
    return True


REQUESTS = {
    "YAML file": lambda server, n: refuses(
        server.engineer.post("/v1/frames", content=b" " * (n * MB + 1)), 413, n * MB
    ),
    "Request line and headers": refuses_long_head,
    "Body with samples": lambda server, n: refuses(server.ppcs.post(SAMPLES, content=b" " * (n * MB + 1)), 413, n * MB),
    "Other bodies": lambda server, n: refuses(
        server.ppcs.post("/v1/dryers/north/lab", content=b" " * (n * 1024 + 1)), 413, n * 1024
    ),
    "Samples in a list": lambda server, n: refuses(server.post([{"signals": {}}] * (n + 1)), 422, n),
    "Live label": lambda server, n: refuses(server.post({"signals": {}, "batch": "x" * (n + 1)}), 422, n),
    "Estimates listed": lambda server, n: refuses(server.auditor.get(f"/v1/estimates?limit={n + 1}"), 422, n),
    "HTTP connections": lambda server, n: one_more_is_closed(server.nobody.base_url.port, n, closed=0),
    "Console form": lambda server, n: f"{n / 1024} MB" in log_in(server, "one", "x" * n * 1024),
    "Console upload": refuses_upload,
    "Wrong passwords for a name": lambda server, n: last_guess_is_refused(server, ["one"] * (n + 1)),
    "Wrong passwords from an address": lambda server, n: last_guess_is_refused(server, range(n + 1)),
    "Modbus connections": lambda server, n: one_more_is_closed(server.ports["modbus"], n),
    "OPC UA connections": lambda server, n: one_more_is_closed(server.ports["opcua"], n),
}


@on_linux
@pytest.mark.long
@pytest.mark.parametrize("what", REQUESTS)
def test_a_server_refuses_and_goes_on(tmp_path, what):
    ports = dict(zip(("modbus", "opcua"), free_ports(2), strict=True))
    servers = {protocol: {"server": {"port": port}} for protocol, port in ports.items() if protocol[:3] in what.lower()}
    with make_site(tmp_path, data=site_data() | servers) as site:
        tokens = tokens_of(site)
        site.accounts.add("engineer", ["engineer"], PASSWORD)
    with serve_command(tmp_path, tokens, preexec_fn=cap_memory) as server:
        process = psutil.Process(server.process.pid)
        server.ports, server.began = ports, cpu_seconds(process)
        assert REQUESTS[what](server, LIMITS[what])
        print(f"{what}: {(seconds := cpu_seconds(process) - server.began):.2f} s")
        assert seconds < SECONDS
        assert server.post({"signals": {"a": 1}}).status_code == 200


def test_each_limit_of_the_page_is_tried():
    assert {case.partition(":")[0] for case in COMMANDS} | {*REQUESTS, "Password"} == set(LIMITS)
