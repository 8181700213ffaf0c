"""One run's curves, pictures and hyperparameters as a TensorBoard log."""

import itertools
import math
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import FileWriter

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
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.glob("*tfevents*")):
            with suppress(FileExistsError):
                (folder / _CLAIM).touch(exist_ok=False)
                break
    return folder


class TensorBoardLog(Observer):
    """Writes the curves whose names are tags, and a linear model's pictures, by examples seen."""

    def __init__(
        self, folder: Path, settings: Mapping[str, str | float], resume_after: int | None = None
    ) -> None:
        self.folder = folder
        # Readers take files in the order of their names, which start with the time in seconds.
        if resume_after is not None:
            newest = max((path.stat().st_mtime for path in folder.glob("*tfevents*")), default=0)
            time.sleep(min(max(math.floor(newest) + 1.02 - time.time(), 0), 1.1))
        self._writer = FileWriter(str(folder), max_queue=2000, flush_secs=2)
        # The marker makes readers drop what a killed run wrote after its checkpoint. They ignore
        # the first marker that they see, so a new run has one too.
        start = Event(session_log=SessionLog(status=SessionLog.START))
        self._writer.add_event(start, 0 if resume_after is None else resume_after + 1)
        # Without an experiment summary, the dashboard infers the columns from all the runs.
        trial = f"{self.folder.name} in {self.folder.parent}"  # a narrow column shows the start
        self._writer.add_summary(hparams_pb(dict(settings), trial_id=trial))
        self._pictures: Pictures | None = None

    def started(self, job: Job) -> None:
        self._pictures = Pictures(job) if job.linear else None

    def recorded(self, points: Curves, weights: np.ndarray | None) -> None:
        tagged = {name: values.tolist() for name, values in points.items() if "/" in name}
        for index, step in enumerate(points["examples"].tolist()):
            summary = Summary()
            for tag, values in tagged.items():
                if not math.isnan(values[index]):
                    summary.value.add(tag=tag, simple_value=values[index])
            self._writer.add_summary(summary, step)
        if self._pictures and weights is not None:
            for picture in self._pictures.due(points, weights):
                self._writer.add_summary(*picture)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        with closing(self._writer):
            for picture in self._pictures.last() if self._pictures else ():
                self._writer.add_summary(*picture)
