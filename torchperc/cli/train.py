"""torchperc train FILE"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchperc.cli import common

if TYPE_CHECKING:
    from torchperc.files.examples import Examples

_OUTCOMES = {
    "converged": "converged in epoch {epochs:,}",
    "cycling": "cycling (the weights repeat) after {epochs:,} epochs",
    "budget": "not converged after {epochs:,} epochs",
}


def train(
    file: common.File,
    label: common.Label = None,
    rule: Annotated[
        str, typer.Option(help="rosenblatt, sgd, lnu, winnow or balanced-winnow.")
    ] = "rosenblatt",
    batch_size: Annotated[str, typer.Option(help="A number, or N for all the rows.")] = "1",
    order: Annotated[str, typer.Option(help="shuffle, iid, once, ordered or sorted.")] = "shuffle",
    epochs: common.Epochs = 100,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the order.")] = 0,
    scale: Annotated[bool, typer.Option(help="Standardise the features.")] = True,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also report accuracy on this file.")
    ] = None,
    log_dir: common.LogDir = None,
    device: Annotated[str, typer.Option(help="A torch device, such as cuda.")] = "cpu",
    as_json: common.AsJson = False,
) -> None:
    """Train on a table of numbers whose label column has two values."""
    from torchperc.files.examples import read_examples, read_like

    rows_a_step = common.parse_batch_size(batch_size)
    training = read_examples(file, label)
    held_out = read_like(test, training) if test else None

    import torch

    from torchperc.checks import require_device
    from torchperc.fitting import fit
    from torchperc.recipe import for_real_features
    from torchperc.scaling import Scaling

    recipe = for_real_features(rule, batch_size=rows_a_step, order=order, seed=seed)
    scaling = Scaling.for_rule(training.x, rule) if scale else None
    place = require_device(device)

    def tensors(examples: "Examples") -> tuple[torch.Tensor, torch.Tensor]:
        x = scaling(examples.x) if scaling else examples.x
        return torch.from_numpy(x).to(place), torch.from_numpy(examples.t).to(place)

    rows = tensors(training)
    test_rows = tensors(held_out) if held_out else None
    model = recipe.model(rows[0])
    log_dir = log_dir or common.default_log_dir(file)
    history = fit(
        model,
        recipe.loader(*rows),
        recipe.optimizer(model),
        epochs=epochs,
        **recipe.options(),
        validation=test_rows,
        log_dir=log_dir,
    )

    def accuracy(x: torch.Tensor, t: torch.Tensor) -> float:
        return int((model.predict(x) == t).sum()) / len(t)

    facts: dict[str, Any] = {
        "rows": len(training.t),
        "features": len(training.features),
        "label": training.label,
        "classes": training.classes,
        "notes": training.notes + [f"Test file: {note}" for note in held_out.notes]
        if held_out
        else training.notes,
        "status": history.status,
        "epochs": history.epochs,
        "mistakes": history.mistakes,
        "train_accuracy": accuracy(*rows),
        "test_accuracy": accuracy(*test_rows) if test_rows else None,
        "backend": history.backend,
        "log_dir": str(history.log_dir),
    }
    lines = [
        f"data      {facts['rows']:,} rows, {facts['features']:,} features, {scaling or 'raw'}",
        f"label     {training.label}: {training.classes[0]!r} or {training.classes[1]!r}",
        *(f"note      {note}" for note in facts["notes"]),
        f"training  {rule}, batch size {rows_a_step}, order {order}, {history.backend} backend",
        f"result    {_OUTCOMES[history.status].format(**facts)}, {history.mistakes:,} mistakes",
        f"accuracy  {facts['train_accuracy']:.1%} on the training rows"
        + (f", {facts['test_accuracy']:.1%} on the test rows" if test_rows else ""),
        f"log       {history.log_dir}",
        f"view      {common.tensorboard_command(log_dir)}",
    ]
    common.report(facts, lines, as_json=as_json)
