"""The sizes past which a file is refused, before the memory for it is taken."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MAX_COLUMNS = 20_000
MAX_FEATURES = 2**26
MAX_CLASSES = 10_000
MAX_WEIGHTS = 2**27


class TooLargeError(ValueError):
    """The rows do not fit the memory that they may take."""


def require_at_most(count: int, limit: int, what: str) -> None:
    """Refuse a count that is past its limit."""
    if count > limit:
        raise ValueError(f"has {count:,} {what}, and the limit is {limit:,}.")


def require_memory(size: int, room: int | None = None) -> None:
    """Refuse arrays of more than `room`, by default half of the memory: they are copied once."""
    size, room = size >> 20, (memory() // 2 if room is None else room) >> 20
    if size > room:
        raise TooLargeError(
            f"has {size:,} MB of values to hold in memory, and the limit is {room:,}."
        )


def comfortable() -> int:
    """Return the bytes that rows may take if they are to be copied a few times, beside torch."""
    return memory() // 6


def memory() -> int:
    """Return the bytes that this process may use, under its limits and beside torchrun's others."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    shared = min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *cgroup_limits()])
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min([shared // ranks, *(limit for limit in own if limit != resource.RLIM_INFINITY)])


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and those above it, in version 2 or 1."""
    names = {"": "memory.max", "memory": "memory.limit_in_bytes"}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents) if controller in names else ():
                with suppress(OSError, ValueError):  # no limit is "max"
                    file = root / "sys/fs/cgroup" / controller / folder / names[controller]
                    yield int(file.read_text())
