"""Runs the fits of a comparison on a pool of threads; the kernel releases the GIL."""

import os
from collections.abc import Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Event

from torchperc.checks import require_count
from torchperc.comparison.grid import Cell
from torchperc.comparison.sample import Sample
from torchperc.comparison.split import Split
from torchperc.fitting import fit
from torchperc.reporting.progress import PatientBar
from torchperc.training.history import History
from torchperc.training.observer import Observer


class _Cancellation(Observer):
    """Ends the fits under way, since Ctrl-C and errors reach only the calling thread."""

    def __init__(self) -> None:
        self.requested = Event()

    def advanced(self, epochs: float, mistakes: int) -> None:
        if self.requested.is_set():
            raise CancelledError


def run_cells(
    cells: Mapping[Cell, Split], *, seeds: int, epochs: int, backend: str, n_jobs: int | None
) -> list[Sample]:
    """Fit each cell once a seed, or just once if the seed cannot matter."""
    cancellation = _Cancellation()

    def run(cell: Cell, offset: int) -> History:
        recipe, data = replace(cell.recipe, seed=cell.recipe.seed + offset), cells[cell]
        model = recipe.model(data.training.x, data.outputs)
        try:
            return fit(
                model,
                recipe.loader(*data.training[:2], data.outputs),
                recipe.optimizer(model),
                epochs=epochs,
                **recipe.options(),
                validation=data.test and recipe.loader(*data.test[:2], data.outputs),
                backend=backend,
                observers=[cancellation],
            )
        except ValueError as error:
            raise ValueError(f"{error} (in {cell}, seed {recipe.seed})") from error

    # Bad settings fail before any work, and torch's lazy imports happen on one thread.
    for cell, data in cells.items():
        cell.recipe.optimizer(cell.recipe.model(data.training.x, data.outputs))

    tasks = [
        (cell, offset) for cell in cells for offset in range(1 if cell.deterministic else seeds)
    ]
    histories: dict[Cell, list[History]] = {cell: [] for cell in cells}
    pool = ThreadPoolExecutor(_thread_count(n_jobs, backend))
    try:
        with closing(PatientBar(len(tasks))) as bar:
            for done, history in enumerate(pool.map(lambda task: run(*task), tasks), 1):
                histories[tasks[done - 1][0]].append(history)
                bar.show(done, lambda: f"{len(tasks):,} runs")
    finally:
        cancellation.requested.set()
        pool.shutdown(cancel_futures=True)
    return [Sample(cell, runs, epochs) for cell, runs in histories.items()]


def _thread_count(n_jobs: int | None, backend: str) -> int:
    if n_jobs is None and backend == "loop":
        return 1  # the loop holds the GIL, so more threads only get in its way
    if n_jobs in (None, -1):
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    return require_count(n_jobs, "n_jobs, unless it is -1 or None,")
