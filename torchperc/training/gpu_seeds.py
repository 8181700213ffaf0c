"""One job under many seeds of its loader, with a program for each in the same launches."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from torchperc.kernels.gpu.order import orders_for
from torchperc.kernels.order import SHUFFLE
from torchperc.training.fitness import evaluating, mistaken_rows
from torchperc.training.gpu_points import measure_points
from torchperc.training.gpu_runs import GpuRuns
from torchperc.training.history import Curves, History, Status
from torchperc.training.job import Job
from torchperc.training.recorder import Recorder
from torchperc.training.torch_step import require_sound_rows


class SeedRuns:
    """What `fit` does under its default `keep` and `stop`, for a loader in a random order."""

    def __init__(self, job: Job, seeds: np.ndarray) -> None:
        assert job.order
        assert job.training.rows
        require_sound_rows(job)
        self._job, self._order, self._rows, self._seeds = job, job.order, job.training.rows, seeds
        self._runs, self._recorder = GpuRuns(job, len(seeds)), Recorder(job)
        self._owners: list[np.ndarray] = []  # the run of each recorded point
        self._converged, self._unsettled = np.zeros((2, len(seeds)), bool)
        # Rounding moves the criterion by at most this much for each unit of the weights' norm.
        x, _, weight = self._rows
        lengths = (x.norm(dim=1) + 1) * (1 if weight is None else weight)
        terms = 4 * len(job.parameters[0]) * (x.shape[1] + 2)
        self._slack = terms * torch.finfo(x.dtype).eps * lengths.sum().item()

    def train(self) -> Iterator[float]:
        """Run every seed to its end, yielding the share of the work done after each round."""
        runs, counters, budget = self._runs, self._runs.counters, self._job.epochs
        runs.load()
        runs.drop_anchor()
        orders = None
        while (live := ~(self._converged | self._unsettled) & (counters["epochs"] < budget)).any():
            runs.begin_round(np.where(live, budget, 0))
            if orders is None or not self._order.fixed:
                orders = self._draw()
            while not runs.launch(orders, pause_when_clean=True):
                pass
            self._unsettled |= counters["overflowed"] > 0
            self._end_round(live & ~self._unsettled, orders)
            yield np.where(live, counters["epochs"] / budget, 1).mean()

    def histories(self) -> list[History | None]:
        """Return each seed's history, or None if it overflowed or needs a rounding corrected."""
        return [
            None if self._unsettled[run] else self._history(run, curves)
            for run, curves in enumerate(self._curves())
        ]

    def _draw(self) -> Tensor:
        kind, epochs = self._order.kind, self._runs.coming_epochs()
        if self._order.fixed:  # shuffled once
            kind, epochs = SHUFFLE, epochs[:, :1]
        return orders_for(kind, self._seeds, epochs, self._order.length, self._job.device)

    def _end_round(self, live: np.ndarray, orders: Tensor) -> None:
        if not live.any():
            return
        done, epochs = self._runs.coming_epochs() + 1, self._runs.counters["epochs"][:, None]
        marked = (done < epochs) & np.isin(done, self._recorder.marks)
        chosen = live[:, None] & (marked | (done == epochs))
        points = measure_points(self._job, self._runs, chosen)
        self._recorder.add(**points)
        owners, slots = chosen.nonzero()
        self._owners.append(owners)

        clean = points["epoch_mistakes"] == 0
        may_fit = points["criterion"] <= self._slack * np.linalg.norm(
            points["weights"], axis=(1, 2)
        )
        for point in np.flatnonzero(clean | (may_fit & (points["epoch"] == self._job.epochs))):
            run = owners[point]
            wrong = self._ask_model(run)
            self._converged[run] = not wrong.any()
            if clean[point] and not self._converged[run]:
                wrong[orders[run, slots[point] % orders.shape[1]]] = False
                self._unsettled[run] = not wrong.any()  # the clean epoch passed them all

    def _ask_model(self, run: int) -> Tensor:
        self._runs.store(run)
        with evaluating(self._job.model):
            return mistaken_rows(self._job, self._rows, self._job.model(self._rows.x))

    def _curves(self) -> list[Curves]:
        """Return each run's points: those at the marks, and its last."""
        if not self._owners:
            return [{} for _ in self._seeds]
        curves, owners = self._recorder.curves(), np.concatenate(self._owners)
        last = curves["epoch"] == self._runs.counters["epochs"][owners]
        kept = np.flatnonzero(last | np.isin(curves["epoch"], self._recorder.marks))
        kept = kept[owners[kept].argsort(kind="stable")]
        by_run = np.split(kept, owners[kept].searchsorted(np.arange(1, len(self._seeds))))
        return [{tag: values[points] for tag, values in curves.items()} for points in by_run]

    def _history(self, run: int, curves: Curves) -> History:
        counters = self._runs.counters[run]
        epochs, mistakes = int(counters["epochs"]), int(counters["mistakes"])
        unfitted: Status = "cycling" if counters["repeated"] else "budget"
        status: Status = "converged" if self._converged[run] else unfitted
        examples = epochs * self._order.length
        return History(status, epochs, mistakes, examples, "fused", "last", curves)
