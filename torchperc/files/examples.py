"""A data file as features and targets in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from torchperc.files.cells import listing, value_key
from torchperc.files.classes import LabelTally, class_values, codes
from torchperc.files.features import Features, FeatureTally
from torchperc.files.limits import MAX_FEATURES, MAX_WEIGHTS, require_at_most, require_memory
from torchperc.files.opening import open_source
from torchperc.files.roles import LABEL_NAMES, Roles, ambiguous_label, could_be_label
from torchperc.files.schema import Schema
from torchperc.files.source import Chunk, Dialect, Hints, Source


@dataclass(frozen=True)
class Examples:
    """Labelled rows.

    Attributes:
        x: (rows, features) float64: a NumPy array, or a SciPy CSR array if that is smaller.
        t: Each row's index into `classes`.
        schema: What was learned from the training file.
        notes: What was left out, filled or assumed, as sentences for a summary.
        has_test_rows: Whether the file also holds test rows, which `like=` reads.
    """

    x: Any
    t: np.ndarray
    schema: Schema
    notes: list[str]
    has_test_rows: bool = False

    @property
    def classes(self) -> list[int | float] | list[str]:
        """The label values, ascending: numbers, or text as first written."""
        return class_values(self.schema.labels)

    @property
    def label(self) -> str:
        """The name of the label column."""
        return self.schema.label


def read_examples(
    path: str | PathLike[str],
    label: str | int | None = None,
    *,
    like: Examples | Schema | None = None,
    standardise: bool = False,
    categorical: Sequence[str | int] = (),
    ignore: Sequence[str | int] = (),
    held_out: Callable[[np.ndarray], Sequence[int]] | None = None,
    **dialect: Any,
) -> Examples:
    r"""Read a CSV, libsvm, Parquet or .npz file, gzipped or not.

    Args:
        path: A local file, or "-" for standard input.
        label: The label column's name, or its number from 1. By default the one named label,
            class, target or y, else the last.
        like: Read a test file, with the columns, features and classes of this training file.
            They take the place of `label`, `standardise`, `categorical` and `ignore`.
        standardise: Give the numeric columns mean 0 and deviation 1. libsvm's are left alone.
        categorical: Columns to read as words, though they hold numbers.
        ignore: Columns to leave out.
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
    if like is not None:
        return _read_like(path, like.schema if isinstance(like, Examples) else like, dialect)
    label = None if label is None else str(label)
    hints = Hints(LABEL_NAMES | {value_key(label or "label")})
    with open_source(path, Dialect(**dialect), hints) as source:
        roles = Roles.choose(source, label, _names(categorical), _names(ignore))
        chunks, store = _in_memory(
            source, source.chunks(roles.numbers, [*roles.words, roles.label])
        )
        tally = LabelTally(source, roles.label, chunks)
        if unfit := tally.unlike_classes(named=roles.named):
            raise _no_label(source, roles, _learn(source, roles, chunks)[0], unfit)
        chunks, t = _labelled(chunks, labels := tally.labels())
        seen = _without(chunks, held_out(t)) if held_out else chunks
        features, notes = _learn(source, roles, seen, standardise=standardise)
        first = _columns_of(source, features)[:1]
        if source.header and not roles.named and first and could_be_label(source.sample(*first)):
            raise ambiguous_label(source, [*first, roles.label])
        if not len(features):
            raise ValueError("has no feature columns that vary.")
        require_at_most(len(features), MAX_FEATURES, "features")
        require_at_most(len(features) * len(labels), MAX_WEIGHTS, "features times classes")
        notes = [
            *_left_out(source, roles.ids, "row identifier"),
            *_left_out(source, roles.ignored, "as asked"),
            *notes,
            *tally.gap_notes(),
            *tally.lone_notes(),
            *source.notes,
        ]
        schema = Schema(
            source.names,
            bool(source.header),
            source.names[roles.label],
            labels,
            features,
            source.decimal_comma,
        )
    narrowed = _narrowed(chunks, roles, _columns_of(source, features), schema)
    return Examples(
        _encoded(narrowed, len(t), features, store), t, schema, notes, source.has_test_rows
    )


