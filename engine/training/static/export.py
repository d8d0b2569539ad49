"""Writes a fitted static model as a frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dryframe.engine.training.diagnosis import SignalEffect
from dryframe.engine.training.frame_parts import rounded, rounded_matrix
from dryframe.engine.training.history import Rows
from dryframe.engine.training.static.backtest import Backtest
from dryframe.engine.training.static.columns import ColumnCatalogue
from dryframe.engine.training.static.members import Regressor
from dryframe.kb.entries import Floats
from dryframe.kb.schema.correction import Correction, Novelty
from dryframe.kb.schema.frame import (
    ComputedInput,
    EnsembleMember,
    Frame,
    FrameScope,
    Input,
    Layer,
    Normalize,
    Output,
    WatchedSignal,
)

_NOVELTY_QUANTILE, _NOVELTY_MARGIN = 0.999, 1.3  # so far beyond nearly all of the training data is new
_NOVELTY_FLOOR = 0.01  # variance added in every direction: sensors that agreed closely may still differ a little


class CorrectedModel(NamedTuple):
    """A fitted model with its lab correction and its scores."""

    columns: Rows  # rising indices in the catalogue; the networks and the correction are fed these alone
    networks: tuple[EnsembleMember, ...]
    correction: Correction
    held_out: Floats  # each lab result as predicted without its fold, and without the correction
    backtest: Backtest
    novelty_columns: Rows  # those on which a new combination of readings is judged
    curved: bool = False  # whether its radial terms matter enough for its fallbacks to have some too
    effects: Sequence[SignalEffect] = ()  # of a main model


def write_networks(model: Regressor, columns: Rows) -> tuple[EnsembleMember, ...]:
    """Write a model as networks whose outputs add up: a linear one, and one for each of its radial terms."""
    networks = [EnsembleMember(layers=(_linear_layer(model.weights[columns, None], [model.bias]),))]
    for term in model.rbf_terms:
        centres, projection = rounded_matrix(term.centres), term.projection[columns]
        layers = (
            _linear_layer(projection, [0.0] * projection.shape[1]),
            Layer(activation="gaussian", centers=centres, widths=(1.0,) * len(centres)),
            _linear_layer(term.heights[:, None], [0.0]),
        )
        networks.append(EnsembleMember(layers=layers))
    return tuple(networks)


def write_frame(
    catalogue: ColumnCatalogue,
    model: CorrectedModel,
    typical_rows: Floats,
    scaling: Normalize,
    scope: FrameScope,
    name: str,
    description: str,
    evidence: dict[str, Any],
) -> Frame:
    """Write a model as a frame that watches each signal which it omits. `typical_rows` is `[row, column]`."""
    dataset, terms = catalogue.dataset, [catalogue.term(index, scope.dryer) for index in model.columns.tolist()]
    inputs = tuple(term for term in terms if isinstance(term, Input))
    watches = []
    for index, stats in sorted((dataset.signals | dataset.constant_signals).items()):
        signal, (low, high) = catalogue.plan.signals[index], catalogue.ending_ranges.get(index, stats.range)
        margin = 0.0 if high > low else abs(low) / 100 or 1e-6
        if all(term.name != signal.name for term in inputs):
            watches.append(WatchedSignal(**signal.measure(), range=(low - margin, high + margin)))
    single = len(model.networks) == 1
    return Frame(
        format=1,
        name=name,
        description=description,
        applies_to=scope,
        inputs=inputs,
        computed=tuple(term for term in terms if isinstance(term, ComputedInput)),
        watches=tuple(watches),
        feed=model.networks[0].feed if single else None,
        layers=model.networks[0].layers if single else (),
        members=() if single else model.networks,
        outputs=(Output(**dataset.output.measure(), normalize=scaling),),
        correction=model.correction,
        novelty=_novelty(catalogue, typical_rows, model.novelty_columns),
        evidence=evidence,
    )


def _novelty(catalogue: ColumnCatalogue, typical_rows: Floats, columns: Rows) -> Novelty:
    """Fit a Mahalanobis distance and its limit. Upsets in the history are left out, or they would be nothing new."""
    signals = catalogue.dataset.signals.values()
    low, high = np.array([(np.array(stats.range) - stats.mean) / stats.std for stats in signals]).T
    readings = typical_rows[:, : len(signals)]
    usual = ((readings >= low - 1e-6) & (readings <= high + 1e-6)).all(axis=1)
    inputs = (typical_rows[usual] if usual.any() else typical_rows)[:, columns]
    values, vectors = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    weights = (vectors / np.sqrt(values + _NOVELTY_FLOOR)) @ vectors.T
    distances = np.linalg.norm(inputs @ weights, axis=1)
    feed = tuple(catalogue.columns[index].term.name for index in columns.tolist())
    limit = rounded(_NOVELTY_MARGIN * max(float(np.quantile(distances, _NOVELTY_QUANTILE)), 1.0), 4)
    return Novelty(feed=feed, weights=rounded_matrix(weights, 5), limit=limit)


def _linear_layer(weights: Floats, biases: list[float]) -> Layer:
    return Layer(activation="linear", weights=rounded_matrix(weights), biases=tuple(map(rounded, biases)))
