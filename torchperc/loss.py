"""The perceptron criterion as an autograd loss."""

import math

import torch
from torch import Tensor, nn

from torchperc.checks import (
    assert_on_device,
    can_inspect,
    require_amount,
    require_choice,
    require_finite,
    require_row_weights,
    require_same_device,
)
from torchperc.targets import align, output_error

REDUCTIONS = ("sum", "mean", "none")


def check_margin(margin: float | None) -> float | None:
    """Return a valid margin as a float or None."""
    return None if margin is None else require_amount(margin, "margin")


def criterion_terms(scores: Tensor, target: Tensor, error: Tensor, margin: float | None) -> Tensor:
    """Return the (N, C) terms of the criterion, for aligned input and `error` = y − t."""
    # At least float32, so that a sum of half-precision terms cannot overflow.
    terms = scores * error.to(torch.promote_types(error.dtype, torch.float32))
    if not margin:
        return terms
    # A mistake between classes shows in two columns, but owes one margin.
    return terms + error.abs() * (margin if target.shape == scores.shape else margin / 2)


def perceptron_loss(
    scores: Tensor,
    target: Tensor,
    *,
    reduction: str = "sum",
    margin: float | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    """Return the perceptron criterion E = Σ score·(y − t), with the output y held constant.

    Its gradient for a linear unit is Σ x(y − t). A tie fires (y = 1 at score 0), so zero weights
    have zero loss but not zero gradient.

    Args:
        scores: (N,) or (N, C).
        target: 0/1, ±1 or bool, one for each score; or (N,) class indices against (N, C) scores,
            for which y is the argmax.
        reduction: "sum", "mean" over the rows, or "none" for the (N,) losses of the rows.
        margin: Also learn from rows whose signed score is at most this. 1 gives the hinge loss.
        weight: (N,) factors for the rows.

    Example:
        >>> perceptron_loss(torch.tensor([2.0, -3.0, 1.5]), torch.tensor([1, 1, 0]))
        tensor(4.5000)
    """
    require_choice(reduction, "reduction", REDUCTIONS)
    margin = check_margin(margin)
    if not all(
        isinstance(given, Tensor)
        for given in (scores, target, scores if weight is None else weight)
    ):
        raise TypeError("scores, target and weight must be tensors; see torch.as_tensor")
    if not scores.is_floating_point():
        scores = scores.double()
    scores, target = align(scores, target)
    terms = criterion_terms(scores, target, output_error(scores.detach(), target, margin), margin)
    if weight is not None:
        require_same_device(scores, weight, "the model's output", "weight")
        require_row_weights(weight, len(terms))
        terms = terms * weight.to(terms.dtype)[:, None]

    loss = terms.sum()
    if not can_inspect(loss):
        assert_on_device(loss.isfinite(), "the scores hold NaN or infinity")
    elif not math.isfinite(loss.item()):
        require_finite(scores.detach(), "scores (from NaN or infinite input, or an overflow)")
        raise ValueError(f"the loss overflowed {loss.dtype}: scale the features down")
    if reduction == "none":
        return terms.sum(1)
    return loss if reduction == "sum" else loss / max(len(terms), 1)


class PerceptronLoss(nn.Module):
    """The module form of `perceptron_loss`: E = Σ score·(y − t).

    Example:
        >>> PerceptronLoss(margin=1)(torch.tensor([0.25, -3.0]), torch.tensor([1, 0]))
        tensor(0.7500)
    """

    weight: Tensor | None

    def __init__(
        self, *, reduction: str = "sum", margin: float | None = None, weight: Tensor | None = None
    ) -> None:
        super().__init__()
        require_choice(reduction, "reduction", REDUCTIONS)
        self.reduction = reduction
        self.margin = check_margin(margin)
        self.register_buffer("weight", weight)

    def forward(self, scores: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """Return the loss. A `weight` given here replaces the module's own."""
        weight = self.weight if weight is None else weight
        return perceptron_loss(
            scores, target, reduction=self.reduction, margin=self.margin, weight=weight
        )

    def extra_repr(self) -> str:
        return f"reduction={self.reduction!r}, margin={self.margin}"
