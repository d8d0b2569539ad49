"""Each feature as a command, in Python and over HTTP, on a simulated drum, beside a script that a user would write.

Usage: python -m tests.benchmarks.features [--cpu] [--days N…] [--only FEATURE…]
A month of 30 s samples is the usual size. With --cpu, the commands and Python are timed by processor time.
"""

import argparse
import json
import resource
import statistics
import sys
import tempfile
import time
from collections import deque
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from dryframe.adapters.files import read_history, read_lab
from dryframe.engine import Site
from tests.benchmarks.workload import DRYFRAME, measured
from tests.support.server import serve_command, tokens_of, until

READ = """
import pandas
history = pandas.read_csv("history.csv", parse_dates=["time"])
lab = pandas.read_csv("lab.csv", parse_dates=["time", "reported"])
"""
SURVEY = "print(history.describe(), lab.describe(), history.time.diff().max(), (history.diff() == 0).mean())"
_FIT = (
    READ
    + """
from sklearn import model_selection, neural_network, pipeline, preprocessing
rows = pandas.merge_asof(lab, history, on="time").dropna()
network = neural_network.MLPRegressor(hidden_layer_sizes=(36, 36, 36), max_iter=1000, random_state=0)
model = pipeline.make_pipeline(preprocessing.StandardScaler(), network)
penalties = {"mlpregressor__alpha": [0.01, 0.1, 1, 10]}
model_selection.GridSearchCV(model, penalties, cv=5).fit(rows[history.columns[1:]], rows.moisture)
"""
)
_LIST = """
import pandas, sqlite3, sys
rows = pandas.read_sql("SELECT * FROM estimates WHERE run = 2", sqlite3.connect("site.db"))
rows.to_json(sys.stdout, orient="records", double_precision=15)
"""
_COPY = "import sqlite3; sqlite3.connect('site.db').backup(sqlite3.connect('scratch/copy.db'))"
_SPARQL = "SELECT ?frame WHERE { ?frame a df:Frame }"
_PLAN = {"air_temp": 100, "air_flow": 40}
_START = {"moisture": 300, "material_temp": 21, "vitamin_c": 100}


class Feature(NamedTuple):
    """One operation, in each of the ways that it can be asked for, with its peer's script."""

    name: str
    command: str  # split at spaces, but for a last argument after " -- "
    python: Any = None  # takes the open site
    http: tuple | None = None  # method, path and body
    console: tuple | None = None  # path below /console, and the fields of a form to post
    peer: str | None = None
    plant: str = "drum"
    rounds: int = 3


def files(site, dryer="drum"):
    """Read the history and the lab results in the working directory."""
    plan = site.plan(dryer)
    return read_history([Path("history.csv")], plan), read_lab([Path("lab.csv")], plan).results


def features(middle):
    """Return the features in the order in which they must run. `middle` is the id of an estimate to trace."""
    both, question = "history.csv --lab lab.csv", {"start": _START, "changes": [{"signals": _PLAN}]}
    described = [f"--{key} {n}={v}" for key, given in (("start", _START), ("set", _PLAN)) for n, v in given.items()]
    return [
        Feature("init", f"--site scratch init {both} --timezone UTC", peer=READ + SURVEY),
        Feature("train", f"train drum {both} --activate", peer=_FIT, rounds=1),
        Feature("estimate", f"estimate drum {both}", rounds=1),
        Feature("verify", "verify", Site.verify, ("POST", "/v1/verify", {}), rounds=1),
        Feature("estimates", "estimates --run 2 --json", lambda site: deque(site.estimates(run=2), 0), peer=_LIST),
        Feature("trace", f"trace {middle}", lambda site: site.trace(middle), ("GET", f"/v1/estimates/{middle}", None)),
        Feature("report", "report drum --run 2", lambda site: site.report("drum", run=2)),
        Feature("backup", "backup scratch/copy.db", lambda site: site.backup("scratch/copy.db"), peer=_COPY),
        Feature("check", f"check drum {both}", lambda site: site.check("drum", *files(site)), peer=READ + SURVEY),
        Feature("evaluate", f"evaluate drum {both}", lambda site: site.evaluate("drum", *files(site)), rounds=1),
        Feature("frames", "frames", Site.frames, ("GET", "/v1/frames", None)),
        Feature(
            "query", f"query -- {_SPARQL}", lambda site: site.query(_SPARQL), ("POST", "/v1/query", {"sparql": _SPARQL})
        ),
        Feature("export", "export", Site.export),
        Feature("advise", "advise drum --run 2", lambda site: site.advise("drum", run=2)),
        Feature("rules derive", "rules derive drum", lambda site: site.derive_rules("drum"), rounds=1),
        Feature("train --recurrent", f"train bed {both} --recurrent --activate", plant="bed", rounds=1),
        Feature(
            "forecast",
            f"forecast bed {' '.join(described)}",
            lambda site: site.forecast("bed", **question),
            ("POST", "/v1/dryers/bed/forecast", question),
            plant="bed",
        ),
    ]


