"""One run's curves and hyperparameters as a TensorBoard log."""

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import FileWriter

from torchperc.training.history import Curves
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
    """Writes the curves whose names are tags, against examples seen."""

    def __init__(self, log_dir: str | PathLike[str], settings: Mapping[str, str | float]) -> None:
        self.folder = claim_run_folder(log_dir)
        self._writer = FileWriter(str(self.folder), max_queue=2000, flush_secs=2)
        # Without an experiment summary, the dashboard infers the columns from all the runs.
        self._writer.add_summary(hparams_pb(dict(settings), trial_id=str(self.folder)))

    def recorded(self, points: Curves, weights: np.ndarray | None) -> None:
        tagged = {name: values.tolist() for name, values in points.items() if "/" in name}
        for index, step in enumerate(points["examples"].tolist()):
            summary = Summary()
            for tag, values in tagged.items():
                if not math.isnan(values[index]):
                    summary.value.add(tag=tag, simple_value=values[index])
            self._writer.add_summary(summary, step)

    def close(self) -> None:
        self._writer.close()
