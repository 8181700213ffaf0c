"""Rescales features with figures taken from the training rows alone.

Rows are NumPy arrays or SciPy CSR matrices. Every scaling is affine, so a model of the scaled rows
is also a linear model of the raw ones.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# With more than this share of entries stored, a sparse matrix is about as large as a dense one.
_DENSE_SHARE = 1 / 3


@dataclass(frozen=True)
class Scaling:
    """u = (x − offset) / spread for each feature, and perhaps more columns.

    Winnow's weights are all positive. To count against a feature it needs either `complements`,
    the columns 1 − u, or, where zeros must stay zeros, `mirrored`, the columns −u and a constant 1.
    """

    offset: np.ndarray
    spread: np.ndarray
    complements: bool = False
    mirrored: bool = False

    @classmethod
    def for_rule(cls, x: Any, rule: str) -> "Scaling":
        """Standardise; or for Winnow, scale to [0, 1] and add complements.

        Sparse rows are left alone. For the Winnows, rows that are mostly zeros are only divided by
        each feature's largest size, however they are stored.
        """
        if not isinstance(x, np.ndarray) and "winnow" not in rule:
            return cls(np.zeros(x.shape[1]), np.ones(x.shape[1]))
        return cls.for_chunks(lambda: [x], rule)

    @classmethod
    def for_chunks(cls, chunks: Callable[[], Iterable[Any]], rule: str) -> "Scaling":
        """Scale rows that come in parts. Each call of `chunks` starts a pass over them."""
        if "winnow" in rule:
            filled, cells, size = 0, 0, np.zeros(1)
            for x in chunks():
                x = x if isinstance(x, np.ndarray) else _canonical(x)
                filled += int(np.count_nonzero(x if isinstance(x, np.ndarray) else x.data))
                cells, size = cells + x.shape[0] * x.shape[1], np.maximum(size, _largest(x))
            if filled < _DENSE_SHARE * cells:
                spread = np.where(size, size, np.inf)
                return cls(np.zeros(len(size)), spread, mirrored=rule == "winnow")

        def dense() -> Iterable[np.ndarray]:
            return (x if isinstance(x, np.ndarray) else _canonical(x).toarray() for x in chunks())

        rows, low, high = 0, np.full(1, np.inf), np.full(1, -np.inf)
        for x in dense():
            rows, low, high = rows + len(x), np.minimum(low, x.min(0)), np.maximum(high, x.max(0))
        varies = high > low  # a constant becomes 0, whatever comes later
        if rule == "winnow":
            return cls(low, np.where(varies, high - low, np.inf), complements=True)
        size = np.where(varies, np.maximum(high, -low), 1)  # keeps squares in range
        mean = sum((x / size).sum(0) for x in dense()) / rows
        variance = sum(((x / size - mean) ** 2).sum(0) for x in dense()) / rows
        return cls(mean * size, np.where(varies, np.sqrt(variance) * size, np.inf))

    @property
    def keeps_zeros(self) -> bool:
        return not self.complements and not self.offset.any()

    def widened_by(self, x: Any) -> "Scaling":
        """Return this scaling, with a spread for each so far constant feature that x varies."""
        if not np.isinf(self.spread).any():
            return self
        if not isinstance(x, np.ndarray):
            x = _canonical(x) if not self.offset.any() else x.toarray()
        size = _largest(x - self.offset if isinstance(x, np.ndarray) else x)
        return replace(self, spread=np.where(np.isinf(self.spread) & (size > 0), size, self.spread))

    def __call__(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return self._sparse(x) if self.keeps_zeros else self(x.toarray())
        scaled = x - self.offset
        scaled /= self.spread
        if self.mirrored:
            return np.hstack([scaled, -scaled, np.ones((len(x), 1))])
        return np.hstack([scaled, 1 - scaled]) if self.complements else scaled

    def _sparse(self, x: Any) -> Any:
        if (self.spread != 1).any():
            x = type(x)((x.data / self.spread[x.indices], x.indices, x.indptr), shape=x.shape)
        if not self.mirrored:
            return x
        from scipy import sparse

        return sparse.hstack([x, -x, type(x)(np.ones((x.shape[0], 1)))], format="csr")

    def raw_model(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (outputs, features) weight and the bias that score raw rows alike."""
        weight = weight.astype(np.float64)
        if self.complements or self.mirrored:
            features = len(self.spread)
            direct, opposite, constant = np.hsplit(weight, [features, 2 * features])
            weight, bias = (
                direct - opposite,
                bias + (constant if self.mirrored else opposite).sum(1),
            )
        weight = weight / self.spread
        return weight, bias - weight @ self.offset

    def __str__(self) -> str:
        if self.keeps_zeros:
            return "rescaled" if self.mirrored or (self.spread != 1).any() else "raw"
        return "scaled to [0, 1], with complements" if self.complements else "standardised"


def _largest(x: Any) -> np.ndarray:
    """Return each feature's largest size."""
    size = abs(x.astype(np.float64, copy=False)).max(axis=0)
    return (size if isinstance(size, np.ndarray) else size.toarray()).reshape(-1)


def _canonical(x: Any) -> Any:
    """Add up repeated entries, in a copy: SciPy would do it to the caller's arrays."""
    x = x.astype(np.float64)
    x.sum_duplicates()
    return x
