"""How well the model fits, by its own forward pass."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from torchperc.loss import criterion_terms
from torchperc.model import finite_scores
from torchperc.targets import align, output_error
from torchperc.training.data import every_row
from torchperc.training.job import Examples, Job

_ROWS_AT_ONCE = 1024  # bounds a deep model's activations
_BATCHES_AT_ONCE = 256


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


def _scored(job: Job, batches: Iterable[Any]) -> Iterator[tuple[Tensor, Tensor]]:
    for batch in batches:
        x, t = job.prepared(batch)
        yield align(finite_scores(x, job.model(x)), t)


def fitness(job: Job, examples: Examples) -> Fitness:
    """Evaluate the present weights on every row. Both rates are NaN if no row comes."""
    source: Any
    if examples.rows is None:
        source = every_row(examples.loader)
    elif job.linear:
        source = nullcontext([examples.rows])  # one call, so rounding is that of model(x)
    else:
        source = nullcontext(
            zip(*(part.split(_ROWS_AT_ONCE) for part in examples.rows), strict=True)
        )

    rows = errors = mistakes = 0
    criterion = 0.0
    with source as batches, evaluating(job.model):
        scored = _scored(job, batches)
        while group := list(islice(scored, _BATCHES_AT_ONCE)):
            scores, t = group[0] if len(group) == 1 else map(torch.cat, zip(*group, strict=True))
            error = output_error(scores, t, job.margin)
            criterion += criterion_terms(scores, t, error, job.margin).sum().item()
            wrong = int(error.any(1).sum())
            mistakes += wrong
            errors += (
                wrong if job.margin is None else int(output_error(scores, t, None).any(1).sum())
            )
            rows += len(t)
    if not rows:
        return Fitness(math.nan, math.nan, perfect=False)
    return Fitness(criterion, errors / rows, perfect=not mistakes)


def weight_norm(job: Job) -> float:
    """Return the Euclidean norm of all the parameters but the biases."""
    named = job.model.named_parameters()
    weights = (param for name, param in named if name.rpartition(".")[2] != "bias")
    return math.hypot(*(torch.linalg.vector_norm(w.detach().cpu().double()) for w in weights))


def linear_weights(job: Job) -> np.ndarray | None:
    """Return a linear model's (1, outputs, features + 1) parameters, the bias last."""
    if not job.linear:
        return None
    model: Any = job.model
    weight = model.weight.detach()
    bias = weight.new_zeros(len(weight)) if model.bias is None else model.bias.detach()
    dtype = torch.promote_types(weight.dtype, torch.float32)
    return torch.column_stack([weight, bias]).to("cpu", dtype).numpy()[None]
