"""torchperc train FILE"""

from pathlib import Path
from typing import Annotated, Any

import typer

from torchperc.cli import common
from torchperc.cli.reading import COLUMNS, DIALECT, with_options

_OUTCOMES = {
    "converged": "converged in epoch {epochs:,}",
    "cycling": "cycling (the weights repeat) after {epochs:,} epochs",
    "stalled": "stopped after {epochs:,} epochs, as the validation error had stalled",
    "budget": "not converged after {epochs:,} epochs",
}


@with_options(COLUMNS | DIALECT)
def train(
    file: common.File,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the model, for predict.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also report accuracy on this file.")
    ] = None,
    rule: Annotated[
        str, typer.Option(help="rosenblatt, sgd, lnu, winnow or balanced-winnow.")
    ] = "rosenblatt",
    batch_size: Annotated[str, typer.Option(help="A number, or N for all the rows.")] = "1",
    order: Annotated[str, typer.Option(help="shuffle, iid, once, ordered or sorted.")] = "shuffle",
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="The most passes. [default: 10, and more on a tiny file]"),
    ] = None,
    lr: Annotated[float, typer.Option(help="The step.")] = 1.0,
    keep: Annotated[
        str, typer.Option(help="last, average, pocket, or auto: last if converged, else average.")
    ] = "auto",
    margin: Annotated[
        float | None, typer.Option(help="Also learn from rows whose signed score is at most this.")
    ] = None,
    multiclass: Annotated[str, typer.Option(help="argmax, or ovr for one-vs-rest.")] = "argmax",
    class_weight: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=FACTOR", help="Weights a class; repeatable. Or: balanced."),
    ] = None,
    l1: Annotated[float, typer.Option(help="The L1 penalty for each row.")] = 0.0,
    l2: Annotated[float, typer.Option(help="The L2 penalty for each row.")] = 0.0,
    patience: Annotated[
        int | None,
        typer.Option(min=1, help="Hold rows out, and stop after this many epochs without gain."),
    ] = None,
    validation_fraction: Annotated[
        float, typer.Option(help="The share of rows that --patience holds out.")
    ] = 0.1,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the order.")] = 0,
    scale: Annotated[bool, typer.Option(help="Standardise the numbers.")] = True,
    bias: Annotated[bool, typer.Option(help="Learn a threshold.")] = True,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the run here, and resume from it if it exists."),
    ] = None,
    log_dir: common.LogDir = None,
    device: Annotated[str, typer.Option(help="A torch device, such as cuda.")] = "cpu",
    as_json: common.AsJson = False,
    **reading: Any,
) -> None:
    """Train on a data file, and report the accuracy."""
    from torchperc.atomic import require_writable
    from torchperc.files.examples import read_examples

    rows_a_step = common.parse_batch_size(batch_size)
    _check_outputs(out, checkpoint, inputs=[file, test])
    split = common.holdout(validation_fraction, seed) if patience else None
    data = read_examples(file, standardise=scale, held_out=split, **reading)
    test = test or (file if data.has_test_rows and str(file) != "-" else None)
    tested = read_examples(test, like=data, **reading) if test else None

    # torch comes last: a bad file is refused at once, and the parser has given its memory back.
    from torchperc.cli.learning import class_weights, learn
    from torchperc.recipe import default_epochs, for_real_features, outputs_for
    from torchperc.saving import save

    settings = {"order": order, "seed": seed, "lr": lr, "margin": margin, "l1": l1, "l2": l2}
    settings |= {"multiclass": multiclass, "bias": bias}
    recipe = for_real_features(rule, batch_size=rows_a_step, **settings)
    if out:
        # A file of this size holds the weights, the means and deviations, and the names.
        weights = data.x.shape[1] * outputs_for(len(data.classes))
        require_writable(out, 8 * weights + 128 * len(data.schema.columns) + 2**12)

    log_dir = log_dir or common.default_log_dir(file)
    model, history = learn(
        data,
        class_weights(recipe, class_weight, data.schema.labels),
        scale=scale,
        device=device,
        validation=split(data.t) if split else tested,
        epochs=epochs or default_epochs(len(data.t)),
        keep=keep,
        patience=patience,
        log_dir=log_dir,
        checkpoint=checkpoint,
    )
    if out:
        save(model, out)

    facts, lines = common.describe(data, tested)
    facts |= {
        "status": history.status,
        "epochs": history.epochs,
        "mistakes": history.mistakes,
        "kept": history.kept,
        "train_accuracy": (model.classify(data.x) == data.t).mean(),
        "test_accuracy": (model.classify(tested.x) == tested.t).mean() if tested else None,
        "backend": history.backend,
        "model": out and str(out),
        "log_dir": str(history.log_dir),
    }
    lines += [
        f"training  {rule}, batch size {batch_size}, order {order}, {history.backend} backend",
        f"result    {_OUTCOMES[history.status].format(**facts)}, {history.mistakes:,} mistakes; "
        f"kept the {history.kept} weights",
        f"accuracy  {facts['train_accuracy']:.1%} on the training file"
        + (f", {facts['test_accuracy']:.1%} on {len(tested.t):,} test rows" if tested else ""),
        *([f"model     {out}"] if out else []),
        f"log       {history.log_dir}",
        f"view      {common.tensorboard_command(log_dir)}",
    ]
    common.report(facts, lines, as_json=as_json)


def _check_outputs(*outputs: Path | None, inputs: list[Path | None]) -> None:
    """Find a bad path before the file is read."""
    from torchperc.atomic import require_writable

    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"writing {path} would replace another file of this run")
        require_writable(path)
        taken.append(path.resolve())
