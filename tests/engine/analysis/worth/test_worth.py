"""`Site.worth` and `dryframe worth`, on files and on the journal."""

import re
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from dryframe.adapters.reports.worth_wording import ProductWords, assumptions, headline, price_warnings
from dryframe.adapters.typed_numbers import parse_amount
from dryframe.engine.analysis.worth.money import priced
from dryframe.engine.runs import recording
from dryframe.engine.times import moment
from dryframe.engine.training import cross_fitting
from dryframe.engine.training.interface import FitResult
from dryframe.kb.entries import Lab, LabResult, Samples
from dryframe.ontology.refusal import Refused
from tests.engine.analysis.worth.worth_plant import LIMIT, SAMPLES_A_RESULT, exact_frame, history, plant, write_files
from tests.support.plant import SECOND, START, block, dryframe

HOUR = 3600 * SECOND


def run_live(site, samples, lab):
    site.sync()
    recording.record(site.store, "north", "ppcs", lambda _: [Lab(results=tuple(lab)), Samples(block=samples)])


def test_the_command_prints_and_writes_the_same_findings(tmp_path):
    plant(tmp_path, exact_frame()).close()
    samples, lab = history()
    files, page = write_files(tmp_path, samples, lab), tmp_path / "worth.html"
    words = "worth", "north", files[0], "--lab", files[1], "--response-minutes", "10", "--throughput", "4,5"
    words += "--hours", "8 000", "--price", "200", "--currency", "<b>"
    found = dryframe(tmp_path, *words, "--json").json()
    (product,), values = found["products"], np.array([result.value for result in lab])
    assert (found["estimates"], product["claim"]) == ("active", "wetter")
    assert product["today"]["mean"] == pytest.approx(values.mean())
    assert product["today"]["off_spec"] == pytest.approx(((values < 7.5) | (values > 11.6)).mean())
    assert product["error"]["estimate"] == pytest.approx(0.1, abs=0.015)
    shift = product["potential"]["shift"]["mid"]
    assert found["yearly"]["money"]["mid"] == pytest.approx(36_000 * 200 * shift / (100 - values.mean() - shift), 1e-3)
    text = " ".join(dryframe(tmp_path, *words, "--out", page).out.split())
    assert f"Oats could leave the dryer {shift:.2f} points wetter" in text
    assert "incomplete without the price of heat" in text
    assert "&lt;b&gt; a year" in page.read_text(encoding="utf-8")
    assert "no product called Oat" in dryframe(tmp_path, *words, "--price", "Oat=1", status=2).err
    assert "one of the inputs" in dryframe(tmp_path, *words, "--out", files[1], status=2).err


@pytest.mark.parametrize("evidence", [{"dryer": "north", "first": "2024-03-01", "last": "2024-03-06"}, {}])
def test_a_frame_is_never_scored_on_what_it_may_have_learnt(tmp_path, monkeypatch, evidence):
    samples, lab = history(60)
    learnt, train = [], cross_fitting.train

    def noting(task):
        learnt.append({result.time for result in task.history.results})
        return train(task) if evidence or len(learnt) == 1 else FitResult()

    monkeypatch.setattr(cross_fitting, "train", noting)
    with plant(tmp_path, exact_frame(evidence)) as site:
        head = site.head()
        worth = site.worth("north", samples, lab, response_minutes=10)
        assert site.head() == head
    assert worth.estimates == "cross_fitted"
    assert [sum(result.time not in times for times in learnt) for result in lab] == [1] * 60
    if evidence:
        assert worth.products[0].error.estimate < 0.25
    else:  # the one fold that has a frame is too few results
        assert worth.products[0].claim == "no_estimate"


def test_signals_that_say_nothing_earn_nothing(tmp_path):
    with plant(tmp_path) as site:
        worth = site.worth("north", history(60)[0], history(60, seed=1)[1], response_minutes=10)
    assert worth.products[0].claim in ("no_estimate", "no_better")


