"""Labelled data as the rows s·(1, x), and exact answers about them.

With s = ±1 for the label, a vector u separates the data when every row·u is above 0.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from scipy import sparse

from torchperc.arrays import as_array, as_rows, as_tensor
from torchperc.targets import positives
from torchperc.theory.rationals import integers, squared_norm

MAX_VALUE = 1e100  # so that squares stay finite
_EPSILON = np.finfo(np.float64).eps
_UNDERFLOW = 1e-200  # above all that a row of such values can lose to subnormal numbers


def _features(x: Any) -> sparse.csr_array:
    if isinstance(x, torch.Tensor) and x.layout != torch.strided:
        x = as_array(as_rows(x))
    elif sparse.issparse(x):
        as_rows(x)  # checks the indices, which SciPy trusts
    else:
        x = _floats(x)
    if x.ndim != 2 or not x.shape[0]:
        raise ValueError(f"x must have shape (rows, features) with at least one row, not {x.shape}")
    x = sparse.csr_array(x, copy=True)
    x.sum_duplicates()
    x.data = _floats(x.data)
    x.eliminate_zeros()
    return x


def _floats(values: Any) -> np.ndarray:
    """Return the values as float64, unless that would change one."""
    if isinstance(values, torch.Tensor):
        values = as_tensor(values, "x").detach().cpu()
        values = values.double() if values.is_floating_point() else values
    given = np.asarray(values)
    floats = as_tensor(given, "x").double().numpy()
    if not (abs(floats) <= MAX_VALUE).all():
        raise ValueError(f"x holds NaN, infinity or a value beyond ±{MAX_VALUE:g}")
    with np.errstate(invalid="ignore"):
        if (floats.astype(given.dtype, copy=False) != given).any():
            raise ValueError("x holds values that float64 would round; convert it first")
    return floats


def signed_rows(x: Any, t: Any) -> sparse.csr_array:
    """Return the rows s·(1, x) for dense or sparse x and binary t. Column 0 holds s."""
    x, t = _features(x), as_tensor(t, "t").detach().cpu()
    if t.shape not in ((x.shape[0],), (x.shape[0], 1)):
        raise ValueError(f"x has {x.shape[0]} rows, but t has shape {tuple(t.shape)}")
    rows = sparse.hstack([sparse.csr_array(np.ones((len(t), 1))), x], format="csr")
    rows.data *= np.repeat(np.where(positives(t.flatten()), 1.0, -1.0), np.diff(rows.indptr))
    return rows


def signs(rows: sparse.csr_array) -> np.ndarray:
    return rows.data[rows.indptr[:-1]]


def lowest_score(rows: sparse.csr_array, u: Sequence[Fraction]) -> tuple[Fraction, int]:
    """Return the exact minimum of row·u, and a row that has it."""
    numerators, denominator = integers(u)
    largest = max(map(abs, numerators)) or 1
    rounded = np.array([numerator / largest for numerator in numerators])
    # Floats rule most rows out. In any order of summation they err by less than `slack`.
    scores = rows @ rounded
    slack = (np.diff(rows.indptr) + 4) * _EPSILON * (abs(rows) @ abs(rounded)) + _UNDERFLOW
    (close,) = np.nonzero(scores - slack <= (scores + slack).min())
    part = rows[close]
    values, scale = integers(part.data.tolist())
    terms = np.array(values, object) * np.array(numerators, object)[part.indices]
    sums = np.add.reduceat(terms, part.indptr[:-1])
    return Fraction(sums.min(), scale * denominator), int(close[sums.argmin()])


def squared_radius(rows: sparse.csr_array) -> Fraction:
    """Return R², the exact maximum of ‖(1, x)‖²."""
    squares = rows.power(2).sum(axis=1)
    (close,) = np.nonzero(squares >= squares.max() * (1 - 4 * rows.shape[1] * _EPSILON))
    sizes = {abs(rows.data[rows.indptr[i] : rows.indptr[i + 1]]).tobytes() for i in close}
    return max(squared_norm(np.frombuffer(size).tolist()) for size in sizes)
