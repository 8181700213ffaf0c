"""Which weights the model is left with: the last, their average, or the best seen."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from torchperc.training.job import Job

# In the optimizer's state. torch saves and loads a key that is not a parameter as it is.
_KEY = "torchperc.keep"


def _clones(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


@torch.no_grad()
def _assign(targets: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


class Average:
    """The mean of the parameters after each example, as w − lag/count.

    `lag` sums each change times the number of examples before it, in float64. All the rows of a
    batch count with the weights after its step.
    """

    def __init__(self, parameters: list[Any]) -> None:
        self._parameters = parameters
        self.lag = [torch.zeros_like(param, dtype=torch.float64) for param in parameters]
        self.count = 0

    @contextmanager
    def following(self, clock: int) -> Iterator[None]:
        """Account for a change to the parameters that comes after `clock` examples."""
        before = [param.detach().to(torch.float64, copy=True) for param in self._parameters]
        yield
        for lag, param, old in zip(self.lag, self._parameters, before, strict=True):
            lag.add_(param.detach() - old, alpha=clock)

    def sums(self) -> list[Tensor]:
        """Return each parameter summed over the examples."""
        return [
            param.detach().to(torch.float64, copy=True).mul_(self.count).sub_(lag)
            for lag, param in zip(self.lag, self._parameters, strict=True)
        ]

    def set_sums(self, sums: list[Tensor], count: int) -> None:
        self.count = count
        for lag, param, total in zip(self.lag, self._parameters, sums, strict=True):
            lag.copy_(param.detach()).mul_(count).sub_(total)

    def values(self) -> Iterator[Tensor]:
        return (total.div_(self.count) for total in self.sums())


class Keeper:
    """Follows a run, and leaves with the optimizer what a later run needs to continue it."""

    def __init__(self, job: Job) -> None:
        self._job, self._keep = job, job.options.keep
        self.average = Average(job.parameters) if job.options.averaging else None
        self._best: list[Tensor] = []
        self._best_error = math.inf
        self._tensors: list[Tensor] = [*job.parameters]
        if self._keep == "pocket":
            self._tensors += job.model.buffers()

    def continue_earlier_run(self) -> None:
        """Bring back the live weights, unless the model has changed since a run left it."""
        state = self._job.optimizer.state.pop(_KEY, None)  # type: ignore[call-overload]
        if state is None:
            return
        tensors = [*self._job.parameters, *self._job.model.buffers()][: len(state["shown"])]
        if all(
            torch.equal(now, then.to(now))
            for now, then in zip(tensors, state["shown"], strict=False)
        ):
            _assign(tensors, state["live"])
            self.load_state_dict(state)

    def state_dict(self) -> dict[str, Any]:
        if self.average:
            return {"lag": self.average.lag, "count": self.average.count}
        return {"best": self._best, "best_error": self._best_error}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.average and "lag" in state:
            _assign(self.average.lag, state["lag"])
            self.average.count = state["count"]
        elif self._keep == "pocket" and "best" in state:
            self._best, self._best_error = state["best"], state["best_error"]

    def offer(self, error_rate: float) -> None:
        """Put the present weights in the pocket, if none seen so far made fewer errors."""
        if not error_rate > self._best_error:
            self._best, self._best_error = _clones(self._tensors), error_rate

    def _kept(self, converged: bool) -> str:
        if self.average and self.average.count and not (self._keep == "auto" and converged):
            return "average"
        return "pocket" if self._best else "last"

    @contextmanager
    def showing_average(self, *, converged: bool) -> Iterator[None]:
        """Lend the model the average, if that is what it would be left with now."""
        if not self.average or self._kept(converged) != "average":
            yield
            return
        live = _clones(self._tensors)
        try:
            _assign(self._tensors, self.average.values())
            yield
        finally:
            _assign(self._tensors, live)

    def finish(self, *, converged: bool) -> str:
        """Put the chosen weights into the model, and return which they are."""
        kept = self._kept(converged)
        if self._keep == "last":
            return kept
        live = _clones(self._tensors)
        if kept != "last":
            _assign(self._tensors, self.average.values() if self.average else self._best)
        shown = live if kept == "last" else _clones(self._tensors)
        state = self.state_dict() | {"live": live, "shown": shown}
        self._job.optimizer.state[_KEY] = state  # type: ignore[index]
        return kept