def test_each_product_has_its_own_limits_and_share(tmp_path):
    samples, lab = history(600, spans=[(0, "Oats"), (3600, "Wheat"), (6000, "Barley")])
    limits = {"Oats": LIMIT, "Wheat": {"moisture": {"unit": "percent", "basis": "dry_matter", "min": 89.8}}}
    with plant(tmp_path, exact_frame(), limits=limits) as site:
        prices = {"throughput": 1, "hours": 6000, "products": {"wheat": {"throughput": 3}}}
        worth = site.worth("north", samples, lab, response_minutes=10, prices=prices)
    oats, wheat, barley = worth.products
    assert [product.claim for product in worth.products] == ["wetter", "less_off_spec", "no_limit"]
    assert (wheat.wet_limit, barley.running_share, barley.today.results) == pytest.approx((10.2, 1 / 6, 100))
    assert worth.yearly.product.mid == pytest.approx(3000 * oats.potential.extra_product.mid)
    assert worth.yearly.off_spec.mid == pytest.approx(6000 * wheat.potential.avoided.mid)


@pytest.mark.parametrize(
    ("measure", "of_wet_percent"),
    [
        ({"unit": "percent", "basis": "dry_matter"}, lambda wet: 100 - wet),
        ({"unit": "kg/kg", "basis": "dry"}, lambda wet: wet / (100 - wet)),
    ],
    ids=["dry matter", "dry basis"],
)
def test_a_year_is_worth_the_same_on_any_basis(tmp_path, measure, of_wet_percent):
    (samples, lab), found = history(), []
    converted = [replace(result, value=of_wet_percent(result.value)) for result in lab]
    for name, results, site_keys in (("wet", lab, {}), ("other", converted, {"outputs": {"moisture": measure}})):
        with plant(tmp_path / name, exact_frame(), **site_keys) as site:
            prices = {"throughput": 5, "hours": 8000}
            found.append(site.worth("north", samples, results, response_minutes=10, prices=prices))
    wet, other = found
    assert other.products[0].wet_limit == pytest.approx(of_wet_percent(11.6))
    assert other.products[0].today.too_wet == pytest.approx(np.mean([result.value > 11.6 for result in lab]), abs=0.004)
    assert other.yearly.product.mid == pytest.approx(wet.yearly.product.mid, rel=0.05)


def test_batches_count_by_their_discharge(tmp_path):
    samples, lab = history(120, spans=[(row, None, f"B{row}") for row in range(0, 1440, SAMPLES_A_RESULT)])
    intake = [LabResult("moisture", time, time + 1, 25.0) for time in samples.time[::SAMPLES_A_RESULT].tolist()]
    with plant(tmp_path, exact_frame(), type="RecirculatingBatchDryer") as site:
        worth = site.worth("north", samples, intake + lab[1:])
    (product,), ends = worth.products, [result.value for result in lab[1:-1]]  # the last batch may not be over
    assert (worth.batches, product.claim, product.today.results) == (True, "wetter", 118)
    assert product.today.mean == pytest.approx(np.mean(ends))
    assert worth.notes == [
        "1 lab result is left out: each is its batch's last, but was taken well before the batch ended."
    ]


@pytest.mark.parametrize("with_intake", [False, True])
def test_an_estimate_must_beat_the_last_batchs_discharge_whatever_else_was_sampled(tmp_path, with_intake):
    rng, rows = np.random.default_rng(0), np.arange(300 * SAMPLES_A_RESULT)
    ends = 10 + np.sin(np.arange(300) / 3)  # each batch is within 0.24 of the last, and the estimate within 0.4
    a = np.repeat(50 + 10 * (ends - 10 + rng.normal(0, 0.4, 300)), SAMPLES_A_RESULT) + rng.normal(0, 0.1, len(rows))
    spans = [(row, None, f"B{row}") for row in rows[::SAMPLES_A_RESULT].tolist()]
    samples = block(a, *rng.normal(50, 5, (2, len(rows))), seconds=300 * rows, spans=spans)
    firsts, lasts = samples.time.reshape(300, -1)[:, [0, -1]].T.tolist()
    lab = [LabResult("moisture", time, time + 1, value) for time, value in zip(lasts, ends.tolist(), strict=True)]
    intake = [LabResult("moisture", time, time + 1, 25.0) for time in firsts if with_intake]
    with plant(tmp_path, exact_frame(), type="RecirculatingBatchDryer") as site:
        (product,) = site.worth("north", samples, intake + lab).products
    assert product.claim == "no_better"
    assert product.error.lab_alone == pytest.approx(np.sqrt(np.mean(np.diff(ends) ** 2)), abs=0.01)


