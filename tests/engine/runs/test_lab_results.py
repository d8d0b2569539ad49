"""Entering, correcting, voiding and listing lab results, and what each does to the estimates."""

import numpy as np
import pytest
from msgspec.structs import replace

from dryframe.engine.runs.lab_results import standing_results
from dryframe.kb.journal.reading import LAST
from dryframe.ontology.refusal import Refused
from tests.engine.analysis.evaluation.live_plant import LAB, at, feed, net
from tests.engine.audit_scenario import morning
from tests.support.plant import SECOND, START, dryframe, frame_data, make_site, site_data

SIGNALS = site_data()["dryers"]["north"]["signals"] | {"c": {"unit": "degC", "lab": "8h"}}


@pytest.fixture
def site(tmp_path):
    with make_site(tmp_path, frame_data("fed", 10.0, {"c": [-50, 100]}, slope=0.1), signals=SIGNALS) as site:
        yield site


def lab(folder, verb, *words, sample=2, status=0):
    return dryframe(folder, "lab", verb, "north", *words, "--time", at(sample).isoformat(), status=status)


def test_entering_correcting_and_voiding_all_stay_on_record(site, tmp_path):
    lab(tmp_path, "enter", "41.2", "c=-3.5", "--by", "ana")
    assert "on record already" in lab(tmp_path, "enter", "moisture=41.2").out
    assert "lab correct" in lab(tmp_path, "enter", "14.2", status=2).err
    lab(tmp_path, "correct", "14.2", "--reason", "digits swapped", "--by", "kim")
    lab(tmp_path, "void", "--reason", "wrong dryer", "--by", "kim")
    listed = dryframe(tmp_path, "lab", "list", "north", "--json").json()
    assert [
        (record["value"], record["status"], record["by"], record["reason"])
        for record in listed
        if record["name"] == "moisture"
    ] == [
        (41.2, "corrected", "ana", ""),
        (14.2, "voided", "kim", "digits swapped"),
        (None, "voiding", "kim", "wrong dryer"),
    ]
    assert [record["status"] for record in listed if record["name"] == "c"] == ["voided", "voiding"]
    assert "No moisture result" in lab(tmp_path, "void", "moisture", "--reason", "again", status=2).err
    lab(tmp_path, "enter", "14.3")
    assert site.verify().ok


def test_voiding_marks_the_estimates_that_a_result_touched_and_no_others(site, tmp_path):
    site.enter_lab("north", at(0), {"c": 20.0, "moisture": 12.0}, reported=at(0))
    site.enter_lab("north", at(2), {"c": 90.0}, reported=at(5))
    feed(site, 0, 10, ())
    lab(tmp_path, "correct", "c=30", "--reason", "misread", "--by", "kim")
    site.void_lab("north", at(0), "moisture", reason="it corrects nothing here")
    feed(site, 10, 15, ())
    estimates = list(site.estimates())
    assert [estimate.value for estimate in estimates] == [12] * 5 + [19] * 5 + [13] * 5
    assert [bool(estimate.retracted) for estimate in estimates] == [False] * 5 + [True] * 5 + [False] * 5
    with site.store.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT id FROM estimates WHERE retracted").scalars().all() == [
            6,
            7,
            8,
            9,
            10,
        ]
    words = "lab c 90.0, sampled at 2024-03-04 08:01:00+00:00, was corrected to 30.0 by kim"
    assert dryframe(tmp_path, "estimates", "--retracted").out.count(words) == 5
    assert words in dryframe(tmp_path, "trace", estimates[7].id).out
    assert site.verify().ok


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["14,2"], "with a decimal point"),
        (["nan"], "is not a result"),
        (["142"], "moisture cannot be 142.0 %"),
        (["-1"], "moisture cannot be -1.0 %"),
        (["moistur=1"], "did you mean moisture"),
        (["a=1"], "takes no lab result called a"),
        (["1", "2"], "given twice"),
        (["1", "--reported", "2024-03-04 08:00"], "before its lab sample was taken"),
        (["1", "--reported", "2999-01-01"], "in the future"),
    ],
)
def test_refusals(site, tmp_path, words, message):
    assert message in lab(tmp_path, "enter", *words, status=2).err
    assert site.lab_results("north") == []


def test_after_a_voiding_the_correction_is_as_if_the_result_had_never_come(tmp_path):
    wrong = replace(LAB[5], value=LAB[5].value + 0.4)
    values, marked = [], []
    for name, results in (("with", [*LAB[:5], wrong, *LAB[6:]]), ("without", [*LAB[:5], *LAB[6:]])):
        with make_site(tmp_path / name, net(0.5, correction={})) as site:
            feed(site, 0, 150, results)
            if name == "with":
                site.void_lab("north", at(105), reason="spilt")
            feed(site, 150, 200, results)
            estimates = list(site.estimates())
            values.append(np.array([estimate.value for estimate in estimates]))
            marked += [row for row, estimate in enumerate(estimates) if estimate.retracted]
            assert site.verify().ok
    assert marked == np.flatnonzero(np.abs(values[0] - values[1]) > 1e-9).tolist() == list(range(107, 150))


def test_a_result_from_a_period_marked_invalid_teaches_nothing_whichever_comes_first(tmp_path):
    wrong, values = replace(LAB[5], value=LAB[5].value + 0.4), []
    for marked_at, results in ((150, [wrong]), (106, [wrong]), (150, [])):
        with make_site(tmp_path / str(len(values)), net(0.5, correction={})) as site:
            feed(site, 0, marked_at, all_results := [*LAB[:5], *results, *LAB[6:]])
            site.invalidate("north", at(104), at(105))
            if results and marked_at == 150:
                assert site.enter_lab("north", at(105), {"moisture": wrong.value}) == []  # it is still on record
            feed(site, marked_at, 200, all_results)
            values.append([estimate.value for estimate in site.estimates()][150:])
            assert site.verify().ok
    assert values[0] == pytest.approx(values[2], abs=1e-9) == values[1]


def test_a_result_entered_again_with_an_earlier_report_outlives_the_voiding(site):
    site.enter_lab("north", at(0), {"c": 90.0}, reported=at(0))
    feed(site, 0, 5, ())
    site.void_lab("north", at(0), reason="misread")
    site.enter_lab("north", at(0), {"c": 20.0}, reported=at(0))
    feed(site, 5, 6, ())
    assert list(site.estimates())[-1].value == 12


def test_the_results_that_stand_are_those_that_the_list_marks_so(tmp_path):
    with morning(tmp_path) as site, site.store.reading() as journal:
        standing = standing_results(journal, journal.live_run("north"), "moisture", -LAST, LAST)
        listed = [record.value for record in site.lab_results("north") if record.status == "stands"]
    seconds_and_values = [((result.time - START) // SECOND, result.value) for _, result in standing]
    assert seconds_and_values == [(100, 13.5), (335, 16.0), (700, 12.0), (1400, 14.2)]
    assert listed == [13.5, 16.0, 12.0, 14.2]
    assert max(standing, key=lambda pair: pair[0])[1].value == 16.0  # the correction was entered last


@pytest.mark.parametrize("listing", ["estimates", "lab_results", "advisory_history"])
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"dryer": "north", "start": at(60), "end": at(0)}, "ends before it starts"),
        ({"dryer": "north", "run": 99}, "no run 99 of north: choose a listed one"),
        ({"dryer": "nort"}, "no dryer called nort"),
    ],
)
def test_every_listing_refuses_the_same_mistakes(site, listing, asked, message):
    with pytest.raises(Refused, match=message):
        list(getattr(site, listing)(**asked))
