"""Sparse rows in libsvm's format: a label, then index:value pairs."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from torchperc.files.cells import counted
from torchperc.files.limits import MAX_FEATURES
from torchperc.files.records import lines_of
from torchperc.files.source import SAMPLE_ROWS, Chunk, Dialect, Source

_CHUNK_ROWS = 2**14
_COMMENT = re.compile(r"(?<![^\s\d])#")  # but not the end of a label such as C#


class Libsvm(Source):
    """The label is the only column. The pairs are the chunks' entries, indexed as written."""

    has_entries = True

    def __init__(self, file: Path, dialect: Dialect) -> None:
        super().__init__(1, ["label"])
        self._file, self._dialect = file, dialect

    def _rows(self) -> Iterator[tuple[int, str, str]]:
        """Yield each row's line, label and pairs."""
        skipped = self._dialect.skip
        for line, text in enumerate(lines_of(self._file, self._dialect), skipped + 1):
            if not (row := _COMMENT.split(text, 1)[0].strip()):
                skipped += 1
                continue
            label = "" if ":" in (first := row.split(None, 1)[0]) else first
            if "," in label:
                raise ValueError(f"line {line} has several labels, {label[:40]!r}.\nKeep one.")
            yield line, label, row[len(label) :]
        self.notes = [f"Skipped {counted(skipped, 'line')} without data."] if skipped else []

    def sample(self, column: int) -> Sequence[str]:
        return [label for _, label, _ in itertools.islice(self._rows(), SAMPLE_ROWS)]

    def row_name(self, row: int) -> str:
        return f"line {next(itertools.islice(self._rows(), row, None))[0]}"

    def chunks(self, numbers: list[int], text: list[int]) -> Iterator[Chunk]:
        rows, start = self._rows(), 0
        while batch := list(itertools.islice(rows, _CHUNK_ROWS)):
            lines, labels, pairs = zip(*batch, strict=True)
            positions = np.arange(start, start := start + len(batch))
            cells = [np.array(labels, object) for _ in text]
            yield Chunk(positions, np.empty((len(batch), 0)), cells, _entries(lines, pairs))


def _entries(lines: Sequence[int], pairs: Sequence[str]) -> Any:
    """Parse rows. On an error, halve them until the line is found."""
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO("".join(f"0 {row}\n" for row in pairs).encode())
    try:
        entries, _ = load_svmlight_file(content, zero_based=True)
        if not np.isfinite(entries.data).all():
            raise ValueError("a value is not a finite number")
        if entries.shape[1] > MAX_FEATURES + 1:
            raise OverflowError
        return entries
    except (ValueError, OverflowError) as error:
        cause = str(error).rstrip(".")[:100]
        if isinstance(error, OverflowError):
            cause = f"an index is past the limit of {MAX_FEATURES:,} features"
    if half := len(lines) // 2:
        _entries(lines[:half], pairs[:half])
        _entries(lines[half:], pairs[half:])
    raise ValueError(f"line {lines[0]}: {cause}.\nWrite a label, then index:value in rising order.")
