"""Times workloads against every peer that can run them."""

import statistics
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rich.table import Table

from experiments.benchmark import contenders
from experiments.benchmark.timing import median_seconds, new_table, peak_megabytes
from experiments.benchmark.workloads import Workload

_SLOW_VALUES = 60_000
_LIKE_ERROR = 0.15  # the last weights of two runs on noisy labels can differ by this much


@dataclass(frozen=True)
class Cell:
    """Nanoseconds an example for each contender, and for reading the data on one core."""

    job: Workload
    ours: float
    peers: dict[str, float]
    reading: float
    megabytes: float
    unlike: list[str]  # peers that ran other epochs, or reached an unlike error

    @property
    def fastest(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest] / self.ours


def time_workload(job: Workload, repeats: int, *, slow_peers: bool) -> Cell:
    x, t = job.data()
    few = min(max(_SLOW_VALUES // (job.entries or job.features), 100), job.rows)
    short = replace(job, rows=few, passes=10)
    entrants = {"ours": (contenders.ours, job)} | {n: (f, job) for n, f in contenders.PEERS.items()}
    for name, make in contenders.SLOW_PEERS.items():
        if slow_peers or make is contenders.numpy_winnow:
            entrants[name] = (make, short)

    with tempfile.TemporaryDirectory() as folder:
        made = {
            name: make(one, x[: one.rows], t[: one.rows], Path(folder))
            for name, (make, one) in entrants.items()
        }
        runs = {name: run for name, run in made.items() if run}
        sample, errors, epochs = slice(0, few), {}, {}
        for name, run in runs.items():
            epochs[name], predict = run()
            errors[name] = np.mean(np.ravel(predict(x[sample].copy())) != t[sample])
        megabytes = peak_megabytes(runs["ours"])
        stored = ([x.data, x.indices] if job.entries else [x]) * job.epochs
        seconds = median_seconds(runs | {"read": lambda: [a.max() for a in stored]}, repeats)

    reading = seconds.pop("read") / (job.rows * job.epochs) * 1e9
    each = {name: s / (entrants[name][1].rows * epochs[name]) * 1e9 for name, s in seconds.items()}
    unlike = [
        name
        for name in runs
        if epochs[name] != entrants[name][1].epochs
        or (entrants[name][1] is job and abs(errors[name] - errors["ours"]) > _LIKE_ERROR)
    ]
    return Cell(job, each.pop("ours"), each, reading, megabytes, unlike)


def table_of(title: str, cells: Iterable[Cell]) -> Table:
    """One row a cell, in nanoseconds an example."""
    cells = list(cells)
    peers = [name for name in ("mantissa", "scikit-learn") if any(name in c.peers for c in cells)]
    table = new_table(title, "workload", "torchperc", *peers, "next", "× fastest", "÷ read", "MB")
    for cell in cells:
        others = {name: ns for name, ns in cell.peers.items() if name not in peers}
        best = min(others, key=others.__getitem__, default=None)
        table.add_row(
            str(cell.job) + (f" (unlike: {', '.join(cell.unlike)})" if cell.unlike else ""),
            f"{cell.ours:,.1f}",
            *(f"{cell.peers[name]:,.1f}" if name in cell.peers else "" for name in peers),
            f"{best.strip()} {others[best]:,.0f}" if best else "",
            f"{cell.ratio:.1f}",
            f"{cell.ours / cell.reading:.1f}",
            f"{cell.megabytes:.0f}",
        )
    mean = statistics.geometric_mean(cell.ratio for cell in cells)
    table.caption = f"Geometric mean: {mean:.1f}× the fastest peer."
    return table
