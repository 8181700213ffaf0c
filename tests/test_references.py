"""Agreement with other implementations."""

import mlpack
import numpy as np
import pytest
import torch
from sklearn.linear_model import Perceptron

import torchperc as tp
from tests.problems import AND, bits, train, weights
from torchperc.files.examples import read_examples

PATHS = [("sgd", "loop"), ("rosenblatt", "loop"), ("sgd", "fused"), ("rosenblatt", "fused")]


def mlpack_weights(x, t, epochs):
    """Return mlpack's (classes, features + 1) weights, the bias last."""
    trained = mlpack.perceptron(
        training=x.double().numpy(), labels=t.numpy(), max_iterations=epochs
    )
    layer = trained["output_model"].get_cpp_params()["PerceptronModel"]["p"]
    return np.column_stack([layer["weights"], np.ravel(layer["biases"])])


@pytest.mark.parametrize("seed", range(10))
def test_we_equal_mlpack(seed):
    x, t = bits(40, 9, seed)
    t[0] = 1  # mlpack numbers classes as they appear, and its class 0 wins ties
    expected = mlpack_weights(x, t, 5)[0].tolist()
    for name, backend in PATHS:
        assert weights(train(name, x, t, epochs=5, backend=backend)[0]) == expected


@pytest.mark.parametrize("seed", range(10))
def test_with_margin_zero_we_equal_scikit_learn(seed):
    x, t = bits(40, 9, seed)
    peer = Perceptron(shuffle=False, tol=None, max_iter=5).fit(x.double().numpy(), t.numpy())
    for name, backend in PATHS:
        criterion = tp.PerceptronLoss(margin=0)
        model, _ = train(name, x, t, epochs=5, criterion=criterion, backend=backend)
        assert weights(model) == [*peer.coef_[0], *peer.intercept_]


def test_margin_zero_on_and(backend):
    model, history = train("sgd", *AND, criterion=tp.PerceptronLoss(margin=0), backend=backend)
    assert (weights(model), history.mistakes) == ([3, 2, -4], 18)


def test_raw_sonar_converges_when_it_should(data_file):
    sonar = read_examples(data_file("sonar.csv"))
    _, history = train("rosenblatt", torch.from_numpy(sonar.x), sonar.t == 0, epochs=10**6)
    assert (history.status, history.epochs, history.mistakes) == ("converged", 275_227, 2_729_231)
