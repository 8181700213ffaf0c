"""Options and output that the commands share."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file with a label column.")]
Label = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="The label's name, or its number from 1. "
        "[default: the column named label, class, target or y, else the last]",
    ),
]
Epochs = Annotated[int, typer.Option(min=1, help="The most passes over the data.")]
LogDir = Annotated[
    Path | None, typer.Option(help="The folder for TensorBoard. [default: runs/<file's name>]")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def parse_batch_size(text: str) -> int | Literal["N"]:
    if text.strip().upper() == "N":
        return "N"
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError(f"--batch-size must be a number from 1, or N, not {text!r}")
    return int(text)


def default_log_dir(file: Path) -> Path:
    return Path("runs", re.sub(r"[^\w-]+", "-", file.stem).strip("-") or "data")


def tensorboard_command(log_dir: Path) -> str:
    return f"tensorboard --logdir {shlex.quote(str(log_dir))}"


def report(facts: Mapping[str, Any], lines: list[str], *, as_json: bool) -> None:
    """Print the facts as JSON, or else the lines, without any control codes from a file."""
    if as_json:
        print(json.dumps(facts))
    else:
        print(*(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines), sep="\n")
