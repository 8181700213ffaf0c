"""The one step, on a tile of (outputs, features): z += η Σ (t − y)x, then w = link(z)."""

import triton
import triton.language as tl

from torchperc.kernels import state
from torchperc.kernels.link import whole_powers

ADDITIVE, WINNOW1, BALANCED = map(tl.constexpr, (state.ADDITIVE, state.WINNOW1, state.BALANCED))
INFINITY = tl.constexpr(float("inf"))
_EXACT_POWERS = tl.constexpr(len(whole_powers(2.0)) // 2)


@triton.jit
def _best(scores: tl.tensor, allowed: tl.tensor, unit: tl.tensor) -> tuple:
    """Return the highest allowed score, and the lowest unit that has it."""
    best = tl.max(tl.where(allowed, scores, -INFINITY))
    return best, tl.min(tl.where(allowed & (scores == best), unit, unit.numel))


@triton.jit
def pull_of(
    scores: tl.tensor,
    target: tl.tensor,
    unit: tl.tensor,
    live: tl.tensor,
    margin: tl.tensor,
    ARGMAX: tl.constexpr,
    MARGIN: tl.constexpr,
) -> tl.tensor:
    """Return t − y as integers: `targets.output_error` for one row, negated."""
    if ARGMAX:
        if MARGIN:
            best, rival = _best(scores, live & (unit != target), unit)
            own = tl.sum(tl.where(unit == target, scores, 0))
            output = tl.where(own - best <= margin, rival, target)
        else:
            _, output = _best(scores, live, unit)
        pull = (unit == target).to(tl.int32) - (unit == output).to(tl.int32)
    elif MARGIN:
        pull = tl.where(tl.where(target > 0, scores, -scores) <= margin, 2 * target - 1, 0)
    else:
        pull = target - (scores >= 0).to(tl.int32)
    return tl.where(live, pull, 0)


@triton.jit
def _power(z: tl.tensor, log2_alpha: tl.tensor, powers: tl.tensor) -> tl.tensor:
    """α^z in float64. Whole powers come from a table, so that a tie such as 3² = 9 survives."""
    whole = (z == tl.floor(z)) & (tl.abs(z) <= _EXACT_POWERS)
    exact = tl.load(powers + _EXACT_POWERS + tl.where(whole, z, 0).to(tl.int32))
    return tl.where(whole, exact, tl.exp2(z.to(tl.float64) * log2_alpha))


@triton.jit
def linked(
    weight: tl.tensor,
    z: tl.tensor,
    start: tl.tensor,
    rate: tl.tensor,
    log2_alpha: tl.tensor,
    powers: tl.tensor,
    LINK: tl.constexpr,
) -> tl.tensor:
    """Return the weights for z. Those that do not learn have no exponents, and stay."""
    if LINK == ADDITIVE:
        weight = z
    elif rate != 0:
        if LINK == BALANCED:
            wide = _power(z, log2_alpha, powers) - _power(-z, log2_alpha, powers)
        else:
            wide = start.to(tl.float64) * _power(z, log2_alpha, powers)
        weight = wide.to(z.dtype)
    return weight


@triton.jit
def stepped(
    weight: tl.tensor,
    z: tl.tensor,
    start: tl.tensor,
    lag: tl.tensor,
    change: tl.tensor,
    rate: tl.tensor,
    clock: tl.tensor,
    log2_alpha: tl.tensor,
    powers: tl.tensor,
    LINK: tl.constexpr,
    AVERAGING: tl.constexpr,
) -> tuple:
    """Return the weights, z and the lag after a change that follows `clock` examples."""
    z = tl.where(rate != 0, z + rate * change, z)
    moved = linked(weight, z, start, rate, log2_alpha, powers, LINK)
    if AVERAGING:
        lag += clock.to(tl.float64) * (moved.to(tl.float64) - weight.to(tl.float64))
    return moved, z, lag
