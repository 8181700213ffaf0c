"""How well snapshots of the weights fit the rows."""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, kernel
from torchperc.kernels.rows import entry, judge, length, score_row, weight_of
from torchperc.kernels.state import PULL, SCORES


@inlined
def _criterion(unmet: int, margin: float, scratch: np.ndarray) -> float:
    """The criterion of a row that has just been scored and judged."""
    criterion = unmet * margin
    for output in range(scratch.shape[1]):
        criterion -= scratch[PULL, output] * scratch[SCORES, output]
    return criterion


@kernel
def measure(
    data: Any,
    start: int,
    stop: int,
    snapshots: np.ndarray,
    margin: float,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each snapshot's criterion to `sums[0]` and its wrong rows to `sums[1]`, by row weight.

    The criterion becomes NaN if a score is not finite.
    """
    real, scores = scratch.dtype.type, scratch[SCORES]
    ties_fire = margin == 0  # a tie then costs nothing, so one verdict serves both sums
    for row in range(start, stop):
        row_weight = weight_of(data, row)
        for index in range(len(snapshots)):
            if not score_row(data[0], row, snapshots[index], min(row + 4, stop - 1), scores):
                sums[0, index] = np.nan
            unmet = judge(data, row, scores, real(margin), ties_fire, scratch[PULL])
            if unmet:
                sums[0, index] += row_weight * _criterion(unmet, margin, scratch)
                if ties_fire or judge(data, row, scores, real(0), np.bool_(True), scratch[PULL]):
                    sums[1, index] += row_weight


@kernel
def surely_misses(
    data: Any, rows: int, stride: int, weights: np.ndarray, margin: float, scratch: np.ndarray
) -> bool:
    """Whether a sampled row is wrong by more than the rounding of any dot product explains."""
    x, real, squares = data[0], scratch.dtype.type, 0.0
    for weight in weights.flat:
        squares += np.float64(weight) ** 2
    unit = np.finfo(scratch.dtype).eps * np.sqrt(squares) * 2 * len(weights)
    for row in range(0, rows, stride):
        score_row(x, row, weights, row, scratch[SCORES])
        unmet = judge(data, row, scratch[SCORES], real(margin), margin == 0, scratch[PULL])
        if unmet and weight_of(data, row):
            squares = 1.0
            for k in range(length(x, row)):
                squares += np.float64(entry(x, row, k)[1]) ** 2
            if _criterion(unmet, margin, scratch) > unit * (length(x, row) + 2) * np.sqrt(squares):
                return True
    return False
