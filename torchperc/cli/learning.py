"""From a file's examples to a model of its columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torchperc.arrays import as_rows
from torchperc.cli.blocks import block_loader
from torchperc.files.cells import listing, value_key
from torchperc.files.examples import Examples, HeldOut
from torchperc.files.spool import Spool
from torchperc.files.table_model import TableModel
from torchperc.fitting import fit
from torchperc.recipe import Recipe, outputs_for
from torchperc.scaling import Scaling
from torchperc.training.history import History
from torchperc.training.team import Team


def with_class_weights(recipe: Recipe, given: list[str] | None, labels: list[str]) -> Recipe:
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


def _split(data: Examples | Spool, held_out: HeldOut) -> list[Any]:
    if isinstance(data, Spool):
        return [data, data.held_out]
    held = held_out(data.t)
    kept = np.delete(np.arange(data.rows), held)
    x, t, weight = data.x, data.t, data.weight
    return [
        replace(data, x=x[rows], t=t[rows], weight=None if weight is None else weight[rows])
        for rows in (kept, held)
    ]


def learn(
    data: Examples | Spool,
    recipe: Recipe,
    *,
    scale: bool,
    device: torch.device,
    team: Team,
    validation: Examples | Spool | HeldOut | None,
    keep: str,
    **options: Any,
) -> tuple[TableModel, History]:
    """Train as the estimator does. `validation` is other rows, or chooses some to hold out."""
    outputs = outputs_for(len(data.schema.labels))
    training, checked = _split(data, validation) if callable(validation) else (data, validation)
    # The reader has standardised the numbers, which is all that the other rules need.
    scaling = None
    if scale and "winnow" in recipe.rule:
        if not recipe.bias:
            raise ValueError("the Winnows rescale the features, so --no-bias needs --no-scale")
        scaling = Scaling.for_chunks(lambda: (x for x, *_ in training.chunks()), recipe.rule)

    def tensors(x: Any, t: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return as_rows(scaling(x) if scaling else x).to(device), torch.from_numpy(t).to(device)

    def loader(rows: Examples | Spool, recipe: Recipe) -> Any:
        if isinstance(rows, Spool):
            return block_loader(rows, recipe, tensors, team)
        return recipe.loader(*tensors(rows.x, rows.t), outputs, rows.weight)

    first_row, _ = next(tensors(x[:1].copy(), t[:1]) for x, t, _ in training.chunks())
    model = recipe.model(first_row, outputs)
    history = fit(
        model,
        loader(training, recipe),
        recipe.optimizer(model),
        validation=checked and loader(checked, replace(recipe, class_weight=None, order="ordered")),
        keep=keep,
        stop=None if keep == "average" else "converged",
        **recipe.options(),
        **options,
    )
    weights = model.weight.detach().cpu().numpy(), (0 - model.threshold).cpu().numpy()
    return TableModel(data.schema, *(scaling.raw_model(*weights) if scaling else weights)), history
