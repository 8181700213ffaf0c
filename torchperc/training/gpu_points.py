"""The Triton backend's curves: the weights of many epochs and runs, measured in one product."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchperc.arrays import linear
from torchperc.loss import criterion_terms
from torchperc.targets import mistaken, output_error
from torchperc.training.data import Batch
from torchperc.training.gpu_runs import GpuRuns
from torchperc.training.job import Job

_SCORES_AT_ONCE = 2**26


def _measured(rows: Batch, weights: Tensor, margin: float | None) -> np.ndarray:
    """Return the criterion and the error rate of each (outputs, features + 1) set of weights."""
    (x, t, weight), outputs, found = rows, weights.shape[1], []
    factors = x.new_ones(len(x)) if weight is None else weight
    for part in weights.split(_SCORES_AT_ONCE // (len(x) * outputs) + 1):
        units = part.flatten(0, 1)
        scores = linear(x, units[:, :-1], units[:, -1]).view(-1, outputs)
        target = t.reshape(len(x), 1, -1).expand(-1, len(part), -1).flatten(0, 1)
        terms = criterion_terms(scores, target, output_error(scores, target, margin), margin)
        by_row = torch.stack([terms.sum(1), mistaken(scores, target, None)]).view(2, len(x), -1)
        found.append((by_row * factors[:, None]).sum(1, dtype=torch.float64))
    criterion, errors = torch.cat(found, 1)
    return torch.stack([criterion, errors / factors.sum(dtype=torch.float64)]).cpu().numpy()


def measure_points(job: Job, runs: GpuRuns, chosen: np.ndarray) -> dict[str, Any]:
    """Return the arguments of `Recorder.add` for a mask of the latest round's epochs."""
    assert job.order
    assert job.training.rows
    weights, tallies = runs.trail(chosen)
    epoch, validation = runs.coming_epochs()[chosen] + 1, job.validation and job.validation.rows
    criterion, error_rate = _measured(job.training.rows, weights, job.margin)
    return {
        "epoch": epoch,
        "examples": epoch * job.order.length,
        "mistakes": tallies[:, 0],
        "epoch_mistakes": tallies[:, 1],
        "criterion": criterion,
        "error_rate": error_rate,
        "norm": weights[..., :-1].double().norm(dim=(1, 2)).cpu().numpy(),
        "validation_error_rate": validation and _measured(validation, weights, None)[1],
        "weights": weights.cpu().numpy(),
    }
