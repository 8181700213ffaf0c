"""The datasets behind `loader`: checked rows, in memory or in a mapped file."""

import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, TensorDataset

from torchperc.arrays import as_rows, as_tensor, take_rows
from torchperc.checks import can_inspect, require_finite, require_row_weights
from torchperc.sparse import is_sparse

MAX_ROWS = 2**31 - 1  # indices are int32, which halves their memory traffic
BLOCK_VALUES = 2**22  # read and converted at once
_ONE_THREAD_VALUES = 2**20  # NumPy has checked this many before torch's threads are awake
_VIEWABLE: dict[torch.dtype, type] = {torch.float32: np.float32, torch.float64: np.float64}


class Rows(TensorDataset):
    """A TensorDataset that fetches a whole batch in one gather."""

    def __getitems__(self, indices: Tensor | list[int]) -> Any:
        if not isinstance(indices, Tensor):  # a stock DataLoader or Subset, which wants rows
            return [self[index] for index in indices]
        return tuple(take_rows(tensor, indices) for tensor in self.tensors)


class MappedRows(Dataset):
    """Rows that stay in a memory-mapped array, of any type and layout, until they are asked for.

    Attributes:
        columns: The labels, and the rows' weights if there are any.
        block_rows: How many rows to read at once.
    """

    def __init__(self, x: np.ndarray, columns: Sequence[Tensor]) -> None:
        self.x, self.columns = np.asarray(x), columns
        self.block_rows = max(BLOCK_VALUES // self.x[0].size, 1)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        # `take` is the faster gather, but would first copy an array that is not contiguous.
        gathers = (
            isinstance(index, np.ndarray) and self.x.flags.c_contiguous and self.x.flags.aligned
        )
        x = self.x.take(index, axis=0) if gathers else self.x[index]
        return as_tensor(x, "x"), *(column[index] for column in self.columns)

    def __getitems__(self, indices: Tensor | list[int]) -> Any:
        if not isinstance(indices, Tensor):
            return [self[index] for index in indices]
        return self[indices.numpy()]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """All the rows, as a TensorDataset has them. x is copied if torch cannot view it."""
        return self[:]

    def in_place(self, dtype: torch.dtype) -> tuple[Tensor, ...] | None:
        """Return all the rows as tensors, if x can be viewed in this type without a copy."""
        viewable = dtype in _VIEWABLE and self.x.dtype == _VIEWABLE[dtype]
        return self.tensors if viewable and self.x.flags.c_contiguous else None


def _is_mapped(x: Any) -> bool:
    while isinstance(x, np.ndarray):
        x = x.base
    return isinstance(x, mmap.mmap)


def _require_finite(values: Tensor, name: str) -> None:
    stored = values.values() if is_sparse(values) else values
    plain = type(stored) is Tensor and stored.dtype in _VIEWABLE and can_inspect(stored)
    small = plain and stored.numel() <= _ONE_THREAD_VALUES
    if not (small and np.isfinite(stored.numpy(force=True)).all()):
        require_finite(values, name)


def _checked_columns(x: Any, t: Any, weight: Any, device: torch.device) -> list[Tensor]:
    """Return the labels and any weights as tensors, if they fit the shape of x."""
    t = as_tensor(t, "t").detach()
    if x.ndim < 2:
        raise ValueError(
            f"x must have shape (rows, features), not {tuple(x.shape)}; "
            "for a single feature use x.reshape(-1, 1)"
        )
    if t.ndim == 0 or len(t) != len(x):
        raise ValueError(f"x has {len(x)} rows, but t has shape {tuple(t.shape)}")
    if device != t.device:
        raise ValueError(f"x is on device {device}, but t is on {t.device}")
    _require_finite(t, "t")
    if weight is None:
        return [t]
    weight = as_tensor(weight, "weight").detach().to(device)
    require_row_weights(weight, len(x))
    return [t, weight]


def checked_tensors(x: Any, t: Any, weight: Any = None) -> tuple[Tensor, ...]:
    """Return finite rows, their labels and any weights, copying only what is not contiguous."""
    x = as_rows(x).detach()
    columns = _checked_columns(x, t, weight, x.device)
    x = x if is_sparse(x) else x.contiguous()
    _require_finite(x, "x")
    return x, *columns


def checked_dataset(x: Any, t: Any, weight: Any) -> Rows | MappedRows:
    """Return the dataset for these rows. A mapped array larger than a block stays in its file."""
    if not (_is_mapped(x) and x.size > BLOCK_VALUES):
        return Rows(*checked_tensors(x, t, weight))
    rows = MappedRows(x, _checked_columns(x, t, weight, torch.device("cpu")))
    for start in range(0, len(rows), rows.block_rows) if x.dtype.kind not in "biu" else ():
        require_finite(rows[start : start + rows.block_rows][0], f"x[{start}:]")
    return rows


def columns_of(dataset: Rows | MappedRows) -> Sequence[Tensor]:
    """Return the labels, and the rows' weights if there are any."""
    return dataset.columns if isinstance(dataset, MappedRows) else dataset.tensors[1:]