def _read_like(path: str | PathLike[str], schema: Schema, dialect: dict[str, Any]) -> Examples:
    with open_source(path, Dialect(**dialect), schema.hints(labelled=True)) as source:
        found = schema.match(source, labelled=True)
        chunks, store = _in_memory(source, schema.chunks(source, labelled=True))
        tally = LabelTally(source, found[schema.label], chunks)
        tally.require_among(schema.labels)
        extra = sorted(set(range(len(source.names))) - set(found.values()))
        notes = _left_out(source, extra, "not in the training file") + tally.gap_notes()
    chunks, t = _labelled(chunks, schema.labels)
    x = _encoded(chunks, len(t), schema.features, store)
    return Examples(x, t, schema, notes + source.notes)


def _names(columns: Sequence[str | int]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, columns))


def _learn(
    source: Source, roles: Roles, chunks: Iterable[Chunk], *, standardise: bool = False
) -> tuple[Features, list[str]]:
    tally = FeatureTally(*([source.names[c] for c in cs] for cs in (roles.numbers, roles.words)))
    for name in tally.add(chunks).mostly_numbers():
        if (column := source.names.index(name)) not in roles.categorical:
            list(source.chunks([column], []))  # raises the error that names the first word
    return tally.features(standardise=standardise)


def _columns_of(source: Source, features: Features) -> list[int]:
    used = {*features.numbers, *features.words}
    return [column for column, name in enumerate(source.names) if name in used]


def _no_label(source: Source, roles: Roles, features: Features, why: str) -> ValueError:
    columns = _columns_of(source, features)
    likely = [source.names[c] for c in columns if could_be_label(source.sample(c))]
    return ValueError(
        f"the label, {source.names[roles.label]!r}, {why}.\n"
        + (f"Pass --label; likely columns: {listing(likely)}." if likely else "Pass --label.")
    )


def _left_out(source: Source, columns: list[int], why: str) -> list[str]:
    return [f"Left out {listing(source.names[c] for c in columns)}: {why}."] if columns else []


def _in_memory(source: Source, chunks: Iterable[Chunk]) -> tuple[list[Chunk], np.ndarray]:
    """Return the chunks, and one array that now holds all their numbers."""
    held, store, size = list[Chunk](), np.empty(0), 0
    for chunk in chunks:
        width = chunk.numbers.shape[1]
        size += 64 * len(chunk.rows) * len(chunk.text) + 12 * getattr(chunk.entries, "nnz", 0)
        require_memory(size + 8 * source.rows * width)
        store = store if held else np.empty(source.rows * width)
        numbers = store[chunk.rows[0] * width :][: chunk.numbers.size].reshape(chunk.numbers.shape)
        numbers[:] = chunk.numbers
        held.append(replace(chunk, numbers=numbers))
    return held, store


def _labelled(chunks: list[Chunk], labels: list[str]) -> tuple[list[Chunk], np.ndarray]:
    """Return the rows that have a label, and their targets."""
    targets = [codes(chunk.text[-1], labels) for chunk in chunks]
    kept = [chunk.where(t >= 0) for chunk, t in zip(chunks, targets, strict=True) if t.max() >= 0]
    return kept, np.concatenate([t[t >= 0] for t in targets])


def _without(chunks: list[Chunk], positions: Sequence[int]) -> Iterator[Chunk]:
    rows = np.concatenate([chunk.rows for chunk in chunks])[list(positions)]
    return (chunk.where(~np.isin(chunk.rows, rows)) for chunk in chunks)


def _narrowed(
    chunks: Iterable[Chunk], roles: Roles, used: list[int], schema: Schema
) -> Iterator[Chunk]:
    """Keep the columns that became features."""
    kept = np.isin(roles.numbers, used)
    order = [roles.words.index(schema.columns.index(name)) for name in schema.features.words]
    for chunk in chunks:
        values = chunk.numbers if kept.all() else chunk.numbers.compress(kept, axis=1)
        yield replace(chunk, numbers=values, text=[chunk.text[i] for i in order])


def _encoded(chunks: Iterable[Chunk], rows: int, features: Features, store: np.ndarray) -> Any:
    if features.sparse:
        from scipy import sparse

        return sparse.vstack([features.encode(chunk) for chunk in chunks], format="csr")
    require_memory(8 * (size := rows * len(features)))
    # Without one-hot columns, writing over the numbers never gets ahead of reading them.
    fits = not features.categories and size <= len(store)
    x, start = (store[:size] if fits else np.empty(size)).reshape(rows, -1), 0
    for chunk in chunks:
        x[start : (start := start + len(chunk.rows))] = features.encode(chunk)
    return x
