"""`compare`: from data and a grid of settings to a result."""

from collections.abc import Iterable
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from torchperc.checks import require_count, require_device
from torchperc.comparison.grid import grid
from torchperc.comparison.result import Comparison
from torchperc.comparison.running import run_cells
from torchperc.comparison.split import split
from torchperc.recipe import Recipe
from torchperc.sampling import ORDERS


def compare(
    x: Any,
    t: Any = None,
    *,
    orders: Iterable[str] | str = ORDERS,
    rules: Iterable[str | Recipe] | str | Recipe = "rosenblatt",
    batch_sizes: Iterable[int | str] | int | str = 1,
    seeds: int = 30,
    epochs: int = 100,
    test: Any = None,
    holdout: float | None = None,
    split_seed: int = 0,
    bias: bool = True,
    scale: bool = False,
    level: float = 0.95,
    log_dir: str | PathLike[str] | None = None,
    backend: str = "auto",
    n_jobs: int | None = None,
    device: torch.device | str | None = None,
) -> Comparison:
    """Train every combination of order, batch size and rule over many seeds, and judge them.

    Each run is the `fit` of a `Recipe`, on the same rows and with the same budget of examples.

    Args:
        x: (N, features) rows as `loader` takes them, or a `TensorDataset` of x and t.
        t: The labels, unless `x` holds them.
        orders: Names as in `loader`. The first is the verdict's baseline, as are the first rule
            and the first batch size.
        rules: "sgd", "rosenblatt", "lnu", "winnow", "balanced-winnow", or `Recipe` objects.
        batch_sizes: Numbers, or "N". At N every order but "iid" is gradient descent, and runs once.
        seeds: How many runs each random order gets.
        epochs: The most passes of a run. It stops sooner if it converges.
        test: Held-out rows, as an (x, t) pair or a `TensorDataset`.
        holdout: Or the share of each class to hold out, the same rows for every run.
        split_seed: Chooses those rows.
        bias: Whether the model has a threshold.
        scale: Rescale the features and choose Winnow's factor as the command line does.
        level: The confidence with which all the verdict's intervals hold together.
        log_dir: A folder for TensorBoard. Each comparison gets a new subfolder.
        backend: As in `fit`. On a GPU, "fused" runs all of a cell's seeds at once.
        n_jobs: The number of threads: by default one a core, or one for the loop or a GPU.
        device: Where to train: by default, where x is.

    Example:
        >>> import torch
        >>> x, t = torch.eye(100), torch.arange(100) % 2
        >>> result = compare(x, t, orders=["iid", "ordered"], bias=False)
        >>> print(result.verdict)  # doctest: +ELLIPSIS
        Orders against rosenblatt, batch 1, iid:
          ordered: no clear difference in training error (0 to 0 points).
          ordered: faster, examples to converge -400 (...).
        Differences are medians over 30 paired seeds. ...
    """
    seeds, epochs = require_count(seeds, "seeds"), require_count(epochs, "epochs")
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    data = split(x, t, test=test, holdout=holdout, seed=split_seed)
    place = data.training.x.device if device is None else require_device(device)
    cells = grid(rules, batch_sizes, orders, rows=len(data.training[1]), bias=bias, scaled=scale)
    if log_dir is not None:
        Path(log_dir).expanduser().mkdir(parents=True, exist_ok=True)  # fail before the work

    data = data if scale else data.to(place)
    names = {cell.recipe.rule for cell in cells}
    prepared = {rule: data.scaled_for(rule).to(place) if scale else data for rule in names}
    samples = run_cells(
        {cell: prepared[cell.recipe.rule] for cell in cells},
        seeds=seeds,
        epochs=epochs,
        backend=backend,
        n_jobs=n_jobs,
    )
    result = Comparison(samples, seeds=seeds, level=level, held_out=data.held_out)
    if log_dir is not None:
        result.log(log_dir)
    return result
