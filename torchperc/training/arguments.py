"""Checks on the model, optimizer, criterion and loader that `fit` is given."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from torchperc.loss import PerceptronLoss, perceptron_loss
from torchperc.optim import Rule

MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_DEFAULT_CRITERION = PerceptronLoss()


def is_altered(module: Any) -> bool:
    """Whether a module has hooks or a replaced forward."""
    return isinstance(module, nn.Module) and (
        "forward" in vars(module) or any(getattr(module, hooks) for hooks in MODULE_HOOKS)
    )


def as_module(criterion: Any) -> Any:
    """Return the function form of our loss as the module, whose settings can be read."""
    if criterion is None or criterion is perceptron_loss:
        return _DEFAULT_CRITERION
    if isinstance(criterion, partial) and criterion.func is perceptron_loss:
        return PerceptronLoss(**criterion.keywords)
    if isinstance(criterion, type) or not callable(criterion):
        raise TypeError(f"criterion must be a loss such as PerceptronLoss(), not {criterion!r}")
    return criterion


def is_empty(loader: DataLoader) -> bool:
    return hasattr(loader.dataset, "__len__") and len(loader) == 0


def holds_batches(items: tuple[Any, ...] | list[Any]) -> bool:
    """Tell a list of (x, t) batches from one (x, t) pair."""
    return len(items) != 2 or all(
        isinstance(one, tuple | list) and len(one) in (2, 3) and getattr(one[0], "ndim", 0)
        for one in items
    )


def check_kinds(model: Any, loader: Any, optimizer: Any) -> None:
    if not isinstance(model, nn.Module) or not isinstance(optimizer, Optimizer):
        raise TypeError(
            "fit takes a module, a loader and an optimizer, in that order, but got "
            + ", ".join(type(given).__name__ for given in (model, loader, optimizer))
        )
    if isinstance(loader, IterableDataset):
        return
    if isinstance(loader, TensorDataset):
        raise TypeError("fit takes a loader, which sets the order: pass torchperc.loader(dataset)")
    if isinstance(loader, tuple | list) and len(loader) == 2 and hasattr(loader[0], "shape"):
        raise TypeError("fit takes a loader, which sets the order: pass torchperc.loader(x, t)")
    if isinstance(loader, Iterator) or not isinstance(loader, Iterable) or hasattr(loader, "shape"):
        raise TypeError(
            "loader must give (x, t) batches on every pass, as torchperc.loader(x, t) does; "
            f"a {type(loader).__name__} cannot"
        )


def check_parameters(parameters: list[nn.Parameter], optimizer: Optimizer) -> None:
    if any(nn.parameter.is_lazy(param) for param in parameters):
        raise ValueError("the model has lazy parameters: call it on a batch first")
    own = {id(param) for param in parameters}
    trained = {id(param) for group in optimizer.param_groups for param in group["params"]}
    if not own & trained:
        raise ValueError("the optimizer holds none of this model's parameters")
    if isinstance(optimizer, Rule) and own != trained:
        raise ValueError(
            f"{type(optimizer).__name__} scores rows itself, so it needs exactly the parameters "
            "of a one-layer model; to hold one fixed, give its group lr=0"
        )


def margin_and_reduction(optimizer: Optimizer, criterion: Any) -> tuple[float | None, str]:
    """Read what counts as a mistake and how mistakes add up, from the criterion and the rule."""
    margin, reduction = None, "sum"
    if isinstance(criterion, PerceptronLoss):
        if criterion.reduction == "none" or criterion.weight is not None:
            raise ValueError(
                'fit needs a criterion with reduction "sum" or "mean", and without row weights: '
                "give those to torchperc.loader, so that they follow the rows"
            )
        margin, reduction = criterion.margin, criterion.reduction
    if not isinstance(optimizer, Rule):
        return margin, reduction
    name, (_, group) = type(optimizer).__name__, optimizer.layer()[0]
    if type(criterion) is not PerceptronLoss:
        raise ValueError(f"{name} uses no gradients, so its criterion can only be a PerceptronLoss")
    if None not in (margin, group["margin"]) and margin != group["margin"]:
        raise ValueError(f"the criterion has margin {margin}, but {name} has {group['margin']}")
    return (
        group["margin"] if margin is None else margin,
        "mean" if "mean" in (reduction, group["reduction"]) else "sum",
    )
