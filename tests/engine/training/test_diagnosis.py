"""Held-out estimates and the signals' effects, on processes whose gains and delays are known."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import lfilter

from dryframe.adapters.reports import training_words
from dryframe.engine.training.kept_reports import latest_report, release_report
from dryframe.kb.entries import Block, LabResult
from tests.engine.training.drum import Drum, drum_site, recorded, rmse, served
from tests.support.plant import make_site

SECOND, MINUTE, START = 10**6, 60 * 10**6, 1_709_539_200 * 10**6
ROWS = 9000  # of 30 s


def process(seed, noise_only=False):
    """moisture = 12 + 0.2 (a, 5 min earlier) − 0.1 (b through a lag of 10 min); c does nothing."""
    rng = np.random.default_rng(seed)
    a, b, c = 50 + lfilter([0.3], [1, -0.95], rng.normal(0, 4, (3, ROWS)))
    keep = np.exp(-1 / 20)
    moisture = 12 + 0.2 * (np.roll(a, 10) - 50) - 0.1 * lfilter([1 - keep], [1, -keep], b - 50)
    lab = rng.normal(12, 1, ROWS) if noise_only else moisture + rng.normal(0, 0.05, ROWS)
    time = START + 30 * SECOND * np.arange(ROWS)
    results = [
        LabResult("moisture", time.item(row), time.item(row) + MINUTE, lab.item(row)) for row in range(90, ROWS, 30)
    ]
    return [Block(time=time, readings=np.array([a, b, c]))], results


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    site = make_site(tmp_path_factory.mktemp("site"))
    return site, site.train("north", *process(0), fallbacks=False, lab_every="15min", activate=True)


def test_known_directions_and_a_dead_time_are_found(trained):
    a, b, c = trained[1].diagnoses[0].effects
    assert [(effect.signal, effect.direction) for effect in (a, b)] == [("a", "raises"), ("b", "lowers")]
    assert a.gain == pytest.approx(0.2, rel=0.05)
    assert a.delay == pytest.approx(5 * MINUTE, abs=MINUTE)
    assert c.importance < a.importance / 20


def test_an_effect_is_what_the_frame_does_in_service(trained):
    """The frame's dead times end before the lag of `b` does, so its gain falls short of the process's."""
    site, report = trained
    readings = np.full((3, 400), 50.0)
    readings[1, :200], readings[1, 200:] = 49.5, 50.5
    raw = served(site, Block(time=START + 30 * SECOND * np.arange(400), readings=readings), dryer="north").raw
    response, effect = raw[200:] - raw[199], report.diagnoses[0].effects[1]
    assert effect.gain == pytest.approx(response[-1], rel=0.05)
    assert effect.delay == pytest.approx(30 * SECOND * np.argmax(response < response[-1] / 2), abs=30 * SECOND)


def test_the_estimates_that_are_drawn_are_those_that_were_scored(trained):
    diagnosis, results = trained[1].diagnoses[0], {result.time: result.value for result in process(0)[1]}
    held = diagnosis.held_out
    assert held.lab == pytest.approx([results[time] for time in held.time], rel=1e-5)
    assert rmse(np.subtract(held.estimate, held.lab)) == pytest.approx(diagnosis.error, rel=0.01)
    assert diagnosis.lab_every == (15 * MINUTE, 15 * MINUTE)


def test_a_verdict_that_rests_on_the_lab_states_the_error_without_it(tmp_path, trained):
    history, lab = process(0)
    drift = np.linspace(-3, 3, len(lab))  # which no sensor shows, with an RMS of 1.73
    lab = [replace(result, value=result.value + off) for result, off in zip(lab, drift.tolist(), strict=True)]
    (diagnosis,) = make_site(tmp_path).train("north", history, lab, fallbacks=False, lab_every="15min").diagnoses
    assert 1.7 < diagnosis.uncorrected < 2.5  # more than the drift, since each fold is at one of its ends
    (caution,) = (" ".join(words.split()) for words in training_words.cautions(diagnosis) if "Without" in words)
    expected = f"That takes a lab result every 15 min. Without any, it is typically off by {diagnosis.uncorrected:.1f}"
    assert caution.startswith(expected[:-1])
    assert not training_words.cautions(trained[1].diagnoses[0])


def test_a_report_is_kept_for_its_release_and_for_no_other_of_that_name(trained):
    site, report = trained
    (release,), folder = report.change.releases, site.store.folder
    assert latest_report(folder, "north").report == report
    assert release_report(folder, release, {report.frames[0].id}).report == report
    assert release_report(folder, release, {"other@0123456789ab"}) is None


@pytest.mark.parametrize("recipe", [None, "radial"])
def test_estimates_of_noise_do_not_follow_it_as_a_fit_would(tmp_path, recipe):
    history, lab = process(1, noise_only=True)
    (diagnosis,) = make_site(tmp_path).train("north", history, lab[:100], recipe=recipe).diagnoses
    assert diagnosis.fault
    assert not diagnosis.effects
    assert np.corrcoef(diagnosis.held_out.lab, diagnosis.held_out.estimate)[0, 1] < 0.2


def test_on_the_simulated_drum_steam_dries_later_than_the_conveyor_takes(tmp_path):
    """The product reaches the sampling point 6 min after it leaves the drum, and steam acts through the drum."""
    site = drum_site(tmp_path)
    past = recorded(site, Drum(seed=5).run(24 * 21))
    inputs = ["steam_pressure", "fan", "inlet_dry_matter", "motor_load"]
    report = site.train("drum", [past.block], past.lab, inputs=inputs, fallbacks=False, control=False)
    effects = {effect.signal: effect for effect in report.diagnoses[0].effects}
    assert (effects["steam_pressure"].direction, effects["motor_load"].direction) == ("lowers", "raises")
    assert 6 * MINUTE <= effects["steam_pressure"].delay <= 45 * MINUTE
