"""A checkpoint that rank 0 reads and writes for all, so that no shared disk is needed."""

from pathlib import Path
from typing import Any

from torchperc.training.checkpoint import Checkpoint
from torchperc.training.distributed.group import GroupTeam
from torchperc.training.job import Job

_OWN = ("random_at_epoch", "random_now", "first_epoch")  # the state in which ranks may differ


class SharedCheckpoint(Checkpoint):
    def __init__(self, path: Path, job: Job, backend: str, team: GroupTeam) -> None:
        self._team, self.state, self.log_folder = team, None, None
        with team.together():
            if team.rank == 0:
                super().__init__(path, job, backend)
        self.state = state = team.from_first(self.state)
        if state and team.rank < len(state.get("ranks", ())):
            state.update(state["ranks"][team.rank])

    def due(self) -> bool:
        return any(self._team.sum_numbers(self._team.rank == 0 and super().due()))

    def save(self, state: dict[str, Any], began: float) -> None:
        ranks = self._team.gather({name: state[name] for name in _OWN})
        with self._team.together():
            if self._team.rank == 0:
                super().save(state | {"ranks": ranks}, began)
