"""The HTTP API as other people's clients and systems call it."""

import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.plant import frame_data, make_site
from tests.support.programs import need_program, run_program
from tests.support.requirements import needs_linux
from tests.support.server import StillClock, at, served

NORTH = "/v1/dryers/north"
BODY = json.dumps({"signals": {"a": 20}})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    outputs = {"moisture": {"unit": "percent", "basis": "wet", "tag": "QT-301"}}
    with (
        make_site(tmp_path_factory.mktemp("site"), frame_data("line", 10, slope=0.1), outputs=outputs) as site,
        served(site, StillClock()) as client,
    ):
        client.site = site
        yield client


def values_printed_by(*command):
    lines = run_program(*command, check=True).stdout.splitlines()
    return [json.loads(line)["estimates"][0]["value"] for line in lines]


def test_curl_that_offers_http2_is_answered(server):
    need_program("curl")
    url, header = f"{server.url}{NORTH}/samples", f"Authorization: Bearer {server.tokens['ppcs']}"
    options = "--silent", "--http2", "--noproxy", "*", "--write-out", r"\n"
    assert values_printed_by("curl", *options, "-H", header, "-d", BODY, url, url) == [12, 12]


def test_javas_default_client_is_answered(server):
    need_program("javac")
    source = Path(__file__).with_name("PostSample.java")
    assert values_printed_by("java", source, f"{server.url}{NORTH}/samples", server.tokens["ppcs"], BODY) == [12, 12]


@needs_linux("raises its limit of open files, since it holds both ends of each connection")
def test_five_hundred_idle_connections_lock_no_sender_out_and_are_logged(server, caplog):
    _, most = psutil.Process().rlimit(psutil.RLIMIT_NOFILE)
    psutil.Process().rlimit(psutil.RLIMIT_NOFILE, (most, most))
    address = urlsplit(server.url)
    with ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(socket.create_connection((address.hostname, address.port), 30))
        sender = stack.enter_context(closing(HTTPConnection(address.netloc, timeout=30)))
        sender.request("POST", f"{NORTH}/samples", BODY, {"Authorization": f"Bearer {server.tokens['ppcs']}"})
        assert json.load(sender.getresponse())["estimates"][0]["value"] == 12
    assert "500 HTTP connections are open" in caplog.text


def test_a_lab_result_is_entered_and_corrected_by_its_tag(server):
    time = at(-60).isoformat()
    assert server.ppcs.post(f"{NORTH}/lab", json={"time": time, "QT-301": 14.2}).json()["recorded"] is True
    assert server.ppcs.post(f"{NORTH}/lab", json={"time": time, "moisture": 14.2}).json() == {"recorded": False}
    both = server.ppcs.post(f"{NORTH}/lab", json={"time": time, "values": {"moisture": 14.2, "QT-301": 15}})
    assert (both.status_code, "by its name and by its tag" in both.text) == (422, True)
    server.operator.post(f"{NORTH}/lab/corrections", json={"time": time, "values": {"QT-301": 12.4}, "reason": "slip"})
    assert [(record.name, record.value, record.status) for record in server.site.lab_results("north")] == [
        ("moisture", 14.2, "corrected"),
        ("moisture", 12.4, "stands"),
    ]
