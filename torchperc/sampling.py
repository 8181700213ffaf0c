"""A DataLoader over arrays, with five sampling orders and one gather a batch."""

from collections.abc import Iterator
from typing import Any, Literal, overload

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Sampler, TensorDataset

from torchperc.arrays import as_array
from torchperc.checks import require_choice, require_count
from torchperc.kernels.order import FIXED, IID, SHUFFLE, whole_epoch
from torchperc.rows import MAX_ROWS, MappedRows, Rows, checked_dataset, columns_of
from torchperc.streams import StreamLoader

ORDERS = ("iid", "shuffle", "once", "ordered", "sorted")
_VIEWS_AT_ONCE = 4096

BatchSize = int | Literal["N"]


def _by_label(t: Tensor) -> np.ndarray:
    columns = as_array(t).reshape(len(t), -1).T
    with np.errstate(invalid="ignore"):
        short = columns.astype(np.int16)  # NumPy sorts these by radix, in linear time
    return np.lexsort(short if np.array_equal(short, columns) else columns).astype(np.int32)


class OrderSampler(Sampler[Tensor]):
    """Yields the row indices of each batch. Each pass is the next epoch."""

    def __init__(self, t: Tensor, batch_size: int, order: str, seed: int) -> None:
        self.t, self.batch_size, self.order, self.seed = t, batch_size, order, seed
        self.kind = {"iid": IID, "shuffle": SHUFFLE}.get(order, FIXED)
        self.epoch = 0
        self._fixed: np.ndarray | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = require_count(epoch, "epoch", least=0)

    def indices(self, epoch: int) -> np.ndarray:
        """Return the rows that an epoch visits, in turn."""
        if self.kind != FIXED:
            return whole_epoch(len(self.t), self.kind, self.seed, epoch)
        if self._fixed is None:
            if self.order == "once":
                self._fixed = whole_epoch(len(self.t), SHUFFLE, self.seed, 0)
            elif self.order == "sorted":
                self._fixed = _by_label(self.t)
            else:
                self._fixed = np.arange(len(self.t), dtype=np.int32)
        return self._fixed

    def next_pass(self) -> np.ndarray:
        """Return the rows of the next epoch, and move on to the one after."""
        self.epoch += 1
        return self.indices(self.epoch - 1)

    def __iter__(self) -> Iterator[Tensor]:
        indices = torch.from_numpy(self.next_pass()).to(self.t.device)
        for part in indices.split(self.batch_size * _VIEWS_AT_ONCE):
            yield from part.split(self.batch_size)

    def __len__(self) -> int:
        return -(-len(self.t) // self.batch_size)


def _already_collated(batch: Any) -> Any:
    return batch


class Loader(DataLoader):
    """The DataLoader that `loader` returns for arrays."""

    dataset: Rows | MappedRows
    batch_sampler: OrderSampler  # type: ignore[assignment]

    def __init__(self, dataset: Rows | MappedRows, batch_sampler: OrderSampler) -> None:
        # A DataLoader draws a seed for each pass; its own generator spares the global one.
        super().__init__(
            dataset,
            batch_sampler=batch_sampler,  # type: ignore[arg-type]
            collate_fn=_already_collated,
            generator=torch.Generator(),
        )
        vars(self)["batch_size"] = batch_sampler.batch_size  # DataLoader would report None

    @property
    def epoch(self) -> int:
        """The epoch of the next pass, from 0."""
        return self.batch_sampler.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of `epoch`."""
        self.batch_sampler.set_epoch(epoch)

    def indices(self, epoch: int) -> Tensor:
        """Return the rows that `epoch` visits, in turn, without moving the loader."""
        epoch = require_count(epoch, "epoch", least=0)
        return torch.from_numpy(self.batch_sampler.indices(epoch)).long()


@overload
def loader(
    x: IterableDataset, *, batch_size: BatchSize = ..., order: str = ..., seed: int = ...
) -> StreamLoader: ...
@overload
def loader(
    x: TensorDataset, *, batch_size: BatchSize = ..., order: str = ..., seed: int = ...
) -> Loader: ...
@overload
def loader(
    x: Any,
    t: Any,
    batch_size: BatchSize = ...,
    order: str = ...,
    seed: int = ...,
    *,
    weight: Any = ...,
) -> Loader: ...
def loader(
    x: Any,
    t: Any = None,
    batch_size: BatchSize = 1,
    order: str = "shuffle",
    seed: int = 0,
    *,
    weight: Any = None,
) -> Loader | StreamLoader:
    """Return a DataLoader of (x, t) batches. Contiguous input is not copied.

    Args:
        x: (N, features), as a tensor on any device or an array, of any numeric type. A SciPy or
            torch sparse matrix gives CSR batches, and a memory-mapped array stays in its file.
            Or, without t, a TensorDataset of the two, or an IterableDataset of (x, t) chunks.
            `order` then applies within each chunk, and the stream's `set_epoch`, if it has one, is
            called before each pass.
        t: (N,) labels, or (N, C) for several outputs.
        batch_size: 1 for SGD, k for minibatches, and N (the number, or "N") for gradient descent.
        order: "iid" (N draws with replacement), "shuffle" (anew each epoch), "once" (shuffled
            once), "ordered" (as stored) or "sorted" (by label, lowest first).
        seed: With the epoch, fixes the order. torch's global random state is left alone.
        weight: (N,) factors for the rows' steps. Batches are then (x, t, weight).

    Example:
        >>> batches = loader([[5], [6], [7]], [1, 0, 0], batch_size=2, order="sorted")
        >>> [x.flatten().tolist() for x, t in batches]
        [[6, 7], [5]]
    """
    if batch_size != "N":
        batch_size = require_count(batch_size, "batch_size")
    require_choice(order, "order", ORDERS)
    if (seed := require_count(seed, "seed", least=0)) >= 2**63:
        raise ValueError(f"seed must be below 2**63, not {seed}")
    if isinstance(x, IterableDataset):
        if t is not None or weight is not None:
            raise ValueError("a stream yields its own labels and weights: leave out t and weight")
        if order == "sorted":
            raise ValueError('order="sorted" needs every label at once, so it cannot take a stream')
        if order == "iid" and batch_size == "N":
            raise ValueError('a stream has no bootstrap batch: give batch_size="N" another order')
        return StreamLoader(x, batch_size, order, seed)
    if t is None and isinstance(x, TensorDataset) and len(x.tensors) == 2:
        x, t = x.tensors
    if t is None:
        raise ValueError("loader needs the labels t, unless x is a TensorDataset or a stream")
    dataset = checked_dataset(x, t, weight)
    t, *weights = columns_of(dataset)
    if not 0 < len(t) <= MAX_ROWS:
        raise ValueError(f"x must have 1 to {MAX_ROWS:,} rows, not {len(t):,}")
    if weights and not weights[0].any():
        raise ValueError("weight is zero for every row")
    rows = len(t) if batch_size == "N" else min(batch_size, len(t))
    return Loader(dataset, OrderSampler(t, rows, order, seed))
