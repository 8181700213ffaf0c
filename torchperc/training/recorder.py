"""Turns measurements into curves, and passes them on to the observers."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchperc.training.backends.base import Progress
from torchperc.training.history import Curves, recorded_epochs
from torchperc.training.job import Job
from torchperc.training.observer import Observer

_PROGRESS_SECONDS = 0.05


class Recorder:
    """Holds the curves of a run. `marks` are the epochs to record, and end with the last."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.marks = recorded_epochs(job.epochs) if job.options.curves else np.array([job.epochs])
        self._observers: Sequence[Observer] = ()
        self._pieces: list[Curves] = []
        self._next_report = 0.0

    def start(self, observers: Sequence[Observer]) -> None:
        self._observers = observers
        for observer in observers:
            observer.started(self._job)

    def next_mark(self, epoch: int) -> int:
        """Return the first epoch to record that is not before this one."""
        return int(self.marks[self.marks.searchsorted(epoch)])

    def advanced(self, progress: Callable[[], Progress]) -> None:
        """Report progress, if it is time to. Reading it may be a sync with the device."""
        if time.monotonic() < self._next_report:
            return
        self._next_report = time.monotonic() + _PROGRESS_SECONDS
        now, order = progress(), self._job.order
        epochs = now.epochs + (now.position / order.length if order else 0)
        for observer in self._observers:
            observer.advanced(epochs, now.mistakes)

    def add(
        self,
        *,
        epoch: Any,
        examples: Any,
        mistakes: Any,
        epoch_mistakes: Any,
        criterion: Any,
        error_rate: Any,
        norm: Any,
        validation_error_rate: Any,
        weights: np.ndarray | None,
    ) -> None:
        """Record one point from numbers, or several from arrays."""
        given = {
            "epoch": epoch,
            "examples": examples,
            "epoch_mistakes": epoch_mistakes,
            "train/mistakes": mistakes,
            "train/criterion": criterion,
            "train/error_rate": error_rate,
            "weights/norm": norm,
            "validation/error_rate": validation_error_rate,
        }
        points = {
            name: np.array(values, ndmin=1) for name, values in given.items() if values is not None
        }
        if weights is not None:
            norm = points["weights/norm"]
            points["train/distance"] = points["train/criterion"] / np.where(norm, norm, np.nan)
        for observer in self._observers:
            derived = observer.derive(points, weights)
            points |= {name: np.array(values, ndmin=1) for name, values in derived.items()}
        self._pieces.append(points)
        for observer in self._observers:
            observer.recorded(points, weights)

    def resume(self, curves: Curves) -> None:
        """Put an earlier part of the run before what is to come."""
        self._pieces = [curves] if curves else []

    def curves(self) -> Curves:
        """Join the points. A curve that an observer began only on resuming is NaN before that."""
        pieces = self._pieces
        if len(pieces) == 1:
            return pieces[0]
        names = dict.fromkeys(name for piece in pieces for name in piece)
        blanks = [np.full(len(piece["epoch"]), np.nan) for piece in pieces]
        return {
            name: np.concatenate(
                [one.get(name, nan) for one, nan in zip(pieces, blanks, strict=True)]
            )
            for name in names
        }
