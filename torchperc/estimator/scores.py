"""The fitted estimator's scores, in NumPy."""

from typing import Any

import numpy as np
import torch

from torchperc.arrays import as_rows, as_tensor
from torchperc.checks import require_finite
from torchperc.targets import align, output_error


def _products(rows: Any, coef: np.ndarray) -> np.ndarray:
    return rows @ (coef[0] if len(coef) == 1 else coef.T)


def checked_scores(rows: Any, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """Return (rows,) scores for one unit, else (rows, units), or say why they are not finite."""
    with np.errstate(all="ignore"):
        scores = _products(rows, coef)
        scores += intercept
        # A bad value in X shows in its row's scores, which spares a pass over X.
        if np.isfinite(scores.sum()) or np.isfinite(scores).all():
            return scores
    require_finite(as_rows(rows), "X")
    raise ValueError(f"the scores overflowed {scores.dtype}: scale the features down")


def settle_ties(
    rows: Any, t: np.ndarray, coef: np.ndarray, intercept: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Move the intercept off a tie that training got right and `predict` would round wrong.

    Return the intercept, and whether it leaves no such row.
    """
    products = _products(rows, coef)
    scores = np.add(products, intercept, out=np.empty_like(products))
    rounding = 64 * np.finfo(scores.dtype).eps * max(abs(scores).max(), abs(intercept).max())

    def near_misses() -> np.ndarray:
        by_row, target = align(torch.from_numpy(scores), as_tensor(t, "y"))
        error = output_error(by_row, target, None)
        return error[(error * by_row).sum(1) <= rounding].numpy()

    if not (error := near_misses()).any():
        return intercept, True
    intercept = intercept - 2 * rounding * np.sign(error.sum(0))
    np.add(products, intercept, out=scores)
    return intercept, not near_misses().any()
