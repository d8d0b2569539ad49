"""Frames in shadow: their scores, and their promotion."""

import numpy as np
import pytest

from dryframe.engine.runs import recording
from dryframe.ontology.refusal import Refused
from tests.engine.analysis.evaluation.live_plant import HISTORY, A, as_frame, feed, net
from tests.support.plant import block, dryframe, make_site, replayed


@pytest.fixture
def site(tmp_path):
    with make_site(tmp_path, net(0.5)) as site:
        yield site


def in_shadow(site, frame):
    return site.shadow(site.register([as_frame(frame)])[0].id)[0].id


def test_a_shadow_is_journalled_and_scored_but_never_published_until_promoted(database, tmp_path):
    with make_site(tmp_path, net(0.5), database=database) as site:
        feed(site, 0, 100)
        new = in_shadow(site, net(0.1))
        assert site.shadow_score("north") is None
        feed(site, 100, 101)
        feed(site, 101, 300)
        published = list(site.estimates())
        assert [record.value for record in published] == pytest.approx(10.5 + A[:300] / 10)
        assert {frame.id: frame.status for frame in site.frames()}[new] == "shadow"
        (event,) = (record for record in site.trace(published[150].id).events if record.kind == "shadow")
        assert (event.value, event.detail["frame"]) == (pytest.approx(10.1 + A[150] / 10), new)

        (change,) = dryframe(tmp_path, "shadow", "score", "north", "--json").json()["changes"]
        assert (change["samples"], change["was"]["count"]) == (200, 10)
        assert (change["was"]["rmse"], change["would_be"]["rmse"]) == pytest.approx((0.5, 0.1))

        dryframe(tmp_path, "shadow", "promote", "north", "--by", "kim")
        feed(site, 300, 400)
        last = site.trace(list(site.estimates())[-1].id)
        assert (last.frame, last.activation.by, last.events) == (new, "kim", [])
        assert "from 0.500 % to 0.100 %" in last.activation.reason
        assert site.verify().ok


def test_a_shadow_that_is_unproved_or_worse_is_promoted_only_with_a_reason(site):
    in_shadow(site, net(0.8))
    for stop, objection in ((0, "not seen live readings"), (30, "Not judged"), (400, "worse in shadow")):
        if stop:
            feed(site, 30 * (stop > 30), stop)
        with pytest.raises(Refused, match=objection):
            site.promote("north")
    assert site.promote("north", reason="the lab was recalibrated")[0].active


def test_a_new_shadow_is_scored_from_its_own_start_and_one_withdrawn_ends(site, tmp_path):
    in_shadow(site, net(3.0))
    feed(site, 0, 200)
    in_shadow(site, net(0.2))
    feed(site, 200, 400)
    assert site.shadow_score("north").evaluation.outputs[0].estimate.largest == pytest.approx(0.2)
    dryframe(tmp_path, "shadow", "score", "north", "--report", tmp_path / "shadow.html")
    assert "Beside what was published" in (tmp_path / "shadow.html").read_text(encoding="utf-8")
    dryframe(tmp_path, "shadow", "stop", "north")
    assert "No frame runs in shadow" in dryframe(tmp_path, "shadow", "promote", "north", status=2).err
    assert recording.live_run(site.store, "north", "ppcs").engine.state.shadow is None
    assert site.verify().ok


def test_a_promoted_frame_keeps_its_filters_through_a_checkpoint(site):
    step = block(*[np.repeat([0.0, 100.0], [2500, 10])] * 3)
    layers = [{"activation": "linear", "weights": [[0.0], [0.1]], "biases": [10]}]
    in_shadow(site, net(computed=[{"name": "slow", "formula": "a", "lag": "10h"}], layers=layers))
    feed(site, 0, 2500, (), step)
    site.promote("north", reason="a trial")
    feed(site, 2500, 2510, (), step)
    assert list(site.estimates())[-1].value == pytest.approx(10, abs=0.1)  # a lag begun afresh would give 20
    assert site.verify().ok


def test_a_replay_has_no_shadow(site):
    in_shadow(site, net(0.1))
    assert site.trace(replayed(site, HISTORY)[0].id).events == []


def test_refusals(site, tmp_path):
    assert "is active" in dryframe(tmp_path, "shadow", "start", "net", status=2).err
    with pytest.raises(Refused, match="fits no dryer"):
        in_shadow(site, net(inputs={"z": [0, 1]}))
