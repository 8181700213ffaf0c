"""Σ (t − y)x over some rows at the present weights, by the training kernel."""

import numpy as np
import torch
from torch import Tensor

from torchperc.kernels import epochs as kernels
from torchperc.kernels.order import FIXED
from torchperc.kernels.state import CHANGE
from torchperc.training.backends.cpu import threads
from torchperc.training.backends.cpu.kernel_data import KernelData
from torchperc.training.backends.cpu.kernel_state import KernelState
from torchperc.training.job import Job
from torchperc.training.order import GivenOrder


def _summed(state: KernelState, data: KernelData, rows: np.ndarray) -> np.ndarray:
    """Return a CHANGE plane, flattened, and then the number of mistakes. `state` is only read."""
    learner, runs = state.blank_copy()
    run, planes = runs[0], learner[0]
    # The kernel is given a batch of one row more, and is stopped before that row and the step.
    run["batch_size"], run["mistakes_per_step"], run["order_kind"] = len(rows) + 1, 0, FIXED
    log = np.ones(1, np.int64), planes[:0], np.zeros((3, 0), np.int64)
    kernels.train(data.arrays, np.append(rows, rows[-1:]), learner, runs, log, 1, len(rows), False)
    if run["overflowed"]:
        data.blame()
    return np.append(planes[CHANGE].astype(np.float64), run["mistakes"])


def repays_sharing(state: KernelState, data: KernelData, rows: int) -> bool:
    """Whether a sum over this many rows is faster in parts, each with its own copy of the state."""
    large = rows * data.row_cost >= 4 * threads.PART_VALUES
    return large and 32 * state.weights.size <= threads.PART_VALUES


def changes(state: KernelState, data: KernelData, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sum as a float64 CHANGE plane, and the number of mistakes.

    The sum is −∞ for a weight that Winnow 1 eliminates.
    """
    cost = data.row_cost if repays_sharing(state, data, len(rows)) else 0
    total = threads.summed_over_rows(
        lambda start, stop: _summed(state, data, rows[start:stop]), len(rows), cost
    )
    return total[:-1].reshape(state.weights.shape), int(total[-1])


def compiled_changes(job: Job, data: KernelData, rows: np.ndarray) -> tuple[list[Tensor], int]:
    """Return `changes` at the model's weights, as a sum for the weight and one for the bias."""
    state = KernelState(job, GivenOrder(rows, len(rows)), data, None)
    state.load()
    if not state.is_finite():
        data.blame()
    plane, mistakes = changes(state, data, rows)
    return [torch.from_numpy(plane[:, columns]) for columns in state.columns], mistakes
