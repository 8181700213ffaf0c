"""Finite problems whose difficulty is known."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from torchperc.checks import require_choice, require_count
from torchperc.theory.cube import corners
from torchperc.theory.nested import Nested
from torchperc.theory.rationals import setting

MAX_VALUES = 2**30

# Sylvester's rows by the number of ones in their index. Neighbours differ in at most two bits.
_HASTAD_ORDERS = {
    2: [0, 1],
    4: [0, 1, 2, 3],
    8: [0, 1, 2, 4, 5, 3, 6, 7],
    16: [0, 1, 2, 4, 8, 9, 3, 5, 6, 10, 12, 13, 7, 11, 14, 15],
}


class Problem(TensorDataset):
    """A TensorDataset of (N, n) float32 rows `x` and their (N,) 0/1 labels `t`.

    Example:
        >>> Problem([[0], [1]], [False, True]).t
        tensor([0, 1])
    """

    def __init__(self, x: Any, t: Any) -> None:
        self.x, self.t = torch.as_tensor(x).float(), torch.as_tensor(t).long()
        super().__init__(self.x, self.t)


def require_size(rows: int, n: int) -> None:
    """Refuse a table that would fill the memory."""
    if require_count(n, "n") * require_count(rows, "the number of rows") > MAX_VALUES:
        raise ValueError(f"{rows:,} rows of {n:,} values exceed the limit of {MAX_VALUES:,} values")


def _require_literals(n: int, k: int) -> None:
    if require_count(k, "k") > require_count(n, "n"):
        raise ValueError(f"k must be at most n = {n}, not {k}")


def unit_vectors(random: np.random.Generator, rows: int, n: int) -> np.ndarray:
    """Draw rows uniformly from the unit sphere."""
    x = random.standard_normal((rows, n))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def with_margin(rows: int, n: int, margin: float, seed: int = 0) -> Problem:
    """Return (rows, n) points of the unit sphere with |u·x| ≥ `margin`, for a random unit u.

    The label is u·x > 0. Uniform points that are nearer move out, so many lie right on the margin.

    Example:
        >>> from torchperc.theory import certify
        >>> problem = with_margin(500, 5, margin=0.1)
        >>> round(certify(problem.x, problem.t).margin, 4)
        0.1
    """
    require_size(rows, require_count(n, "n", least=2))
    gap = float(setting(margin, "margin", below=1)) + 2**-23  # room for rounding to float32
    random = np.random.default_rng(require_count(seed, "seed", least=0))
    normal, x = unit_vectors(random, 1, n), unit_vectors(random, rows, n)
    height = x @ normal.T
    moved = np.copysign(np.clip(abs(height), gap, 1), height)
    along = (x - height * normal) * np.sqrt((1 - moved**2) / (1 - height**2))
    return Problem(along + moved * normal, moved[:, 0] > 0)


def disjunction(rows: int, n: int, k: int, seed: int = 0, *, negated: int = 0) -> Problem:
    """Return (rows, n) random bits, labelled by x₁ | … | x_k with the first `negated` negated.

    Each literal and each other bit is 1 with chance 1 − 2^(−1/k), which balances the labels.

    Example:
        >>> problem = disjunction(100, n=20, k=3)
        >>> torch.equal(problem.t, problem.x[:, :3].amax(1).long())
        True
    """
    require_size(rows, n)
    _require_literals(n, k)
    if require_count(negated, "negated", least=0) > k:
        raise ValueError(f"negated must be at most k = {k}, not {negated}")
    random = np.random.default_rng(require_count(seed, "seed", least=0))
    literals = random.random((rows, n), np.float32) < 1 - 2 ** (-1 / k)
    return Problem(literals ^ (np.arange(n) < negated), literals[:, :k].any(1))


def hard_disjunction(n: int, k: int, *, threshold_one: bool = False) -> Problem:
    """Return 2k(n − k + 1) + 1 examples of x₁ | … | x_k, all missed by the perceptron from zero.

    The row b of all the irrelevant bits alternates with b + eⱼ, for each j ≤ k in turn. Keep the
    order. `threshold_one` puts e₁ first, which makes it as hard from threshold 1 with ν ≥ 1.

    Example:
        >>> len(hard_disjunction(16, 2))
        61
    """
    _require_literals(n, k)
    repeats = n - k + 1
    require_size(2 * k * repeats + 1, n)
    x = torch.zeros(2 * k * repeats + 1, n)
    x[:, k:] = 1
    x[1::2, :k] = torch.eye(k).repeat_interleave(repeats, 0)
    if threshold_one:
        x = torch.cat([torch.eye(1, n), x])
    return Problem(x, x[:, :k].any(1))


def odd_max_bit(n: int) -> Problem:
    """Return the (2ⁿ, n) `corners`, labelled 1 where the highest set bit has an odd index.

    Whole weights for it grow like the Fibonacci numbers.

    Example:
        >>> odd_max_bit(3).t.tolist()
        [0, 1, 0, 0, 1, 1, 1, 1]
    """
    x, even = corners(n), [i % 2 == 0 for i in range(1, n + 1)]
    return Problem(x, Nested(tuple(even), tuple(not one for one in even[1:]))(x))


def sylvester(n: int) -> Tensor:
    """Return Sylvester's n × n Hadamard matrix."""
    from scipy.linalg import hadamard

    require_size(n, n)
    if n & (n - 1):
        raise ValueError(f"n must be a power of 2, not {n}")
    return torch.from_numpy(hadamard(n, np.float32))


def hastad(n: int) -> Problem:
    """Return all (2ⁿ, n) rows of ±1, labelled by the last nonzero h·x over the Hadamard rows h.

    The label is 1 where that is positive. This function, in the style of Håstad's, needs very
    large weights. n is 2, 4, 8 or 16.

    Example:
        >>> hastad(2).t.tolist()
        [0, 1, 0, 1]
    """
    require_choice(n, "n", tuple(_HASTAD_ORDERS))
    x = 2 * corners(n).float() - 1
    signs = (x @ sylvester(n)[_HASTAD_ORDERS[n]].T).sign()
    return Problem(x, signs @ 2.0 ** torch.arange(n) > 0)  # each sign outweighs all before it
