"""Turns named settings into a model, a loader and an optimizer."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim import Optimizer

from torchperc.checks import require_choice
from torchperc.loss import PerceptronLoss
from torchperc.model import Perceptron
from torchperc.optim import LNu, Rosenblatt, Winnow
from torchperc.sampling import Loader, loader

RULES = ("sgd", "rosenblatt", "lnu", "winnow", "balanced-winnow")
DEFAULT_NU = 0.25


@dataclass(frozen=True)
class Recipe:
    """One way to train. Each rule starts where its textbook does.

    Attributes:
        rule: "sgd" is the criterion under `torch.optim.SGD`, and "lnu" starts from threshold 1.
        lr: The step: by default 1, and ν = 1/4 for "lnu".
        alpha: Winnow's factor.
    """

    rule: str = "rosenblatt"
    batch_size: int | Literal["N"] = 1
    order: str = "shuffle"
    seed: int = 0
    lr: float | None = None
    alpha: float = 2.0
    reduction: str = "sum"
    bias: bool = True

    def __post_init__(self) -> None:
        require_choice(self.rule, "rule", RULES)

    def model(self, x: Tensor) -> Perceptron:
        """Return the starting unit for these rows, in their type and on their device."""
        features = x.shape[1]
        weight, threshold = {"lnu": (0, 1), "winnow": (1, features)}.get(self.rule, (0, 0))
        if threshold and not self.bias:
            raise ValueError(f"the rule {self.rule!r} starts from a threshold, so it needs a bias")
        return Perceptron(
            features,
            bias=self.bias,
            weight=weight,
            threshold=threshold,
            dtype=x.dtype,
            device=x.device,
        )

    def loader(self, x: Any, t: Any) -> Loader:
        return loader(x, t, self.batch_size, self.order, self.seed)

    def criterion(self) -> PerceptronLoss:
        return PerceptronLoss(reduction=self.reduction)

    def optimizer(self, model: Perceptron) -> Optimizer:
        params = model.parameters()
        if self.rule == "lnu":
            return LNu(params, DEFAULT_NU if self.lr is None else self.lr)
        lr = 1.0 if self.lr is None else self.lr
        if self.rule == "sgd":
            return torch.optim.SGD(params, lr=lr)
        if self.rule == "rosenblatt":
            return Rosenblatt(params, lr)
        return Winnow(params, self.alpha, "winnow2" if self.rule == "winnow" else "balanced", lr=lr)


def for_real_features(rule: str, **settings: Any) -> Recipe:
    """Return a recipe for a table that `Scaling` has prepared.

    Winnow's textbook α = 2 suits bits; real inputs need a gentler one, averaged over a batch.
    """
    alpha = {"winnow": 1.5, "balanced-winnow": 1.02}.get(rule)
    gentle: dict[str, Any] = {"alpha": alpha, "reduction": "mean"} if alpha else {}
    return Recipe(rule, **gentle | settings)
