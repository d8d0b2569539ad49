"""The HTTP API, through a real socket."""

import csv
import json
import re
import shutil
import socket
import ssl

import httpx
import psutil
import pytest
import trustme
import yaml
from prometheus_client.parser import text_string_to_metric_families

from dryframe.adapters.http.listener import ListenAddress
from dryframe.engine import Site
from dryframe.kb.access.tokens import ROLES
from tests.support.plant import dryframe, frame_data, make_site, site_data
from tests.support.programs import UNDER_WINE
from tests.support.server import OWN_CONSOLE, Client, StillClock, at, serve_command, served, stop_in_order

NORTH = "/v1/dryers/north"
LINE = frame_data("line", 10, slope=0.1)  # 10 + a / 10
READERS, PLANT, STAFF = set(ROLES), {"ppcs", "operator", "engineer"}, {"operator", "engineer"}
ALLOWED = {  # to post, by a route's last word
    "forecast": READERS,
    **dict.fromkeys(("samples", "backfill"), frozenset({"ppcs"})),
    **dict.fromkeys(("lab", "batches", "undo", "acknowledge"), PLANT),
    **dict.fromkeys(("corrections", "accept", "{signal}", "invalid-periods", "shelve", "unshelve"), STAFF),
    **dict.fromkeys(("frames", "activate", "retire", "{act}"), frozenset({"engineer"})),
    **dict.fromkeys(("query", "verify"), frozenset({"engineer", "auditor"})),
}


def sample(a, seconds=None):
    return {"signals": {"a": a, "b": 1, "c": 1}} | ({} if seconds is None else {"time": at(seconds).isoformat()})


@pytest.fixture
def site(tmp_path):
    data = site_data(type="GrainDryer") | {
        "limits": {"Oats": {"moisture": {"unit": "percent", "basis": "wet", "max": 14}}}
    }
    with make_site(tmp_path, LINE, data=data) as site:
        yield site


@pytest.fixture
def client(site):
    with served(site, StillClock()) as client:
        yield client


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    """One server for the tests that change nothing."""
    with make_site(tmp_path_factory.mktemp("site"), LINE) as site, served(site, StillClock()) as client:
        yield client
        assert not list(site.estimates())


def test_the_grain_case_sample_by_sample(cases, tmp_path):
    shutil.copy(cases / "grain" / "site.yaml", tmp_path)
    history, expected = (
        list(csv.DictReader((cases / "grain" / name).read_text().splitlines()))
        for name in ("history.csv", "expected.csv")
    )
    with Site(tmp_path) as site:
        site.register((cases / "grain" / "frames").glob("*.yaml"), activate=True)
        with served(site) as client:
            for row, answer in zip(history, expected, strict=True):
                words = {key: row.pop(key) for key in ("time", "material", "batch")}
                signals = {name: float(cell) if cell else None for name, cell in row.items()}
                (got,) = client.post(words | {"signals": signals}).json()["estimates"]
                assert ((got["frame"] or "").partition("@")[0], got["quality"]) == (answer["frame"], answer["quality"])
                assert got["value"] == (pytest.approx(float(answer["value"]), abs=1e-9) if answer["value"] else None)
            assert client.latest()["status"] == "stale"  # the samples are years old
        assert site.verify().recomputed == len(expected)


def test_every_route_needs_a_token_and_its_role(refusing):
    paths = refusing.nobody.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/healthz"]
    assert len(routes) > 20
    for method, path in routes:
        url = re.sub(r"{\w+}", "1", path.replace("{dryer}", "north"))
        for headers in ({}, {"authorization": "Bearer df_wrong"}, {"authorization": refusing.tokens["ppcs"]}):
            assert refusing.nobody.request(method, url, headers=headers).status_code == 401, path
        for role in READERS - ALLOWED[path.rpartition("/")[2]] if method == "post" else ():
            assert getattr(refusing, role).post(url, json=sample(1)).status_code == 403, (path, role)
    assert refusing.nobody.get("/healthz").json() == {"status": "ok"}


