"""The step that all the rules share: z += η Σ (t − y)x, then w = link(z)."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from torchperc.arrays import as_rows, as_tensor, cast, linear
from torchperc.checks import (
    can_inspect,
    require_amount,
    require_choice,
    require_features,
    require_row_weights,
    require_same_device,
)
from torchperc.loss import check_margin
from torchperc.optim.step import (
    require_no_overflow,
    summed_over_rows,
    weighted_error,
    without_autocast,
)

Group = dict[str, Any]
Layer = list[tuple[Tensor, Group]]

# torch wraps this method to hide it from its compiler, whose import would cost every script 1 s.
_add_param_group = inspect.unwrap(Optimizer.add_param_group)


class Rule(Optimizer):
    """A mistake-driven rule for one linear layer: an (out, in) weight and at most one bias.

    The step is z += lr·Σ (t − y)x, and then w = link(z). A subclass supplies that as `_moves`.
    Each parameter group has a step `lr`. The weight's group also sets `margin` and `reduction`,
    which mean what they do in `perceptron_loss`.

    Args:
        params: The parameters of a `Perceptron` or an `nn.Linear`.
        defaults: Each group's settings, the subclass's own included. Unless given here, `lr` is
            1, `margin` is None and `reduction` is "sum".

    Example:
        >>> from torchperc import Perceptron
        >>> class BySign(Rule):
        ...     def _moves(self, param, group, x, error, change):
        ...         yield param, param + group["lr"] * change.sign()
        >>> model = Perceptron(2)
        >>> BySign(model.parameters()).step(x=[[3, -5]], t=[0])
        >>> model.weight.tolist()
        [[-1.0, 1.0]]
    """

    def __init__(self, params: ParamsT, defaults: Group | None = None) -> None:
        super().__init__(params, {"lr": 1.0, "margin": None, "reduction": "sum"} | (defaults or {}))
        self.layer()

    def add_param_group(self, param_group: Group) -> None:
        group = self.defaults | param_group
        self._check_group(group)
        group["margin"] = check_margin(group["margin"])
        # Plain numbers, since torch.load refuses NumPy scalars.
        group |= {name: float(group[name]) for name in ("lr", "alpha") if name in group}
        _add_param_group(self, group)

    def _check_group(self, group: Group) -> None:
        require_amount(group["lr"], "lr")
        require_choice(group["reduction"], "reduction", ("sum", "mean"))

    def layer(self) -> Layer:
        """Return the weight and then the bias, if there is one, each with its group."""
        found = [(param, group) for group in self.param_groups for param in group["params"]]
        found.sort(key=lambda entry: -entry[0].ndim)
        shapes = [param.shape for param, _ in found]
        if not shapes or len(shapes[0]) != 2 or shapes[1:] not in ([], [shapes[0][:1]]):
            raise ValueError(
                f"{type(self).__name__} trains one linear layer, an (out, in) weight and at most "
                f"one bias, but got parameters of shapes {[tuple(shape) for shape in shapes]}. "
                "For other models use PerceptronLoss with a torch optimizer."
            )
        return found

    def _moves(
        self, param: Tensor, group: Group, x: Tensor, error: Tensor, change: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each tensor that must change with its new value, for `change` = Σ (t − y)x.

        `error` is y − t for the rows of `x`.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a `_moves` method; see optim.Rule")

    @torch.no_grad()
    def step(
        self,
        closure: Callable[[], Any] | None = None,
        *,
        x: Any = None,
        t: Any = None,
        weight: Tensor | None = None,
        scores: Tensor | None = None,
    ) -> Any:
        """Score a batch with the present weights, then learn from all its mistakes at once.

        Args:
            closure: Called first, and its result returned, as in any torch optimizer.
            x: (N, in) rows, dense or sparse, or one (in,) row.
            t: Their targets, as for `perceptron_loss`.
            weight: (N,) factors for the rows.
            scores: The layer's (N, out) output for x, if it is at hand. It saves a pass over x.
        """
        result = None
        if closure is not None:
            with torch.enable_grad():
                result = closure()
        if x is None or t is None:
            raise ValueError(
                f"{type(self).__name__} learns from examples, not gradients: call "
                "step(x=rows, t=targets). In Lightning, use manual optimization."
            )
        layer = self.layer()
        matrix, settings = layer[0]
        x, t = _batch(x, t, matrix)
        if scores is None:
            scores = linear(x, *(param for param, _ in layer))
        elif scores.shape != (len(x), len(matrix)):
            raise ValueError(
                f"scores must have shape {(len(x), len(matrix))}, not {tuple(scores.shape)}"
            )
        if weight is None and _plainly_right(scores, t, settings["margin"]):
            return result
        if weight is not None:
            require_row_weights(weight := as_tensor(weight, "weight"), len(x))
        error = weighted_error(x, scores, t, settings["margin"], weight)
        if can_inspect(error) and not error.any():
            return result

        x = cast(x, error.dtype)
        pull = error / -len(x) if settings["reduction"] == "mean" else -error
        with without_autocast(x.device):
            changes = [summed_over_rows(param, pull, x) for param, _ in layer]
            self._learn(layer, changes, x, error)
        return result

    def _learn(self, layer: Layer, changes: Sequence[Tensor], x: Tensor, error: Tensor) -> None:
        """Make the moves. They are checked first, so an overflow leaves the last good weights."""
        moves: list[tuple[Tensor, Tensor]] = []
        for (param, group), change in zip(layer, changes, strict=True):
            if param.requires_grad:
                for tensor, value in self._moves(param, group, x, error, change):
                    if any(tensor is held for held, _ in layer):
                        require_no_overflow(value.to(tensor.dtype))
                    moves.append((tensor, value))
        for tensor, value in moves:
            tensor.copy_(value)
        torch.clear_autocast_cache()  # it holds copies of the old weights


def _batch(x: Any, t: Any, weight: Tensor) -> tuple[Tensor, Tensor]:
    x = as_rows(x) if isinstance(x, Tensor) else as_rows(x).to(weight.device)
    t = t if isinstance(t, Tensor) else as_tensor(t, "t").to(weight.device)
    require_same_device(weight, x, "the model", "x")
    require_features(x, weight.shape[1])
    if x.ndim == 1:
        x, t = x[None], t.reshape(1, -1)
    return cast(x, weight.dtype), t


def _plainly_right(scores: Tensor, t: Tensor, margin: float | None) -> bool:
    """Spot the commonest call, one row that needs no step, without a dozen tensor operations."""
    if not (scores.numel() == t.numel() == 1 and t.ndim <= 2 and can_inspect(scores) and t.is_cpu):
        return False
    score, label = scores.item(), t.item()
    return label in (0, 1, -1) and (margin or 0) < (score if label > 0 else -score) < math.inf
