"""Checks that a command can write its files, made before the work that they would waste."""

import os
from pathlib import Path

from torchperc.atomic import require_writable
from torchperc.files.model_file import require_replaceable
from torchperc.files.schema import Schema


def check_paths(out: Path | None, checkpoint: Path | None, inputs: list[Path | None]) -> None:
    """Refuse a path that cannot be written, or that holds something else."""
    taken = [path.expanduser().resolve() for path in inputs if path]
    for path in (path.expanduser() for path in (out, checkpoint) if path):
        if path.resolve() in taken:
            raise ValueError(f"writing {path} would replace another file of this run")
        require_writable(path)
        taken.append(path.resolve())
    if out:
        require_replaceable(out.expanduser())


def check_log_dir(log_dir: Path) -> None:
    """Refuse a folder that cannot be made or written to. A refused run leaves none behind."""
    folder = log_dir.expanduser()
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), Path())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"cannot write the log in {log_dir}.\nPass --log-dir with another folder.")


def check_room(out: Path, schema: Schema, outputs: int) -> None:
    """Refuse a disk without room for the weights, the means and deviations, and the names."""
    size = 8 * len(schema.features) * outputs + 128 * len(schema.columns) + 2**12
    require_writable(out.expanduser(), size)
