"""Σ (t − y)x over some rows at the present weights, by the training kernel."""

import numpy as np
import torch
from torch import Tensor

from torchperc.kernels import epochs as kernels
from torchperc.kernels.state import CHANGE
from torchperc.kernels.vector import VECTOR_BYTES
from torchperc.training.job import Job
from torchperc.training.kernel_data import KernelData
from torchperc.training.kernel_state import KernelState
from torchperc.training.order import GivenOrder


def compiled_changes(job: Job, data: KernelData, rows: np.ndarray) -> tuple[list[Tensor], int]:
    """Return the sum for the weight and for the bias, and the number of mistakes.

    The sum is −∞ for a weight that Winnow 1 eliminates.
    """
    # The kernel is given a batch of one row more, and is stopped before that row and the step.
    order = GivenOrder(np.append(rows, rows[-1:]), len(rows) + 1)
    state = KernelState(job, order, data, None)
    state.load()
    planes = state.learner[0]
    log = np.ones(1, np.int64), planes[:0], np.zeros((3, 0), np.int64)
    buffer = order.new_buffer()
    kernels.train(data.arrays, buffer, state.learner, state.runs, log, 1, len(rows), False)
    if not state.is_finite():
        data.blame()
    change, features = torch.from_numpy(planes[CHANGE]), job.parameters[0].shape[1]
    bias_column = -VECTOR_BYTES // planes.itemsize
    return [change[:, :features], change[:, bias_column]], int(state.run["mistakes"])
