"""The interface through which `fit` reports, without knowing who listens."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from torchperc.training.history import Curves
from torchperc.training.job import Job


class Observer:
    """Listens to a run. Every method is optional.

    Points come in groups, and perhaps after the model has moved on. So for a linear model they
    come with their own `weights`, of shape (points, outputs, features + 1) with the bias last.
    The array is valid only during the call, and is None for other models.

    Example:
        >>> import torchperc as tp
        >>> class Threshold(Observer):
        ...     def derive(self, points, weights):
        ...         return {"weights/threshold": -weights[:, 0, -1]}
        >>> model = tp.Perceptron(1)
        >>> rows, rule = tp.loader([[0], [1]], [0, 1]), tp.optim.Rosenblatt(model.parameters())
        >>> history = tp.fit(model, rows, rule, epochs=9, observers=[Threshold()])
        >>> history.curves["weights/threshold"][-1].item()
        1.0
    """

    def started(self, job: Job) -> None:
        """The run is about to start. No weight has moved."""

    def advanced(self, epochs: float, mistakes: int) -> None:
        """Take the progress so far. Called many times a second."""

    def derive(self, points: Curves, weights: np.ndarray | None) -> Curves:
        """Return further curves at these points. Names with a slash go to TensorBoard."""
        return {}

    def recorded(self, points: Curves, weights: np.ndarray | None) -> None:
        """Take the newest points of all the curves."""

    def close(self) -> None:
        """The run has ended, perhaps by an error or Ctrl-C."""


def checked_observers(given: Any) -> list[Observer]:
    """Return a new list of the observers, which need only have the methods."""
    observers = list(given) if isinstance(given, Iterable) else None
    if observers is None or any(
        isinstance(one, type) or not hasattr(one, "recorded") for one in observers
    ):
        raise TypeError(f"observers must be a list of Observer instances, not {given!r}")
    return observers
