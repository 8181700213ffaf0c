"""Runs all the seeds of a cell in the same launches of the Triton kernel."""

from collections.abc import Callable, Iterator
from inspect import signature
from typing import Any

import numpy as np

from torchperc.fitting import fit
from torchperc.training.allow_list import has_large_batches, objection_to_fusing
from torchperc.training.history import History
from torchperc.training.job import Job
from torchperc.training.options import Options

# These bound a launch's work and its memory, in which every run has an order and weights.
_RUNS_AT_ONCE = 4096
_VALUES_AT_ONCE = 2**29
_COPIES_OF_WEIGHTS = 32  # the kernel's planes, with the worst padding


def fit_together(
    arguments: Callable[[int], dict[str, Any]], seeds: int, report: Callable[[float], None]
) -> Iterator[History | None]:
    """Yield the history of `fit(**arguments(offset))` for each offset from the first seed.

    None stands for a run that must be fitted alone, if only to raise its error. `report` is given
    the runs done so far.
    """
    offset = 0
    while offset < seeds:
        job = job_of(**arguments(offset))
        if objection_to_fusing(job) or has_large_batches(job):
            break
        from torchperc.training.gpu_seeds import SeedRuns  # imports Triton

        assert job.order
        values = job.order.length + _COPIES_OF_WEIGHTS * job.parameters[0].numel()
        count = min(seeds - offset, _RUNS_AT_ONCE, max(_VALUES_AT_ONCE // values, 1))
        for share in (runs := SeedRuns(job, job.order.seed + np.arange(count))).train():
            report(offset + share * count)
        yield from runs.histories()
        offset += count
    yield from [None] * (seeds - offset)


def job_of(**arguments: Any) -> Job:
    """Return the job that `fit` would make of these arguments."""
    given = {name: one.default for name, one in signature(fit).parameters.items()} | arguments
    options = Options(**{name: given[name] for name in signature(Options).parameters})
    return Job(given["model"], given["loader"], given["optimizer"], options)
