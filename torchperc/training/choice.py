"""Which backend runs a job."""

from torchperc.training.allow_list import objection_to_fusing
from torchperc.training.backend import Backend
from torchperc.training.fused import FusedBackend
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.loop import LoopBackend
from torchperc.training.recorder import Recorder


def choose_backend(job: Job, average: Average | None, recorder: Recorder) -> Backend:
    """Return the fused backend where it is allowed and not declined, and else the loop."""
    wanted = job.options.backend
    objection = "it was not asked for" if wanted == "loop" else objection_to_fusing(job)
    if objection and wanted == "fused":
        raise ValueError(f'backend="fused" cannot run this: {objection}')
    return LoopBackend(job, average) if objection else FusedBackend(job, average, recorder)
