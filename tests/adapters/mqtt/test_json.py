"""Plain JSON through a real Mosquitto."""

import json
from datetime import UTC, datetime

import pytest
import trustme

from tests.adapters.mqtt.peers import assert_as_expected, grain_rows, grain_site, mosquitto, notices, peer
from tests.adapters.plc.test_grain import STRETCHES
from tests.support.plant import SECOND, dryframe, frame_data, make_site, site_data, write_yaml
from tests.support.programs import as_seen_by_programs, need_program, run_program
from tests.support.server import StillClock, at, serve_command, served, tokens_of, until

ESTIMATES = "dryframe/north/estimates"


def settings(broker, **more):
    return {"url": broker.url, "json": {"take": ["samples", "lab"]}} | more


def small_site(folder, mqtt):
    return make_site(folder / "site", frame_data("model", slope=0.1), data=site_data() | {"mqtt": mqtt})


def last(plant):
    return json.loads(plant.received[-1].payload)["estimates"][0] if plant.received else {}


def send(plant, kind, message, **options):
    plant.publish(f"dryframe/north/{kind}", json.dumps(message, default=str), **options)


@pytest.mark.parametrize("stretch", [STRETCHES, pytest.param(None, marks=pytest.mark.long)], ids=["stretch", "whole"])
def test_the_grain_case_gives_its_expected_estimates(cases, tmp_path, stretch):
    rows, clock = grain_rows(cases / "grain", stretch), StillClock()
    clock.wall = int(rows[0][0].timestamp()) * SECOND
    with (
        mosquitto(tmp_path) as broker,
        peer(broker, ESTIMATES) as plant,
        grain_site(cases / "grain", tmp_path, settings(broker)) as site,
        served(site, clock),
    ):
        until(lambda: last(plant))
        for time, row, expected in rows:
            clock.advance(time.timestamp() - clock.wall / SECOND)
            labels = {name: row.pop(name) for name in ("time", "batch", "material")}
            send(plant, "samples", labels | {"signals": {name: float(text) for name, text in row.items() if text}})
            until(lambda: last(plant)["time"] == expected["time"], pause=0.002)  # noqa: B023
            assert_as_expected(expected, *map(last(plant).get, ("value", "quality", "frame")))


def test_old_messages_are_never_current_and_no_lab_result_is_lost(tmp_path):
    clock = StillClock()
    with (
        mosquitto(tmp_path) as broker,
        peer(broker, ESTIMATES) as plant,
        small_site(tmp_path, settings(broker)) as site,
    ):
        tokens = tokens_of(site)
        send(plant, "samples", {"time": at(0), "signals": {"a": 90}}, retain=True)
        with served(site, clock, tokens=tokens) as client:
            until(lambda: last(plant))
            send(plant, "samples", {"signals": {"a": 80}})
            until(lambda: "its time" in notices(client).get("mqtt-samples", ""))
            assert not list(site.estimates(dryer="north"))
            clock.advance(600)
            send(plant, "samples", {"time": at(30), "signals": {"a": 70}})
            until(lambda: "too late" in last(plant)["reason"])
            send(plant, "samples", {"time": at(600), "signals": {"a": 50}})
            until(lambda: last(plant)["quality"] == "good" and not notices(client))
            assert {json.loads(message.payload)["estimates"][0]["value"] for message in plant.received} == {None, 15}
            with peer(broker, ESTIMATES) as newcomer:
                assert until(lambda: newcomer.received)[0].retain
                assert json.loads(newcomer.received[0].payload)["estimates"][0]["quality"] == "bad"
        until(lambda: "not connected" in last(plant)["reason"])
        for value in (14.2, 14.2, 14.4):
            send(plant, "lab", {"time": at(30), "moisture": value}, qos=1)
        with served(site, clock, tokens=tokens):
            until(lambda: [record.value for record in site.lab_results("north") if record.status == "stands"] == [14.4])
        assert site.verify().ok


def test_a_broker_that_hangs_stops_and_restarts_delays_no_sample(tmp_path):
    clock = StillClock()
    with (
        mosquitto(tmp_path) as broker,
        peer(broker, ESTIMATES) as plant,
        small_site(tmp_path, settings(broker, keepalive="1s")) as site,
        served(site, clock) as client,
    ):

        def sampled_until(reading, condition):
            """Post samples until `condition` holds, and return how many were answered."""
            answers = []

            def post():
                clock.advance(1)
                answers.append(client.post({"signals": {"a": reading}}).json()["estimates"][0]["quality"])
                return condition()

            until(post, 40, 0.1)
            assert set(answers) == {"good"}
            return len(answers)

        sampled_until(10, lambda: last(plant).get("value") == 11)
        with broker.hung():  # two waits of a second must pass first: samples that shared them would be two or three
            assert sampled_until(20, lambda: "mqtt-broker" in notices(client)) > 6
        sampled_until(30, lambda: last(plant)["value"] == 13 and not notices(client))
        broker.stop()
        sampled_until(40, lambda: "mqtt-broker" in notices(client))
        broker.start()
        sampled_until(50, lambda: last(plant)["value"] == 15 and not notices(client))


def test_a_killed_server_leaves_a_bad_value(tmp_path):
    with (
        mosquitto(tmp_path) as broker,
        peer(broker, ESTIMATES) as plant,
        small_site(tmp_path, settings(broker)) as site,
    ):
        with serve_command(tmp_path / "site", tokens_of(site)):
            until(lambda: last(plant))
            send(plant, "samples", {"time": datetime.now(UTC), "signals": {"a": 50}})
            until(lambda: last(plant)["value"] == 15)
        until(lambda: last(plant)["quality"] == "bad")
        assert last(plant)["value"] is None


def test_check_tries_tls_and_the_login(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, subject in (("broker", "127.0.0.1"), ("client", "dryframe.example")):
        authority.issue_cert(subject).private_key_and_cert_chain_pem.write_to_path(tmp_path / f"{name}.pem")
    files = {"cafile": "ca.pem", "certfile": "broker.pem", "keyfile": "broker.pem", "password_file": "users"}
    lines = [
        "require_certificate true",
        *(f"{key} {as_seen_by_programs(tmp_path / name)}" for key, name in files.items()),
    ]
    run_program(need_program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "dryer", "right-secret", check=True)
    with mosquitto(tmp_path, *lines) as broker, small_site(tmp_path, None):

        def check(password, status, **changes):
            monkeypatch.setenv("BROKER_PASSWORD", password)
            mqtt = settings(broker, url=f"mqtts://127.0.0.1:{broker.port}", ca="../ca.pem", certificate="../client.pem")
            mqtt |= {"user": "dryer", "password_env": "BROKER_PASSWORD"}
            write_yaml(tmp_path / "site" / "site.yaml", site_data() | {"mqtt": mqtt | changes})
            said = dryframe(tmp_path / "site", "check", status=status).out
            assert "-secret" not in said
            return said

        assert "MQTT" not in check("right-secret", 0)
        assert "Not authorized" in check("wrong-secret", 1)
        assert "certificate verify failed" in check("right-secret", 1, ca=None)
        assert "BROKER_PASSWORD is not set" in check("", 1)
        assert "no user or password in it" in check("right-secret", 1, url="mqtts://dryer:right-secret@127.0.0.1")
        assert "no dryer called nort" in check("right-secret", 1, dryers=["nort"])
