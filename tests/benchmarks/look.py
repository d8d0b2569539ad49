"""Looking at a simulated drum's history in the console, beside a pandas script that reads and thins the same files.

Usage: python -m tests.benchmarks.look [DAYS…]
Times are processor seconds of the work that the server's worker does. A month is the usual size.
"""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from dryframe.adapters.console.engineer import kept_history, tasks
from dryframe.adapters.console.engineer.uploads import DataFileSet
from dryframe.adapters.files import Options
from dryframe.engine import Site
from tests.benchmarks.workload import DRYFRAME, measured

COLUMNS = 700  # as on a screen 1920 px wide


def seconds(job, rounds=3):
    """Return the least processor time of a job."""

    def once():
        start = time.process_time()
        job()
        return time.process_time() - start

    return min(once() for _ in range(rounds))


def read_and_thin():
    history = pd.read_csv("history.csv", parse_dates=["time"], index_col="time")
    pd.read_csv("lab.csv", parse_dates=["time", "reported"])
    history.resample((history.index[-1] - history.index[0]) / COLUMNS).agg(["min", "max"])


def measure(days):
    """Return one row of the table."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        measured([*DRYFRAME, "simulate", "drum", "--days", days, "--seed", 21])
        with Site(folder) as site:
            files, quiet = DataFileSet([Path("history.csv")], [Path("lab.csv")], Options()), lambda *_: None
            first = seconds(lambda: kept_history.prepare(site, "drum", files, quiet), 2)
            view = kept_history.view(site, "drum", None, None, COLUMNS)
            start = round(view.whole[0]) * 1000
            whole, day = (
                seconds(lambda ends=ends: kept_history.view(site, "drum", *ends, COLUMNS))
                for ends in ((None, None), (start, start + 86_400 * 10**6))
            )
            tasks.train(site, ["drum"], {"fallbacks": False, "control": False}, quiet)
            result = seconds(lambda: tasks.training_result(site, "drum", ""))
        return days, first, whole, sum(map(len, view.charts.charts)) / 1000, day, result, seconds(read_and_thin)


if __name__ == "__main__":
    headers = "days", "first reading, s", "whole view, s", "its size, kB", "one day, s", "result page, s", "pandas, s"
    print(tabulate([measure(int(days)) for days in sys.argv[1:] or (30, 300)], headers, floatfmt=".3g"))
