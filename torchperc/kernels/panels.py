"""The short cut for measuring one unit on dense, unweighted rows.

A panel is (features + 1, lanes): one snapshot in each lane, with the biases last. Curves so cost
a fraction of a pass for each point rather than a whole one.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, kernel
from torchperc.kernels.vector import (
    add,
    lanes,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    unless_negative,
)

# Sums move from the data's precision to float64 after this many rows.
_BLOCK_ROWS = 512
_PREFETCH_VALUES = 1024


@inlined
def _four_rows(first: int, last: int) -> Any:
    """Four consecutive rows. Any past the end repeat the last."""
    return (
        np.uint64(min(first, last)),
        np.uint64(min(first + 1, last)),
        np.uint64(min(first + 2, last)),
        np.uint64(min(first + 3, last)),
    )


@inlined
def _add_feature(x: np.ndarray, rows: Any, j: int, weights: Any, scores: Any) -> Any:
    return (
        multiply_add(splat(x, x[rows[0], j]), weights, scores[0]),
        multiply_add(splat(x, x[rows[1], j]), weights, scores[1]),
        multiply_add(splat(x, x[rows[2], j]), weights, scores[2]),
        multiply_add(splat(x, x[rows[3], j]), weights, scores[3]),
    )


@inlined
def _measure_block(
    x: np.ndarray, signs: np.ndarray, start: int, stop: int, panel: np.ndarray, margin: float
) -> Any:
    zero = splat(x, 0)
    criterion = errors = zero
    biases = load(panel, x.shape[1] * lanes(x))
    for first in range(start, stop, 8):
        # Eight rows at a time keep the multipliers busy.
        upper, lower = _four_rows(first, stop - 1), _four_rows(first + 4, stop - 1)
        upper_scores = lower_scores = (zero, zero, zero, zero)
        upcoming = min(first + 8 + _PREFETCH_VALUES // x.shape[1], max(len(x) - 8, 0)) * x.shape[1]
        for j in range(x.shape[1]):
            prefetch(x, upcoming + 8 * j)
            weights = load(panel, j * lanes(x))
            upper_scores = _add_feature(x, upper, j, weights, upper_scores)
            lower_scores = _add_feature(x, lower, j, weights, lower_scores)
        scores = upper_scores + lower_scores
        for k in range(8):
            if first + k < stop:
                sign = signs[np.uint64(first + k)]
                score, flip = add(scores[k], biases), splat(x, -sign)
                shortfall = multiply_add(flip, score, splat(x, margin))
                # 0·score turns an infinite score into NaN, for the caller to find.
                cost = multiply_add(zero, score, unless_negative(shortfall, shortfall))
                criterion = add(criterion, cost)
                # |y − t| = t − sign·y
                errors = add(errors, add(splat(x, sign > 0), unless_negative(score, flip)))
    return criterion, errors


@kernel
def measure_panels(
    x: np.ndarray,
    signs: np.ndarray,
    panels: np.ndarray,
    margin: float,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each snapshot's criterion to `sums[0]` and its wrong rows to `sums[1]`.

    `sums` is float64 (2, panels, lanes), and `scratch` is (2, lanes) in the type of `x`.
    """
    for start in range(0, len(x), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(x))
        for index in range(len(panels)):
            criterion, errors = _measure_block(x, signs, start, stop, panels[index], margin)
            store(scratch, 0, criterion)
            store(scratch, lanes(x), errors)
            for kind in range(2):
                for lane in range(lanes(x)):
                    sums[kind, index, lane] += scratch[kind, lane]
