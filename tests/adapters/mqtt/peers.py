"""A Mosquitto on loopback, another client of it, and the grain case as a site."""

import csv
import getpass
from contextlib import contextmanager
from datetime import datetime

import pytest
import yaml
from paho.mqtt.client import CallbackAPIVersion, Client

from dryframe.engine import Site
from tests.adapters.sources.servers import ServerProcess
from tests.support.plant import write_yaml
from tests.support.programs import need_program
from tests.support.server import free_ports, until


@contextmanager
def mosquitto(folder, *lines):
    """Run a broker, with further `lines` of configuration. It has a `url`."""
    program = need_program("mosquitto")
    (port,) = free_ports(1)
    settings = [f"user {getpass.getuser()}", "set_tcp_nodelay true", f"listener {port} 127.0.0.1"]
    (folder / "mosquitto.conf").write_text(
        "\n".join([*settings, *(lines or ["allow_anonymous true"]), ""]), newline="\n"
    )
    broker = ServerProcess(port, program, "-c", folder / "mosquitto.conf")
    broker.url = f"mqtt://127.0.0.1:{port}"
    broker.start()
    try:
        yield broker
    finally:
        broker.stop()


@contextmanager
def peer(broker, topic):
    """Give a client that is subscribed to `topic`, also after a restart of the broker. It keeps what it `received`."""
    client, subscribed = Client(CallbackAPIVersion.VERSION2), []
    client.received = []
    client.on_connect = lambda *_: client.subscribe(topic, 1)
    client.on_subscribe = lambda *_: subscribed.append(topic)
    client.on_message = lambda _client, _data, message: client.received.append(message)
    client.reconnect_delay_set(1, 1)
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    try:
        until(lambda: subscribed)
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def notices(client):
    """Return the server's own advisories on `north`, by name."""
    advisories = client.live.current("north").advisories
    return {a.key.removeprefix("notice:"): a.message for a in advisories if a.active and "notice:mqtt" in a.key}


def grain_rows(case, stretch):
    """Return the time, the row of history.csv and the row of expected.csv of each chosen sample."""
    history, expected = (
        csv.DictReader((case / f"{name}.csv").read_text().splitlines()) for name in ("history", "expected")
    )
    rows = [
        (datetime.fromisoformat(answer["time"]), row, answer) for row, answer in zip(history, expected, strict=True)
    ]
    return rows if stretch is None else [rows[index] for index in stretch]


def grain_site(case, folder, mqtt, running=False):
    """Return the grain case's site. With `running`, it has the signal `on` as its running condition."""
    data = yaml.safe_load((case / "site.yaml").read_text()) | {"mqtt": mqtt}
    if running:
        data["dryers"]["north"]["signals"]["on"], data["dryers"]["north"]["running"] = {"unit": "one"}, "on > 0"
    write_yaml(folder / "site.yaml", data)
    site = Site(folder)
    site.register(sorted((case / "frames").glob("*.yaml")), activate=True)
    return site


def assert_as_expected(expected, value, quality, frame):
    assert (quality, (frame or "").partition("@")[0]) == (expected["quality"], expected["frame"]), expected
    assert value == (pytest.approx(float(expected["value"]), abs=1e-9) if expected["value"] else None)
