"""What people do at a site that has been running, through each interface, on a live journal of the simulated drum.

Usage: python -m tests.benchmarks.in_service [--cpu] [--days N…] [--only FEATURE…]
A month of 30 s samples is the usual size. A console page is timed until its HTML has come, jobs included.
"""

import gzip
import tempfile
from collections import deque
from contextlib import chdir
from datetime import timedelta
from functools import partial
from pathlib import Path

import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

from dryframe.engine.times import moment
from tests.benchmarks.archives import DAY, WEEK, fill, simulated
from tests.benchmarks.features import READ, SURVEY, Feature, main, timings
from tests.engine.training.drum import drum_site
from tests.support.server import StillClock, console_page, served

_SQL = """
import pandas, sqlite3, sys
pandas.read_sql("{}", sqlite3.connect("site.db")).to_json(sys.stdout, orient="records")
"""
_FOREST = """
import onnxruntime, pandas
answers = pandas.read_csv("answers.csv")
session = onnxruntime.InferenceSession("forest.onnx")
session.run(None, {"X": answers.drop(columns="moisture").to_numpy("f4")})
"""


def write_files(site, block, lab):
    """Write the samples and results as exports, and a forest fitted to them as ONNX with its answers."""
    signals = [signal.name for signal in site.plan("drum").signals]
    history = pd.DataFrame(dict(zip(signals, block.readings, strict=True))).drop(columns="inlet_dry_matter")
    history.insert(0, "time", pd.to_datetime(block.time, unit="us"))
    history.to_csv("history.csv", index=False)
    Path("history.csv.gz").write_bytes(gzip.compress(Path("history.csv").read_bytes(), 1))
    results = pd.DataFrame(
        {"time": result.time, "reported": result.reported, result.name: result.value} for result in lab
    )
    results[["time", "reported"]] = results[["time", "reported"]].apply(pd.to_datetime, unit="us")
    results.to_csv("lab.csv", index=False)
    rows = pd.merge_asof(results[["time", "moisture"]].sort_values("time"), history, on="time").dropna()
    inputs = rows[history.columns[1:]]
    forest = RandomForestRegressor(50, max_depth=8, random_state=0).fit(inputs, rows.moisture)
    Path("forest.onnx").write_bytes(to_onnx(forest, inputs.to_numpy("f4")[:1]).SerializeToString())
    inputs.assign(moisture=forest.predict(inputs)).to_csv("answers.csv", index=False)


def features(block, last):
    """Return the features in the order in which they must run. `last` is the id of the newest estimate."""
    both = "history.csv --lab lab.csv"
    start, end = (moment(block.time.item(row), "UTC") for row in (len(block) // 2, len(block) // 2 + DAY))
    day = {"start": f"{start:%Y-%m-%dT%H:%MZ}", "end": f"{end:%Y-%m-%dT%H:%MZ}"}
    history, lab = (pd.read_csv(name, parse_dates=["time"]) for name in ("history.csv", "lab.csv"))
    return [
        Feature(
            "trace --since 8h",
            f"trace {last} --since 8h",
            lambda site: site.movement(last, timedelta(hours=8)),
            ("GET", f"/v1/estimates/{last}/movement?since=8h", None),
            ("/dryers/drum/movement?output=moisture&span=8h",),
        ),
        Feature("releases", "releases", lambda site: site.releases(), ("GET", "/v1/releases", None), ("/frames",)),
        Feature(
            "rollback --preview",
            "rollback drum:2 --preview",
            lambda site: site.rollback("drum:2", preview=True),
            ("POST", "/v1/releases/drum:2/rollback", {"preview": True}),
            ("/changes/rollback?of=drum:2",),
        ),
        Feature(
            "compare",
            "compare drum drum:1 drum:2",
            lambda site: site.compare("drum", "drum:1", "drum:2"),
            ("GET", "/v1/releases/drum:1/comparison/drum:2?dryer=drum", None),
            ("/knowledge/compare", {"dryer": "drum", "of": "drum:1", "with": "drum:2"}),
            rounds=1,
        ),
        Feature(
            "activity",
            "activity engineer",
            lambda site: deque(site.activity("engineer"), 0),
            ("GET", "/v1/activity?find=engineer", None),
            ("/journal?find=engineer",),
        ),
        Feature(
            "lab list",
            "lab list drum",
            lambda site: list(site.lab_results("drum")),
            console=("/dryers/drum/lab",),
            peer=_SQL.format("SELECT * FROM lab_results"),
        ),
        Feature("lab load, unchanged", "lab load drum lab.csv"),
        Feature(
            "lab accept",
            "lab accept drum --reason timing",
            lambda site: site.accept_lab_level("drum", reason="timing"),
            ("POST", "/v1/dryers/drum/lab/accept", {"reason": "timing"}),
        ),
        Feature("search", "estimates drum --quality uncertain", console=("/search?dryer=drum&quality=uncertain",)),
        Feature(
            "estimates as a DataFrame",
            "estimates drum --json",
            lambda site: site.estimates(dryer="drum").to_pandas(),
            peer=_SQL.format("SELECT * FROM estimates"),
            rounds=1,
        ),
        Feature(
            "verify of a day",
            f"verify --from {day['start']} --to {day['end']}",
            lambda site: site.verify(start=start, end=end),
            ("POST", "/v1/verify", day),
            ("/journal/verify", day),
            rounds=1,
        ),
        Feature(
            "check of gzip; of DataFrames",
            "check drum history.csv.gz --lab lab.csv",
            lambda site: site.check("drum", history, lab),
            peer=READ.replace("history.csv", "history.csv.gz") + SURVEY,
            rounds=1,
        ),
        Feature("import of a forest", "import forest.onnx --dryer drum --answers answers.csv", peer=_FOREST, rounds=1),
        Feature("add-dryer", f"add-dryer east {both}", peer=READ + SURVEY, rounds=1),
        Feature("add-dryer --like", "add-dryer twin --like drum", rounds=1),
        Feature("copy-frames", "copy-frames drum twin", lambda site: site.copy_frames("drum", "twin"), rounds=1),
        Feature("train --with", f"train drum {both} --with twin history.csv lab.csv", rounds=1),
        Feature("archive", f"archive --before {moment(block.time.item(-WEEK), 'UTC'):%Y-%m-%d}", rounds=1),
    ]


def measure(days, only, clock):
    """Yield each feature's timings at a site with two releases, that has run live for `days`."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), drum_site(Path(folder)) as site:
        Path("scratch").mkdir()
        block, lab = simulated(site, days * DAY, Path(folder))
        past = block.cut(0, 2 * WEEK)
        known = [result for result in lab if result.reported <= past.time[-1]]
        for seed in (0, 1):
            site.train("drum", [past], known, seed=seed, activate=True)
        lab = [result for result in lab if result.reported <= block.time[-2]]
        write_files(site, block, lab)
        fill(site, block.cut(0, len(block) - 1), lab)
        plant_clock = StillClock()
        plant_clock.wall = block.time.item(-1)
        with served(site, plant_clock) as server:
            server.console = partial(console_page, server, site)
            signals = pd.read_csv("history.csv").iloc[-1].drop("time").to_dict()
            last = server.post({"signals": signals}, "drum").raise_for_status().json()["estimates"][0]["id"]
            for feature in features(block, last):
                if not only or feature.name in only:
                    yield feature.name, timings(feature, site, server, clock)


if __name__ == "__main__":
    main(measure, [30, 300])
