"""Agreement with other implementations."""

import mlpack
import numpy as np
import pytest
import torch
from sklearn.linear_model import Perceptron, SGDClassifier

import torchperc as tp
from tests.problems import AND, bits, classes, train, weights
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


@pytest.mark.parametrize("seed", range(5))
def test_argmax_equals_mlpack(seed):
    x, t = classes(40, 9, seed=seed)
    t[:3] = torch.arange(3)
    expected = mlpack_weights(x, t, 5)
    for name, backend in PATHS:
        model, _ = train(name, x, t, outputs=3, epochs=5, backend=backend)
        assert weights(model) == [*expected[:, :-1].flat, *expected[:, -1]]


@pytest.mark.parametrize("seed", range(5))
def test_the_weighted_average_equals_scikit_learn(seed):
    x, t = bits(40, 9, seed)
    x, weight = x.double(), np.arange(40) % 3 + 0.5
    peer = SGDClassifier("perceptron", learning_rate="constant", eta0=1, penalty=None, average=True)
    peer.set_params(shuffle=False, tol=None, max_iter=5, class_weight={0: 2, 1: 1})
    peer.fit(x.numpy(), t.numpy(), sample_weight=weight)
    options = {"keep": "average", "stop": None, "weight": weight, "class_weight": {0: 2}}
    for name, backend in PATHS:
        criterion = tp.PerceptronLoss(margin=0)
        model, _ = train(name, x, t, epochs=5, criterion=criterion, backend=backend, **options)
        np.testing.assert_allclose(weights(model), [*peer.coef_[0], *peer.intercept_], atol=1e-12)


def test_margin_zero_on_and(backend):
    model, history = train("sgd", *AND, criterion=tp.PerceptronLoss(margin=0), backend=backend)
    assert (weights(model), history.mistakes) == ([3, 2, -4], 18)


def test_raw_sonar_converges_when_it_should(data_file):
    sonar = read_examples(data_file("sonar.csv"))
    _, history = train("rosenblatt", torch.from_numpy(sonar.x), sonar.t == 0, epochs=10**6)
    assert (history.status, history.epochs, history.mistakes) == ("converged", 275_227, 2_729_231)
