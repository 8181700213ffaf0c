"""The backend for batches that no process holds whole: spread over ranks, or past memory."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from torchperc.sampling import Loader
from torchperc.streams import StreamLoader
from torchperc.training.data import blocks
from torchperc.training.fitness import own_rows
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.loop import LoopBackend
from torchperc.training.pieces import backend_name_for_pieces
from torchperc.training.summing import Part, SummedStep


class SummedBackend(LoopBackend):
    """The loop, in which each rank computes its share of every step."""

    def __init__(self, job: Job, average: Average | None) -> None:
        if job.options.mistakes_per_step:
            raise ValueError(
                "mistakes_per_step reads the rows in turn, so it needs batch_size=1 here"
            )
        super().__init__(job, average)
        self.name = backend_name_for_pieces(job)
        compiled = self.name != "loop" and job.device.type == "cpu"
        self._step = SummedStep(job, average, compiled=compiled)
        self._by_index = compiled and job.training.rows is not None

    def _check_rows(self) -> None:
        """Nothing: each rank would read every row. A bad one is refused before its step."""

    def _begin_epoch(self) -> None:
        loader = self._job.training.loader
        # Only the batches of a shared loader have a known size over all the ranks.
        self._batch_size = loader.batch_size if isinstance(loader, Loader) else None
        self._read = self._position
        if isinstance(loader, Loader):
            batches = self._shares(loader)
        elif isinstance(loader, StreamLoader) and loader.one_batch:
            loader.epoch += 1
            batches = self._all_at_once()
        else:
            batches = ([batch] for batch in self._batches())
        self._steps = self._counted(self._summed(batches))

    def _all_at_once(self) -> Iterator[Iterable[Part]]:
        """Yield the one batch of GD, whose sum is the same in any order and fastest as stored."""
        if not self._position:
            yield own_rows(self._job, self._job.training)

    def _shares(self, loader: Loader) -> Iterator[Iterable[Part]]:
        """Yield this rank's part of each batch that is still to come."""
        job, sampler = self._job, loader.batch_sampler
        if sampler.batch_size < len(sampler.t) or sampler.order == "iid":
            indices = sampler.next_pass()
        elif self._by_index:
            indices, sampler.epoch = np.arange(len(sampler.t), dtype=np.int32), sampler.epoch + 1
        else:
            sampler.epoch += 1
            yield from self._all_at_once()
            return
        for start in range(self._position, len(indices), sampler.batch_size):
            batch = indices[start : start + sampler.batch_size]
            share = batch[job.team.share(len(batch))]
            if self._by_index:
                yield [share] if len(share) else []
            else:
                yield (job.prepared(block, loader) for block in blocks(loader.dataset, share))

    def _summed(self, batches: Iterator[Iterable[Part]]) -> Iterator[tuple[int, int]]:
        """Step until no rank has a batch left. One that runs out early adds zeros."""
        more = True
        ahead: list[Iterable[Part]] = []
        while more:
            with self._job.team.deferring():
                ahead += islice(batches, 2 - len(ahead))
            parts = ahead.pop(0) if ahead else ()
            rows, mistakes, more = self._step.take(parts, self._clock(self._read), bool(ahead))
            if rows:
                yield rows, mistakes
