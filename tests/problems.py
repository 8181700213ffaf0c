"""Data with known answers, and the table of learners that every backend must run alike."""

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


def train(name, x, t, *, batch_size=1, order="ordered", epochs=100, **options):
    model, optimizer = learner(name, x.shape[1], dtype=x.dtype, device=x.device)
    loader = tp.loader(x, t, batch_size, order)
    return model, tp.fit(model, loader, optimizer, epochs=epochs, **options)


def weights(model):
    """Every parameter in one flat list, the bias last."""
    return torch.cat([param.detach().flatten() for param in model.parameters()]).tolist()


def scalars(folder):
    """Read a TensorBoard run as {tag: [(step, value), ...]}."""
    log = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {tag: [(e.step, e.value) for e in log.Scalars(tag)] for tag in log.Tags()["scalars"]}