def test_the_described_sample_route_is_the_one_that_counts_refusals(client):
    described = client.nobody.get("/openapi.json").json()["paths"]["/v1/dryers/{dryer}/samples"]["post"]
    assert (described["operationId"], described["parameters"][0]["name"]) == ("post_samples", "dryer")
    assert client.nobody.post(f"{NORTH}/samples").status_code == 401
    assert 'dryframe_refused_requests_total{status="401"} 1.0' in client.auditor.get("/metrics").text


def test_the_description_page_needs_no_other_host(refusing):
    links = re.findall(r'(?:href|src)="([^"]+)"', refusing.nobody.get("/docs").text)
    assert len(links) >= 2
    assert all(link.startswith("/docs/") and refusing.nobody.get(link).is_success for link in links)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 422, "not JSON"),
        (b'{"signals": {"a": NaN}}', 422, "written null"),
        (b'{"signals": {"a": 1e999}}', 422, "out of range"),
        (b'{"signals": {"b": 1, "c": null, "a": "12,5"}}', 422, "at signals.a, expected a number"),
        (b'[{"signals": {}}, {"signal": {}}]', 422, "did you mean signals"),
        (b'{"signals": {"A": 1}}', 422, "did you mean a"),
        (b'{"signals": {"\xff": 1}}', 422, "UTF-8"),
        (b'{"signals": {}, "batch": "\\ud800"}', 422, "not JSON"),
        (b'{"signals": {}, "time": "04/03/2024 08:00"}', 422, "ISO 8601"),
        (b'{"signals": {}, "time": "2024-03-04"}', 422, "ISO 8601"),
        (b'{"signals": {}, "time": "2024-03-04T08:01:01Z"}', 422, "over a minute ahead"),
        (b'{"signals": {}, "time": "0001-01-01T00:00:00+10:00"}', 422, "cannot be right"),
        (b"[" * 100_000, 422, "nested too deeply"),
        (b" " * (8 * 2**20 + 1), 413, "8,388,608 bytes"),
        ([b" " * 2**20] * 9, 413, "8,388,608 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_body_gets_a_sentence(refusing, body, status, words):
    response = refusing.ppcs.post(f"{NORTH}/samples", content=body)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text


def test_a_wrong_path_or_an_endless_head_gets_a_sentence(refusing):
    for path, status, words in (
        ("/v1/dryers/nort/estimates/latest", 404, "did you mean north"),
        ("/v1/estimates/x", 422, "parameter id"),
        (f"{NORTH}/samples", 405, "/docs lists"),
    ):
        response = refusing.ppcs.get(path)
        assert (response.status_code, words in response.json()["detail"]) == (status, True)
    with socket.create_connection(("127.0.0.1", httpx.URL(refusing.url).port)) as raw:
        raw.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"x" * 70_000)
        assert raw.recv(1000).startswith(b"HTTP/1.1 400")


def test_samples_as_plant_tools_write_them(client):
    first = client.post(sample(20, -60))
    assert client.post(sample(20, -60)).content == first.content
    assert client.post(sample(21, -60)).status_code == client.post(sample(20, -70)).status_code == 409
    body = b'\xef\xbb\xbf{"time": "2024-03-04 08:00", "batch": 12, "signals": {"a": 30, "b": true}}'
    (got,) = client.ppcs.post(f"{NORTH}/samples", content=body).json()["estimates"]
    assert (got["time"], got["batch"], got["value"]) == ("2024-03-04T08:00:00Z", "12", 13)
    assert client.post([]).json()["estimates"] == []
    sent = [client.ppcs.post(f"{NORTH}/backfill", json=sample(1, -500)).json()["recorded"] for _ in range(2)]
    assert sent == [True, False]
    client.live.clock.advance(90)
    assert [(estimate["value"], estimate["quality"]) for estimate in client.latest()["estimates"]] == [(None, "bad")]


