"""The one step, compiled: z += η Σ (t − y)x, then w = link(z).

`clock` is the number of examples averaged before a change, and 0 without averaging.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, subroutine
from torchperc.kernels.link import link_one, relink
from torchperc.kernels.rows import add_row, bias_column, entry, halves_of, length
from torchperc.kernels.state import ADDITIVE, CHANGE, DIRTY, EXPONENT, START, WEIGHT, WINNOW1
from torchperc.kernels.vector import add_difference, lanes, load, multiply_add, splat, store


@inlined
def z_plane(run: Any) -> int:
    return WEIGHT if run.link == ADDITIVE else EXPONENT


@inlined
def clock_at(run: Any, position: int) -> float:
    return float(run.clock + position) if run.averaging else 0.0


@inlined
def moved_bias(bias: Any, change: Any, lag: np.ndarray, place: int, clock: float) -> Any:
    moved = bias + change
    if clock:
        lag[place] += clock * (np.float64(moved) - np.float64(bias))
    return moved


@inlined
def gather(x: Any, row: int, output: int, pull: Any, learner: Any, run: Any) -> None:
    """Add pull·x[row] to an output's coming step."""
    state, lag, scratch, touched, _, _ = learner
    change, entries = state[CHANGE, output], length(x, row)
    add_row(x, row, change, halves_of(change), pull, lag[output], 0.0)
    change[bias_column(change)] += pull
    scratch[DIRTY, output] = 1
    if run.link == WINNOW1 and pull < 0:
        for k in range(entries):
            j, value = entry(x, row, k)
            change[j] = -np.inf if value > 0 else change[j]

    first = run.touched
    run.touched += entries + 1
    if run.touched <= len(touched):
        for k in range(entries + 1):
            j = entry(x, row, k)[0] if k < entries else bias_column(change)
            touched[first + k, 0], touched[first + k, 1] = output, j


@inlined
def _account(lag: np.ndarray, clock: float, weight: np.ndarray) -> None:
    """Called with −clock before a change and +clock after it, adds clock·Δw to the lag."""
    if clock:
        for j in range(0, len(weight), lanes(weight)):
            add_difference(lag, j, clock, load(weight, j), splat(weight, 0))


@inlined
def _step_touched(learner: Any, share: Any, clock: float, run: Any) -> None:
    state, lag, _, touched, powers, _ = learner
    z, real = state[z_plane(run)], state.dtype.type
    for index in range(run.touched):
        output, j = touched[index, 0], touched[index, 1]
        rate = real(run.bias_rate if j == bias_column(state) else run.rate)
        change, old = state[CHANGE, output, j], np.float64(state[WEIGHT, output, j])
        state[CHANGE, output, j] = 0
        if rate and change:
            z[output, j] += rate * (share * change)
            if run.link != ADDITIVE:
                start = state[START, output, j]
                state[WEIGHT, output, j] = link_one(z[output, j], start, run, powers)
            if clock:
                lag[output, j] += clock * (state[WEIGHT, output, j] - old)


@inlined
def _step_output(learner: Any, output: int, share: Any, clock: float, run: Any) -> None:
    state, lag, _, _, powers, _ = learner
    z, change, real = state[z_plane(run), output], state[CHANGE, output], state.dtype.type
    bias, rate = bias_column(state), real(run.rate)
    _account(lag[output], -clock, state[WEIGHT, output])
    for j in range(0, bias, lanes(z)):
        if rate:
            mean = multiply_add(splat(z, share), load(change, j), splat(z, -0.0))
            store(z, j, multiply_add(splat(z, rate), mean, load(z, j)))
        store(change, j, splat(z, 0))
    z[bias] += real(run.bias_rate) * (share * change[bias])
    change[bias] = 0
    if run.link != ADDITIVE:
        relink(state, output, run, powers)
    _account(lag[output], clock, state[WEIGHT, output])


@subroutine
def take_step(learner: Any, batch_rows: int, clock: float, run: Any) -> None:
    """Apply the mistakes gathered from a batch of `batch_rows` rows."""
    state, _, scratch, touched, _, _ = learner
    share = state.dtype.type(1 / batch_rows if run.mean else 1)
    listed = run.touched <= len(touched)
    if listed:
        _step_touched(learner, share, clock, run)
    for output in range(scratch.shape[1]):
        if scratch[DIRTY, output] and not listed:
            _step_output(learner, output, share, clock, run)
        scratch[DIRTY, output] = 0
    run.pending = run.touched = 0


@subroutine
def penalise(learner: Any, rows: int, clock: float, run: Any) -> None:
    """Shrink z, but not the bias, by the penalty that `rows` rows have earned."""
    state, lag, _, _, powers, _ = learner
    real, steps = state.dtype.type, rows / run.batch_size if run.mean else rows
    factor, cut = real((1 - run.rate * run.l2) ** steps), real(run.rate * run.l1 * steps)
    for output in range(state.shape[1]):
        z = state[z_plane(run), output]
        _account(lag[output], -clock, state[WEIGHT, output])
        for j in range(bias_column(state)):
            scaled = z[j] * factor if z[j] > -np.inf else z[j]
            z[j] = scaled - min(max(scaled, -cut), cut)
        if run.link != ADDITIVE:
            relink(state, output, run, powers)
        _account(lag[output], clock, state[WEIGHT, output])
