"""Data with known answers, and the table of learners that every backend must run alike."""

from dataclasses import replace

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchperc as tp

SQUARE = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
AND = SQUARE, torch.tensor([0, 0, 0, 1])
XOR = SQUARE, torch.tensor([0, 1, 1, 0])


def bits(rows, features, seed=0, noise=0.1):
    """Boolean rows, which are full of ties, labelled by a small integer plane."""
    random = torch.Generator().manual_seed(seed)
    x = torch.randint(2, (rows, features), generator=random).float()
    score = x @ torch.randint(-2, 4, (features,), generator=random).float()
    return x, ((score > score.median()) ^ (torch.rand(rows, generator=random) < noise)).long()


def classes(rows, features, count=3, seed=0, density=0.5):
    """Boolean rows in several classes, with a tenth of the labels drawn at random."""
    random = torch.Generator().manual_seed(seed)
    x = (torch.rand(rows, features, generator=random) < density).float()
    t = (x @ torch.randn(features, count, generator=random)).argmax(1)
    noise = torch.randint(count, (rows,), generator=random)
    return x, torch.where(torch.rand(rows, generator=random) < 0.1, noise, t)


def gaussian(rows, features, seed=0, dtype=torch.float32):
    random = torch.Generator().manual_seed(seed)
    x = torch.randn(rows, features, generator=random, dtype=dtype)
    return x, (x[:, 0] + torch.randn(rows, generator=random) > 0).long()


LEARNERS = {
    "sgd": lambda params: torch.optim.SGD(params, lr=1.0),
    "rosenblatt": tp.optim.Rosenblatt,
    "margin": lambda params: tp.optim.Rosenblatt(params, margin=1),
    "lnu": lambda params: tp.optim.LNu(params, 0.25),
    "lnu-threshold-1": lambda params: tp.optim.LNu(params, 0.25),
    "winnow1": lambda params: tp.optim.Winnow(params, variant="winnow1"),
    "winnow2": tp.optim.Winnow,
    "balanced": lambda params: tp.optim.Winnow(params, variant="balanced", lr=0.25, alpha=16),
}


def learner(name, features, **where):
    """Return a model at its textbook start, and its optimizer."""
    start = {"threshold": 1} if name == "lnu-threshold-1" else {}
    if name.startswith("winnow"):
        start = {"weight": 1, "threshold": features}
    model = tp.Perceptron(features, **start, **where)
    return model, LEARNERS[name](model.parameters())


def train(
    name, x, t, *, batch_size=1, order="ordered", epochs=100, outputs=1, weight=None, **options
):
    where = {"dtype": x.dtype, "device": x.device}
    model, optimizer = learner(name, x.shape[1], out_features=outputs, **where)
    loader = tp.loader(x, t, batch_size, order, weight=weight)
    return model, tp.fit(model, loader, optimizer, epochs=epochs, **options)


def weights(model):
    """Every parameter in one flat list, the bias last."""
    return torch.cat([param.detach().flatten() for param in model.parameters()]).tolist()


def assert_backends_agree(name, x, t, **options):
    (slow, expected), (fast, found) = (
        train(name, x, t, backend=backend, **options) for backend in ("loop", "fused")
    )
    assert weights(fast) == weights(slow)
    assert found == replace(expected, backend="fused")
    assert found.curves.keys() == expected.curves.keys()
    for tag, values in expected.curves.items():
        np.testing.assert_allclose(found.curves[tag], values, rtol=1e-5, err_msg=tag)
    return fast


def scalars(folder):
    """Read a TensorBoard run as {tag: [(step, value), ...]}."""
    log = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {tag: [(e.step, e.value) for e in log.Scalars(tag)] for tag in log.Tags()["scalars"]}
