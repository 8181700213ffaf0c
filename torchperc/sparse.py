"""Sparse rows, as torch CSR tensors that share the user's arrays.

Columns may be unsorted or repeated; repeats add up. Nothing here makes a row dense.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def is_sparse(x: Tensor) -> bool:
    return x.layout != torch.strided


def csr(starts: Tensor, columns: Tensor, values: Tensor, features: int) -> Tensor:
    """Wrap the three arrays of a CSR matrix, without copying or checking them."""
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR support "beta"
        shape = (len(starts) - 1, features)
        return torch.sparse_csr_tensor(
            starts.to(columns.dtype), columns, values, shape, check_invariants=False
        )


def with_values(x: Tensor, values: Tensor) -> Tensor:
    return csr(x.crow_indices(), x.col_indices(), values, x.shape[1])


def _require_below(indices: Tensor, limit: int) -> None:
    if len(indices):
        low, high = (int(bound) for bound in torch.aminmax(indices))
        if low < 0 or high >= limit:
            found = low if low < 0 else high
            raise ValueError(f"sparse x has index {found}, outside the range 0 to {limit - 1}")


def require_valid(x: Tensor) -> None:
    """Raise a ValueError for a CSR tensor whose indices would lead outside its arrays."""
    starts, columns = x.crow_indices(), x.col_indices()
    whole = starts[0] == 0 and starts[-1] == len(columns) == len(x.values())
    if not whole or (starts[1:] < starts[:-1]).any():
        raise ValueError("sparse x has row pointers that do not rise from 0 to its entry count")
    _require_below(columns, x.shape[1])


def from_torch(x: Tensor) -> Tensor:
    """Return a sparse matrix of any layout as CSR, having checked its indices."""
    if x.ndim != 2 or x.dense_dim():
        raise ValueError(f"sparse x must be a plain matrix, not of shape {tuple(x.shape)}")
    if x.layout == torch.sparse_csr:
        require_valid(x)
        return x
    if x.layout == torch.sparse_csc:
        require_valid(x.t())
    elif x.layout == torch.sparse_coo:
        for indices, limit in zip(x._indices(), x.shape, strict=True):
            _require_below(indices, limit)
    else:
        raise ValueError(f"sparse x must be CSR, CSC or COO, not {x.layout}")
    with warnings.catch_warnings(action="ignore"):
        return x.to_sparse_csr()


def to_scipy(x: Tensor) -> Any:
    """View a CPU tensor as a SciPy CSR array."""
    from scipy.sparse import csr_array

    parts = (x.values().detach(), x.col_indices(), x.crow_indices())
    return csr_array(tuple(part.numpy() for part in parts), shape=tuple(x.shape))


def _entry_rows(x: Tensor) -> Tensor:
    """Return the row of each stored entry."""
    return torch.repeat_interleave(x.crow_indices().diff(), output_size=len(x.col_indices())).long()


def summed(x: Tensor) -> Tensor:
    """Return x with repeated columns added up."""
    places = torch.stack([_entry_rows(x), x.col_indices().long()])
    entries = torch.sparse_coo_tensor(places, x.values(), x.shape, check_invariants=False)
    return from_torch(entries.coalesce())


def _starts(counts: Tensor) -> Tensor:
    return torch.cat([counts.new_zeros(1), counts]).cumsum(0)


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    first = x.crow_indices()[rows].long()
    counts = x.crow_indices()[rows + 1] - first
    starts = _starts(counts)
    entries = torch.repeat_interleave(first - starts[:-1], counts)
    entries += torch.arange(len(entries), device=x.device)
    return csr(starts, x.col_indices()[entries].long(), x.values()[entries], x.shape[1])


def stack_rows(parts: Sequence[Tensor]) -> Tensor:
    starts = _starts(torch.cat([part.crow_indices().diff() for part in parts]))
    columns = torch.cat([part.col_indices() for part in parts])
    return csr(starts, columns, torch.cat([part.values() for part in parts]), parts[0].shape[1])


def product(x: Tensor, weight: Tensor) -> Tensor:
    """Return x @ weight.T, of shape (rows, outputs)."""
    needs_autograd = torch.is_grad_enabled() and weight.requires_grad
    if x.is_cpu and weight.dtype in (torch.float32, torch.float64) and not needs_autograd:
        require_valid(x)  # SciPy is far faster and makes no array of terms, but trusts indices
        return torch.from_numpy(np.asarray(to_scipy(x) @ weight.detach().numpy().T))
    terms = weight.index_select(1, x.col_indices()) * x.values()
    return terms.new_zeros(len(x), len(weight)).index_add(0, _entry_rows(x), terms.T)


def weighted_sums(factors: Tensor, x: Tensor) -> Tensor:
    """Return factors.T @ x, of shape (outputs, features)."""
    terms = factors[_entry_rows(x)].T * x.values()
    return terms.new_zeros(len(terms), x.shape[1]).index_add_(1, x.col_indices().long(), terms)
