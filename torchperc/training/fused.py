"""The fused backend: many epochs in each call of a compiled kernel."""

import numpy as np
import torch

from torchperc.kernels import epochs as kernels
from torchperc.optim import Rule
from torchperc.training.allow_list import has_scheduler
from torchperc.training.backend import Backend, Progress, torch_step
from torchperc.training.job import Job
from torchperc.training.kernel_state import KernelState
from torchperc.training.recorder import Recorder
from torchperc.training.snapshots import Arrays, Snapshots

# Python sees Ctrl-C only between calls, so each reads at most this many values.
_CALL_VALUES = 2**25
_PROBE_ROWS = 64


class FusedBackend(Backend):
    name = "fused"

    def __init__(self, job: Job, recorder: Recorder, marks: np.ndarray) -> None:
        assert job.order
        assert job.training.rows
        self._job, self._recorder, self._marks = job, recorder, marks
        self._order, self._rows = job.order, job.training.rows
        self._arrays = Arrays(self._rows)
        self._indices = job.order.new_buffer()
        self._state = KernelState(job, job.order)
        self._snapshots = Snapshots(job, recorder, self._arrays, len(marks))
        if has_scheduler(job.optimizer):
            self._take_empty_step()

    def _take_empty_step(self) -> None:
        """A scheduler warns unless it has seen `step` called."""
        optimizer = self._job.optimizer
        if isinstance(optimizer, Rule):
            optimizer.step(x=self._rows[0][:0], t=self._rows[1][:0])
        else:
            optimizer.zero_grad()
            optimizer.step()

    def advance(self, *, pause_when_clean: bool) -> Progress:
        order, state, run = self._order, self._state, self._state.run
        x, snapshots = self._arrays.x, self._snapshots
        order.prepare(self._indices)
        last_epoch = self._job.epochs
        if order.epochs_at_once:
            last_epoch = int(run["epochs"]) + order.epochs_at_once
        started = int(run["epochs"])
        while True:
            if snapshots.due(int(run["snapshots"])):
                self.flush()
            try:
                kernels.train(
                    x,
                    self._arrays.signs,
                    self._indices,
                    state.values,
                    state.runs,
                    state.powers,
                    self._marks,
                    snapshots.panels,
                    snapshots.counts,
                    last_epoch,
                    _CALL_VALUES // (x.shape[1] + 64) + 1,
                    pause_when_clean,
                )
            finally:  # Ctrl-C surfaces as the call returns
                epochs, position = int(run["epochs"]), int(run["position"])
                order.passed(epochs + (position > 0) - started)
                started = epochs + (position > 0)
            if not state.is_finite():
                self._arrays.blame()
            self._recorder.advanced(epochs + position / order.length, int(run["mistakes"]))
            if position == 0:
                return self._progress()
            last_epoch = epochs + 1  # finish this epoch, then let the driver look

    def _progress(self) -> Progress:
        run = self._state.run
        epochs = int(run["epochs"])
        return Progress(
            epochs,
            epochs * self._order.length,
            int(run["mistakes"]),
            int(run["epoch_mistakes"]),
            bool(run["repeated"]),
        )

    def correct(self) -> Progress:
        mistakes = int(torch_step(self._job, *self._rows))
        self._state.load()
        self._state.run["mistakes"] += mistakes
        self._state.run["epoch_mistakes"] = mistakes
        return self._progress()

    def defer_point(self, *, final: bool) -> bool:
        if final and not self._surely_misses_a_row():
            return False
        kernels.snapshot(
            self._state.values, self._state.runs, self._snapshots.panels, self._snapshots.counts
        )
        return True

    def _surely_misses_a_row(self) -> bool:
        """Whether some row is wrong by more than any rounding, which spares asking the model."""
        stride = len(self._arrays.x) // _PROBE_ROWS + 1
        x, signs = self._arrays.x[::stride], self._arrays.signs[::stride]
        parameters = self._state.parameters()
        weight, bias = parameters[:-1], parameters[-1]
        with np.errstate(all="ignore"):
            size = np.einsum("ij,j", abs(x), abs(weight)) + abs(bias)
            slack = size * 2 * len(parameters) * np.finfo(x.dtype).eps
            signed = signs * (np.einsum("ij,j", x, weight) + bias)
            return bool((signed + slack < (self._job.margin or 0)).any())

    def publish(self) -> None:
        if self._state.is_finite():
            with torch.no_grad():
                self._state.store()

    def flush(self) -> None:
        count = int(self._state.run["snapshots"])
        self._state.run["snapshots"] = 0
        if count:
            self._snapshots.record(count)
