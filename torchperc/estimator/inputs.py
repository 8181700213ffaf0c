"""The estimator's X and sample_weight: checked, and split for validation."""

import math
from typing import Any

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import validate_data
from torch import Tensor

from torchperc.arrays import as_array, as_rows, as_tensor
from torchperc.checks import require_amount, require_row_weights
from torchperc.training.data import Batch


def validated(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Return X as an array or a CSR matrix, without a pass over one that already is.

    So its values are not yet checked, nor are its indices; see `indexed_safely`.
    """
    if isinstance(X, Tensor):
        X = as_array(as_rows(X))
    plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
    if plain and not hasattr(estimator, "feature_names_in_"):  # spare the general checks' time
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    X = validate_data(estimator, X, reset=reset, accept_sparse=True, ensure_all_finite=False)
    ready = getattr(X, "format", None) == "csr" and X.dtype in (np.float32, np.float64)
    return X if ready else indexed_safely(X)


def indexed_safely(rows: Any) -> Any:
    """Return dense rows as they are, and sparse ones with the indices that SciPy trusts checked."""
    return rows if isinstance(rows, np.ndarray) else as_array(as_rows(rows))


def row_weights(sample_weight: Any, rows: int, device: torch.device) -> Tensor | None:
    if sample_weight is None:
        return None
    weight = as_tensor(sample_weight, "sample_weight").to(device)
    weight = weight.expand(rows) if weight.ndim == 0 else weight
    require_row_weights(weight, rows, "sample_weight")
    return weight


def hold_out(data: Batch, fraction: float, seed: int) -> tuple[Batch, Batch]:
    """Return rows to train on and to validate on, with each class's share in both if it can be."""
    t = data.t.cpu().numpy()
    held = math.ceil(require_amount(fraction, "validation_fraction") * len(t))
    if not 0 < held < len(t):
        raise ValueError("validation_fraction must leave rows both to train and to validate on")
    fewest = min(held, len(t) - held)
    stratify = t.ndim == 1 and (counts := np.bincount(t)).min() > 1 and fewest >= len(counts)
    parts = train_test_split(
        np.arange(len(t)),
        test_size=held,
        stratify=t if stratify else None,
        random_state=seed % 2**32,
    )
    data = data._replace(x=as_rows(data.x))
    kept, taken = (data.take(torch.from_numpy(np.sort(one)).to(data.t.device)) for one in parts)
    return kept, taken
