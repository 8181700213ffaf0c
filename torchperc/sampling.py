"""A DataLoader over tensors, with five sampling orders and one gather a batch."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Sampler, TensorDataset

from torchperc.arrays import as_rows, as_tensor, take_rows
from torchperc.checks import require_choice, require_count, require_finite, require_row_weights
from torchperc.kernels.order import FIXED, IID, SHUFFLE, draw
from torchperc.sparse import is_sparse

ORDERS = ("iid", "shuffle", "once", "ordered", "sorted")
MAX_ROWS = 2**31 - 1  # indices are int32, which halves their memory traffic
_VIEWS_AT_ONCE = 4096


class Rows(TensorDataset):
    """A TensorDataset that fetches a whole batch in one gather."""

    def __getitems__(self, indices: Tensor | list[int]) -> Any:
        if not isinstance(indices, Tensor):  # a stock DataLoader or Subset, which wants rows
            return [self[index] for index in indices]
        return tuple(take_rows(tensor, indices) for tensor in self.tensors)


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
            return self._drawn(self.kind, epoch)
        if self._fixed is None:
            if self.order == "once":
                self._fixed = self._drawn(SHUFFLE, 0)
            elif self.order == "sorted":
                columns = self.t.reshape(len(self.t), -1).cpu().double().numpy().T
                self._fixed = np.lexsort(columns[::-1]).astype(np.int32)
            else:
                self._fixed = np.arange(len(self.t), dtype=np.int32)
        return self._fixed

    def _drawn(self, kind: int, epoch: int) -> np.ndarray:
        order = np.empty(len(self.t), np.int32)
        draw(order, kind, self.seed, epoch, 0, len(order))
        return order

    def __iter__(self) -> Iterator[Tensor]:
        indices = torch.from_numpy(self.indices(self.epoch)).to(self.t.device)
        self.epoch += 1
        for part in indices.split(self.batch_size * _VIEWS_AT_ONCE):
            yield from part.split(self.batch_size)

    def __len__(self) -> int:
        return -(-len(self.t) // self.batch_size)


def _already_collated(batch: Any) -> Any:
    return batch


class Loader(DataLoader):
    """The DataLoader that `loader` returns."""

    dataset: Rows
    batch_sampler: OrderSampler  # type: ignore[assignment]

    def __init__(self, dataset: Rows, batch_sampler: OrderSampler) -> None:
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


def loader(
    x: Any,
    t: Any,
    batch_size: int | Literal["N"] = 1,
    order: str = "shuffle",
    seed: int = 0,
    *,
    weight: Any = None,
) -> Loader:
    """Return a DataLoader of (x, t) batches. Contiguous input is not copied.

    Args:
        x: (N, features), as a tensor on any device or an array, of any numeric type. A SciPy or
            torch sparse matrix gives CSR batches.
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
    x, t = as_rows(x).detach(), as_tensor(t, "t").detach()
    if x.ndim < 2:
        raise ValueError(
            f"x must have shape (rows, features), not {tuple(x.shape)}; "
            "for a single feature use x.reshape(-1, 1)"
        )
    if t.ndim == 0 or len(t) != len(x):
        raise ValueError(f"x has {len(x)} rows, but t has shape {tuple(t.shape)}")
    if not 0 < len(x) <= MAX_ROWS:
        raise ValueError(f"x must have 1 to {MAX_ROWS:,} rows, not {len(x):,}")
    if x.device != t.device:
        raise ValueError(f"x is on device {x.device}, but t is on {t.device}")
    rows = len(x) if batch_size == "N" else min(require_count(batch_size, "batch_size"), len(x))
    require_choice(order, "order", ORDERS)
    if require_count(seed, "seed", least=0) >= 2**63:
        raise ValueError(f"seed must be below 2**63, not {seed}")
    x = x if is_sparse(x) else x.contiguous()
    require_finite(x, "x")
    require_finite(t, "t")
    tensors = [x, t]
    if weight is not None:
        tensors.append(as_tensor(weight, "weight").detach().to(x.device))
        require_row_weights(tensors[2], len(x))
        if not tensors[2].any():
            raise ValueError("weight is zero for every row")
    return Loader(Rows(*tensors), OrderSampler(t, rows, order, int(seed)))
