"""The parts of a rule's step, for a whole batch or for one that comes in pieces."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from torchperc.arrays import weighted_sums
from torchperc.checks import (
    all_finite,
    assert_on_device,
    can_inspect,
    is_autocasting,
    overflow_error,
)
from torchperc.model import finite_scores
from torchperc.targets import align, output_error


def weighted_error(
    x: Tensor, scores: Tensor, t: Tensor, margin: float | None, weight: Tensor | None
) -> Tensor:
    """Return the (N, out) errors y − t, each times its row's weight."""
    error = output_error(*align(finite_scores(x, scores), t), margin)
    # Half precision cannot count past 256 or 2,048, so mistakes add up in at least float32.
    error = error.to(torch.promote_types(x.dtype, torch.float32))
    return error if weight is None else error * weight.to(error)[:, None]


def summed_over_rows(param: Tensor, factors: Tensor, x: Tensor) -> Tensor:
    """Return Σ factor·x in the shape of the weight, or for the bias, whose input is 1."""
    return weighted_sums(factors, x) if param.ndim == 2 else factors.sum(0)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, enabled=False) if is_autocasting(device) else nullcontext()


def require_no_overflow(value: Tensor) -> None:
    if not can_inspect(value):
        assert_on_device(value.isfinite(), "the weights overflowed")
    elif not all_finite(value):
        raise overflow_error(value.dtype)
