"""The short cut for measuring one unit on unweighted rows.

A panel is (features + 1, lanes): one snapshot in each lane, with the biases last. Curves so cost
a fraction of a pass for each point rather than a whole one.
"""

from typing import Any

import numpy as np

from torchperc.kernels import csr
from torchperc.kernels.jit import by_layout, inlined, kernel, subroutine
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
def _dense_dots(x: np.ndarray, first: int, last: int, panel: np.ndarray) -> Any:
    """Eight rows at a time keep the multipliers busy."""
    upper, lower = _four_rows(first, last), _four_rows(first + 4, last)
    zero = splat(x, 0)
    upper_dots = lower_dots = (zero, zero, zero, zero)
    upcoming = min(first + 8 + _PREFETCH_VALUES // x.shape[1], max(len(x) - 8, 0)) * x.shape[1]
    for j in range(x.shape[1]):
        prefetch(x, upcoming + 8 * j)
        weights = load(panel, j * lanes(x))
        upper_dots = _add_feature(x, upper, j, weights, upper_dots)
        lower_dots = _add_feature(x, lower, j, weights, lower_dots)
    return upper_dots + lower_dots


@subroutine
def _sparse_dot(x: Any, row: int, panel: np.ndarray) -> Any:
    dots = splat(panel, 0)
    for k in range(csr.length(x, row)):
        j, value = csr.entry(x, row, k)
        dots = multiply_add(splat(panel, value), load(panel, j * lanes(panel)), dots)
    return dots


@inlined
def _four_sparse_dots(x: Any, first: int, last: int, panel: np.ndarray) -> Any:
    return (
        _sparse_dot(x, min(first, last), panel),
        _sparse_dot(x, min(first + 1, last), panel),
        _sparse_dot(x, min(first + 2, last), panel),
        _sparse_dot(x, min(first + 3, last), panel),
    )


@inlined
def _sparse_dots(x: Any, first: int, last: int, panel: np.ndarray) -> Any:
    return _four_sparse_dots(x, first, last, panel) + _four_sparse_dots(x, first + 4, last, panel)


_eight_dots = by_layout(_dense_dots, _sparse_dots)


@inlined
def _measure_block(
    x: Any, signs: np.ndarray, start: int, stop: int, panel: np.ndarray, margin: float
) -> Any:
    zero = splat(panel, 0)
    criterion = errors = zero
    biases = load(panel, panel.size - lanes(panel))
    for first in range(start, stop, 8):
        scores = _eight_dots(x, first, stop - 1, panel)
        for k in range(8):
            if first + k < stop:
                sign = signs[np.uint64(first + k)]
                score, flip = add(scores[k], biases), splat(panel, -sign)
                shortfall = multiply_add(flip, score, splat(panel, margin))
                # 0·score turns an infinite score into NaN, for the caller to find.
                cost = multiply_add(zero, score, unless_negative(shortfall, shortfall))
                criterion = add(criterion, cost)
                # |y − t| = t − sign·y
                errors = add(errors, add(splat(panel, sign > 0), unless_negative(score, flip)))
    return criterion, errors


@kernel
def measure_panels(
    x: Any,
    signs: np.ndarray,
    first_row: int,
    end_row: int,
    panels: np.ndarray,
    margin: float,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each snapshot's criterion to `sums[0]` and its wrong rows to `sums[1]`.

    `sums` is float64 (2, panels, lanes), and `scratch` is (2, lanes) in the type of `x`.
    """
    for start in range(first_row, end_row, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, end_row)
        for index in range(len(panels)):
            criterion, errors = _measure_block(x, signs, start, stop, panels[index], margin)
            store(scratch, 0, criterion)
            store(scratch, lanes(panels), errors)
            for kind in range(2):
                for lane in range(lanes(panels)):
                    sums[kind, index, lane] += scratch[kind, lane]
