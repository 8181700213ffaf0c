"""One run's curves, pictures and hyperparameters as a TensorBoard log."""

import itertools
import math
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from torchperc.reporting.events import EventFile, event
from torchperc.reporting.pictures import Pictures
from torchperc.training.history import Curves
from torchperc.training.job import Job
from torchperc.training.observer import Observer

# Creating this file claims a folder, even against another process.
_CLAIM = ".torchperc-run"


def claim_run_folder(log_dir: str | PathLike[str]) -> Path:
    """Return `log_dir` if it holds no run, else its first free subfolder run-2, run-3, ..."""
    base = Path(log_dir).expanduser()
    for number in itertools.count(1):
        folder = base if number == 1 else base / f"run-{number}"
        if (folder / _CLAIM).exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.glob("*tfevents*")):
            with suppress(FileExistsError):
                (folder / _CLAIM).touch(exist_ok=False)
                break
    return folder


class TensorBoardLog(Observer):
    """Writes the curves whose names are tags, and a linear model's pictures, by examples seen.

    If a write fails during a run, the log ends there, the run goes on, and `close` raises.
    """

    def __init__(
        self, folder: Path, settings: Mapping[str, str | float], resume_after: int | None = None
    ) -> None:
        self.folder = folder
        # Readers take files in the order of their names, which start with the time in seconds.
        if resume_after is not None:
            newest = max((path.stat().st_mtime for path in folder.glob("*tfevents*")), default=0)
            time.sleep(min(max(math.floor(newest) + 1.02 - time.time(), 0), 1.1))
        # The marker makes readers drop what a killed run wrote after its checkpoint. They ignore
        # the first marker that they see, so a new run has one too.
        first_step = 0 if resume_after is None else resume_after + 1
        start = event(first_step, session_log=SessionLog(status=SessionLog.START))
        # Without an experiment summary, the dashboard infers the columns from all the runs.
        trial = f"{self.folder.name} in {self.folder.parent}"  # a narrow column shows the start
        self._file = EventFile(folder)
        self._file.write([start, event(summary=hparams_pb(dict(settings), trial_id=trial))])
        self._pictures: Pictures | None = None
        self._failure: OSError | None = None
        self._callers_error = sys.exception()  # the run may be inside an except block

    def started(self, job: Job) -> None:
        self._pictures = Pictures(job) if job.linear else None

    def recorded(self, points: Curves, weights: np.ndarray | None) -> None:
        pictures = (
            self._pictures.due(points, weights) if self._pictures and weights is not None else ()
        )
        self._write(itertools.chain(_scalars(points), pictures))

    def _write(self, events: Iterable[Event]) -> None:
        if not self._failure:
            try:
                self._file.write(events)
            except OSError as error:
                self._failure = error

    def close(self) -> None:
        if self._pictures:
            self._write(self._pictures.last())
        if not self._failure:
            return
        if (error := sys.exception()) and error is not self._callers_error:
            error.add_note(f"The TensorBoard log ended early: {self._failure.strerror}")
            return  # what ended the run, such as Ctrl-C, matters more
        self._failure.add_note("Only the TensorBoard log ended early. Training ran to its end.")
        raise self._failure


def _scalars(points: Curves) -> Iterator[Event]:
    tagged = {name: values.tolist() for name, values in points.items() if "/" in name}
    for index, step in enumerate(points["examples"].tolist()):
        add = (scalars := event(step)).summary.value.add
        for tag, values in tagged.items():
            if not math.isnan(values[index]):
                add(tag=tag, simple_value=values[index])
        yield scalars
