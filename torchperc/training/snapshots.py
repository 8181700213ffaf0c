"""The fused backend's curves: weights are put aside, and many are measured in one pass."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

import numpy as np
import torch

from torchperc.checks import overflow_error, require_finite
from torchperc.kernels.measure import measure
from torchperc.kernels.vector import VECTOR_BYTES, aligned_zeros
from torchperc.targets import positives
from torchperc.training.data import Batch
from torchperc.training.job import Job
from torchperc.training.recorder import Recorder

_CAPACITY_BYTES = 2**20
_FLUSH_SECONDS = 0.5  # keeps TensorBoard live, and what Ctrl-C must wait for small
_PART_VALUES = 2**22  # the share of the data that a thread takes at a time


class Arrays:
    """Rows as the kernels take them. `x` is a view; `signs` is 2t − 1."""

    def __init__(self, rows: Batch) -> None:
        self.x = rows[0].numpy()
        self.signs = positives(rows[1].reshape(-1)).numpy().astype(np.int8) * 2 - 1

    def blame(self) -> NoReturn:
        """Raise the reason why scores on these rows are not finite."""
        x = torch.from_numpy(self.x)
        require_finite(x, f"x (as {x.dtype})")
        raise overflow_error(x.dtype)

    def measured(self, panels: np.ndarray, count: int, margin: float) -> tuple[np.ndarray, ...]:
        """Return the criterion and the error rate of the first `count` snapshots."""
        rows, features = self.x.shape
        size = max(_PART_VALUES // (features + 16), 8)

        def part(start: int) -> np.ndarray:
            lanes, rows = panels.shape[2], slice(start, start + size)
            scratch, sums = np.empty((2, lanes), panels.dtype), np.zeros((2, len(panels), lanes))
            measure(self.x[rows], self.signs[rows], panels, margin, scratch, sums)
            return sums

        if rows <= size:
            sums = part(0)
        else:
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:
                sums = np.sum(list(threads.map(part, range(0, rows, size))), axis=0)
        criterion, errors = sums.reshape(2, -1)[:, :count]
        if np.isnan(criterion).any():
            self.blame()
        return criterion, errors / rows


class Snapshots:
    """Weights that wait to be measured. The kernel fills `panels` and `counts`."""

    def __init__(self, job: Job, recorder: Recorder, training: Arrays, points: int) -> None:
        assert job.order
        self._recorder, self._training = recorder, training
        self._margin, self._epoch_rows = job.margin or 0.0, job.order.length
        self._validation = None
        if job.validation and job.validation.rows:
            require_finite(job.validation.rows[0], "validation x")
            self._validation = Arrays(job.validation.rows)

        x = training.x
        lanes, height = VECTOR_BYTES // x.itemsize, x.shape[1] + 1
        panels = min(points // lanes, _CAPACITY_BYTES // (height * VECTOR_BYTES)) + 1
        self.panels = aligned_zeros((panels, height, lanes), x.dtype)
        self.counts = np.zeros((3, panels * lanes), np.int64)
        self._flushed_at = time.monotonic()

    def due(self, count: int) -> bool:
        """Whether to measure now. The kernel needs room for two more."""
        full = count + 2 > self.counts.shape[1]
        return full or time.monotonic() - self._flushed_at > _FLUSH_SECONDS

    def record(self, count: int) -> None:
        """Measure and record the first `count` snapshots."""
        panels = self.panels[: -(-count // self.panels.shape[2])]
        criterion, error_rate = self._training.measured(panels, count, self._margin)
        weights = panels[:, :-1]
        squares = np.einsum("pjl,pjl->pl", weights, weights, dtype=np.float64)
        epoch, mistakes, epoch_mistakes = self.counts[:, :count]
        validation = self._validation
        self._recorder.add(
            epoch=epoch,
            examples=epoch * self._epoch_rows,
            mistakes=mistakes,
            epoch_mistakes=epoch_mistakes,
            criterion=criterion,
            error_rate=error_rate,
            norm=np.sqrt(squares.reshape(-1)[:count]),
            validation_error_rate=validation and validation.measured(panels, count, 0.0)[1],
            weights=panels.transpose(0, 2, 1).reshape(-1, 1, panels.shape[1])[:count],
        )
        self._flushed_at = time.monotonic()
