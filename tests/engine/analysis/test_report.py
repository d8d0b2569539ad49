"""Reports, against figures worked by hand from the table in `audit_scenario`."""

import tracemalloc
from datetime import datetime

import msgspec
import numpy as np
import pytest

from dryframe.engine.analysis.report import occurrences, timeline
from dryframe.kb.entries import LabResult
from dryframe.kb.registry.documents import registrable
from tests.engine.analysis.evaluation.live_plant import feed
from tests.engine.audit_scenario import live, morning, site_with
from tests.support.plant import SECOND, START, block, dryframe, frame_data, make_site, write_yaml
from tests.support.server import at

MORNING = {
    "within": 300 + 30 + 150 + 60,
    "above": 120 + 150,
    "below": 60,
    "uncertain_above": 60,
    "no_value": 90,
    "stopped": 180,
    "no_samples": 300,
    "invalid": 60,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with morning(tmp_path_factory.mktemp("site")) as opened:
        yield opened


def only(site, **scope):
    (account,) = site.report(**scope).accounts
    return account


def time_of(account, output=0):
    return {key: seconds for key, seconds in account.outputs[output].seconds.items() if seconds}


def test_each_second_has_one_standing_by_the_limits_of_its_time(site):
    account = only(site, dryer="north")
    (moisture,) = account.outputs
    assert (account.start, account.end, time_of(account)) == (at(0), at(1560), MORNING)
    assert [(limit.max, limit.start, limit.end) for limit in account.limits] == [
        (15, at(0), at(1350)),
        (14, at(1350), at(1560)),
    ]
    assert moisture.mean == pytest.approx((12 * 13 + 65 + 37 + 15 + 21 + 145) / 31)
    assert (moisture.lowest.value, moisture.highest.value, moisture.highest.quality) == (10.5, 18.5, "uncertain")
    assert [
        (episode.standing, episode.start, episode.end, episode.estimate and episode.estimate.time)
        for episode in moisture.episodes
    ] == [
        ("above", at(300), at(480), at(420)),
        ("no_value", at(480), at(570), at(480)),
        ("no_samples", at(600), at(900), None),
        ("below", at(900), at(960), at(900)),
        ("above", at(1350), at(1500), at(1350)),
    ]
    (invalid,) = account.invalid
    assert (invalid.by, invalid.reason, invalid.beyond) == ("engineer", "the probe was out", {"moisture": 60})


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({"start": at(290), "end": at(310)}, {"within": 10, "above": 10}),
        ({"start": at(650), "end": at(700)}, {"no_samples": 50}),
        ({"start": at(-7200), "end": at(30)}, {"no_samples": 7200, "within": 30}),
        ({"start": at(1530), "end": at(9000), "now": at(2000)}, {"within": 30, "no_samples": 440}),
        ({"start": at(90_000), "end": at(90_060)}, {"no_samples": 60}),
        ({"lot": "B"}, {"stopped": 180, "within": 150, "above": 150}),
        ({"lot": "A", "start": at(870)}, {"no_samples": 30, "below": 60, "invalid": 60, "within": 60}),
    ],
)
def test_a_period_or_lot_takes_only_its_own_time(site, scope, expected):
    assert time_of(only(site, **scope)) == expected


def test_lab_results_stand_beside_the_estimate_at_their_sampling_time(site):
    account = only(site, dryer="north")
    assert [
        (result.value, result.status, result.estimate and result.estimate.value, result.standing)
        for result in account.lab
    ] == [
        (13.5, "stands", 13, "within"),
        (61, "corrected", 17, "above"),
        (16, "stands", 17, "above"),
        (12, "stands", 15, "within"),  # sampled in the silence, within the dryer's gap of the last sample
        (19, "voided", 10.5, "above"),
        (None, "voiding", None, ""),
        (14.2, "stands", 14.5, "above"),  # by the new max
    ]
    scores = account.outputs[0].scores
    assert (scores.count, scores.bias) == (4, pytest.approx((-0.5 + 1 + 3 + 0.3) / 4))
    assert [result.value for result in only(site, lot="B").lab] == [14.2]
    assert (only(site, lot="A").pieces, 14.2 in [result.value for result in only(site, lot="A").lab]) == (2, False)


