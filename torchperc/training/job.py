"""The checked arguments of one call of `fit`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from torchperc import sampling
from torchperc.checks import require_choice, require_count, require_features
from torchperc.loss import PerceptronLoss
from torchperc.model import Perceptron
from torchperc.optim import Rule
from torchperc.targets import align
from torchperc.training.data import Batch, rows_in_memory
from torchperc.training.order import known_order

STOPS = ("converged", "cycling", None)
MAX_EPOCHS = 2**62

_DEFAULT_CRITERION = PerceptronLoss()


class Examples:
    """A source of batches, with all its rows if they are tensors in memory."""

    def __init__(self, loader: Iterable[Any], rows: Batch | None) -> None:
        self.loader, self.rows = loader, rows


class Job:
    """Everything that a backend needs to know about a run."""

    def __init__(
        self,
        model: nn.Module,
        loader: Iterable[Any],
        optimizer: Optimizer,
        *,
        epochs: int,
        criterion: Callable[[Tensor, Tensor], Tensor] | None,
        validation: Any,
        stop: str | None,
        mistakes_per_step: int | None,
    ) -> None:
        _check_kinds(model, loader, optimizer)
        require_choice(stop, "stop", STOPS)
        self.model, self.optimizer, self.stop = model, optimizer, stop
        self.epochs = min(require_count(epochs, "epochs"), MAX_EPOCHS)
        if mistakes_per_step is not None:
            mistakes_per_step = require_count(mistakes_per_step, "mistakes_per_step")
        self.mistakes_per_step = mistakes_per_step

        self.parameters = list(model.parameters())
        _check_parameters(self.parameters, optimizer)
        self.dtype, self.device = self.parameters[0].dtype, self.parameters[0].device
        self.linear = isinstance(model, Perceptron | nn.Linear)
        self._takes_indices = not self.linear and any(
            isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules()
        )

        self.criterion = _DEFAULT_CRITERION if criterion is None else criterion
        self.margin, self.reduction = _margin_and_reduction(optimizer, criterion)

        self.order = known_order(loader, steps_by_batch=mistakes_per_step is None)
        self.training = self._examples(loader, "loader")
        if isinstance(validation, tuple | list) and not _holds_batches(validation):
            validation = sampling.loader(validation[0], validation[1], "N", "ordered")
        self.validation = None if validation is None else self._examples(validation, "validation")

    def _examples(self, loader: Iterable[Any], name: str) -> Examples:
        if isinstance(loader, DataLoader) and loader.batch_size and _is_empty(loader):
            raise ValueError(f"{name} gives no batches: its dataset is empty or under one batch")
        rows = rows_in_memory(loader)
        if rows is None:
            return Examples(loader, None)
        x, t = rows
        if x.device != self.device:
            raise ValueError(f"the model is on device {self.device}, but {name} is on {x.device}")
        if self.linear:
            outputs, features = self.model.weight.shape  # type: ignore[misc]
            if x.ndim != 2:
                raise ValueError(f"x must have shape (rows, {features}), not {tuple(x.shape)}")
            require_features(x, features)
            align(x.new_empty(1).expand(len(x), outputs), t)
            x = x.to(self.dtype).contiguous()
        return Examples(loader, (x, t))

    def prepared(self, batch: Any) -> Batch:
        """Return a batch on the model's device, with x in the model's type."""
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise ValueError("each batch must be a pair (x, t) of rows and their targets")
        x, t = (torch.as_tensor(part, device=self.device) for part in batch)
        keep_type = self._takes_indices and not x.is_floating_point()
        return x if keep_type else x.to(self.dtype), t

    def settings(self, backend: str) -> dict[str, str | float]:
        """Return the hyperparameters. Every run has the same keys, so that sweeps line up."""
        group, order = self.optimizer.param_groups[0], self.order
        return {
            "model": type(self.model).__name__,
            "optimizer": type(self.optimizer).__name__,
            "variant": str(group.get("variant", "none")),
            "alpha": float(group["alpha"]) if "variant" in group else 0.0,
            "lr": float(group.get("lr", 0)),
            "momentum": float(group.get("momentum", 0)),
            "margin": "none" if self.margin is None else f"{self.margin:g}",
            "reduction": self.reduction,
            "order": order.name if order else "custom",
            "batch_size": getattr(self.training.loader, "batch_size", None) or 0,
            "mistakes_per_step": self.mistakes_per_step or 0,
            "seed": order.seed if order else 0,
            "epochs": self.epochs,
            "dtype": str(self.dtype).removeprefix("torch."),
            "backend": backend,
        }


def _is_empty(loader: DataLoader) -> bool:
    return hasattr(loader.dataset, "__len__") and len(loader) == 0


def _holds_batches(items: tuple[Any, ...] | list[Any]) -> bool:
    """Tell a list of (x, t) batches from one (x, t) pair."""
    return len(items) != 2 or (isinstance(items[0], tuple) and hasattr(items[0][0], "shape"))


def _check_kinds(model: Any, loader: Any, optimizer: Any) -> None:
    if not isinstance(model, nn.Module) or not isinstance(optimizer, Optimizer):
        raise TypeError(
            "fit takes a module, a loader and an optimizer, in that order, but got "
            + ", ".join(type(given).__name__ for given in (model, loader, optimizer))
        )
    if isinstance(loader, Iterator) or not isinstance(loader, Iterable) or hasattr(loader, "shape"):
        raise TypeError(
            "loader must give (x, t) batches on every pass, as torchperc.loader(x, t) does; "
            f"a {type(loader).__name__} cannot"
        )


def _check_parameters(parameters: list[nn.Parameter], optimizer: Optimizer) -> None:
    own = {id(param) for param in parameters}
    trained = {id(param) for group in optimizer.param_groups for param in group["params"]}
    if not own & trained:
        raise ValueError("the optimizer holds none of this model's parameters")
    if isinstance(optimizer, Rule) and own != trained:
        raise ValueError(
            f"{type(optimizer).__name__} scores rows itself, so it needs exactly the parameters "
            "of a one-layer model; to hold one fixed, give its group lr=0"
        )


def _margin_and_reduction(optimizer: Optimizer, criterion: Any) -> tuple[float | None, str]:
    """Read what counts as a mistake and how mistakes add up, from the criterion and the rule."""
    margin, reduction = None, "sum"
    if isinstance(criterion, PerceptronLoss):
        if criterion.reduction == "none" or criterion.weight is not None:
            raise ValueError(
                'fit needs a criterion with reduction "sum" or "mean", and without row weights, '
                "which would not follow the rows into their batches"
            )
        margin, reduction = criterion.margin, criterion.reduction
    if not isinstance(optimizer, Rule):
        return margin, reduction
    name, (_, group) = type(optimizer).__name__, optimizer.layer()[0]
    if criterion is not None and type(criterion) is not PerceptronLoss:
        raise ValueError(f"{name} uses no gradients, so its criterion can only be a PerceptronLoss")
    if None not in (margin, group["margin"]) and margin != group["margin"]:
        raise ValueError(f"the criterion has margin {margin}, but {name} has {group['margin']}")
    return (
        group["margin"] if margin is None else margin,
        "mean" if "mean" in (reduction, group["reduction"]) else "sum",
    )
