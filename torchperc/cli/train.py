"""torchperc train FILE"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchperc.cli import common, ranks
from torchperc.cli.reading import COLUMNS, DIALECT, with_options

if TYPE_CHECKING:
    from torchperc.files.examples import Examples
    from torchperc.files.spool import Spool
    from torchperc.files.table_model import TableModel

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
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column of weights for the rows.")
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
    device: common.Device = "cpu",
    stream: Annotated[
        bool, typer.Option("--stream", help="Keep the rows on disk. [default: if they are large]")
    ] = False,
    as_json: common.AsJson = False,
    **reading: Any,
) -> None:
    """Train on a data file, and report the accuracy."""
    from torchperc.atomic import require_writable
    from torchperc.files.model_file import require_replaceable
    from torchperc.files.spool import Spool
    from torchperc.files.streaming import Holdout, read_or_spool
    from torchperc.files.weights import read_weights

    rows_a_step = common.parse_batch_size(batch_size)
    log_dir = log_dir or common.default_log_dir(file)
    with ranks.joined(device) as (team, device):
        together, is_first = (team.together, team.rank == 0) if team else (nullcontext, True)
        with together():
            if team and "-" in (str(file), str(test)):
                raise ValueError("several ranks cannot share standard input; name a file")
            if is_first:
                _check_outputs(out, checkpoint, inputs=[file, test])
                if out:
                    require_replaceable(out)
        with together():
            split = common.holdout(validation_fraction, seed) if patience else None
            holdout = Holdout(validation_fraction, seed, split) if split else None
            if weight is not None:
                reading["ignore"] = [*reading["ignore"], weight]
            data = read_or_spool(file, stream=stream, holdout=holdout, standardise=scale, **reading)
            if weight is not None:
                if isinstance(data, Spool) or not file.expanduser().is_file():
                    raise ValueError("--weight needs a regular file whose rows fit in memory")
                dialect = {name: reading[name] for name in DIALECT}
                data = replace(data, weight=read_weights(file, weight, data.schema, **dialect))
            streamed, schema = isinstance(data, Spool), data.schema
            if streamed and order == "sorted":
                raise ValueError(
                    "streamed rows cannot take --order sorted.\n"
                    "Sort the file by label, and pass --order ordered"
                )
            test = test or (file if data.has_test_rows and str(file) != "-" else None)
            tested = read_or_spool(test, stream=streamed, like=schema, **reading) if test else None

            # torch comes last: a bad file is refused at once, and the parser's memory is free.
            from torchperc.checks import require_device
            from torchperc.cli.learning import class_weights, learn
            from torchperc.recipe import default_epochs, for_real_features, outputs_for
            from torchperc.saving import save
            from torchperc.training.team import ALONE

            settings = {
                "order": order,
                "seed": seed,
                "lr": lr,
                "margin": margin,
                "l1": l1,
                "l2": l2,
            }
            settings |= {"multiclass": multiclass, "bias": bias}
            recipe = for_real_features(rule, batch_size=rows_a_step, **settings)
            recipe = class_weights(recipe, class_weight, schema.labels)
            if out and is_first:
                # A file of this size holds the weights, the means and deviations, and the names.
                weights = len(schema.features) * outputs_for(len(schema.labels))
                require_writable(out, 8 * weights + 128 * len(schema.columns) + 2**12)
        # `fit` compares rows in memory, but takes streams to differ by design.
        if team and len(set(team.gather(getattr(data, "checksum", None)))) > 1:
            raise ValueError(
                "the ranks differ in their rows, or only some of them stream.\n"
                "Give each the same file, and pass --stream."
            )

        facts, lines = common.describe(data, tested)
        model, history = learn(
            data,
            recipe,
            scale=scale,
            device=(place := require_device(device)),
            team=team or ALONE,
            validation=split or tested,
            epochs=epochs
            or default_epochs(facts["rows"], in_cpu_memory=place.type == "cpu" and not streamed),
            keep=keep,
            patience=patience,
            log_dir=log_dir,
            checkpoint=checkpoint,
        )
        with together():
            if out and is_first:
                save(model, out)
    if not is_first:
        return

    facts |= {
        "status": history.status,
        "epochs": history.epochs,
        "mistakes": history.mistakes,
        "kept": history.kept,
        "train_accuracy": _accuracy(model, data),
        "test_accuracy": _accuracy(model, tested) if tested else None,
        "backend": history.backend,
        "streamed": streamed,
        "ranks": team.size if team else 1,
        "model": out and str(out),
        "log_dir": str(history.log_dir),
    }
    if streamed:
        shuffled = "as stored" if order == "ordered" else "shuffled by blocks and within each chunk"
        lines.append(f"streamed  from a temporary file, {shuffled}")
    if team:
        sharing = ", each with its own blocks and batches" if streamed else ""
        lines.append(f"ranks     {team.size}{sharing}")
    lines += [
        f"training  {rule}, batch size {batch_size}, order {order}, {history.backend} backend",
        f"result    {_OUTCOMES[history.status].format(**facts)}, {history.mistakes:,} mistakes; "
        f"kept the {history.kept} weights",
        f"accuracy  {facts['train_accuracy']:.1%} on the training file"
        + (f", {facts['test_accuracy']:.1%} on {tested.rows:,} test rows" if tested else ""),
        *([f"model     {out}"] if out else []),
        f"log       {history.log_dir}",
        f"view      {common.tensorboard_command(log_dir)}",
    ]
    common.report(facts, lines, as_json=as_json)


def _accuracy(model: "TableModel", data: "Examples | Spool") -> float:
    parts = common.parts(data)
    right = sum(int((model.classify(x) == t).sum()) for part in parts for x, t in part.chunks())
    return right / sum(part.rows for part in parts)


def _check_outputs(*outputs: Path | None, inputs: list[Path | None]) -> None:
    """Find a bad path before the file is read."""
    from torchperc.atomic import require_writable

    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"writing {path} would replace another file of this run")
        require_writable(path)
        taken.append(path.resolve())
