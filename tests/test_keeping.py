import io

import numpy as np
import pytest
import torch
from torch import nn

import torchperc as tp
from tests.problems import (
    AND,
    LEARNERS,
    XOR,
    assert_backends_agree,
    bits,
    classes,
    gaussian,
    learner,
    train,
    weights,
)


@pytest.mark.parametrize("steps", [{}, {"batch_size": 7}, {"mistakes_per_step": 3}], ids=str)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", LEARNERS)
def test_backends_average_alike(name, outputs, steps):
    x, t = classes(30, 11, count=max(outputs, 2))
    options = {"keep": "average", "order": "iid", "validation": (x[:9], t[:9]), **steps}
    assert_backends_agree(name, x.double(), t, outputs=outputs, epochs=3, **options)


@pytest.mark.parametrize("width", [3, 11, 100, 200])
def test_float32_averages_at_any_width(width):
    assert_backends_agree("rosenblatt", *bits(20, width), keep="average", epochs=3)


def test_the_average_under_any_optimizer_counts_each_row():
    x, t = gaussian(10, 3)
    models = []
    for _ in range(2):
        torch.manual_seed(0)
        models.append(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)))
    adam, seen = torch.optim.Adam(models[0].parameters(), 0.1), []
    for rows, targets in tp.loader(x, t, 4):
        adam.zero_grad()
        tp.perceptron_loss(models[0](rows), targets).backward()
        adam.step()
        seen += [weights(models[0])] * len(rows)
    adam = torch.optim.Adam(models[1].parameters(), 0.1)
    tp.fit(models[1], tp.loader(x, t, 4), adam, epochs=1, keep="average")
    np.testing.assert_allclose(weights(models[1]), np.mean(seen, 0), atol=1e-6)


def test_the_average_stays_accurate_over_a_billion_examples():
    x, t = (part.repeat_interleave(250, 0) for part in XOR)
    x = torch.cat([x * 0.3, x[:, :1] * 0], 1)
    # The run is periodic, so the means over few and over many epochs differ only by the start.
    few, many = (train("rosenblatt", x, t, keep="average", epochs=n)[0] for n in (1000, 10**6))
    limit = 2 * np.array(weights(train("rosenblatt", x, t, keep="average", epochs=2000)[0]))
    limit -= weights(few)
    expected = limit + (weights(few) - limit) / 1000
    np.testing.assert_allclose(weights(many), expected, atol=1e-6)


def test_the_pocket_holds_the_fewest_errors_seen(backend):
    x, t = gaussian(60, 3)
    model, history = train("sgd", x, t, keep="pocket", order="shuffle", epochs=12, backend=backend)
    errors = history.curves["train/error_rate"]
    assert history.kept == "pocket"
    assert (model.predict(x) != t).sum().item() / 60 == errors.min() < errors[-1]


def test_the_pocket_is_judged_again_on_new_rows():
    x, t = gaussian(200, 3)
    model, rule = learner("rosenblatt", 3)
    tp.fit(model, tp.loader(x[:4], 1 - t[:4]), rule, epochs=50, keep="pocket")
    errors = tp.fit(model, tp.loader(x, t), rule, epochs=5, keep="pocket").curves[
        "train/error_rate"
    ]
    assert (model.predict(x) != t).sum().item() / 200 == errors.min()


def test_auto_keeps_the_last_weights_only_if_they_fit(backend):
    model, history = train("sgd", *AND, keep="auto", backend=backend)
    assert (history.kept, weights(model)) == ("last", [2, 1, -3])
    auto, average = (
        train("sgd", *XOR, keep=k, epochs=5, backend=backend) for k in ("auto", "average")
    )
    assert (auto[1].kept, weights(auto[0])) == ("average", weights(average[0]))


def test_validation_is_of_the_weights_that_are_kept(backend):
    x, t = gaussian(200, 3, seed=1)
    options = {"keep": "average", "validation": (x, t), "epochs": 3, "backend": backend}
    model, history = train("sgd", *gaussian(50, 3), **options)
    assert history.curves["validation/error_rate"][-1] == (model.predict(x) != t).sum().item() / 200


@pytest.mark.parametrize("keep", ["average", "pocket", "auto"])
@pytest.mark.parametrize("name", ["sgd", "rosenblatt", "winnow2"])
def test_live_weights_travel_with_the_optimizer(name, keep, backend):
    x, t = gaussian(30, 4)
    whole, _ = train(name, x, t, order="shuffle", keep=keep, epochs=6, backend=backend)
    pair, loader = learner(name, 4), tp.loader(x, t)
    for epochs in (1, 2, 3):
        tp.fit(pair[0], loader, pair[1], keep=keep, epochs=epochs, backend=backend)
        file = io.BytesIO()
        torch.save([part.state_dict() for part in pair], file)
        file.seek(0)
        pair = learner(name, 4)
        for part, state in zip(pair, torch.load(file), strict=True):
            part.load_state_dict(state)
    assert weights(pair[0]) == weights(whole)


def test_weights_set_between_fits_win():
    x, t = gaussian(30, 4)
    model, rule = learner("rosenblatt", 4)
    tp.fit(model, tp.loader(x, t), rule, epochs=2, keep="average")
    model.load_state_dict(tp.Perceptron(4).state_dict())
    tp.fit(model, tp.loader(x, t, order="ordered"), rule, epochs=2, keep="average")
    assert weights(model) == weights(train("rosenblatt", x, t, epochs=2, keep="average")[0])
