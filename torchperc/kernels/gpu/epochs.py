"""The training kernel: one program a run, its weights in registers, many epochs in a launch."""

import triton
import triton.language as tl

from torchperc.kernels.gpu import layout
from torchperc.kernels.gpu.step import ADDITIVE, INFINITY, WINNOW1, linked, pull_of, stepped

_WEIGHT, _EXPONENT, _START, _ANCHOR = map(
    tl.constexpr, (layout.WEIGHT, layout.EXPONENT, layout.START, layout.ANCHOR)
)
_PLANES, _TAIL, _COUNTERS = map(tl.constexpr, (layout.PLANES, layout.TAIL, len(layout.COUNTERS)))
# Triton would compile again for values of these that are 1 or a multiple of 16.
_VARYING = ("rows", "batch_size", "row_budget", "pause_when_clean", "room", "same_order")


@triton.jit
def _places(plane: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tuple:
    starts = plane + tl.arange(0, HEIGHT)[:, None] * (WIDTH + _TAIL)
    return starts + tl.arange(0, WIDTH)[None, :], starts + WIDTH


@triton.jit
def _load(plane: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tuple:
    weight, bias = _places(plane, HEIGHT, WIDTH)
    return tl.load(weight), tl.load(bias)


@triton.jit
def _store(plane: tl.tensor, weight: tl.tensor, bias: tl.tensor) -> None:
    for_weight, for_bias = _places(plane, weight.shape[0], weight.shape[1])
    tl.store(for_weight, weight)
    tl.store(for_bias, bias)


@triton.jit
def _repeats(anchor: tl.tensor, z: tl.tensor, bias_z: tl.tensor, epochs: tl.tensor) -> tl.tensor:
    """Brent's method: compare with the state after the last epoch that was a power of two."""
    old, old_bias = _load(anchor, z.shape[0], z.shape[1])
    same = tl.max(((z != old) | (bias_z != old_bias)).to(tl.int32)) == 0
    if (epochs & (epochs - 1)) == 0:
        tl.debug_barrier()  # one thread writes what several read
        _store(anchor, z, bias_z)
        tl.debug_barrier()
    return same


@triton.jit
def _row_at(order: tl.tensor, position: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """Past the end this is row 0, so that looking ahead stays inside the data."""
    return tl.load(order + position, position < rows, 0).to(tl.int64)


@triton.jit
def _fetch(
    x: tl.tensor,
    targets: tl.tensor,
    row_weights: tl.tensor,
    row: tl.tensor,
    outputs: tl.tensor,
    features: tl.tensor,
    unit: tl.tensor,
    column: tl.tensor,
    ARGMAX: tl.constexpr,
) -> tuple:
    values = tl.load(x + row * features + column, column < features, 0)
    if ARGMAX:
        target = tl.load(targets + row)
    else:
        target = tl.load(targets + row * outputs + unit, unit < outputs, 0)
    factor = tl.full((), 1, values.dtype) if row_weights is None else tl.load(row_weights + row)
    return values, target, factor


@triton.jit(do_not_specialize=_VARYING)
def train(
    x: tl.tensor,
    targets: tl.tensor,
    row_weights: tl.tensor,
    orders: tl.tensor,
    planes: tl.tensor,
    lag: tl.tensor,
    counters: tl.tensor,
    trail: tl.tensor,
    tally: tl.tensor,
    settings: tl.tensor,
    powers: tl.tensor,
    outputs: tl.tensor,
    features: tl.tensor,
    rows: tl.tensor,
    batch_size: tl.tensor,
    row_budget: tl.tensor,
    pause_when_clean: tl.tensor,
    room: tl.tensor,
    same_order: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    LINK: tl.constexpr,
    ARGMAX: tl.constexpr,
    MARGIN: tl.constexpr,
    MEAN: tl.constexpr,
    BY_MISTAKES: tl.constexpr,
    AVERAGING: tl.constexpr,
    WATCH_CYCLES: tl.constexpr,
) -> None:
    """Continue each run's round; `kernels.gpu.layout` describes the state.

    A run returns after `row_budget` rows of an epoch, once no mistake waits for its step. Its round
    ends early at the first repeated state, and if asked after an epoch without mistakes.

    `targets` is int32: (N,) classes under ARGMAX, else (N, outputs) bits. `orders` is
    (runs, room, rows), or (runs, 1, rows) under `same_order`. Under BY_MISTAKES, `batch_size`
    counts mistakes. `settings` holds the rate, the bias's rate, the margin and log₂ α in float64,
    since Triton would bind Python floats as float32.
    """
    real: tl.constexpr = x.dtype.element_ty
    SIZE: tl.constexpr = HEIGHT * (WIDTH + _TAIL)
    Z: tl.constexpr = _WEIGHT if LINK == ADDITIVE else _EXPONENT
    # Every offset that grows with the data is a multiple of an int64: the run, or a row.
    run = tl.program_id(0).to(tl.int64)
    planes += run * _PLANES * SIZE
    counters += run * _COUNTERS
    unit, column = tl.arange(0, HEIGHT)[:, None], tl.arange(0, WIDTH)[None, :]
    rate, bias_rate = tl.load(settings).to(real), tl.load(settings + 1).to(real)
    margin, log2_alpha = tl.load(settings + 2).to(real), tl.load(settings + 3)

    epochs, position = tl.load(counters), tl.load(counters + 1)
    mistakes, epoch_mistakes = tl.load(counters + 2), tl.load(counters + 3)
    repeated, until = tl.load(counters + 4) != 0, tl.load(counters + 6)
    first_epoch, first_clock = tl.load(counters + 7), tl.load(counters + 8)
    weight, bias = _load(planes + _WEIGHT * SIZE, HEIGHT, WIDTH)
    z, bias_z = _load(planes + Z * SIZE, HEIGHT, WIDTH)
    start, bias_start = _load(planes + _START * SIZE, HEIGHT, WIDTH)
    weight_lag, bias_lag = _load(lag + run * SIZE, HEIGHT, WIDTH)
    tl.debug_barrier()  # no thread may store the new state before all have read the old
    weight = linked(weight, z, start, rate, log2_alpha, powers, LINK)
    bias = linked(bias, bias_z, bias_start, bias_rate, log2_alpha, powers, LINK)
    overflowed = tl.zeros((HEIGHT, 1), tl.int1)

    going = epochs < until
    while going:
        slot = run * room + epochs - first_epoch
        order = orders + tl.where(same_order != 0, run, slot) * rows
        epoch_mistakes = tl.where(position == 0, 0, epoch_mistakes)
        stop, batch_start, pending = tl.minimum(position + row_budget, rows), position, 0
        change, bias_change = tl.zeros((HEIGHT, WIDTH), real), tl.zeros((HEIGHT, 1), real)
        # A row is fetched one turn early and its index two, so that memory overlaps arithmetic.
        row, row_ahead = _row_at(order, position, rows), _row_at(order, position + 1, rows)
        ahead = _fetch(x, targets, row_weights, row, outputs, features, unit, column, ARGMAX)
        while (position < stop) | (pending > 0):
            values, target, factor = ahead
            row, row_ahead = row_ahead, _row_at(order, position + 2, rows)
            ahead = _fetch(x, targets, row_weights, row, outputs, features, unit, column, ARGMAX)
            position += 1

            scores = tl.sum(weight * values, 1, keep_dims=True) + bias
            overflowed |= ~(tl.abs(scores) < INFINITY)
            signs = pull_of(scores, target, unit, unit < outputs, margin, ARGMAX, MARGIN)
            if (tl.max(tl.abs(signs)) > 0) & (factor > 0):
                pull = signs.to(real) * factor
                change += pull * values
                bias_change += pull
                if LINK == WINNOW1:
                    change = tl.where((signs < 0) & (values > 0), -INFINITY, change)
                pending += 1

            count: tl.tensor = pending if BY_MISTAKES else position - batch_start
            if (count == batch_size) | (position == rows):
                if pending > 0:
                    if MEAN:
                        share = (1 / count.to(tl.float64)).to(real)  # float32's / is approximate
                        change, bias_change = share * change, share * bias_change
                    clock = first_clock + epochs * rows
                    clock += position - 1 if BY_MISTAKES else batch_start
                    weight, z, weight_lag = stepped(
                        weight, z, start, weight_lag, change, rate,
                        clock, log2_alpha, powers, LINK, AVERAGING,
                    )  # fmt: skip
                    bias, bias_z, bias_lag = stepped(
                        bias, bias_z, bias_start, bias_lag, bias_change, bias_rate,
                        clock, log2_alpha, powers, LINK, AVERAGING,
                    )  # fmt: skip
                    change, bias_change = tl.zeros_like(change), tl.zeros_like(bias_change)
                    mistakes += pending
                    epoch_mistakes += pending
                batch_start, pending = position, 0

        going = position == rows
        if going:
            epochs += 1
            position -= rows
            _store(trail + slot * SIZE, weight, bias)
            tl.store(tally + 2 * slot, mistakes)
            tl.store(tally + 2 * slot + 1, epoch_mistakes)
            pause = (pause_when_clean != 0) & (epoch_mistakes == 0)
            if WATCH_CYCLES:  # noqa: SIM102
                if ~repeated:
                    same = _repeats(planes + _ANCHOR * SIZE, z, bias_z, epochs)
                    repeated = same & (epoch_mistakes > 0)
                    pause |= repeated
            until = tl.where(pause, epochs, until)
            going = epochs < until

    _store(planes + _WEIGHT * SIZE, weight, bias)
    if LINK != ADDITIVE:
        _store(planes + _EXPONENT * SIZE, z, bias_z)
    if AVERAGING:
        _store(lag + run * SIZE, weight_lag, bias_lag)
    overflowed |= ~(tl.abs(bias) < INFINITY)
    overflowed = tl.max((overflowed | ~(tl.abs(weight) < INFINITY)).to(tl.int32))
    tl.store(counters, epochs)
    tl.store(counters + 1, position)
    tl.store(counters + 2, mistakes)
    tl.store(counters + 3, epoch_mistakes)
    tl.store(counters + 4, repeated.to(tl.int64))
    tl.store(counters + 5, 1, overflowed > 0)
    tl.store(counters + 6, until)
