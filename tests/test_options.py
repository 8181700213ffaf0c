"""Many classes, weights, penalties, early stopping and schedulers, on both backends."""

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot
from torch.optim import lr_scheduler

import torchperc as tp
from tests.problems import (
    AND,
    LEARNERS,
    assert_backends_agree,
    bits,
    classes,
    gaussian,
    learner,
    train,
    weights,
)


@pytest.mark.parametrize("form", ["argmax", "ovr"])
@pytest.mark.parametrize("batch_size", [1, 4, "N"])
@pytest.mark.parametrize("name", LEARNERS)
def test_many_classes(name, batch_size, form):
    x, t = classes(24, 19)
    t = t if form == "argmax" else one_hot(t)
    options = {"batch_size": batch_size, "order": "shuffle", "validation": (x[:9], t[:9])}
    assert_backends_agree(name, x.double(), t, outputs=3, epochs=3, **options)


def test_one_vs_rest_is_one_unit_a_class():
    x, t = classes(50, 7)
    together, _ = train("rosenblatt", x, one_hot(t), outputs=3, epochs=4)
    for label in range(3):
        alone, _ = train("rosenblatt", x, t == label, epochs=4)
        assert torch.equal(together.weight[label], alone.weight[0])


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("name", ["sgd", "rosenblatt", "winnow1"])
def test_row_and_class_weights(name, batch_size, outputs):
    x, t = classes(24, 6, count=max(outputs, 2))
    options = {"weight": torch.arange(24) % 3, "class_weight": {1: 2}, "outputs": outputs}
    assert_backends_agree(name, x.double(), t, epochs=3, batch_size=batch_size, **options)


def test_a_row_of_weight_zero_is_as_if_absent(backend):
    x, t = torch.cat([AND[0], AND[0]]), torch.cat([AND[1], 1 - AND[1]])
    model, history = train("sgd", x, t, weight=[1] * 4 + [0] * 4, backend=backend)
    assert (weights(model), history.status, history.mistakes) == ([2, 1, -3], "converged", 11)


def test_balanced_weights_even_out_the_classes(backend):
    balanced, _ = train("sgd", *AND, class_weight="balanced", epochs=3, backend=backend)
    by_row, _ = train("sgd", *AND, weight=[2 / 3] * 3 + [2], epochs=3, backend=backend)
    assert weights(balanced) == weights(by_row)


def test_penalties_are_a_proximal_step(backend):
    x, t = gaussian(40, 5, dtype=torch.float64)
    w, b = np.zeros(5), 0.0
    for row, label in zip(x.numpy(), t.numpy(), strict=True):
        error = label - int(w @ row + b >= 0)
        w, b = (w + error * row) * (1 - 0.01), b + error
        w = np.sign(w) * np.maximum(abs(w) - 0.05, 0)
    model, _ = train("sgd", x, t, epochs=1, l1=0.05, l2=0.01, backend=backend)
    np.testing.assert_allclose(weights(model), [*w, b], atol=1e-12)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("batch_size", [1, 2, 8])
@pytest.mark.parametrize("name", ["sgd", "rosenblatt", "winnow2"])
def test_penalties_on_wide_rows(name, batch_size, reduction):
    x, t = gaussian(23, 300, dtype=torch.float64)
    options = {"l1": 0.01, "l2": 0.02, "keep": "average", "batch_size": batch_size, "epochs": 2}
    options["criterion"] = tp.PerceptronLoss(reduction=reduction)
    slow, fast = (train(name, x, t, backend=b, **options)[0] for b in ("loop", "fused"))
    np.testing.assert_allclose(weights(fast), weights(slow), rtol=1e-9, atol=1e-12)


def test_l1_zeroes_irrelevant_weights():
    x, _ = bits(500, 30)
    model, _ = train("rosenblatt", x, x[:, 0], epochs=5, order="shuffle", l1=0.01, stop=None)
    assert model.weight[0, 0] > 0
    assert (model.weight == 0).sum() > 10


def test_patience_stops_when_validation_stalls(backend):
    options = {"validation": gaussian(50, 3, seed=1), "patience": 3, "order": "shuffle"}
    _, history = train("rosenblatt", *gaussian(50, 3), backend=backend, **options)
    assert history.status == "stalled"
    assert history.curves["validation/error_rate"].argmin() + 1 == history.epochs - 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plateau", [False, True])
@pytest.mark.parametrize("name", ["sgd", "rosenblatt"])
def test_a_scheduler_steps_after_each_epoch(name, plateau, backend):
    found = []
    for by_hand in (True, False):
        model, optimizer = learner(name, 6)
        loader = tp.loader(*bits(30, 6, noise=0.3))
        scheduler = lr_scheduler.StepLR(optimizer, 2, 0.5)
        if plateau:
            scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
        if by_hand:
            for _ in range(6):
                history = tp.fit(model, loader, optimizer, epochs=1)
                scheduler.step(*history.curves["train/error_rate"][: int(plateau)])
        else:
            tp.fit(model, loader, optimizer, epochs=6, scheduler=scheduler, backend=backend)
        found.append((weights(model), optimizer.param_groups[0]["lr"]))
    assert found[0] == found[1]
    assert found[0][1] < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "best"}, "keep"),
        ({"patience": 2}, "needs validation"),
        ({"l1": -1}, "l1"),
        ({"l2": 1}, "below 1"),
        ({"l1": 0.1, "mistakes_per_step": 2}, "mistakes_per_step"),
        ({"class_weight": "even"}, "balanced"),
        ({"class_weight": {2: 5}}, r"names \[2\]"),
        ({"weight": [0, 0, 0, 0]}, "zero"),
        ({"weight": [1, 1, 1, -1]}, "at least 0"),
        ({"outputs": 3, "validation": (AND[0], [0, 1, 2, 3])}, "from 0 to 2"),
    ],
)
def test_bad_options(options, message, backend):
    with pytest.raises(ValueError, match=message):
        train("rosenblatt", *AND, backend=backend, **options)
