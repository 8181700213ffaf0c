"""The runs of one configuration, and what is measured on them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from torchperc.comparison.grid import Cell
from torchperc.training.history import History

METRICS = {
    "test_error": "held-out error",
    "train_error": "training error",
    "criterion": "criterion",
    "mistakes": "mistakes",
    "examples_to_converge": "examples to converge",
}
# The curves whose last values these metrics are.
TAGS = {
    "test_error": "validation/error_rate",
    "train_error": "train/error_rate",
    "criterion": "train/criterion",
    "mistakes": "train/mistakes",
}


@dataclass(frozen=True)
class Sample:
    """A cell's histories: one a seed, or one in all if it is deterministic."""

    cell: Cell
    histories: list[History]
    budget_epochs: int

    @property
    def epoch_rows(self) -> int:
        return self.histories[0].examples // self.histories[0].epochs

    @property
    def budget(self) -> int:
        """The examples that each run may see."""
        return self.budget_epochs * self.epoch_rows

    @property
    def converged(self) -> int:
        return sum(history.converged for history in self.histories)

    @cached_property
    def finals(self) -> dict[str, np.ndarray]:
        """Each metric for each run. An unconverged run needs infinitely many examples."""
        runs = self.histories
        finals = {
            metric: np.array([run.curves[tag][-1] for run in runs])
            for metric, tag in TAGS.items()
            if tag in runs[0].curves
        }
        # A clean last epoch only confirms that the one before it reached the goal.
        needed = [
            run.examples - self.epoch_rows * (run.curves["epoch_mistakes"][-1] == 0)
            if run.converged
            else math.inf
            for run in runs
        ]
        return finals | {"examples_to_converge": np.array(needed, float)}

    def curves(self, tag: str, epochs: np.ndarray) -> np.ndarray:
        """Return (runs, epochs) values. A converged run would not move, so it keeps its last."""
        return np.array(
            [
                run.curves[tag].take(run.curves["epoch"].searchsorted(epochs), mode="clip")
                for run in self.histories
            ]
        )

    def settings(self) -> dict[str, Any]:
        """Return what identifies the configuration in a row of results."""
        return {
            "rule": self.cell.rule,
            "batch_size": self.cell.recipe.batch_size,
            "order": self.cell.recipe.order,
            "sampling": self.cell.sampling,
            "deterministic": self.cell.deterministic,
        }

    def record(self, offset: int) -> dict[str, Any]:
        """Return the outcome of the run with this offset from the first seed."""
        index = 0 if self.cell.deterministic else offset
        run = self.histories[index]
        finals = {metric: values[index].item() for metric, values in self.finals.items()}
        needed = int(finals["examples_to_converge"]) if run.converged else None
        return {
            **self.settings(),
            "seed": self.cell.recipe.seed + offset,
            **{key: getattr(run, key) for key in ("backend", "status", "converged", "epochs")},
            **dict.fromkeys(METRICS),
            **finals,
            "examples_to_converge": needed,
        }