def test_batch_names_on_a_dryer_that_may_be_continuous_are_pointed_out(tmp_path):
    samples, lab = history(40, spans=[(row, None, f"B{row}") for row in range(0, 480, SAMPLES_A_RESULT)])
    with plant(tmp_path, exact_frame()) as site:
        assert "those names are lots" in site.worth("north", samples, lab).notes[0]


def test_running_time_is_that_of_the_readings_and_not_their_count(tmp_path):
    """Oats are read every 5 minutes for 20 hours. After a day's gap, wheat is read every minute for 10 hours."""
    seconds = [*range(0, 20 * 3600, 300), *range(44 * 3600, 54 * 3600, 60)]
    samples = block(*np.random.default_rng(0).normal(50, 5, (3, 840)), seconds=seconds, spans=[(0,), (240, "Wheat")])
    with plant(tmp_path, exact_frame()) as site:
        worth = site.worth("north", samples, history(10)[1])
    assert worth.running_hours == pytest.approx(30, abs=0.1)
    assert {product.material: round(3 * product.running_share, 1) for product in worth.products} == {
        "Oats": 2,
        "Wheat": 1,
    }


def test_prices_that_look_like_another_unit_are_questioned(tmp_path):
    with plant(tmp_path, exact_frame()) as site:
        prices = {"throughput": 5, "hours": 8000, "price": 220, "energy_price": 0.05, "currency": "EUR"}
        worth = site.worth("north", *history(), response_minutes=10, prices=prices)
    assert price_warnings(worth) == ""
    for wrong in ({"energy_price": 5.0}, {"energy_price": 50.0}, {"price": 0.22}):  # cents, a MWh, a kilogram
        assert "of a kWh, and the product's of a tonne" in price_warnings(priced(worth, replace(worth.prices, **wrong)))
    unpaid = priced(worth, replace(worth.prices, price=0.0))
    assert (price_warnings(unpaid), "paid for as product" in " ".join(assumptions(unpaid))) == ("", False)


def test_wetter_product_without_a_wet_limit_is_not_priced_as_a_gain(tmp_path):
    before, after = history(100), history(100, seed=1, mean=13, first=100)
    prices = {"throughput": 5, "hours": 8000, "price": 200}
    with plant(tmp_path, exact_frame(), limits={"Wheat": LIMIT}) as site:
        data = [before[0], after[0]], before[1] + after[1]
        worth = site.worth("north", *data, commissioned=moment(START + 100 * HOUR, "UTC"), prices=prices)
    assert (worth.products[0].commissioning.wetter.could_be_chance, worth.realised) == (False, None)
    assert "No limit says how wet" in ProductWords(worth, worth.products[0]).commissioning().note


def test_a_history_before_commissioning_is_compared_with_the_live_run(tmp_path):
    before, after = history(200), history(200, seed=1, mean=10.8, spread=0.4, first=240)
    date, prices = moment(START + 220 * HOUR, "UTC"), {"throughput": 5, "hours": 8000}
    with plant(tmp_path, exact_frame({})) as site:
        run_live(site, *after)
        worth = site.worth("north", *before, commissioned=date, response_minutes=10, prices=prices)
        late = site.worth("north", start=date + timedelta(hours=120), response_minutes=10)
        with pytest.raises(Refused, match="must lie within the period"):
            site.worth("north", start=date, commissioned=date - timedelta(1))
        with pytest.raises(Refused, match="has batch names"):
            site.worth("north", *history(200, spans=[(0, None, "B1")]), commissioned=date)
    change = worth.products[0].commissioning
    was, now = (np.mean([result.value for result in lab]) for _, lab in (before, after))
    assert (worth.estimates, worth.source) == ("journal", "given data and the live journal")
    assert (change.wetter.size.mid, change.wetter.could_be_chance) == (pytest.approx(now - was), False)
    # 40,000 t today have the dry matter of this much less product at the earlier moisture.
    assert worth.realised.product.mid == pytest.approx(40_000 * (1 - (100 - now) / (100 - was)))
    assert late.products[0].today.results == 100


