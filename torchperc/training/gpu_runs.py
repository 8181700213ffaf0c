"""Runs of one job as the Triton kernel holds them: copied in, launched, and copied back."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchperc.kernels import state
from torchperc.kernels.gpu import layout
from torchperc.kernels.gpu.epochs import train
from torchperc.kernels.link import whole_powers
from torchperc.optim import Winnow
from torchperc.optim.rule import Group
from torchperc.targets import class_indices, positives
from torchperc.training.job import Job
from torchperc.training.keeping import Average

_LINKS = {None: state.ADDITIVE, "winnow1": state.WINNOW1, "winnow2": state.WINNOW2}
# Python sees Ctrl-C only between launches, so in each a run does about this many multiplications.
_LAUNCH_VALUES = 2**28
_LEAST_ROW_COST = 1024  # a short row still waits for memory
_ROUND_VALUES = 2**26  # bounds the orders and weights of a round, if it has more than one epoch
_ROUND_EPOCHS = 1024


class GpuRuns:
    """Runs that start alike and differ only in their orders.

    Attributes:
        counters: The host's copy of the kernel's counters, a record for each run.
        round_epochs: The most epochs in a round, which is the work that one set of orders covers.
    """

    def __init__(self, job: Job, count: int, average: Average | None = None) -> None:
        assert job.order
        assert job.training.rows
        self._job, self._average, self._rows = job, average, job.order.length
        self._winnow = job.optimizer if isinstance(job.optimizer, Winnow) else None
        self._z = layout.EXPONENT if self._winnow else layout.WEIGHT
        (x, t, row_weights), options = job.training.rows, job.options
        self._outputs, self._features = outputs, features = job.parameters[0].shape
        height, self._width = layout.tile(outputs, features)

        self.counters = np.zeros(count, [(name, np.int64) for name in layout.COUNTERS])
        plane = (height, self._width + layout.TAIL)
        self._planes = x.new_zeros(count, layout.PLANES, *plane)
        self._lag = x.new_zeros(count, *plane, dtype=torch.float64)
        self.anchor = self._planes[:, layout.ANCHOR]
        self.watches_cycles = job.order.fixed and options.scheduler is None

        batch_size = min(options.mistakes_per_step or job.order.batch_size, self._rows)
        budget = _LAUNCH_VALUES // max(height * self._width, _LEAST_ROW_COST)
        budget = -(-budget // batch_size) * batch_size
        fitting = _ROUND_VALUES // (count * (self._rows + math.prod(plane)))
        self.round_epochs = max(min(budget // self._rows, fitting, _ROUND_EPOCHS, job.epochs), 1)
        self._trail = x.new_zeros(count, self.round_epochs, *plane)
        self._tally = x.new_zeros(count, self.round_epochs, 2, dtype=torch.int64)

        t = t.reshape(len(t), -1)
        argmax, group = t.shape[1] != outputs, job.optimizer.param_groups[0]
        targets = class_indices(t, outputs) if argmax else positives(t)
        self._alpha = float(group["alpha"]) if self._winnow else 2.0
        self._arguments: dict[str, Any] = {
            "x": x,
            "targets": targets.int().contiguous(),
            "row_weights": row_weights,
            "planes": self._planes,
            "lag": self._lag,
            "trail": self._trail,
            "tally": self._tally,
            "powers": self._lag.new_tensor(whole_powers(self._alpha)),
            "outputs": outputs,
            "features": features,
            "rows": self._rows,
            "batch_size": batch_size,
            "row_budget": budget,
            "room": self.round_epochs,
            "HEIGHT": height,
            "WIDTH": self._width,
            "LINK": _LINKS.get(group["variant"] if self._winnow else None, state.BALANCED),
            "ARGMAX": argmax,
            "MARGIN": job.margin is not None,
            "MEAN": job.reduction == "mean",
            "BY_MISTAKES": options.mistakes_per_step is not None,
            "AVERAGING": average is not None,
            "WATCH_CYCLES": self.watches_cycles,
            **layout.launch_options(height, self._width),
        }

    def _parts(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """View the weight and the bias in planes."""
        return planes[..., : self._outputs, : self._features], planes[
            ..., : self._outputs, self._width
        ]

    def _group(self, param: Tensor) -> Group | None:
        """Return the parameter's group, if it learns."""
        for group in self._job.optimizer.param_groups:
            if (
                any(param is held for held in group["params"])
                and param.requires_grad
                and group["lr"]
            ):
                return group if not self._winnow or self._winnow.learns(param, group) else None
        return None

    def _examples(self) -> np.ndarray:
        return self.counters["epochs"] * self._rows + self.counters["position"]

    @torch.no_grad()
    def load(self) -> None:
        """Copy from the model, the optimizer and the average to every run."""
        rates = [0.0, 0.0]
        for index, param in enumerate(self._job.parameters):
            planes = self._parts(self._planes)[index]
            planes[:, layout.WEIGHT] = param
            if group := self._group(param):
                rates[index] = float(group["lr"])
                if self._winnow:
                    exponents = self._winnow.exponents(param, group)
                    planes[:, layout.EXPONENT], planes[:, layout.START] = exponents
            if self._average:
                self._parts(self._lag)[index][:] = self._average.lag[index]
                self.counters["clock"] = self._average.count - self._examples()
        settings = [*rates, self._job.margin or 0.0, math.log2(self._alpha)]
        self._arguments["settings"] = self._lag.new_tensor(settings)

    def drop_anchor(self) -> None:
        """Watch for the present state to come back."""
        self.anchor[:] = self._planes[:, self._z]

    @torch.no_grad()
    def store(self, run: int) -> None:
        """Copy one run to the model, the optimizer and the average."""
        for index, param in enumerate(self._job.parameters):
            z, group = self._parts(self._planes[run, self._z])[index], self._group(param)
            if group and self._winnow:
                # Linked by torch, so that equal exponents give equal weights on every backend.
                exponent, start = self._winnow.exponents(param, group)
                param.copy_(self._winnow.link(exponent.copy_(z), start, group, param.dtype))
            elif group:
                param.copy_(z)
            if self._average:
                self._average.lag[index].copy_(self._parts(self._lag[run])[index])
                self._average.count = int(self.counters["clock"][run] + self._examples()[run])

    def begin_round(self, until: Any) -> None:
        """Send each run towards an epoch, as far as a round goes."""
        self.counters["first"] = first = self.counters["epochs"]
        self.counters["until"] = np.minimum(until, first + self.round_epochs)

    def coming_epochs(self) -> np.ndarray:
        """Return the (runs, round_epochs) epochs whose orders the round takes, from 0."""
        return self.counters["first"][:, None] + np.arange(self.round_epochs)

    def launch(self, orders: Tensor, *, pause_when_clean: bool) -> bool:
        """Do a bounded stretch of the round, and say whether that has ended it.

        `orders` has a row for each of `coming_epochs`, or one a run for all of them.
        """
        table = self.counters.view(np.int64)
        counters = torch.tensor(table, device=orders.device)
        try:
            with torch.cuda.device_of(orders):
                train[(len(self.counters),)](
                    **self._arguments,
                    orders=orders,
                    counters=counters,
                    pause_when_clean=int(pause_when_clean),
                    same_order=int(orders.shape[1] == 1),
                )
            counters = counters.cpu()
        finally:  # Ctrl-C surfaces as the wait ends, when the weights have already moved
            table[:] = counters.cpu().numpy()
        return bool((self.counters["epochs"] >= self.counters["until"]).all())

    def trail(self, chosen: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Return the weights, bias last, and the tallies after a mask of `coming_epochs`."""
        where = tuple(torch.from_numpy(np.stack(chosen.nonzero())).to(self._trail.device))
        weight, bias = self._parts(self._trail[where])
        return torch.cat([weight, bias[..., None]], 2), self._tally[where].cpu().numpy()
