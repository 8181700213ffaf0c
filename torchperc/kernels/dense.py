"""Operations on one row of a C-contiguous (rows, features) array.

`halves` is the length of a row in half vectors: 1, or rounded up to an even number. Where it is a
constant, the loops over a row unroll and the weights can stay in registers.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined
from torchperc.kernels.vector import (
    STACK_VECTORS,
    add,
    add_difference,
    four_totals,
    lanes,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)


@inlined
def dot(x: np.ndarray, row: int, weight: Any, halves: int, upcoming: int) -> Any:
    """x[row]·weight. The `upcoming` row is prefetched at the pace this one is read."""
    width = lanes(x)
    body = (halves - 1) // 2 * width
    here, there = row * x.shape[1], upcoming * x.shape[1]
    # Adding to −0 changes no bit, so LLVM drops the sums that a short row does not use.
    a = b = c = d = splat(x, -0.0)
    j = 0
    while j + 4 * width <= body:
        for k in range(4):
            prefetch(x, there + j + k * width)
        a = multiply_add(load(x, here + j), load(weight, j), a)
        b = multiply_add(load(x, here + j + width), load(weight, j + width), b)
        c = multiply_add(load(x, here + j + 2 * width), load(weight, j + 2 * width), c)
        d = multiply_add(load(x, here + j + 3 * width), load(weight, j + 3 * width), d)
        j += 4 * width
    for k in range(4):
        if j + k * width <= body:
            prefetch(x, there + j + k * width)
    prefetch(x, there + x.shape[1] - 1)
    if j < body:
        b = multiply_add(load(x, here + j), load(weight, j), b)
    if j + width < body:
        c = multiply_add(load(x, here + j + width), load(weight, j + width), c)
    if j + 2 * width < body:
        d = multiply_add(load(x, here + j + 2 * width), load(weight, j + 2 * width), d)
    a = multiply_add(load_first(x, here + body, x.shape[1] - body), load(weight, body), a)
    return total(add(add(a, b), add(c, d)), halves == 1)


@inlined
def _add_products(values: Any, weights: np.ndarray, offsets: Any, j: int, sums: Any) -> Any:
    return (
        multiply_add(values, load(weights, offsets[0] + j), sums[0]),
        multiply_add(values, load(weights, offsets[1] + j), sums[1]),
        multiply_add(values, load(weights, offsets[2] + j), sums[2]),
        multiply_add(values, load(weights, offsets[3] + j), sums[3]),
    )


@inlined
def dots(
    x: np.ndarray, row: int, weights: np.ndarray, halves: int, upcoming: int, out: Any
) -> None:
    """Fill `out` with x[row]·w for each row w of `weights`, four to each reading of x[row]."""
    width, last, stride = lanes(x), len(weights) - 1, weights.shape[1]
    body = (halves - 1) // 2 * width
    here, there, zero = row * x.shape[1], upcoming * x.shape[1], splat(x, 0)
    # Memory works all the while if the prefetches are spread over every reading.
    readings = (len(weights) + 3) // 4
    pace = (width + readings - 1) // readings
    end = there + x.shape[1] - 1
    for first in range(0, len(weights), 4):
        # Any past the end repeat the last.
        outputs = (first, min(first + 1, last), min(first + 2, last), min(first + 3, last))
        offsets = (
            outputs[0] * stride,
            outputs[1] * stride,
            outputs[2] * stride,
            outputs[3] * stride,
        )
        tail = load_first(x, here + body, x.shape[1] - body)
        sums = _add_products(tail, weights, offsets, body, (zero, zero, zero, zero))
        for k in range(body // width):
            prefetch(x, min(there, end))
            there += pace
            sums = _add_products(load(x, here + k * width), weights, offsets, k * width, sums)
        totals = four_totals(sums)
        for k in range(4):
            out[np.uint64(outputs[k])] = totals[k]
    prefetch(x, min(there, end))
    prefetch(x, end)


@inlined
def _add_vector(target: Any, j: int, factor: Any, values: Any, lag: Any, clock: float) -> None:
    old = load(target, j)
    new = multiply_add(factor, values, old)
    store(target, j, new)
    if clock:
        add_difference(lag, j, clock, new, old)


@inlined
def add_row(
    x: np.ndarray, row: int, target: Any, halves: int, scale: Any, lag: Any, clock: float
) -> None:
    """target += scale·x[row], and lag += clock·(the change)."""
    width = lanes(x)
    body = (halves - 1) // 2 * width
    here, factor = row * x.shape[1], splat(x, scale)
    # The first loop has a constant length, so it unrolls and `target` can be registers.
    for k in range(STACK_VECTORS - 1):
        if k * width < body:
            _add_vector(target, k * width, factor, load(x, here + k * width), lag, clock)
    for k in range(STACK_VECTORS - 1, body // width):
        _add_vector(target, k * width, factor, load(x, here + k * width), lag, clock)
    _add_vector(target, body, factor, load_first(x, here + body, x.shape[1] - body), lag, clock)


@inlined
def announce(x: np.ndarray, row: int) -> None:
    """A dense row's address needs no look-up."""


@inlined
def length(x: np.ndarray, row: int) -> int:
    return x.shape[1]


@inlined
def entry(x: np.ndarray, row: int, k: int) -> tuple[Any, Any]:
    """The column and value of a row's entry number k."""
    return k, x[row, k]
