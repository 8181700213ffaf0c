"""A team on a torch.distributed process group."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from torchperc.training.team import ALONE, Team


class GroupTeam(Team):
    """Every rank must make the same calls of these methods, in the same order."""

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self._device = "cuda" if dist.get_backend(group) == "nccl" else "cpu"
        self._error: Exception | None = None

    @contextmanager
    def deferring(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._error = self._error or error

    @contextmanager
    def together(self) -> Iterator[None]:
        with self.deferring():
            yield
        self.sum()

    @contextmanager
    def _communicating(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise RuntimeError(f"rank {self.rank} lost contact with another: {error}") from error

    def sum(self, *tensors: Tensor) -> list[Tensor]:
        parts = [*tensors, torch.tensor(self._error is not None, dtype=torch.float64)]
        flat = torch.cat([part.reshape(-1).to(self._device) for part in parts])
        with self._communicating():
            dist.all_reduce(flat, group=self._group)
        *sums, failures = flat.split([part.numel() for part in parts])
        if failures:
            self._raise_on_every_rank()
        return [total.view_as(part).to(part) for total, part in zip(sums, tensors, strict=True)]

    def sum_numbers(self, *numbers: float) -> list[float]:
        return self.sum(torch.tensor(numbers, dtype=torch.float64))[0].tolist()

    def _raise_on_every_rank(self) -> None:
        error, self._error = self._error, None
        reports = self.gather(error and (isinstance(error, ValueError), repr(error)))
        if error:
            raise error
        rank, (bad_input, text) = next(entry for entry in enumerate(reports) if entry[1])
        raise (ValueError if bad_input else RuntimeError)(f"rank {rank} failed: {text}")

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's value."""
        values: list[Any] = [None] * self.size
        with self._communicating():
            dist.all_gather_object(values, value, group=self._group)
        return values

    def from_first(self, value: Any) -> Any:
        """Return rank 0's value."""
        box = [value]
        with self._communicating():
            dist.broadcast_object_list(box, group=self._group, group_src=0)
        return box[0]

    @torch.no_grad()
    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            shared = tensor.detach().to(self._device, copy=True).contiguous()
            with self._communicating():
                dist.broadcast(shared, group=self._group, group_src=0)
            tensor.copy_(shared)


def team_and_module(model: nn.Module, distributed: bool | None) -> tuple[Team, nn.Module]:
    """Return who shares the run, and the model without a DistributedDataParallel around it.

    That wrapper averages where we sum, misses the rules' steps, and hangs on uneven shards.
    """
    if distributed is not None and not isinstance(distributed, bool):
        raise ValueError(f"distributed must be True, False or None, not {distributed!r}")
    group = None
    if isinstance(model, DistributedDataParallel):
        if distributed is False:
            raise ValueError(
                "a DistributedDataParallel model cannot run alone: "
                "with distributed=False, pass model.module"
            )
        group, model = model.process_group, model.module
    joined = dist.is_available() and dist.is_initialized()
    if distributed and not joined:
        raise ValueError("distributed=True needs a process group: call init_process_group first")
    shared = joined and distributed is not False and dist.get_world_size(group) > 1
    return GroupTeam(group) if shared else ALONE, model
