"""Options and output that the commands share."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    import numpy as np

    from torchperc.files.examples import Examples
    from torchperc.files.spool import Spool

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV, libsvm, Parquet or .npz, gzipped or not; - for standard input."
    ),
]
LogDir = Annotated[
    Path | None, typer.Option(help="The folder for TensorBoard. [default: runs/<file's name>]")
]
Device = Annotated[str, typer.Option(help="A torch device, such as cuda.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def parse_batch_size(text: str) -> int | Literal["N"]:
    if text.strip().upper() == "N":
        return "N"
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError(f"--batch-size must be a number from 1, or N, not {text!r}")
    return int(text)


def holdout(share: float, seed: int) -> Callable[["np.ndarray"], list[int]]:
    """Return a function from targets to the rows that `compare` would hold out."""
    from torchperc.comparison.split import split

    return lambda t: split(t[:, None], t, test=None, holdout=share, seed=seed).held_out


def parts(data: "Examples | Spool") -> list["Examples | Spool"]:
    """Return all of a file's rows. On disk, those held out lie apart."""
    return [data, held_out] if (held_out := getattr(data, "held_out", None)) else [data]


def describe(
    data: "Examples | Spool", tested: "Examples | Spool | None" = None
) -> tuple[dict[str, Any], list[str]]:
    """Return what was read, as JSON facts and as the first lines of a summary."""
    from torchperc.files.cells import counted, listing
    from torchperc.files.classes import class_values

    rows, features, label = (
        sum(part.rows for part in parts(data)),
        len(data.schema.features),
        data.schema.label,
    )
    steps = data.schema.features.describe()
    notes = data.notes + [f"Test file: {note}" for note in (tested.notes if tested else [])]
    facts = {
        "rows": rows,
        "features": features,
        "label": label,
        "classes": class_values(data.schema.labels),
    }
    return facts | {"columns": steps, "notes": notes}, [
        f"data      {counted(rows, 'row')}, {counted(features, 'feature')}",
        f"label     {label}: {listing(data.schema.labels)}",
        *(f"columns   {step}" for step in steps),
        *(f"note      {note}" for note in notes),
    ]


def default_log_dir(file: Path) -> Path:
    return Path("runs", re.sub(r"[^\w-]+", "-", file.stem[:100]).strip("-") or "data")


def tensorboard_command(log_dir: Path) -> str:
    return f"tensorboard --logdir {shlex.quote(str(log_dir))}"


def report(facts: Mapping[str, Any], lines: list[str], *, as_json: bool) -> None:
    """Print the facts as JSON, or else the lines, without any control codes from a file."""
    if as_json:
        print(json.dumps(facts))
    else:
        print(*(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines), sep="\n")