def test_the_report_is_the_same_however_it_is_paged_and_on_postgresql(site, tmp_path, postgres, monkeypatch):
    def figures(site):
        accounts = [only(site, drawn=True, **scope) for scope in ({}, {"lot": "A"})]
        return msgspec.json.encode(
            [
                (account.outputs, account.limits, account.pieces, [a.estimate for a in account.lab])
                for account in accounts
            ]
        )

    whole = figures(site)
    with morning(tmp_path, postgres) as other:
        for size in (1, 4):
            monkeypatch.setattr(timeline, "PAGE_SAMPLES", size)
            assert figures(other) == whole


def test_it_names_who_answered_and_a_frame_since_found_faulty(tmp_path, monkeypatch):
    site = make_site(tmp_path, frame_data("main", 10, slope=0.1, correction={}), data=site_with(15))
    rule = {"format": 1, "name": "odd", "when": "b > 50", "advise": {"severity": "critical", "message": "Odd."}}
    rule |= {"applies_to": {"dryer": "Dryer", "material": "Material"}, "inputs": [{"name": "b", "unit": "degC"}]}
    site.register([registrable(rule, "odd")], activate=True)
    samples = block([30] * 20, [1, 60, 60, 1] + [1] * 6 + [60, 1] + [1] * 8, [1] * 20)
    live(site, samples.cut(0, 6))
    site.acting_as("shift A").acknowledge("north", "odd", reason="seen")
    site.enter_lab("north", at(150), {"moisture": 13.4}, reported=at(170))
    live(site, samples.cut(6, 16))
    site.void_lab("north", at(150), reason="wrong dryer")
    live(site, samples.cut(16, 20))
    a = 50 + 40 * np.sin(np.arange(400) / 9)
    later = block(a, a, a, seconds=86_400 + 30 * np.arange(400))
    wrong = np.random.default_rng(0).normal(14, 0.2, 40).tolist()
    lab = [
        LabResult("moisture", time, time + SECOND, v) for time, v in zip(later.time[::10].tolist(), wrong, strict=True)
    ]
    site.acting_as("judge").evaluate("north", [later], lab, frame="main")
    site.retire("main", reason="it ignores the lab")

    account = only(site, dryer="north")
    odd = [
        (advisory.raised, advisory.cleared, [a.by for a in advisory.answers])
        for advisory in account.advisories
        if advisory.key == "odd"
    ]
    assert odd == [(at(30), at(90), ["shift A"]), (at(300), at(330), [])]
    assert account.outputs[0].retracted == 300  # the ten samples between the result's report and its voiding
    (frame,) = account.frames
    assert (frame.seconds, [fault.by for fault in frame.faults], frame.ended.reason) == (
        600,
        ["judge"],
        "it ignores the lab",
    )
    assert not [advisory for advisory in only(site, start=at(90), end=at(300)).advisories if advisory.key == "odd"]
    monkeypatch.setattr(occurrences, "MOST_LISTED", 1)
    said = " ".join(dryframe(tmp_path, "report", "north").out.split())
    assert "which gave values for 10 min, was found inadequate by judge" in said
    assert "Odd 2 shift A (1)" in said


def test_a_result_reported_at_once_is_not_compared_with_the_estimate_that_it_corrected(tmp_path):
    site = make_site(tmp_path, frame_data("main", 13, correction={}))
    time = START + 60 * SECOND
    feed(site, 0, 4, [LabResult("moisture", time, time, 13.4)], block([1] * 4, [1] * 4, [1] * 4))
    (result,) = only(site).lab
    assert (result.estimate.time, result.estimate.value) == (at(30), 13)


