"""Normalising, and running a frame's networks. Arrays hold a row a quantity and a column a sample."""

from collections.abc import Callable, Sequence

import numpy as np

from dryframe.engine.models.trees import Trees
from dryframe.kb.entries import Floats
from dryframe.kb.schema.frame import EnsembleMember, Frame, Layer, Normalize

_CHUNK = 384  # samples at a time, so that a layer's values stay in the processor's cache
_ZERO = np.zeros(())  # numpy would convert a float anew for each sample

Stage = Callable[[Floats], Floats]


def column(values: Sequence[float] | Floats) -> Floats:
    """Numbers as one column, which broadcasts over samples."""
    return np.array(values, float).reshape(-1, 1)


def _sigmoid(x: Floats) -> Floats:
    np.exp(np.negative(x, out=x), out=x)
    x += 1
    return np.reciprocal(x, out=x)


ACTIVATIONS: dict[str, Stage] = {  # each works in place
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, _ZERO, out=x),
    "tanh": lambda x: np.tanh(x, out=x),
    "sigmoid": _sigmoid,
}


def _dense(layer: Layer) -> Stage:
    weights = layer.beta * np.array(layer.weights).reshape(-1, len(layer.biases)).T.copy()
    biases, activate = layer.beta * column(layer.biases), ACTIVATIONS[layer.activation]

    def run(x: Floats) -> Floats:
        total = weights.dot(x)
        total += biases
        return activate(total)

    return run


def _radial(layer: Layer) -> Stage:
    """exp(−(‖x − c‖ / w)²), expanded about the centres' mean so that large inputs lose no digits."""
    middle = column(np.mean(layer.centers, axis=0))
    centers = np.array(layer.centers) - middle.T
    widths = column(layer.widths).clip(1e-150, 1e150)  # beyond which a float cannot hold the square
    lengths, rates = column((centers**2).sum(axis=1)), -1 / widths**2
    centers *= -2

    def run(x: Floats) -> Floats:
        x = x - middle
        squared: Floats = centers.dot(x)
        squared += lengths
        squared += (x * x).sum(axis=0)
        np.maximum(squared, 0.0, out=squared)
        squared *= rates
        return np.exp(squared, out=squared)

    return run


_NOT_DENSE: dict[str, Callable[[Layer], Stage]] = {"gaussian": _radial, "trees": Trees}


class Layers:
    """One network, from normalised inputs to normalised outputs."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._stages = [_NOT_DENSE.get(layer.activation, _dense)(layer) for layer in layers]

    def __call__(self, x: Floats) -> Floats:
        if x.shape[1] > _CHUNK:
            return np.hstack([self(x[:, start : start + _CHUNK]) for start in range(0, x.shape[1], _CHUNK)])
        for stage in self._stages:
            x = stage(x)
        return x


def zero_and_scale(rule: Normalize | None) -> tuple[float, float]:
    """A normalisation as the two numbers for which the normalised value is (x − zero) / scale."""
    origin, scale, start = rule.line() if rule else (0.0, 1.0, 0.0)
    return origin - start * scale, scale


class Scaling:
    """The paper's equation 1, or a range mapped onto another, for each of several quantities."""

    def __init__(self, rules: Sequence[Normalize | None]) -> None:
        lines = np.array([zero_and_scale(rule) for rule in rules]).reshape(-1, 2)
        self._zero, self._scale = (column(part) for part in lines.T)

    def apply(self, values: Floats) -> Floats:
        """Normalise values."""
        scaled = values - self._zero
        scaled /= self._scale
        return scaled

    def undo(self, scaled: Floats) -> Floats:
        """Turn normalised values back into their units."""
        values = scaled * self._scale
        values += self._zero
        return values


class Network:
    """A frame's arithmetic, from its terms to its outputs, both in its own units."""

    def __init__(self, frame: Frame) -> None:
        places = {term.name: index for index, term in enumerate(frame.terms())}
        self.inputs = Scaling([term.normalize for term in frame.terms()])
        self.outputs = Scaling([output.normalize for output in frame.outputs])
        self.members = [(member.weight, _feed(member, places), Layers(member.layers)) for member in frame.networks()]

    def __call__(self, terms: Floats) -> Floats:
        return self.outputs.undo(self.blend(self.inputs.apply(terms)))

    def blend(self, normalised: Floats) -> Floats:
        """The weighted sum of the members' outputs."""
        total: Floats | None = None
        for weight, feed, layers in self.members:
            given = layers(normalised if feed is None else normalised[feed])
            given = given if weight == 1 else weight * given
            total = given if total is None else total + given
        assert total is not None
        return total


def _feed(member: EnsembleMember, places: dict[str, int]) -> np.typing.NDArray[np.intp] | None:
    return None if member.feed is None else np.array([places[name] for name in member.feed], np.intp)
