"""Writes a small simulated site with each kind of record in it, for later versions to open.

Usage: python -m tests.stored.make FOLDER. Each release that changes a stored format has one folder, which is never
replaced once that release is out.
"""

import json
import lzma
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import polars as pl
import yaml

from dryframe.engine import Site
from dryframe.engine.runs.lab_sync import LabTable
from dryframe.engine.runs.recording import record
from dryframe.engine.times import instant, present
from dryframe.kb.entries import (
    Acknowledge,
    AdaptationBegun,
    GapFilled,
    LabLevelAccepted,
    LabRow,
    Notice,
    NoticeEnd,
    Samples,
    Shelve,
    Tick,
)
from dryframe.kb.journal.site_memory import FOLDER as MEMORY
from tests.support.plant import SECOND, START, block, dryframe, frame_data, site_data, write_yaml
from tests.support.server import served

BY = "--by", "engineer"


def simulated(work, plant, days, rows):
    """Simulate a plant's training files, and return its site. The first `rows` are also saved as `short.csv`."""
    dryframe(work, "simulate", plant, "--days", days, "--calm", "--out", folder := work / plant)
    pl.read_csv(folder / "history.csv").head(rows).write_csv(folder / "short.csv")
    return yaml.safe_load((folder / "site.yaml").read_text(encoding="utf-8"))


def live(site, work):
    """Serve the site, and send samples one by one, one of them late, and each kind of entry that people can add."""
    rows = pl.read_csv(work / "drum" / "short.csv", try_parse_dates=True).head(130).to_dicts()
    times = [row.pop("time") for row in rows]
    rows[-1]["fan"], zone = None, site.plan("drum").timezone
    with served(site) as server:

        def post(role, route, **body):
            text = msgspec.json.encode(body)
            getattr(server, role).post(f"/v1/dryers/drum/{route}", content=text).raise_for_status()

        post("ppcs", "samples", time=times[0], signals=rows[0])
        post("ppcs", "backfill", time=times[0] - timedelta(seconds=30), signals=rows[0])
        result = {"moisture": 4.4, "inlet_dry_matter": 75}
        post("operator", "lab", time=times[0], reported=times[1], values=result)
        for time, signals in zip(times[1:], rows[1:], strict=True):
            post("ppcs", "samples", time=time, signals=signals, lot="L1")
        post("operator", "lab/corrections", time=times[0], values={"moisture": None}, reason="mistyped")
        post("operator", "batches", batch="slip")
        post("operator", "batches/undo", batch="slip")
        post("operator", "sensors/oxygen", status="out-of-service")
        post("operator", "invalid-periods", start=times[3], end=times[5])
        filled = GapFilled(start=instant(times[3], zone), end=instant(times[5], zone))
        server.call(server.live.record("drum", "source:historian", lambda *_: [filled]))
    sampled = instant(times[20], zone)
    site.sync_lab("drum", [LabTable([LabRow("moisture", sampled, sampled, 4.5)])])
    site.acknowledge("drum")


def rewound(site):
    """Give `north` the entries that no short run brings about, and rewind it from a sample of next year."""
    now = (present() - START) // SECOND
    entries = [
        Samples(block=block([20], [20], [20], seconds=[now - 60])),
        LabLevelAccepted(time=present(), name="moisture", reason="new oven"),
        AdaptationBegun(time=present(), cause="moisture has drifted from the lab for 3 days"),
        Notice(time=present(), name="disk", severity="high", message="The disk is nearly full."),
        Acknowledge(time=present(), key="notice:disk", by="operator"),
        Shelve(time=present(), key="notice:disk", until=present() + 60 * SECOND, by="operator", reason="ordered"),
        NoticeEnd(time=present(), name="disk"),
        Tick(time=present()),
        Samples(block=block([20], [20], [20], seconds=[now + 365 * 86400])),
    ]
    record(site.store, "north", "server", lambda _: entries)
    site.rewind("north", reason="the clock was a year ahead")


def lost_twice(work):
    """Go back to a backup by a restore, and then to an older copy by a new start. Each repeats a revocation."""
    with Site(work, by="engineer") as site:
        site.create_token("stolen", "ppcs")
        site.accounts.add("gone", ["operator"], None)
        site.backup(work / "first.db")
        site.revoke_token("stolen")
        site.restore(work / "first.db", reason="the disk failed")
        site.backup(work / "second.db")
        site.accounts.remove("gone")
    (work / "second.db").replace(work / "site.db")
    dryframe(work, "start-anew", "--reason", "no backup", *BY)


def make(work):
    """Fill a site in `work`, back it up as copy.db, and return what a later version must find in it."""
    data = site_data(switch_after=3)
    data["dryers"]["north"]["signals"]["a"]["tag"] = ["TT-201", "TT-101"]
    for plant, days, rows in (("drum", 8, 600), ("bed", 1, 200)):
        for key, value in simulated(work, plant, days, rows).items():
            data[key] = data.get(key, {}) | value if isinstance(value, dict) else value
    write_yaml(work / "site.yaml", data)
    tree = {"activation": "trees", "splits": [[0, -1, -1]], "values": [[20, 12, 12.5]]}
    frames = frame_data("any", slope=0.1), frame_data("oats", inputs={"b": [0, 50]}, material="Oats", layers=[tree])
    dryframe(
        work, "register", *(write_yaml(work / f"{frame['name']}.yaml", frame) for frame in frames), "--activate", *BY
    )
    (work / "north.csv").write_text("time,a,b\n" + "".join(f"2024-03-04 08:0{n},{n * 20},{n * 15}\n" for n in range(8)))
    dryframe(work, "estimate", "north", work / "north.csv", *BY)
    dryframe(work, "retire", "oats", "--reason", "replaced", *BY)
    dryframe(work, "shadow", "start", "oats", *BY)
    dryframe(work, "shadow", "stop", "north", *BY)
    for plant, options in (("drum", ()), ("bed", ("--recurrent",))):
        lab = "--lab", work / plant / "lab.csv"
        dryframe(work, "train", plant, work / plant / "history.csv", *lab, *options, "--activate", *BY)
        dryframe(work, "estimate", plant, work / plant / "short.csv", *lab, *BY)
    drum = work / "drum"
    dryframe(work, "evaluate", "drum", drum / "history.csv", "--lab", drum / "lab.csv", *BY)
    lost_twice(work)
    with Site(work, by="engineer") as site:
        swinging = ([50] * 30 + [140] * 10) * 3  # leaves the frame's range, so that archiving summarises advisories
        site.estimate("north", [block(swinging, [20] * 120, [20] * 120)])
        live(site, work)
        rewound(site)
        site.archive(datetime.now(UTC))
        site.backup(work / "copy.db")
        every = list(site.estimates(replays=True))
        return {
            "head": site.head(),
            "estimates": len(every),
            "frames": sorted(frame.id for frame in site.frames()),
            "values": [(estimate.id, estimate.frame, estimate.quality, estimate.value) for estimate in every[::37]],
        }


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        (folder / "as-written.json").write_text(json.dumps(make(Path(scratch))) + "\n")
        (folder / "journal.db.xz").write_bytes(lzma.compress(Path(scratch, "copy.db").read_bytes()))
        shutil.copy(Path(scratch, "site.yaml"), folder)
        (folder / MEMORY).mkdir()
        for name in ("mark", "changes"):
            shutil.copyfile(Path(scratch, MEMORY, name), folder / MEMORY / name)
        shutil.copytree(Path(scratch, "archives"), folder / "archives", ignore=shutil.ignore_patterns(".lock"))
