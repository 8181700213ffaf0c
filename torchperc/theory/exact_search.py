"""Finish a guess at the nearest point in rational arithmetic, by Wolfe's method.

A good guess needs one linear solve. More steps follow where rounding misled the guess.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat
from scipy import sparse

from torchperc.theory.float_search import Guess
from torchperc.theory.rationals import Vector, integers, squared_norm
from torchperc.theory.signed_rows import lowest_score


class Mixture(NamedTuple):
    shares: dict[int, Fraction]  # by row: positive, with sum 1
    point: Vector  # Σ share·row


def nearest_point(rows: sparse.csr_array, start: Guess, work: float) -> Mixture | None:
    """Return the best mixture within an allowance of work, which counts bit operations roughly."""
    shares = {
        int(row): fmpq(*share.as_integer_ratio())
        for row, share in zip(start.support, start.shares / start.shares.sum(), strict=True)
    }
    best = None
    while True:
        part = rows[list(shares)]
        bits = max(map(int.bit_length, integers(part.data.tolist())[0]))
        size, used = len(shares), np.unique(part.indices)
        work -= (size + 20) ** 2 * (size + len(used)) * (bits + 16) + 20 * rows.nnz
        if work < 0:
            return best
        values, scale = integers(part[:, used].toarray().ravel().tolist())
        block = fmpz_mat(size, len(used), values)
        goal = _affine_minimiser(block)
        if min(goal) <= 0:
            shares = _step_towards(shares, goal)
            continue

        shares = dict(zip(shares, goal, strict=True))
        point = np.full(rows.shape[1], Fraction(0))
        point[used] = [_fraction(v) for v in (fmpq_mat(1, size, goal) * block / scale).entries()]
        best = Mixture({row: _fraction(s) for row, s in shares.items()}, tuple(point))
        if not point.any():
            return best
        score, row = lowest_score(rows, best.point)
        if score >= squared_norm(best.point):
            return best
        shares[row] = fmpq(0)


def _affine_minimiser(block: fmpz_mat) -> list[fmpq]:
    """Return the coefficients, with sum 1 and any signs, of the rows' shortest combination."""
    size = block.nrows()
    gram = block * block.transpose() + fmpz_mat(size, size, [1] * size**2)
    try:
        solution = fmpq_mat(gram).solve(fmpq_mat(size, 1, [1] * size)).entries()
    except ZeroDivisionError:  # rounding made dependent rows look independent: leave those out
        reduced, _, rank = fmpz_mat([[*row, 1] for row in gram.tolist()]).rref()
        solution = [fmpq(0)] * size
        for row in reduced.tolist()[:rank]:
            solution[next(i for i, value in enumerate(row) if value)] = fmpq(row[-1])
    total = sum(solution, fmpq(0))
    return [value / total for value in solution]


def _step_towards(shares: dict[int, fmpq], goal: list[fmpq]) -> dict[int, fmpq]:
    """Move towards the goal until a share reaches 0, and drop that row."""
    pairs = dict(zip(shares, zip(shares.values(), goal, strict=True), strict=True))
    step = min(now / (now - aim) if now else now for now, aim in pairs.values() if aim <= 0)
    moved = {row: now + step * (aim - now) for row, (now, aim) in pairs.items()}
    return {row: share for row, share in moved.items() if share > 0}


def _fraction(value: fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))
