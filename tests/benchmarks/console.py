"""The console on simulated data: a year's trend against a day's, an overview, a trace, and the demo's start.

python -m tests.benchmarks.console [trend] [overview] [trace] [demo] [--days N] [--database URL of an empty PostgreSQL]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from dryframe.engine import Site
from dryframe.engine.runs.outlines import catch_up
from dryframe.engine.runs.recording import live_run
from dryframe.engine.runs.run import BLOCK
from dryframe.kb.entries import Lab, LabResult, Samples
from dryframe.kb.journal.writing import Pending, commit
from dryframe.kb.records import Records
from tests.benchmarks import knowledge_queries
from tests.support import plant
from tests.support.browser import Tab, chromium, demo_command
from tests.support.server import StillClock, at, served

_FETCH = """async (address) => {
  const began = performance.now();
  const answer = await (await fetch(address, {headers: {"x-csrf-token": ""}})).text();
  return [performance.now() - began, answer.length];
}"""
_PRESS = """(hours) => new Promise((resolve) => {
  const [plot, began] = [document.querySelector(".trend .plot"), performance.now()];
  new MutationObserver(() => resolve(performance.now() - began)).observe(plot, {attributeFilter: ["data-drawn"]});
  document.querySelector(`button[data-hours="${hours}"]`).click();
})"""


def site_of(folder, dryers, database=None):
    """Return a site with identical dryers `d0`, `d1` and so on."""
    data = plant.site_data()
    data["dryers"] = {f"d{number}": dict(data["dryers"]["north"]) for number in range(dryers)}
    return plant.make_site(folder, plant.frame_data("main", 10, slope=0.1), data=data, database=database)


def history(days):
    """Return samples and lab results: swings and noise, about one missing reading a day, a result every two hours."""
    step, rng = np.arange(days * 2880), np.random.default_rng(0)
    a = 50 + 15 * np.sin(step / 700) + 10 * np.sin(step / 90_000) + rng.normal(0, 1, len(step))
    a[rng.random(len(step)) < 1 / 2880] = np.nan
    block = plant.block(a, a, a)
    pairs = zip(block.time[::240].tolist(), np.nan_to_num(a[::240], nan=50).tolist(), strict=True)
    return block, [LabResult("moisture", when, when, round(10 + reading / 10, 1)) for when, reading in pairs]


def fill_live(site, dryers, block, lab):
    """Write the rows that a server would, an entry a sample with the dryers in turn, in a few large commits."""
    runs = [live_run(site.store, dryer, "ppcs") for dryer in dryers]
    for start in range(0, len(block), BLOCK):
        part = block.cut(start, start + BLOCK)
        results = Lab(results=tuple(result for result in lab if part.time[0] <= result.time <= part.time[-1]))
        pendings = [Pending(run.chain, results, "lab", run.engine.advance(results)) for run in runs]
        by_run = [run.engine.advance(Samples(block=part)).estimates for run in runs]
        for row in range(len(part)):
            entry = Samples(block=part.cut(row, row + 1))
            pendings += [
                Pending(run.chain, entry, "ppcs", Records(estimates.cut(row, row + 1)))
                for run, estimates in zip(runs, by_run, strict=True)
            ]
        commit(site.store.database, pendings)
        catch_up(site.store, dryers[0])


def trend(tab, folder, days, database):
    """Time the trend of all the days against that of one, live and replayed."""
    (block, lab), clock = history(days), StillClock()
    clock.advance(days * 86400)
    with site_of(folder, 2, database) as site:
        replay = site.estimate("d0", [block], lab).run
        fill_live(site, ["d0", "d1"], block, lab)
        with served(site, clock) as server:
            page = tab.log_in(site, server.url, "operator", name="trend")
            tab.open("/account")
            page.evaluate(_FETCH, "/console/trend?dryer=d1&hours=1")  # another dryer's, to load the code
            for name, run in (("live", ""), ("replay", f"&run={replay}")):
                asked = [f"/console/trend?dryer=d0&hours={hours}{run}" for hours in (24 * days, 24)]
                times = np.array([[page.evaluate(_FETCH, address)[0] for address in asked] for _ in range(9)])
                report(f"{name}, the server's first answer", *times[0])
                report(f"{name}, the server's answer", *np.median(times, axis=0))
            tab.open("/dryers/d0")
            page.locator(".trend .plot[data-drawn]").wait_for()
            times = [[page.evaluate(_PRESS, hours) for hours in (8760, 24)] for _ in range(7)]
            report("live, from the click to the drawing", *np.median(times, axis=0))
            page.goto("about:blank")


def report(what, long, day):
    """Print two timings in ms, and their ratio."""
    print(f"Trend, {what}: {long:.0f} ms for all, {day:.0f} ms for a day, {long / day:.2f}×", flush=True)


def overview(tab, folder, *_):
    """Time the overview of 200 dryers."""
    with site_of(folder, 200) as site, served(site, StillClock()) as server:
        for number in range(200):
            server.post({"time": at(0).isoformat(), "signals": {"a": number * 0.55}}, f"d{number}")
        page, began = tab.log_in(site, server.url, "operator", name="overview"), time.perf_counter()
        tab.open("/overview")
        opened = time.perf_counter() - began
        times = [page.evaluate(_FETCH, "/console/overview/now") for _ in range(15)]
        renewed = statistics.median(timing[0] for timing in times)
        print(
            f"Overview of 200 dryers: open in {opened:.2f} s; an update {renewed:.0f} ms, {times[0][1] / 1000:.0f} kB"
        )
        page.goto("about:blank")


def trace(_, folder, *__):
    """Take the CPU time of a trace where one frame was ever registered, and where 1,000 more were."""
    random = np.random.default_rng(0)
    with plant.make_site(folder, plant.frame_data("main")) as site:
        site.estimate("north", [plant.block([1], [1], [1])])
        site.trace(1)  # loads the code
    for more in (0, 1000):
        with Site(folder) as site:
            site.register([knowledge_queries.frame(number, random) for number in range(more)])
        with Site(folder) as site:
            times = []
            for _ in range(6):
                began = time.process_time()
                assert site.trace(1).release
                times.append(1000 * (time.process_time() - began))
        print(f"Trace among {more + 1} frames: {times[0]:.0f} ms the first, then {statistics.median(times[1:]):.0f} ms")


def demo(tab, *_):
    """Time the demo's start."""
    began = time.perf_counter()
    with demo_command() as started:
        tab.page.goto(started.link)
        tab.page.locator("[data-trend*=drum] .plot[data-drawn] path.line").first.wait_for(state="attached")
        print(f"Demo: a live trend after {time.perf_counter() - began:.1f} s", flush=True)
        started.wait_for("bed is live")
        print(f"Demo: all three dryers live after {time.perf_counter() - began:.1f} s")
        tab.page.goto("about:blank")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["trend", "overview", "trace", "demo"])
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--database")
    asked = parser.parse_args()
    with chromium() as browser:
        for part in asked.parts:
            with tempfile.TemporaryDirectory() as folder:
                tab = Tab(browser)
                {"trend": trend, "overview": overview, "trace": trace, "demo": demo}[part](
                    tab, Path(folder), asked.days, asked.database
                )
                tab.context.close()


if __name__ == "__main__":
    main()
