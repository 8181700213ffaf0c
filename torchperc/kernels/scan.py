"""The inner loops: score rows in turn, and hand the mistakes to the step.

`span` is (order, start, stop), for the rows `order[start:stop]`. Each loop returns its mistakes.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import by_layout, inlined, subroutine
from torchperc.kernels.rows import (
    add_row,
    announce,
    bias_column,
    dot,
    halves_of,
    is_right,
    judge,
    score_row,
    weight_of,
)
from torchperc.kernels.state import ADDITIVE, PULL, SCORES, WEIGHT
from torchperc.kernels.step import clock_at, gather, moved_bias, take_step
from torchperc.kernels.vector import STACK_VECTORS, lanes, load, prefetch, stack_buffer, store


@inlined
def _row_at(order: np.ndarray, position: int) -> Any:
    # An unsigned index spares numba's test for a negative one.
    return np.int64(order[np.uint64(position)])


@inlined
def _upcoming(data: Any, order: np.ndarray, position: int, ahead: int) -> Any:
    """Return the row whose values should be prefetched now."""
    announce(data[0], _row_at(order, min(position + 2 * ahead, len(order) - 1)))
    upcoming = _row_at(order, min(position + ahead, len(order) - 1))
    prefetch(data[1], upcoming * data[1].shape[1])
    return upcoming


@inlined
def _classic(data: Any, span: Any, learner: Any, run: Any, weight: Any, halves: int) -> int:
    """One unit, and each mistake goes straight into its `weight`."""
    x, signs = data[0], data[1]
    order, start, stop = span
    state, lag = learner[0], learner[1][0]
    real, place, ahead = state.dtype.type, bias_column(state), run.rows_ahead
    bias, margin, ties_fire = state[WEIGHT, 0, place], real(run.margin), run.ties_fire
    rate, bias_rate = real(run.rate), real(run.bias_rate)
    plain = not run.averaging and not len(data[3])
    mistakes, poison = 0, real(0)
    for position in range(start, stop):
        row = _row_at(order, position)
        sign = real(signs.flat[np.uint64(row)])
        score = dot(x, row, weight, halves, _upcoming(data, order, position, ahead)) + bias
        # A true branch, so that the CPU starts on the next rows before this one is decided.
        if sign * score > margin:
            continue
        if score == 0 and is_right(sign, score, margin, ties_fire):
            continue
        poison += real(0) * score  # NaN from here on if the score is not finite
        if plain:
            mistakes += 1
            add_row(x, row, weight, halves, sign * rate, lag, 0.0)
            bias += sign * bias_rate
            continue
        pull = sign * weight_of(data, row)
        if pull:
            mistakes += 1
            clock = clock_at(run, position)
            add_row(x, row, weight, halves, pull * rate, lag, clock)
            bias = moved_bias(bias, pull * bias_rate, lag, place, clock)
    state[WEIGHT, 0, place] = bias
    run.overflowed |= poison != 0
    return mistakes


@inlined
def _classic_in_memory(x: Any, data: Any, span: Any, learner: Any, run: Any) -> int:
    weight = learner[0][WEIGHT, 0]
    return _classic(data, span, learner, run, weight, halves_of(weight))


@inlined
def _copy(source: Any, target: Any, halves: int) -> None:
    for k in range(STACK_VECTORS):
        if 2 * k < halves:
            store(target, k * lanes(source), load(source, k * lanes(source)))


@inlined
def _classic_in_registers(job: Any, halves: int) -> int:
    data, span, learner, run = job
    weight = stack_buffer(learner[0])
    _copy(learner[0][WEIGHT, 0], weight, halves)
    mistakes = _classic(data, span, learner, run, weight, halves)
    _copy(weight, learner[0][WEIGHT, 0], halves)
    return mistakes


@inlined
def _classic_by_width(x: np.ndarray, data: Any, span: Any, learner: Any, run: Any) -> int:
    """Holds a copy of the loop for each short width, so that no width waits for a compile."""
    job, halves = (data, span, learner, run), halves_of(learner[0])
    if 2 * x.shape[1] <= lanes(x):
        return _classic_in_registers(job, np.int64(1))
    if halves == 2:
        return _classic_in_registers(job, np.int64(2))
    if halves == 4:
        return _classic_in_registers(job, np.int64(4))
    if halves == 6:
        return _classic_in_registers(job, np.int64(6))
    if halves == 8:
        return _classic_in_registers(job, np.int64(8))
    if halves == 10:
        return _classic_in_registers(job, np.int64(10))
    if halves == 12:
        return _classic_in_registers(job, np.int64(12))
    if halves == 14:
        return _classic_in_registers(job, np.int64(14))
    if halves == 16:
        return _classic_in_registers(job, np.int64(16))
    return _classic_in_memory(x, data, span, learner, run)


# The short cut for one additive unit that steps on every mistake.
scan_classic = by_layout(_classic_by_width, _classic_in_memory, inline=False)


@subroutine
def scan_batch(data: Any, span: Any, learner: Any, run: Any) -> int:
    """The short cut for one unit whose weights stay as they are throughout the span.

    Mistakes are listed without a branch, a block at a time, and then gathered.
    """
    x, signs = data[0], data[1]
    order, start, stop = span
    weight, real = learner[0][WEIGHT, 0], learner[0].dtype.type
    bias, halves, margin = weight[bias_column(weight)], halves_of(weight), real(run.margin)
    ahead, ties_fire, listed = run.rows_ahead, run.ties_fire, stack_buffer(order)
    block = min(2 * ahead, STACK_VECTORS * lanes(order))  # still in the cache when gathered
    mistakes, poison = 0, real(0)
    for first in range(start, stop, block):
        count = 0
        for position in range(first, min(first + block, stop)):
            row = _row_at(order, position)
            score = dot(x, row, weight, halves, _upcoming(data, order, position, ahead)) + bias
            poison += real(0) * score
            listed[count] = row
            count += not is_right(real(signs.flat[np.uint64(row)]), score, margin, ties_fire)
        for k in range(count):
            row = np.int64(listed[k])
            pull = real(signs.flat[np.uint64(row)]) * weight_of(data, row)
            if pull:
                mistakes += 1
                gather(x, row, np.int64(0), pull, learner, run)
    if mistakes and not run.pending:
        run.pending_since = start
    run.pending += mistakes
    run.overflowed |= poison != 0
    return mistakes


@subroutine
def scan(data: Any, span: Any, learner: Any, run: Any) -> int:
    """Any outputs and any link. It steps only once `run.mistakes_per_step` have gathered."""
    x = data[0]
    order, start, stop = span
    state, lag, scratch, _, _, missed = learner
    weights, scores, pull = state[WEIGHT], scratch[SCORES], scratch[PULL]
    real, place = state.dtype.type, bias_column(state)
    direct = run.link == ADDITIVE and run.mistakes_per_step == 1
    mistakes = 0
    for position in range(start, stop):
        row = _row_at(order, position)
        if not score_row(x, row, weights, _upcoming(data, order, position, run.rows_ahead), scores):
            run.overflowed = True
        if not judge(data, row, scores, real(run.margin), run.ties_fire, pull):
            continue
        row_weight, clock = weight_of(data, row), clock_at(run, position)
        if not row_weight:
            continue
        mistakes += 1
        if len(missed):
            missed[np.uint64(position)] = True
        # Listed without a branch, over the scores, since which outputs move cannot be predicted.
        moving = 0
        for output in range(len(weights)):
            scores[np.uint64(moving)] = output
            moving += pull[output] != 0
        for k in range(moving):
            output = int(scores[k])
            size, weight = pull[output] * row_weight, weights[output]
            if direct:
                add_row(x, row, weight, halves_of(state), size * real(run.rate), lag[output], clock)
                change = size * real(run.bias_rate)
                weight[place] = moved_bias(weight[place], change, lag[output], place, clock)
            else:
                gather(x, row, output, size, learner, run)
        if not direct:
            if not run.pending:
                run.pending_since = position
            run.pending += 1
            if run.pending == run.mistakes_per_step:
                take_step(learner, run.pending, clock, run)
    return mistakes
