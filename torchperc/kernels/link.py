"""From Winnow's exponents to its weights, in loops that LLVM vectorises."""

import math
from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, subroutine
from torchperc.kernels.rows import bias_column
from torchperc.kernels.state import BALANCED, EXPONENT, START, WEIGHT
from torchperc.kernels.vector import float_from_bits

# Taylor coefficients of 2^f, highest first: full float64 accuracy for |f| ≤ 1/2.
_SERIES = np.array([math.log(2) ** n / math.factorial(n) for n in range(13, -1, -1)])
# Past this power, only a power of two has powers that fit a float exactly.
_EXACT_POWERS = 64


def whole_powers(alpha: float) -> np.ndarray:
    """Tabulate α^k around k = 0, so that a tie such as 3² = 9 survives."""
    with np.errstate(over="ignore"):
        return alpha ** np.arange(-_EXACT_POWERS, _EXACT_POWERS + 1.0)


@inlined
def _exp2(power: float) -> float:
    power = min(max(power, -1100.0), 1100.0)
    whole = np.floor(power + 0.5)
    value = 0.0
    for term in range(len(_SERIES)):
        value = value * (power - whole) + _SERIES[term]
    # Two factors, since 2^whole alone may be out of range.
    half = np.int64(whole) >> 1
    rest = np.int64(whole) - half
    return value * float_from_bits((half + 1023) << 52) * float_from_bits((rest + 1023) << 52)


@inlined
def _smooth_link(z: float, start: float, link: int, log2_alpha: float) -> float:
    power = _exp2(z * log2_alpha)
    return power - 1 / power if link == BALANCED else start * power


@inlined
def _in_table(z: float) -> bool:
    return z == np.floor(z) and abs(z) <= _EXACT_POWERS


@inlined
def link_one(z: float, start: float, run: Any, powers: np.ndarray) -> float:
    """Return start·α^z, or α^z − α^−z for balanced Winnow."""
    if not _in_table(z):
        return _smooth_link(z, start, run.link, run.log2_alpha)
    up, down = powers[_EXACT_POWERS + int(z)], powers[_EXACT_POWERS - int(z)]
    return up - down if run.link == BALANCED else start * up


@subroutine
def relink(state: np.ndarray, output: int, run: Any, powers: np.ndarray) -> None:
    """Apply `link_one` to each of an output's parameters that learns."""
    weight, exponent, start = state[WEIGHT, output], state[EXPONENT, output], state[START, output]
    bias, link, log2_alpha = bias_column(weight), run.link, run.log2_alpha
    if run.bias_rate:
        weight[bias] = link_one(exponent[bias], start[bias], run, powers)
    if not run.rate:
        return
    for j in range(bias):
        weight[j] = _smooth_link(exponent[j], start[j], link, log2_alpha)
    if log2_alpha != np.floor(log2_alpha):  # else the loop above was exact
        for j in range(bias):
            if _in_table(exponent[j]):
                weight[j] = link_one(exponent[j], start[j], run, powers)
