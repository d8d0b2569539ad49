import math

import numpy as np
import pytest

from dryframe.engine.models.network import Network
from dryframe.kb.registry.documents import registrable
from tests.support.plant import frame_data

TWO = {"a": [0, 1], "b": [0, 1]}


def output(x, **keys):
    return Network(registrable(frame_data("f", **{"inputs": TWO} | keys), "f"))(np.array(x, float).reshape(2, -1))[0]


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("linear", float),
        ("relu", lambda z: max(z, 0)),
        ("tanh", math.tanh),
        ("sigmoid", lambda z: 1 / (1 + math.exp(-z))),
    ],
)
def test_beta_multiplies_the_whole_argument(activation, function):
    layer = {"activation": activation, "beta": 2, "weights": [[1], [-3]], "biases": [0.5]}
    assert output([[1, 0], [0, 1]], layers=[layer]) == pytest.approx([function(3), function(-5)], abs=1e-15)


def test_a_radial_layer_keeps_its_digits_on_large_inputs():
    radial = {"activation": "gaussian", "centers": [[1e6, 2e6], [1e6 + 3, 2e6 + 4]], "widths": [10, 5]}
    layers = [radial, {"activation": "linear", "weights": [[1], [10]], "biases": [0]}]
    assert output([1e6, 2e6], layers=layers) == pytest.approx([1 + 10 * math.exp(-1)], abs=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_radial_layer_takes_the_least_and_the_greatest_widths():
    radial = {"activation": "gaussian", "centers": [[0, 0], [0, 0]], "widths": [5e-324, 1e308]}
    layers = [radial, {"activation": "linear", "weights": [[1], [10]], "biases": [0]}]
    assert output([[0, 1], [0, 1]], layers=layers) == pytest.approx([11, 10])


def test_normalising_is_done_on_inputs_and_undone_on_outputs():
    inputs = {
        "a": {"range": [0, 1], "normalize": {"mean": 10, "std": 4}},
        "b": {"range": [0, 1], "normalize": {"min": 50, "max": 100, "to": [-1, 1]}},
    }
    outputs = [{"name": "y", "unit": "one", "normalize": {"min": 100, "max": 200}}]
    layers = [{"activation": "linear", "weights": [[1], [1]], "biases": [0]}]
    assert output([12, 62.5], inputs=inputs, outputs=outputs, layers=layers) == pytest.approx([100])  # 0.5 − 0.5


def test_members_are_fed_by_name_and_weighted():
    layers = [{"activation": "linear", "weights": [[1]], "biases": [0]}]
    members = [{"weight": 0.25, "feed": ["b"], "layers": layers}, {"weight": 0.75, "feed": ["a"], "layers": layers}]
    assert output(np.tile([[4], [8]], 3000), layers=[], members=members) == pytest.approx([5] * 3000)
