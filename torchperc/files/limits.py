"""The sizes past which a file is refused, before the memory for it is taken."""

import os

MAX_COLUMNS = 20_000
MAX_FEATURES = 2**26
MAX_CLASSES = 10_000
MAX_WEIGHTS = 2**27


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"has {count:,} {what}, and the limit is {limit:,}.")


def require_memory(size: int) -> None:
    """Refuse arrays of more than half the machine's memory: they are copied once."""
    if hasattr(os, "sysconf"):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        require_at_most(size >> 20, limit >> 20, "MB of values to hold in memory")
