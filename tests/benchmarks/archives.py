"""Three million live samples of the simulated drum, archived up to their last week, against a week's samples alone.

python -m tests.benchmarks.archives [--samples N] [--folder FOLDER in which to keep the sites for another run]

Times are the CPU seconds of whole commands and their child processes, taken in turns. Last, `verify` is timed
by the clock on one core and on all, which needs a quiet machine.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from dryframe.engine import Site
from dryframe.engine.inference.state import to_bytes
from dryframe.engine.runs.outlines import catch_up
from dryframe.engine.runs.recording import live_run
from dryframe.engine.times import moment
from dryframe.kb.entries import Block, Lab, LabResult, Samples
from dryframe.kb.journal.writing import Pending, commit
from dryframe.kb.records import Records
from tests.engine.training.drum import Drum, drum_site, recorded
from tests.support.server import serve_command

CORES = os.cpu_count()
DAY, WEEK = 2880, 7 * 2880  # samples
CHECKPOINT = 2048
VERIFIED = 500_000  # samples, for the comparison of cores


def simulated(site, count, folder):
    """Return the drum's samples and its lab results in order of report, from `folder` if they were kept there."""
    if not (path := folder / f"drum-{count}.npz").exists():
        samples, parts = Drum(seed=1).run(count / 120), []
        while part := list(islice(samples, 50_000)):
            parts.append(recorded(site, part))
        block = Block.join([part.block for part in parts])
        lab = [(result.name, result.time, result.reported, result.value) for part in parts for result in part.lab]
        np.savez(path, time=block.time, readings=block.readings, lab=np.array(lab, "U40,i8,i8,f8"))
    kept = np.load(path)
    return Block(time=kept["time"], readings=kept["readings"]), [LabResult(*row) for row in kept["lab"].tolist()]


def fill(site, block, lab):
    """Write an entry a sample and an entry a result, with a server's events, checkpoints and outlines.

    The engine runs on 2,048 samples at a time, so results are logged ahead of their samples, and lack `recalled`.
    """
    run, results = live_run(site.store, "drum", "ppcs"), sorted(lab, key=lambda result: result.time)
    sampled = np.array([result.time for result in results])
    for start in range(0, len(block), CHECKPOINT):
        part = block.cut(start, start + CHECKPOINT)
        first, last = np.searchsorted(sampled, [block.time[start - 1] if start else 0, part.time[-1]], "right")
        entries = [Lab(results=(result,)) for result in sorted(results[first:last], key=lambda result: result.reported)]
        pendings = [Pending(run.chain, entry, "lab", run.engine.advance(entry)) for entry in entries]
        records, events = run.engine.advance(Samples(block=part)), defaultdict(tuple)
        for event in records.events:
            events[min(int(part.time.searchsorted(max(event.time, event.known or 0))), len(part) - 1)] += (event,)
        for row in range(len(part)):
            sample = Samples(block=Block(time=part.time[row : row + 1], readings=part.readings[:, row : row + 1]))
            checkpoint = to_bytes(run.engine.state) if row == CHECKPOINT - 1 else b""
            own = Records(records.estimates.cut(row, row + 1), events.get(row, ()))
            pendings.append(Pending(run.chain, sample, "ppcs", own, checkpoint))
        commit(site.store.database, pendings)
        catch_up(site.store, "drum")


def fill_as_a_server(site, block, lab):
    """Take each sample alone, and each result when it is reported. This is exact, and a hundred times slower."""
    run, waiting = live_run(site.store, "drum", "ppcs"), list(lab)
    for row in range(len(block)):
        while waiting and waiting[0].reported <= block.time[row]:
            commit(site.store.database, [run.take(Lab(results=(waiting.pop(0),)), "lab")])
        commit(site.store.database, [run.take(Samples(block=block.cut(row, row + 1)), "ppcs")])


def built(folder, name, filling, block, lab):
    """Return the folder of a copy of the trained site that has been filled, unless it was before."""
    if not (folder / name).exists():
        shutil.rmtree(part := folder / "part", ignore_errors=True)
        with Site(shutil.copytree(folder / "trained", part)) as site:
            filling(site, block, [result for result in lab if result.time <= block.time[-1]])
        part.rename(folder / name)
    return folder / name


def size(folder):
    """The bytes of a site's database and archives."""
    return sum(path.stat().st_size for path in (*folder.glob("site.db*"), *folder.glob("archives/*")))


