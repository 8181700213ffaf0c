import math

import numpy as np
import pytest
import torch

import torchperc as tp


def test_shapes_and_threshold():
    model = tp.Perceptron(3, 2, weight=1, threshold=2, dtype=torch.float64)
    assert (model.weight.shape, model.weight.dtype) == ((2, 3), torch.float64)
    assert (model.bias.tolist(), model.threshold.tolist()) == ([-2, -2], [2, 2])
    assert model(torch.ones(5, 3, dtype=torch.int8)).tolist() == [[1, 1]] * 5


def test_a_tie_fires_and_the_lowest_class_wins():
    assert tp.Perceptron(2).predict(np.ones((2, 2))).tolist() == [1, 1]
    assert tp.Perceptron(2, 3).predict(np.ones((2, 2))).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tp.Perceptron(0), "in_features"),
        (lambda: tp.Perceptron(2, bias=False, threshold=1), "bias=True"),
        (lambda: tp.Perceptron(2, weight=math.nan), "finite"),
        (lambda: tp.Perceptron(2).predict([[1, 2, 3]]), "takes 2 features"),
        (lambda: tp.Perceptron(2).predict([[1, math.nan]]), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
