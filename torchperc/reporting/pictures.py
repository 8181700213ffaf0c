"""Histograms and images of a linear model, at a few moments of its run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tensorboard.compat.proto.event_pb2 import Event

from torchperc.arrays import as_array
from torchperc.reporting.events import event
from torchperc.reporting.histograms import histograms
from torchperc.sparse import is_sparse
from torchperc.training.data import Batch
from torchperc.training.history import Curves
from torchperc.training.job import Job

MAX_MOMENTS = 24
MAX_ROWS = 1000
_FEWEST_ROWS = 32
_MAX_VALUES = 2**18  # of the sampled rows, and of the weights in a histogram


class Pictures:
    """Makes events at geometrically spaced epochs, and for the last weights."""

    def __init__(self, job: Job) -> None:
        self._due = np.geomspace(1, job.epochs, MAX_MOMENTS - 1).round()
        self._reached = 0
        self._latest: tuple[np.ndarray, np.ndarray] | None = None
        self._rows = _sampled(job.training.rows) if job.training.rows else None
        self._frames = None
        if self._rows and self._rows[0].shape[1] == 2 and self._rows[1].shape[1] == 1:
            from torchperc.reporting.boundary import BoundaryFrames  # imports matplotlib

            x, t = self._rows
            self._frames = BoundaryFrames(x if isinstance(x, np.ndarray) else x.toarray(), t[:, 0])

    def due(self, points: Curves, weights: np.ndarray) -> Iterator[Event]:
        """Yield the pictures of those points that reach a new moment."""
        reached = self._due.searchsorted(points["epoch"], side="right")
        fresh = np.diff(reached, prepend=self._reached) > 0
        self._reached, steps = reached[-1], points["examples"]
        self._latest = None if fresh[-1] else (weights[-1:].copy(), steps[-1:])
        if fresh.any():
            yield from self._of(weights[fresh], steps[fresh])

    def last(self) -> Iterator[Event]:
        """Yield the pictures of the latest point, unless `due` has."""
        if self._latest:
            yield from self._of(*self._latest)

    def _of(self, weights: np.ndarray, steps: np.ndarray) -> Iterator[Event]:
        """Yield the pictures of (moments, outputs, features + 1) weights."""
        weights = weights.astype(np.float64, copy=False)
        yield from _histogram_events("weights/values", weights[..., :-1], steps)
        if self._rows:
            margins = _signed_margins(*self._rows, weights)
            yield from _histogram_events("train/signed_margins", margins, steps)
        if self._frames:
            from torch.utils.tensorboard.summary import image  # slow to import

            for one, step in zip(weights, steps.tolist(), strict=True):
                frame = self._frames.render(one)
                yield event(step, summary=image("train/boundary", frame, dataformats="HWC"))


def _histogram_events(tag: str, values: np.ndarray, steps: np.ndarray) -> Iterator[Event]:
    values = values.reshape(len(steps), -1)
    finite = np.isfinite(values).all(1)  # at w = 0 there is no plane, and so no margin
    summaries = histograms(tag, values[finite, :: values.shape[1] // _MAX_VALUES + 1])
    for summary, step in zip(summaries, steps[finite].tolist(), strict=True):
        yield event(step, summary=summary)


def _sampled(rows: Batch) -> tuple[Any, np.ndarray]:
    """A fixed random choice of rows and their targets, as float64 matrices."""
    x, t, _ = rows
    stored = x.values().numel() if is_sparse(x) else x.numel()
    count = min(max(_MAX_VALUES * len(t) // (stored + 1), _FEWEST_ROWS), MAX_ROWS)
    if count < len(t):
        chosen = np.sort(np.random.default_rng(0).choice(len(t), count, replace=False))
        # For so few rows, waking torch's threads takes longer than the copy.
        if x.is_cpu and x.dtype in (torch.float32, torch.float64) and not is_sparse(x):
            x, t = (torch.from_numpy(as_array(part)[chosen]) for part in (x, t))
        else:
            x, t, _ = rows.take(torch.from_numpy(chosen).to(t.device))
    return as_array(x).astype(np.float64), as_array(t).astype(np.float64).reshape(len(t), -1)


def _signed_margins(x: Any, t: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's distance from its plane at each moment, negative on the wrong side.

    Among classes it is the true score's lead over the best other, divided by the weights' norm.
    """
    moments, outputs, _ = weights.shape
    units = weights.reshape(moments * outputs, -1)
    # A dense matrix product would leave BLAS's threads spinning beside the training.
    dense = isinstance(x, np.ndarray)
    scores = np.vecdot(x[:, None], units[:, :-1]) if dense else x @ units[:, :-1].T
    scores = (scores + units[:, -1]).reshape(-1, moments, outputs).swapaxes(0, 1)
    squares = np.einsum("moj,moj->mo", weights[..., :-1], weights[..., :-1])
    if t.shape[1] == outputs:
        signed, squares = np.where(t > 0, scores, -scores), squares[:, None]
    else:
        true = t == np.arange(outputs)
        signed = scores[:, true] - np.where(true, -np.inf, scores).max(2)
        squares = squares.sum(1, keepdims=True)
    with np.errstate(all="ignore"):
        return signed / np.sqrt(squares)
