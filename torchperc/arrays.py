"""Users' arrays as tensors."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor


def as_tensor(values: Any, name: str) -> Tensor:
    """View a tensor or an array of real numbers as a tensor, copying only if torch cannot."""
    if isinstance(values, Tensor):
        if values.layout != torch.strided or values.is_complex():
            raise ValueError(f"{name} must be a dense tensor of real numbers")
        return values
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a dense array of real numbers, but this {type(values).__name__} "
            f"holds {array.dtype} values"
        )
    dtype = array.dtype.newbyteorder("=")
    if dtype.itemsize > 8 or (dtype.kind == "u" and dtype.itemsize > 1):
        dtype = np.dtype(np.float64 if dtype.itemsize > 4 else np.int64)  # torch lacks these
    array = np.asarray(array, dtype, order="C")
    if min(array.strides, default=0) < 0:
        array = array.copy()
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):  # torch fears a write, and we make none
        return torch.from_numpy(array)
