"""The most mistakes that each rule can make, one example at a time and in any order."""

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from torchperc.checks import require_choice, require_count
from torchperc.theory.certificate import certify
from torchperc.theory.rationals import Vector, exact, exact_vector, setting, squared_norm
from torchperc.theory.signed_rows import lowest_score, signed_rows, squared_radius
from torchperc.theory.units import bias_first, from_threshold_one

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def largest_nu(x: Any, c: Any) -> Fraction:
    """Return c/R², the largest step that `lnu_bound` admits. R² is the maximum of ‖(1, x)‖².

    Example:
        >>> largest_nu([[0, 1], [1, 1]], c=0.5)
        Fraction(1, 6)
    """
    return setting(c, "c") / squared_radius(signed_rows(x, np.ones(np.shape(x)[:1])))


def checked_target(rows: "csr_array", v: Any, c: Fraction, nu: Fraction) -> Vector:
    """Return v as (−θ, w), if s(v·x' − 1) ≥ c on every row and ν ≤ c/R²."""
    target = bias_first(from_threshold_one(v), rows.shape[1] - 1)
    lowest, row = lowest_score(rows, target)
    if lowest < c:
        raise ValueError(
            f"(v, c) is no certificate: s(v·x' − 1) is {float(lowest)} on row {row}, "
            f"below c = {float(c)}"
        )
    if nu > (limit := c / squared_radius(rows)):
        raise ValueError(f"the bound needs nu ≤ c/R² = {float(limit)}, not {float(nu)}")
    return target


def lnu_bound(x: Any, t: Any, v: Any, c: Any, nu: Any = None) -> int:
    """Return ⌊‖v‖²/(νc)⌋, the bound for L_ν from `Perceptron(n, threshold=1)`.

    Args:
        x: The rows.
        t: Their labels.
        v: A threshold-1 unit with s(v·(1, x) − 1) ≥ c on every row, as from `margin_lemma`.
        c: Its margin.
        nu: The step, at most c/R², which is the default.

    Example:
        >>> lnu_bound([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], v=[-2, 2, 2], c=0.5)
        144
    """
    c, nu = setting(c, "c"), largest_nu(x, c) if nu is None else setting(nu, "nu")
    v = exact_vector(v, "v")
    checked_target(signed_rows(x, t), v, c, nu)
    return math.floor(squared_norm(v) / (nu * c))


def best_separator(x: Any, t: Any) -> Vector:
    """Return the separator that `certify` finds, or raise an error."""
    found = certify(x, t)
    if found.separator is None:
        verdict = "could not be proved" if found.separable is None else "are not"
        raise ValueError(f"a mistake bound needs separable data, and these {verdict} separable")
    return found.separator


def novikoff_bound(x: Any, t: Any, unit: Any = None, *, nu: Any = None) -> int:
    """Return ⌊R²/γ²⌋, the bound from zero for any step.

    Args:
        x: The rows.
        t: Their labels.
        unit: The unit whose margin is γ; by default the best that `certify` finds.
        nu: Return ⌊(R² + 2/ν)/γ²⌋ instead, the bound for L_ν from threshold 1 for any ν.

    Example:
        >>> square, either = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 1]
        >>> novikoff_bound(square, either), novikoff_bound(square, either, nu=1)
        (27, 45)
    """
    rows, extra = signed_rows(x, t), 0 if nu is None else 2 / setting(nu, "nu")
    u = best_separator(x, t) if unit is None else bias_first(unit, rows.shape[1] - 1)
    lowest, row = lowest_score(rows, u)
    if lowest <= 0:
        raise ValueError(f"the unit has no margin: row {row} is on its plane or on the wrong side")
    return math.floor((squared_radius(rows) + extra) * squared_norm(u) / lowest**2)


def winnow_bound(
    n: int, k: int, *, alpha: Any = 2, threshold: Any = None, variant: str = "winnow2"
) -> int:
    """Return Winnow's bound for a monotone disjunction of k of the n bits, from weights of 1.

    With U = k⌈log_α θ⌉, it is n/θ + αU for "winnow1" and αn/((α − 1)θ) + (α + 1)U for "winnow2".
    The threshold θ is at least 1, and n by default.

    Example:
        >>> winnow_bound(1024, 8), winnow_bound(1024, 8, variant="winnow1")
        (242, 161)
    """
    n, k = require_count(n, "n"), require_count(k, "k", least=0)
    require_choice(variant, "variant", ("winnow1", "winnow2"))
    alpha = setting(alpha, "alpha", above=1)
    theta = exact(n if threshold is None else threshold, "threshold")
    if k > n or theta < 1:
        raise ValueError(f"the bound needs k ≤ n and threshold ≥ 1, not k = {k} and θ = {theta}")
    steps = math.ceil(math.log(theta) / math.log1p(alpha - 1) * (1 + 1e-12))
    if 0 < steps < 10_000 and alpha ** (steps - 1) >= theta:  # θ is a power of α, or nearly
        steps -= 1
    if variant == "winnow1":
        return math.floor(n / theta + alpha * k * steps)
    return math.floor(alpha * n / ((alpha - 1) * theta) + (alpha + 1) * k * steps)


def normalized_winnow_bound(n: int, margin: Any, largest: Any = 1) -> int:
    """Return ⌊2X² ln n / γ²⌋, the bound for weights softmax(z), θ = 0 and the step η = γ/X².

    Balanced Winnow without a bias is this learner on (x, −x), so n is then twice the features.

    Args:
        n: The number of weights, at least 2.
        margin: γ, such that some probability vector u has s·u·x ≥ γ on every row.
        largest: X, the largest |xᵢ|.

    Example:
        >>> normalized_winnow_bound(100, margin=0.25)
        147
    """
    ratio = setting(largest, "largest") / setting(margin, "margin")
    if ratio < 1:
        raise ValueError(f"no row can have margin {margin} if its largest value is {largest}")
    return math.floor(2 * ratio**2 * Fraction(math.log(require_count(n, "n", least=2))))
