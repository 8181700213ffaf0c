"""Rescales features with figures taken from the training rows alone.

Rows are NumPy arrays or SciPy CSR matrices. Every scaling is affine, so a model of the scaled rows
is also a linear model of the raw ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

# With more than this share of entries stored, a sparse matrix is about as large as a dense one.
_DENSE_SHARE = 1 / 3


@dataclass(frozen=True)
class Scaling:
    """(x − offset) / spread for each feature, perhaps followed by the complements 1 − that."""

    offset: np.ndarray
    spread: np.ndarray
    complements: bool = False

    @classmethod
    def for_rule(cls, x: Any, rule: str) -> "Scaling":
        """Standardise; or, as Winnow's weights are all positive, give it [0, 1] and complements.

        Sparse rows are left alone. For the Winnows, rows that are mostly zeros are only divided by
        each feature's largest size, however they are stored.
        """
        is_dense, features = isinstance(x, np.ndarray), x.shape[1]
        if not is_dense and "winnow" not in rule:
            return cls(np.zeros(features), np.ones(features))
        if "winnow" in rule:
            x = x if is_dense else _canonical(x)
            if np.count_nonzero(x if is_dense else x.data) < _DENSE_SHARE * x.shape[0] * features:
                size = abs(x).max(axis=0)
                size = (size if is_dense else size.toarray()).reshape(-1).astype(np.float64)
                return cls(np.zeros(features), np.where(size, size, 1))
            x = x if is_dense else x.toarray()

        low, high = x.min(0).astype(np.float64), x.max(0).astype(np.float64)
        varies = high > low  # a constant becomes 0, whatever comes later
        if rule == "winnow":
            return cls(low, np.where(varies, high - low, np.inf), complements=True)
        size = np.where(varies, np.maximum(high, -low), 1)  # keeps squares in range
        unit = x / size
        return cls(unit.mean(0) * size, np.where(varies, unit.std(0) * size, np.inf))

    @property
    def keeps_zeros(self) -> bool:
        return not self.complements and not self.offset.any()

    def __call__(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            if not self.keeps_zeros:
                return self(x.toarray())
            if (self.spread == 1).all():
                return x
            return type(x)((x.data / self.spread[x.indices], x.indices, x.indptr), shape=x.shape)
        scaled = x - self.offset
        scaled /= self.spread
        return np.hstack([scaled, 1 - scaled]) if self.complements else scaled

    def raw_model(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (outputs, features) weight and the bias that score raw rows alike."""
        weight = weight.astype(np.float64)
        if self.complements:
            direct, complement = np.hsplit(weight, 2)
            weight, bias = direct - complement, bias + complement.sum(1)
        weight = weight / self.spread
        return weight, bias - weight @ self.offset

    def __str__(self) -> str:
        if self.keeps_zeros:
            return "raw" if (self.spread == 1).all() else "rescaled"
        return "scaled to [0, 1], with complements" if self.complements else "standardised"


def _canonical(x: Any) -> Any:
    """Add up repeated entries, in a copy: SciPy would do it to the caller's arrays."""
    x = x.astype(np.float64)
    x.sum_duplicates()
    return x
