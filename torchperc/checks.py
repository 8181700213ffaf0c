"""Checks on input that name the cause."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchperc.sparse import is_sparse


def can_inspect(values: Tensor) -> bool:
    """Whether reading a value is free. On a GPU it is a sync, and it breaks a compiled graph."""
    return values.is_cpu and not torch.compiler.is_compiling()


def assert_on_device(condition: Tensor, message: str) -> None:
    """Fail later, without a sync, unless `condition` holds everywhere."""
    torch._assert_async(condition.all(), message)


def require_all(condition: Tensor, message: str) -> None:
    """Raise a ValueError unless `condition` holds everywhere, or where that is a sync, assert."""
    if not can_inspect(condition):
        assert_on_device(condition, message)
    elif not condition.all():
        raise ValueError(message)


def all_finite(values: Tensor) -> bool:
    # A sum is the fastest pass, and is finite only if every term is.
    return math.isfinite(values.sum().item()) or bool(values.isfinite().all())


def require_finite(values: Tensor, name: str) -> None:
    """Raise a ValueError that locates the first NaN or infinity."""
    stored = values.values() if is_sparse(values) else values
    if stored.is_floating_point() and not all_finite(stored):
        entry = int((~stored.isfinite()).byte().argmax())
        index = [int(i) for i in np.unravel_index(entry, stored.shape)]
        found = "NaN" if stored[tuple(index)].isnan() else "infinity"
        if is_sparse(values):
            index = [
                int((values.crow_indices() <= entry).sum()) - 1,
                int(values.col_indices()[entry]),
            ]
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


def require_amount(value: Any, name: str) -> float:
    """Return `value` as a float, if it is finite and at least 0."""
    if isinstance(value, str) or value is None or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def require_above(value: Any, name: str, bound: float) -> None:
    """Raise a ValueError unless `value` is a finite number above `bound`."""
    if isinstance(value, str) or value is None or not bound < value < math.inf:
        raise ValueError(f"{name} must be a finite number above {bound}, not {value!r}")


def require_row_weights(weight: Tensor, rows: int, name: str = "weight") -> None:
    """Raise a ValueError unless there is one finite weight of at least 0 for each row."""
    if weight.shape != (rows,):
        raise ValueError(f"{name} needs one value a row, ({rows},), not {tuple(weight.shape)}")
    require_all(weight.isfinite() & (weight >= 0), f"{name} must be finite and at least 0")


def require_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    """Raise a ValueError that lists the choices, unless `value` is one."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_device(name: Any) -> torch.device:
    """Return the torch device of this name, if this machine has it."""
    try:
        device = torch.device(name)
        if device.type != "cpu":
            torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise ValueError(
            f"device {name!r} is not available: {str(error).splitlines()[0][:120]}"
        ) from None
    return device


def require_same_device(first: Tensor, second: Tensor, first_name: str, second_name: str) -> None:
    if first.device != second.device:
        raise ValueError(
            f"{first_name} is on device {first.device}, but {second_name} is on {second.device}"
        )


def is_autocasting(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def require_features(x: Tensor, features: int) -> None:
    """Raise a ValueError unless the rows of `x` have `features` values each."""
    if x.ndim == 0 or x.shape[-1] != features:
        raise ValueError(f"x has shape {tuple(x.shape)}, but the model takes {features} features")
