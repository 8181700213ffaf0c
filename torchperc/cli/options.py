"""Options that the commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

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
    """Read a number from 1, or N for all the rows."""
    if text.strip().upper() == "N":
        return "N"
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError(f"a batch size must be a number from 1, or N, not {text!r}")
    return int(text)


def default_log_dir(file: Path) -> Path:
    """Return a folder under runs/ that is named after the data file."""
    return Path("runs", re.sub(r"[^\w-]+", "-", file.stem[:100]).strip("-") or "data")