def lab_bytes(folder):
    """The bytes of the lab's entries, which stay in the database."""
    with Site(folder) as site, site.store.reading() as journal:
        return sum(len(stored.link.body) for stored in journal.entries(journal.live_run("drum"), kinds=("lab",)))


def cpu(folder, *words, cores=CORES):
    """Run a command as on a machine with so many cores, and return its CPU time."""
    program = f"import os; os.cpu_count = lambda: {cores}; from dryframe.adapters.cli import main; main()"
    command = [sys.executable, "-c", program, "--site", folder, *words]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def restart(folder):
    """The server's CPU time from its start until it has taken up the dryer's run."""
    with Site(folder) as site:
        token = site.create_token(f"timing-{time.time_ns()}", "ppcs")
    with serve_command(folder, {"ppcs": token}) as client:
        assert client.latest("drum")["status"] != "standby"
        assert client.ppcs.get("/v1/dryers/drum/advisories").is_success
        return sum(psutil.Process(client.process.pid).cpu_times()[:2])


def timings(folder, block):
    """Time each task once. The day and the estimate are from the middle of the journal, which may be archived."""
    middle, backups = len(block) // 2, folder / "backups"
    day = [moment(block.time.item(row), "UTC").isoformat() for row in (middle, middle + DAY - 1)]
    backups.mkdir(exist_ok=True)
    (backups / "backup.db").unlink(missing_ok=True)
    return {
        "restart": restart(folder),
        "backup": cpu(folder, "backup", backups / "backup.db"),
        "a day's verify": cpu(folder, "verify", "--from", day[0], "--to", day[1]),
        "trace": cpu(folder, "trace", middle // CHECKPOINT * CHECKPOINT + CHECKPOINT // 2),
    }


def compare_cores(folder, block):
    """Time the verification of the first samples by the clock, on one core and on all."""
    count, seconds = min(VERIFIED, len(block)), {}
    end = moment(block.time.item(count - 1), "UTC").isoformat()
    for cores in sorted({1, CORES}):
        began = time.monotonic()
        used = cpu(folder, "verify", "--to", end, cores=cores)
        seconds[cores] = time.monotonic() - began
        print(f"Verifying {count:,} samples on {cores} of the cores: {seconds[cores]:.1f} s, {used:.1f} s of CPU time")
    print(f"All cores are {seconds[1] / seconds[CORES]:.2f}× as fast as one, at a load of {os.getloadavg()[0]:.1f}")


def measure(folder, count, rounds):
    folder.mkdir(parents=True, exist_ok=True)
    with drum_site(folder / "trained") as site:
        site.sync()
        block, lab = simulated(site, count, folder)
        if not site.frames():
            past = block.cut(0, 3 * WEEK)
            site.train("drum", [past], [result for result in lab if result.reported <= past.time[-1]], activate=True)
    week, empty = built(folder, "week", fill, block.cut(0, WEEK), lab), size(folder / "trained")
    exact = built(folder, "exact", fill_as_a_server, block.cut(0, DAY), lab)
    recalled = lab_bytes(exact) / DAY - lab_bytes(week) / WEEK
    print(f"A server's lab entries take {recalled:.1f} bytes a sample more, which are added below.", flush=True)
    if not ((long := built(folder, "long", fill, block, lab)) / "archives").exists():
        print(f"In the database: {(size(long) - empty) / count + recalled:.1f} bytes a sample", flush=True)
        seconds = cpu(long, "archive", "--before", moment(block.time.item(-WEEK), "UTC").isoformat())
        print(f"Archiving: {seconds:.0f} s", flush=True)
    in_files = sum(path.stat().st_size for path in long.glob("archives/*")) / count
    print(
        f"Archived: {(size(long) - empty) / count + recalled:.1f} bytes a sample, {in_files:.1f} of them in the files"
    )
    turns = [(timings(long, block), timings(week, block.cut(0, WEEK))) for _ in range(rounds)]
    for task in turns[0][0]:
        ours, weeks = (statistics.median(turn[side][task] for turn in turns) for side in (0, 1))
        print(f"{task}: {ours:.2f} s, against {weeks:.2f} s with a week's samples: {ours / weeks:.2f}×", flush=True)
    compare_cores(long, block)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure((asked.folder or Path(scratch)).absolute(), asked.samples, asked.rounds)


if __name__ == "__main__":
    main()
