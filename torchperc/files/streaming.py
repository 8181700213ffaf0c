"""A labelled file in memory if it fits comfortably, and else on disk."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from torchperc.files.classes import labelled
from torchperc.files.examples import Examples, HeldOut, load
from torchperc.files.limits import TooLargeError, comfortable
from torchperc.files.source import Chunk
from torchperc.files.spool import Spool
from torchperc.files.survey import Survey, open_survey


@dataclass(frozen=True)
class Holdout:
    """Rows not to train on: those of `in_memory`, or on disk each with the chance `share`."""

    share: float
    seed: int
    in_memory: HeldOut

    def mask(self, chunk: Chunk) -> np.ndarray:
        """Return which of a chunk's rows are held out on disk."""
        random = np.random.default_rng([self.seed, chunk.rows[0]])
        return random.random(len(chunk.rows)) < self.share


def read_or_spool(
    path: str | PathLike[str], *, stream: bool, holdout: Holdout | None = None, **options: Any
) -> Examples | Spool:
    """Read with the options of `read_examples`. `stream` puts the rows on disk at any size."""
    with open_survey(path, **options) as survey:
        encode = None
        if not stream:
            with suppress(TooLargeError):
                encode = load(survey, holdout.in_memory if holdout else None, comfortable())
        if not encode:
            return _spooled(survey, holdout)
    return encode()


def _spooled(survey: Survey, holdout: Holdout | None) -> Spool:
    def seen(labels: list[str]) -> Iterator[Chunk]:
        for chunk, _ in labelled(survey.chunks(), labels):
            yield chunk.where(~holdout.mask(chunk)) if holdout else chunk

    def add(spool: Spool, chunk: Chunk, t: np.ndarray) -> None:
        if len(t):
            spool.add(spool.schema.features.encode(chunk), t, chunk.weight)

    schema, notes = survey.schema(survey.chunks, seen)
    kept = Spool(schema, notes, has_test_rows=survey.source.has_test_rows)
    held = kept.held_out = Spool(schema, []) if holdout else None
    for chunk, t in labelled(survey.narrowed(survey.chunks(), schema.features), schema.labels):
        if holdout and held:
            mask = holdout.mask(chunk)
            add(held, chunk.where(mask), t[mask])
            chunk, t = chunk.where(~mask), t[~mask]
        add(kept, chunk, t)
    if holdout and held and not (kept.rows and held.rows):
        raise ValueError(f"holding out a share of {holdout.share} leaves no rows on one side.")
    return kept