def test_people_act_under_their_tokens_names(client, site):
    def post(role, path, **body):
        response = getattr(client, role).post(NORTH + path, json=body)
        assert response.is_success, response.text
        return response.json()

    result = {"time": at(-600).isoformat(), "values": {"moisture": 13.0}}
    assert [post("operator", "/lab", **result)["recorded"] for _ in range(2)] == [True, False]
    assert post("ppcs", "/lab", time=result["time"], moisture=13) == {"recorded": False}
    assert "cannot be right" in client.ppcs.post(f"{NORTH}/lab", json=result | {"time": "0001-01-01T00:00:00Z"}).text
    assert "cannot be 130" in client.ppcs.post(f"{NORTH}/lab", json=result | {"values": {"moisture": 130}}).text
    post("engineer", "/lab/corrections", time=result["time"], values={"moisture": None}, reason="wrong dryer")
    assert [(result.by, result.status) for result in site.lab_results("north")] == [
        ("the-operator", "voided"),
        ("the-engineer", "voiding"),
    ]
    post("ppcs", "/batches", batch=7)
    post("operator", "/invalid-periods", start=at(-9000).isoformat(), end=at(-8000).isoformat())
    answer = client.post([sample(80, second) for second in range(-1800, 1, 30)]).json()
    assert [advisory["key"] for advisory in answer["advisories"]] == ["too-wet"]
    assert client.auditor.get(f"{NORTH}/advisories").json() == answer["advisories"]
    assert post("operator", "/advisories/too-wet/acknowledge")[0]["by"] == "the-operator"
    (shelved,) = post("operator", "/advisories/too-wet/shelve", duration="2h", reason="new feed")
    assert shelved["advisory"]["state"] == "shelved"
    assert post("engineer", "/advisories/too-wet/unshelve")[0]["advisory"]["state"] == "unacknowledged"
    post("operator", "/sensors/a", status="out-of-service")
    assert client.post(sample(20, 30)).json()["estimates"][0]["reason"] == "a is out of service"
    assert client.auditor.get("/v1/dryers").json()[0]["out_of_service"] == ["a"]


def test_frames_traces_and_queries_through_the_worker(client):
    text = yaml.safe_dump(frame_data("flat", 30, priority=1))
    (receipt,) = client.engineer.post("/v1/frames?activate=true", content=text).json()
    (got,) = client.post(sample(20)).json()["estimates"]
    assert (got["frame"], got["value"]) == (receipt["id"], 30)
    trace = client.auditor.get(f"/v1/estimates/{got['id']}").json()
    assert (trace["readings"]["a"], trace["recorded_by"], trace["activation"]["by"]) == (20, "the-ppcs", "the-engineer")
    assert client.auditor.get(f"/v1/estimates/{10**30}").status_code == 404
    assert client.auditor.get("/v1/estimates", params={"frame": "flat"}).json() == [got]
    again = client.engineer.post("/v1/frames", json=client.auditor.get("/v1/frames/flat").json())
    assert again.json()[0]["id"] == receipt["id"]
    assert client.engineer.post("/v1/frames/flat/retire").json() == [receipt["id"]]
    assert client.latest()["estimates"][0]["quality"] == "bad"
    assert [frame["name"] for frame in client.operator.get("/v1/frames?dryer=north").json()] == ["line"]
    assert client.engineer.post("/v1/frames", content="name: x").status_code == 422
    assert client.auditor.post("/v1/query", json={"sparql": "SELECT (2 + 3 AS ?n) {}"}).json() == [{"n": 5}]
    assert client.auditor.post("/v1/verify").json()["recomputed"] == 1


def test_the_stream_follows_the_journal_until_its_token_is_revoked(client, site):
    with client.operator.stream("GET", "/v1/events?dryer=north") as response:
        lines = filter(None, response.iter_lines())
        events = ((kind.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))) for kind in lines)
        assert next(events)[1]["status"] == "waiting"
        (got,) = client.post(sample(20)).json()["estimates"]
        assert next(events) == ("estimate", got)
        assert next(events) == ("current", client.latest())
        client.live.clock.advance(90)
        assert next(events)[1]["status"] == "stale"
        site.revoke_token("the-operator")
        client.post(sample(20))
        assert list(events) == []


