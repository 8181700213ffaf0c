"""torchperc predict MODEL FILE"""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from torchperc.cli import options
from torchperc.cli.reading import DIALECT, with_options


@with_options(DIALECT)
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from train --out.")],
    file: options.File,
    **reading: Any,
) -> None:
    """Print a CSV with the predicted label of each row."""
    from torchperc.files.table_model import TableModel
    from torchperc.saving import load

    if not isinstance(loaded := load(model), TableModel):
        kind = type(loaded).__name__
        raise ValueError(f"{model} holds a {kind}, which knows no columns; use torchperc.load")
    lines = [_csv_line(label) for label in loaded.schema.labels]
    header = b"prediction\n"  # held back, so that a file that is refused gives no output
    for classes in loaded.classify_file(file, _note, **reading):
        sys.stdout.buffer.write(header + b"".join(map(lines.__getitem__, classes.tolist())))
        header = b""
    sys.stdout.buffer.write(header)
    sys.stdout.flush()


def _note(sentence: str) -> None:
    print(f"note: {sentence}", file=sys.stderr)


def _csv_line(label: str) -> bytes:
    """Write a label in UTF-8. An apostrophe keeps a spreadsheet from running it as a formula."""
    from torchperc.files.cells import NUMBER

    if len(label) > 1 and label.startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(label):
        label = f"'{label}"
    # Where a spreadsheet splits on these, a formula could start after one.
    quoting = csv.QUOTE_ALL if set(label) & set(";\t\r") else csv.QUOTE_MINIMAL
    line = io.StringIO()
    csv.writer(line, lineterminator="\n", quoting=quoting).writerow([label])  # type: ignore[arg-type]
    return line.getvalue().encode()
