"""One dryer's frames on its twin."""

import numpy as np
import pytest

from dryframe.engine import Site
from dryframe.kb.entries import LabResult
from dryframe.kb.registry.documents import registrable
from tests.engine.models.examples import CORRECTION
from tests.engine.recurrent import curves
from tests.support.plant import SECOND, START, block, dryframe, frame_data, make_site, replayed, site_data

COPY = ("copy-frames", "north", "south", "--activate")
HOUR = 120  # samples


def fleet(folder, *frames, **south):
    data = site_data()
    data["dryers"]["south"] = data["dryers"]["north"] | south
    return make_site(folder, *frames, data=data)


def north_frames(**keys):
    fallback = {"priority": -1, "evidence": {"fallback_of": "north-moisture"}}
    return [
        frame_data("north-moisture", 10, slope=0.1, dryer="north", **keys),
        frame_data("north-moisture-spare", 9, {"b": [0, 100]}, 0.1, dryer="north", **keys, **fallback),
    ]


@pytest.mark.parametrize("keys", [{}, {"correction": CORRECTION}], ids=["uncorrected", "corrected"])
def test_copies_earn_good_through_the_twins_own_results_and_learn_its_offset(tmp_path, keys):
    fleet(tmp_path, *north_frames(**keys)).close()
    dryframe(tmp_path, *COPY)
    a, b = np.full((2, 8 * HOUR), [[25.0], [30.0]])  # its sensor reads 5 K high: the product is at 12 %
    a[-10:] = np.nan
    lab = [LabResult("moisture", time, time, 12.0) for time in (START + hour * 3600 * SECOND for hour in (1, 2, 3))]
    with Site(tmp_path) as site:
        replayed(site, block(a, b, b), lab)  # the first dryer's results count for nothing on its twin
        estimates = replayed(site, block(a, b, b), lab, "south")
    assert {(row.quality, row.reason_code) for row in estimates[:HOUR]} == {("uncertain", "no_result")}
    for row, name in ((estimates[-11], "south-moisture"), (estimates[-1], "south-moisture-spare")):
        assert (row.frame.partition("@")[0], row.quality, row.value) == (name, "good", pytest.approx(12, abs=0.03))


def test_copies_are_one_release_that_leaves_the_first_dryer_alone(tmp_path):
    shared = frame_data("any-dryer", 11, {"c": [0, 100]})
    with fleet(tmp_path, *north_frames(), shared) as site:
        before = site.plan("north")
        assert not site.copy_frames("north", "south", activate=True, preview=True).done
        first, again = (site.copy_frames("north", "south", activate=True) for _ in range(2))
        (release,) = first.releases
        assert [member.role for member in site.release(release).frames] == ["main", "fallback"]
        assert (again.releases.keys(), again.activated) == ({release}, [])
        assert site.show("south-moisture").evidence["copied_from"] in [frame.id for frame in before.frames]
        site.retire(release)
        assert [frame.id.partition("@")[0] for frame in site.plan("south").frames] == ["any-dryer"]
        assert site.plan("north") == before


def test_a_recurrent_frame_is_copied_as_it_is(tmp_path):
    frame = curves.drying(errors=curves.ERRORS) | {"applies_to": {"dryer": "north", "material": "Material"}}
    with fleet(tmp_path, frame) as site:
        (receipt,) = site.copy_frames("north", "south", activate=True).frames
        assert site.show(receipt.id).recurrence == site.show(frame["name"]).recurrence
        assert receipt.dryers == ["south"]


@pytest.mark.parametrize(
    ("south", "arguments", "message"),
    [
        ({"signals": {"b": {"unit": "degC"}}}, COPY, "south has no a, which north-moisture needs"),
        ({"signals": {name: {"unit": "bar"} for name in "abc"}}, COPY, "bar"),
        ({"outputs": {"protein": {"unit": "percent"}}}, COPY, "south has no moisture"),
        ({}, ("copy-frames", "south", "north"), "south has no active frame"),
        ({}, ("copy-frames", "north", "north"), "name another dryer"),
        ({}, ("copy-frames", "north", "suoth"), "did you mean south"),
    ],
)
def test_a_mistake_copies_nothing(tmp_path, south, arguments, message):
    fleet(tmp_path, *north_frames(), **south).close()
    assert message in dryframe(tmp_path, *arguments, status=2).err
    assert len(dryframe(tmp_path, "frames", "--json").json()) == 2


@pytest.mark.parametrize(
    "behind",
    [
        frame_data("any-batch", 20, dryer="RecirculatingBatchDryer", priority=5),
        frame_data("other", 20, dryer="north"),
    ],
    ids=["by its class", "by its name"],
)
def test_the_frame_that_serves_the_first_dryer_serves_the_twin(tmp_path, behind):
    with fleet(tmp_path, frame_data("north-soft", 10, dryer="north"), behind, type="Dryer") as site:
        site.copy_frames("north", "south", activate=True)
        served = [replayed(site, block([20], [20], [20]), dryer=dryer)[0].value for dryer in ("north", "south")]
    assert served == [10, 10]


def test_two_frames_are_not_copied_under_one_name(tmp_path):
    fleet(tmp_path, frame_data("north-soft", dryer="north"), frame_data("soft", dryer="north")).close()
    assert "would both be copied as south-soft" in dryframe(tmp_path, *COPY[:3], status=2).err


def test_copying_again_does_not_call_active_copies_inactive(tmp_path):
    fleet(tmp_path, *north_frames()).close()
    assert "registered, not active." in dryframe(tmp_path, *COPY[:3]).out
    dryframe(tmp_path, *COPY)
    assert "is registered and active already." in dryframe(tmp_path, *COPY[:3]).out
    assert "did you mean south" in dryframe(tmp_path, "rollback", "suoth", status=2).err


@pytest.mark.parametrize("twin", ["has copies", "has its own"])
def test_copying_the_wrong_way_round_takes_a_reason(tmp_path, twin):
    own = [frame_data("south-soft", 20, dryer="south")] if twin == "has its own" else []
    with fleet(tmp_path, *north_frames(), *own) as site:
        if not own:
            site.copy_frames("north", "south", activate=True)
        else:
            site.register([registrable(frame_data("north-soft", dryer="north"), "soft")], activate=True)
        before = site.plan("north")
        back = ("copy-frames", "south", "north")
        assert "would replace north-" in dryframe(tmp_path, *back, "--activate", status=2).err
        release = dryframe(tmp_path, *back, "--json").json()[0]["release"]
        assert "check the dryers' order" in dryframe(tmp_path, "activate", release, status=2).err
        assert site.plan("north") == before
        dryframe(tmp_path, *back, "--activate", "--reason", "rebuilt like south")
        assert site.plan("north") != before


def test_newer_copies_replace_older_ones_without_a_reason(tmp_path):
    with fleet(tmp_path, *north_frames()) as site:
        site.copy_frames("north", "south", activate=True)
        site.register([registrable(frame_data("north-moisture", 15, dryer="north"), "new")], activate=True)
        assert site.copy_frames("north", "south", activate=True).objections == []
        assert replayed(site, block([20], [20], [20]), dryer="south")[0].value == 15
