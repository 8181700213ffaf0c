"""The values of the label column."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from torchperc.files.cells import NUMBER, category_key, counted, is_word, listing, value_key
from torchperc.files.limits import MAX_CLASSES
from torchperc.files.roles import has_fractions
from torchperc.files.source import Chunk, Source

_MOST_UNLABELLED = 0.1


def class_values(labels: Sequence[str]) -> list[int | float] | list[str]:
    """Return the labels as numbers, if they all are."""
    if not all(NUMBER.fullmatch(label) and math.isfinite(float(label)) for label in labels):
        return list(labels)
    keys = map(value_key, labels)
    return [int(key) if key.lstrip("-").isdecimal() else float(key) for key in keys]


def codes(cells: np.ndarray, values: Sequence[str]) -> np.ndarray:
    """Return each cell's index among the values, or −1. A gap is the value ""."""
    # A saved model may hold two values with one key, of which the first is the plainer.
    known = {value_key(value): index for index, value in reversed([*enumerate(values)])}
    spellings = {cell: known.get(category_key(cell), -1) for cell in set(cells)}
    return np.fromiter(map(spellings.__getitem__, cells), np.int64, len(cells))


def labelled(chunks: Iterable[Chunk], labels: Sequence[str]) -> Iterator[tuple[Chunk, np.ndarray]]:
    """Yield the rows whose last text is one of the labels, with their targets."""
    for chunk in chunks:
        if (known := (t := codes(chunk.text[-1], labels)) >= 0).any():
            yield chunk.where(known), t[known]


class LabelTally:
    """Counts the labels in chunks whose last text column they are."""

    def __init__(self, source: Source, column: int, chunks: Iterable[Chunk]) -> None:
        self._source, self._column = source, column
        self._counts: Counter[str] = Counter()
        self._first: dict[str, tuple[int, str]] = {}  # each value's first row and spelling
        self._rows = 0
        for chunk in chunks:
            cells = chunk.text[-1].tolist()
            self._rows += len(cells)
            position = 0
            for cell, count in Counter(cells).items():
                self._counts[key := category_key(cell)] += count
                if key not in self._first:
                    position = cells.index(cell, position)
                    self._first[key] = (int(chunk.rows[position]), cell.strip())
            if len(self._counts) > MAX_CLASSES + 1:
                break
        if not self._rows:
            raise ValueError("has a header but no rows.")
        self._unlabelled = self._counts.pop("", 0)

    def unlike_classes(self, *, named: bool) -> str | None:
        """Say why the column is not one of classes. One that nobody named must look the part."""
        count = len(self._counts)
        if count > MAX_CLASSES:
            return f"has more than {MAX_CLASSES:,} values, the limit on classes"
        if count < 2:
            return f"needs at least 2 values and has {count}"
        numeric = not any(map(is_word, self._counts))
        if (
            count > max(10, self._rows / 2)
            or (numeric and not named and count == self._rows > 2)
            or (count > (10 if named else 2) and numeric and has_fractions(self._counts))
            or (numeric and not named and (count > 30 or count > max(3, self._rows / 2)))
        ):
            return f"looks {'continuous' if numeric else 'like text'}, with {count:,} values"
        return None

    def _error(self, key: str, problem: str) -> ValueError:
        row, cell = self._first[key]
        return ValueError(f"{self._source.place(row, self._column)}: {cell[:40]!r} {problem}")

    def gap_notes(self) -> list[str]:
        """Allow a few rows without a label. Many suggest the wrong column."""
        if self._unlabelled > _MOST_UNLABELLED * self._rows:
            raise self._error("", "is no label.\nLabel or remove such rows, or pass --label.")
        if not self._unlabelled:
            return []
        first = self._source.row_name(self._first[""][0])
        return [f"Left out {counted(self._unlabelled, 'row')} without a label, from {first} on."]

    def lone_notes(self) -> list[str]:
        """Point out classes of one row, and refuse those that seem to be no class at all."""
        lone = [key for key, count in self._counts.items() if count == 1]
        source, words = self._source, sum(map(is_word, self._counts))
        if len(self._counts) in (2, self._rows):
            return []
        for key in lone:
            if source.header and key == value_key(source.names[self._column]):
                raise self._error(key, "repeats the header.\nRemove the row.")
            if source.header_guessed and not source.header and not self._first[key][0]:
                raise self._error(key, "is in no other row.\nPass --header or --no-header.")
            plain = value_key(unicodedata.normalize("NFKC", key).strip(".,;: "))
            if plain != key and plain in self._counts:
                meant = self._first[plain][1]
                raise self._error(key, f"is in no other row.\nIf it means {meant!r}, write that.")
            if words == 1 and is_word(key):
                raise self._error(key, "is a word among numeric labels.\nCorrect the row.")
        names = listing(self._first[key][1] for key in lone)
        return [f"Classes with just one row: {names}."] if lone else []

    def labels(self) -> list[str]:
        """Return the classes as first written, ascending by value or else alphabetically."""
        numeric = all(map(NUMBER.fullmatch, self._counts))
        keys = sorted(self._counts, key=float) if numeric else sorted(self._counts)
        return [self._first[key][1] for key in keys]

    def require_among(self, labels: Sequence[str]) -> None:
        known = set(map(value_key, labels))
        for key in self._counts:
            if key not in known:
                raise self._error(key, f"is an unknown label.\nThe classes are {listing(labels)}.")
