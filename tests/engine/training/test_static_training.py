"""`train` on made-up plants whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import lfilter

from dryframe.engine.models.features.computed import FeatureComputer
from dryframe.engine.runs.recording import record
from dryframe.engine.training.static import columns
from dryframe.kb.entries import InvalidPeriod, LabResult
from dryframe.ontology.refusal import Refused
from tests.engine.training.drum import rmse, served
from tests.support.plant import block, dryframe, make_site

ROWS, EVERY, DEAD = 3000, 30, 10


def wander(rng, rows=ROWS, kept=0.9):
    return lfilter([(1 - kept**2) ** 0.5], [1, -kept], rng.standard_normal(rows))


def plant(seed=0, rows=ROWS):
    """Moisture falls with `a` five minutes earlier, and rises with `b`. `c` is of no account."""
    rng = np.random.default_rng(seed)
    a, b, c = (60 + 5 * wander(rng, rows) for _ in range(3))
    truth = 14 - 0.2 * (np.roll(a, DEAD) - 60) + 0.1 * (b - 60)
    history = block(a, b, c)
    return history, sampled(history, truth + 0.05 * rng.standard_normal(rows)), truth


def sampled(history, values, every=EVERY):
    times = history.time[DEAD::every].tolist()
    return [
        LabResult("moisture", at, at + 60 * 10**6, value)
        for at, value in zip(times, values[DEAD::every].tolist(), strict=True)
    ]


def trained(folder, history, lab, **options):
    site = make_site(folder)
    return site, site.train("north", [history], lab, **{"activate": True, "fallbacks": False} | options)


def unseen_error(site):
    history, lab, truth = plant(seed=9, rows=900)
    return rmse((served(site, history, lab, "north").value - truth)[60:])


def files(folder, history, lab):
    def clock(time):
        return np.datetime64(time, "us").astype("datetime64[s]")

    rows = [
        f"{clock(at)},{a},{b},{c}"
        for at, a, b, c in zip(history.time.tolist(), *history.readings.round(3), strict=True)
    ]
    (folder / "history.csv").write_text("\n".join(["time,a,b,c", *rows]))
    (folder / "lab.csv").write_text(
        "\n".join(["time,moisture", *(f"{clock(result.time)},{result.value:.3f}" for result in lab)])
    )
    return folder / "history.csv", "--lab", folder / "lab.csv"


def test_the_command_finds_the_dead_time_and_records_what_it_did(tmp_path):
    site, (history, lab, _) = make_site(tmp_path), plant()
    arguments = files(tmp_path, history, lab)
    first = dryframe(tmp_path, "train", "north", *arguments)
    assert "registered, not active" in first.out
    dryframe(tmp_path, *first.out.splitlines()[-2].split()[1:])
    assert unseen_error(site) < 0.1  # against 1.1 for a constant, and 0.9 for any model without the dead time
    frame = site.show("north-moisture")
    assert (frame.applies_to.dryer, frame.applies_to.material) == ("north", "Oats")
    assert frame.inputs[0].range == (history.readings[0].round(3).min(), history.readings[0].round(3).max())
    assert frame.evidence["lab_results"] == len(lab)
    assert {len(digest) for digest in frame.evidence["sha256"].values()} == {64}
    again = dryframe(tmp_path, "train", "north", *arguments, "--json", "--no-fallbacks", "--seed", 0).json()
    assert site.show(again["frames"][0]["id"]).layers == frame.layers
    assert site.show(again["frames"][0]["id"]).evidence["options"] == {"fallbacks": False}


@pytest.mark.parametrize(("seed", "every", "walks"), [(0, 100, False), (1, 30, False), (2, 5, False), (3, 10, True)])
def test_on_noise_it_finds_nothing_and_activates_nothing(tmp_path, seed, every, walks):
    site, history, noise = make_site(tmp_path), plant(seed)[0], np.random.default_rng(seed + 50).standard_normal(ROWS)
    lab = sampled(history, 30 + (noise.cumsum() / 10 if walks else noise), every)
    message = dryframe(tmp_path, "train", "north", *files(tmp_path, history, lab), "--activate", status=1).out
    assert "Found nothing adequate for moisture" in message
    assert not site.frames()


@pytest.mark.parametrize("seed", range(3))
def test_a_few_noisy_results_are_enough_to_find_a_real_effect(tmp_path, seed):
    history, _, truth = plant(seed)
    lab = sampled(history, truth + 0.7 * np.random.default_rng(seed + 50).standard_normal(ROWS), every=75)
    assert unseen_error(trained(tmp_path, history, lab)[0]) < 0.8  # against 1.1 for a constant


def test_the_report_file_has_the_verdict_and_the_charts_and_overwrites_no_input(tmp_path):
    make_site(tmp_path)
    arguments = "train", "north", *files(tmp_path, *plant(rows=1200)[:2]), "--no-fallbacks", "--report"
    assert "one of the inputs" in dryframe(tmp_path, *arguments, tmp_path / "lab.csv", status=2).err
    dryframe(tmp_path, *arguments, tmp_path / "north.html")
    page = (tmp_path / "north.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Fit to use", "Estimate against lab", "raises moisture"))
    assert "<script" not in page


def test_too_few_results_are_said_to_be_so(tmp_path):
    history, lab, _ = plant(rows=300)
    assert "only 10 lab results" in trained(tmp_path, history, lab)[1].attempts[0].fault


@pytest.mark.parametrize("drawn", ["lines", "steps", "late steps"])
def test_a_column_that_copies_the_target_is_no_input(tmp_path, drawn):
    history, lab, _ = plant(rows=1200)
    times, values = np.array([(result.reported if "late" in drawn else result.time, result.value) for result in lab]).T
    held = values[np.maximum(times.searchsorted(history.time, "right") - 1, 0)]
    history.readings[2] = (100 - (np.interp(history.time, times, values) if drawn == "lines" else held)).round(2)
    site, training = trained(tmp_path, history, lab)
    assert "c is not used: it copies or interpolates the lab's moisture." in training.notes
    assert [term.name for term in site.show("north-moisture").inputs] == ["a", "b"]
    with pytest.raises(Refused, match="c cannot be an input"):
        site.train("north", [history], lab, inputs=["a", "c"])


def test_a_good_moisture_meter_is_an_input(tmp_path):
    history, lab, truth = plant(rows=1200)
    history.readings[2] = truth + 0.02 * np.random.default_rng(1).standard_normal(1200)
    assert len(trained(tmp_path, history, lab)[0].show("north-moisture").inputs) == 3


@pytest.mark.parametrize("drawn", ["lines", "steps"])
def test_of_a_lab_tag_exported_at_every_sample_only_the_real_results_count(tmp_path, drawn):
    history, lab, _ = plant(rows=1200)
    times, values = np.array([(result.time, result.value) for result in lab]).T
    held = values[np.maximum(times.searchsorted(history.time, "right") - 1, 0)]
    every = sampled(history, (np.interp(history.time, times, values) if drawn == "lines" else held).round(4), 1)
    site, _ = trained(tmp_path, history, every)
    assert len(lab) - 1 <= site.show("north-moisture").evidence["lab_results"] <= len(lab) + 1


def test_typos_stops_bad_readings_and_invalid_periods_teach_nothing(tmp_path):
    site, (history, lab, _) = make_site(tmp_path, running="c > 20"), plant()
    history.readings[2, 600:900], history.readings[0, 1210] = 0.0, 999.0
    wrong = {5: lab[5].value * 5, 8: lab[8].value + 6, 9: 140.0} | dict.fromkeys([*range(20, 30), *range(50, 60)], 25.0)
    lab = [replace(result, value=wrong.get(place, result.value)) for place, result in enumerate(lab)]
    record(site.store, "north", "operator", lambda _: [InvalidPeriod(start=lab[50].time, end=lab[59].time)])
    training = site.train("north", [history], lab, activate=True, fallbacks=False)
    assert [int(note.split()[0]) for note in training.notes] == [1, 20, 1, 1, 1]
    assert site.show("north-moisture").inputs[2].range[0] > 35
    assert unseen_error(site) < 0.12


def test_a_rare_upset_in_the_history_is_not_part_of_the_range(tmp_path):
    history, lab, _ = plant()
    history.readings[0, 1000:1008] = 5.0
    assert trained(tmp_path, history, lab)[0].show("north-moisture").inputs[0].range[0] > 35


def test_an_engineer_can_fix_dates_inputs_delays_and_the_scope(tmp_path):
    site, (history, lab, _) = make_site(tmp_path), plant()
    dates = (
        "--from",
        "2024-03-04 09:00",
        "--to",
        "2024-03-05 05:00",
        "--exclude",
        "2024-03-04 12:00",
        "2024-03-04 13:00",
    )
    fixed = "--inputs", "a,b", "--delay", "a=5min", "--applies-to", "GrainDryer", "--name", "mine", "--no-fallbacks"
    dryframe(tmp_path, "train", "north", *files(tmp_path, history, lab), *dates, *fixed, "--activate")
    frame = site.show("mine")
    assert frame.evidence["lab_results"] == 19 * 4
    assert (frame.applies_to.dryer, [term.name for term in frame.inputs]) == ("GrainDryer", ["a", "b"])
    assert {term.delay for term in frame.computed if term.formula == "a"} == {"5min"}
    assert unseen_error(site) < 0.1


def test_a_fixed_direction_holds_even_against_the_data(tmp_path):
    history, lab, _ = plant()
    site, _ = trained(tmp_path, history, lab, effects={"a": "lowers", "b": "lowers"})
    step = np.r_[[58.0] * 50, [64.0] * 150]
    against, along = (
        served(site, block(*signals, step * 0 + 60), (), "north").value
        for signals in ((step * 0 + 60, step), (step, step * 0 + 60))
    )
    assert (against <= against[0] + 1e-9).all()
    assert along[-1] - along[0] == pytest.approx(-1.2, abs=0.3)


def test_batches_of_several_materials_are_followed_from_their_first_result(tmp_path):
    def batches(seed, count):
        rng, age = np.random.default_rng(seed), np.tile(np.arange(240), count)
        a, b, c = (60 + 5 * wander(rng, len(age), 0.98) for _ in range(3))
        dried = ((a - 40) / 20).reshape(count, -1).cumsum(axis=1).ravel() / 30
        truth = rng.uniform(20, 28, count).repeat(240) - dried
        history = block(a, b, c, spans=[(240 * n, ("Oats", "Peas")[n % 2], f"{seed}-{n}") for n in range(count)])
        return history, truth, age

    history, truth, _ = batches(0, 8)
    site, _ = trained(tmp_path, history, sampled(history, truth, 20))
    history, truth, age = batches(1, 3)
    history.readings[2, DEAD] = np.nan  # the first result must count though a reading is missing just then
    replay = served(site, history, sampled(history, truth, 240), "north")
    assert site.show("north-moisture").applies_to.material == "Grain"
    assert rmse((replay.value - truth)[age > DEAD + 2]) < 0.5  # the batches start 2.3 apart, and then lose 8


def test_a_batchs_mean_and_spread_are_right_within_its_first_period():
    stats, parts = SimpleNamespace(mean=60.0, std=5.0), ["a.sum", "a.squares"]
    summaries = ("sum", []), ("squares", []), ("mean", parts), ("spread", parts)
    terms = [
        columns._computed("a", stats, columns.Tap(summary=name), made_from, 4 * 3600e6) for name, made_from in summaries
    ]
    time = np.array([0, 2, 5, 30, 60]) * 10**6
    computed = FeatureComputer(["a"], terms, 10**9).advance(None, time, np.full((1, 5), 70.0), 0, True, True)[1]
    assert computed[2, 1:] == pytest.approx(70 - 60)
    assert computed[3] == pytest.approx(computed[3, 0])  # the floor, since `a` is constant


def test_ages_at_which_no_result_was_taken_are_out_of_range(tmp_path):
    history, _, truth = plant()
    history = block(*history.readings, spans=[(start, None, str(start)) for start in range(0, ROWS, 60)])
    site, _ = trained(tmp_path, history, sampled(history, truth, 60))
    replay, age = served(site, history, sampled(history, truth, 60), "north"), np.arange(ROWS) % 60
    assert set(replay.quality[age > 30]) == {"uncertain"}
    assert np.abs(replay.value - truth).max() < 6  # the truth's own span is 7


def test_scattered_missing_readings_cost_no_signal_that_matters(tmp_path):
    history, _, truth = plant()
    history.readings[np.random.default_rng(4).random(history.readings.shape) < [[0.2], [0.15], [0.1]]] = np.nan
    site, _ = trained(tmp_path, history, sampled(history, truth))
    assert [term.name for term in site.show("north-moisture").inputs] == ["a", "b", "c"]


def test_fallbacks_that_a_new_training_does_not_renew_are_retired(tmp_path):
    history, lab, _ = plant(rows=1200)
    site, first = trained(tmp_path, history, lab, fallbacks=True)
    second = site.train("north", [history], lab, activate=True, fallbacks=False)
    assert sorted(second.retired) == sorted(receipt.id for receipt in first.frames[1:]) != []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--inputs", "aa"], "no signal called aa"),
        (["--delay", "a=soon"], "a duration such as"),
        (["--delay", "a"], "SIGNAL=DURATION"),
        (["--material", "Oat"], "Oats"),
        (["--applies-to", "DrumDryer"], "north is no DrumDryer"),
        (["--from", "2030-01-01"], "No part of the history"),
        (["--raises", "a", "--lowers", "a"], "both raise and lower"),
    ],
)
def test_wrong_options_are_refused(tmp_path, arguments, message):
    make_site(tmp_path)
    given = files(tmp_path, *plant(rows=600)[:2])
    assert message in dryframe(tmp_path, "train", "north", *given, *arguments, status=2).err
