"""Checks on input that name the cause."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor


def can_inspect(values: Tensor) -> bool:
    """Whether reading a value is free. On a GPU it is a sync, and it breaks a compiled graph."""
    return values.is_cpu and not torch.compiler.is_compiling()


def assert_on_device(condition: Tensor, message: str) -> None:
    """Fail later, without a sync, unless `condition` holds everywhere."""
    torch._assert_async(condition.all(), message)


def require_finite(values: Tensor, name: str) -> None:
    """Raise a ValueError that locates the first NaN or infinity."""
    # A sum is the fastest pass, and is finite only if every term is.
    if not values.is_floating_point() or math.isfinite(values.sum().item()):
        return
    bad = ~values.isfinite()
    if bad.any():
        index = [int(i) for i in np.unravel_index(int(bad.byte().argmax()), values.shape)]
        found = "NaN" if values[tuple(index)].isnan() else "infinity"
        raise ValueError(f"{name} holds {found} at index {index}; every value must be finite")


def overflow_error(dtype: torch.dtype) -> ValueError:
    """The error for weights or scores that are no longer finite though the input is."""
    return ValueError(
        f"the weights or scores are NaN or overflowed {dtype}: scale the features down, "
        "or use a smaller step (for Winnow, a smaller alpha)"
    )


def require_count(value: Any, name: str, least: int = 1) -> int:
    """Return `value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def require_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    """Raise a ValueError that lists the choices, unless `value` is one."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_features(x: Tensor, features: int) -> None:
    """Raise a ValueError unless the rows of `x` have `features` values each."""
    if x.ndim == 0 or x.shape[-1] != features:
        raise ValueError(f"x has shape {tuple(x.shape)}, but the model takes {features} features")
