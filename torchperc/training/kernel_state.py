"""Moves a model and its optimizer into the kernel's arrays, and back."""

import numpy as np
import torch
from torch import Tensor

from torchperc.kernels import state as layout
from torchperc.kernels.link import whole_powers
from torchperc.optim import Winnow
from torchperc.optim.rule import Group
from torchperc.training.job import Job
from torchperc.training.order import Order

_LINKS = {"winnow1": layout.WINNOW1, "winnow2": layout.WINNOW2, "balanced": layout.BALANCED}
# Far enough ahead to hide memory latency, near enough to stay in the first-level cache.
_PREFETCH_BYTES = 8192
_PREFETCH_ROWS = 64


class KernelState:
    """The kernel's copy of the weights, with the settings and progress of the run."""

    def __init__(self, job: Job, order: Order) -> None:
        self._winnow = job.optimizer if isinstance(job.optimizer, Winnow) else None
        weight = job.parameters[0].detach().numpy()
        self.values, self._columns = layout.new_state(weight.shape[1], weight.dtype)
        features, bias_column = weight.shape[1], self._columns[-1]
        places = (slice(features), slice(bias_column, bias_column + 1))
        self._places: list[tuple[Tensor, slice]] = list(zip(job.parameters, places, strict=False))
        self._learning: list[tuple[Tensor, slice, Group]] = [
            (param, place, group)
            for param, place in self._places
            for group in job.optimizer.param_groups
            if any(param is member for member in group["params"])
            and param.requires_grad
            and group["lr"]
            and (not self._winnow or self._winnow.learns(param, group))
        ]

        # The kernel takes the array; `run` is a view of its one record.
        self.runs = np.zeros(1, layout.RUN)
        self.run = run = self.runs[0]
        self.powers = np.empty(0)
        if self._winnow:
            group = self._winnow.param_groups[0]
            run["link"], run["alpha"] = _LINKS[group["variant"]], group["alpha"]
            self.powers = whole_powers(float(group["alpha"]))
        run["margin"], run["ties_fire"] = job.margin or 0, job.margin is None
        run["mean"] = job.reduction == "mean"
        run["batch_size"] = min(order.batch_size, order.length)
        # A batch of one row is a step on every mistake.
        run["mistakes_per_step"] = min(job.mistakes_per_step or order.batch_size == 1, order.length)
        run["order_kind"], run["seed"] = order.kind, order.seed
        run["first_epoch"], run["watch_cycles"] = order.first_epoch, order.fixed
        run["rows_ahead"] = min(_PREFETCH_BYTES // weight.nbytes + 1, _PREFETCH_ROWS)

        self.load()
        self.values[layout.ANCHOR] = self.values[layout.EXPONENT if self._winnow else layout.WEIGHT]

    def load(self) -> None:
        """Copy from the model and optimizer."""
        for param, place in self._places:
            self.values[layout.WEIGHT, place] = param.detach().numpy().reshape(-1)
        for param, place, group in self._learning:
            self.values[layout.RATE, place] = float(group["lr"])
            if self._winnow:
                exponent, start = self._winnow.exponents(param, group)
                self.values[layout.EXPONENT, place] = exponent.numpy().reshape(-1)
                self.values[layout.START, place] = start.numpy().reshape(-1)

    def store(self) -> None:
        """Copy to the model and optimizer."""
        for param, place, group in self._learning:
            if self._winnow:
                # Linked by torch, so that equal exponents give equal weights on both backends.
                exponent, start = self._winnow.exponents(param, group)
                exponent.copy_(torch.from_numpy(self.values[layout.EXPONENT, place]))
                param.copy_(self._winnow.link(exponent, start, group, param.dtype))
            else:
                param.copy_(torch.from_numpy(self.values[layout.WEIGHT, place]))

    def parameters(self) -> np.ndarray:
        """Return the weights, followed by the bias."""
        return self.values[layout.WEIGHT, self._columns]

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values[layout.WEIGHT]).all())
