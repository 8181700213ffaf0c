"""Makes sure that the ranks are about to run the same job."""

import zlib
from typing import Any

from torchperc.hashing import row_hashes
from torchperc.sampling import Loader
from torchperc.training.allow_list import is_memoryless
from torchperc.training.data import blocks
from torchperc.training.distributed.group import GroupTeam
from torchperc.training.distributed.mixing import mixes
from torchperc.training.job import Job


def _checksum(loader: Loader) -> int:
    checksum = 0
    for block in blocks(loader.dataset, slice(0, len(loader.dataset))):
        for tensor in block:
            checksum = zlib.crc32(row_hashes(tensor).data, checksum)
    return checksum


def _terms(job: Job, checkpointed: bool) -> dict[str, Any]:
    """Return all that decides which collective calls a rank makes, and what they mean."""
    options, loader = job.options, job.training.loader
    tensors = [*job.parameters, *job.model.buffers()]
    terms: dict[str, Any] = job.settings(options.backend) | {
        "parameters": repr([(tuple(tensor.shape), tensor.requires_grad) for tensor in tensors]),
        "optimizer settings": repr([group | {"params": 0} for group in job.optimizer.param_groups]),
        "criterion": type(job.criterion).__name__,
        "scheduler": type(options.scheduler).__name__,
        "validation": job.validation is not None,
        "hooks": is_memoryless(job),
        "checkpoint": checkpointed,
    }
    for name in ("stop", "patience", "class_weight", "curves"):
        terms[name] = repr(getattr(options, name))
    if isinstance(loader, Loader):
        return terms | {"data": _checksum(loader), "loader epoch": loader.epoch}
    own = {"data": "sharded", "order": None, "seed": None, "loader epoch": None}
    return terms | own | {"batch_size": mixes(job)}


def agree(job: Job, team: GroupTeam, *, checkpointed: bool) -> None:
    """Raise a ValueError on every rank if their jobs differ, and else take rank 0's weights."""
    first, *others = team.gather(_terms(job, checkpointed))
    for rank, terms in enumerate(others, 1):
        if names := [name for name in first if first[name] != terms[name]]:
            raise ValueError(
                f"ranks 0 and {rank} differ in {', '.join(names)}. Give every rank the same "
                "settings and the same torchperc.loader, or its own rows in another kind of "
                "loader; or pass distributed=False to train each alone"
            )
    team.copy_from_first([*job.parameters, *job.model.buffers()])
