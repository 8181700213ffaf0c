"""The fused backend on a GPU for large batches, whose torch step is two matrix products."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from torchperc.sampling import Loader
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.loop import LoopBackend


class _AsStored(Loader):
    """Gives every row as one batch, without the copy that a gather makes."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self.set_epoch(self.epoch + 1)
        yield self.dataset.tensors


class LargeBatchBackend(LoopBackend):
    name = "fused"

    def __init__(self, job: Job, average: Average | None) -> None:
        loader, order = job.training.loader, job.order
        assert order
        if type(loader) is Loader and order.whole and order.batch_size == order.length:
            job = copy(job)
            whole = _AsStored(loader.dataset, loader.batch_sampler)
            job.training = job.training._replace(loader=whole)
        super().__init__(job, average)
