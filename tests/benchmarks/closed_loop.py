"""Time out of limits and steam per tonne on the simulated drum: advice and derived rules against a PI correction.

    python -m tests.benchmarks.closed_loop

The frames learn from one history run by the simulated operator. The PI's settings are searched on other seeds than
those on which all are judged. Every way of running meets the same feed, weather and faults, stops and trips included.
"""

import argparse
from functools import cache, partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

from dryframe.adapters.simulator import Drum
from dryframe.engine.runs.run import Engine
from dryframe.kb.entries import PlanChange, Start
from tests.engine.inference.advice.closed_loop import entries, follow, microseconds, trained_site

LIMITS, HANDOVER_HOURS = (3.0, 5.0), 6  # the operator runs the first hours, which are not scored
SAMPLES_A_POLL = 2  # the control system looks once a minute


def samples_under(controller, seed, days):
    """Yield the plant and each of its samples, from when the operator hands over to the controller."""
    plant = Drum(seed)
    act = controller(plant)
    for sample in plant.run(HANDOVER_HOURS):
        act(sample, False)
    plant.operator = controller is operator
    for sample in plant.run(24 * days):
        act(sample, True)
        yield plant, sample


def outcome(seed, days, controller):
    """Count one seed's samples out of limits and with product, its steam, product, moves, and samples over 120 °C."""
    out, running, steam, made, moves, hot, before = 0, 0, 0.0, 0.0, 0, 0, None
    for plant, sample in samples_under(controller, seed, days):
        if before != plant.setpoints:
            moves, before = moves + (before is not None), plant.setpoints.copy()
        truth = sample.truth
        steam, made = steam + truth["steam"], made + truth["product"]
        if truth["moisture"] is not None:
            running += 1
            out += not LIMITS[0] <= truth["moisture"] <= LIMITS[1]
            hot += truth["product_temp"] > 120
    return (out, running, steam, made, moves, hot)


def operator(_):
    """The controller that does nothing, and so leaves the plant to its simulated operator."""
    return lambda *_: None


def pi(proportional, integral, target, clamp):
    """Return a PI controller of the steam, which acts at each lab result. It cannot wind up, and clamps a wild
    result.
    """

    def controller(plant):
        errors = [0.0]

        def act(sample, acting):
            for result in sample.lab:
                if "moisture" in result.values:
                    errors.append(min(clamp, max(-clamp, result.values["moisture"] - target)))
                    move = proportional * (errors[-1] - errors[-2]) + integral * errors[-1]
                    if acting:
                        plant.write("steam_pressure", plant.setpoints["steam_pressure"] + move)

        return act

    return controller


def advised(site, patience=None):
    """Return a controller that follows the advice of a live run under the site's present plan.

    The engine's results do not depend on how samples are cut into blocks. So they are held back until a move could
    first be advised, which gives the same moves in a fraction of the time.
    Once there has been no `good` estimate for the time `patience`, the operator runs the plant until there is one.
    """
    plan = site.store.plan("drum")
    sizing = [rule for rule in plan.stored.advice.rules if rule.action and rule.action.size]

    def first_move(state):
        """The earliest time for a move: when advice is due, or a rule at rest could have outlasted its delay."""
        if not sizing:
            return state.advice.due
        if state.time is None or any(rule.at_once or rule.key in state.rules.latches for rule in sizing):
            return 0
        return state.time + min(rule.delays[0] for rule in sizing)

    def controller(plant):
        engine, waiting, last_good = Engine(site.store), [], plant.time
        engine.advance(Start(dryer="drum", live=True, source="", software=""))
        engine.advance(PlanChange(plan=plan.key))

        def act(sample, acting):
            nonlocal last_good
            waiting.append(sample)
            if len(waiting) % SAMPLES_A_POLL == 0 and microseconds(sample.time) >= first_move(engine.state):
                log = entries(plan.stored, waiting, plant.in_lab)
                events = [event for entry in log for event in engine.advance(entry).events]
                follow(plant, events if acting else ())
                waiting.clear()
                if patience and acting:
                    last_good = last_good if engine.state.advice.last.faults else sample.time
                    plant.operator = sample.time - last_good > patience

        return act

    return controller


def scores(controller, seeds, days):
    """Return `outcome` for each seed, as [seed, figure]."""
    return np.array([outcome(seed, days, controller) for seed in seeds])


@cache
def _pi_misses(settings, seed, days):
    return outcome(seed, days, pi(*settings))[0]


def search_pi(seeds, days, targets):
    """Find the PI settings with the least time out of limits: one setting at a time, until none improves."""
    axes = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7), (0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.3), targets, (0.6, 1.0, 1.5, 3.0)

    def missed(settings, most=inf):
        """Count the samples out of limits, but give up on settings that have already missed more than `most`."""
        count = 0
        for seed in seeds:
            if (count := count + _pi_misses(settings, seed, days)) > most:
                return inf
        return count

    best, before = (0.2, 0.65, targets[len(targets) // 2], 1.5), None
    while best != before:
        before = best
        for place, values in enumerate(axes):
            candidates = [(*best[:place], value, *best[place + 1 :]) for value in values]
            best = min(candidates, key=partial(missed, most=missed(best)))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--history-seed", type=int, default=1000)
    parser.add_argument("--history-days", type=float, default=60)
    parser.add_argument("--pi", type=float, nargs=4, help="Skip the search: proportional, integral, target, clamp.")
    options = parser.parse_args()
    unseen = range(options.first_seed, options.first_seed + options.seeds)
    peers = [tuple(options.pi)] if options.pi else []
    for targets in () if peers else ((3.6, 3.7, 3.8, 3.9, 4.0, 4.1), (4.0,)):
        peers.append(search_pi(range(500, 512), 7, targets))
    runs = {f"PI {settings}": pi(*settings) for settings in peers} | {"simulated operator": operator}
    with TemporaryDirectory() as folder:
        site, _ = trained_site(Path(folder), Drum(options.history_seed), options.history_days)
        with site:
            runs["advice"] = advised(site)
            site.derive_rules("drum", activate=True)
            runs["derived rules"] = advised(site)
            outcomes = {name: scores(controller, unseen, options.days) for name, controller in runs.items()}
    peer, rows = next(iter(outcomes.values())), []
    draws = np.random.default_rng(0).integers(len(peer), size=(2000, len(peer)))
    for name, by_seed in outcomes.items():
        out, running, steam, made, moves, hot = by_seed.sum(axis=0)
        low, high = np.quantile(by_seed[draws, 0].sum(axis=1) / peer[draws, 0].sum(axis=1), [0.05, 0.95])
        ratio = f"{out / peer[:, 0].sum():.2f} ({low:.2f} to {high:.2f})"
        daily = moves / len(by_seed) / options.days
        rows.append((name, 100 * out / running, ratio, 1000 * steam / made, daily, 100 * hot / running))
    headers = "", "% out of limits", "over the best PI's (90 %)", "kg steam/t", "moves a day", "% above 120 °C"
    print(tabulate(rows, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main()
