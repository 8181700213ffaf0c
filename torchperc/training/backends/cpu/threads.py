"""Sharing work among the cores, in ways that the number of threads cannot change."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch

Result = TypeVar("Result")

PART_VALUES = 2**20  # the least work that repays handing it to a thread


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Kept, since starting threads costs as much as a small pass. A forked child makes its own."""
    return ThreadPoolExecutor(threads, "torchperc")


def spare_threads() -> int:
    return torch.get_num_threads() - 1


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Start work on a spare thread. All may be busy, so try to cancel it before waiting for it."""
    return _pool(os.getpid(), spare_threads()).submit(work)


def each_part(part: Callable[[int], Result], parts: int) -> list[Result]:
    """Return `part(0)`, `part(1)` and so on. The calling thread does its share."""
    results: dict[int, Result] = {}
    waiting = iter(range(parts))

    def work() -> None:
        for index in waiting:
            results[index] = part(index)

    helpers = [in_background(work) for _ in range(min(spare_threads(), parts - 1))]
    try:
        work()
    finally:
        deque(waiting, 0)  # after Ctrl-C, leaves the helpers nothing more to do
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(parts)]


def summed_over_rows(
    part: Callable[[int, int], np.ndarray], rows: int, row_cost: int
) -> np.ndarray:
    """Add up `part(start, stop)` over the rows, cut the same way for any number of threads."""
    wanted = min(rows * row_cost // PART_VALUES, rows)
    if wanted < 2:
        return part(0, rows)
    parts = 1 << (wanted.bit_length() - 1)  # a power of two divides evenly among the usual cores
    cuts = [rows * index // parts for index in range(parts + 1)]
    return np.sum(each_part(lambda index: part(cuts[index], cuts[index + 1]), parts), axis=0)
