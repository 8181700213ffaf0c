"""The order of a loader whose sampling we know, and how the kernel follows it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler

from torchperc.kernels.order import FIXED
from torchperc.rows import MAX_ROWS
from torchperc.sampling import Loader, OrderSampler


class Order:
    """What `fit` knows of a loader's sampling.

    Attributes:
        name: One of the five orders.
        length: The rows in an epoch.
        whole: Whether an epoch visits every row.
        fixed: Whether every epoch takes the same steps.
        kind, seed: What `kernels.order.draw` needs to continue the stream.
        one_epoch_at_a_time: Whether each epoch needs its own `prepare`.
    """

    name: str
    batch_size: int
    length: int
    whole: bool
    fixed: bool
    kind = FIXED
    seed = 0
    one_epoch_at_a_time = False

    def next_epoch(self) -> int:
        """Return the number of the loader's next pass in the index stream."""
        return 0

    def new_buffer(self) -> np.ndarray:
        """Return the index array that the kernel reads."""
        raise NotImplementedError

    def prepare(self, buffer: np.ndarray) -> None:
        """Get the buffer ready for the next epoch."""

    def passed(self, epochs: int) -> None:
        """Move the loader on as this many more passes would have."""

    def just_visited(self, chosen: Tensor) -> bool:
        """Whether the latest epoch is known to have visited all the rows in a mask."""
        return self.whole


class OwnOrder(Order):
    """The order of a `torchperc.loader`."""

    def __init__(self, sampler: OrderSampler, *, steps_by_batch: bool) -> None:
        self._sampler = sampler
        self.name, self.batch_size, self.length = sampler.order, sampler.batch_size, len(sampler.t)
        self.seed = sampler.seed
        self.whole = self.name != "iid"
        # One sum over every row is the same in any order, and fastest as stored.
        self._as_stored = self.whole and steps_by_batch and self.batch_size == self.length
        self.kind = FIXED if self._as_stored else sampler.kind
        self.fixed = self.kind == FIXED

    def next_epoch(self) -> int:
        return self._sampler.epoch

    def new_buffer(self) -> np.ndarray:
        if self._as_stored:
            return np.arange(self.length, dtype=np.int32)
        return self._sampler.indices(0) if self.fixed else np.zeros(self.length, np.int32)

    def passed(self, epochs: int) -> None:
        self._sampler.epoch += epochs

    def just_visited(self, chosen: Tensor) -> bool:
        if self.whole:
            return True
        visited = self._sampler.indices(self._sampler.epoch - 1)
        return bool(np.isin(chosen.cpu().numpy().nonzero()[0], visited).all())


class GivenOrder(Order):
    """One pass over the rows in an index array."""

    name = "ordered"
    fixed = whole = False

    def __init__(self, indices: np.ndarray, batch_size: int) -> None:
        self._indices, self.batch_size, self.length = indices, batch_size, len(indices)

    def new_buffer(self) -> np.ndarray:
        return self._indices


class StockOrder(Order):
    """The order of a stock DataLoader, drawn from its generators just as it would draw it."""

    def __init__(self, loader: DataLoader, sampler: Any, batch_size: int) -> None:
        self._generator, self._sampler = loader.generator, sampler
        rows = len(sampler)
        self.batch_size = batch_size
        self.length = rows - rows % batch_size if loader.drop_last else rows
        self.fixed = type(sampler) is SequentialSampler
        self.name = "ordered" if self.fixed else "iid" if sampler.replacement else "shuffle"
        self.whole = self.name != "iid" and self.length == rows
        self.one_epoch_at_a_time = not self.fixed

    def new_buffer(self) -> np.ndarray:
        return np.arange(self.length, dtype=np.int32)

    def _draw_base_seeds(self, passes: int) -> None:
        torch.empty(passes, dtype=torch.int64).random_(generator=self._generator)

    def prepare(self, buffer: np.ndarray) -> None:
        if self.fixed:
            return
        self._draw_base_seeds(1)
        rows, generator = len(self._sampler), self._sampler.generator
        if generator is None:
            seed = int(torch.empty((), dtype=torch.int64).random_())
            generator = torch.Generator().manual_seed(seed)
        if self.name == "iid":
            indices = torch.randint(rows, (rows,), generator=generator)
        else:
            indices = torch.randperm(rows, generator=generator)
            if generator is self._sampler.generator:
                torch.randperm(rows, generator=generator)  # RandomSampler draws one more, unused
        buffer[:] = indices.numpy()[: self.length]

    def passed(self, epochs: int) -> None:
        if self.fixed:
            self._draw_base_seeds(epochs)


def known_order(loader: Any, *, steps_by_batch: bool) -> Order | None:
    """Describe the loader's sampling, or return None for a kind that only it can carry out."""
    if type(loader) is Loader:
        return OwnOrder(loader.batch_sampler, steps_by_batch=steps_by_batch)
    if type(loader) is not DataLoader or loader.batch_size is None:
        return None
    sampler: Any = loader.sampler
    plain = (
        type(sampler) in (SequentialSampler, RandomSampler)
        and type(loader.batch_sampler) is BatchSampler
        and loader.in_order
        and not loader.persistent_workers
        and loader.worker_init_fn is None
        and len(sampler) == len(sampler.data_source) == len(loader.dataset) <= MAX_ROWS  # type: ignore[arg-type]
    )
    return StockOrder(loader, sampler, loader.batch_size) if plain else None
