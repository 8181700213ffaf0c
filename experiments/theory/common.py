"""What the theory experiments share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

import torchperc as tp
from torchperc.recipe import Recipe
from torchperc.reporting.tensorboard import claim_run_folder
from torchperc.theory import Problem, Stream

OUT = Path("runs/theory")


def run(main: Callable[..., None]) -> None:
    """Run a script, with its arguments as command-line options."""
    torch.set_num_threads(1)  # the operations are short, and on a busy machine threads only wait
    try:
        typer.run(main)
    except ValueError as error:
        raise SystemExit(f"error: {error}") from None


def train(recipe: Recipe, problem: Problem, **options: Any) -> tp.History:
    """Fit in float64, where whole weights stay exact."""
    x = problem.x.double()
    model = recipe.model(x)
    return tp.fit(model, recipe.loader(x, problem.t), recipe.optimizer(model), **options)


def follow(
    model: tp.Perceptron,
    chunks: Iterable[tuple[Tensor, Tensor]],
    error: Callable[[tp.Perceptron], Any],
    log_dir: Path | None,
) -> np.ndarray:
    """Learn from each example once. Return the examples seen and the error after each chunk."""
    rule, seen, points = tp.optim.Rosenblatt(model.parameters()), 0, []
    for x, t in chunks:
        seen += tp.fit(model, tp.loader(x, t, order="ordered"), rule, epochs=1).examples
        points.append((seen, float(error(model))))
    if log_dir:
        with SummaryWriter(str(claim_run_folder(log_dir))) as log:
            for step, value in points:
                log.add_scalar("theory/true_error", value, step)
    return np.array(points).T


def growing_chunks(stream: Stream, examples: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Split the first examples of a stream at even steps on a log scale."""
    first = stream.take(examples)
    marks = np.unique(np.geomspace(1, examples, 21).round().astype(int))[:-1].tolist()
    return zip(torch.tensor_split(first.x, marks), torch.tensor_split(first.t, marks), strict=True)


@contextmanager
def figure(out: Path, name: str, panels: int = 2) -> Iterator[Any]:
    """Provide panels side by side, then add their legends and save them."""
    picture = Figure(figsize=(4.8 * max(panels, 1.4), 3.8), layout="constrained")
    yield picture.subplots(1, panels)
    for panel in picture.axes:
        panel.legend(fontsize=8, framealpha=0.85)
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    out.mkdir(parents=True, exist_ok=True)
    picture.savefig(path := out / f"theory-{name}.png", dpi=100)
    print(f"Figure: {path}\nCurves: tensorboard --logdir {out / name}")
