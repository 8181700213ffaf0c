"""Histograms and images of a linear model, at a few moments of its run."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import summary

from torchperc.arrays import cast, linear
from torchperc.sparse import is_sparse
from torchperc.targets import align, positives
from torchperc.training.data import Batch
from torchperc.training.history import Curves
from torchperc.training.job import Job

MAX_MOMENTS = 24
MAX_ROWS = 1000
_FEWEST_ROWS = 32
_MAX_VALUES = 2**18  # of the sampled rows, and of the weights in a histogram
_BINS = 30


class Pictures:
    """Makes (summary, step) pairs at geometrically spaced epochs, and for the last weights."""

    def __init__(self, job: Job) -> None:
        self._due = np.geomspace(1, job.epochs, MAX_MOMENTS - 1).round()
        self._reached = 0
        self._latest: tuple[np.ndarray, int] | None = None
        self._rows = _sampled(job.training.rows) if job.training.rows else None
        self._frames = None
        if self._rows and self._rows[0].shape[1] == 2 and self._rows[1][0].numel() == 1:
            from torchperc.reporting.boundary import BoundaryFrames  # imports matplotlib

            x, t = self._rows
            self._frames = BoundaryFrames(x.to_dense().numpy(), t.flatten().numpy())

    def due(self, points: Curves, weights: np.ndarray) -> Iterator[tuple[Any, int]]:
        """Yield the pictures of those points that reach a new moment."""
        reached = self._due.searchsorted(points["epoch"], side="right")
        fresh = np.diff(reached, prepend=self._reached) > 0
        self._reached, steps = reached[-1], points["examples"].tolist()
        self._latest = None if fresh[-1] else (weights[-1].copy(), steps[-1])
        for index in fresh.nonzero()[0]:
            yield from self._of(weights[index], steps[index])

    def last(self) -> Iterator[tuple[Any, int]]:
        """Yield the pictures of the latest point, unless `due` has."""
        if self._latest:
            yield from self._of(*self._latest)

    def _of(self, weights: np.ndarray, step: int) -> Iterator[tuple[Any, int]]:
        weights = weights.astype(np.float64)
        yield _histogram("weights/values", weights[:, :-1]), step
        if self._rows:
            margins = _signed_margins(*self._rows, torch.from_numpy(weights))
            if margins.isfinite().all():  # at w = 0 there is no plane
                yield _histogram("train/signed_margins", margins.numpy()), step
        if self._frames:
            frame = self._frames.render(weights)
            yield summary.image("train/boundary", frame, dataformats="HWC"), step


def _sampled(rows: Batch) -> tuple[Tensor, Tensor]:
    """A fixed random choice of rows, in float64 on the CPU."""
    x, t, _ = rows
    stored = x.values().numel() if is_sparse(x) else x.numel()
    count = min(max(_MAX_VALUES * len(t) // (stored + 1), _FEWEST_ROWS), MAX_ROWS)
    if count < len(t):
        chosen = np.sort(np.random.default_rng(0).choice(len(t), count, replace=False))
        x, t, _ = rows.take(torch.from_numpy(chosen).to(t.device))
    return cast(x.cpu(), torch.float64), t.cpu().double()


def _signed_margins(x: Tensor, t: Tensor, weights: Tensor) -> Tensor:
    """Each row's distance from its plane, negative on the wrong side.

    Among classes it is the true score's lead over the best other, divided by the weights' norm.
    """
    scores, t = align(linear(x, weights[:, :-1], weights[:, -1]), t)
    if t.shape == scores.shape:
        return torch.where(positives(t), scores, -scores) / weights[:, :-1].norm(dim=1)
    rival = scores.scatter(1, t.long(), -math.inf).amax(1, keepdim=True)
    return (scores.gather(1, t.long()) - rival) / weights[:, :-1].norm()


def _histogram(tag: str, values: np.ndarray) -> Any:
    values = values.flat[:: values.size // _MAX_VALUES + 1]
    low, high = values.min(), values.max()
    pad = 0 if high > low else abs(low) / 2 + 0.5
    return summary.histogram(tag, values, np.linspace(low - pad, high + pad, _BINS + 1))
