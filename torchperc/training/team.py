"""The processes that share a run, as the rest of training sees them."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from torch import Tensor


class Team:
    """One process alone. `distributed.group.GroupTeam` is several."""

    rank, size = 0, 1

    def share(self, rows: int) -> slice:
        """Return this rank's part of some rows. The parts differ in length by at most one."""
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def sum(self, *tensors: Tensor) -> list[Tensor]:
        """Return each float64 tensor summed over the ranks."""
        return list(tensors)

    def sum_numbers(self, *numbers: float) -> list[float]:
        """Return each number summed over the ranks."""
        return list(numbers)

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """Give tensors the values that they have on rank 0."""

    def deferring(self) -> AbstractContextManager[None]:
        """Hold back an error until the next `sum`, which raises it on every rank."""
        return nullcontext()

    def together(self) -> AbstractContextManager[None]:
        """Wait for the other ranks afterwards, and raise the error of any on all."""
        return nullcontext()


ALONE = Team()
