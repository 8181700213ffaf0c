"""One-vs-rest and multilabel units learn independently, so each core can take some of them."""

from itertools import pairwise
from typing import Any

import numpy as np

from torchperc.kernels import epochs as kernels
from torchperc.kernels.order import FIXED
from torchperc.kernels.vector import aligned_zeros
from torchperc.training.backends.cpu import threads
from torchperc.training.backends.cpu.kernel_data import KernelData
from torchperc.training.backends.cpu.kernel_state import KernelState

# The kernel scores four outputs at the price of one. A lone output would also round differently.
_LEAST_OUTPUTS = 4
_LEAST_WORK = 2**24  # multiplications in a call


class OutputGroup:
    """Some of the outputs, with their own copy of the weights and of the targets."""

    def __init__(self, state: KernelState, data: KernelData, outputs: slice, rows: int) -> None:
        x, signs, classes, row_weights = data.arrays
        self._data = x, np.ascontiguousarray(signs[:, outputs]), classes, row_weights
        self._runs, self._missed = state.runs, np.zeros(rows, bool)

        all_planes, all_lag, scratch, touched, powers, _ = state.learner
        planes = aligned_zeros(all_planes[:, outputs].shape, all_planes.dtype)
        lag = aligned_zeros(all_lag[outputs].shape, all_lag.dtype)
        scratch, touched = np.zeros_like(scratch[:, outputs], order="C"), np.empty_like(touched)
        self._learner = planes, lag, scratch, touched, powers, self._missed
        self._copies = [(planes[k], all_planes[k, outputs]) for k in state.live_planes]
        if state.run["averaging"]:
            self._copies.append((lag, all_lag[outputs]))

    def learn(self, order: np.ndarray, rows: int, log: Any) -> tuple[np.ndarray, bool]:
        """Learn from the next rows of a drawn order, short of its last, in the group's own copy.

        Returns which rows were mistakes, and whether a score overflowed.
        """
        runs = self._runs.copy()
        runs["order_kind"] = FIXED
        missed = self._missed[runs[0]["position"] :][:rows]
        missed[:] = False
        for own, shared in self._copies:
            own[:] = shared
        kernels.train(self._data, order, self._learner, runs, log, 0, rows, False)
        return missed, bool(runs[0]["overflowed"])

    def hand_back(self) -> None:
        for own, shared in self._copies:
            shared[:] = own


def output_groups(
    state: KernelState, data: KernelData, rows: int, call_rows: int
) -> list[OutputGroup]:
    """Return a group for each core, for epochs of `rows` rows; or none, if that would not pay."""
    outputs = data.arrays[1].shape[1]  # none for an argmax model, whose outputs compete
    count = min(threads.spare_threads() + 1, outputs // _LEAST_OUTPUTS)
    least_work = max(_LEAST_WORK, 16 * state.weights.size)  # each call copies the weights
    large = min(rows, call_rows) * data.row_cost >= least_work
    if count < 2 or not large or state.run["mistakes_per_step"] != 1:
        return []
    cuts = [outputs * index // count for index in range(count + 1)]
    return [OutputGroup(state, data, slice(*ends), rows) for ends in pairwise(cuts)]


def learn_in_groups(
    groups: list[OutputGroup], state: KernelState, order: np.ndarray, rows: int, log: Any
) -> None:
    """Move the run on, as the kernel would. A row that any group misses is one mistake."""
    done = threads.each_part(lambda index: groups[index].learn(order, rows, log), len(groups))
    for group in groups:  # only now, so that Ctrl-C does not leave some groups ahead
        group.hand_back()
    missed, overflowed = zip(*done, strict=True)
    state.run["overflowed"] |= any(overflowed)
    state.move_on(rows, int(np.any(missed, axis=0).sum()))
