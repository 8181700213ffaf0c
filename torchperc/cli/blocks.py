"""Rows on disk as a loader for `fit`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from torchperc.files.spool import Spool
from torchperc.recipe import Recipe, outputs_for
from torchperc.sampling import loader
from torchperc.streams import StreamLoader
from torchperc.training.class_weights import balanced, class_weights, row_weights
from torchperc.training.team import Team

AsTensors = Callable[[Any, np.ndarray], tuple[Tensor, Tensor]]


@dataclass(eq=False, repr=False)
class _Blocks(IterableDataset):
    spool: Spool
    recipe: Recipe
    tensors: AsTensors
    share: slice
    fingerprint: str  # tells a checkpoint which rows these are
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        recipe, outputs = self.recipe, outputs_for(len(self.spool.counts))
        by_class = recipe.class_weight and class_weights(recipe.class_weight, None)
        random = np.random.default_rng([recipe.seed, self.epoch])
        order = None if recipe.order == "ordered" else random
        for rows, labels, weight in self.spool.chunks(order, self.share):
            x, t = self.tensors(rows, labels)
            factors = [] if weight is None else [torch.from_numpy(weight).to(x.device)]
            factors += [row_weights(by_class, t, x.dtype)] if by_class else []
            yield x, recipe.targets(t, outputs), *([reduce(torch.mul, factors)] if factors else [])


def block_loader(spool: Spool, recipe: Recipe, tensors: AsTensors, team: Team) -> StreamLoader:
    """Return a loader of this rank's blocks, which come in a new order each epoch."""
    if recipe.class_weight == "balanced":
        counts = {label: count for label, count in enumerate(spool.counts.tolist()) if count}
        recipe = replace(recipe, class_weight=balanced(counts))
    by_class = recipe.class_weight or {}
    if not any(by_class.get(label, 1) for label in np.flatnonzero(spool.weighs)):
        raise ValueError("weight is zero for every row")  # `loader` cannot tell this of a stream
    fingerprint = f"{spool.checksum}, {recipe.class_weight}, {recipe.multiclass}, {team.size}"
    stream = _Blocks(spool, recipe, tensors, slice(team.rank, None, team.size), fingerprint)
    return loader(stream, batch_size=recipe.batch_size, order=recipe.order, seed=recipe.seed)
