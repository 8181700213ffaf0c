"""L1 and L2 penalties, as a proximal step every few rows.

Shrinking every weight costs the model's width, so it falls due only once for each 64 features'
worth of rows, with the strength that those rows have earned. That keeps the cost of a sparse row
near its stored entries, and gives dense and sparse copies the same model.
"""

import torch

from torchperc.optim import Winnow
from torchperc.training.job import Job

_FEATURES_A_ROW = 64


def penalty_rows(job: Job, batch_size: int) -> int:
    """Return the rows between penalties: a whole number of batches."""
    features = job.parameters[0].shape[-1] if job.linear else 1
    return -(-features // (_FEATURES_A_ROW * batch_size)) * batch_size


def check_penalty(job: Job) -> None:
    if job.options.l2 and any(g["lr"] * job.options.l2 >= 1 for g in job.optimizer.param_groups):
        raise ValueError("lr·l2 must be below 1, or each step would erase the weights")


@torch.no_grad()
def penalise(job: Job, rows: int, batch_size: int) -> None:
    """Shrink the weights, or Winnow's exponents, by what `rows` rows have earned."""
    steps = rows / batch_size if job.reduction == "mean" else rows
    winnow = job.optimizer if isinstance(job.optimizer, Winnow) else None
    for group in job.optimizer.param_groups:
        rate = float(group["lr"])
        factor, cut = (1 - rate * job.options.l2) ** steps, rate * job.options.l1 * steps
        for param in group["params"]:
            if not param.requires_grad or not any(param is weight for weight in job.weights):
                continue
            z, start = winnow.exponents(param, group) if winnow else (param, param)
            scaled = torch.where(z.isfinite(), z * factor, z)
            z.copy_(scaled - scaled.clamp(-cut, cut))
            if winnow:
                param.copy_(winnow.link(z, start, group, param.dtype))
