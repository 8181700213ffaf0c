"""Reading a loader's rows for evaluation, without moving the loader."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
)

from torchperc.sampling import Loader, Rows

Batch = tuple[Tensor, Tensor]


def _tensors_of(dataset: Any) -> Batch | None:
    if type(dataset) in (TensorDataset, Rows) and len(dataset.tensors) == 2:
        return dataset.tensors[0].detach(), dataset.tensors[1].detach()
    if type(dataset) is Subset and (whole := _tensors_of(dataset.dataset)):
        indices = torch.as_tensor(dataset.indices, dtype=torch.int64)
        return whole[0][indices], whole[1][indices]
    return None


def _sampled_dataset(loader: DataLoader) -> Any:
    """The part of the dataset that the loader trains on."""
    sampler = loader.sampler
    if isinstance(sampler, SubsetRandomSampler):
        return Subset(loader.dataset, sampler.indices)
    return Subset(loader.dataset, sampler) if isinstance(sampler, Sequence) else loader.dataset


def _batches_by_row(loader: Any) -> bool:
    return (
        isinstance(loader, DataLoader)
        and loader.batch_size is not None
        and not isinstance(loader.dataset, IterableDataset)
    )


def rows_in_memory(loader: Any) -> Batch | None:
    """Return all of x and t, if the loader hands out plain rows of two tensors."""
    if isinstance(loader, Loader):
        return _tensors_of(loader.dataset)
    if _batches_by_row(loader) and loader.collate_fn is default_collate:
        return _tensors_of(_sampled_dataset(loader)) if type(loader) is DataLoader else None
    return None


@contextmanager
def every_row(loader: Any) -> Iterator[Iterable[Any]]:
    """Provide batches that hold each row once, and put every random state back afterwards."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    samplers = [getattr(owner, "sampler", None) for owner in (loader, batch_sampler)]
    owners = [loader, batch_sampler, *samplers, getattr(samplers[0], "sampler", None)]
    generators = [torch.default_generator, *(getattr(one, "generator", None) for one in owners)]
    states = [(one, one.get_state()) for one in generators if isinstance(one, torch.Generator)]
    try:
        if _batches_by_row(loader):
            yield DataLoader(
                _sampled_dataset(loader),
                loader.batch_size,
                num_workers=loader.num_workers,
                collate_fn=loader.collate_fn,
                worker_init_fn=loader.worker_init_fn,
            )
        else:
            yield loader
    finally:
        for generator, state in states:
            generator.set_state(state)
