"""What a run records, and at which epochs."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

MAX_POINTS = 1000

Curves = dict[str, np.ndarray]
Status = Literal["converged", "cycling", "stalled", "budget"]


@dataclass(frozen=True)
class History:
    """The outcome of one call of `fit`.

    Attributes:
        status: "converged" if the last weights get every training row right, "cycling" if a
            state repeated exactly under a fixed order, "stalled" if `patience` ran out, else
            "budget".
        epochs: The epochs run, the clean one included.
        mistakes: The rows learned from, in all.
        examples: The rows seen, in all.
        backend: "fused" or "loop".
        kept: The weights now in the model: "last", "average" or "pocket".
        curves: Arrays with one entry for each recorded epoch: "epoch", "examples",
            "epoch_mistakes", and each TensorBoard tag, such as "train/error_rate".
        log_dir: The folder of this run's TensorBoard log, if it has one.

    Example:
        >>> import torchperc as tp
        >>> model = tp.Perceptron(2)
        >>> rows = tp.loader([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], order="ordered")
        >>> history = tp.fit(model, rows, tp.optim.Rosenblatt(model.parameters()), epochs=9)
        >>> history.curves["epoch_mistakes"].tolist()
        [2, 3, 3, 2, 1, 0]
    """

    status: Status
    epochs: int
    mistakes: int
    examples: int
    backend: str
    kept: str
    curves: Curves = field(repr=False, compare=False)
    log_dir: Path | None = None

    @property
    def converged(self) -> bool:
        """Whether the last weights get every training row right."""
        return self.status == "converged"


def recorded_epochs(budget: int) -> np.ndarray:
    """Return at most MAX_POINTS epochs: every early one, then geometrically spaced to the last."""
    if budget <= MAX_POINTS:
        return np.arange(1, budget + 1)
    # Spacing grows from 1 where dense·(1 + ln(budget / dense)) points fill the allowance.
    dense = MAX_POINTS
    for _ in range(8):
        dense = int(MAX_POINTS / (1 + math.log(budget / dense)))
    sparse = np.geomspace(dense, budget, MAX_POINTS - dense + 1)[:-1].round().astype(np.int64)
    return np.unique(np.concatenate([np.arange(1, dense), sparse, [budget]]))
