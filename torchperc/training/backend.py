"""What the driver asks of a backend."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from torchperc.training.job import Job
from torchperc.training.keeping import Average


class Progress(NamedTuple):
    """A point from which the run can go on: no mistake before it still waits for its step."""

    epochs: int = 0  # whole ones
    position: int = 0  # rows into the next
    examples: int = 0
    mistakes: int = 0
    epoch_mistakes: int = 0
    repeated: bool = False  # a state has come back, with mistakes in between

    def after(self, rows: int, mistakes: int) -> "Progress":
        """Return the point that is this much further into the epoch."""
        return self._replace(
            position=self.position + rows,
            examples=self.examples + rows,
            mistakes=self.mistakes + mistakes,
            epoch_mistakes=self.epoch_mistakes + mistakes,
        )


class Backend(ABC):
    """Carries out the epochs of a job."""

    name: str

    def __init__(self, job: Job, average: Average | None) -> None:
        self._job, self._average = job, average

    @abstractmethod
    def start(self, progress: Progress, anchor: list[Tensor] | None) -> None:
        """Take up the model and optimizer as they are, with the loader at the epoch's start."""

    @abstractmethod
    def advance(self, until: int, *, pause_when_clean: bool) -> bool:
        """Do a short stretch of work, and say whether it ended with an epoch.

        It records the points of the epochs that it runs past. It stops after epoch `until`, at
        the first repeated state, and if asked after an epoch without mistakes.
        """

    @abstractmethod
    def progress(self) -> Progress:
        """Return where the run stands."""

    @abstractmethod
    def anchor(self) -> list[Tensor]:
        """Return the earlier state that is watched for, to notice a cycle."""

    @abstractmethod
    def reload(self, mistakes: int = 0) -> None:
        """Take up changes to the model or optimizer, and count mistakes in the latest epoch."""

    def defer_point(self) -> bool:
        """Take on measuring the present weights. If not, the driver asks the model."""
        return False

    def surely_misses_a_row(self) -> bool:
        """Whether the weights are known not to fit, without asking the model."""
        return False

    def publish(self) -> None:  # noqa: B027
        """Bring the model, the optimizer and the average up to date."""

    def flush(self) -> None:  # noqa: B027
        """Record the points taken on so far."""
