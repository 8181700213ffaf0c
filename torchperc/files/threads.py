"""Work on chunks, spread over the cores. NumPy and DuckDB release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_AHEAD = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield results in order, while threads work on the next few items.

    >>> list(map_ahead(abs, range(-6, 0)))
    [6, 5, 4, 3, 2, 1]
    """
    pending = deque[Future[Result]]()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _AHEAD)) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
