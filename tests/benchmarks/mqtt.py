"""Samples as JSON through Mosquitto, each answered before the next, beside a script that runs the network and stores.

Usage: python -m tests.benchmarks.mqtt [SAMPLES…]
"""

import json
import queue
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import yaml

from tests.adapters.mqtt.peers import mosquitto, peer
from tests.benchmarks import live_workload, workload
from tests.support.server import serve_command, tokens_of

_SCRIPT = """
import json, sqlite3, sys, numpy, onnxruntime
from paho.mqtt.client import CallbackAPIVersion, Client
network, database = onnxruntime.InferenceSession(sys.argv[2]), sqlite3.connect(sys.argv[3])
database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE estimates (sample, value)")
def answer(client, _, message):
    sample = json.loads(message.payload)
    value = network.run(None, {"v0": numpy.array([list(sample["signals"].values())], "f4")})[0].item()
    with database:
        database.execute("INSERT INTO estimates VALUES (?, ?)", (message.payload, value))
    client.publish("script/drum-0/estimates", json.dumps({"estimates": [{"time": sample["time"], "value": value}]}))
client = Client(CallbackAPIVersion.VERSION2)
client.on_message = answer
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("script/drum-0/samples")
client.loop_forever()
"""


def milliseconds_each(broker, topic, count):
    """Send samples one after another, each once the last is answered, and return the mean time to an answer."""
    with peer(broker, f"{topic}/drum-0/estimates") as plant:
        answers = queue.SimpleQueue()
        plant.on_message = lambda _client, _data, message: answers.put(json.loads(message.payload))
        start = time.perf_counter()
        for signals in live_workload.readings(count):
            sent = datetime.now(UTC)
            plant.publish(f"{topic}/drum-0/samples", json.dumps({"time": sent.isoformat(), "signals": signals}))
            while not answered(answers.get(timeout=30), sent):
                pass
        return 1000 * (time.perf_counter() - start) / count


def answered(message, sent):
    """Whether a message has the estimate of the sample that was sent at this time."""
    return any(e["value"] and datetime.fromisoformat(e["time"]) == sent for e in message.get("estimates", ()))


def main(counts):
    with tempfile.TemporaryDirectory() as scratch, mosquitto(work := Path(scratch)) as broker:
        with live_workload.make_site(work / "site", 1) as site:
            tokens = tokens_of(site)
        with (work / "site" / "site.yaml").open("a") as file:
            yaml.safe_dump({"mqtt": {"url": broker.url, "json": {"take": ["samples"]}}}, file)
        arguments = str(broker.port), workload.write_onnx(work / "drum.onnx"), work / "script.db"
        script = subprocess.Popen([sys.executable, "-c", _SCRIPT, *arguments])
        try:
            with serve_command(work / "site", tokens):
                time.sleep(5)  # until both have subscribed
                for count in counts:
                    ours, theirs = (milliseconds_each(broker, topic, count) for topic in ("dryframe", "script"))
                    print(f"{count:,} samples: {ours:.2f} ms each, against {theirs:.2f} ms: {theirs / ours:.2f}×")
        finally:
            script.kill()
            script.wait()


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1000, 10_000])
