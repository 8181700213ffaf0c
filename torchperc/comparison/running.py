"""Runs the fits of a comparison on a pool of threads; the kernel releases the GIL."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import torch

from torchperc.arrays import linear
from torchperc.checks import require_count
from torchperc.comparison.grid import Cell
from torchperc.comparison.sample import Sample
from torchperc.comparison.split import Split
from torchperc.comparison.together import fit_together
from torchperc.fitting import fit
from torchperc.reporting.progress import PatientBar
from torchperc.targets import mistaken
from torchperc.training.allow_list import uses_triton
from torchperc.training.data import Batch
from torchperc.training.history import Curves, History
from torchperc.training.observer import Observer


class _Cancellation(Observer):
    """Ends the fits under way, since Ctrl-C and errors reach only the calling thread."""

    def __init__(self) -> None:
        self.requested = Event()

    def advanced(self, epochs: float, mistakes: int) -> None:
        if self.requested.is_set():
            raise CancelledError


def _counts_otherwise(cell: Cell) -> bool:
    """Whether `fit`'s training error is weighted, or counts a row once any unit gets it wrong."""
    return cell.recipe.multiclass == "ovr" or cell.recipe.class_weight is not None


class _PlainErrorRate(Observer):
    """Replaces the training error with the share of wrong labels, so that cells can be compared."""

    def __init__(self, rows: Batch) -> None:
        self._rows = rows

    def derive(self, points: Curves, weights: np.ndarray | None) -> Curves:
        x, t, _ = self._rows
        layers = torch.tensor(weights, dtype=x.dtype, device=x.device)
        wrong = (mistaken(linear(x, one[:, :-1], one[:, -1]), t, None) for one in layers)
        return {"train/error_rate": np.array([int(rows.sum()) / len(t) for rows in wrong])}


@contextmanager
def _naming(runs: object) -> Iterator[None]:
    """Say in which runs an error arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} (in {runs})") from error


def run_cells(
    cells: Mapping[Cell, Split], *, seeds: int, epochs: int, backend: str, n_jobs: int | None
) -> list[Sample]:
    """Fit each cell once a seed, or just once if the seed cannot matter."""
    cancellation = _Cancellation()

    def arguments(cell: Cell, offset: int) -> dict[str, Any]:
        recipe, data = replace(cell.recipe, seed=cell.recipe.seed + offset), cells[cell]
        model = recipe.model(data.training.x, data.outputs)
        return recipe.options() | {
            "model": model,
            "loader": recipe.loader(*data.training[:2], data.outputs),
            "optimizer": recipe.optimizer(model),
            "epochs": epochs,
            "validation": data.test and data.test[:2],
            "backend": backend,
        }

    def run(cell: Cell, offset: int) -> History:
        with _naming(f"{cell}, seed {cell.recipe.seed + offset}"):
            plain = [_PlainErrorRate(cells[cell].training)] if _counts_otherwise(cell) else []
            return fit(**arguments(cell, offset), observers=[cancellation, *plain])

    # Bad settings fail before any work, and torch's lazy imports happen on one thread.
    for cell, data in cells.items():
        cell.recipe.optimizer(cell.recipe.model(data.training.x, data.outputs))

    counts = {cell: 1 if cell.deterministic else seeds for cell in cells}
    total, on_gpu = sum(counts.values()), uses_triton(next(iter(cells.values())).training.x.device)
    histories: dict[tuple[Cell, int], History] = {}
    pool = ThreadPoolExecutor(_thread_count(n_jobs, holds_gil=on_gpu or backend == "loop"))
    try:
        with closing(PatientBar(total)) as bar:

            def report(more: float = 0) -> None:
                bar.show(len(histories) + more, lambda: f"{total:,} runs")

            for cell in cells:
                if (
                    on_gpu
                    and backend == "fused"
                    and not (cell.deterministic or _counts_otherwise(cell))
                ):
                    with _naming(cell):
                        found = list(fit_together(partial(arguments, cell), seeds, report))
                    histories |= {(cell, offset): one for offset, one in enumerate(found) if one}
            every = ((cell, offset) for cell in cells for offset in range(counts[cell]))
            tasks = [task for task in every if task not in histories]
            for task, history in zip(tasks, pool.map(lambda task: run(*task), tasks), strict=True):
                histories[task] = history
                report()
    finally:
        cancellation.requested.set()
        pool.shutdown(cancel_futures=True)
    return [
        Sample(cell, [histories[cell, offset] for offset in range(count)], epochs)
        for cell, count in counts.items()
    ]


def _thread_count(n_jobs: int | None, *, holds_gil: bool) -> int:
    if n_jobs is None and holds_gil:
        return 1  # more threads would only get in its way
    if n_jobs in (None, -1):
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    return require_count(n_jobs, "n_jobs, unless it is -1 or None,")
