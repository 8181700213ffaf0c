"""Sharing a pass over the rows among the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch

_PART_VALUES = 2**20  # the least work that repays handing it to a thread


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Kept, since starting threads costs as much as a small pass. A forked child makes its own."""
    return ThreadPoolExecutor(threads, "torchperc")


def summed_over_rows(
    part: Callable[[int, int], np.ndarray], rows: int, row_cost: int
) -> np.ndarray:
    """Add up `part(start, stop)` over the rows, cut the same way for any number of threads."""
    wanted = min(rows * row_cost // _PART_VALUES, rows)
    if wanted < 2:
        return part(0, rows)
    parts = 1 << (wanted.bit_length() - 1)  # a power of two divides evenly among the usual cores
    cuts = [rows * index // parts for index in range(parts + 1)]
    threads = torch.get_num_threads()
    each = map if threads == 1 else _pool(os.getpid(), threads).map
    return np.sum(list(each(part, cuts, cuts[1:])), axis=0)
