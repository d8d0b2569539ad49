"""Advice on the setpoints of a continuous dryer, against answers worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryframe.engine.inference.advice.search import minimise
from dryframe.ontology.refusal import Refused
from tests.benchmarks.optimiser import grid, random_problem
from tests.engine.inference.advice.oven import CONTROL, FRAME, LIMITS, STEAM_ALONE, USUAL, advice, changed, moves, oven
from tests.support.plant import block, dryframe


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    with oven(tmp_path_factory.mktemp("both")) as site:
        yield site


@pytest.fixture(scope="module")
def steam(tmp_path_factory):
    with oven(tmp_path_factory.mktemp("steam"), control=STEAM_ALONE) as site:
        yield site


@pytest.mark.parametrize(
    ("at", "verdict", "to", "after", "binding"),
    [
        ({}, "hold", None, 10, "the max of moisture, 11 %"),
        ({"moisture": 11.2}, "move", 5.6, 10, "the max of moisture, 11 %"),
        ({"feed": 8}, "move", 5.5, 10, "the max of moisture, 11 %"),
        ({"moisture": 9}, "move", 4.5, 10, "the max of moisture, 11 %"),  # within limits, but wasteful
        ({"moisture": 9.8}, "hold", None, 9.8, None),  # not worth a move
        ({"moisture": 14}, "move", 6, 12, "the largest step of steam"),
        ({"moisture": 12, "product": 112}, "move", 5.5, 11, "the max of product, 116 °C"),
        ({"moisture": 8, "steam": 3.4}, "move", 3, 8.8, "the frame's range of steam"),
        ({"moisture": 14, "steam": 7, "product": 90}, "infeasible", 7.5, 13, "the frame's range of steam"),
        ({"moisture": 13, "product": 120}, "infeasible", 4.5, 14, None),  # burning is worse than wet
    ],
)
def test_one_setpoint_worked_by_hand(steam, at, verdict, to, after, binding):
    advised = advice(steam, **at)
    assert (advised.verdict, moves(advised).get("steam")) == (verdict, to)
    assert advised.predictions[0].after == pytest.approx(after)
    assert binding is None or binding in advised.binding
    assert advised.message.startswith("Nothing feasible exists") == (verdict == "infeasible")


def test_the_cheaper_setpoint_takes_over_and_the_saving_is_told(both):
    advised = advice(both)
    assert moves(advised) == {"steam": 5.5, "air": 40}
    assert advised.energy == (1000, 950)
    assert [frame.partition("@")[0] for frame in advised.frames] == ["sizer"]


def test_without_an_energy_formula_the_least_move_is_made(tmp_path):
    site = oven(tmp_path, control=changed(CONTROL, energy=None))
    assert advice(site, moisture=8.5).verdict == "hold"
    assert moves(advice(site, moisture=11.2)) == {"steam": 5.6}


@given(st.floats(1, 9), st.floats(20, 90), st.floats(0, 35), st.floats(0, 30), st.floats(60, 130))
def test_no_move_ends_outside_a_bound_a_range_or_a_step(both, steam, air, feed, moisture, product):
    advised = advice(both, steam=steam, air=air, feed=feed, moisture=moisture, product=product)
    for move in (move for move in advised.moves if move.to is not None):
        low, high, step = {"steam": (3, 7.5, 1), "air": (30, 70, 10)}[move.setpoint]
        assert low <= move.to <= high
        assert 0 < abs(move.to - move.now) <= step * (1 + 1e-9)
        assert move.size == pytest.approx(abs(move.to - move.now))
        assert 2 - 1e-6 <= feed <= 30 + 1e-6
    if (to := moves(advised).get("steam", steam)) == "up" or (to != "down" and to > steam):
        assert product + (0 if to == "up" else 8 * (to - steam)) <= 116 + 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_the_optimiser_comes_within_a_percent_of_a_grid(seed):
    axes = 1 + seed % 3
    judge = random_problem(axes, seed)
    broken, cost = judge(minimise(judge, np.zeros(axes), np.ones(axes), np.full(axes, 0.5))[:, None])
    assert broken == 0
    assert cost <= 1.01 * grid(judge, axes)


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (changed(FRAME, control__gains={"moisture": {"steam": [-4.5, 0.5]}}), "do not pin down"),
        (changed(FRAME, layers__0__weights__0=[2, 8]), "wrong sign"),
        (changed(FRAME, inputs__2__range=[10, 30]), "feed is outside the range of sizer"),
        (None, "no control frame is active"),
    ],
)
def test_without_a_sound_gain_the_direction_alone_is_given(frame, why, tmp_path):
    site = oven(tmp_path, frame, control=STEAM_ALONE)
    advised = advice(site, moisture=12, product=100)
    assert (advised.verdict, moves(advised), advised.moves[0].size) == ("direction", {"steam": "up"}, None)
    assert why in advised.message
    assert moves(advice(site, moisture=6, product=100)) == {"steam": "down"}
    assert advice(site, moisture=9, product=100).verdict == "hold"


@pytest.mark.parametrize("frame", [None, changed(FRAME, layers__0__weights__0=[2, 8], control__margin={})])
def test_a_step_test_sizes_a_move_whatever_a_frame_says(frame, tmp_path):
    tested = changed(STEAM_ALONE, manipulated__steam__gain={"moisture": -4, "product": 8}, wait="20min")
    advised = advice(oven(tmp_path, frame, control=tested), moisture=13, product=100)
    assert (moves(advised), advised.wait) == ({"steam": 5.5}, 20)


def test_no_more_heat_without_a_temperature_limit(tmp_path):
    advised = advice(oven(tmp_path, limits={"moisture": LIMITS["moisture"]}), moisture=12)
    assert moves(advised) == {"air": 60}
    assert any("temperature limit" in constraint for constraint in advised.binding)


def test_other_units_and_dry_matter_give_the_same_move(tmp_path):
    signals = {"steam": {"unit": "kPa"}, "air": {"unit": "percent"}, "feed": {"unit": "kg/h"}}
    signals |= {"product": {"unit": "degF"}, "probe": {"unit": "degC"}}
    control = changed(STEAM_ALONE, manipulated__steam__bounds=[200, 800], manipulated__steam__step=100)
    site = oven(
        tmp_path, control=control, signals=signals, outputs={"moisture": {"unit": "one", "basis": "dry_matter"}}
    )
    advised = site.advise("north", at={"steam": 500, "air": 50, "feed": 6000, "moisture": 0.888}).advice
    assert moves(advised) == {"steam": 560}
    assert [prediction.after for prediction in advised.predictions] == pytest.approx([0.9, 104.8 * 1.8 + 32])


def test_a_frame_with_a_response_sizes_nothing_and_a_control_frame_estimates_nothing(tmp_path):
    site = oven(tmp_path, control=changed(STEAM_ALONE, disturbances=["air"]))
    assert "feed is neither manipulated nor a disturbance" in site.activate("sizer")[0].obstacles[0]
    assert advice(site, moisture=12, product=100).verdict == "direction"
    site = oven(tmp_path / "other")
    site.retire("sensor")
    summary = site.estimate("north", [block([5], [50], [6], [100], [10])])
    assert [frame_summary.quality for frame_summary in summary.frames] == ["bad"]


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ({"manipulated__steam__bounds": [8, 2]}, "reversed"),
        ({"manipulated__steam__resolution": 2}, "resolution is larger"),
        ({"manipulated__steam__effect": {"moisture": "lowers"}}, "write wets or dries"),
        ({"manipulated__steam__effect": {"moistre": "dries"}}, "did you mean moisture"),
        ({"manipulated__steam__gain": {"moisture": 2}, "wait": "5min"}, "disagrees with 'dries'"),
        ({"manipulated__steam__gain": {"moisture": -2}}, "needs wait"),
        ({"disturbances": ["steam"]}, "two roles"),
        ({"disturbances": ["fead"]}, "did you mean feed"),
        ({"energy": "steam * product"}, "product is a response"),
        ({"energy": "steam *"}, "control.energy"),
    ],
)
def test_a_faulty_site_is_refused(paths, cause, tmp_path):
    with pytest.raises(Refused, match=cause):
        oven(tmp_path, None, control=changed(CONTROL, **paths))


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ({"control__margin": {"wetness": 1}}, "not one of its outputs"),
        ({"applies_to__when": "air > 1"}, "leave them out"),
    ],
)
def test_a_faulty_control_frame_is_refused(paths, cause, tmp_path):
    with pytest.raises(Refused, match=cause):
        oven(tmp_path, changed(FRAME, **paths))


def test_the_advise_command(steam):
    folder, state = steam.store.folder, [f"--at={name}={value}" for name, value in USUAL.items()]
    out = dryframe(folder, "advise", "north", *state, "--at", "moisture=11.2").out
    assert "Raise steam by 0.6 bar, to 5.6 bar." in out
    assert "Energy: 1060 kW instead of 1000 kW (+6.0%)." in out
    assert "Bound by the max of moisture, 11 %." in out
    for words, cause in (
        ([], "no live readings"),
        (["--at", "air=50"], "no value for the setpoint steam"),
        (["--at", "steam=5"], "no value for moisture, and air has no usable reading"),
        (["--at", "stem=5"], "did you mean steam"),
        ([*state, "--at", "moisture=120"], "cannot be 120"),
        ([*state, "--material", "Rice?"], "unknown"),
    ):
        assert cause in dryframe(folder, "advise", "north", *words, status=2).err


@pytest.mark.parametrize(
    ("probe", "told"), [(11.2, "Raise steam by 0.6 bar"), (21, "No advice: moisture is uncertain")]
)
def test_the_end_of_a_replay_can_be_advised(steam, probe, told):
    run = steam.estimate("north", [block([5, 5], [50, 50], [6, 6], [100, 100], [10, probe])]).run
    assert (
        dryframe(steam.store.folder, "advise", "north", "--run", run, "--json")
        .json()["advice"]["message"]
        .startswith(told)
    )
