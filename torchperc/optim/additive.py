"""The rules whose link is the identity."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from torchperc.checks import require_above
from torchperc.optim.rule import Group, Rule


class Rosenblatt(Rule):
    """The perceptron rule: w += Σ (t − y)x and θ −= Σ (t − y).

    Args:
        params: The parameters of a `Perceptron` or an `nn.Linear`.
        lr: The step.
        margin: Also learn from rows whose signed score is at most this.
        reduction: "sum" or "mean" over the batch.

    Example:
        >>> from torchperc import Perceptron
        >>> model = Perceptron(2)
        >>> Rosenblatt(model.parameters()).step(x=[[3, 1]], t=[0])
        >>> model.weight.tolist(), model.threshold.tolist()
        ([[-3.0, -1.0]], [1.0])
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        *,
        margin: float | None = None,
        reduction: str = "sum",
    ) -> None:
        super().__init__(params, {"lr": lr, "margin": margin, "reduction": reduction})

    def _moves(
        self, param: Tensor, group: Group, x: Tensor, error: Tensor, change: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        yield param, torch.add(param, change, alpha=group["lr"])


class LNu(Rosenblatt):
    """The rule L_ν: w += ν Σ (t − y)x and θ −= ν Σ (t − y).

    From θ = 0, ν only scales the weights. From `Perceptron(n, threshold=1)` it also changes the
    mistakes. ν is kept as each group's `lr`; the other arguments are those of `Rosenblatt`.

    Example:
        >>> from torchperc import Perceptron
        >>> model = Perceptron(2, threshold=1)
        >>> LNu(model.parameters(), nu=0.25).step(x=[[1, 1]], t=[1])
        >>> model.weight.tolist(), model.threshold.tolist()
        ([[0.25, 0.25]], [0.75])
    """

    def __init__(
        self, params: ParamsT, nu: float, *, margin: float | None = None, reduction: str = "sum"
    ) -> None:
        require_above(nu, "nu", 0)
        super().__init__(params, nu, margin=margin, reduction=reduction)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group({"lr" if k == "nu" else k: v for k, v in param_group.items()})
