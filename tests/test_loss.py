import math

import pytest
import torch
from torch.nn import functional

import torchperc as tp
from tests.problems import AND, gaussian


def test_the_gradient_is_the_sum_over_mistakes():
    x, t = gaussian(50, 4)
    w = torch.tensor([0.5, -1, 2, 0], requires_grad=True)
    tp.perceptron_loss(x @ w, t).backward()
    torch.testing.assert_close(w.grad, ((x @ w >= 0).float() - t) @ x)


@pytest.mark.parametrize("margin", [None, 0, 0.5])
@pytest.mark.parametrize("target", [[0, 2, 1, 1], [[0, 1, 1]] * 4])
def test_gradcheck_away_from_ties(margin, target):
    scores = gaussian(4, 3, dtype=torch.float64)[0].requires_grad_()
    criterion = tp.PerceptronLoss(margin=margin, reduction="mean")
    assert torch.autograd.gradcheck(lambda s: criterion(s, torch.tensor(target)), scores)


def test_margin_one_is_the_hinge():
    x, t = gaussian(50, 2)
    hinge = functional.relu(1 - (2 * t - 1) * x[:, 0])
    torch.testing.assert_close(tp.perceptron_loss(x[:, 0], t, margin=1, reduction="none"), hinge)
    two_classes = tp.perceptron_loss(x, t, margin=1, reduction="mean")
    torch.testing.assert_close(two_classes, 2 * functional.multi_margin_loss(x, t))


def test_the_lowest_class_wins_a_tie():
    scores = torch.zeros(2, 3, requires_grad=True)
    tp.perceptron_loss(scores, torch.tensor([0, 2])).backward()
    assert scores.grad.tolist() == [[0, 0, 0], [1, 0, -1]]


def test_row_weights():
    scores, t, weight = torch.tensor([[1.0], [-2]]), torch.tensor([0, 1]), torch.tensor([3, 0.5])
    assert tp.perceptron_loss(scores, t, weight=weight) == 4
    assert tp.PerceptronLoss(weight=weight)(scores, t) == tp.PerceptronLoss()(scores, t, weight)


def test_half_precision_sums_in_float32():
    assert tp.perceptron_loss(torch.full((100,), 1000.0).half(), torch.zeros(100)) == 100_000


@pytest.mark.parametrize(
    ("scores", "target", "options", "message"),
    [
        ([1, math.nan], [0, 1], {}, "NaN"),
        ([1, math.inf], [0, 1], {}, "infinity"),
        ([3e38, 3e38], [0, 0], {}, "overflow"),
        ([1, 2], [0, math.nan], {}, "labels"),
        ([1, 2], [0, 0.5], {}, "labels"),
        ([1, 2], [0, -1], {}, "labels"),
        ([1, 2], [0], {}, "shape"),
        ([1, 2], [[0, 1], [1, 0]], {}, "shape"),
        ([[1, 2]], [2], {}, "from 0 to 1"),
        ([1], [0], {"reduction": "max"}, "reduction"),
        ([1], [0], {"margin": -1}, "margin"),
        ([1], [0], {"weight": torch.ones(2)}, "one value a row"),
        ([1], [0], {"weight": -torch.ones(1)}, "at least 0"),
    ],
)
def test_bad_input(scores, target, options, message):
    with pytest.raises(ValueError, match=message):
        tp.perceptron_loss(torch.tensor(scores).float(), torch.tensor(target), **options)


def test_model_and_loss_compile_as_one_graph():
    model = tp.Perceptron(2)
    loss = torch.compile(
        lambda x, t: tp.perceptron_loss(model(x), t), fullgraph=True, backend="aot_eager"
    )
    loss(*AND).backward()
    assert model.weight.grad.tolist() == [[1, 1]]
    with pytest.raises(RuntimeError, match="binary targets"):
        loss(AND[0], AND[1] + 1)


def test_nan_is_named_under_torch_func():
    slope = torch.func.grad(lambda scores: tp.perceptron_loss(scores, torch.ones(2)))
    with pytest.raises(ValueError, match="holds NaN at index"):
        slope(torch.tensor([1, torch.nan]))
