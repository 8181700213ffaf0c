"""Hashes that tell whether two sets of rows are the same, at about the speed of reading them."""

import numpy as np
from torch import Tensor

from torchperc.arrays import as_array
from torchperc.sparse import is_sparse

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(rows: Tensor) -> np.ndarray:
    """Return a uint64 for each row, which depends on nothing but that row."""
    rows = rows.cpu()
    if is_sparse(rows):
        entries = (row_hashes(rows.values()) | np.uint64(1)) * row_hashes(rows.col_indices() + 1)
        running = np.concatenate([np.zeros(1, np.uint64), entries.cumsum()])
        return np.diff(running[rows.crow_indices().numpy()])
    if not rows.numel():
        return np.zeros(len(rows), np.uint64)
    raw = np.ascontiguousarray(as_array(rows)).reshape(len(rows), -1).view(np.uint8)
    words = raw.view(next(f"u{size}" for size in (8, 4, 2, 1) if raw.shape[1] % size == 0))
    odd_factors = np.arange(1, 2 * words.shape[1], 2, dtype=np.uint64) * _GOLDEN
    sums = np.einsum("ij,j->i", words, odd_factors)
    return (sums ^ (sums >> np.uint64(32))) * _GOLDEN