def test_a_change_of_basis_is_counted_apart_and_a_batch_has_its_last_value(tmp_path):
    data = site_with(15)
    data["dryers"]["north"]["type"] = "RecirculatingBatchDryer"
    site = make_site(tmp_path, frame_data("main", 10, slope=0.1), data=data)
    samples = block([100, 60, 40, 100, 100], [1] * 5, [1] * 5, spans=[(0, None, "b1"), (3, None, "b2")])
    live(site, samples.cut(0, 4))
    data["dryers"]["north"]["outputs"]["moisture"]["basis"] = "dry"
    write_yaml(tmp_path / "site.yaml", data)
    live(site, samples.cut(4, 5))
    wet, dry = only(site).outputs
    assert [(batch.name, batch.last.value, batch.last.standing) for batch in wet.batches] == [
        ("b1", 14, "within"),
        ("b2", 20, "above"),
    ]
    assert (wet.seconds["above"], dry.seconds["above"], dry.mean) == (90, 30, pytest.approx(25))
    assert (
        "The last value of moisture was 14.00 %, within its limits" in dryframe(tmp_path, "report", "--batch", "b1").out
    )


def test_the_command_prints_writes_and_refuses(site, tmp_path):
    folder = site.store.folder
    said = dryframe(folder, "report", "--lot", "A", "--out", tmp_path / "a.html").out
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    for words in ("They are not measured", "above its max for 3 min (16.7 %)", "Corrected to 16 by lab", site.head()):
        assert words in said
        assert words in page
    printed = dryframe(
        folder, "report", "north", "--from", "2024-03-04 08:05", "--to", "2024-03-04 08:07", "--json"
    ).json()
    assert (printed["head"], printed["accounts"][0]["outputs"][0]["seconds"]["above"]) == (site.head(), 120)
    site.estimate("north", [block([30], [1], [1], spans=[(0, None, None, "C")])], source="old.csv")
    for words, answer in (
        (["--lot", "Z"], "no estimates of lot Z"),
        (["--lot", "B", "--to", "2024-03-04 08:10"], "no estimates of lot B in that period"),
        (["--lot", "C"], "Replays have some: ask for one of the runs 2"),
        (["nort"], "north"),
        (["--from", "2024-03-04", "--to", "2024-03-04"], "must end after it starts"),
        (["--out", tmp_path / "a.pdf"], "writes HTML"),
    ):
        assert answer in dryframe(folder, "report", *words, status=2).err
    assert "a replay of old.csv" in dryframe(folder, "report", "--run", 2).out


def test_a_day_on_which_the_clock_goes_back_has_25_hours(tmp_path):
    site = make_site(tmp_path, frame_data("main"), data=site_with(15) | {"timezone": "Europe/Tallinn"})
    live(site, block([1], [1], [1]))
    day = {name: datetime.fromisoformat(time) for name, time in (("start", "2024-10-27"), ("end", "2024-10-28"))}
    assert time_of(only(site, **day)) == {"no_samples": 25 * 3600}


def test_memory_does_not_grow_with_the_period(tmp_path, monkeypatch):
    a = 50 + 30 * np.sin(np.arange(40_000) / 50)
    site = make_site(tmp_path, frame_data("main", 10, slope=0.1), data=site_with(15))
    site.estimate("north", [block(a, a, a)])
    monkeypatch.setattr(timeline, "PAGE_SAMPLES", 2000)
    monkeypatch.setattr(occurrences, "MOST_LISTED", 10)
    site.report(end=at(30))
    peaks = []
    for samples in (8000, 40_000):
        tracemalloc.start()
        assert only(site, end=at(30 * samples)).outputs[0].seconds["above"] == 30 * (a[:samples] > 50).sum()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_value_whose_interval_reaches_past_a_limit_is_told_apart(tmp_path):
    """Both values pass. With a lab that scatters by 0.3, only 14.8 is within reach of the max."""
    site = make_site(tmp_path, frame_data("main", 10, slope=0.1, correction={}), data=site_with(15))
    a = [30] * 60 + [48] * 4
    lab = [
        LabResult("moisture", START + n * 60 * SECOND, START + (n * 60 + 1) * SECOND, 13 + 0.3 * (-1) ** n)
        for n in range(30)
    ]
    site.estimate("north", [block(a, a, a)], lab)
    (moisture,) = only(site).outputs
    assert (moisture.seconds["above"], moisture.close) == (0, 4 * 30)
