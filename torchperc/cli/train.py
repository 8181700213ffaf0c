"""torchperc train FILE"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from torchperc.cli import options, ranks
from torchperc.cli.reading import COLUMNS, DIALECT, with_options


@with_options(COLUMNS | DIALECT)
def train(
    file: options.File,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the model, for predict.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also report accuracy on this file.")
    ] = None,
    rule: Annotated[
        Literal["rosenblatt", "sgd", "lnu", "winnow", "balanced-winnow"],
        typer.Option(help="The learning rule."),
    ] = "rosenblatt",
    batch_size: Annotated[str, typer.Option(help="A number, or N for all the rows.")] = "1",
    order: Annotated[
        Literal["shuffle", "iid", "once", "ordered", "sorted"],
        typer.Option(help="The order of the rows."),
    ] = "shuffle",
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="The most passes. [default: 10, and more on a tiny file]"),
    ] = None,
    lr: Annotated[float, typer.Option(help="The step.")] = 1.0,
    keep: Annotated[
        Literal["auto", "last", "average", "pocket"],
        typer.Option(help="The weights to keep. auto is last if converged, else average."),
    ] = "auto",
    margin: Annotated[
        float | None, typer.Option(help="Also learn from rows whose signed score is at most this.")
    ] = None,
    multiclass: Annotated[
        Literal["argmax", "ovr"], typer.Option(help="ovr is one-vs-rest.")
    ] = "argmax",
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
    log_dir: options.LogDir = None,
    device: options.Device = "cpu",
    stream: Annotated[
        bool, typer.Option("--stream", help="Keep the rows on disk. [default: if they are large]")
    ] = False,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Train on a data file, and report the accuracy."""
    from torchperc.cli import inputs, outputs, summary
    from torchperc.files.spool import Spool

    rows_a_step = options.parse_batch_size(batch_size)
    holdout = inputs.holdout(validation_fraction, seed) if patience else None
    log_dir = log_dir or options.default_log_dir(file)
    with ranks.joined(device) as (team, device):
        together, is_first = (team.together, team.rank == 0) if team else (nullcontext, True)
        with together():
            if team and "-" in (str(file), str(test)):
                raise ValueError("several ranks cannot share standard input; name a file")
            if is_first:
                outputs.check_paths(out, checkpoint, inputs=[file, test])
                outputs.check_log_dir(log_dir)
        with together():
            reading |= {"standardise": scale, "weight": weight}
            data, tested = inputs.read_files(
                file, test, order=order, stream=stream, holdout=holdout, **reading
            )
            streamed, schema = isinstance(data, Spool), data.schema

            # torch comes last: a bad file is refused at once, and the parser's memory is free.
            from torchperc.checks import require_device
            from torchperc.cli.learning import learn, with_class_weights
            from torchperc.recipe import default_epochs, for_real_features, outputs_for
            from torchperc.saving import save
            from torchperc.training.team import ALONE

            steps = {"batch_size": rows_a_step, "lr": lr, "margin": margin, "l1": l1, "l2": l2}
            recipe = for_real_features(
                rule, order=order, seed=seed, multiclass=multiclass, bias=bias, **steps
            )
            recipe = with_class_weights(recipe, class_weight, schema.labels)
            if out and is_first:
                outputs.check_room(out, schema, outputs_for(len(schema.labels)))
        if team:
            ranks.require_same_rows(team, data.checksum if isinstance(data, Spool) else None)

        read, place = summary.describe(data, tested), require_device(device)
        in_cpu_memory = place.type == "cpu" and not streamed
        model, history = learn(
            data,
            recipe,
            scale=scale,
            device=place,
            team=team or ALONE,
            validation=holdout.in_memory if holdout else tested,
            epochs=epochs or default_epochs(read[0]["rows"], in_cpu_memory=in_cpu_memory),
            keep=keep,
            patience=patience,
            log_dir=log_dir,
            checkpoint=checkpoint,
        )
        with together():
            if out and is_first:
                save(model, out)
    if is_first:
        summary.report(
            read,
            summary.describe_training(
                recipe, history, streamed=streamed, ranks=(team or ALONE).size
            ),
            summary.describe_accuracy(model, data, tested),
            summary.describe_outputs(out, history.log_dir, log_dir),
            as_json=as_json,
        )
