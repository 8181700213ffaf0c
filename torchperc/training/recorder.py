"""Turns measurements into curves, and passes them on to the observers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchperc.training.history import Curves
from torchperc.training.observer import Observer


class Recorder:
    def __init__(self) -> None:
        self.observers: Sequence[Observer] = ()
        self._pieces: list[Curves] = []

    def advanced(self, epochs: float, mistakes: int) -> None:
        for observer in self.observers:
            observer.advanced(epochs, mistakes)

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
        for observer in self.observers:
            derived = observer.derive(points, weights)
            points |= {name: np.array(values, ndmin=1) for name, values in derived.items()}
        self._pieces.append(points)
        for observer in self.observers:
            observer.recorded(points, weights)

    def curves(self) -> Curves:
        pieces = self._pieces
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