def test_metrics_give_no_value_once_it_is_stale(client):
    def metrics():
        families = text_string_to_metric_families(client.auditor.get("/metrics").text)
        samples = [metric for family in families for metric in family.samples]
        return {metric.labels.get("quality", metric.name): metric.value for metric in samples}

    client.post([sample(10), sample(20)])
    assert metrics().items() >= {"dryframe_estimate": 12, "dryframe_estimates_total": 2}.items()
    assert [metrics()[quality] for quality in ("good", "uncertain", "bad")] == [1, 0, 0]
    client.live.clock.advance(90)
    assert [metrics().get(name) for name in ("dryframe_estimate", "good", "uncertain", "bad")] == [None, 0, 0, 1]


def test_a_tokens_life_on_the_real_server(site, tmp_path):
    with serve_command(tmp_path, {}, **OWN_CONSOLE) as server:
        (token,) = dryframe(tmp_path, "token", "create", "scada", "--role", "ppcs", "--by", "mari").out.split()
        client = Client(server.url, {"ppcs": token})
        assert client.post(sample(20)).status_code == 200
        port = client.nobody.base_url.port
        if not UNDER_WINE:  # which lists no process's sockets
            sockets = psutil.Process(server.process.pid).net_connections()
            assert [socket.laddr for socket in sockets if socket.status == "LISTEN"] == [("127.0.0.1", port)]
        assert "is taken" in dryframe(tmp_path, "token", "create", "SCADA", "--role", "ppcs", status=2).err
        assert "Choose another with --port" in dryframe(tmp_path, "serve", "--port", port, status=2).err
        dryframe(tmp_path, "token", "revoke", "scada", "--by", "jaan")
        assert client.post(sample(20)).status_code == client.ppcs.get("/v1/dryers").status_code == 401
        client.close()
        assert stop_in_order(server.process) == 0
        assert "Traceback" not in server.log()
    (listed,) = dryframe(tmp_path, "token", "list", "--json").json()
    assert (listed["role"], listed["created_by"], listed["revoked_by"]) == ("ppcs", "mari", "jaan")
    assert [(entry.act, entry.id) for entry in site.history()[-2:]] == [("token", "scada"), ("revoke", "scada")]
    assert not any(token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert site.verify().recomputed == 1


def test_any_other_address_needs_tls(site, tmp_path):
    assert "--certificate" in dryframe(tmp_path, "serve", "--host", "0.0.0.0", status=2).err
    assert "PEM" in dryframe(tmp_path, "serve", "--certificate", tmp_path / "site.yaml", status=2).err
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.configure_trust(trust)
    with served(site, address=ListenAddress(port=0, certificate=tmp_path / "server.pem"), verify=trust) as client:
        assert client.url.startswith("https://")
        assert client.post(sample(20)).json()["estimates"][0]["value"] == 12


def test_the_answer_says_why_a_lab_result_is_not_used(client):
    assert client.ppcs.post(f"{NORTH}/samples", json=sample(1, -30)).is_success
    period = {"start": at(-9000).isoformat(), "end": at(-8000).isoformat()}
    assert client.operator.post(f"{NORTH}/invalid-periods", json=period).is_success
    result = {"time": at(-8500).isoformat(), "values": {"moisture": 13.0}, "reason": "typo"}
    expected = {"recorded": True, "unused": {"moisture": "it was sampled in a period that is marked invalid"}}
    assert client.ppcs.post(f"{NORTH}/lab", json=result).json() == expected
    assert client.ppcs.post(f"{NORTH}/lab", json=result).json() == {"recorded": False}
    for value, answer in ((14.0, expected), (None, {"recorded": True})):
        corrected = result | {"values": {"moisture": value}}
        assert client.operator.post(f"{NORTH}/lab/corrections", json=corrected).json() == answer
