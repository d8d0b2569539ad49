"""`evaluate` on given files and on the journal: scores, verdicts and what is recorded."""

import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from dryframe.adapters.reports.page import evaluation_file
from dryframe.engine.runs import recording
from dryframe.kb.entries import InvalidPeriod, LabResult
from dryframe.ontology.refusal import Refused
from tests.engine.analysis.evaluation.live_plant import HISTORY, LAB, A, as_frame, at, feed, net
from tests.support.plant import SECOND, block, dryframe, frame_data, make_site, site_data, write_yaml


@pytest.fixture
def site(tmp_path):
    with make_site(tmp_path, net(0.5)) as site:
        yield site


def judged(site, history=HISTORY, lab=LAB, **request):
    return site.evaluate("north", [history], lab, **request).evaluation.outputs[0]


def test_the_corn_network_passes_and_its_guessed_scaling_fails(cases, tmp_path):
    corn = cases / "corn"
    shutil.copy(corn / "site.yaml", tmp_path)
    evaluate = "evaluate", "corn-dryer", corn / "history.csv", "--lab", corn / "lab.csv", "--json", "--frame"
    moisture = dryframe(tmp_path, *evaluate, corn / "inadequate.yaml", status=1).json()["outputs"][0]
    assert (moisture["estimate"]["rmse"], moisture["constant"]["rmse"]) == pytest.approx((7.19, 6.20), abs=0.01)
    assert dryframe(tmp_path, "frames", "--json").json() == []

    dryframe(tmp_path, "register", corn / "frames/corn-iann.yaml")
    moisture = dryframe(tmp_path, *evaluate, "corn-iann").json()["outputs"][0]
    assert moisture["estimate"]["rmse"] == pytest.approx(1.60, abs=0.005)
    falls = [1.4, 3.8, 7.1, 2.4, 4.8, 3.5, 4.0, 4.7, 2.4, 4.0, 8.1, 3.0]  # between a day's results in Table 3
    assert moisture["last_lab"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(falls))))

    assert (
        "failed its evaluation" in dryframe(tmp_path, "register", corn / "inadequate.yaml", "--activate", status=2).err
    )
    dryframe(tmp_path, "register", corn / "inadequate.yaml", "--activate", "--reason", "for a lesson")
    events = [(row["act"], row["reason"][:10]) for row in dryframe(tmp_path, "history", "--json").json()]
    assert {("evaluate", "Inadequate"), ("evaluate", "Adequate: "), ("activate", "for a less")} <= set(events)
    assert dryframe(tmp_path, "verify").out.startswith("The journal verifies")
    assert (
        "inadequate" in dryframe(tmp_path, "query", "SELECT ?verdict { [] a df:Evaluation ; df:verdict ?verdict }").out
    )


def test_beating_a_constant_is_not_enough(site):
    a = np.linspace(10, 90, 400)
    lab = [replace(result, value=10 + reading / 10) for result, reading in zip(LAB, a[5::20].tolist(), strict=True)]
    outcome = judged(site, block(a, a, a), lab)
    assert (outcome.estimate.rmse, outcome.last_lab.rmse) == pytest.approx((0.5, 8 * 20 / 399))
    assert outcome.verdict == "inadequate"
    assert "holding the last lab result" in outcome.findings[0]
    assert "constant" not in outcome.findings[0]


def test_the_last_lab_result_is_one_that_had_been_reported(site):
    late = [replace(result, reported=result.time + 25 * 30 * SECOND) for result in LAB]
    values = np.array([result.value for result in LAB])
    assert judged(site, lab=late).last_lab.mae == pytest.approx(np.abs(values[2:] - values[:-2]).mean())


def test_a_later_evaluation_overturns_an_earlier_one_unless_it_is_undecided(site):
    (receipt,) = site.register([as_frame(net(0.1))])
    assert (
        judged(site, lab=[replace(result, value=40 - result.value) for result in LAB], frame="net").verdict
        == "inadequate"
    )
    assert judged(site, lab=LAB[:3], frame="net").verdict == "undecided"
    with pytest.raises(Refused, match="give a reason"):
        site.activate(receipt.id, reason=" ")
    assert judged(site, frame="net").verdict == "adequate"
    assert site.activate(receipt.id)[0].active


def test_a_frame_is_judged_alone_and_the_active_ones_together(site):
    site.register(
        [as_frame(net(0.0, "narrow", inputs={"a": {"range": [0, 50], "tolerated": [0, 50]}}, priority=1))],
        activate=True,
    )
    low = int((A[5::20] <= 50).sum())
    alone, together = judged(site, frame="narrow"), judged(site)
    assert (alone.estimate.count, alone.estimate.rmse) == (low, pytest.approx(0))
    assert f"no value at {20 - low} of 20" in " ".join(alone.findings)
    assert {frame.frame[:3]: frame.scores.count for frame in together.frames} == {"nar": low, "net": 20 - low}
    assert site.runs() == []


def test_a_period_limits_what_is_scored(site):
    outcome = site.evaluate("north", [HISTORY], LAB, start=at(100), end=at(299)).evaluation
    assert (outcome.samples, outcome.outputs[0].estimate.count, outcome.outputs[0].last_lab.count) == (200, 10, 10)
    assert "It reads high, by 0.500 % on average." in outcome.outputs[0].findings


