"""Iterative parameter mixing: each rank runs an epoch on its shard, and then all take the mean."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchperc.optim import Rule, Winnow
from torchperc.sampling import Loader
from torchperc.training.backends.base import Backend, Progress
from torchperc.training.backends.relay import RelayBackend
from torchperc.training.distributed.group import GroupTeam
from torchperc.training.distributed.shard import own_job
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.recorder import Recorder


def mixes(job: Job) -> bool:
    """Whether the job steps on single rows, where an all-reduce a step would be all the cost."""
    return getattr(job.training.loader, "batch_size", None) == 1


class MixingBackend(RelayBackend):
    """Drives the backend that `choose` picks for this rank's shard."""

    def __init__(
        self,
        job: Job,
        average: Average | None,
        choose: Callable[[Job, Average | None, Recorder], Backend],
    ) -> None:
        super().__init__(job, average)
        assert isinstance(job.team, GroupTeam)
        self._team, own = job.team, own_job(job)
        self._shard, self._own = own.training.loader, choose(own, average, Recorder(own))
        self.name = self._own.name

    def start(self, progress: Progress, anchor: list[Tensor] | None) -> None:
        self._progress, loader = progress, self._job.training.loader
        if isinstance(loader, Loader) and isinstance(self._shard, Loader):
            self._shard.set_epoch(loader.epoch)
        self._own.start(Progress(epochs=progress.epochs), None)

    def advance(self, until: int, *, pause_when_clean: bool) -> bool:
        epoch, before = self._progress.epochs + 1, self._own.progress()
        start = [*(z.to(torch.float64, copy=True) for z in self._mixed()), *self._weight_sums()]
        count = self._average.count if self._average else 0
        with self._team.deferring():
            self._run(self._own, epoch)
        after = self._own.progress()
        own_rows = after.examples - before.examples
        counts = torch.tensor([own_rows, after.mistakes - before.mistakes, own_rows > 0]).double()
        # Changes, so that what no rank moved keeps its bits. Winnow 1's exponents may be −∞.
        now = [*self._mixed(), *self._weight_sums()]
        changes = (
            torch.where(new == old, 0, new - old) for new, old in zip(now, start, strict=True)
        )
        *totals, counts = self._team.sum(*changes, counts)
        rows, mistakes, ranks = (int(value) for value in counts.tolist())
        self._job.require_rows(rows, epoch)
        self._take_mean(start, totals, ranks, count + rows)

        if isinstance(loader := self._job.training.loader, Loader):
            loader.set_epoch(loader.epoch + 1)
        done = self._progress._replace(epoch_mistakes=0).after(rows, mistakes)
        self._progress = done._replace(epochs=epoch, position=0)
        self._own.reload()
        return True

    def _exponents(self) -> dict[Tensor, tuple[Tensor, Tensor, dict]]:
        """Return Winnow's z, start and group for each parameter that it moves."""
        winnow = self._job.optimizer
        if not isinstance(winnow, Winnow):
            return {}
        moved = [entry for entry in winnow.layer() if winnow.learns(*entry)]
        return {param: (*winnow.exponents(param, group), group) for param, group in moved}

    def _mixed(self) -> list[Tensor]:
        """Return what is averaged: the parameters, or Winnow's exponents."""
        return [z for z, *_ in self._exponents().values()] or [
            param.detach() for param in self._job.parameters
        ]

    def _weight_sums(self) -> list[Tensor]:
        """Return the parameters summed over every example so far, if their average is kept."""
        return self._average.sums() if self._average else []

    @torch.no_grad()
    def _take_mean(self, start: list[Tensor], totals: list[Tensor], ranks: int, count: int) -> None:
        exponents, mixed, optimizer = self._exponents(), self._mixed(), self._job.optimizer
        for z, old, total in zip(mixed, start, totals, strict=False):
            z.copy_(old + total / ranks)
        for param, (z, first, group) in exponents.items():
            param.copy_(Winnow.link(z, first, group, param.dtype))
        if self._average:
            sums = [old + total for old, total in zip(start, totals, strict=True)]
            self._average.set_sums(sums[len(mixed) :], count)
        # Momentum and the like follow rank 0, so that its checkpoint holds the whole run.
        plain_sgd = type(optimizer) is torch.optim.SGD and not any(
            group["momentum"] for group in optimizer.param_groups
        )
        if not plain_sgd and not isinstance(optimizer, Rule):
            optimizer.load_state_dict(self._team.from_first(optimizer.state_dict()))

    def surely_misses_a_row(self) -> bool:
        return self._own.surely_misses_a_row()

    def reload(self, mistakes: int = 0) -> None:
        super().reload(mistakes)
        self._own.reload()
