"""What the driver asks of a backend."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from torchperc.model import finite_scores
from torchperc.optim import Rule
from torchperc.targets import mistaken
from torchperc.training.job import Job


class Progress(NamedTuple):
    epochs: int = 0
    examples: int = 0
    mistakes: int = 0
    epoch_mistakes: int = 0
    repeated: bool = False  # a state has come back, with mistakes in between


class Backend(ABC):
    """Carries out the epochs of a job."""

    name: str

    @abstractmethod
    def advance(self, *, pause_when_clean: bool) -> Progress:
        """Run one or more whole epochs, and record the points of those before the last.

        It stops at the first repeated state, and if asked after an epoch without mistakes.
        """

    @abstractmethod
    def correct(self) -> Progress:
        """Take one torch step on all the rows, and count its mistakes in the latest epoch."""

    @abstractmethod
    def defer_point(self, *, final: bool) -> bool:
        """Take on measuring the present weights. If not, the driver asks the model."""

    @abstractmethod
    def publish(self) -> None:
        """Bring the model and optimizer up to date."""

    @abstractmethod
    def flush(self) -> None:
        """Record the points taken on so far."""


def torch_step(job: Job, x: Tensor, t: Tensor) -> Tensor:
    """Step the optimizer on one batch, and return the number of mistakes before the step."""
    optimizer = job.optimizer
    if isinstance(optimizer, Rule):
        with torch.no_grad():
            mistakes = mistaken(job.model(x), t, job.margin).sum()
        _, group = optimizer.layer()[0]
        own = {name: group[name] for name in ("margin", "reduction")}
        group.update(margin=job.margin, reduction=job.reduction)  # the criterion may set them
        try:
            optimizer.step(x=x, t=t)
        finally:
            group.update(own)
        return mistakes

    counts = []

    def closure() -> Tensor:
        optimizer.zero_grad()
        scores = job.model(x)
        counts.append(mistaken(finite_scores(x, scores.detach()), t, job.margin).sum())
        loss = job.criterion(scores, t)
        loss.backward()
        return loss

    optimizer.step(closure)  # type: ignore[arg-type]
    return counts[0]  # L-BFGS calls the closure again at other weights
