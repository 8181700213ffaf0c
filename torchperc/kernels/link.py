"""From Winnow's exponents to its weights, in loops that LLVM vectorises."""

import math

import numpy as np

from torchperc.kernels.jit import inlined, subroutine
from torchperc.kernels.state import BALANCED, EXPONENT, RATE, START, WEIGHT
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


@subroutine
def relink(state: np.ndarray, link: int, alpha: float, powers: np.ndarray) -> None:
    """Set each learning weight to start·α^z, or to α^z − α^−z for balanced Winnow."""
    weight, rate, exponent, start = state[WEIGHT], state[RATE], state[EXPONENT], state[START]
    bits = math.log2(alpha)
    for j in range(len(weight)):
        power = _exp2(exponent[j] * bits)
        value = power - 1 / power if link == BALANCED else start[j] * power
        weight[j] = value if rate[j] != 0 else weight[j]
    if bits == np.floor(bits):
        return
    for j in range(len(weight)):
        z = exponent[j]
        if z == np.floor(z) and abs(z) <= _EXACT_POWERS and rate[j] != 0:
            up, down = powers[_EXACT_POWERS + int(z)], powers[_EXACT_POWERS - int(z)]
            weight[j] = up - down if link == BALANCED else start[j] * up