def test_drying_a_wet_product_further_is_not_shown_as_a_mere_loss(tmp_path):
    before, after = history(100, mean=11.6), history(100, seed=1, mean=10.6, spread=0.3, first=100)
    prices = {"throughput": 5, "hours": 8000, "price": 200}
    with plant(tmp_path, exact_frame()) as site:
        data = [before[0], after[0]], before[1] + after[1]
        worth = site.worth("north", *data, commissioned=moment(START + 100 * HOUR, "UTC"), prices=prices)
    was_wet = np.mean([result.value > 11.6 for result in before[1]])
    assert worth.realised.off_spec.mid == pytest.approx(40_000 * was_wet)
    assert worth.realised.money.mid < 0
    assert re.fullmatch(r"Since 8 March 2024, Oats has left .* drier .* instead of [\d.]+\s%\.", headline(worth))
    assert "is worth about" in headline(priced(worth, replace(worth.prices, off_spec_cost=25.0)))


def test_lab_results_from_before_the_readings_count_for_the_comparison(tmp_path):
    samples, lab = history(100, seed=1, first=100)
    with plant(tmp_path, exact_frame()) as site:
        worth = site.worth("north", samples, history(90)[1] + lab, commissioned=moment(START + 95 * HOUR, "UTC"))
    change = worth.products[0].commissioning
    assert (change.before.results, change.after.results, change.wetter.could_be_chance) == (90, 100, True)
    assert (worth.products[0].claim, worth.realised) == ("no_response_time", None)


def test_lab_results_from_before_the_readings_lose_what_a_historian_filled_in(tmp_path):
    (samples, lab), older = history(100, seed=1, first=100), history(90)[1]
    times = np.arange(older[0].time, older[-1].time + 1, 600 * SECOND)
    values = np.interp(times, [result.time for result in older], [result.value for result in older])
    filled = [LabResult("moisture", time, time + 1, value) for time, value in zip(times.tolist(), values, strict=True)]
    with plant(tmp_path, exact_frame()) as site:
        worth = site.worth("north", samples, filled + lab, commissioned=moment(START + 95 * HOUR, "UTC"))
    before = worth.products[0].commissioning.before
    assert before.results == pytest.approx(90, abs=3)
    assert before.spread == pytest.approx(np.std([result.value for result in older]), rel=0.03)


def test_a_lab_tag_that_a_historian_held_counts_once(tmp_path):
    samples, lab = history(20)
    held = [replace(result, time=result.time + 300 * SECOND * step) for result in lab[:-1] for step in range(12)]
    with plant(tmp_path, exact_frame()) as site:
        (product,) = site.worth("north", samples, held, response_minutes=10).products
    assert (product.claim, product.today.results) == ("few_results", 19)


def test_what_cannot_be_judged_is_refused(tmp_path):
    samples, lab = history(5)
    with plant(tmp_path / "a") as site:
        with pytest.raises(Refused, match="no live readings"):
            site.worth("north")
        with pytest.raises(Refused, match="no lab result for moisture"):
            site.worth("north", samples, history(5, first=100)[1])
        with pytest.raises(Refused, match="response time"):
            site.worth("north", samples, lab, response_minutes=0)
    unitless = plant(tmp_path / "b", limits={"Oats": {}}, outputs={"y": {"unit": "one"}})
    with unitless, pytest.raises(Refused, match="no moisture among its outputs"):
        unitless.worth("north", samples, [])


@pytest.mark.parametrize(("text", "number"), [("4,7", 4.7), (" 0,125", 0.125), ("8 000", 8000), ("1 250,500", 1250.5)])
def test_amounts_take_a_decimal_comma(text, number):
    assert parse_amount(text, "Price") == number


@pytest.mark.parametrize("text", ["8,000", "8.000", "1,250.50", "4 7", "nan", "1e3", "5 t", "٣"])
def test_an_amount_that_could_be_misread_is_refused(text):
    with pytest.raises(Refused, match="Price: "):
        parse_amount(text, "Price")
