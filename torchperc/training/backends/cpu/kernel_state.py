"""Moves a model, its optimizer and their average into the kernel's arrays, and back."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchperc.kernels import state as layout
from torchperc.kernels.link import whole_powers
from torchperc.kernels.vector import VECTOR_BYTES, aligned_zeros
from torchperc.optim import Winnow
from torchperc.optim.rule import Group
from torchperc.training.backends.cpu.kernel_data import KernelData
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.order import Order
from torchperc.training.penalty import penalty_rows

_LINKS = {"winnow1": layout.WINNOW1, "winnow2": layout.WINNOW2, "balanced": layout.BALANCED}
# Far enough ahead to hide memory latency, near enough to stay in the first-level cache.
_PREFETCH_BYTES = 8192
_PREFETCH_ROWS = 64
# A sweep of every weight is vectorised, so it beats a list that holds more than this share.
_LISTED_SHARE = 16


class KernelState:
    """The kernel's copy of the weights, with the settings and progress of the run.

    Attributes:
        learner: The tuple that `kernels.state` describes.
        runs: An array of one RUN record, of which `run` is a view.
        live_planes: The planes that hold what has been learned.
        columns: Where the weight and the bias are in a plane.
    """

    def __init__(self, job: Job, order: Order, data: KernelData, average: Average | None) -> None:
        self._job, self._average = job, average
        self._winnow = job.optimizer if isinstance(job.optimizer, Winnow) else None
        weight = job.parameters[0].detach().numpy()
        (outputs, features), lanes = weight.shape, VECTOR_BYTES // weight.itemsize
        padded = -(-features // lanes) * lanes
        self.columns = (slice(features), padded)
        self.live_planes = [layout.WEIGHT, *[layout.EXPONENT, layout.START] * bool(self._winnow)]

        self.runs = np.zeros(1, layout.RUN)
        self.run = self.runs[0]
        self._set_rule(order)
        self.run["rows_ahead"] = min(
            _PREFETCH_BYTES // (data.row_values * weight.itemsize) + 1, _PREFETCH_ROWS
        )

        # Planes that a run does not use are never touched, and so take no memory.
        self._planes = aligned_zeros((layout.PLANES, outputs, padded + lanes), weight.dtype)
        self._lag = aligned_zeros((outputs, padded + lanes), np.dtype(np.float64))
        self.weights = self._planes[layout.WEIGHT]
        self.anchor = self._planes[layout.ANCHOR]
        listed = 0 if isinstance(data.arrays[0], np.ndarray) else features // _LISTED_SHARE
        alpha = self._winnow and float(self._winnow.param_groups[0]["alpha"])
        self.learner = (
            self._planes,
            self._lag,
            np.zeros((3, outputs), weight.dtype),
            np.empty((listed, 2), np.int64),
            whole_powers(alpha) if alpha else np.empty(0),
            np.empty(0, bool),
        )

    def _set_rule(self, order: Order) -> None:
        job, run, options = self._job, self.run, self._job.options
        if self._winnow:
            group = self._winnow.param_groups[0]
            run["link"], run["log2_alpha"] = _LINKS[group["variant"]], math.log2(group["alpha"])
        run["margin"], run["ties_fire"] = job.margin or 0, job.margin is None
        run["mean"], run["averaging"] = job.reduction == "mean", options.averaging
        run["batch_size"] = order.batch_size
        # A batch of one row is a step on every mistake.
        per_step = options.mistakes_per_step or order.batch_size == 1
        run["mistakes_per_step"] = min(per_step, order.length)
        if options.penalised:
            run["l1"], run["l2"] = options.l1, options.l2
            run["penalty_rows"] = penalty_rows(job, order.batch_size)
        run["seed"] = order.seed
        run["watch_cycles"] = order.fixed and not options.penalised and options.scheduler is None

    def _places(self) -> list[tuple[Tensor, tuple[slice, slice | int], Group | None]]:
        """Return each parameter, its place in a plane, and its group if it learns."""
        winnow = self._winnow
        learning = {
            param: group
            for group in self._job.optimizer.param_groups
            for param in group["params"]
            if param.requires_grad and group["lr"] and (not winnow or winnow.learns(param, group))
        }
        return [
            (param, (slice(None), columns), learning.get(param))
            for param, columns in zip(self._job.parameters, self.columns, strict=False)
        ]

    def load(self) -> None:
        """Copy from the model, the optimizer and the average."""
        for index, (param, place, group) in enumerate(self._places()):
            self.weights[place] = param.detach().numpy()
            self.run[("rate", "bias_rate")[index]] = float(group["lr"]) if group else 0
            if group and self._winnow:
                exponent, start = self._winnow.exponents(param, group)
                self._planes[layout.EXPONENT][place] = exponent.numpy()
                self._planes[layout.START][place] = start.numpy()
            if self._average and self._average.count:
                self._lag[place] = self._average.lag[index].numpy()
        if self._average:
            self.run["clock"] = self._average.count - self.run["position"]

    def drop_anchor(self) -> None:
        """Watch for the present state to come back."""
        if self.run["watch_cycles"]:
            self.anchor[:] = self._planes[layout.EXPONENT if self._winnow else layout.WEIGHT]

    @torch.no_grad()
    def store(self, position: int) -> None:
        """Copy to the model, the optimizer and the average, as of a position in the epoch."""
        for index, (param, place, group) in enumerate(self._places()):
            if self._average:
                self._average.lag[index].numpy()[...] = self._lag[place]
            if group and self._winnow:
                # Linked by torch, so that equal exponents give equal weights on both backends.
                exponent, start = self._winnow.exponents(param, group)
                exponent.copy_(torch.from_numpy(self._planes[layout.EXPONENT][place]))
                param.copy_(self._winnow.link(exponent, start, group, param.dtype))
            elif group:
                param.copy_(torch.from_numpy(self.weights[place]))
        if self._average:
            self._average.count = int(self.run["clock"]) + position

    def blank_copy(self) -> tuple[Any, np.ndarray]:
        """Return a `learner` and `runs` with these weights and this rule, but no progress."""
        planes, runs = aligned_zeros(self._planes.shape, self._planes.dtype), self.runs.copy()
        for plane in self.live_planes:
            planes[plane] = self._planes[plane]
        runs[layout.PROGRESS] = 0
        _, lag, scratch, touched, powers, missed = self.learner
        return (planes, lag, np.zeros_like(scratch), touched[:0], powers, missed), runs

    def add_gathered(self, change: np.ndarray, mistakes: int, rows: int) -> None:
        """Move on within a batch, as if the kernel had gathered this from its next rows."""
        run, (planes, _, scratch, touched, _, _) = self.run, self.learner
        with np.errstate(over="ignore"):  # `is_finite` finds it after the step
            planes[layout.CHANGE] += change
        scratch[layout.DIRTY, change.any(1)] = 1
        if not run["pending"]:
            run["pending_since"] = run["position"]
        run["pending"] += mistakes
        run["touched"] = len(touched) + 1
        self.move_on(rows, mistakes)

    def move_on(self, rows: int, mistakes: int) -> None:
        """Count rows of the present epoch that were learned outside the kernel's own run."""
        run = self.run
        run["epoch_mistakes"] = mistakes + (run["epoch_mistakes"] if run["position"] else 0)
        run["mistakes"] += mistakes
        run["position"] += rows

    def is_finite(self) -> bool:
        return not self.run["overflowed"] and bool(np.isfinite(self.weights).all())