def processor_time():
    """Return the CPU seconds of this process and its ended children."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def seconds(job, rounds, clock):
    """Return the median time of a job, emptying the scratch folder before each round."""

    def once():
        for leftover in Path("scratch").iterdir():
            leftover.unlink()
        start = clock()
        job()
        return clock() - start

    return statistics.median(once() for _ in range(rounds))


def timings(feature, site, server, clock):
    """Time a feature in each of its ways."""
    words, _, last = feature.command.partition(" -- ")
    jobs = {"command": lambda: measured([*DRYFRAME, *words.split(), *filter(None, [last])])}
    if feature.python:
        jobs["Python"] = lambda: feature.python(site)
    if feature.peer:
        jobs["script"] = lambda: measured([sys.executable, "-W", "ignore", "-c", feature.peer])
    by_way = {name: seconds(job, feature.rounds, clock) for name, job in jobs.items()}
    if feature.http:
        method, path, body = feature.http
        ask = lambda: server.engineer.request(method, path, json=body, timeout=600).raise_for_status()  # noqa: E731
        by_way["HTTP"] = seconds(ask, feature.rounds, time.perf_counter)
    if feature.console:
        by_way["console"] = seconds(lambda: server.console(*feature.console), feature.rounds, time.perf_counter)
    print(feature.name, json.dumps(by_way), file=sys.stderr)
    return by_way


def measure(days, only, clock):
    """Yield each feature's timings on `days` of history. The bed's batches are short, so it has a tenth of the days."""
    for plant, length in (("drum", days), ("bed", days / 10)):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("scratch").mkdir()
            measured([*DRYFRAME, "simulate", plant, "--days", length, "--seed", 21])
            with Site() as site, serve_command(folder, tokens_of(site)) as server:
                until(site.runs)  # the live run comes first, so the replay is run 2
                for feature in features(middle=days * 1440):
                    needed = feature.name.startswith("train") or feature.name == "estimate"
                    if feature.plant == plant and (needed or not only or feature.name in only):
                        yield feature.name, timings(feature, site, server, clock)


def cell(sizes, name):
    """Return one cell of the table, with a figure for each size of history."""
    if name != "ratio":
        return " / ".join(
            f"{by_way[name]:.2g}" if by_way[name] < 10 else f"{by_way[name]:.0f}" for by_way in sizes if name in by_way
        )
    return " / ".join(f"{by_way['script'] / by_way['command']:.1f}×" for by_way in sizes if "script" in by_way)


def main(measure, days):
    """Print a table of what `measure` yields for each size of history."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--days", type=int, nargs="+", default=days)
    parser.add_argument("--only", nargs="+")
    options, table = parser.parse_args(), {}
    for size in options.days:
        for name, by_way in measure(size, options.only, processor_time if options.cpu else time.perf_counter):
            table.setdefault(name, []).append(by_way)
    columns = "command", "Python", "HTTP", "console", "script", "ratio"
    rows = [(name, *(cell(sizes, column) for column in columns)) for name, sizes in table.items()]
    print(tabulate(rows, (f"seconds for {' / '.join(map(str, options.days))} days", *columns), "github"))


if __name__ == "__main__":
    main(measure, [10, 300])
