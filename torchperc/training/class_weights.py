"""From weights for classes to weights for rows."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from torchperc.checks import require_amount


def balanced(counts: Mapping[Any, int]) -> dict[Any, float]:
    """Return the weights that give each class an equal share of the rows' total."""
    rows = sum(counts.values())
    return {label: rows / (len(counts) * count) for label, count in counts.items()}


def class_weights(given: Any, t: Tensor | None) -> dict[float, float]:
    """Return a weight for each label. `t` holds all the training labels, if they are in memory."""
    if not isinstance(given, Mapping) and given != "balanced":
        raise ValueError(f'class_weight must be a dict of labels or "balanced", not {given!r}')
    counts = {}
    if t is not None:
        if t.numel() != len(t):
            raise ValueError("class_weight needs one label a row; weight the rows instead")
        counts = dict(zip(*(part.tolist() for part in t.unique(return_counts=True)), strict=True))
    if given == "balanced":
        if t is None:
            raise ValueError('class_weight="balanced" needs the labels in memory; pass a dict')
        return balanced(counts)
    if (unknown := given.keys() - counts.keys()) and counts.keys() - given.keys():
        raise ValueError(f"class_weight names {sorted(unknown)}, but the labels are {list(counts)}")
    return {label: require_amount(weight, "a class weight") for label, weight in given.items()}


def row_weights(by_label: Mapping[float, float], t: Tensor, dtype: torch.dtype) -> Tensor:
    """Return each row's class weight, which is 1 for a label that has none."""
    labels, weights = t.reshape(len(t)), torch.ones(len(t), dtype=dtype, device=t.device)
    for label, weight in by_label.items():
        weights.masked_fill_(labels == label, weight)
    return weights
