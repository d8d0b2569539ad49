"""`estimate`, `evaluate` and `report` give the same error for the same frame and files."""

import numpy as np
import pandas as pd
import pytest

from dryframe.engine.runs.recording import record
from dryframe.kb.entries import Lab, Samples
from dryframe.kb.registry.documents import registrable
from tests.engine.recurrent import curves
from tests.support.plant import dryframe, frame_data, make_site, replayed, site_data

START = pd.Timestamp("2024-03-04 08:00", tz="UTC")
SAMPLED = np.r_[0:6000:30, 9000:15000:30]  # seconds, with a long silence; the dryer's gap is 300 s
# The second at which each result was sampled, and that of the sample that it belongs to.
BELONGS = {
    -40: 0,  # just before the first sample
    **{second: second for second in range(300, 3000, 600)},  # at the very time of a sample
    **{second + 29: second for second in range(3300, 5900, 600)},  # nearer to the next sample
    6170: 5970,  # early in the silence
    7500: None,
    8900: 9000,  # late in the silence
    **{second: second for second in range(9600, 15000, 600)},
}


def clock(seconds):
    return START + pd.to_timedelta(seconds, "s")


@pytest.mark.parametrize("correction", [{}, {"correction": {}}], ids=["plain", "corrected"])
@pytest.mark.parametrize("delay", [None, 240], ids=["no report times", "reported late"])
def test_the_three_commands_give_one_error(tmp_path, correction, delay):
    make_site(tmp_path, frame_data("net", 10.5, slope=0.1, **correction), data=site_data(gap="5min")).close()
    history, lab, out = (tmp_path / name for name in ("history.csv", "lab.csv", "out.csv"))
    seconds = np.array(list(BELONGS))
    pd.DataFrame({"time": clock(SAMPLED), "a": 50 + 40 * np.sin(SAMPLED / 700), "b": 20, "c": 20}).to_csv(
        history, index=False
    )
    moisture = 15 + 4 * np.sin(seconds / 700) + np.random.default_rng(0).normal(0, 0.2, len(seconds))
    reported = {"reported": clock(seconds + delay)} if delay else {}
    pd.DataFrame({"time": clock(seconds), **reported, "moisture": moisture}).to_csv(lab, index=False)

    run = dryframe(tmp_path, "estimate", "north", history, "--lab", lab, "--out", out, "--json").json()["run"]
    value_at = dict(zip(SAMPLED, pd.read_csv(out).value, strict=True))
    errors = [
        value_at[sample] - result
        for (taken, sample), result in zip(BELONGS.items(), moisture, strict=True)
        if sample is not None
        and (sample <= taken or delay)  # a later sample counts only if the result came later still
    ]
    by_hand = len(errors), pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-9)

    evaluated = dryframe(tmp_path, "evaluate", "north", history, "--lab", lab, "--json").json()["outputs"][0]
    assert (evaluated["estimate"]["count"], evaluated["estimate"]["rmse"]) == by_hand
    scores = dryframe(tmp_path, "report", "--run", run, "--json").json()["accounts"][0]["outputs"][0]["scores"]
    assert (scores["count"], scores["rmse"]) == by_hand
    in_words = " ".join(dryframe(tmp_path, "report", "--run", run).out.split())
    assert f"a mean of {np.mean(errors):+z.2f} and an RMS of {np.sqrt(np.mean(np.square(errors))):.2f} %" in in_words
    rehearsed = dryframe(tmp_path, "evaluate", "north", "--run", run, "--json").json()["changes"][0]["was"]
    assert (rehearsed["count"], rehearsed["rmse"]) == by_hand


MINUTES = np.arange(0, 185, 5)
TAKEN = MINUTES[::6]  # the first starts the batch
MOISTURE = curves.first_order(TAKEN / 60, rate=0.6).round(2) + np.array([0, 0.3, -0.2, 0.3, -0.3, 0.2, -0.2])
RESULTS = [curves.result(minute, value) for minute, value in zip(TAKEN.tolist(), MOISTURE, strict=True)]


def errors_before_each_result(site):
    """The count and RMSE of estimates from replays that are each given only the earlier results."""
    errors = [
        replayed(site, curves.history(MINUTES), RESULTS[:index])[6 * index].value - RESULTS[index].value
        for index in range(1, len(RESULTS))
    ]
    return len(errors), pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-9)


def test_a_recurrent_frame_keeps_a_result_out_of_the_estimate_that_it_is_compared_with(tmp_path):
    with make_site(tmp_path, curves.drying(errors=curves.ERRORS), period="5min") as site:
        expected = errors_before_each_result(site)
        whole = curves.history(MINUTES)
        estimates = replayed(site, whole, RESULTS)
        one_by_one = replayed(site, [whole.cut(row, row + 1) for row in range(len(whole))], RESULTS)
        assert curves.values(one_by_one) == pytest.approx(curves.values(estimates), abs=1e-9)
        start, *errors = curves.values(estimates)[::6] - MOISTURE
        assert start == pytest.approx(0)
        assert (len(errors), np.sqrt(np.mean(np.square(errors)))) == expected
        evaluated = site.evaluate("north", [whole], RESULTS).evaluation.outputs[0].estimate
        assert (evaluated.count, evaluated.rmse) == expected
        scores = site.report(run=estimates[0].run).accounts[0].outputs[0].scores
        assert (scores.count, scores.rmse) == expected


def test_a_recurrent_frame_in_shadow_is_scored_by_the_same_estimates(tmp_path):
    with make_site(tmp_path / "replays", curves.drying(errors=curves.ERRORS), period="5min") as site:
        expected = errors_before_each_result(site)
    with make_site(tmp_path / "live", frame_data("plain"), period="5min") as site:
        site.shadow(site.register([registrable(curves.drying(errors=curves.ERRORS), "drying")])[0].id)
        entries = [Lab(results=tuple(RESULTS)), Samples(block=curves.history(MINUTES))]
        record(site.store, "north", "ppcs", lambda _: entries)
        scored = site.shadow_score("north").evaluation.outputs[0].estimate
        assert (scored.count, scored.rmse) == expected
