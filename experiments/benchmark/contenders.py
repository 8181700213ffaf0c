"""The same work through each library's public interface, set-up and input checks included.

Each function trains from zero with step 1, and returns the epochs it ran.
"""

from collections.abc import Iterable
from pathlib import Path

import mantissa_perceptron
import numpy as np
import torch
from sklearn.linear_model import Perceptron
from torch.utils.data import DataLoader, TensorDataset

import torchperc as tp


def noisy_halfspace(rows: int, features: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian float32 rows, labelled by a random plane, with a share of the labels flipped."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, features), np.float32)
    side = np.einsum("ij,j", x, random.standard_normal(features, np.float32)) >= 0
    return x, (side ^ (random.random(rows) < noise)).astype(np.int64)


def ours(x: np.ndarray, t: np.ndarray, epochs: int, order: str, log_dir: Path | None = None) -> int:
    model = tp.Perceptron(x.shape[1], dtype=getattr(torch, x.dtype.name))
    rule = tp.optim.Rosenblatt(model.parameters())
    loader = tp.loader(x, t, order=order)
    return tp.fit(model, loader, rule, epochs=epochs, stop=None, log_dir=log_dir).epochs


def scikit_learn(x: np.ndarray, t: np.ndarray, epochs: int, order: str) -> int:
    return Perceptron(max_iter=epochs, tol=None, shuffle=order == "shuffle").fit(x, t).n_iter_


def mantissa(x: np.ndarray, t: np.ndarray, epochs: int, order: str) -> int:
    peer = mantissa_perceptron.Perceptron(lr=1.0, epochs=epochs, shuffle=order == "shuffle")
    peer.fit(x, t)
    return peer.n_epochs_


def stock_loader(x: np.ndarray, t: np.ndarray, batch_size: int) -> DataLoader:
    dataset = TensorDataset(torch.from_numpy(x), torch.from_numpy(t))
    return DataLoader(dataset, batch_size, shuffle=True)


def stock_torch_epoch(x: np.ndarray, t: np.ndarray) -> None:
    """One epoch at batch size 1 with nothing from torchperc."""
    model = torch.nn.Linear(x.shape[1], 1)
    sgd = torch.optim.SGD(model.parameters(), lr=1.0)
    for rows, targets in stock_loader(x, t, 1):
        sgd.zero_grad()
        scores = model(rows)[:, 0]
        (scores * ((scores >= 0).float() - targets)).sum().backward()
        sgd.step()


def autograd_epoch(loader: Iterable[tuple[torch.Tensor, torch.Tensor]], features: int) -> None:
    """One epoch of a hand-written loop, on whichever loader."""
    model, criterion = tp.Perceptron(features), tp.PerceptronLoss()
    sgd = torch.optim.SGD(model.parameters(), lr=1.0)
    for rows, targets in loader:
        sgd.zero_grad()
        criterion(model(rows), targets).backward()
        sgd.step()
