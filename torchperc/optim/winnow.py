"""The rules whose link is exponential."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from torchperc import sparse
from torchperc.arrays import weighted_sums
from torchperc.checks import require_above, require_choice
from torchperc.optim.rule import Group, Rule

VARIANTS = ("winnow1", "winnow2", "balanced")


class Winnow(Rule):
    """Littlestone's multiplicative rule: z += lr·Σ (t − y)x, and w = w₀·α^z.

    The optimizer keeps the exponents z, so a weight that underflows to 0 can return.

    Args:
        params: The parameters of a `Perceptron` or an `nn.Linear`.
        alpha: The factor α, above 1.
        variant: "winnow2" divides by α on a false positive, and "winnow1" sets the weights of its
            positive inputs to 0 for good. Both keep θ fixed, and start from
            `Perceptron(n, weight=1, threshold=n)`. "balanced" has w = α^z − α^−z, starts from
            zero, and learns the bias as the weight of a constant 1.
        lr: The exponents' step.
        margin: Also learn from rows whose signed score is at most this.
        reduction: "sum" or "mean" over the batch.

    Example:
        >>> from torchperc import Perceptron
        >>> model = Perceptron(4, weight=1, threshold=4)
        >>> Winnow(model.parameters()).step(x=[[1, 1, 1, 0]], t=[1])
        >>> model.weight.tolist()
        [[2.0, 2.0, 2.0, 1.0]]
    """

    def __init__(
        self,
        params: ParamsT,
        alpha: float = 2.0,
        variant: str = "winnow2",
        *,
        lr: float = 1.0,
        margin: float | None = None,
        reduction: str = "sum",
    ) -> None:
        settings = {"lr": lr, "margin": margin, "reduction": reduction}
        super().__init__(params, settings | {"alpha": alpha, "variant": variant})
        # Zeros may be underflowed weights whose exponents are about to be loaded.
        self._check_start(allow_zeros=True)

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        require_choice(group["variant"], "variant", VARIANTS)
        require_above(group["alpha"], "alpha", 1)

    def _check_start(self, *, allow_zeros: bool) -> None:
        (weight, group), *bias = self.layer()
        if group["variant"] == "balanced" or weight.is_meta:
            return
        live = weight > 0
        usable = (weight >= 0).all() and live.any(1).all() if allow_zeros else live.all()
        if not (usable and bias and (bias[0][0] < 0).all()):
            n = weight.shape[1]
            raise ValueError(
                "Winnow only multiplies weights, so it needs positive weights and a positive "
                f"threshold: start from Perceptron({n}, weight=1, threshold={n}), "
                'or use variant="balanced", which starts from zero'
            )

    @staticmethod
    def learns(param: Tensor, group: Group) -> bool:
        """Whether the rule moves this parameter: only the balanced variant moves the bias."""
        return param.ndim == 2 or group["variant"] == "balanced"

    @staticmethod
    def link(exponent: Tensor, start: Tensor, group: Group, dtype: torch.dtype) -> Tensor:
        """Return the weights for these exponents. Whole powers are exact where a float allows."""
        z = exponent if exponent.is_mps else exponent.double()
        if group["variant"] == "balanced":
            return (group["alpha"] ** z - group["alpha"] ** -z).to(dtype)
        return (start * group["alpha"] ** z).to(dtype)

    @torch.no_grad()
    def exponents(self, param: Tensor, group: Group) -> tuple[Tensor, Tensor]:
        """Return the live z and w₀ of a parameter.

        Where the weight is not their link, because it was set from outside or α has changed,
        the weight wins and they restart from it.
        """
        state, dtype = self.state[param], torch.promote_types(param.dtype, torch.float32)
        if not state:
            self._check_start(allow_zeros=group["variant"] == "winnow1")
            state.update(exponent=torch.zeros_like(param), start=torch.ones_like(param))
        state.update({name: tensor.to(param.device, dtype) for name, tensor in state.items()})
        exponent, start = state["exponent"], state["start"]
        changed = self.link(exponent, start, group, param.dtype) != param
        if group["variant"] == "balanced":
            restart = torch.asinh(param.to(dtype) / 2) / math.log(group["alpha"])
            exponent.copy_(torch.where(changed, restart, exponent))
            return exponent, start
        # An underflowed weight says nothing about its exponent.
        tiny = max(torch.finfo(param.dtype).tiny, torch.finfo(torch.float32).tiny)
        changed &= (param.abs() >= tiny) | (exponent >= 0)
        exponent.masked_fill_(changed, 0).masked_fill_(changed & (param == 0), -math.inf)
        start.copy_(torch.where(changed & (param != 0), param, start))
        return exponent, start

    def _moves(
        self, param: Tensor, group: Group, x: Tensor, error: Tensor, change: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        if not self.learns(param, group) or not group["lr"]:
            return
        exponent, start = self.exponents(param, group)
        moved = torch.add(exponent, change, alpha=group["lr"])
        if group["variant"] == "winnow1":
            moved = moved.masked_fill(demoting_inputs(x, error) > 0, -math.inf)
        yield exponent, moved
        yield param, self.link(moved, start, group, param.dtype)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # torch shares these tensors with the source, and rounds them to the parameter's type.
        for group, saved in zip(self.param_groups, state_dict["param_groups"], strict=True):
            for param, key in zip(group["params"], saved["params"], strict=True):
                dtype = torch.promote_types(param.dtype, torch.float32)
                for name, tensor in state_dict["state"].get(key, {}).items():
                    self.state[param][name] = tensor.to(param.device, dtype, copy=True)


def demoting_inputs(x: Tensor, error: Tensor) -> Tensor:
    """Return the (out, in) sums of the positive inputs of each unit's false positives."""
    if sparse.is_sparse(x):
        x = sparse.summed(x)
    positive = sparse.with_values(x, x.values().relu()) if sparse.is_sparse(x) else x.relu()
    return weighted_sums((error > 0).to(x.dtype), positive)
