"""`worth` as a command, in Python and in the console, on files of the simulated drum and on its live journal.

Usage: python -m tests.benchmarks.worth_speed [--days N…] [--only files|journal]
A month of 30 s samples is the usual size. The figures are processor seconds, with those of the server's worker.
"""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from tabulate import tabulate

from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.files import Options
from tests.benchmarks.archives import DAY, WEEK, fill, simulated
from tests.benchmarks.features import processor_time
from tests.benchmarks.workload import DRYFRAME, measured
from tests.engine.training.drum import drum_site
from tests.support.server import StillClock, console_page, served

FILES = Path("history.csv"), Path("lab.csv")


def seconds(job):
    """Return the processor time that a job takes, in this process and its children."""

    def clock():
        return processor_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(True))

    start = clock()
    job()
    return clock() - start


def write_files(site, block, lab):
    """Write the samples and the lab's results as exports."""
    readings = zip(site.plan("drum").signals, block.readings, strict=True)
    history = {signal.name: np.where(np.isnan(row), None, row).tolist() for signal, row in readings if not signal.lab}
    pl.DataFrame({"time": block.time.astype("M8[us]"), **history}).write_csv(FILES[0])
    results = pl.DataFrame(
        [(r.time, r.reported, r.name, r.value) for r in lab], ("time", "reported", "n", "v"), orient="row"
    )
    results.cast({"time": pl.Datetime, "reported": pl.Datetime}).pivot("n", values="v").write_csv(FILES[1])


def post(server, site, **fields):
    """Send the page's form, wait for any job, and fetch the findings."""
    console_page(server, site, "/worth")
    answer = server.nobody.post("/console/worth/drum", data=fields, timeout=600).json()
    while "job" in answer:
        answer = server.nobody.get(answer["job"]).json()
    assert "go" in answer, answer
    assert "worth-lead" in console_page(server, site, "/worth")


def measure(days, only):
    """Yield the timings of each kind of data."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), drum_site(Path(folder)) as site:
        block, lab = simulated(site, days * DAY, Path(folder))
        past, clock = block.cut(0, 2 * WEEK), StillClock()
        site.train(
            "drum",
            [past],
            [result for result in lab if result.reported <= past.time[-1]],
            activate=True,
            fallbacks=False,
        )
        write_files(site, block, lab)
        uploads.keep(site.store.folder, "drum", uploads.DataFileSet([FILES[0]], [FILES[1]], Options()))
        if only != "files":
            fill(site, block, [result for result in lab if result.reported <= block.time[-1]])
        clock.wall = block.time.item(-1)
        ways = {"files": (FILES, (FILES[0], "--lab", FILES[1]), "history"), "journal": ((), (), "live")}
        with served(site, clock) as server:
            for name, (data, words, source) in ways.items():
                if only in (None, name):
                    jobs = (
                        lambda words=words: measured([*DRYFRAME, "worth", "drum", *words, "--out", "worth.html"]),
                        lambda data=data: site.worth("drum", *data),
                        lambda source=source: post(server, site, source=source),
                        lambda source=source: post(server, site, source=source, throughput="4,7", hours="8000"),
                    )
                    yield name, days, *map(seconds, jobs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, nargs="+", default=[30, 300])
    parser.add_argument("--only", choices=("files", "journal"))
    options = parser.parse_args()
    rows = [row for days in options.days for row in measure(days, options.only)]
    print(tabulate(rows, ("data", "days", "command", "Python", "console", "new prices"), floatfmt=".2f"))


if __name__ == "__main__":
    main()
