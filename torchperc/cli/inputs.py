"""The rows that a command trains on, holds out and tests on."""

from pathlib import Path
from typing import Any

import numpy as np

from torchperc.files.examples import Examples, HeldOut
from torchperc.files.spool import Spool
from torchperc.files.streaming import Holdout, read_or_spool


def held_out_rows(share: float, seed: int) -> HeldOut:
    """Return a function from targets to the rows that `compare` would hold out."""

    def choose(t: np.ndarray) -> list[int]:
        from torchperc.comparison.split import split  # imports torch

        return split(t[:, None], t, test=None, holdout=share, seed=seed).held_out

    return choose


def holdout(share: float, seed: int) -> Holdout:
    """Return the rows for --patience, in memory or on disk."""
    if not 0 < share < 1:
        raise ValueError(f"--validation-fraction must be between 0 and 1, not {share}")
    return Holdout(share, seed, held_out_rows(share, seed))


def read_files(
    file: Path,
    test: Path | None,
    *,
    order: str,
    stream: bool,
    holdout: Holdout | None,
    **reading: Any,
) -> tuple[Examples | Spool, Examples | Spool | None]:
    """Return the training rows and any test rows. If the first are on disk, both are."""
    _require_order(order, streamed=stream)
    data = read_or_spool(file, stream=stream, holdout=holdout, **reading)
    _require_order(order, streamed=(streamed := isinstance(data, Spool)))
    test = test or (file if data.has_test_rows and str(file) != "-" else None)
    return data, read_or_spool(test, stream=streamed, like=data.schema, **reading) if test else None


def _require_order(order: str, *, streamed: bool) -> None:
    if streamed and order == "sorted":
        raise ValueError(
            "streamed rows cannot take --order sorted.\n"
            "Sort the file by label, and pass --order ordered"
        )
