"""The figures of `worth` on series whose answers follow from theory, or from arithmetic done by hand."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from dryframe.engine.analysis.worth.commissioning import compare_periods
from dryframe.engine.analysis.worth.money import priced
from dryframe.engine.analysis.worth.observations import DELAYS, Observations, Specification
from dryframe.engine.analysis.worth.product import product_worth
from dryframe.engine.analysis.worth.resampling import correlation_time
from dryframe.engine.analysis.worth.result import Potential, Prices, ProductPrices, ProductWorth, Range, Worth
from dryframe.kb.plan.stored import LimitPlan
from dryframe.ontology.measure import IDENTITY, Conversion
from dryframe.ontology.refusal import Refused

STEPS_A_RESULT, RESPONSE = 48, 4  # steps
FROM_DRY_BASIS, FROM_DRY_MATTER = Conversion(100, 0, 1, 100), Conversion(-1, 100)


def wander(rng, count, memory):
    """A first-order autoregression with a standard deviation of 1, and a time constant of `memory` steps."""
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=count + 2000))[2000:]


def observed(count=1000, mean=10.0, memory=12.0, error=0.0, noise=0.0, seed=0):
    """Lab results of a moisture that wanders by 1, beside an estimate of it with a slowly wandering `error`."""
    rng, rows = np.random.default_rng(seed), STEPS_A_RESULT * np.arange(1, count + 1)
    truth = mean + wander(rng, rows[-1] + 1, memory)
    estimate, lab = truth + error * wander(rng, len(truth), 12), truth[rows] + noise * rng.normal(size=count)
    earlier = np.array([estimate[rows - round(delay * RESPONSE)] for delay in DELAYS])
    return Observations(rows, lab, np.append(np.nan, lab[:-1]), estimate[rows], estimate[rows], earlier)


def judged(seen, low=None, high=11.645, **more):
    more = {"response_minutes": RESPONSE} | more
    return product_worth("Oats", seen, Specification.of(LimitPlan(min=low, max=high), 1, IDENTITY), **more)


def test_the_shift_is_that_of_minimum_variance_control():
    product = judged(observed(3000, mean=60.0), high=61.645, lab_error=0.0)
    # What an autoregression adds in d steps has the variance 1 − exp(−2d / memory).
    slow, usual, quick = (1.645 * (1 - np.sqrt(1 - np.exp(-2 * delay * RESPONSE / 12))) for delay in (2, 1.25, 0.75))
    shift = product.potential.shift
    assert product.claim == "wetter"
    assert (shift.low, shift.mid, shift.high) == pytest.approx((slow, usual, quick), abs=0.09)
    assert product.today.too_wet == pytest.approx(0.05, abs=0.01)
    assert product.potential.too_wet == pytest.approx(product.today.too_wet, abs=0.012)
    assert product.below_limit == pytest.approx(1.645, abs=0.06)


def test_a_worse_or_less_trusted_estimate_gains_less():
    seen = observed(3000)
    half_trusted = replace(seen, earlier=np.where(np.arange(3000) % 2, seen.earlier, np.nan))
    best, *worse = (judged(each).potential.shift.mid for each in (seen, observed(3000, error=0.8), half_trusted))
    assert max(worse) < 0.75 * best


@pytest.mark.parametrize(
    ("claim", "seen", "more"),
    [
        ("no_limit", observed(200), {"high": None, "low": 8.0}),
        ("few_results", observed(29), {}),
        ("few_results", observed(100, memory=5000), {}),
        ("no_estimate", replace(observed(200), estimate=np.full(200, np.nan)), {}),
        ("no_better", observed(200, error=1.3), {}),
        ("no_better", observed(400, memory=300, error=0.6), {}),  # it beats a constant, but not the last result
        ("no_response_time", observed(200), {"response_minutes": None}),
        ("unproven", observed(200, memory=1.0), {}),  # upsets are over before a move can act
    ],
)
def test_nothing_is_claimed_without_grounds(claim, seen, more):
    product = judged(seen, **more)
    assert product.claim == claim
    assert priced(worth_of(product), Prices(throughput=10, hours=8000, price=200)).yearly is None


def test_a_wide_margin_is_not_credited_to_the_estimate():
    found = judged(observed(3000, mean=60.0), high=70.0).potential
    assert found.shift.high < norm.ppf(0.99) * (1 - np.sqrt(1 - np.exp(-1.5 * RESPONSE / 12))) + 0.15
    assert found.without_estimate == pytest.approx(10 - norm.ppf(0.99), abs=0.2)


def test_what_the_lab_alone_would_show_is_not_credited_to_the_estimate():
    found = judged(observed(3000, mean=60.0, memory=200), high=61.645).potential
    by_lab, by_estimate = (np.sqrt(1 - np.exp(-2 * steps / 200)) for steps in (STEPS_A_RESULT, 1.25 * RESPONSE))
    assert found.shift.mid == pytest.approx(1.645 * (by_lab - by_estimate), abs=0.12)


@pytest.mark.parametrize("limit", [10.5, 9.0])
def test_a_product_that_is_too_wet_gains_no_water(limit):
    product = judged(observed(3000), high=limit)
    found, spread = product.potential, np.sqrt(1 - np.exp(-2.5 * RESPONSE / 12))
    assert (product.claim, found.shift, found.extra_product) == ("less_off_spec", None, None)
    assert found.aim == pytest.approx(limit - 1.645 * spread, abs=0.08)
    assert found.avoided.mid == pytest.approx(norm.sf(1.645 * spread) - 0.05, abs=0.015)


def test_batches_gain_half_to_all_of_what_the_estimate_shows():
    seen = replace(observed(3000, mean=60.0, error=0.5), batches=True, earlier=np.full((5, 3000), np.nan))
    shift = judged(seen, high=61.645, response_minutes=None, lab_error=0.0).potential.shift
    shown = 1 / (1 + 0.5**2)  # of the variance
    half, most = (1.645 * (1 - np.sqrt(1 - shown * reach * (2 - reach))) for reach in (0.525, 0.975))
    assert (shift.low, shift.high) == pytest.approx((half, most), abs=0.1)


def test_dry_matter_gives_the_same_findings_as_moisture():
    seen = observed(300)
    wet = judged(seen, low=8.0)
    as_wetness = {name: getattr(seen, name) - 100 for name in ("lab", "last_lab", "estimate", "trusted", "earlier")}
    limits = Specification.of(LimitPlan(min=88.355, max=92.0), -1, FROM_DRY_MATTER)
    dry = product_worth("Oats", replace(seen, **as_wetness), limits, response_minutes=RESPONSE)
    assert (dry.wet_limit, dry.dry_limit, dry.today.too_wet) == (88.355, 92.0, wet.today.too_wet)
    assert dry.potential.aim == pytest.approx(100 - wet.potential.aim)
    assert dry.potential.extra_product.mid == pytest.approx(wet.potential.extra_product.mid)
    assert dry.distribution.moisture == sorted(dry.distribution.moisture)


def test_water_is_counted_on_the_right_basis():
    one = np.array([1.0])
    # A tonne at 20 % wet basis has 800 kg of dry matter, which weighs 800 / 0.79 kg at 21 %.
    assert Specification.of(LimitPlan(), 1, IDENTITY).extra_product(20.0, one) == pytest.approx(0.8 / 0.79 - 1)
    # At 25 % dry basis it has the same dry matter, and one point more is 8 kg of water.
    assert Specification.of(LimitPlan(), 1, FROM_DRY_BASIS).extra_product(25.0, one) == pytest.approx(0.008)


def test_retests_and_a_typo_do_not_distort_the_figures():
    hours = np.sort([*range(0, 200, 2), *(np.arange(1, 8) / 4 + 50)])  # seven retests while it is too wet, for 2 h
    lab = np.where((hours >= 50) & (hours < 52), 12.0, 10 + np.sin(hours))
    lab[-10] *= 10
    none = np.full(len(lab), np.nan)
    product = judged(Observations((hours * 60).astype(int), lab, none, none, none, none[None]))
    assert (product.today.too_wet, product.extreme_results) == (pytest.approx(0.02), 1)
    assert product.today.mean == pytest.approx(10.1, abs=0.1)


def test_the_correlation_time_is_that_of_an_autoregression():
    kept = np.exp(-1 / 5)
    assert correlation_time(wander(np.random.default_rng(0), 50_000, 5)) == pytest.approx((1 + kept) / (1 - kept), 0.15)


def test_chance_is_told_from_a_change_although_neighbours_are_alike():
    limits, rng = Specification.of(LimitPlan(max=11.645), 1, IDENTITY), np.random.default_rng(0)
    sides = [observed(200, memory=150, seed=seed) for seed in range(40)]
    unchanged = [compare_periods(*pair, limits, rng) for pair in zip(sides[::2], sides[1::2], strict=True)]
    # A t-test that took the results as independent would see a change in about two in five.
    assert sum(not (change.wetter.could_be_chance and change.spread.could_be_chance) for change in unchanged) <= 2
    tighter = compare_periods(sides[0], replace(sides[1], lab=10.9 + (sides[1].lab - 10) / 3), limits, rng)
    assert (tighter.wetter.could_be_chance, tighter.spread.could_be_chance) == (False, False)
    assert tighter.extra_product.low < 0.9 / 89.1 < tighter.extra_product.high
    careless = compare_periods(sides[0], replace(sides[1], lab=sides[1].lab + 2), limits, rng)
    assert (careless.wetter.could_be_chance, careless.extra_product) == (False, None)
    assert compare_periods(observed(10), sides[0], limits, rng).wetter is None


def worth_of(*products):
    time = datetime(2025, 1, 1, tzinfo=UTC)
    texts = dict.fromkeys(("dryer", "output", "symbol", "unit_words", "source"), "")
    nothing = dict.fromkeys(("commissioned", "lab_error"))
    more = {"batches": False, "estimates": "active", "running_hours": 1.0, "notes": []}
    return Worth(**texts, **nothing, **more, start=time, end=time, products=list(products))


def gaining(material, share, extra=None, avoided=None):
    figures = dict.fromkeys(("aim", "spread", "too_wet", "off_spec", "without_estimate"), 0.0)
    found = Potential(**figures, shift=extra, extra_product=extra, avoided=avoided)
    nothing = dict.fromkeys(("wet_limit", "dry_limit", "target", "today"))
    claim = "wetter" if extra else "less_off_spec"
    return ProductWorth(material=material, running_share=share, claim=claim, potential=found, **nothing)


def test_a_year_by_hand():
    worth = worth_of(
        gaining("Oats", 0.75, Range(0.002, 0.004, 0.006)), gaining("Peas", 0.25, None, Range(0.1, 0.2, 0.3))
    )
    own = {"peas": ProductPrices(throughput=2.0), "Peas": ProductPrices(off_spec_cost=30.0)}
    prices = Prices(throughput=10.0, hours=8000.0, price=200.0, energy_price=0.05, efficiency=50.0, products=own)
    yearly = priced(worth, prices).yearly
    assert yearly.product == Range(120, 240, 360)  # of 60,000 t of oats
    assert yearly.energy.mid == pytest.approx(240_000 * 2257 / 0.5 / 3.6e6)  # kg × kJ/kg, in MWh
    assert yearly.off_spec.mid == pytest.approx(800)  # of 4,000 t of peas
    assert yearly.money.mid == pytest.approx(240 * 200 + 300_933 * 0.05 + 800 * 30, abs=1)
    unpriced = priced(worth, Prices(throughput=10.0, hours=8000.0)).yearly
    assert unpriced.money is None
    assert (unpriced.energy.low, unpriced.energy.high) == pytest.approx((120 * 0.627 / 0.8, 360 * 0.627 / 0.4), 1e-3)


@pytest.mark.parametrize(
    "wrong",
    [
        {"hours": 9000.0},
        {"efficiency": 0.6},
        {"price": -1.0},
        {"throughput": 0.0},
        {"throughput": 4700.0},  # in kg/h
        {"hours": float("nan")},
    ],
)
def test_figures_that_cannot_be_right_are_refused(wrong):
    with pytest.raises(Refused, match="cannot be"):
        priced(worth_of(), Prices(**wrong))
