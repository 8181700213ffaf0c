"""Makes sure that the ranks are about to run the same job."""

import zlib
from typing import Any

from torchperc.hashing import row_hashes
from torchperc.sampling import Loader
from torchperc.training.backends.allow_list import is_memoryless
from torchperc.training.data import blocks
from torchperc.training.distributed.group import GroupTeam
from torchperc.training.distributed.mixing import mixes
from torchperc.training.identity import differences, identity
from torchperc.training.job import Job


def _checksum(loader: Loader) -> int:
    """Unlike a checkpoint's checksum, it reads mapped rows too, and at the speed of memory."""
    checksum = 0
    for block in blocks(loader.dataset, slice(0, len(loader.dataset))):
        for tensor in block:
            checksum = zlib.crc32(row_hashes(tensor).data, checksum)
    return checksum


def _terms(job: Job, checkpointed: bool) -> dict[str, Any]:
    """Return all that decides which collective calls a rank makes, and what they mean."""
    options, loader = job.options, job.training.loader
    terms = identity(job, options.backend) | {
        "frozen parameters": [not param.requires_grad for param in job.parameters],
        "buffer shapes": [list(buffer.shape) for buffer in job.model.buffers()],
        "validation": job.validation is not None,
        "hooks": is_memoryless(job),
        "checkpoint": checkpointed,
        "stop": options.stop,
    }
    if isinstance(loader, Loader):
        return terms | {"data": _checksum(loader), "loader epoch": loader.epoch}
    own = {"data": "sharded", "order": None, "seed": None, "loader epoch": None}
    return terms | own | {"batch_size": mixes(job)}


def agree(job: Job, team: GroupTeam, *, checkpointed: bool) -> None:
    """Raise a ValueError on every rank if their jobs differ, and else take rank 0's weights."""
    first, *others = team.gather(_terms(job, checkpointed))
    for rank, terms in enumerate(others, 1):
        if names := differences(first, terms):
            raise ValueError(
                f"ranks 0 and {rank} differ in {names}. Give every rank the same "
                "settings and the same torchperc.loader, or its own rows in another kind of "
                "loader; or pass distributed=False to train each alone"
            )
    team.copy_from_first([*job.parameters, *job.model.buffers()])
