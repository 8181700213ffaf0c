"""torchperc compare FILE"""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from torchperc.cli import options
from torchperc.cli.reading import COLUMNS, DIALECT, with_options

_DEFAULT_HOLDOUT = 0.2


@with_options(COLUMNS | DIALECT)
def compare(
    file: options.File,
    orders: Annotated[
        str, typer.Option(help="Sampling orders. The first is the baseline.")
    ] = "iid,shuffle,once,ordered,sorted",
    batch_sizes: Annotated[str, typer.Option(help="Numbers, or N for all the rows.")] = "1,32,N",
    rules: Annotated[
        str, typer.Option(help="Any of rosenblatt, sgd, lnu, winnow and balanced-winnow.")
    ] = "rosenblatt",
    seeds: Annotated[int, typer.Option(min=1, help="The runs of each random order.")] = 30,
    epochs: Annotated[int, typer.Option(min=1, help="The most passes over the data.")] = 20,
    holdout: Annotated[
        float | None,
        typer.Option(help=f"The share of rows held out. [default: {_DEFAULT_HOLDOUT}]"),
    ] = None,
    split_seed: Annotated[int, typer.Option(min=0, help="Chooses the held-out rows.")] = 0,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Hold out this file instead.")
    ] = None,
    scale: Annotated[bool, typer.Option(help="Standardise the features.")] = True,
    bias: Annotated[bool, typer.Option(help="Learn a threshold.")] = True,
    backend: Annotated[str, typer.Option(help="auto, fused or loop.")] = "auto",
    n_jobs: Annotated[int | None, typer.Option(help="Threads. [default: one a core]")] = None,
    device: options.Device = "cpu",
    log_dir: options.LogDir = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Compare sampling orders, batch sizes and rules over many seeds."""
    from torchperc import comparison
    from torchperc.cli import inputs, outputs, summary
    from torchperc.files.examples import read_examples

    sizes = [options.parse_batch_size(size) for size in batch_sizes.split(",")]
    outputs.check_log_dir(log_dir := log_dir or options.default_log_dir(file))
    holdout = _DEFAULT_HOLDOUT if holdout is None and not test else holdout
    # The comparison holds out the same rows, so no figure of theirs gets into the features.
    held_out = inputs.held_out_rows(holdout, split_seed) if holdout else None
    examples = read_examples(file, standardise=scale, held_out=held_out, **reading)
    test_examples = read_examples(test, like=examples, **reading) if test else None
    result = comparison.compare(
        examples.x,
        examples.t,
        orders=orders.replace(",", " ").split(),
        rules=rules.replace(",", " ").split(),
        batch_sizes=sizes,
        seeds=seeds,
        epochs=epochs,
        test=test_examples and (test_examples.x, test_examples.t),
        holdout=holdout,
        split_seed=split_seed,
        bias=bias,
        scale=scale,
        log_dir=log_dir,
        backend=backend,
        n_jobs=n_jobs,
        device=device,
    )
    assert result.log_dir
    figure, table = result.log_dir / "curves.png", result.log_dir / "table.csv"
    result.save_figure(figure)
    result.to_csv(table)

    facts, (_, *about) = summary.describe(examples, test_examples)
    facts |= {
        "rows": len(examples.t) - len(result.held_out),
        "test_rows": len(test_examples.t if test_examples else result.held_out),
        "table": [_without_infinities(row) for row in result.table],
        "differences": [
            _without_infinities(asdict(one)) | {"clear": one.clear} for one in result.differences
        ],
        "verdict": result.verdict,
        "runs": [_without_infinities(run) for run in result.runs],
        "figure": str(figure),
        "csv": str(table),
        "log_dir": str(result.log_dir),
    }
    lines = [
        f"data      {facts['rows']:,} rows to train on, {facts['test_rows']:,} held out, "
        f"{facts['features']:,} features, {'scaled' if scale else 'raw'}",
        *about,
        *f"\n{result}\n\n".splitlines(),
        f"figure    {figure}",
        f"table     {table}",
        summary.view_line(result.log_dir),
    ]
    summary.report((facts, lines), as_json=as_json)


def _without_infinities(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {key: None if value in (math.inf, -math.inf) else value for key, value in row.items()}
