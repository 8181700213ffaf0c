"""From a file's examples to a model of its columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torchperc.arrays import as_rows
from torchperc.checks import require_device
from torchperc.files.cells import listing, value_key
from torchperc.files.examples import Examples
from torchperc.files.table_model import TableModel
from torchperc.fitting import fit
from torchperc.recipe import Recipe, outputs_for
from torchperc.scaling import Scaling
from torchperc.training.history import History


def class_weights(recipe: Recipe, given: list[str] | None, labels: list[str]) -> Recipe:
    """Add --class-weight to a recipe, keyed by class index."""
    if not given or given == ["balanced"]:
        return replace(recipe, class_weight="balanced" if given else None)
    keys, weights = [value_key(label) for label in labels], dict.fromkeys(range(len(labels)), 1.0)
    for text in given:
        label, _, factor = text.rpartition("=")
        try:
            weights[keys.index(value_key(label))] = float(factor)
        except ValueError:
            raise ValueError(
                f"--class-weight takes balanced or LABEL=FACTOR, not {text!r}.\n"
                f"The labels are {listing(labels)}."
            ) from None
    return replace(recipe, class_weight=weights)


def learn(
    data: Examples,
    recipe: Recipe,
    *,
    scale: bool,
    device: str,
    validation: Examples | Sequence[int] | None,
    keep: str,
    **options: Any,
) -> tuple[TableModel, History]:
    """Train as the estimator does. `validation` is other rows, or positions to hold out."""
    place, outputs = require_device(device), outputs_for(len(data.classes))
    training, checked = (data.x, data.t), None
    if isinstance(validation, Examples):
        checked = validation.x, validation.t
    elif validation is not None:
        kept = np.delete(np.arange(len(data.t)), validation)
        training, checked = ((data.x[rows], data.t[rows]) for rows in (kept, validation))
    # The reader has standardised the numbers, which is all that the other rules need.
    scaling = None
    if scale and "winnow" in recipe.rule:
        if not recipe.bias:
            raise ValueError("the Winnows rescale the features, so --no-bias needs --no-scale")
        scaling = Scaling.for_rule(training[0], recipe.rule)

    def tensors(x: Any, t: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return as_rows(scaling(x) if scaling else x).to(place), torch.from_numpy(t).to(place)

    x, t = tensors(*training)
    model = recipe.model(x, outputs)
    unweighted = replace(recipe, class_weight=None)
    history = fit(
        model,
        recipe.loader(x, t, outputs),
        recipe.optimizer(model),
        validation=checked and unweighted.loader(*tensors(*checked), outputs),
        keep=keep,
        stop=None if keep == "average" else "converged",
        **recipe.options(),
        **options,
    )
    weights = model.weight.detach().cpu().numpy(), (0 - model.threshold).cpu().numpy()
    return TableModel(data.schema, *(scaling.raw_model(*weights) if scaling else weights)), history
