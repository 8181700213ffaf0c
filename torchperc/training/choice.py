"""Which backend runs a job."""

from torchperc.training.allow_list import has_large_batches, objection_to_fusing, uses_triton
from torchperc.training.backend import Backend
from torchperc.training.fused import FusedBackend
from torchperc.training.gpu_batches import LargeBatchBackend
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.loop import LoopBackend
from torchperc.training.recorder import Recorder


def choose_backend(job: Job, average: Average | None, recorder: Recorder) -> Backend:
    """Return the fused backend where it is allowed and not declined, and else the loop."""
    wanted = job.options.backend
    # The Triton kernels have not run on a real card, so they must be asked for.
    declined = wanted == "loop" or (wanted == "auto" and uses_triton(job.device))
    objection = "it was not asked for" if declined else objection_to_fusing(job)
    if objection and wanted == "fused":
        raise ValueError(f'backend="fused" cannot run this: {objection}')
    if objection:
        return LoopBackend(job, average)
    if not uses_triton(job.device):
        return FusedBackend(job, average, recorder)
    if has_large_batches(job):
        return LargeBatchBackend(job, average)
    from torchperc.training.gpu import GpuBackend  # imports Triton

    return GpuBackend(job, average, recorder)
