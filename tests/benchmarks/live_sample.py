"""What one sample costs the writer's thread, by part: among sixteen dryers a commit, and alone with trained frames.

Usage: python -m tests.benchmarks.live_sample [--site FOLDER]
The simulated drum is trained on ten days, which --site keeps for the next time.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

from dryframe.engine import Site
from dryframe.engine.live import writer
from dryframe.engine.live.clock import StepGuard
from dryframe.engine.live.dryer_session import QueuedRequest
from dryframe.engine.live.samples import Sample
from dryframe.engine.runs import run
from tests.benchmarks import live_workload
from tests.benchmarks.live_delay import rows_of, trained_drum

TURNS = 400


def profile(name, site, dryers, samples):
    """Give each dryer each of the samples, a turn a sample, and print the median CPU time of each part."""
    live, spent, turns = site.live(), Counter(), []
    guard = StepGuard(live.clock)

    def timed(function):
        def call(*args, **kwargs):
            began = time.thread_time()
            result = function(*args, **kwargs)
            spent[function.__name__] += 1e6 * (time.thread_time() - began) / len(dryers)
            return result

        return call

    with patch.object(run, "step", timed(run.step)), patch.object(writer, "commit", timed(writer.commit)):
        for sample in samples:
            times = guard.read(), live.clock.monotonic(), 0.0
            requests = [QueuedRequest(dryer, "ppcs", [sample], *times, None) for dryer in dryers]
            spent.clear()
            timed(live.writer.turn)(requests, dryers, refresh=False)
            turns.append((spent["step"], spent["commit"], spent["turn"] - spent["step"] - spent["commit"]))
    assert all(request.outcome.estimates[0].value is not None for request in requests)
    step, commit, rest = map(statistics.median, zip(*turns, strict=True))
    print(f"{name}: µs of CPU a sample: step {step:.0f}, commit {commit:.0f}, checks, encoding and answer {rest:.0f}")


def main(work, options):
    with live_workload.make_site(work / "static", 16) as site:
        samples = [Sample(signals=signals) for signals in live_workload.readings(TURNS)]
        profile("16 dryers, static frame", site, [f"drum-{number}" for number in range(16)], samples)
    shutil.copytree(trained_drum(options.site or work / "trained"), folder := work / "drum")
    with Site(folder) as site:
        rows = rows_of(folder / "history.csv")[:TURNS]
        samples = [Sample(time=datetime.fromisoformat(when), signals=signals) for when, signals in rows]
        profile("one dryer, trained frames", site, ["drum"], samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--site", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
