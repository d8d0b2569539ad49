"""Step tests on a static model: how much each signal moves its estimate, which way, and how late."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from dryframe.engine.models.features.computed import FeatureComputer
from dryframe.engine.models.network import Scaling
from dryframe.engine.training.diagnosis import SignalEffect, by_importance, signal_effect
from dryframe.engine.training.static.columns import MAX_LOOK_BACK, ColumnCatalogue
from dryframe.engine.training.static.ensemble import Ensemble
from dryframe.engine.training.static.members import Regressor
from dryframe.engine.training.static.regression import Examples
from dryframe.kb.entries import Floats, Times
from dryframe.kb.schema.frame import ComputedInput, Input

_STEP = 0.25  # standard deviations, to either side
_MAX_RESULTS = 120  # at which the steps are made
_TIMES = 80  # at which a response is read, in geometric progression
_SETTLING = 4  # of the longest look-back


def signal_effects(
    catalogue: ColumnCatalogue, examples: Examples, model: Regressor, ensemble: Ensemble, unit: float
) -> list[SignalEffect]:
    """Step each signal in the conditions of some lab results. `unit` is the output's size for one of the model's."""
    dataset = catalogue.dataset
    rows = np.arange(0, len(examples.y), len(examples.y) // _MAX_RESULTS + 1)
    x, owner = examples.x[rows], np.array([column.signal for column in catalogue.columns])
    times, steps = _column_steps(catalogue)
    lineages = [dataset.history.classes(name) for name in dataset.history.material_of(dataset.lab.row[rows])]
    materials = [getattr(column.term, "material", None) for column in catalogue.columns]
    applies = np.array([[name is None or name in lineage for name in materials] for lineage in lineages])
    others = [examples.x[partners[rows]] for partners in _other_times(examples)]
    effects = []
    for index, stats in dataset.signals.items():
        own = owner == index

        def gains(fit: Regressor, step: Floats, own: Floats = applies & own, std: float = stats.std) -> Floats:
            return (fit(x + own * step) - fit(x - own * step)) * unit / (2 * _STEP * std)

        swapped = np.concatenate([model(np.where(own, other, x)) - model(x) for other in others]) * unit
        fold_gains = [float(gains(fit, steps[-1]).mean()) for fit in ensemble.fold_models]
        effect = signal_effect(catalogue.plan.signals[index], stats.std, swapped, gains(model, steps[-1]), fold_gains)
        if effect.direction in ("raises", "lowers") and not catalogue.only_ends:
            half = (
                time for time, step in zip(times, steps, strict=True) if gains(model, step).mean() / effect.gain >= 0.5
            )
            effect = replace(effect, delay=int(next(half, times[-1])))
        effects.append(effect)
    return by_importance(effects)


def _other_times(examples: Examples) -> Iterator[Times]:
    """Yield pairings of each lab result with a distant one of its own dryer and material."""
    for share in (0.3, 0.5):
        partners = np.empty(len(examples.y), np.int64)
        for group in np.unique(examples.group):
            own = np.flatnonzero(examples.group == group)
            partners[own] = np.roll(own, round(share * len(own)))
        yield partners


def _column_steps(catalogue: ColumnCatalogue) -> tuple[Times, Floats]:
    """Give times in µs since every signal rose by `_STEP`, and the change of each normalised `[time, column]`."""
    period, terms = catalogue.plan.period, [column.term for column in catalogue.columns]
    longest = max(look_back for column in catalogue.columns if (look_back := column.look_back()) <= MAX_LOOK_BACK)
    horizon = max(catalogue.length if catalogue.batched else _SETTLING * longest, period)
    times = period * np.unique(np.append(0, np.geomspace(1, horizon / period, _TIMES).round())).astype(np.int64)
    inputs = [term.name for term in terms if isinstance(term, Input)]
    computed = [term for term in terms if isinstance(term, ComputedInput)]
    computer = FeatureComputer(inputs, computed, gap=2 * int(horizon) + period)
    computer = computer.for_material({term.material for term in computed if term.material})
    means, stds = np.array([(stats.mean, stats.std) for stats in catalogue.dataset.signals.values()]).T[:, :, None]
    clock, tables = np.append(0, times + period), []
    for step in (-_STEP / 2, _STEP / 2):  # alike in size, so that a signal's spread over a batch is the same in both
        readings = means + step * stds * (clock > 0)
        features = computer.advance(None, clock, readings, 0, True, True)[1]
        tables.append(Scaling([term.normalize for term in terms]).apply(np.vstack([readings, features]))[:, 1:].T)
    return times, np.nan_to_num(tables[1] - tables[0])
