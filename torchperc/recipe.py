"""Turns named settings into a model, a loader and an optimizer."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim import Optimizer

from torchperc.arrays import as_tensor
from torchperc.checks import require_choice, require_row_weights
from torchperc.loss import PerceptronLoss
from torchperc.model import Perceptron
from torchperc.optim import LNu, Rosenblatt, Winnow
from torchperc.sampling import Loader, loader
from torchperc.training.class_weights import class_weights, row_weights

RULES = ("sgd", "rosenblatt", "lnu", "winnow", "balanced-winnow")
DEFAULT_NU = 0.25


def default_epochs(rows: int, *, in_cpu_memory: bool) -> int:
    """Return ten epochs, past which an average starts to overfit; more lets a tiny set converge.

    On a GPU or from a stream, an epoch of a tiny set costs thousands of times more.
    """
    return min(max(10, 10**8 // rows**3), 200_000 if in_cpu_memory else 1000)


def outputs_for(classes: int) -> int:
    """Two classes share one unit; more have one each."""
    return 1 if classes == 2 else classes


@dataclass(frozen=True)
class Recipe:
    """One way to train. Each rule starts where its textbook does.

    Attributes:
        rule: "sgd" is the criterion under `torch.optim.SGD`, and "lnu" starts from threshold 1.
        lr: The step: by default 1, and ν = 1/4 for "lnu".
        alpha: Winnow's factor: by default 2.
        multiclass: "argmax", or "ovr" for one-vs-rest.

    The others are as for `loader`, `PerceptronLoss` and `fit`.

    Example:
        >>> recipe = Recipe("winnow", alpha=1.5)
        >>> model = recipe.model(torch.zeros(10, 3))
        >>> model.threshold.tolist(), recipe.optimizer(model).defaults["alpha"]
        ([3.0], 1.5)
    """

    rule: str = "rosenblatt"
    batch_size: int | Literal["N"] = 1
    order: str = "shuffle"
    seed: int = 0
    lr: float | None = None
    alpha: float | None = None
    reduction: str = "sum"
    bias: bool = True
    margin: float | None = None
    multiclass: str = "argmax"
    class_weight: Any = field(default=None, hash=False)
    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        require_choice(self.rule, "rule", RULES)
        require_choice(self.multiclass, "multiclass", ("argmax", "ovr"))

    def model(self, x: Tensor, outputs: int = 1) -> Perceptron:
        """Return the starting units for these rows, in their type and on their device."""
        features = x.shape[1]
        weight, threshold = {"lnu": (0, 1), "winnow": (1, features)}.get(self.rule, (0, 0))
        if threshold and not self.bias:
            raise ValueError(f"the rule {self.rule!r} starts from a threshold, so it needs a bias")
        start: dict[str, Any] = {"bias": self.bias, "weight": weight, "threshold": threshold}
        return Perceptron(features, outputs, **start, dtype=x.dtype, device=x.device)

    def loader(self, x: Any, t: Any, outputs: int = 1, weight: Any = None) -> Loader:
        """Return a loader, with class weights on its rows and one-vs-rest targets if need be."""
        t = as_tensor(t, "t")
        if self.class_weight is not None:
            by_class = row_weights(class_weights(self.class_weight, t), t, torch.float64)
            if weight is not None:
                require_row_weights(weight := as_tensor(weight, "weight").to(t.device), len(t))
            weight = by_class if weight is None else by_class * weight
        t = self.targets(t, outputs)
        return loader(x, t, self.batch_size, self.order, self.seed, weight=weight)

    def targets(self, t: Tensor, outputs: int) -> Tensor:
        """Return the labels as the model learns them: a column for each class under one-vs-rest."""
        if self.multiclass == "ovr" and outputs > 1 and t.ndim == 1:
            return t[:, None] == torch.arange(outputs, device=t.device)
        return t

    def optimizer(self, model: Perceptron) -> Optimizer:
        """Return the rule's optimizer for a model from `model`."""
        params = model.parameters()
        if self.rule == "lnu":
            return LNu(params, DEFAULT_NU if self.lr is None else self.lr)
        lr = 1.0 if self.lr is None else self.lr
        if self.rule == "sgd":
            return torch.optim.SGD(params, lr=lr)
        if self.rule == "rosenblatt":
            return Rosenblatt(params, lr)
        variant = "winnow2" if self.rule == "winnow" else "balanced"
        return Winnow(params, 2.0 if self.alpha is None else self.alpha, variant, lr=lr)

    def options(self) -> dict[str, Any]:
        """Return the arguments that `fit` needs besides."""
        plain = self.reduction == "sum" and self.margin is None
        criterion = None if plain else PerceptronLoss(reduction=self.reduction, margin=self.margin)
        return {"criterion": criterion, "l1": self.l1, "l2": self.l2}


def for_real_features(rule: str, **settings: Any) -> Recipe:
    """Return a recipe for a table that `Scaling` has prepared.

    Winnow's textbook α = 2 suits bits; real inputs need a gentler one, averaged over a batch.
    """
    require_choice(rule, "rule", RULES)
    alpha = {"winnow": 1.5, "balanced-winnow": 1.02}.get(rule)
    gentle: dict[str, Any] = {"alpha": alpha, "reduction": "mean"} if alpha else {}
    return Recipe(rule, **gentle | settings)
