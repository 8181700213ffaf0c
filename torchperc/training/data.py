"""Reading a loader's rows for evaluation, without moving the loader."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
)

from torchperc.arrays import stack_rows, take_rows
from torchperc.rows import BLOCK_VALUES, MappedRows, Rows, columns_of
from torchperc.sampling import OrderSampler
from torchperc.sparse import csr, is_sparse
from torchperc.streams import StreamLoader


class Batch(NamedTuple):
    x: Tensor
    t: Tensor
    weight: Tensor | None = None

    def take(self, rows: Tensor) -> "Batch":
        return Batch(*(take_rows(part, rows) for part in self if part is not None))

    def span(self, start: int, stop: int) -> "Batch":
        return self.take(torch.arange(start, min(stop, len(self.t)), device=self.t.device))


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return Batch(
        *(stack_rows(parts) for parts in zip(*batches, strict=True) if parts[0] is not None)
    )


class Examples(NamedTuple):
    """A source of batches, with all its rows if they are tensors in memory."""

    loader: Iterable[Any]
    rows: Batch | None


def _view(tensor: Tensor, start: int, stop: int) -> Tensor:
    if not is_sparse(tensor):
        return tensor[start:stop]
    starts = tensor.crow_indices()[start : stop + 1]
    entries = slice(int(starts[0]), int(starts[-1]))
    columns, values = tensor.col_indices()[entries], tensor.values()[entries]
    return csr(starts - starts[0], columns, values, tensor.shape[1])


def _block_rows(dataset: Rows | MappedRows) -> int:
    if isinstance(dataset, MappedRows):
        return dataset.block_rows
    x = dataset.tensors[0]
    values = (x.values() if is_sparse(x) else x).numel()
    return max(BLOCK_VALUES * len(x) // max(values, len(x)), 1)


def blocks(dataset: Rows | MappedRows, rows: np.ndarray | slice) -> Iterator[tuple[Tensor, ...]]:
    """Yield some rows, a few million values at a time. A slice is not copied."""
    step = _block_rows(dataset)
    if not isinstance(rows, slice):
        indices = torch.from_numpy(rows).to(columns_of(dataset)[0].device)
        yield from map(dataset.__getitems__, indices.split(step) if len(rows) else ())
        return
    for start in range(rows.start, rows.stop, step):
        stop = min(start + step, rows.stop)
        if isinstance(dataset, MappedRows):
            yield dataset[start:stop]
        else:
            yield tuple(_view(tensor, start, stop) for tensor in dataset.tensors)


def _tensors_of(dataset: Any) -> Batch | None:
    if type(dataset) in (TensorDataset, Rows) and len(dataset.tensors) == 2:
        return Batch(*(tensor.detach() for tensor in dataset.tensors))
    if type(dataset) is Subset and (whole := _tensors_of(dataset.dataset)):
        indices = torch.as_tensor(dataset.indices, dtype=torch.int64, device=whole.t.device)
        return whole.take(torch.where(indices < 0, indices + len(whole.t), indices))
    return None


def _row_sampler(loader: DataLoader) -> Any:
    """Return what draws the loader's single rows, however they are then batched."""
    batcher = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    return batcher.sampler if isinstance(batcher, BatchSampler) else batcher


def _training_indices(loader: DataLoader) -> Any:
    """Return the part of the dataset that the loader draws from."""
    sampler = _row_sampler(loader)
    if isinstance(sampler, SubsetRandomSampler):
        return sampler.indices
    if isinstance(sampler, DistributedSampler):
        return list(sampler)
    if isinstance(sampler, Sequence | np.ndarray | Tensor) and loader.batch_size is not None:
        return sampler
    if isinstance(sampler, SequentialSampler | RandomSampler):
        return range(len(sampler.data_source))
    return range(len(loader.dataset))  # type: ignore[arg-type]


def _is_map_style(loader: Any) -> bool:
    return (
        isinstance(loader, DataLoader)
        and not isinstance(loader.dataset, IterableDataset)
        and hasattr(loader.dataset, "__len__")
    )


def rows_in_memory(loader: Any, dtype: torch.dtype, device: torch.device) -> Batch | None:
    """Return all the rows, if they are plain tensors, or are mapped and usable as they are."""
    if isinstance(getattr(loader, "batch_sampler", None), OrderSampler):
        if not isinstance(loader.dataset, MappedRows):
            return Batch(*loader.dataset.tensors)
        tensors = loader.dataset.in_place(dtype) if device.type == "cpu" else None
        return Batch(*tensors) if tensors else None
    if type(loader) is not DataLoader or not _is_map_style(loader):
        return None
    if loader.collate_fn is not default_collate or loader.batch_sampler is None:
        return None
    indices = _training_indices(loader)
    whole = isinstance(indices, range) and indices == range(len(loader.dataset))  # type: ignore[arg-type]
    return _tensors_of(loader.dataset if whole else Subset(loader.dataset, indices))


def _in_sequence(loader: Any) -> Iterable[Any]:
    """Return a loader like this one that reads each of its rows once, if one can be made."""
    if isinstance(loader, StreamLoader):
        return loader.chunks()
    if not _is_map_style(loader):
        return loader
    indices, sampler = _training_indices(loader), loader.sampler
    how: dict[str, Any] = {"batch_size": None, "sampler": indices}
    if loader.batch_sampler is not None:
        how["batch_size"] = getattr(loader.batch_sampler, "batch_size", 1)
    elif isinstance(sampler, BatchSampler):  # the dataset takes lists of indices
        how["sampler"] = BatchSampler(indices, sampler.batch_size, drop_last=False)
    elif not isinstance(sampler, SequentialSampler | RandomSampler | SubsetRandomSampler):
        return loader
    return DataLoader(
        loader.dataset,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        worker_init_fn=loader.worker_init_fn,
        **how,
    )


def generators_of(loader: Any) -> list[torch.Generator]:
    """Return torch's global generator, and any others that a pass over the loader draws from."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    samplers = [getattr(owner, "sampler", None) for owner in (loader, batch_sampler)]
    owners = [loader, batch_sampler, *samplers, getattr(samplers[0], "sampler", None)]
    found = (getattr(owner, "generator", None) for owner in owners)
    return [torch.default_generator, *(one for one in found if isinstance(one, torch.Generator))]


@contextmanager
def every_row(loader: Any) -> Iterator[Iterable[Any]]:
    """Provide batches that hold each row once, and put every random state back afterwards."""
    states = [(generator, generator.get_state()) for generator in generators_of(loader)]
    try:
        yield _in_sequence(loader)
    finally:
        for generator, state in states:
            generator.set_state(state)
