"""The options of `fit`, checked as far as they can be without the model and data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from torchperc.checks import require_amount, require_choice, require_count

KEEPS = ("last", "average", "pocket", "auto")
STOPS = ("converged", "cycling", None)
BACKENDS = ("auto", "fused", "loop")
MAX_EPOCHS = 2**62


@dataclass
class Options:
    epochs: int
    criterion: Callable[..., Tensor] | None
    validation: Any
    keep: str
    stop: str | None
    patience: int | None
    mistakes_per_step: int | None
    class_weight: Mapping[Any, float] | str | None
    l1: float
    l2: float
    scheduler: Any
    curves: bool
    backend: str

    def __post_init__(self) -> None:
        self.epochs = min(require_count(self.epochs, "epochs"), MAX_EPOCHS)
        require_choice(self.keep, "keep", KEEPS)
        require_choice(self.stop, "stop", STOPS)
        require_choice(self.backend, "backend", BACKENDS)
        self.l1, self.l2 = require_amount(self.l1, "l1"), require_amount(self.l2, "l2")
        if self.mistakes_per_step is not None:
            self.mistakes_per_step = require_count(self.mistakes_per_step, "mistakes_per_step")
            if self.penalised:
                raise ValueError("l1 and l2 follow batches, so they cannot join mistakes_per_step")
        if self.patience is not None:
            self.patience = require_count(self.patience, "patience")
            if self.validation is None:
                raise ValueError("patience watches the validation error, so it needs validation")

    @property
    def penalised(self) -> bool:
        return bool(self.l1 or self.l2)

    @property
    def averaging(self) -> bool:
        return self.keep in ("average", "auto")
