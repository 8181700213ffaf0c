"""Nested Boolean functions, and the threshold units that compute them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchperc.arrays import as_tensor
from torchperc.checks import require_count
from torchperc.theory.formula import parse_nested

MAX_LISTED = 12


@dataclass(frozen=True, repr=False)
class Nested:
    """f = (…((l₁ ⋆₂ l₂) ⋆₃ l₃) …) ⋆ₙ lₙ, where lᵢ is xᵢ or ~xᵢ, and each ⋆ is & or |.

    Attributes:
        negated: For each of the n literals, whether it is ~xᵢ.
        ors: For each of the n − 1 operators, whether it is |.

    Example:
        >>> f = Nested.parse("(x1 & ~x2) | x3")
        >>> f([[1, 0, 0], [1, 1, 0]]), f.weights, f.threshold
        (tensor([1, 0]), (1, -2, 4), Fraction(1, 2))
    """

    negated: tuple[bool, ...]
    ors: tuple[bool, ...]

    def __post_init__(self) -> None:
        for name in ("negated", "ors"):
            object.__setattr__(self, name, tuple(map(bool, getattr(self, name))))
        if len(self.ors) != self.n - 1:
            raise ValueError(f"n literals need n − 1 operators, not {self.n} and {len(self.ors)}")

    @classmethod
    def parse(cls, formula: str) -> Self:
        """Read a formula in x1, x2, …, ~, & and |. A ValueError says why one is not nested."""
        return cls(*parse_nested(formula))

    @classmethod
    def all(cls, n: int) -> Iterator[Self]:
        """Return the 2^(2n−1) distinct functions of n ≤ 12 variables."""
        if require_count(n, "n") > MAX_LISTED:
            raise ValueError(f"listing all functions needs n ≤ {MAX_LISTED}; use Nested.random")
        choices = itertools.product((False, True), repeat=2 * n - 1)
        return (cls(choice[:n], choice[n:]) for choice in choices)

    @classmethod
    def random(cls, n: int, seed: int = 0) -> Self:
        """Draw one of the functions of n variables uniformly."""
        random = np.random.default_rng(require_count(seed, "seed", least=0))
        choice = tuple(random.integers(2, size=2 * require_count(n, "n") - 1))
        return cls(choice[:n], choice[n:])

    @property
    def n(self) -> int:
        """The number of variables."""
        return len(self.negated)

    @property
    def weights(self) -> tuple[int, ...]:
        """wᵢ = ±2^(i−1), negative for ~xᵢ."""
        return tuple((-1 if negated else 1) << i for i, negated in enumerate(self.negated))

    @property
    def positives(self) -> int:
        """P, the number of points where f is 1."""
        return 1 + sum(is_or << i for i, is_or in enumerate(self.ors, 1))

    @property
    def threshold(self) -> Fraction:
        """θ. As w·x takes consecutive whole values once each, θ lies just below the top P."""
        return sum(max(weight, 0) for weight in self.weights) - self.positives + Fraction(1, 2)

    def __call__(self, x: Any) -> Tensor:
        """Return the 0/1 labels of (…, n) bits, from the formula itself."""
        x = as_tensor(x, "x")
        if x.shape[-1:] != (self.n,):
            raise ValueError(f"x must have {self.n} bits a row, but has shape {tuple(x.shape)}")
        bits = x.bool()
        if not torch.equal(bits.to(x.dtype), x):
            raise ValueError("x must hold only 0 and 1")
        value = torch.ones_like(bits[..., 0])
        for bit, negated, is_or in zip(
            bits.unbind(-1), self.negated, (False, *self.ors), strict=True
        ):
            literal = ~bit if negated else bit
            value = value | literal if is_or else value & literal
        return value.long()

    def __str__(self) -> str:
        first, *rest = (f"{'~' * negated}x{i}" for i, negated in enumerate(self.negated, 1))
        steps = (f" {'&|'[is_or]} {literal}" for is_or, literal in zip(self.ors, rest, strict=True))
        return "(" * (self.n - 2) + first + ")".join(steps)

    def __repr__(self) -> str:
        return f"Nested.parse({str(self)!r})"
