"""`certify`: whether a plane separates the data, with a proof either way."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from torchperc.theory.rationals import Vector, integers, setting, square_root, squared_norm
from torchperc.theory.signed_rows import lowest_score, signed_rows, signs, squared_radius

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_RANK = 6000  # the solver is cubic in this
VERDICT_WORK = 4e10
MARGIN_WORK = 2e9


@dataclass(frozen=True, eq=False)
class Certificate:
    """What `certify` proved. Lengths are those of x' = (1, x), and s = ±1 is the label.

    Attributes:
        separable: True, False, or None where neither could be proved.
        radius: R = max ‖x'‖, rounded up.
        margin: γ = 1/‖u‖, rounded down.
        mistake_bound: Novikoff's ⌊(R/γ)²⌋, for the perceptron from zero in any order.
        optimal: Whether the margin is proved to be the largest. It is valid either way.
        separator: The exact u, bias first, with min s·u·x' = 1.
        witness: A point in the convex hulls of both classes, rounded to floats.
        multipliers: The exact λ > 0 by row, with Σλ = 1 and Σλ·s·x' = 0.

    Example:
        >>> found = certify([[0], [1]], [0, 1])
        >>> found.separable, found.mistake_bound
        (True, 10)
    """

    separable: bool | None
    radius: float
    margin: float | None = None
    mistake_bound: int | None = None
    optimal: bool = False
    separator: Vector | None = field(default=None, repr=False)
    witness: np.ndarray | None = field(default=None, repr=False)
    multipliers: dict[int, Fraction] | None = field(default=None, repr=False)

    def threshold_one(self, c: Any) -> Vector:
        """Return v = (1, 0, …, 0) + c·u, which has s(v·x' − 1) ≥ c on every row."""
        if self.separator is None:
            raise ValueError("the data are not known to be separable, so there is no such v")
        c = setting(c, "c")
        bias, *weights = (c * value for value in self.separator)
        return (1 + bias, *weights)


def certify(x: Any, t: Any) -> Certificate:
    """Prove that a plane separates the classes, or that none does.

    Exactly one of these exists: a u with s·u·x' ≥ 1 on every row, or λ ≥ 0 with Σλ = 1 and
    Σλ·s·x' = 0. Whichever is found is checked without rounding, on the values as they are stored.

    Args:
        x: (N, features), as an array, a tensor or a SciPy sparse matrix.
        t: (N,) labels: 0/1, ±1 or bool. One class alone is separable.

    Example:
        >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> certify(square, [0, 0, 0, 1]).mistake_bound
        51
        >>> certify(square, [0, 1, 1, 0]).witness
        array([0.5, 0.5])
    """
    from torchperc.theory.exact_search import nearest_point  # the solvers are slow to import
    from torchperc.theory.float_search import guess, guess_in_any_units

    rows = signed_rows(x, t)
    width, used = rows.shape[1], np.unique(rows.indices)
    rows = rows[:, used]
    if min(rows.shape[0], len(used) - 1) > MAX_RANK:
        raise ValueError(
            f"certify takes at most {MAX_RANK:,} rows or at most {MAX_RANK:,} features in use, "
            f"but x has {rows.shape[0]:,} and {len(used) - 1:,}"
        )
    r2 = squared_radius(rows)
    radius = square_root(r2, up=True)

    guesses = [guess_in_any_units(rows)]
    if guesses[0].separator is not None:
        guesses.append(guess(rows))  # the margin, unlike the verdict, depends on the units
    proved = [u for one in guesses if (u := _checked_separator(rows, one.separator))]
    mixture = nearest_point(rows, guesses[-1], MARGIN_WORK if proved else VERDICT_WORK)
    if mixture and (u := _checked_separator(rows, mixture.point)):
        proved.append(u)
    if proved:
        best = min(proved, key=squared_norm)
        separator, length = np.full(width, Fraction(0)), squared_norm(best)
        separator[used] = best
        optimal = mixture is not None and length * squared_norm(mixture.point) == 1
        margin = square_root(1 / length, up=False)
        return Certificate(True, radius, margin, math.floor(r2 * length), optimal, tuple(separator))
    if mixture and (point := _checked_witness(rows, mixture.shares)) is not None:
        witness = np.zeros(width)
        witness[used] = point
        return Certificate(False, radius, witness=witness[1:], multipliers=mixture.shares)
    return Certificate(None, radius)


def _checked_separator(rows: "csr_array", u: Any) -> Vector | None:
    """Return u scaled to a lowest score of 1, if it separates."""
    if u is None or not any(u):
        return None
    u = [Fraction(value) for value in u]
    lowest, _ = lowest_score(rows, u)
    return tuple(value / lowest for value in u) if lowest > 0 else None


def _checked_witness(rows: "csr_array", shares: dict[int, Fraction]) -> np.ndarray | None:
    """Return (1, point), if these shares mix each class's rows to one and the same point."""
    part = rows[list(shares)]
    values, scale = integers(part.toarray().ravel().tolist())
    weights = np.array(integers(shares.values())[0], object)
    terms = weights[:, None] * np.array(values, object).reshape(part.shape)
    if weights.min() <= 0 or terms.sum(0).any():
        return None
    return (2 * terms[signs(part) > 0].sum(0) / (scale * weights.sum())).astype(float)
