"""Gathers a run's state for a checkpoint, and puts it back."""

import time
from typing import Any, Protocol

import torch

from torchperc.sampling import Loader
from torchperc.streams import StreamLoader
from torchperc.training.backends.base import Backend, Progress
from torchperc.training.checkpoint import Checkpoint
from torchperc.training.data import generators_of
from torchperc.training.job import Job
from torchperc.training.keeping import Keeper
from torchperc.training.recorder import Recorder

_JUDGEMENTS = ("converged", "best_validation", "stale_epochs")


class Run(Protocol):
    """The parts of the driver that hold state."""

    job: Job
    backend: Backend
    keeper: Keeper
    recorder: Recorder
    converged: bool
    best_validation: float
    stale_epochs: int


class Resumer:
    """Making it starts the driver's backend, from the checkpoint's state if there is one."""

    def __init__(self, driver: Run, checkpoint: Checkpoint) -> None:
        self._driver, self._checkpoint = driver, checkpoint
        self._loader = driver.job.training.loader
        self._generators = generators_of(self._loader)
        loader = self._loader
        self._first_epoch = loader.epoch if isinstance(loader, Loader | StreamLoader) else 0
        # Going on from the middle of an epoch means drawing its order again.
        self._random_at_epoch = self._random_states()
        if checkpoint.state:
            self._restore(checkpoint.state)
        else:
            driver.backend.start(Progress(), None)

    def _random_states(self) -> list[torch.Tensor]:
        return [generator.get_state() for generator in self._generators]

    def _set_random_states(self, states: list[torch.Tensor]) -> None:
        for generator, state in zip(self._generators, states, strict=False):
            generator.set_state(state)

    def advanced(self, *, ended: bool, save: bool) -> None:
        """Follow a stretch of work, and save if told to or if it is time."""
        if ended:
            self._random_at_epoch = self._random_states()
        if save or self._checkpoint.due():
            self.save()

    def save(self) -> None:
        driver, job = self._driver, self._driver.job
        driver.backend.flush()
        began = time.monotonic()
        driver.backend.publish()
        curves = driver.recorder.curves()
        state = {
            "progress": driver.backend.progress()._asdict(),
            "model": job.model.state_dict(),
            "optimizer": job.optimizer.state_dict(),
            "scheduler": job.options.scheduler and job.options.scheduler.state_dict(),
            "keeper": driver.keeper.state_dict(),
            "anchor": driver.backend.anchor(),
            "curves": {name: torch.from_numpy(values) for name, values in curves.items()},
            "first_epoch": self._first_epoch,
            "random_at_epoch": self._random_at_epoch,
            "random_now": self._random_states(),
        }
        self._checkpoint.save(state | {name: getattr(driver, name) for name in _JUDGEMENTS}, began)

    def _restore(self, state: dict[str, Any]) -> None:
        driver, job = self._driver, self._driver.job
        progress = Progress(**state["progress"])
        job.model.load_state_dict(state["model"])
        job.optimizer.load_state_dict(state["optimizer"])
        if job.options.scheduler:
            job.options.scheduler.load_state_dict(state["scheduler"])
        driver.keeper.load_state_dict(state["keeper"])
        driver.recorder.resume({name: values.numpy() for name, values in state["curves"].items()})
        for name in _JUDGEMENTS:
            setattr(driver, name, state[name])

        self._first_epoch, self._random_at_epoch = state["first_epoch"], state["random_at_epoch"]
        if isinstance(self._loader, Loader | StreamLoader):
            self._loader.set_epoch(self._first_epoch + progress.epochs)
        self._set_random_states(self._random_at_epoch)
        driver.backend.start(progress, [tensor.to(job.device) for tensor in state["anchor"]])
        if progress.position and driver.backend.name == "loop":
            self._set_random_states(state["random_now"])  # dropout has drawn since
