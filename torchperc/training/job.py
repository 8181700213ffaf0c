"""The checked arguments of one call of `fit`."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from torchperc import sampling, sparse
from torchperc.arrays import as_rows, cast
from torchperc.checks import require_features
from torchperc.model import Perceptron
from torchperc.optim import Winnow
from torchperc.streams import StreamLoader
from torchperc.targets import align
from torchperc.training.arguments import (
    as_module,
    check_kinds,
    check_parameters,
    holds_batches,
    is_altered,
    is_empty,
    margin_and_reduction,
)
from torchperc.training.class_weights import class_weights, row_weights
from torchperc.training.data import Batch, Examples, rows_in_memory
from torchperc.training.options import Options
from torchperc.training.order import Order, known_order
from torchperc.training.team import ALONE, Team


class Job:
    """Everything that a backend or an observer may need to know about a run.

    Attributes:
        loader_order: The order of this process's loader, if it is known.
        order: The order of the whole run, which is not known if each rank has its own loader.
        earlier_mistakes: Those made before the checkpoint that the run resumes from.
    """

    earlier_mistakes = 0
    _may_be_empty = False

    def __init__(
        self,
        model: nn.Module,
        loader: Iterable[Any],
        optimizer: Optimizer,
        options: Options,
        team: Team = ALONE,
    ) -> None:
        check_kinds(model, loader, optimizer)
        self.model, self.optimizer, self.options = model, optimizer, options
        self.epochs, self.team = options.epochs, team
        named = dict(model.named_parameters())
        self.parameters = list(named.values())
        check_parameters(self.parameters, optimizer)
        self.weights = [param for name, param in named.items() if not name.endswith("bias")]
        self.dtype, self.device = self.parameters[0].dtype, self.parameters[0].device
        # A linear model scores with its own weight and bias; a bare layer surely does no more.
        one_layer = list(named) in (["weight"], ["weight", "bias"])
        self.linear = one_layer and type(model).forward in (Perceptron.forward, nn.Linear.forward)
        self.bare_layer = self.linear and not is_altered(model)
        self._takes_indices = not self.linear and any(
            isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules()
        )

        self.criterion = as_module(options.criterion)
        self.margin, self.reduction = margin_and_reduction(optimizer, self.criterion)
        if options.scheduler is not None and options.scheduler.optimizer is not optimizer:
            raise ValueError("the scheduler belongs to another optimizer")

        loader = self._with_streams_wrapped(loader)
        self.loader_order = known_order(loader, steps_by_batch=options.mistakes_per_step is None)
        sees_all = team.size == 1 or isinstance(loader, sampling.Loader)
        self.order = self.loader_order if sees_all else None
        rows = rows_in_memory(loader, self.dtype, self.device)
        self._class_weights = None
        if options.class_weight is not None:
            labels = rows.t if rows and sees_all else None
            if isinstance(loader, sampling.Loader):
                labels = loader.batch_sampler.t
            self._class_weights = class_weights(options.class_weight, labels)
        self.training = self._examples(loader, rows, "loader")
        self.validation = None
        if (given := options.validation) is not None:
            given = given.tensors if isinstance(given, TensorDataset) else given
            if isinstance(given, tuple | list) and len(given) == 3 and hasattr(given[0], "shape"):
                raise TypeError("to weight validation rows, pass torchperc.loader(x, t, weight=w)")
            if isinstance(given, tuple | list) and not holds_batches(given):
                given = sampling.loader(given[0], given[1], "N", "ordered")
            if (
                not isinstance(given, Iterable)
                or isinstance(given, Iterator | str)
                or hasattr(given, "shape")
            ):
                raise TypeError(
                    f"validation must be (x, t) or a loader, not a {type(given).__name__}"
                )
            given = self._with_streams_wrapped(given)
            rows = rows_in_memory(given, self.dtype, self.device)
            self.validation = self._examples(given, rows, "validation")

    def _with_streams_wrapped(self, loader: Iterable[Any]) -> Iterable[Any]:
        if isinstance(loader, IterableDataset):
            return StreamLoader(loader, 1, "ordered", 0)
        stock = type(loader) is DataLoader and isinstance(loader.dataset, IterableDataset)
        if stock and self.linear and getattr(loader, "batch_size", 0) is None:
            return StreamLoader(loader, None, "ordered", 0)
        return loader

    def part(self, training: Examples, order: Order | None) -> "Job":
        """Return this job on some of its rows, for a backend that another one drives."""
        part = copy.copy(self)
        part.training, part.order, part.validation = training, order, None
        part.team, part._may_be_empty = ALONE, self._may_be_empty or self.team.size > 1
        part.options = replace(self.options, curves=False)
        return part

    def require_rows(self, rows: int, epoch: int) -> None:
        """Refuse an epoch without rows, unless it is only one rank's share that is empty."""
        if not rows and not self._may_be_empty:
            raise ValueError(
                f"the loader gave no rows in epoch {epoch}; "
                "a stream must start again each time that it is iterated"
            )

    def _examples(self, loader: Iterable[Any], rows: Batch | None, name: str) -> Examples:
        if type(loader) is DataLoader and loader.batch_size and is_empty(loader):
            if self.team.size > 1:  # the other ranks may have rows
                return Examples(loader, None)
            raise ValueError(f"{name} gives no batches: its dataset is empty or under one batch")
        if rows is None:
            return Examples(loader, None)
        if (device := rows.x.device) != self.device:
            raise ValueError(f"the model is on device {self.device}, but {name} is on {device}")
        return Examples(loader, self.ready(rows))

    def ready(self, rows: Batch) -> Batch:
        """Return rows on the model's device and weighted, and for a linear one as kernels want."""
        if rows.x.device != self.device:
            rows = Batch(*(part.to(self.device) for part in rows if part is not None))
        x = rows.x
        if self.linear:
            outputs, features = self.model.weight.shape  # type: ignore[misc]
            if x.ndim != 2:
                raise ValueError(f"x must have shape (rows, {features}), not {tuple(x.shape)}")
            require_features(x, features)
            align(torch.empty(x.shape[0], outputs, device="meta"), rows.t)
            x = self._kernel_ready(_converted(as_rows(x), self.dtype))
        return self._weighted(rows._replace(x=x))

    def _kernel_ready(self, x: torch.Tensor) -> torch.Tensor:
        if not sparse.is_sparse(x):
            return x.contiguous()
        # Winnow 1 looks at the sign of each feature, so repeated entries must be one.
        variant = isinstance(self.optimizer, Winnow) and self.optimizer.param_groups[0]["variant"]
        return sparse.summed(x) if variant == "winnow1" else x

    def _weighted(self, batch: Batch) -> Batch:
        weight = None if batch.weight is None else batch.weight.to(self.dtype).contiguous()
        if self._class_weights is not None:
            by_class = row_weights(self._class_weights, batch.t, self.dtype)
            weight = by_class if weight is None else by_class * weight
        return Batch(batch.x, batch.t, weight)

    def as_input(self, x: torch.Tensor) -> torch.Tensor:
        """Return x in the type that the model takes."""
        return x if self._takes_indices and not x.is_floating_point() else cast(x, self.dtype)

    def prepared(self, batch: Any, loader: Iterable[Any]) -> Batch:
        """Return one of the loader's batches on the model's device, with its rows' weights."""
        sizes = (2, 3) if isinstance(loader, sampling.Loader | StreamLoader) else (2,)
        if not isinstance(batch, tuple | list) or len(batch) not in sizes:
            raise ValueError("each batch must be a pair (x, t) of rows and their targets")
        x, *rest = (torch.as_tensor(part, device=self.device) for part in batch)
        return self._weighted(Batch(self.as_input(x), *rest))

    def settings(self, backend: str) -> dict[str, str | float]:
        """Return the hyperparameters. Every run has the same keys, so that sweeps line up."""
        group, order, options = self.optimizer.param_groups[0], self.order, self.options
        loader, order_name, seed = self.training.loader, "custom", 0
        if order:
            order_name, seed = order.name, order.seed
        elif isinstance(loader, StreamLoader):
            order_name, seed = loader.order, loader.seed
        return {
            "model": type(self.model).__name__,
            "optimizer": type(self.optimizer).__name__,
            "variant": str(group.get("variant", "none")),
            "alpha": float(group.get("alpha", 0)) if "variant" in group else 0.0,
            "lr": float(group.get("initial_lr", group.get("lr", 0))),
            "momentum": float(group.get("momentum", 0)),
            "margin": "none" if self.margin is None else f"{self.margin:g}",
            "reduction": self.reduction,
            "order": order_name,
            "batch_size": getattr(loader, "batch_size", None) or 0,
            "mistakes_per_step": options.mistakes_per_step or 0,
            "seed": seed,
            "epochs": options.epochs,
            "keep": options.keep,
            "l1": options.l1,
            "l2": options.l2,
            "dtype": str(self.dtype).removeprefix("torch."),
            "backend": backend,
        }


def _converted(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if (x.dtype, dtype) == (torch.uint8, torch.float32) and x.is_cpu and not sparse.is_sparse(x):
        return torch.from_numpy(x.numpy().astype("float32"))  # torch does not vectorise this
    return cast(x, dtype)
