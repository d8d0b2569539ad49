"""Sparkplug B through a real Mosquitto. The plant's side is encoded and decoded by npm's sparkplug-payload."""

import base64
import json
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from dryframe.adapters.mqtt.sparkplug.remote_node import RemoteNode
from tests.adapters.mqtt.peers import assert_as_expected, grain_rows, grain_site, mosquitto, notices, peer
from tests.adapters.plc.loopback_plc import SteppedClock
from tests.adapters.plc.test_grain import STRETCHES
from tests.support.plant import SECOND, START, dryframe, frame_data, make_site, site_data
from tests.support.programs import need_node, program_pipes
from tests.support.server import StillClock, served, until

OURS, GATEWAY = "dryframe-north", {"group": "Plant", "node": "Gateway", "device": "Dryer"}


@pytest.fixture(scope="module")
def codec():
    """Encodes a payload to bytes, and decodes bytes to a payload."""
    need_node("sparkplug-payload")
    with program_pipes("node", Path(__file__).with_name("sparkplug_codec.cjs")) as (requests, answers):

        def convert(given):
            request = base64.b64encode(given).decode() if isinstance(given, bytes) else given
            print(json.dumps(request), file=requests, flush=True)
            answer = json.loads(answers.readline())
            return base64.b64decode(answer) if isinstance(answer, str) else answer

        yield convert


def metric(name, value, type_="Double", **more):
    return {"name": name, "value": value, "type": type_} | more


