"""The backend for batches that no process holds whole: spread over ranks, or past memory."""

from collections.abc import Iterable, Iterator
from itertools import islice

from torchperc.sampling import Loader
from torchperc.streams import StreamLoader
from torchperc.training.data import Batch, blocks
from torchperc.training.fitness import own_rows
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.loop import LoopBackend
from torchperc.training.summing import SummedStep


class SummedBackend(LoopBackend):
    """The loop, in which each rank computes its share of every step."""

    def __init__(self, job: Job, average: Average | None) -> None:
        if job.options.mistakes_per_step:
            raise ValueError(
                "mistakes_per_step reads the rows in turn, so it needs batch_size=1 here"
            )
        if job.options.backend == "fused":
            raise ValueError(
                'backend="fused" cannot run this: a batch that is spread over ranks or larger '
                "than a block is summed by matrix products"
            )
        super().__init__(job, average)
        self._step = SummedStep(job, average)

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

    def _all_at_once(self) -> Iterator[Iterable[Batch]]:
        """Yield the one batch of GD, whose sum is the same in any order and fastest as stored."""
        if not self._position:
            yield own_rows(self._job, self._job.training)

    def _shares(self, loader: Loader) -> Iterator[Iterable[Batch]]:
        """Yield this rank's part of each batch that is still to come."""
        job, sampler = self._job, loader.batch_sampler
        if sampler.batch_size == len(sampler.t) and sampler.order != "iid":
            sampler.epoch += 1
            yield from self._all_at_once()
            return
        indices = sampler.next_pass()
        for start in range(self._position, len(indices), sampler.batch_size):
            batch = indices[start : start + sampler.batch_size]
            share = blocks(loader.dataset, batch[job.team.share(len(batch))])
            yield (job.prepared(block, loader) for block in share)

    def _summed(self, batches: Iterator[Iterable[Batch]]) -> Iterator[tuple[int, int]]:
        """Step until no rank has a batch left. One that runs out early adds zeros."""
        more = True
        ahead: list[Iterable[Batch]] = []
        while more:
            with self._job.team.deferring():
                ahead += islice(batches, 2 - len(ahead))
            parts = ahead.pop(0) if ahead else ()
            rows, mistakes, more = self._step.take(parts, self._clock(self._read), bool(ahead))
            if rows:
                yield rows, mistakes
