"""The fused backend on a GPU: many epochs in each launch of a Triton kernel."""

import numpy as np
import torch
from torch import Tensor

from torchperc.checks import overflow_error
from torchperc.kernels.gpu.order import orders_for
from torchperc.kernels.order import FIXED
from torchperc.training.allow_list import has_scheduler
from torchperc.training.backend import Backend, Progress
from torchperc.training.gpu_points import measure_points
from torchperc.training.gpu_runs import GpuRuns
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.recorder import Recorder
from torchperc.training.torch_step import require_sound_rows, take_empty_step

_PROGRESS = ("epochs", "position", "mistakes", "epoch_mistakes", "repeated")


class GpuBackend(Backend):
    name = "fused"

    def __init__(self, job: Job, average: Average | None, recorder: Recorder) -> None:
        super().__init__(job, average)
        assert job.order
        require_sound_rows(job)
        self._order, self._recorder = job.order, recorder
        self._indices = job.order.new_buffer()
        self._runs = GpuRuns(job, 1, average)
        self._run = self._runs.counters[0]
        self._orders: Tensor | None = None

    def start(self, progress: Progress, anchor: list[Tensor] | None) -> None:
        if has_scheduler(self._job.optimizer):
            take_empty_step(self._job)
        for name in _PROGRESS:
            self._run[name] = getattr(progress, name)
        self._runs.load()
        if anchor and anchor[0].shape == self._runs.anchor.shape[1:]:  # the CPU pads differently
            self._runs.anchor[:] = anchor[0]
        else:
            self._runs.drop_anchor()
        self._first_epoch = self._order.next_epoch() - progress.epochs
        self._passes = progress.epochs  # begun, as far as the loader knows
        if progress.position:
            self._begin_round(progress.epochs + 1)

    def _begin_round(self, until: int) -> None:
        order, runs, device = self._order, self._runs, self._job.device
        runs.begin_round(self._run["epochs"] + 1 if order.one_epoch_at_a_time else until)
        if order.kind != FIXED:
            # A lone run reads no further than its round goes.
            epochs = runs.coming_epochs()[:, : self._run["until"] - self._run["first"]]
            seeds = np.array([order.seed])
            self._orders = orders_for(
                order.kind, seeds, self._first_epoch + epochs, order.length, device
            )
        elif self._orders is None or not order.fixed:
            order.prepare(self._indices)
            self._orders = torch.tensor(self._indices, device=device).view(1, 1, -1)

    def advance(self, until: int, *, pause_when_clean: bool) -> bool:
        runs, run = self._runs, self._run
        if not run["position"]:
            self._begin_round(until)
        assert self._orders is not None
        try:
            ended = runs.launch(self._orders, pause_when_clean=pause_when_clean)
        finally:
            passes = int(run["epochs"] + (run["position"] > 0))
            self._order.passed(passes - self._passes)
            self._passes = passes
        if run["overflowed"]:
            raise overflow_error(self._job.dtype)
        done = runs.coming_epochs() + 1
        if (chosen := (done < run["epochs"]) & np.isin(done, self._recorder.marks)).any():
            self._recorder.add(**measure_points(self._job, runs, chosen))
        return ended

    def progress(self) -> Progress:
        epochs, position, mistakes, epoch_mistakes, repeated = (
            int(self._run[name]) for name in _PROGRESS
        )
        examples = epochs * self._order.length + position
        return Progress(epochs, position, examples, mistakes, epoch_mistakes, bool(repeated))

    def anchor(self) -> list[Tensor]:
        return [self._runs.anchor[0].clone()] if self._runs.watches_cycles else []

    def reload(self, mistakes: int = 0) -> None:
        self._runs.load()
        for name in ("mistakes", "epoch_mistakes"):
            self._run[name] += mistakes

    def publish(self) -> None:
        if not self._run["overflowed"]:
            self._runs.store(0)
