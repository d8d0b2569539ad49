"""The real server, killed, frozen and cut off from its database or its disk."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime

import httpx
import psutil
import pytest

from tests.support.plant import dryframe, frame_data, make_site, site_data
from tests.support.postgres import cluster
from tests.support.requirements import needs_linux
from tests.support.server import Client, at, serve_command, served, tokens_of, until

LINE = frame_data("line", 10, slope=0.1)
SAMPLE = {"signals": {"a": 20, "b": 1, "c": 1}}


def quality(client):
    return client.latest()["estimates"][0]["quality"]


def outage(client, begin, end):
    """The period is 200 ms."""
    answered = [until(lambda: client.post(SAMPLE).json().get("estimates"))[0]["id"]]
    begin()
    refusal = client.post(SAMPLE)
    assert (refusal.status_code, "database" in refusal.text) == (503, True)
    time.sleep(0.6)
    assert (quality(client), client.latest()["estimates"][0]["value"]) == ("bad", None)
    end()
    answered.append(until(lambda: client.post(SAMPLE).json().get("estimates"))[0]["id"])
    assert until(lambda: client.post(SAMPLE) and quality(client) == "good")
    assert answered == [1, 2]


@pytest.fixture
def own_postgres():
    """A server that the test may stop: its URL, and `control(verb)`."""
    with cluster() as server:
        yield server.url, server.control


def test_a_stopped_database(tmp_path, own_postgres):
    url, control = own_postgres
    with make_site(tmp_path, LINE, database=url, period="200ms") as site, served(site) as client:
        outage(client, lambda: control("stop"), lambda: control("start"))
        assert site.verify().ok


@pytest.mark.long
def test_a_server_that_starts_before_its_database(tmp_path, own_postgres):
    url, control = own_postgres
    with make_site(tmp_path, LINE, database=url) as site:
        tokens = tokens_of(site)
    control("stop")
    threading.Timer(5, control, ["start"]).start()
    with serve_command(tmp_path, tokens) as client:
        assert "Waiting for it" in client.log()
        assert client.post(SAMPLE).is_success


@needs_linux("limits the size of a process's files")
def test_a_full_disk(tmp_path):
    """A limit on the size of the server's files stands in for the disk."""
    with make_site(tmp_path, LINE, period="200ms") as site, serve_command(tmp_path, tokens_of(site)) as client:

        def limit(size):
            psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

        outage(client, lambda: limit(0), lambda: limit(psutil.RLIM_INFINITY))
        assert site.verify().ok
        assert "Traceback" not in client.log()


@contextmanager
def posting(client, dryers, answers):
    """Two connections a dryer, each sending as fast as it is answered."""
    stop = threading.Event()

    def send(dryer):
        own = Client(client.url, {"ppcs": client.tokens["ppcs"]})
        with suppress(httpx.TransportError):
            while not stop.is_set():
                samples = [{"signals": {"a": random.uniform(0, 100)}} for _ in range(random.choice([1, 1, 5]))]
                answers.extend(own.post(samples, dryer).json().get("estimates", ()))
        own.close()

    with ThreadPoolExecutor(2 * len(dryers)) as pool:
        senders = [pool.submit(send, dryer) for dryer in dryers * 2]
        try:
            yield
        finally:
            stop.set()
    assert not any(sender.exception() for sender in senders)


def check_journal(site, answers):
    stored = {estimate.id: estimate for estimate in site.estimates()}
    assert len({(estimate.dryer, estimate.time) for estimate in stored.values()}) == len(stored)
    assert len({answer["id"] for answer in answers}) == len(answers)
    for answered in answers:
        kept = stored[answered["id"]]
        assert (kept.dryer, kept.time, kept.value) == (
            answered["dryer"],
            datetime.fromisoformat(answered["time"]),
            answered["value"],
        )
    assert site.verify().recomputed == len(stored)


def kill_loop(folder, database, kills):
    """Beside the load, one sender has times of its own and sends each sample until it is answered."""
    dryers, answers, chance, second = ["d1", "d2", "d3"], [], random.Random(0), 0
    data = site_data()
    data["dryers"] |= {name: site_data()["dryers"]["north"] for name in dryers}
    with make_site(folder, LINE, data=data, database=database) as site:
        tokens = tokens_of(site)
        for kill in range(kills + 1):
            with serve_command(folder, tokens) as client:
                until(lambda client=client: client.latest()["status"] != "standby")
                with posting(client, dryers, answers), suppress(httpx.TransportError):
                    threading.Timer(chance.uniform(0.2, 0.8), client.process.kill).start()
                    while True:
                        answers += client.post(SAMPLE | {"time": at(second).isoformat()}).json()["estimates"]
                        second += 1
                        if kill == kills:
                            break
        check_journal(site, answers)
        assert [estimate.time for estimate in site.estimates(dryer="north")] == [
            at(earlier) for earlier in range(second)
        ]
        print(f"\n{kills} kills: {len(answers):,} answered estimates, all in the journal once")


def test_kill_9_under_load(tmp_path):
    kill_loop(tmp_path, None, 2)


@pytest.mark.long
def test_50_kills_under_load(tmp_path, database):
    kill_loop(tmp_path, database, 50)


def test_a_command_adds_to_the_run_of_a_busy_server(tmp_path, database):
    answers = []
    with make_site(tmp_path, LINE, database=database) as site, served(site) as client:
        with posting(client, ["north"], answers):
            until(lambda: len(answers) > 20)
            dryframe(tmp_path, "sensor", "north", "a", "out-of-service")
            assert client.post(SAMPLE).json()["estimates"][0]["reason"] == "a is out of service"
        check_journal(site, answers)


def freeze_while_writing(process, url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as watcher:
        while True:
            psutil.Process(process.pid).suspend()
            time.sleep(0.05)
            locks = "SELECT 1 FROM pg_locks l JOIN pg_database d ON d.oid = l.database WHERE locktype = 'advisory'"
            if watcher.execute(f"{locks} AND datname = current_database()").fetchone():
                return
            psutil.Process(process.pid).resume()
            time.sleep(random.uniform(0, 0.01))


@pytest.mark.parametrize("fate", ["frozen", pytest.param("killed", marks=pytest.mark.long)])
def test_a_waiting_server_takes_over_within_10_s(tmp_path, postgres, fate):
    answers = []
    with make_site(tmp_path, LINE, database=postgres) as site:
        tokens = tokens_of(site)
        with serve_command(tmp_path, tokens) as first, served(site, tokens=tokens) as second:
            with posting(first, ["north"], answers):
                until(lambda: answers)
                assert (second.post(SAMPLE).status_code, second.latest()["status"]) == (503, "standby")
                freeze_while_writing(first.process, postgres) if fate == "frozen" else first.process.kill()
                began = time.monotonic()
                try:
                    answers += until(lambda: second.post(SAMPLE).json().get("estimates"), seconds=10)
                    print(f"\n{fate}: the other server answered after {time.monotonic() - began:.1f} s")
                finally:
                    with suppress(psutil.NoSuchProcess):
                        psutil.Process(first.process.pid).resume()
            if fate == "frozen":
                assert (first.post(SAMPLE).status_code, quality(first), quality(second)) == (503, "bad", "good")
        check_journal(site, answers)
