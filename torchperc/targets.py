"""What a target means, and which rows are mistakes. The loss and the rules both build on this."""

import math

import torch
from torch import Tensor

from torchperc.checks import assert_on_device, can_inspect, require_same_device

_BINARY = "binary targets must be all 0/1, all -1/+1 or bool"


def _sample(target: Tensor) -> str:
    values = target.unique().tolist()
    return ", ".join(f"{value:g}" for value in values[:6]) + (", ..." if len(values) > 6 else "")


def positives(target: Tensor) -> Tensor:
    """Return which of the 0/1, ±1 or bool targets are positive."""
    if target.dtype == torch.bool:
        return target
    positive = target > 0
    if not can_inspect(target):
        assert_on_device((positive == target).all() | (target.abs() == 1).all(), _BINARY)
    elif not torch.equal(positive, target) and not (target.abs() == 1).all():
        raise ValueError(f"{_BINARY}, but the labels are {_sample(target)}")
    return positive


def class_indices(target: Tensor, classes: int) -> Tensor:
    """Return the targets as int64, if they are whole numbers below `classes`."""
    indices = target.long()
    valid = indices.clamp(0, classes - 1) == target
    message = f"class targets must be whole numbers from 0 to {classes - 1}"
    if not can_inspect(target):
        assert_on_device(valid, message)
    elif not valid.all():
        raise ValueError(f"{message}, but the labels are {_sample(target)}")
    return indices


def align(scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return scores as (N, C), and targets as (N, C) for binary outputs or (N, 1) for classes."""
    if scores.ndim <= 2 and target.ndim <= 2:
        by_row = scores if scores.ndim == 2 else scores.reshape(-1, 1)
        labels = target if target.ndim == 2 else target.reshape(-1, 1)
        if by_row.shape[0] == labels.shape[0] and labels.shape[1] in (1, by_row.shape[1]):
            return by_row, labels
    raise ValueError(
        f"scores of shape {tuple(scores.shape)} do not match targets of shape "
        f"{tuple(target.shape)}: give one label a row, or one binary label a score"
    )


def output_error(scores: Tensor, target: Tensor, margin: float | None) -> Tensor:
    """Return y − t for aligned scores and targets: (N, C), and zero on rows that are right.

    A tie fires, and the lowest class wins a tie. With a margin, y is whatever is not t wherever
    the signed score is at most the margin.
    """
    require_same_device(scores, target, "the model's output", "the target")
    if target.shape[1] == scores.shape[1]:
        positive = positives(target).to(scores.dtype)
        if margin is None:
            return (scores >= 0).to(scores.dtype) - positive
        away = 1 - 2 * positive
        return away * (away * scores >= -margin)

    truth = class_indices(target, scores.shape[1])
    if margin is None:
        output = scores.argmax(1, keepdim=True)
    else:
        best, rival = scores.scatter(1, truth, -math.inf).max(1, keepdim=True)
        output = torch.where(scores.gather(1, truth) - best <= margin, rival, truth)
    zeros = torch.zeros_like(scores)
    return zeros.scatter(1, output, 1) - zeros.scatter(1, truth, 1)


def mistaken(scores: Tensor, target: Tensor, margin: float | None) -> Tensor:
    """Return, for each row, whether the rule would learn from it."""
    return output_error(*align(scores.detach(), target), margin).any(1)
