"""`adapt`: retraining from the live journal, and how far ranges widen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from dryframe.engine.training.adaptation.predecessor import supported_extensions
from dryframe.kb.entries import LabResult
from dryframe.ontology.refusal import Refused
from tests.engine.analysis.evaluation.live_plant import at, feed, net
from tests.engine.training.test_recurrent_training import TAKEN, batches
from tests.support.plant import SECOND, block, dryframe, make_site

TRAINED, ADAPTED, END = 1500, 3600, 4200  # samples: a file, then live, then live with the shadow
CONTROL = {"manipulated": {"a": {"bounds": [30, 90], "step": 5, "effect": {"moisture": "wets"}}}, "disturbances": ["b"]}


def synthetic_plant(warm=lambda a, rng: 0.0):
    """`a` runs from 40 to 60, and live also up to 80. `b` runs from 20 to 30, but once past 40 between lab results."""
    rng, row = np.random.default_rng(0), np.arange(END)
    a = 50 + 10 * np.sin(row / 23) + 20 * ((row > 2700) & (row < 3000) | (row > ADAPTED))
    b = 25 + 5 * np.sin(row / 37) + 15 * ((row > 2000) & (row < 2100))
    history = block(a, b, rng.normal(20, 1, END))
    moisture = 10 + a / 10 - b / 20 + rng.normal(0, 0.03, END) + warm(a, rng)
    rows = [row for row in range(5, END, 20) if not 2000 <= row <= 2100]
    return history, [
        LabResult("moisture", t := history.time.item(row), t + 60 * SECOND, moisture.item(row)) for row in rows
    ]


def running(folder, history, lab, **layout):
    site = make_site(folder, **layout)
    site.train("north", [history.cut(0, TRAINED)], lab[: TRAINED // 20], inputs=["a", "b"], activate=True)
    feed(site, TRAINED, ADAPTED, lab, history)
    return site


def test_a_range_widens_where_the_lab_went_and_the_new_version_waits_in_shadow(tmp_path):
    history, lab = synthetic_plant()
    with running(tmp_path, history, lab, control=CONTROL) as site:
        old, sizing = site.show("north-moisture"), site.show("north-control")
        adapted = dryframe(tmp_path, "adapt", "north", "--json").json()
        ranges = {change["signal"]: change for change in adapted["ranges"] if change["frame"] == old.name}
        assert ranges["a"]["now"] == pytest.approx([40, 80], abs=0.3)
        assert (ranges["b"]["seen"][1], ranges["b"]["now"][1]) == pytest.approx(
            (history.readings[1].max(), 30), abs=0.01
        )
        new = site.show(adapted["frames"][0]["id"])
        assert (new.name, [term.name for term in new.inputs]) == (old.name, ["a", "b"])
        assert (site.show("north-moisture"), site.show("north-control")) == (old, sizing)
        offered = site.show(adapted["control"][0]["id"])
        assert [term.range[1] for term in offered.inputs] == pytest.approx([80, 30], abs=0.5)
        low, high = offered.control.gains["moisture"]["a"]
        assert 0.05 < low < 0.1 < high < 0.15

        feed(site, ADAPTED, END, lab, history)
        published = list(site.estimates(start=at(ADAPTED + 10)))
        assert not any(estimate.quality == "good" for estimate in published)
        assert "In shadow, not published" in dryframe(tmp_path, "trace", published[0].id).out
        (shadow,) = site.shadow_score("north").evaluation.outputs
        assert shadow.qualities["good"] > 0.8 * (END - ADAPTED)
        assert shadow.estimate.rmse < 0.06
        site.promote("north")
        assert site.show("north-moisture") == new
        assert site.verify().ok

        (judged,) = site.evaluate("north").evaluation.outputs
        assert "trained on some of this period" in judged.findings[-1]


def test_a_range_stays_where_the_lab_contradicts_the_new_frame(tmp_path):
    history, lab = synthetic_plant(lambda a, rng: (a > 61) * rng.normal(0, 0.5, END))
    with running(tmp_path, history, lab) as site:
        adapted = site.adapt("north")
        assert site.show(adapted.frames[0].id).inputs[0].range[1] < 61
        assert any(note.startswith("a is not widened above") for note in adapted.notes)


def test_a_frame_that_serves_more_than_the_journal_saw_stays_beside_its_adaptation(tmp_path):
    history, lab = synthetic_plant()
    with make_site(tmp_path, net(inputs={"a": [30, 70]})) as site:
        with pytest.raises(Refused, match="no live readings"):
            site.adapt("north")
        feed(site, TRAINED, TRAINED + 100, lab, history)
        assert "Nothing was changed" in dryframe(tmp_path, "adapt", "north", status=1).out
        adapted = site.adapt("north", [history], lab)
        assert adapted.frames[0].id.startswith("net-north-oats@")
        assert site.show(adapted.frames[0].id).evidence["samples"] == TRAINED + 100
        site.promote("north", reason="a trial")
        ranking = [listing.name for listing in site.frames("north", "Oats")]
        assert (ranking[0], ranking[-1]) == ("net-north-oats", "net")


def test_recurrent_frames_widen_to_a_batch_that_the_lab_followed(tmp_path):
    with make_site(tmp_path, period="5min") as site:
        site.train_recurrent("north", *batches([50, 60, 70]), kind="textbook", activate=True)
        (history,), lab = batches([50, 60, 70, 85, 110, 80])
        lab = [result for place, result in enumerate(lab) if not 4 * len(TAKEN) < place < 5 * len(TAKEN)]
        # Reported late, a result is scored against the estimate at its own sample, which cannot have known it.
        lab[1 - len(TAKEN) :] = [replace(late, reported=late.time + 60 * SECOND) for late in lab[1 - len(TAKEN) :]]
        last = len(history) * 5 // 6
        feed(site, 0, last, lab, history)
        assert "dryframe shadow promote" in dryframe(tmp_path, "adapt", "north").out
        feed(site, last, len(history), lab, history)
        (shadow,) = site.shadow_score("north").evaluation.outputs
        assert (shadow.qualities["bad"], shadow.estimate.rmse < 0.1) == (0, True)
        site.promote("north", reason="The old frame gave no value to compare with.")
        new = site.show("north-oats-moisture-kinetics")
        assert (new.inputs[0].range, new.recurrence.kind()) == ((50, 85), "textbook")
        assert site.verify().ok


def test_a_lone_result_far_out_widens_nothing():
    readings = np.array([5, 10.5, 11, 11.5, 12, 30, -4, -5, np.nan])
    (extension,) = supported_extensions("a", (0, 10), readings)
    assert (extension.end, extension.to, extension.results.sum()) == (1, 12, 4)


@given(st.lists(st.floats(-50, 50), max_size=30))
def test_each_extension_has_three_results_in_its_outer_half(readings):
    readings = np.array(readings)
    for extension in supported_extensions("a", (-1, 1), readings):
        low, high = sorted([extension.to, (extension.to + (-1, 1)[extension.end]) / 2])
        assert ((readings >= low - 1e-9) & (readings <= high + 1e-9)).sum() >= 3
