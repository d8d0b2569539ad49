"""A server to which 200 dryers send a sample a second each, at first alone and then beside traces and a long query.

Usage: python -m tests.benchmarks.live_load [--seconds N] [--database URL]
"""

import argparse
import asyncio
import json
import re
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from tests.benchmarks import live_workload
from tests.support.server import serve_command, tokens_of, until

DRYERS = 200
LONG_QUERY = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }"  # runs until the server's time limit


async def paced(client, dryer, start, seconds):
    """Send a sample a second, and return each answer's delay. A plain socket leaves the cores to the server."""
    url, delays = httpx.URL(client.url), []
    reader, writer = await asyncio.open_connection(url.host, url.port)
    head = f"POST /v1/dryers/{dryer}/samples HTTP/1.1\r\nAuthorization: Bearer {client.tokens['ppcs']}\r\n"
    for second, signals in enumerate(live_workload.readings(seconds)):
        await asyncio.sleep(start + second - time.monotonic())
        body = json.dumps({"signals": signals})
        writer.write(f"{head}Host: {url.host}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
        answer = json.loads(await reader.readexactly(int(length)))
        delays.append(time.monotonic() - start - second)
        assert answer["estimates"][0]["quality"] == "good", answer
    writer.close()
    return delays


async def plant(client, seconds, spread):
    """Send from every dryer at once, staggered over `spread` seconds, and return all the delays."""
    start = time.monotonic() + 1
    senders = (paced(client, f"drum-{n}", start + spread * n / DRYERS, seconds) for n in range(DRYERS))
    return np.concatenate(await asyncio.gather(*senders))


@contextmanager
def auditing(client, done):
    """Keep a trace and a long query running until the block ends, and append each one's kind and seconds to `done`."""
    stop = threading.Event()

    def ask(kind, request):
        while not stop.is_set():
            began, response = time.monotonic(), request()
            assert response.status_code in (200, 422), response.text
            done.append((kind, time.monotonic() - began))

    asked = {
        "traces": lambda: client.auditor.get(f"/v1/estimates/{DRYERS * 5}"),
        "queries": lambda: client.engineer.post("/v1/query", json={"sparql": LONG_QUERY}),
    }
    threads = [threading.Thread(target=ask, args=kind_and_request) for kind_and_request in asked.items()]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for thread in threads:
        thread.join()


def main(work, options):
    """Print the delays of 200 dryers."""
    site = live_workload.make_site(work, DRYERS, "1s", options.database)
    with site, serve_command(work, tokens_of(site)) as client:
        process, done = psutil.Process(client.process.pid), []

        def measure(name, spread):
            before = sum(process.cpu_times()[:2])
            delays = asyncio.run(plant(client, options.seconds, spread)) * 1000
            busy = (sum(process.cpu_times()[:2]) - before) / options.seconds
            middle, high, worst = np.percentile(delays, [50, 99, 100])
            print(f"{name}: {(delays >= 1000).sum()} of {len(delays):,} late (over a period);", end=" ")
            print(f"median {middle:.1f} ms, 99 % {high:.1f} ms, worst {worst:.1f} ms; {busy:.0%} of a core")

        until(lambda: len(site.runs()) == DRYERS, 120)
        measure("spread over each second", 1)
        measure("all on the second", 0)
        with auditing(client, done):
            measure("spread, beside traces and a query", 1)
        for kind in ("traces", "queries"):
            lengths = [length for done_kind, length in done if done_kind == kind]
            print(f"  {len(lengths):,} {kind} ran beside them, for {sum(lengths):.0f} s")
        assert site.verify().recomputed == 3 * DRYERS * options.seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--database")
    parser.add_argument("--seconds", type=int, default=30)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args())
