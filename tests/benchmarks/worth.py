"""The saving that `worth` predicts from a simulated drum's history, against what the closed loop then achieves.

    python -m tests.benchmarks.worth

For each history, run by the simulated operator on lab results alone: train, and predict. Then run unseen weeks twice,
with the same feed, weather and faults: under the operator, and on live advice that aims where the prediction says.
As the page assumes, the dryer is run as before when there is no estimate to trust: the operator steps in after 2 h.
The loop's saving is measured on the simulator's truth, at the operator's share of time too wet. It exits with 1 if more
savings lie outside their ranges than a 90 % range allows for, or a range is wider than twice its best guess.
"""

import argparse
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import binom
from tabulate import tabulate

from dryframe.adapters.simulator import Drum
from dryframe.adapters.simulator.water import ATMOSPHERE, boiling_point, latent_heat
from tests.benchmarks.closed_loop import LIMITS, advised, operator, samples_under
from tests.engine.inference.advice.closed_loop import trained_site

WET_LIMIT = LIMITS[1]
PATIENCE = timedelta(hours=2)  # one lab interval
PRICES = {"throughput": 4.7, "hours": 8000}  # t/h; the efficiency is left to the page's own assumption
TONNES = PRICES["throughput"] * PRICES["hours"]


def truths(controller, seeds, days):
    """Return the true moistures while the drum ran, and the heat in kWh for each tonne of dry matter."""
    moisture, heat, dry_matter = [], 0.0, 0.0
    for seed in seeds:
        for plant, sample in samples_under(controller, seed, days):
            if (wet := sample.truth["moisture"]) is not None:
                moisture.append(wet)
                dry_matter += sample.truth["product"] * (1 - wet / 100)
            heat += sample.truth["steam"] * latent_heat(boiling_point(plant.setpoints["steam_pressure"] * ATMOSPHERE))
    return np.array(moisture), heat / 3.6 / dry_matter


def aim_advice(site, aim):
    """Advice aims at the middle between the limits, so raise the lower one, as the guide tells users to."""
    stated = f"min: {2 * aim - WET_LIMIT:.3f}, target: {aim:.3f}"
    (site.store.folder / "site.yaml").write_text(Drum.site().replace("min: 3, target: 4", stated), encoding="utf-8")
    site.sync()


def trial(seed, history_days, weeks):
    """Return one history's row of the table, whether the saving is in its range, and the range's relative width."""
    unseen = range(1000 * seed, 1000 * seed + weeks)
    with TemporaryDirectory() as name:
        folder = Path(name)
        site, _ = trained_site(folder, Drum(seed), history_days)
        with site:
            worth = site.worth("drum", folder / "history.csv", folder / "lab.csv", prices=PRICES)
            (product,) = worth.products
            if product.claim != "wetter":
                return (seed, product.claim), False, np.inf
            aim_advice(site, product.potential.aim)
            (before, heat_before), (after, heat_after) = (
                truths(way, unseen, 7) for way in (operator, advised(site, PATIENCE))
            )
    risk_before, risk_after = (np.mean(moisture > WET_LIMIT) for moisture in (before, after))
    moved = after.mean() - before.mean()
    # The loop's risk is not exactly the operator's, so take off or add what would make it so.
    shift = moved + WET_LIMIT - np.quantile(after, 1 - risk_before)
    tonnes = TONNES * shift / (100 - before.mean() - shift)
    energy = TONNES * (1 - before.mean() / 100) * (heat_before - heat_after) / 1000 * shift / moved
    predicted, yearly = product.potential.shift, worth.yearly

    def ranged(amount, decimals):
        return f"{amount.mid:.{decimals}f} ({amount.low:.{decimals}f} to {amount.high:.{decimals}f})"

    row = (
        *(seed, ranged(predicted, 2), f"{moved:.2f}", f"{100 * risk_before:.1f} / {100 * risk_after:.1f}"),
        *(f"{shift:.2f}", ranged(yearly.product, 0), f"{tonnes:.0f}", ranged(yearly.energy, 0), f"{energy:.0f}"),
    )
    within = yearly.product.low <= tonnes <= yearly.product.high and yearly.energy.low <= energy <= yearly.energy.high
    return row, within, (predicted.high - predicted.low) / predicted.mid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=201, help="The method was developed on lower seeds.")
    parser.add_argument("--histories", type=int, default=4)
    parser.add_argument("--history-days", type=float, default=60)
    parser.add_argument("--weeks", type=int, default=8)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.histories)
    rows, within, widths = zip(*(trial(seed, options.history_days, options.weeks) for seed in seeds), strict=True)
    headers = (
        *("seed", "predicted shift, %", "moved, %", "% too wet,\noperator / loop", "shift at the\nsame risk, %"),
        *("predicted t/year", "achieved", "predicted MWh/year", "achieved"),
    )
    print(tabulate(rows, headers, disable_numparse=True))
    print(f"Within the range: {sum(within)} of {len(within)}. The widest range is {max(widths):.1f} best guesses.")
    sys.exit(int(sum(within) < binom.ppf(0.1, len(within), 0.9) or max(widths) > 2))


if __name__ == "__main__":
    main()
