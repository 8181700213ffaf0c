"""Rescales a table's features with figures taken from the training rows alone."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """(x − offset) / spread for each feature, perhaps in [0, 1] and followed by complements."""

    offset: np.ndarray
    spread: np.ndarray
    complements: bool

    @classmethod
    def for_rule(cls, x: np.ndarray, rule: str) -> "Scaling":
        """Standardise; or, as Winnow's weights are all positive, give it each x and 1 − x."""
        low, high = x.min(0), x.max(0)
        varies = high > low
        if rule == "winnow":
            return cls(low, np.where(varies, high - low, np.inf), complements=True)
        size = np.where(varies, np.maximum(high, -low), 1)  # keeps squares in range
        unit = x / size
        spread = np.where(varies, unit.std(0) * size, np.inf)  # a constant becomes 0
        return cls(unit.mean(0) * size, spread, complements=False)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        scaled = (x - self.offset) / self.spread
        if not self.complements:
            return scaled
        scaled = scaled.clip(0, 1)
        return np.hstack([scaled, 1 - scaled])

    def __str__(self) -> str:
        return "scaled to [0, 1], with complements" if self.complements else "standardised"
