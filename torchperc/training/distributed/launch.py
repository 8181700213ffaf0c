"""Joining the process group that torchrun describes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module

import torch
import torch.distributed as dist

from torchperc.checks import require_device


@contextmanager
def torchrun_group(
    device: torch.device | str = "cpu", *, timeout: timedelta | None = None
) -> Iterator[tuple[int, torch.device]]:
    """Be in torchrun's process group, if there is one, and provide this rank and its device.

    The group uses NCCL for a CUDA device and gloo otherwise. The ranks meet where torchrun says,
    or at the `init_method` in the environment variable TORCHPERC_RENDEZVOUS.

    Args:
        device: Where to train. A plain "cuda" becomes the GPU of the local rank.
        timeout: How long to wait for a rank that is silent; torch's default if None.

    Example:
        >>> with torchrun_group() as (rank, device):
        ...     rank, device.type
        (0, 'cpu')
    """
    joined = dist.is_available() and dist.is_initialized()
    if joined or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield dist.get_rank() if joined else 0, require_device(device)
        return
    if str(device) == "cuda":
        device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    device = require_device(device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Optimizers import this. Imported later, it would keep the group's threads alive, and they
    # can abort the process as it exits.
    import_module("torch.distributed.nn")
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=os.environ.get("TORCHPERC_RENDEZVOUS", "env://"),
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        timeout=timeout,
    )
    try:
        yield dist.get_rank(), device
    finally:
        dist.destroy_process_group()
