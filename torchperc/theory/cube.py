"""Exact counts on the cube {0, 1}ⁿ: points near a plane, and points that a unit gets wrong."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchperc.arrays import as_tensor
from torchperc.checks import require_count
from torchperc.targets import positives
from torchperc.theory.nested import Nested
from torchperc.theory.rationals import exact, integers, setting, square_root, squared_norm
from torchperc.theory.units import as_unit

MAX_ENUMERATED = 22
MAX_SUMS = 2**20
NESTED_CONSTANT = 4 / math.sqrt(3)


def _require_enumerable(n: int) -> None:
    if require_count(n, "n") > MAX_ENUMERATED:
        raise ValueError(f"going through all 2^n points needs n ≤ {MAX_ENUMERATED}, not {n}")


def corners(n: int) -> Tensor:
    """Return the (2ⁿ, n) rows of bits in counting order, with x₁ the lowest bit.

    Example:
        >>> corners(2).tolist()
        [[0, 0], [1, 0], [0, 1], [1, 1]]
    """
    _require_enumerable(n)
    numbers = np.arange(2**n, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return torch.from_numpy(np.unpackbits(numbers, axis=1, count=n, bitorder="little"))


def labelled_by(target: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    """Return the (N,) bool labels that a function gives to (N, n) rows."""
    t = positives(as_tensor(target(x), "the labels")).flatten()
    if len(t) != len(x):
        raise ValueError(f"the target gave {len(t)} labels for {len(x)} rows")
    return t


def _in_integers(unit: Any) -> tuple[list[int], int]:
    weights, threshold = as_unit(unit)
    (*whole_weights, whole_threshold), _ = integers([*weights, threshold])
    return whole_weights, whole_threshold


def _scores(weights: list[int], threshold: int) -> np.ndarray:
    """Return w·x − θ at each of the `corners`."""
    _require_enumerable(len(weights))
    small = sum(map(abs, weights)) + abs(threshold) < 2**62
    scores = np.array([-threshold], np.int64 if small else object)
    for weight in weights:
        scores = np.concatenate([scores, scores + weight])
    return scores


def _plane(unit: Any) -> tuple[list[int], int, Fraction]:
    weights, threshold = _in_integers(unit)
    if not any(weights):
        raise ValueError("the weights are all 0, so the unit has no plane")
    return weights, threshold, squared_norm(weights)


def count_within(unit: Any, tau: Any) -> int:
    """Return the number of points of the cube within distance τ of a unit's plane.

    For a `Nested` function it is min(j, P) + min(j, 2ⁿ − P), with j = ⌊τ‖w‖ + 1/2⌋. Any other
    unit is enumerated.

    Example:
        >>> count_within(Nested.parse("(x1 & ~x2) | x3"), 0.5), count_within(([1, 1], 1), 0)
        (4, 2)
    """
    tau = setting(tau, "tau") if exact(tau, "tau") else 0
    weights, threshold, length = _plane(unit)
    reach = math.isqrt(math.floor(tau**2 * length))  # the largest whole |score| within τ
    if isinstance(unit, Nested):  # whose whole scores are doubled: ±1, ±3, …
        j = (reach + 1) // 2
        return min(j, unit.positives) + min(j, 2**unit.n - unit.positives)
    return int((abs(_scores(weights, threshold)) <= reach).sum())


def gradual_constant(unit: Any) -> float:
    """Return the least c with Pr[distance(x, plane) ≤ τ] ≤ cτ for all τ, on the uniform cube.

    For a `Nested` function it is 4‖w‖/2ⁿ, below `NESTED_CONSTANT` = 4/√3. Any other unit is
    enumerated. A plane through a point of the cube has no such c, and gives infinity.

    Example:
        >>> round(gradual_constant(Nested.parse("(x1 & ~x2) | x3")) ** 2, 9)
        5.25
    """
    weights, threshold, length = _plane(unit)
    if isinstance(unit, Nested):
        density = Fraction(2)
    else:
        sizes, counts = np.unique(abs(_scores(weights, threshold)), return_counts=True)
        if not sizes[0]:
            return math.inf
        density = max(map(Fraction, counts.cumsum().tolist(), sizes.tolist()))
    return square_root(density**2 * length / 4 ** len(weights), up=True)


def exact_error(hypothesis: Any, target: Any) -> Fraction:
    """Return the share of the cube on which a unit and its target differ.

    Args:
        hypothesis: A `Perceptron`, a `Nested` function or a (weights, threshold) pair.
        target: Another unit, or a function from rows of bits to labels; both are enumerated. A
            `Nested` target is not: it takes any weights to n = 40, and small whole ones at any n.

    Example:
        >>> exact_error(([0, 0, 1], 1), Nested.parse("(x1 & ~x2) | x3"))
        Fraction(1, 8)
    """
    weights, threshold = _in_integers(hypothesis)
    n = len(weights)
    if callable(target) and not isinstance(target, Nested | nn.Module):
        truth = labelled_by(target, corners(n).float()).numpy()
    elif (size := len(as_unit(target).weights)) != n:
        raise ValueError(f"the hypothesis has {n} weights, but the target has {size}")
    elif isinstance(target, Nested):
        return Fraction(_errors_on_nested(weights, threshold, target), 2**n)
    else:
        truth = _scores(*_in_integers(target)) >= 0
    return Fraction(int(((_scores(weights, threshold) >= 0) != truth).sum()), 2**n)


def _errors_on_nested(weights: list[int], threshold: int, target: Nested) -> int:
    """Count errors in the n + 1 subcubes on which the target is constant.

    In subcube i, xᵢ decides the label, no later variable does, and the earlier ones are free. Their
    subset sums are kept in two tables that meet in the middle, and equal sums share an entry.
    """
    halves = weights[::2], weights[1::2]
    if max(min(2 ** len(half), sum(map(abs, half))) for half in halves) > MAX_SUMS:
        raise ValueError(
            "above n = 40 the exact error needs whole weights whose sizes add up to at most "
            f"{MAX_SUMS:,}"
        )
    labels = (False, *target.ors)  # a true literal decides an |, and a false one an &
    deciding = [label != negated for label, negated in zip(labels, target.negated, strict=True)]
    later = sum(weight for weight, bit in zip(weights, deciding, strict=True) if not bit)
    errors = int(later < threshold)  # the one point at which nothing decides is positive
    tables = Counter({0: 1}), Counter({0: 1})
    for i, (weight, bit, label) in enumerate(zip(weights, deciding, labels, strict=True)):
        later -= weight * (not bit)
        silent = _pairs_below(*tables, threshold - later - weight * bit)
        errors += silent if label else 2**i - silent
        tables[i % 2].update({total + weight: count for total, count in tables[i % 2].items()})
    return errors


def _pairs_below(left: Counter[int], right: Counter[int], limit: int) -> int:
    totals = sorted(right)
    below = [0, *accumulate(right[total] for total in totals)]
    return sum(count * below[bisect_left(totals, limit - total)] for total, count in left.items())
