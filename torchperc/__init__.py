"""The perceptron for PyTorch: an autograd loss, the classic rules, and compiled training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchperc import optim, theory
    from torchperc.comparison import compare
    from torchperc.estimator import PerceptronClassifier
    from torchperc.files.examples import read_examples
    from torchperc.files.table_model import TableModel
    from torchperc.fitting import fit
    from torchperc.loss import PerceptronLoss, perceptron_loss
    from torchperc.model import Perceptron
    from torchperc.sampling import loader
    from torchperc.saving import load, save
    from torchperc.training.history import History
    from torchperc.training.observer import Observer

__all__ = [
    "History",
    "Observer",
    "Perceptron",
    "PerceptronClassifier",
    "PerceptronLoss",
    "TableModel",
    "compare",
    "fit",
    "load",
    "loader",
    "optim",
    "perceptron_loss",
    "read_examples",
    "save",
    "theory",
]

# Names load on first use, so that `torchperc --help` does not wait for torch.
_HOMES = {
    "History": "training.history",
    "Observer": "training.observer",
    "Perceptron": "model",
    "PerceptronClassifier": "estimator",
    "PerceptronLoss": "loss",
    "TableModel": "files.table_model",
    "compare": "comparison",
    "fit": "fitting",
    "load": "saving",
    "loader": "sampling",
    "perceptron_loss": "loss",
    "read_examples": "files.examples",
    "save": "saving",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'torchperc' has no attribute {name!r}")
    module = import_module(f"torchperc.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
