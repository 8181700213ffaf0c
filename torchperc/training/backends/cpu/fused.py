"""The fused backend: many epochs in each call of a compiled kernel."""

import torch
from torch import Tensor

from torchperc.kernels import epochs as kernels
from torchperc.kernels.order import FIXED, draw
from torchperc.training.backends.allow_list import has_scheduler
from torchperc.training.backends.base import Backend, Progress
from torchperc.training.backends.cpu.kernel_data import KernelData
from torchperc.training.backends.cpu.kernel_state import KernelState
from torchperc.training.backends.cpu.kernel_sums import changes, repays_sharing
from torchperc.training.backends.cpu.output_groups import learn_in_groups, output_groups
from torchperc.training.backends.cpu.snapshots import Snapshots
from torchperc.training.backends.cpu.upcoming_order import UpcomingOrder
from torchperc.training.backends.torch_step import take_empty_step
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.recorder import Recorder

# Python sees Ctrl-C only between calls, so each does at most about this many multiplications.
_CALL_VALUES = 2**25


class FusedBackend(Backend):
    name = "fused"

    def __init__(self, job: Job, average: Average | None, recorder: Recorder) -> None:
        super().__init__(job, average)
        assert job.order
        assert job.training.rows
        outputs, features = job.parameters[0].shape
        self._order = job.order
        self._data = KernelData(job.training.rows, outputs)
        self._indices = job.order.new_buffer()
        self._state = KernelState(job, job.order, self._data, average)
        self._snapshots = Snapshots(job, recorder, self._data, self._state.weights)
        row_cost = (self._data.row_values + 64 + features // self._data.rows) * outputs
        self._row_budget = _CALL_VALUES // row_cost + 1
        self._upcoming = UpcomingOrder(job.order)
        self._shares_batches = not self._state.run["mistakes_per_step"] and repays_sharing(
            self._state, self._data, job.order.batch_size
        )
        self._groups = output_groups(self._state, self._data, job.order.length, self._row_budget)

    def start(self, progress: Progress, anchor: list[Tensor] | None) -> None:
        if has_scheduler(self._job.optimizer):
            take_empty_step(self._job)
        order, run = self._order, self._state.run
        for name in ("epochs", "position", "mistakes", "epoch_mistakes", "repeated"):
            run[name] = getattr(progress, name)
        run["first_epoch"] = order.next_epoch() - progress.epochs
        run["order_kind"] = order.kind
        self._state.load()
        if anchor and anchor[0].shape == self._state.anchor.shape:  # a GPU's has another layout
            self._state.anchor[:] = anchor[0].numpy()
        else:
            self._state.drop_anchor()
        self._passes = progress.epochs  # begun, as far as the loader knows
        if progress.position:
            order.prepare(self._indices)
            draw(self._indices, order.kind, order.seed, order.next_epoch(), 0, progress.position)

    def advance(self, until: int, *, pause_when_clean: bool) -> bool:
        order, state, run = self._order, self._state, self._state.run
        if not run["position"]:
            self._begin_epoch()
        if order.one_epoch_at_a_time or self._upcoming.active or run["position"]:
            until = int(run["epochs"]) + 1
        if self._snapshots.due(run["snapshots"]):
            self.flush()
        try:
            shares = self._shares_batches or self._groups
            row_budget = self._share_rows() if shares else self._row_budget
            if row_budget:
                kernels.train(
                    self._data.arrays,
                    self._indices,
                    state.learner,
                    state.runs,
                    self._snapshots.log,
                    until,
                    row_budget,
                    pause_when_clean,
                )
        finally:  # Ctrl-C surfaces as the call returns
            passes = int(run["epochs"] + (run["position"] > 0))
            order.passed(passes - self._passes)
            self._passes = passes
        if not state.is_finite():
            self._data.blame()
        return not run["position"]

    def _begin_epoch(self) -> None:
        run = self._state.run
        self._order.prepare(self._indices)
        if self._upcoming.active:
            drawn = self._upcoming.take()
            self._indices = self._indices if drawn is None else drawn
            run["order_kind"] = self._order.kind if drawn is None else FIXED
            if run["epochs"] + 1 < self._job.epochs:
                self._upcoming.draw_following()

    def _share_rows(self) -> int:
        """Do a stretch of rows on every core, and return how many the kernel then gets.

        That is the last row of the batch or epoch, once it is reached, so that the kernel ends it.
        """
        order, state, run = self._order, self._state, self._state.run
        start, size = int(run["position"]), order.length if self._groups else order.batch_size
        last = min(start - start % size + size, order.length) - 1
        stop = min(start + self._row_budget, last)
        if start < stop:
            epoch = int(run["first_epoch"] + run["epochs"])
            draw(self._indices, int(run["order_kind"]), order.seed, epoch, start, stop)
            rows = self._indices[start:stop]
            if self._groups:
                learn_in_groups(self._groups, state, self._indices, len(rows), self._snapshots.log)
            else:
                state.add_gathered(*changes(state, self._data, rows), len(rows))
        return int(stop == last)

    def progress(self) -> Progress:
        run = self._state.run
        epochs, position, pending = int(run["epochs"]), int(run["position"]), int(run["pending"])
        if pending:
            position = int(run["pending_since"])
        if not run["mistakes_per_step"]:
            position -= position % self._order.batch_size
        return Progress(
            epochs,
            position,
            epochs * self._order.length + position,
            int(run["mistakes"]) - pending,
            int(run["epoch_mistakes"]) - pending,
            bool(run["repeated"]),
        )

    def anchor(self) -> list[Tensor]:
        return [torch.tensor(self._state.anchor)] if self._state.run["watch_cycles"] else []

    def reload(self, mistakes: int = 0) -> None:
        self._state.load()
        self._state.run["mistakes"] += mistakes
        self._state.run["epoch_mistakes"] += mistakes

    def defer_point(self) -> bool:
        kernels.snapshot(self._state.learner[0], self._state.runs, self._snapshots.log)
        return True

    def surely_misses_a_row(self) -> bool:
        return self._data.surely_missed_by(self._state.weights, self._job.margin or 0.0)

    def publish(self) -> None:
        if self._state.is_finite():
            self._state.store(self.progress().position)

    def flush(self) -> None:
        count = int(self._state.run["snapshots"])
        self._state.run["snapshots"] = 0
        if count:
            self._snapshots.record(count)
