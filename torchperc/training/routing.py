"""Which backend fits where a job's rows are: in memory, past it, or on several ranks."""

from torchperc.rows import MappedRows
from torchperc.sampling import Loader
from torchperc.streams import StreamLoader
from torchperc.training.backend import Backend
from torchperc.training.choice import choose_backend
from torchperc.training.distributed.mixing import MixingBackend, mixes
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.loop import LoopBackend
from torchperc.training.pieces import PiecewiseBackend, backend_name_for_pieces
from torchperc.training.recorder import Recorder
from torchperc.training.summed import SummedBackend


def backend_for(job: Job, average: Average | None, recorder: Recorder) -> Backend:
    if job.team.size == 1:
        return _for_one_process(job, average, recorder)
    if mixes(job):
        return MixingBackend(job, average, _for_one_process)
    return SummedBackend(job, average)


def _for_one_process(job: Job, average: Average | None, recorder: Recorder) -> Backend:
    loader, rows = job.training
    if rows or not isinstance(loader, Loader | StreamLoader):
        return choose_backend(job, average, recorder)
    if _has_huge_batches(loader):
        return SummedBackend(job, average)
    if job.options.mistakes_per_step:
        if job.options.backend == "fused":
            raise ValueError(
                'backend="fused" cannot run this: mistakes_per_step holds rows from one chunk '
                "into the next"
            )
        return LoopBackend(job, average)
    if backend_name_for_pieces(job) != "loop":
        return PiecewiseBackend(job, average)
    return choose_backend(job, average, recorder)


def _has_huge_batches(loader: Loader | StreamLoader) -> bool:
    if isinstance(loader, StreamLoader):
        return loader.one_batch
    assert isinstance(loader.dataset, MappedRows)
    return loader.batch_sampler.batch_size > loader.dataset.block_rows
