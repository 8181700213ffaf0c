"""Intervals from order statistics, which assume nothing about the distribution."""

import math

import numpy as np


def median_interval(values: np.ndarray, risk: float) -> tuple[float, float]:
    """Return an interval that misses the population's median with probability at most `risk`.

    It inverts the exact sign test. Ties only make it safer, and too few values make it unbounded.

    Example:
        >>> median_interval(np.arange(1, 11), risk=0.05)
        (2.0, 9.0)
    """
    from scipy.special import bdtr

    count = len(values)
    tails = bdtr(np.arange(count), count, 0.5)
    rank = int((2 * tails <= risk).sum())
    padded = np.concatenate([[-math.inf], np.sort(values), [math.inf]])
    return float(padded[rank]), float(padded[-1 - rank])


def fewest_values(risk: float) -> int:
    """Return how many values `median_interval` needs for a bounded interval."""
    return math.ceil(math.log2(2 / risk))
