"""The fused backend's curves: weights are put aside, and many are measured in one pass."""

import time

import numpy as np

from torchperc.kernels.vector import VECTOR_BYTES, aligned_zeros
from torchperc.training.backends.cpu.kernel_data import KernelData
from torchperc.training.job import Job
from torchperc.training.recorder import Recorder

_CAPACITY_BYTES = 2**22
_FLUSH_SECONDS = 0.5  # keeps TensorBoard live, and what Ctrl-C must wait for small


class Snapshots:
    """Weights that wait to be measured. `log` is the tuple that the kernel fills."""

    def __init__(
        self, job: Job, recorder: Recorder, training: KernelData, plane: np.ndarray
    ) -> None:
        assert job.order
        self._recorder, self._training = recorder, training
        self._margin, self._epoch_rows = job.margin or 0.0, job.order.length
        self._features = job.parameters[0].shape[1]
        self._validation = None
        if job.validation and job.validation.rows:
            self._validation = KernelData(job.validation.rows, len(plane))
            self._validation.measured(plane[None], 0.0)  # refuses bad rows before any step

        capacity = min(len(recorder.marks), _CAPACITY_BYTES // plane.nbytes) + 2
        planes = aligned_zeros((capacity, *plane.shape), plane.dtype)
        self.log = (recorder.marks, planes, np.zeros((3, capacity), np.int64))
        self._flushed_at = time.monotonic()

    def due(self, count: int) -> bool:
        """Whether to measure now. The kernel needs room for two more."""
        return count + 2 > len(self.log[1]) or time.monotonic() - self._flushed_at > _FLUSH_SECONDS

    def record(self, count: int) -> None:
        """Measure and record the first `count` snapshots."""
        planes, (epoch, mistakes, epoch_mistakes) = self.log[1][:count], self.log[2][:, :count]
        criterion, error_rate = self._training.measured(planes, self._margin)
        weights, bias = planes[..., : self._features], planes[..., -VECTOR_BYTES // planes.itemsize]
        self._recorder.add(
            epoch=epoch,
            examples=epoch * self._epoch_rows,
            mistakes=mistakes,
            epoch_mistakes=epoch_mistakes,
            criterion=criterion,
            error_rate=error_rate,
            norm=np.sqrt(np.einsum("poj,poj->p", weights, weights, dtype=np.float64)),
            validation_error_rate=self._validation and self._validation.measured(planes, 0.0)[1],
            weights=np.concatenate([weights, bias[..., None]], axis=2),
        )
        self._flushed_at = time.monotonic()
