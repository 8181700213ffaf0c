"""One step on a batch that comes in parts: from several blocks of rows, or several ranks."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchperc.arrays import cast
from torchperc.optim import Rule
from torchperc.optim.step import summed_over_rows, weighted_error, without_autocast
from torchperc.optim.winnow import demoting_inputs
from torchperc.training.backends.allow_list import STOCK_RULES
from torchperc.training.backends.cpu.kernel_data import KernelData
from torchperc.training.backends.cpu.kernel_sums import compiled_changes
from torchperc.training.backends.torch_step import layer_input, weight_keyword
from torchperc.training.data import Batch
from torchperc.training.fitness import mistaken_rows
from torchperc.training.job import Job
from torchperc.training.keeping import Average

Part = Batch | np.ndarray  # rows, or for the kernel their indices among the training rows


class _RuleSums:
    """Σ (t − y)x for each parameter, and for Winnow 1 the inputs that false positives had on."""

    def __init__(self, job: Job, rule: Rule) -> None:
        if type(rule) not in STOCK_RULES:
            raise ValueError(f"the steps of a {type(rule).__name__} cannot be summed from parts")
        self._job, self._rule, self.mean = job, rule, job.reduction == "mean"
        self._dtype = torch.promote_types(job.dtype, torch.float32)  # half cannot count far
        self._demotes = rule.param_groups[0].get("variant") == "winnow1"
        self.shapes = [param.shape for param, _ in rule.layer()]
        self.shapes += self.shapes[:1] * self._demotes

    @torch.no_grad()
    def add(self, part: Batch, sums: Sequence[Tensor]) -> Tensor:
        x, scores = layer_input(self._job, part.x)
        error = weighted_error(x, scores, part.t, self._job.margin, part.weight)
        x = cast(x, error.dtype)
        with without_autocast(x.device):
            for (param, _), total in zip(self._rule.layer(), sums, strict=False):
                total.sub_(summed_over_rows(param, error, x))
            if self._demotes:
                sums[-1].add_(demoting_inputs(x, error))
        return error.any(1).sum()

    def add_changes(self, changes: Sequence[Tensor], sums: Sequence[Tensor]) -> None:
        if self._demotes:
            sums[-1].add_(eliminated := changes[0].isneginf())
            changes[0].masked_fill_(eliminated, 0)
        for total, change in zip(sums[: len(self._job.parameters)], changes, strict=False):
            total.add_(change)

    def step(self, sums: Sequence[Tensor]) -> None:
        layer, sums = self._rule.layer(), [total.to(self._dtype) for total in sums]
        # One false positive for each output, with the summed inputs, demotes the same weights.
        errors = torch.eye(len(sums[0]) * self._demotes).to(sums[0])

        @torch.no_grad()
        def move() -> None:
            self._rule._learn(layer, sums[: len(layer)], sums[-1], errors)

        # Hooks and schedulers must see a call of `step`.
        self._rule.step(move, x=layer[0][0][:0], t=sums[0].new_empty(0))


class _GradientSums:
    """The gradient of the summed loss, and for each parameter whether any part gave it one."""

    def __init__(self, job: Job) -> None:
        reduction = getattr(job.criterion, "reduction", None)
        if reduction not in ("sum", "mean"):
            raise ValueError(
                "to add up the parts of a batch, fit needs a criterion whose `reduction` is "
                '"sum" or "mean", such as PerceptronLoss() or nn.CrossEntropyLoss()'
            )
        by_class = isinstance(job.criterion, torch.nn.CrossEntropyLoss | torch.nn.NLLLoss)
        if by_class and reduction == "mean" and job.criterion.weight is not None:
            raise ValueError('a mean by class weights cannot be added up: use reduction="sum"')
        if isinstance(job.optimizer, torch.optim.LBFGS | torch.optim.SparseAdam):
            raise ValueError(f"{type(job.optimizer).__name__} cannot step on a summed gradient")
        self._job, self.mean = job, reduction == "mean"
        groups = job.optimizer.param_groups
        self._params = [p for group in groups for p in group["params"] if p.requires_grad]
        self.shapes = [*(param.shape for param in self._params), torch.Size([len(self._params)])]

    def add(self, part: Batch, sums: Sequence[Tensor]) -> Tensor:
        job = self._job
        job.optimizer.zero_grad()
        scores = job.model(part.x)
        mistakes = mistaken_rows(job, part, scores).sum()
        loss = job.criterion(scores, part.t, **weight_keyword(part))
        (loss * len(part.t) if self.mean else loss).backward()
        for index, param in enumerate(self._params):
            if param.grad is not None:
                sums[index].add_(param.grad)
                sums[-1][index] = 1
        return mistakes

    def add_changes(self, changes: Sequence[Tensor], sums: Sequence[Tensor]) -> None:
        for param, total in zip(self._params, sums, strict=False):
            total.sub_(changes[0 if param.ndim == 2 else 1])
        sums[-1].fill_(1)

    def step(self, sums: Sequence[Tensor]) -> None:
        for param, total, used in zip(self._params, sums, sums[-1].tolist(), strict=False):
            param.grad = total.to(param.dtype) if used else None
        self._job.optimizer.step()


class SummedStep:
    """Adds up what each part asks for at the present weights, and then steps once."""

    def __init__(self, job: Job, average: Average | None, *, compiled: bool = False) -> None:
        self._job, self._average, self._compiled = job, average, compiled
        rule = job.optimizer
        self._kind = _RuleSums(job, rule) if isinstance(rule, Rule) else _GradientSums(job)

    @cached_property
    def _training_data(self) -> KernelData:
        assert self._job.training.rows
        return KernelData(self._job.training.rows, len(self._job.parameters[0]))

    def _add(self, part: Part, sums: Sequence[Tensor]) -> tuple[int, Tensor | int]:
        """Add a part to the sums, and return its rows and mistakes."""
        job = self._job
        if not isinstance(part, Batch):
            data, rows = self._training_data, part
        elif self._compiled:
            data = KernelData(part._replace(x=job.ready(part).x), len(job.parameters[0]))
            rows = np.arange(data.rows, dtype=np.int32)
        else:
            return len(part.t), self._kind.add(part, sums)
        changes, mistakes = compiled_changes(job, data, rows)
        self._kind.add_changes(changes, sums)
        return len(rows), mistakes

    def take(self, parts: Iterable[Part], clock: int, more: bool = False) -> tuple[int, int, bool]:
        """Step, and return the rows and the mistakes of all ranks, and whether any has `more`."""
        job, kind = self._job, self._kind
        sums = [torch.zeros(shape, dtype=torch.float64, device=job.device) for shape in kind.shapes]
        rows = mistakes = 0
        with job.team.deferring():
            for part in parts:
                part_rows, part_mistakes = self._add(part, sums)
                rows, mistakes = rows + part_rows, mistakes + int(part_mistakes)
        *sums, counts = job.team.sum(*sums, torch.tensor([rows, mistakes, more]).double())
        rows, mistakes, ranks_with_more = (int(count) for count in counts.tolist())
        if rows:
            with self._average.following(clock) if self._average else nullcontext():
                kind.step([total / rows for total in sums] if kind.mean else sums)
        return rows, mistakes, bool(ranks_with_more)
