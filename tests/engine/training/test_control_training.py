"""Gains learnt from closed-loop history, against a simulated step test."""

import numpy as np
import pytest

from dryframe.adapters.simulator import Drum
from dryframe.engine.runs.recording import record
from dryframe.engine.training.control.gains import fit_gains
from dryframe.kb.schema.control import pinned
from tests.engine.inference.advice.closed_loop import entries, follow, trained_site


def test_feedback_does_not_turn_a_gain_round():
    rng, gain = np.random.default_rng(0), -1.0
    steam, moisture, upset = [0.0], [], 0.0
    for _ in range(1500):
        upset = 0.95 * upset + rng.normal()
        moisture.append(gain * steam[-1] + upset)
        steam.append(0.3 * steam[-1] + 0.6 * moisture[-1] + 0.3 * rng.normal())
    steam, moisture = np.array(steam[:-1]), np.array(moisture)
    assert np.polyfit(steam, moisture, 1)[0] > 0  # a plain fit says that steam wets
    fit = fit_gains(np.arange(1500), moisture, [steam[None, None]])
    assert fit.slopes[0] == pytest.approx(gain, abs=0.15)


def test_setpoints_in_lockstep_are_not_pinned():
    rng = np.random.default_rng(0)
    steam = rng.normal(size=200)
    fit = fit_gains(np.arange(200), -steam + 0.1 * rng.normal(size=200), [np.array([[steam, 2 * steam + 1]])])
    assert not any(
        pinned((slope - 2 * error, slope + 2 * error)) for slope, error in zip(fit.slopes, fit.errors, strict=True)
    )


@pytest.fixture(scope="module")
def drum(tmp_path_factory):
    return trained_site(tmp_path_factory.mktemp("drum"), Drum(3), 25, fallbacks=False)


def step_test(seed):
    """The settled change of moisture an atmosphere, about where the moisture is on target."""
    courses = []
    for change in (-0.2, 0.2):
        plant = Drum(seed, random_faults=False)
        list(plant.run(10))
        plant.operator = False
        plant.write("steam_pressure", plant.setpoints["steam_pressure"] + change)
        courses.append(list(plant.run(2))[-1].truth["moisture"])
    return (courses[1] - courses[0]) / 0.4


def test_the_gain_from_closed_loop_history_is_near_a_step_tests(drum):
    site, training = drum
    frame = site.show("drum-control")
    assert {term.name for term in frame.inputs} == {"steam_pressure", "fan", "inlet_dry_matter", "motor_load"}
    gain = frame.control.gains["moisture"]["steam_pressure"]
    assert pinned(gain)
    assert gain[0] < np.mean([step_test(seed) for seed in range(6)]) < gain[1]
    assert any("1 atm more steam_pressure changes moisture by -" in note for note in training.notes)


def test_following_the_advice_undoes_a_wrong_setpoint_and_verifies(drum):
    site, _ = drum
    plan, wet = site.plan("drum"), {}
    for advised in (False, True):
        plant, moistures = Drum(21, random_faults=False), []
        for turn in range(7 * 12):
            if turn == 4 * 12:
                plant.operator = False
                plant.write("steam_pressure", plant.setpoints["steam_pressure"] - 1.2)
            batch = list(plant.run(5 / 60))
            moistures += [sample.truth["moisture"] for sample in batch]
            if advised:
                pendings = record(site.store, "drum", "ppcs", lambda _, batch=batch: entries(plan, batch))
                follow(plant, [event for pending in pendings for event in pending.records.events if not plant.operator])
        wet[advised] = np.mean(moistures[-120:])
    assert 3 < wet[True] < 5 < wet[False] - 0.5  # the limits are 3 and 5 %
    assert site.verify().ok
