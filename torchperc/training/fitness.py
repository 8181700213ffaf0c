"""How well the model fits, by its own forward pass."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from torchperc.loss import criterion_terms
from torchperc.model import finite_scores
from torchperc.rows import Rows
from torchperc.sampling import Loader
from torchperc.streams import StreamLoader
from torchperc.targets import align, mistaken, output_error
from torchperc.training.data import Batch, Examples, blocks, every_row, joined
from torchperc.training.job import Job
from torchperc.training.team import ALONE

_ROWS_AT_ONCE = 1024  # bounds a deep model's activations


class Fitness(NamedTuple):
    criterion: float
    error_rate: float
    perfect: bool  # no row is a mistake, by the margin if there is one


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn off gradients, dropout and the like, and restore each module's mode afterwards."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def mistaken_rows(job: Job, batch: Batch, scores: Tensor) -> Tensor:
    """Return, for each row, whether the job would learn from it."""
    wrong = mistaken(finite_scores(batch.x, scores.detach()), batch.t, job.margin)
    return wrong if batch.weight is None else wrong & (batch.weight > 0)


def own_rows(job: Job, examples: Examples) -> Iterator[Batch]:
    """Yield each row that this rank answers for once, a block or a chunk at a time."""
    loader, rows = examples
    if isinstance(loader, Loader):
        # Other ranks may have other validation rows, so only the training rows are shared out.
        team = job.team if examples is job.training else ALONE
        share = team.share(len(loader.dataset))
        if rows:
            ready = Rows(*(part for part in rows if part is not None))
            yield from (Batch(job.as_input(x), *rest) for x, *rest in blocks(ready, share))
        else:
            yield from (job.prepared(block, loader) for block in blocks(loader.dataset, share))
    elif rows:
        yield rows._replace(x=job.as_input(rows.x))
    else:
        with every_row(loader) as batches:
            yield from (job.prepared(batch, loader) for batch in batches)


def _batches(job: Job, examples: Examples) -> Iterator[Batch]:
    if job.linear and examples.rows and job.team.size == 1:
        yield examples.rows  # one call, so that the rounding is that of model(x)
        return
    known = examples.rows or isinstance(examples.loader, Loader | StreamLoader)
    for batch in own_rows(job, examples):
        if job.linear or not known:
            yield batch
        else:
            starts = range(0, len(batch.t), _ROWS_AT_ONCE)
            yield from (batch.span(start, start + _ROWS_AT_ONCE) for start in starts)


def _scored(job: Job, examples: Examples) -> Iterator[Batch]:
    """Yield the rows in large groups, with their scores in place of x."""
    group, rows = [], 0
    for x, t, weight in _batches(job, examples):
        group.append(Batch(*align(finite_scores(x, job.model(x)), t), weight))
        if (rows := rows + len(t)) >= _ROWS_AT_ONCE:
            yield joined(group)
            group, rows = [], 0
    if group:
        yield joined(group)


def totals(job: Job, examples: Examples) -> list[float]:
    """Return this rank's criterion, errors, mistakes and rows, by their weights."""
    rows = errors = mistakes = criterion = 0.0
    with evaluating(job.model):
        for scores, t, weight in _scored(job, examples):

            def total(values: Tensor, weight: Tensor | None = weight) -> float:
                return (values if weight is None else values * weight).sum().item()

            error = output_error(scores, t, job.margin)
            criterion += total(criterion_terms(scores, t, error, job.margin).sum(1))
            mistakes += (wrong := total(error.any(1)))
            errors += wrong if job.margin is None else total(mistaken(scores, t, None))
            rows += len(t) if weight is None else weight.sum().item()
    return [criterion, errors, mistakes, rows]


def fitness(job: Job, examples: Examples) -> Fitness:
    """Evaluate the present weights on every rank's rows. Both rates are NaN if no row counts."""
    sums = [0.0] * 4
    with job.team.deferring():
        sums = totals(job, examples)
    criterion, errors, mistakes, rows = job.team.sum_numbers(*sums)
    if not rows:
        return Fitness(math.nan, math.nan, perfect=False)
    return Fitness(criterion, errors / rows, perfect=not mistakes)


def weight_norm(job: Job) -> float:
    """Return the Euclidean norm of all the parameters but the biases."""
    return math.hypot(*(torch.linalg.vector_norm(w.detach().cpu().double()) for w in job.weights))


def linear_weights(job: Job) -> np.ndarray | None:
    """Return a linear model's (1, outputs, features + 1) parameters, the bias last."""
    if not job.linear:
        return None
    model: Any = job.model
    weight = model.weight.detach()
    bias = weight.new_zeros(len(weight)) if model.bias is None else model.bias.detach()
    dtype = torch.promote_types(weight.dtype, torch.float32)
    return torch.column_stack([weight, bias]).to("cpu", dtype).numpy()[None]
