"""The one step, compiled: z += η Σ (t − y)x, then w = link(z).

`x` is (rows, features), `signs` holds 2t − 1, and `run` is a `state.RUN` record. `halves` is the
length of a row in half vectors: 1, or rounded up to an even number. Where it is a constant, the
loops over a row unroll and the weights stay in registers.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, subroutine
from torchperc.kernels.link import relink
from torchperc.kernels.state import ADDITIVE, CHANGE, EXPONENT, RATE, WEIGHT, WINNOW1
from torchperc.kernels.vector import (
    STACK_VECTORS,
    add,
    lanes,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    stack_buffer,
    store,
    total,
)


@inlined
def _row_vectors(x: np.ndarray) -> int:
    return (x.shape[1] + lanes(x) - 1) // lanes(x)


@inlined
def _dot(x: np.ndarray, row: int, weight: Any, halves: int, upcoming: int) -> Any:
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
def _add_vector(target: Any, j: int, factor: Any, values: Any) -> None:
    store(target, j, multiply_add(factor, values, load(target, j)))


@inlined
def _add_row(target: Any, scale: Any, x: np.ndarray, row: int, vectors: int) -> None:
    """target += scale·x[row]."""
    width = lanes(x)
    body = (vectors - 1) * width
    here, factor = row * x.shape[1], splat(x, scale)
    # The first loop has a constant length, so it unrolls and `target` can be registers.
    for k in range(STACK_VECTORS - 1):
        if k * width < body:
            _add_vector(target, k * width, factor, load(x, here + k * width))
    for k in range(STACK_VECTORS - 1, vectors - 1):
        _add_vector(target, k * width, factor, load(x, here + k * width))
    _add_vector(target, body, factor, load_first(x, here + body, x.shape[1] - body))


@inlined
def _copy(source: Any, target: Any, vectors: int) -> None:
    for k in range(STACK_VECTORS):
        if k < vectors:
            store(target, k * lanes(source), load(source, k * lanes(source)))


@subroutine
def _gather(state: np.ndarray, x: np.ndarray, row: int, sign: Any, run: Any) -> None:
    """Add one mistake to the coming step."""
    change = state[CHANGE]
    _add_row(change, sign, x, row, _row_vectors(x))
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


@inlined
def _scan(
    rows: Any,
    state: np.ndarray,
    run: Any,
    powers: np.ndarray,
    weight: Any,
    halves: int,
    direct: bool,
) -> int:
    """The loop of `learn_rows`. With `direct`, each mistake goes straight into `weight`."""
    x, signs, order, start, stop = rows
    real, vectors = x.dtype.type, (halves + 1) // 2
    bias_column = vectors * lanes(x)
    bias, margin = state[WEIGHT, bias_column], real(run.margin)
    rate, bias_rate = state[RATE, 0], state[RATE, bias_column]
    ties_fire, ahead, last = run.ties_fire, run.rows_ahead, len(order) - 1
    mistakes = 0
    for position in range(start, stop):
        # Unsigned indices spare numba's test for negative ones.
        row = np.int64(order[np.uint64(position)])
        upcoming = np.int64(order[np.uint64(min(position + ahead, last))])
        prefetch(signs, upcoming)
        sign = real(signs[np.uint64(row)])
        score = _dot(x, row, weight, halves, upcoming) + bias
        # A true branch, so that the CPU starts on the next rows before this one is decided.
        if sign * score > margin or (ties_fire and score == 0 and sign > 0):
            continue
        mistakes += 1
        if direct:
            _add_row(weight, sign * rate, x, row, vectors)
            bias += sign * bias_rate
        else:
            _gather(state, x, row, sign, run)
            if run.pending == run.mistakes_per_step:
                take_step(state, run.pending, run, powers)
                bias = state[WEIGHT, bias_column]
    state[WEIGHT, bias_column] = bias
    return mistakes


@inlined
def _scan_in_registers(
    rows: Any, state: np.ndarray, run: Any, powers: np.ndarray, halves: int
) -> int:
    weight, vectors = stack_buffer(state), (halves + 1) // 2
    _copy(state[WEIGHT], weight, vectors)
    mistakes = _scan(rows, state, run, powers, weight, halves, np.bool_(True))
    _copy(weight, state[WEIGHT], vectors)
    return mistakes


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
    rows = (x, signs, order, start, stop)
    vectors = _row_vectors(x)
    direct = run.link == ADDITIVE and run.mistakes_per_step == 1
    if direct:  # A copy of the loop for each short width, all in one compiled function.
        if 2 * x.shape[1] <= lanes(x):
            return _scan_in_registers(rows, state, run, powers, np.int64(1))
        if vectors == 1:
            return _scan_in_registers(rows, state, run, powers, np.int64(2))
        if vectors == 2:
            return _scan_in_registers(rows, state, run, powers, np.int64(4))
        if vectors == 3:
            return _scan_in_registers(rows, state, run, powers, np.int64(6))
        if vectors == 4:
            return _scan_in_registers(rows, state, run, powers, np.int64(8))
        if vectors == 5:
            return _scan_in_registers(rows, state, run, powers, np.int64(10))
        if vectors == 6:
            return _scan_in_registers(rows, state, run, powers, np.int64(12))
        if vectors == 7:
            return _scan_in_registers(rows, state, run, powers, np.int64(14))
        if vectors == 8:
            return _scan_in_registers(rows, state, run, powers, np.int64(16))
    return _scan(rows, state, run, powers, state[WEIGHT], 2 * vectors, direct)
