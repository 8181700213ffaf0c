"""The estimator's training state, which `partial_fit` goes on from."""

import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchperc.arrays import as_array, as_rows, as_tensor, cast, take_rows
from torchperc.checks import require_finite
from torchperc.estimator.inputs import indexed_safely, row_weights
from torchperc.fitting import fit
from torchperc.recipe import Recipe
from torchperc.sampling import Loader
from torchperc.scaling import Scaling
from torchperc.training.data import Batch
from torchperc.training.history import History


class Learner:
    """A torch model with its optimizer, and for the Winnows a scaling of the features.

    Attributes:
        recipe: The settings, which may change between calls of `train`.
        epochs: Those run so far.
    """

    def __init__(self, recipe: Recipe, rows: Any, outputs: int, device: torch.device) -> None:
        """Start a model for rows like these."""
        self.recipe, self.epochs = recipe, 0
        self._outputs, self._device = outputs, device
        self._single = rows.dtype == np.float32
        self._scaling: Scaling | None = None
        self._chunk: int | None = None  # a checksum, while every call has had the same rows
        features = rows.shape[1]
        if "winnow" in recipe.rule:
            self._scaling = Scaling.for_rule(rows := _finite(rows), recipe.rule)
            if not recipe.bias:
                raise ValueError("the Winnows rescale the features, so they need fit_intercept")
            features = self._scaling(rows[:1]).shape[1]
        dtype = torch.float32 if self._single else torch.float64
        self._model = recipe.model(torch.empty(0, features, dtype=dtype, device=device), outputs)
        self._optimizer = recipe.optimizer(self._model)

    def go_on(self, recipe: Recipe, rows: Any) -> None:
        """Take up the present settings, and any features that these rows are the first to vary."""
        if (recipe.rule, recipe.bias) != (self.recipe.rule, self.recipe.bias):
            raise ValueError("partial_fit cannot change the rule or fit_intercept: call fit")
        self.recipe = recipe
        self._optimizer.param_groups[0]["lr"] = recipe.lr
        if self._scaling:
            self._scaling = self._scaling.widened_by(_finite(rows))

    def examples(self, rows: Any, t: np.ndarray, sample_weight: Any) -> Batch:
        """Return the rows as the model takes them, with their targets and weights.

        A CSR matrix that needs no change stays one, so that only the loader checks its indices.
        """
        x = self._scaling(indexed_safely(rows)) if self._scaling else rows
        usable = self._device.type == "cpu" and x.dtype == ("f4" if self._single else "f8")
        if isinstance(x, np.ndarray) or not usable:
            x = cast(as_rows(x), self._model.weight.dtype).to(self._device)
        weight = row_weights(sample_weight, len(t), self._device)
        return Batch(x, as_tensor(t, "y").to(self._device), weight)

    def loader(self, data: Batch) -> Loader:
        return self.recipe.loader(data.x, data.t, self._outputs, data.weight)

    def repeats(self, x: Tensor, t: np.ndarray) -> bool:
        """Note a call's rows, and say whether every call so far seems to have had the same."""
        last_row = take_rows(x, torch.tensor([len(t) - 1], device=x.device)).to_dense()
        chunk = zlib.crc32(as_array(last_row).tobytes(), zlib.crc32(t.tobytes()))
        self._chunk = chunk if not self.epochs or self._chunk == chunk else None
        return self._chunk is not None

    def train(self, loader: Loader, **options: Any) -> History:
        loader.set_epoch(self.epochs)
        options |= self.recipe.options() | {"curves": False, "distributed": False}
        history = fit(self._model, loader, self._optimizer, **options)
        self.epochs += history.epochs
        return history

    def raw_model(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a copy of the weights and the bias, for the features as the user has them."""
        weight = self._model.weight.detach().cpu().numpy().copy()
        bias = (0 - self._model.threshold).cpu().numpy()
        return self._scaling.raw_model(weight, bias) if self._scaling else (weight, bias)


def _finite(rows: Any) -> Any:
    require_finite(x := as_rows(rows), "X")
    return rows if isinstance(rows, np.ndarray) else as_array(x)