def test_importance_ranks_the_signals_by_their_effect(site):
    inputs = {name: [0, 100] for name in "cba"}
    layers = [{"activation": "linear", "weights": [[1.0], [0.01], [0.1]], "biases": [9]}]
    outcome = judged(site, frame=as_frame(frame_data("both", inputs=inputs, layers=layers)), importance=True).importance
    assert list(outcome) == ["a", "b"]  # c never moves
    assert outcome["a"] / outcome["b"] == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"lab": []}, "no lab result for moisture"),
        ({"lab": [LabResult("moisture", 0, 0, 1.0)]}, "check the dates and the time zone"),
        ({"frame": "nett"}, "did you mean net"),
        ({"frame": as_frame(net(inputs={"z": [0, 1]}))}, "has no signal z"),
        ({"start": at(500)}, "no readings"),
    ],
)
def test_refusals(site, request_, message):
    with pytest.raises(Refused, match=message):
        judged(site, **request_)
    assert "evaluate" not in [event.act for event in site.history()]


def test_a_rehearsal_shows_what_would_have_changed(site, tmp_path):
    with pytest.raises(Refused, match="no live readings"):
        site.evaluate("north")
    feed(site, 0, 150)
    feed(site, 150, 400)
    site.void_lab("north", at(25), reason="spilt")
    recording.record(site.store, "north", "op", lambda _: [InvalidPeriod(start=LAB[2].time, end=LAB[2].time)])
    assert site.evaluate("north").evaluation.changes[0].changed == 0

    better = write_yaml(tmp_path / "better.yaml", net(0.1, inputs={"a": {"range": [0, 80], "tolerated": [0, 85]}}))
    (change,) = dryframe(tmp_path, "evaluate", "north", "--frame", better, "--json").json()["changes"]
    assert (change["changed"], change["lost"]) == ((A <= 85).sum(), (A > 85).sum())
    assert (change["was"]["rmse"], change["would_be"]["rmse"], change["largest"]) == pytest.approx((0.5, 0.1, -0.4))
    assert change["was"]["count"] == (np.delete(A[5::20], [1, 2]) <= 85).sum()
    assert {move["quality"]: move["samples"] for move in change["moves"]}["uncertain"] == ((A > 80) & (A <= 85)).sum()
    assert len(list(site.estimates())) == 400


def test_a_rehearsal_spans_a_change_of_units_and_of_the_signals_order(site, tmp_path):
    feed(site, 0, 200)
    signals = {"b": {"unit": "degC"}, "new": {"unit": "degC"}, "a": {"unit": "K"}}
    write_yaml(
        tmp_path / "site.yaml", site_data(signals=signals, outputs={"moisture": {"unit": "one", "basis": "wet"}})
    )
    feed(site, 200, 400, [replace(result, value=result.value / 100) for result in LAB], block(A, A, A + 273.15))
    outcome = site.evaluate("north").evaluation
    assert (outcome.outputs[0].estimate.count, outcome.changes[0].changed) == (20, 0)
    assert (outcome.outputs[0].estimate.largest, outcome.changes[0].was.largest) == pytest.approx((0.005, 0.005))


def test_the_report_has_four_charts_and_no_script_and_keeps_text_as_text(site):
    source = "<img src=x onerror=document.title='run'>.csv"
    page = evaluation_file(site.evaluate("north", [HISTORY], LAB, importance=True, source=source)).decode()
    assert "<title>ADEQUATE: the active frames on north</title>" in page
    assert "&lt;img src=x" in page
    assert "<script" not in page
    assert page.count('<div class="chart"') == 4
    assert page.count("<svg x=") == 3 * len(LAB)  # a marker for each result, in three charts
    assert page.count('<rect class="bar') == 1


def test_a_corrected_estimate_never_knows_the_result_that_judges_it(site):
    noise = np.random.default_rng(0).normal(0, 1, len(LAB))
    lab = [
        LabResult("moisture", result.time, result.time, result.value + error)
        for result, error in zip(LAB, noise.tolist(), strict=True)
    ]
    ends = [
        site.evaluate("north", [HISTORY], results, frame=as_frame(net(0.5, correction={})))
        .curves[0]
        .paired.estimates.value
        for results in (lab, [*lab[:-1], replace(lab[-1], value=lab[-1].value + 0.3)])
    ]
    assert (ends[0] == ends[1]).all()
    assert ends[0][1:] != pytest.approx(10.5 + A[25::20] / 10)


def test_a_rehearsal_corrects_a_candidate_by_results_that_came_after_their_samples(site):
    for start in range(0, 400, 20):
        feed(site, start, start + 10, ())
        site.enter_lab("north", at(start + 5), {"moisture": LAB[start // 20].value}, reported=at(start + 6))
        feed(site, start + 10, start + 20, ())
    candidate = as_frame(net(0.5, correction={}))
    known = [replace(result, reported=result.time + 5 * 30 * SECOND) for result in LAB]
    rehearsed, replayed = (site.evaluate("north", *given, frame=candidate) for given in ((), ([HISTORY], known)))
    assert rehearsed.curves[0].series.value == pytest.approx(replayed.curves[0].series.value)
    assert rehearsed.evaluation.outputs[0].estimate.rmse < 0.3


def test_a_result_that_may_be_mistyped_is_named(site):
    findings = judged(site, lab=[*LAB[:7], replace(LAB[7], value=41.2), *LAB[8:]]).findings
    assert any(finding.startswith("One lab result, 41.2, makes over half") for finding in findings)
