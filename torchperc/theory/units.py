"""A threshold unit in exact numbers, its threshold-1 form, and the margin lemma."""

from fractions import Fraction
from typing import Any, NamedTuple

from torch import nn

from torchperc.theory.rationals import Vector, exact, exact_vector
from torchperc.theory.signed_rows import lowest_score, signed_rows, signs


class Unit(NamedTuple):
    """Fires where weights·x ≥ threshold."""

    weights: Vector
    threshold: Fraction


def as_unit(unit: Any) -> Unit:
    """Read a linear model with one output, a `Nested` function or a (weights, threshold) pair."""
    if isinstance(unit, nn.Module):
        weight, bias = getattr(unit, "weight", None), getattr(unit, "bias", None)
        if weight is None or weight.shape[:-1] != (1,):
            raise ValueError("the model must be one linear layer with one output")
        unit = weight[0], 0 if bias is None else -bias
    elif hasattr(unit, "weights"):
        unit = unit.weights, unit.threshold
    if not isinstance(unit, tuple | list) or len(unit) != 2:
        raise ValueError("a unit is a Perceptron, a Nested function or (weights, threshold)")
    return Unit(exact_vector(unit[0], "the weights"), exact(unit[1], "the threshold"))


def to_threshold_one(unit: Any) -> Vector:
    """Return w' = (1 − θ, w), which fires where w'·(1, x) ≥ 1.

    Args:
        unit: A `Perceptron`, a `Nested` function or a (weights, threshold) pair.

    Example:
        >>> to_threshold_one(([1, 1], 2)) == (-1, 1, 1)
        True
    """
    weights, threshold = as_unit(unit)
    return (1 - threshold, *weights)


def from_threshold_one(v: Any) -> Unit:
    """Return the weights w and threshold θ = 1 − v₀ of v = (v₀, w).

    Example:
        >>> from_threshold_one([-1, 1, 1]) == ((1, 1), 2)
        True
    """
    v = exact_vector(v, "v")
    return Unit(v[1:], 1 - v[0])


def bias_first(unit: Any, features: int) -> Vector:
    """Return (−θ, w), whose product with (1, x) is the score."""
    weights, threshold = as_unit(unit)
    if len(weights) != features:
        raise ValueError(f"the unit has {len(weights)} weights, but x has {features} features")
    return (-threshold, *weights)


def margin_lemma(x: Any, t: Any, unit: Any) -> tuple[Vector, Fraction]:
    """Turn a unit that gets every row right into (v, c) with s(v·(1, x) − 1) ≥ c > 0.

    With w' the threshold-1 form and μ its highest score on a negative row,
    c = min((1 − μ)/2, 1/2) and v = w'/(1 − c). Without negative rows, c = 1/2.

    Example:
        >>> v, c = margin_lemma([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], ([1, 1], 2))
        >>> v == (-2, 2, 2), c
        (True, Fraction(1, 2))
    """
    rows = signed_rows(x, t)
    u, negative = bias_first(unit, rows.shape[1] - 1), signs(rows) < 0
    gap = lowest_score(rows[negative], u)[0] if negative.any() else Fraction(1)
    if gap <= 0 or lowest_score(rows, u)[0] < 0:
        raise ValueError("the margin lemma needs a unit that gets every row right (a tie fires)")
    c = min(gap, Fraction(1)) / 2
    return tuple(value / (1 - c) for value in to_threshold_one(unit)), c