class Plant:
    """A gateway with one device, and a host that holds dryframe's metrics and checks their sequence."""

    def __init__(self, client, codec, clock):
        self.client, self.codec, self.clock = client, codec, clock
        self.seq, self._held, self._our_seq, self._read = 0, {}, None, 0

    def send(self, kind, *metrics, node="Gateway"):
        message = {"timestamp": self.clock.wall // 1000, "metrics": metrics}
        if kind not in ("NDEATH", "NCMD"):
            self.seq = message["seq"] = 0 if kind == "NBIRTH" else (self.seq + 1) % 256
        topic = f"spBv1.0/Plant/{kind}/{node}{'/Dryer' if kind.startswith('D') else ''}"
        self.client.publish(topic, self.codec(message), qos=1).wait_for_publish(10)

    def birth(self, *metrics):
        self.send("NBIRTH", metric("bdSeq", 7, "Int64"))
        self.send("DBIRTH", *metrics)

    def messages(self, kind, node=OURS):
        return [message for message in self.client.received if message.topic == f"spBv1.0/Plant/{kind}/{node}"]

    def held(self, name, part="value"):
        for message in self.client.received[self._read :]:
            self._read += 1
            kind = message.topic.removeprefix("spBv1.0/Plant/").removesuffix(f"/{OURS}")
            if kind == "NDEATH":
                self._held = {}
            elif kind in ("NBIRTH", "NDATA"):
                payload = self.codec(bytes(message.payload))
                assert payload["seq"] == (0 if kind == "NBIRTH" else (self._our_seq + 1) % 256)
                assert (message.qos, message.retain) == (0, False)
                self._our_seq = payload["seq"]
                self._held |= {given["name"]: given for given in payload["metrics"]}
        return self._held.get(name, {}).get(part)

    def sample(self, seconds=30):
        """Move the clock to the next sample, and return its value."""
        before = self.held("moisture/id")
        self.clock.step(seconds)
        until(lambda: self.held("moisture/id") not in (before, 0, None), pause=0.002)
        return self.held("moisture/value")


@contextmanager
def plant_at(broker, codec, clock):
    with peer(broker, "spBv1.0/#") as client:
        yield Plant(client, codec, clock)


@pytest.mark.parametrize("stretch", [STRETCHES, pytest.param(None, marks=pytest.mark.long)], ids=["stretch", "whole"])
def test_the_grain_case_gives_its_expected_estimates(cases, codec, tmp_path, stretch):
    rows, clock = grain_rows(cases / "grain", stretch), SteppedClock()
    clock.wall = int(rows[0][0].timestamp() - 30) * SECOND
    names = [name for name in rows[0][1] if name != "time"]
    types = {name: "String" if name in ("batch", "material") else "Double" for name in names}
    read = GATEWAY | {"batch": "batch", "material": "material"}
    read["signals"] = {name: name for name in names if types[name] == "Double"}
    with mosquitto(tmp_path) as broker, plant_at(broker, codec, clock) as plant:
        mqtt = {"url": broker.url, "sparkplug": {"group": "Plant", "read": {"north": read}}}
        with grain_site(cases / "grain", tmp_path, mqtt, running=True) as site, served(site, clock):
            until(lambda: plant.messages("NCMD", "Gateway") and plant.messages("NBIRTH"))
            born = (metric(name, None, types[name], alias=alias) for alias, name in enumerate(names))
            plant.birth(metric("on", True, "Boolean"), *born)
            before = {}
            for moment, row, expected in rows:
                values = {name: row[name] if types[name] == "String" else float(row[name] or "nan") for name in names}
                changes = [
                    metric(None, values[name] if row[name] else None, types[name], alias=alias)
                    for alias, name in enumerate(names)
                    if row[name] != before.get(name)
                ]
                clock.settle()
                clock.advance(moment.timestamp() - clock.wall / SECOND)
                plant.send("DDATA", *changes)
                value, before = plant.sample(0), row
                quality = ("bad", "uncertain", "good")[plant.held("moisture/quality")]
                assert_as_expected(expected, value, quality, plant.held("moisture/frame"))
                code = plant.held("moisture/value", "properties")["Quality"]
                assert code == {"type": "Int32", "value": {"bad": 0, "uncertain": 500, "good": 192}[quality]}


def test_birth_rebirth_and_death_follow_the_primary_host(codec, tmp_path):
    clock = StillClock()
    with mosquitto(tmp_path) as broker, plant_at(broker, codec, clock) as plant:

        def host_is(online, timestamp):
            state = json.dumps({"online": online, "timestamp": timestamp})
            plant.client.publish("spBv1.0/STATE/scada", state, qos=1, retain=True).wait_for_publish(10)

        def bd_seqs(kind):
            return [codec(bytes(message.payload))["metrics"][0]["value"] for message in plant.messages(kind)]

        mqtt = {"url": broker.url, "sparkplug": {"group": "Plant", "primary_host": "scada"}}
        host_is(False, 1)
        with (
            make_site(tmp_path, frame_data("model", slope=0.1), data=site_data() | {"mqtt": mqtt}) as site,
            served(site, clock) as client,
        ):
            client.post({"signals": {"a": 50}})
            time.sleep(0.5)
            assert not plant.messages("NBIRTH")
            host_is(True, 2)
            until(lambda: plant.held("moisture/value") == 15)
            assert plant.held("Node Control/Rebirth") is False
            assert plant.held("moisture/value", "properties")["engUnit"]["value"] == "percent, wet basis"
            assert plant.held("moisture/value", "timestamp") == START // 1000
            host_is(False, 1)  # the will of its earlier session
            plant.send("NCMD", metric("Node Control/Rebirth", True, "Boolean"), node=OURS)
            until(lambda: bd_seqs("NBIRTH") == [0, 0])
            host_is(False, 2)
            until(lambda: bd_seqs("NDEATH") == [0])
            host_is(True, 3)
            until(lambda: bd_seqs("NBIRTH") == [0, 0, 1])
            clock.advance(90)
            until(lambda: plant.held("moisture/quality") == 0)
            assert plant.held("moisture/value") is None
        until(lambda: bd_seqs("NDEATH") == [0, 1])
        assert [message.qos for message in plant.messages("NDEATH")] == [1, 1]


def test_no_held_reading_is_good_after_a_death_or_while_the_broker_is_away(codec, tmp_path):
    clock = SteppedClock()
    read = GATEWAY | {"lab": {"moisture": {"value": "lab", "time": "sampled"}}}
    others = [metric("b", 1), metric("c", 1), metric("lab", 14.2), metric("sampled", START // 1000, "DateTime")]
    with mosquitto(tmp_path) as broker, plant_at(broker, codec, clock) as plant:
        mqtt = {"url": broker.url, "keepalive": "2s", "sparkplug": {"group": "Plant", "read": {"north": read}}}
        data = site_data(running="b > 0") | {"mqtt": mqtt}
        with make_site(tmp_path, frame_data("model", slope=0.1), data=data) as site, served(site, clock) as client:

            def reborn(reading):
                until(lambda: plant.held("heartbeat") is not None)
                plant.birth(metric("a", reading), *others)

            until(lambda: plant.messages("NCMD", "Gateway"))
            reborn(50)
            assert [plant.sample(), plant.sample()] == [15, 15]
            assert until(lambda: [(lab.value, lab.by) for lab in site.lab_results("north")]) == [
                (14.2, "sparkplug:Plant/Gateway/Dryer")
            ]
            plant.send("NDEATH", metric("bdSeq", 7, "Int64"))
            assert [plant.sample(), plant.sample()] == [None, None]
            until(lambda: "is offline" in notices(client).get("mqtt-readings", ""))
            reborn(60)
            assert plant.sample() == 16
            count, asked = len(list(site.estimates(dryer="north"))), len(plant.messages("NCMD", "Gateway"))
            sleeping = clock.settle()
            with broker.hung():
                clock.advance(90)
                sleeping.get_loop().call_soon_threadsafe(sleeping.set_result, None)
                until(lambda: "mqtt-broker" in notices(client))
                assert client.latest()["estimates"][0]["quality"] == "bad"
                broker.stop()
            assert len(list(site.estimates(dryer="north"))) == count
            births = len(plant.messages("NBIRTH"))
            broker.start()
            until(lambda: len(plant.messages("NCMD", "Gateway")) > asked)
            plant.send("NCMD", metric("Node Control/Rebirth", True, "Boolean"), node=OURS)
            until(lambda: len(plant.messages("NBIRTH")) > births)
            reborn(70)
            assert plant.sample() == 17
            until(lambda: not notices(client))


NOW, OLDEST = 1_000_000, 900_000
BAD_QUALITY = {"Quality": {"type": "Int32", "value": 0}}


@pytest.mark.parametrize(
    ("kind", "device", "message", "value", "needs_rebirth"),
    [
        ("DDATA", "Dryer", {"metrics": [metric(None, -7, "Int16", alias=0)]}, -7, False),
        ("DDATA", "Other", {"metrics": [metric("a", 9, "Int16")]}, -5, False),
        ("DDATA", "Dryer", {"metrics": [metric("a", 9, "Int16", isHistorical=True)], "timestamp": 1}, -5, False),
        ("DDATA", "Dryer", {"metrics": [metric("a", 9, "Int16", timestamp=OLDEST - 1)]}, None, True),
        ("DDATA", "Dryer", {"metrics": [metric("a", 9, "Int16")], "timestamp": OLDEST - 1}, None, True),
        ("DDATA", "Dryer", {"metrics": [metric("a", 9, "Int16", properties=BAD_QUALITY)]}, None, False),
        ("DDATA", "Dryer", {"metrics": [metric("a", None, "Int16")]}, None, False),
        ("DDATA", "Dryer", {"metrics": [metric("unknown", 9)]}, None, True),
        ("DDATA", "Other", {"seq": 3}, None, True),
        ("DDATA", "Dryer", b"\xff\xff", None, True),
        ("DDEATH", "Dryer", {}, None, False),
        ("NDEATH", None, {"metrics": [metric("bdSeq", 7, "Int64")]}, None, False),
        ("NDEATH", None, {"metrics": [metric("bdSeq", 6, "Int64")]}, -5, False),
        ("NBIRTH", None, {"seq": 0}, None, False),
    ],
)
def test_what_a_message_does_to_a_held_value(codec, kind, device, message, value, needs_rebirth):
    node = RemoteNode("Dryer")
    node.take("NBIRTH", None, codec({"timestamp": NOW, "seq": 0, "metrics": [metric("bdSeq", 7, "Int64")]}), OLDEST)
    birth = {"timestamp": NOW, "seq": 1, "metrics": [metric("a", -5, "Int16", alias=0, timestamp=1)]}
    node.take("DBIRTH", "Dryer", codec(birth), OLDEST)
    data = message if isinstance(message, bytes) else codec({"timestamp": NOW, "seq": 2} | message)
    node.take(kind, device, data, OLDEST)
    assert (node.metrics["a"].value if node.metrics else None, node.needs_rebirth) == (value, needs_rebirth)


@pytest.mark.parametrize(
    ("running", "read", "said"),
    [
        (None, GATEWAY, "must say when it runs"),
        ("b > 0", GATEWAY | {"node": "Plant/#"}, "cannot be a Sparkplug id"),
        ("b > 0", GATEWAY | {"signals": {"d": "TT-1"}}, "no signal called d"),
    ],
)
def test_check_names_a_mistake_in_the_settings(tmp_path, running, read, said):
    with mosquitto(tmp_path) as broker:
        mqtt = {"url": broker.url, "sparkplug": {"group": "Plant", "read": {"north": read}}}
        with make_site(tmp_path, frame_data("model"), data=site_data(running=running) | {"mqtt": mqtt}):
            assert said in dryframe(tmp_path, "check", status=1).out
