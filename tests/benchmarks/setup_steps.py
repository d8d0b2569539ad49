"""The set-up's steps on a simulated drum's files, beside a pandas script that reads and describes the same files.

Usage: python -m tests.benchmarks.setup_steps [DAYS…]
Times are processor seconds of the work that the server's worker does. A month is the usual size.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from dryframe.adapters.console.engineer import kept_history
from dryframe.adapters.console.setup import tasks
from dryframe.adapters.console.setup.progress import Setups
from dryframe.adapters.files.drafting.new_site import create_site_file, empty_site_text
from dryframe.engine import Site
from tests.benchmarks.look import seconds
from tests.benchmarks.workload import DRYFRAME, measured

FILES, KEY = ("history.csv", "lab.csv"), "0" * 12


def quiet(*_):
    pass


def one_set_up(folder):
    """Take the files through a set-up in a new site, and return the seconds of each step."""
    create_site_file(folder, empty_site_text())
    uploaded, setups = [Path(shutil.copy(name, folder)) for name in FILES], Setups(folder)

    def review():
        with setups.changing(KEY, "engineer") as setup:
            setup.answers.name, setup.answers.type = "drum", "DrumDryer"
            setup.review = tasks.read(site, setup, quiet)

    def save():
        setup = setups.find(KEY)
        draft, setup.review = tasks.draft_dryer(site, setup, quiet)
        tasks.save_dryer(site, setup, setup.answers.stamp, draft)

    with Site(folder) as site:
        site.sync()
        steps = (
            lambda: tasks.add_files(site, KEY, uploaded),
            review,
            save,
            lambda: kept_history.prepare(site, "drum", None, quiet),
        )
        return [seconds(step, 1) for step in steps]


def read_and_describe():
    for name in FILES:
        pd.read_csv(name, parse_dates=["time"]).describe()


def measure(days):
    """Return one row of the table."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        measured([*DRYFRAME, "simulate", "drum", "--days", days, "--seed", 21])
        rounds = [one_set_up(Path(folder) / f"site-{number}") for number in range(2)]
        return days, Path(FILES[0]).stat().st_size / 1e6, *map(min, *rounds), seconds(read_and_describe, 2)


if __name__ == "__main__":
    headers = "days", "history, MB", "upload and guess, s", "review, s", "save, s", "first look, s", "pandas, s"
    print(tabulate([measure(int(days)) for days in sys.argv[1:] or (30, 300)], headers, floatfmt=".3g"))
