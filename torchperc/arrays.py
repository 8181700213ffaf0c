"""Users' arrays as tensors, and the few operations that work on dense and sparse rows alike."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchperc import sparse
from torchperc.sparse import is_sparse

# torch can store these, but hardly compute with them.
_SIGNED = {torch.uint16: torch.int64, torch.uint32: torch.int64, torch.uint64: torch.float64}


def as_tensor(values: Any, name: str) -> Tensor:
    """View a dense tensor or array of real numbers as a tensor, copying only if torch cannot."""
    if isinstance(values, Tensor):
        if is_sparse(values) or values.is_complex():
            raise ValueError(f"{name} must be a dense tensor of real numbers")
        return values.to(_SIGNED[values.dtype]) if values.dtype in _SIGNED else values
    array = np.asarray(values)
    mixed = array.dtype == object and array.ndim == 2 and hasattr(values, "dtypes")
    if mixed and all(column.kind in "biuf" for column in values.dtypes):
        array = array.astype(np.float64)  # a DataFrame that mixes bool and numeric columns
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be an array of real numbers, but this {type(values).__name__} "
            f"holds {array.dtype} values"
        )
    dtype = array.dtype.newbyteorder("=") if array.dtype.itemsize <= 8 else np.dtype(np.float64)
    array = np.asarray(array, dtype, order="C")
    if min(array.strides, default=0) < 0:
        array = array.copy()
    if array.flags.writeable:
        return as_tensor(torch.from_numpy(array), name)
    with warnings.catch_warnings(action="ignore"):  # torch fears a write, and we make none
        return as_tensor(torch.from_numpy(array), name)


def as_rows(x: Any) -> Tensor:
    """Return x as a dense tensor, or if it is sparse, as a CSR tensor with checked indices."""
    if isinstance(x, Tensor) and is_sparse(x):
        return sparse.from_torch(x)
    if not hasattr(x, "tocsr"):
        return as_tensor(x, "x")
    if x.ndim != 2:
        raise ValueError(f"sparse x must have shape (rows, features), not {x.shape}")
    if x.format == "csc":
        as_rows(x.T)  # SciPy's conversions trust the indices, so check them first
    elif x.format == "coo":
        x = type(x)((x.data, x.coords), shape=x.shape)
    x = x.tocsr()
    if len(x.indptr) != x.shape[0] + 1 or len(x.indices) != len(x.data):
        raise ValueError("sparse x has index arrays that do not fit its shape and values")
    starts, columns, values = (as_tensor(part, "x") for part in (x.indptr, x.indices, x.data))
    return sparse.from_torch(sparse.csr(starts, columns[: x.nnz], values[: x.nnz], x.shape[1]))


def as_array(x: Tensor) -> Any:
    """Return dense rows as a NumPy array, and sparse ones as a SciPy CSR array."""
    x = x.detach().cpu()
    x = cast(x, torch.float32) if x.dtype in (torch.float16, torch.bfloat16) else x
    return sparse.to_scipy(x) if is_sparse(x) else x.numpy()


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Return x in this type, sharing what need not change."""
    if x.dtype == dtype:
        return x
    return sparse.with_values(x, x.values().to(dtype)) if is_sparse(x) else x.to(dtype)


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    return sparse.take_rows(x, rows) if is_sparse(x) else x.index_select(0, rows)


def stack_rows(parts: Sequence[Tensor]) -> Tensor:
    return sparse.stack_rows(parts) if is_sparse(parts[0]) else torch.cat(list(parts))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x @ weight.T + bias."""
    if not is_sparse(x):
        return torch.nn.functional.linear(x, weight, bias)
    scores = sparse.product(x, weight)
    return scores if bias is None else scores + bias


def weighted_sums(factors: Tensor, x: Tensor) -> Tensor:
    """Return factors.T @ x."""
    return sparse.weighted_sums(factors, x) if is_sparse(x) else factors.T @ x
