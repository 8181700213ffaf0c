"""A data file as features and targets in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from torchperc.files.classes import class_values, labelled
from torchperc.files.features import Features
from torchperc.files.limits import comfortable, memory, require_memory
from torchperc.files.schema import Schema
from torchperc.files.source import Chunk, Source
from torchperc.files.survey import Survey, open_survey
from torchperc.files.threads import map_ahead

HeldOut = Callable[[np.ndarray], Sequence[int]]


@dataclass(frozen=True)
class Examples:
    r"""Labelled rows.

    Attributes:
        x: (rows, features) float64: a NumPy array, or a SciPy CSR array if that is smaller.
        t: Each row's index into `classes`.
        schema: What was learned from the training file.
        notes: What was left out, filled or assumed, as sentences for a summary.
        has_test_rows: Whether the file also holds test rows, which `like=` reads.
        weight: A factor for each row, if a column gives one.

    Example:
        >>> path = getfixture("tmp_path") / "votes.csv"
        >>> _ = path.write_text("age,count,class\n30,2,yes\n50,7,no\n")
        >>> data = read_examples(path, weight="count")
        >>> data.x.tolist(), data.weight.tolist(), data.label, data.rows
        ([[30.0], [50.0]], [2.0, 7.0], 'class', 2)
    """

    x: Any
    t: np.ndarray
    schema: Schema
    notes: list[str]
    has_test_rows: bool = False
    weight: np.ndarray | None = None

    @property
    def classes(self) -> list[int | float] | list[str]:
        """The label values, ascending: numbers, or text as first written."""
        return class_values(self.schema.labels)

    @property
    def label(self) -> str:
        """The name of the label column."""
        return self.schema.label

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.t)

    def chunks(self) -> Iterator[tuple[Any, np.ndarray, np.ndarray | None]]:
        """Yield x, t and the weights, as rows on disk yield their parts."""
        yield self.x, self.t, self.weight


def read_examples(
    path: str | PathLike[str],
    label: str | int | None = None,
    *,
    like: Examples | Schema | None = None,
    standardise: bool = False,
    categorical: Sequence[str | int] = (),
    ignore: Sequence[str | int] = (),
    weight: str | int | None = None,
    held_out: HeldOut | None = None,
    **dialect: Any,
) -> Examples:
    r"""Read a CSV, libsvm, Parquet or .npz file, gzipped or not.

    Args:
        path: A local file, or "-" for standard input.
        label: The label column's name, or its number from 1. By default the one named label,
            class, target or y, else the last.
        like: Read a test file, with the columns, features and classes of this training file.
            They take the place of `label`, `standardise`, `categorical`, `ignore` and `weight`.
        standardise: Give the numeric columns mean 0 and deviation 1. libsvm's are left alone.
        categorical: Columns to read as words, though they hold numbers.
        ignore: Columns to leave out.
        weight: A column of factors for the rows, which is then no feature.
        held_out: Maps `t` to the rows that the features must not be learned from.
        **dialect: `separator`, `header`, `quotes`, `skip`, `decimal_comma` and `encoding`.

    Raises:
        ValueError: The file is unreadable or ambiguous; the message says where and why.

    Example:
        >>> path = getfixture("tmp_path") / "fruit.csv"
        >>> _ = path.write_text("mass,skin,class\n1,red,plum\n?,green,pear\n5,Green,pear\n")
        >>> data = read_examples(path)
        >>> data.x.tolist(), data.t.tolist(), data.classes
        ([[1.0, 0.0, 1.0], [3.0, 1.0, 0.0], [5.0, 1.0, 0.0]], [1, 0, 0], ['pear', 'plum'])
    """
    with open_survey(
        path,
        like=like.schema if isinstance(like, Examples) else like,
        label=label,
        standardise=standardise,
        categorical=categorical,
        ignore=ignore,
        weight=weight,
        **dialect,
    ) as survey:
        encode = load(survey, held_out, memory() // 2)
    return encode()


def load(survey: Survey, held_out: HeldOut | None, room: int) -> Callable[[], Examples]:
    """Read the rows into `room` bytes. Encode them later, once the parser's memory is free."""
    survey.source.room = min(room, comfortable())
    chunks, store = _in_memory(survey.source, survey.chunks(), room)
    kept, t = list[Chunk](), list[np.ndarray]()

    def seen(labels: list[str]) -> Iterable[Chunk]:
        for chunk, targets in labelled(chunks, labels):
            kept.append(chunk)
            t.append(targets)
        return _without(kept, held_out(np.concatenate(t))) if held_out else kept

    schema, notes = survey.schema(lambda: chunks, seen)
    if not kept:  # a test file has no features to learn
        seen(schema.labels)
    features, targets = schema.features, np.concatenate(t)
    if not features.sparse:
        require_memory(8 * len(targets) * len(features), room)

    def encode() -> Examples:
        x = _encoded(survey.narrowed(kept, features), len(targets), features, store)
        weights = [chunk.weight for chunk in kept if chunk.weight is not None]
        weight = np.concatenate(weights) if weights else None
        return Examples(x, targets, schema, notes, survey.source.has_test_rows, weight)

    return encode


def _in_memory(
    source: Source, chunks: Iterable[Chunk], room: int
) -> tuple[list[Chunk], np.ndarray]:
    """Return the chunks, and one array that now holds all their numbers."""
    store = np.empty(0)

    def counted() -> Iterator[Chunk]:
        nonlocal store
        size = 0
        for chunk in chunks:
            values = source.rows * chunk.numbers.shape[1]
            size += 12 * getattr(chunk.entries, "nnz", 0)
            size += sum(64 * len(cells) + 64 * sum(map(len, cells[::64])) for cells in chunk.text)
            require_memory(size + 8 * values, room)
            store = store if len(store) else np.empty(values)
            yield chunk

    def stored(chunk: Chunk) -> Chunk:
        start = chunk.rows[0] * chunk.numbers.shape[1]
        numbers = store[start : start + chunk.numbers.size].reshape(chunk.numbers.shape)
        numbers[:] = chunk.numbers
        return replace(chunk, numbers=numbers)

    # On threads, since touching fresh memory costs more than the copy.
    return list(map_ahead(stored, counted())), store


def _without(chunks: list[Chunk], positions: Sequence[int]) -> Iterator[Chunk]:
    rows = np.concatenate([chunk.rows for chunk in chunks])[list(positions)]
    return (chunk.where(~np.isin(chunk.rows, rows)) for chunk in chunks)


def _encoded(chunks: Iterable[Chunk], rows: int, features: Features, store: np.ndarray) -> Any:
    if features.sparse:
        from scipy import sparse

        return sparse.vstack([features.encode(chunk) for chunk in chunks], format="csr")
    size = rows * len(features)
    # Without one-hot columns, writing over the numbers never gets ahead of reading them.
    fits = not features.categories and size <= len(store)
    x, start = (store[:size] if fits else np.empty(size)).reshape(rows, -1), 0
    for part in map_ahead(features.encode, chunks):
        x[start : (start := start + len(part))] = part
    return x
