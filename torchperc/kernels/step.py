"""The one step, compiled: z += η Σ (t − y)x, then w = link(z).

`x` is (rows, features), `signs` holds 2t − 1, and `run` is a `state.RUN` record.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, subroutine
from torchperc.kernels.link import relink
from torchperc.kernels.state import ADDITIVE, CHANGE, EXPONENT, RATE, WEIGHT, WINNOW1
from torchperc.kernels.vector import (
    add,
    lanes,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)

# How far ahead of the current row memory is requested.
_PREFETCH_BYTES = 8192
_PREFETCH_ROWS = 48


@inlined
def _split_row(x: np.ndarray) -> tuple[int, int]:
    """Split a row into whole vectors and a last one of 1 to `lanes` elements."""
    body = (x.shape[1] - 1) & -lanes(x)
    return body, x.shape[1] - body


@inlined
def _dot(x: np.ndarray, row: int, weight: np.ndarray, upcoming: int) -> Any:
    """x[row]·weight. The `upcoming` row is prefetched at the pace this one is read."""
    width = lanes(x)
    body, tail = _split_row(x)
    here, there = row * x.shape[1], upcoming * x.shape[1]
    prefetch(x, there + body)
    prefetch(x, there + x.shape[1] - 1)
    even = multiply_add(load_first(x, here + body, tail), load(weight, body), splat(x, 0))
    if body:
        odd = splat(x, 0)
        j = 0
        while j < body - width:
            prefetch(x, there + j)
            prefetch(x, there + j + width)
            odd = multiply_add(load(x, here + j), load(weight, j), odd)
            even = multiply_add(load(x, here + j + width), load(weight, j + width), even)
            j += 2 * width
        if j < body:
            prefetch(x, there + j)
            odd = multiply_add(load(x, here + j), load(weight, j), odd)
        even = add(even, odd)
    return total(even)


@inlined
def _add_row(target: np.ndarray, scale: Any, x: np.ndarray, row: int) -> None:
    """target += scale·x[row]."""
    body, tail = _split_row(x)
    here, factor = row * x.shape[1], splat(x, scale)
    last = multiply_add(factor, load_first(x, here + body, tail), load(target, body))
    store(target, body, last)
    j = 0
    while j < body:
        store(target, j, multiply_add(factor, load(x, here + j), load(target, j)))
        j += lanes(x)


@subroutine
def _gather(state: np.ndarray, x: np.ndarray, row: int, sign: Any, run: Any) -> None:
    """Add one mistake to the coming step."""
    change = state[CHANGE]
    _add_row(change, sign, x, row)
    change[len(change) - lanes(x)] += sign
    run.pending += 1
    if run.link == WINNOW1 and sign < 0:
        for j in range(x.shape[1]):
            change[j] = -np.inf if x[row, j] > 0 else change[j]


@subroutine
def take_step(state: np.ndarray, batch_rows: int, run: Any, powers: np.ndarray) -> None:
    """Apply the mistakes gathered from a batch of `batch_rows` rows."""
    z = state[WEIGHT if run.link == ADDITIVE else EXPONENT]
    rate, change = state[RATE], state[CHANGE]
    share = state.dtype.type(1 / batch_rows if run.mean else 1)
    for j in range(len(z)):
        z[j] = z[j] + rate[j] * (share * change[j]) if rate[j] != 0 else z[j]
        change[j] = 0
    run.pending = 0
    if run.link != ADDITIVE:
        relink(state, run.link, run.alpha, powers)


@subroutine
def learn_rows(
    x: np.ndarray,
    signs: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    state: np.ndarray,
    run: Any,
    powers: np.ndarray,
) -> int:
    """Score rows `order[start:stop]`, gather the mistakes and count them.

    A step is taken here only when `run.mistakes_per_step` mistakes have gathered.
    """
    real = x.dtype.type
    weight = state[WEIGHT]
    bias_column = len(weight) - lanes(x)
    bias, margin = weight[bias_column], real(run.margin)
    rate, bias_rate = state[RATE, 0], state[RATE, bias_column]
    ties_fire = run.ties_fire
    direct = run.link == ADDITIVE and run.mistakes_per_step == 1
    ahead = min(_PREFETCH_BYTES // x.strides[0] + 1, _PREFETCH_ROWS)
    last = len(order) - 1
    mistakes = 0
    for position in range(start, stop):
        row = np.int64(order[np.uint64(position)])
        upcoming = np.int64(order[np.uint64(min(position + ahead, last))])
        prefetch(signs, upcoming)
        sign = real(signs[np.uint64(row)])
        score = _dot(x, row, weight, upcoming) + bias
        # A true branch, so that the CPU starts on the next rows before this one is decided.
        if sign * score > margin or (ties_fire and score == 0 and sign > 0):
            continue
        mistakes += 1
        if direct:
            _add_row(weight, sign * rate, x, row)
            bias += sign * bias_rate
            weight[bias_column] = bias
        else:
            _gather(state, x, row, sign, run)
            if run.pending == run.mistakes_per_step:
                take_step(state, run.pending, run, powers)
                bias = weight[bias_column]
    return mistakes
