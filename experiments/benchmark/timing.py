"""Side-by-side timing."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from rich import box
from rich.table import Table


def median_seconds(contenders: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Time the contenders in turn, so that drift in the machine falls on all alike.

    A first, untimed round pays for imports and compilation.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def new_table(title: str, *columns: str) -> Table:
    table = Table(title=title, box=box.MARKDOWN)
    for column in columns:
        table.add_column(column, justify="right")
    return table
