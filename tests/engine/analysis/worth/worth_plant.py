"""A small dryer whose moisture is 10 + (a − 50) / 10, with a lab result every hour and a wet limit of 11.6 %."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

from dryframe.kb.entries import LabResult
from tests.support.plant import SECOND, block, frame_data, make_site, site_data

PERIOD, SAMPLES_A_RESULT = 300, 12  # s
LIMIT = {"moisture": {"unit": "percent", "basis": "wet", "min": 7.5, "target": 10, "max": 11.6}}
EARLIER = {"dryer": "north", "first": "2020-01-01T00:00:00+00:00", "last": "2020-02-01T00:00:00+00:00"}


def exact_frame(evidence=EARLIER):
    """A frame that gives the true moisture. By its evidence, it was trained years before the history."""
    return frame_data("exact", 5.0, slope=0.1, evidence=evidence)


def plant(folder, *frames, limits=None, **dryer):
    """An open site of a continuous dryer."""
    data = site_data(**{"type": "SteamTubeDrumDryer", "period": "5min"} | dryer)
    return make_site(folder, *frames, data=data | {"limits": limits or {"Oats": LIMIT}})


def history(results=300, seed=0, mean=10.0, spread=1.0, first=0, spans=None):
    """A block and its lab results, which start `first` hours after START."""
    rng, count = np.random.default_rng(seed), results * SAMPLES_A_RESULT
    moisture = mean + spread * lfilter([np.sqrt(1 - 0.92**2)], [1, -0.92], rng.normal(size=count))
    seconds = 3600 * first + PERIOD * np.arange(count)
    samples = block(50 + 10 * (moisture - 10), *rng.normal(50, 5, (2, count)), seconds=seconds, spans=spans)
    rows = np.arange(SAMPLES_A_RESULT - 1, count, SAMPLES_A_RESULT)
    values = (moisture[rows] + rng.normal(0, 0.1, results)).round(2)
    pairs = zip(samples.time[rows].tolist(), values.tolist(), strict=True)
    return samples, [LabResult("moisture", time, time + 1200 * SECOND, value) for time, value in pairs]


def write_files(folder, samples, lab):
    """Write a history and its lab results as CSV, and return the two paths."""

    def times(microseconds):
        return pl.Series(microseconds, dtype=pl.Int64).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%d %H:%M:%S")

    paths = folder / "history.csv", folder / "lab.csv"
    readings = dict(zip("abc", samples.readings.round(3), strict=True))
    pl.DataFrame({"time": times(samples.time), **readings}).write_csv(paths[0])
    results = {"time": times([result.time for result in lab]), "moisture": [result.value for result in lab]}
    pl.DataFrame(results).write_csv(paths[1])
    return paths
