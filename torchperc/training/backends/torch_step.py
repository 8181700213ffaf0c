"""One step of the real optimizer, by autograd or by a rule."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from torchperc.arrays import cast, linear
from torchperc.checks import require_all, require_features
from torchperc.model import finite_scores
from torchperc.optim import Rule
from torchperc.training.backends.allow_list import STOCK_RULES, has_altered_step
from torchperc.training.data import Batch
from torchperc.training.fitness import fitness, mistaken_rows
from torchperc.training.job import Job
from torchperc.training.keeping import Average


def torch_step(job: Job, batch: Batch, average: Average | None, clock: int) -> Tensor:
    """Step the optimizer on one batch, and return the number of mistakes before the step."""
    with average.following(clock) if average else nullcontext():
        step = _rule_step if isinstance(job.optimizer, Rule) else _autograd_step
        return step(job, batch)


def take_empty_step(job: Job) -> None:
    """Step on no rows. A scheduler warns unless it has seen `step` called."""
    if isinstance(job.optimizer, Rule):
        weight = job.parameters[0]
        job.optimizer.step(x=weight[:0], t=weight.new_empty(0))
    else:
        job.optimizer.zero_grad()
        job.optimizer.step()


def require_sound_rows(job: Job) -> None:
    """Refuse bad rows that are in view, before any weight moves."""
    for examples in (job.training, job.validation):
        if examples and examples.rows:
            fitness(job, examples)


def layer_input(job: Job, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return what reaches the rule's layer when the model is given x, and the model's scores."""
    assert isinstance(job.optimizer, Rule)
    if job.bare_layer:
        return x, job.model(x)
    params = [param for param, _ in job.optimizer.layer()]
    layer = next(m for m in job.model.modules() if any(p is params[0] for p in m.parameters(False)))
    inputs = [x]
    with layer.register_forward_hook(lambda module, args, output: inputs.append(args[0])):
        scores = finite_scores(x, job.model(x))
    x = cast(inputs[-1], job.dtype)
    require_features(x, params[0].shape[1])
    expected = linear(x, *params).flatten()
    message = (
        f"{type(job.optimizer).__name__} needs a model whose scores are those of its linear "
        "layer; for this one use PerceptronLoss with a torch optimizer"
    )
    if scores.numel() != len(expected):
        raise ValueError(message)
    require_all(torch.isclose(scores.flatten().to(expected), expected, 1e-2, 1e-4), message)
    return x, scores


def _is_stock(rule: Rule) -> bool:
    return type(rule) in STOCK_RULES and not has_altered_step(rule)


def _rule_step(job: Job, batch: Batch) -> Tensor:
    assert isinstance(job.optimizer, Rule)
    with torch.no_grad():
        x, scores = layer_input(job, batch.x)
        mistakes = mistaken_rows(job, batch, scores).sum()
    _, group = job.optimizer.layer()[0]
    own = {name: group[name] for name in ("margin", "reduction")}
    group.update(margin=job.margin, reduction=job.reduction)  # the criterion may set them
    # A hook or an overriding `step` may change the weights or the rows first.
    known: dict[str, Any] = (
        {"scores": scores} if job.bare_layer and _is_stock(job.optimizer) else {}
    )
    try:
        job.optimizer.step(x=x, t=batch.t, **weight_keyword(batch), **known)
    finally:
        group.update(own)
    return mistakes


def _autograd_step(job: Job, batch: Batch) -> Tensor:
    counts = []

    def closure() -> Tensor:
        job.optimizer.zero_grad()
        scores = job.model(batch.x)
        counts.append(mistaken_rows(job, batch, scores).sum())
        loss = job.criterion(scores, batch.t, **weight_keyword(batch))
        loss.backward()
        return loss

    job.optimizer.step(closure)  # type: ignore[arg-type]
    torch.clear_autocast_cache()  # it holds copies of the old weights
    return counts[0]  # L-BFGS calls the closure again at other weights


def weight_keyword(batch: Batch) -> dict[str, Any]:
    return {} if batch.weight is None else {"weight": batch.weight}
