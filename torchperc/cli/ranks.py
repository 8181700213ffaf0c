"""One command as several processes, under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchperc.training.distributed.group import GroupTeam


@contextmanager
def joined(device: str) -> Iterator[tuple["GroupTeam | None", str]]:
    """Provide torchrun's team and this rank's device. One process alone imports no torch."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield None, device
        return
    from torchperc.training.distributed import torchrun_group
    from torchperc.training.distributed.group import GroupTeam

    with torchrun_group(device) as (rank, own_device):
        try:
            yield GroupTeam(None), str(own_device)
        except (ValueError, OSError, MemoryError, RuntimeError) as error:
            # Errors reach every rank, so rank 0 speaks for all, unless it may be the one that died.
            if rank and "lost contact" not in str(error):
                raise SystemExit(1) from None
            if isinstance(error, RuntimeError) and str(error).startswith("rank "):
                raise OSError(str(error).splitlines()[0]) from None
            raise


def require_same_rows(team: "GroupTeam", checksum: int | None) -> None:
    """Compare rows on disk. `fit` compares rows in memory, but takes streams to differ."""
    if len(set(team.gather(checksum))) > 1:
        raise ValueError(
            "the ranks differ in their rows, or only some of them stream.\n"
            "Give each the same file, and pass --stream."
        )


def require_one_process(command: str) -> None:
    """Refuse torchrun for a command that would only repeat itself on every rank."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise ValueError(f"only train runs under torchrun; run {command} as one process")
