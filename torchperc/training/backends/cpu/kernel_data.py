"""Rows as the kernels take them, and measurements on them."""

from typing import Any, NoReturn

import numpy as np
import torch

from torchperc.arrays import as_array
from torchperc.checks import overflow_error, require_finite
from torchperc.kernels.measure import measure, surely_misses
from torchperc.kernels.panels import measure_panels
from torchperc.kernels.vector import VECTOR_BYTES, aligned_zeros
from torchperc.sparse import is_sparse
from torchperc.targets import class_indices, positives
from torchperc.training.backends.cpu.threads import summed_over_rows
from torchperc.training.data import Batch

_PANEL_FEATURES = 2**18
_PROBE_ROWS = 1024


class KernelData:
    """Views of x, with the targets in the kernels' form.

    Attributes:
        arrays: The `data` tuple of `kernels.rows`.
        row_values: The values stored for a row, on average.
        row_cost: The work of scoring a row, in multiplications.
    """

    def __init__(self, rows: Batch, outputs: int) -> None:
        self._x = x = rows.x
        self.rows = x.shape[0]
        matrix: Any
        if is_sparse(x):
            parts = (x.values(), x.col_indices(), x.crow_indices())
            matrix = tuple(part.contiguous().numpy() for part in parts)
            values = matrix[0]
        else:
            values = matrix = x.numpy()
        self.row_values = values.size // self.rows + 1
        self.row_cost = (self.row_values + 16) * outputs

        t = rows.t.reshape(self.rows, -1)
        signs, classes = np.empty((0, 0), np.int8), np.empty(0, np.int32)
        if t.shape[1] == outputs:
            signs = _signs(t)
        else:
            classes = class_indices(t, outputs)[:, 0].numpy().astype(np.int32)
        weights = np.empty(0, values.dtype) if rows.weight is None else rows.weight.numpy()
        self.arrays = (matrix, signs, classes, weights)
        self._total_weight = weights.sum(dtype=np.float64) if len(weights) else self.rows

    def blame(self) -> NoReturn:
        """Raise the reason why scores on these rows are not finite."""
        require_finite(self._x, f"x (as {self._x.dtype})")
        raise overflow_error(self._x.dtype)

    def surely_missed_by(self, weights: np.ndarray, margin: float) -> bool:
        """Whether a sample shows that a WEIGHT plane does not fit, however scores are rounded."""
        scratch = np.empty((2, len(weights)), weights.dtype)
        stride = self.rows // _PROBE_ROWS + 1
        return surely_misses(self.arrays, self.rows, stride, weights, margin, scratch)

    def measured(self, snapshots: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the criterion and the error rate of each WEIGHT plane."""
        x, signs, _, weights = self.arrays
        count, outputs, _ = snapshots.shape
        features = self._x.shape[1]
        # Panels are a vector a feature, which only very wide sparse rows cannot spare.
        if outputs == 1 and not len(weights) and features <= max(_PANEL_FEATURES, self.row_values):
            panels = _as_panels(snapshots[:, 0], features)

            def part(start: int, stop: int) -> np.ndarray:
                scratch = np.empty((2, panels.shape[2]), panels.dtype)
                sums = np.zeros((2, len(panels), panels.shape[2]))
                measure_panels(x, signs[:, 0], start, stop, panels, margin, scratch, sums)
                return sums.reshape(2, -1)[:, :count]

        else:

            def part(start: int, stop: int) -> np.ndarray:
                scratch, sums = np.empty((2, outputs), snapshots.dtype), np.zeros((2, count))
                measure(self.arrays, start, stop, snapshots, margin, scratch, sums)
                return sums

        criterion, errors = summed_over_rows(part, self.rows, self.row_cost)
        if np.isnan(criterion).any():
            self.blame()
        return criterion, errors / self._total_weight


def _signs(t: torch.Tensor) -> np.ndarray:
    """Return 2t − 1. NumPy does the usual 0/1 case: torch's threads stall on a busy machine."""
    labels = as_array(t)
    positive = labels > 0
    if not np.array_equal(positive, labels):
        positives(t)  # raises, unless the labels are ±1
    return np.ascontiguousarray(positive).view(np.int8) * 2 - 1


def _as_panels(snapshots: np.ndarray, features: int) -> np.ndarray:
    """Turn rows of weights into `kernels.panels` panels."""
    lanes = VECTOR_BYTES // snapshots.itemsize
    rows = np.zeros((-(-len(snapshots) // lanes) * lanes, features + 1), snapshots.dtype)
    rows[: len(snapshots), :-1], rows[: len(snapshots), -1] = (
        snapshots[:, :features],
        snapshots[:, -lanes],
    )
    panels = aligned_zeros((len(rows) // lanes, features + 1, lanes), snapshots.dtype)
    panels[:] = rows.reshape(-1, lanes, features + 1).transpose(0, 2, 1)
    return panels
