"""Read a numeric table with a two-valued label as examples."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from torchperc.files.columns import GAPS, LABEL_NAMES, Columns, listing, value_key
from torchperc.files.table import read_table

_HEADER_HINT = " If this line is a header, pass the label's name to --label."


@dataclass(frozen=True)
class Layout:
    """Where the training file kept things, to match a file by position."""

    header: bool
    width: int
    label: int
    features: list[int]


@dataclass(frozen=True)
class Examples:
    """Labelled rows.

    Attributes:
        x: Rows × features, float64 and C-contiguous.
        t: Each row's index into `classes`.
        classes: The two label values, ascending: numbers, or text as first written.
        label: The name of the label column.
        features: The names of the columns of `x`.
        notes: What was left out, as sentences for a summary.
        layout: The training file's columns.
    """

    x: np.ndarray
    t: np.ndarray
    classes: list[int | float] | list[str]
    label: str
    features: list[str]
    notes: list[str]
    layout: Layout


def read_examples(path: Path, label: str | None = None) -> Examples:
    """Read a training file.

    Args:
        path: A local delimited file.
        label: The label column's name, or its number from 1.

    Raises:
        ValueError: The file is unreadable or ambiguous; the message says where and why.
    """
    with _naming(path):
        names = LABEL_NAMES if label is None else LABEL_NAMES | {label.strip().casefold()}
        columns = Columns(read_table(path), names)
        target = columns.choose_label(label)
        classes = _classes(columns, target)
        width = len(columns.names)
        used = [c for c in range(width) if c != target and c not in columns.ids]
        if not used:
            raise ValueError("has no feature columns.\nAdd a numeric column beside the label.")
        return Examples(
            x=_features(columns, used),
            t=_targets(columns, target, classes),
            classes=classes,
            label=columns.names[target],
            features=[columns.names[c] for c in used],
            notes=_notes(columns, [target, *used]),
            layout=Layout(columns.header, width, target, used),
        )


def read_like(path: Path, training: Examples) -> Examples:
    """Read a test file with the features and class coding of `training`.

    Columns match by name when both files have a header, else by position.

    Raises:
        ValueError: As for `read_examples`, or a column is missing or a label is unknown.
    """
    with _naming(path):
        names = LABEL_NAMES | {training.label.casefold()}
        columns = Columns(read_table(path), names - {value_key(str(c)) for c in training.classes})
        target, *used = _match(columns, training)
        return replace(
            training,
            x=_features(columns, used),
            t=_targets(columns, target, training.classes),
            notes=_notes(columns, [target, *used]),
        )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _match(columns: Columns, training: Examples) -> list[int]:
    """Return the columns that hold the training file's label, then its features."""
    layout = training.layout
    if columns.header and layout.header:
        names = [training.label, *training.features]
        found = {}
        # Exact names go last and win, so that x never stands in for a missing X as well.
        for name in sorted(names, key=set(columns.names).__contains__):
            if (column := columns.find(name)) is not None:
                found[column] = name
        by_name = {name: column for column, name in found.items()}
        if missing := [repr(name) for name in names if name not in by_name]:
            raise ValueError(f"lacks {listing(missing)}.\nGive it the training file's columns.")
        return [by_name[name] for name in names]
    kept = [c for c in range(len(columns.names)) if c not in columns.ids]
    if len(kept) != layout.width:
        raise ValueError(
            f"has {len(kept)} columns, and the training file has {layout.width}.\n"
            "Give both the same columns in the same order, or give both a header."
        )
    return [kept[c] for c in [layout.label, *layout.features]]


def _classes(columns: Columns, target: int) -> list[int | float] | list[str]:
    values = columns.values(target)
    written = {row: columns.table.cell(row, target) for row in sorted(values.values())}
    # A minus is a gap among numbers, but a class beside a plus.
    if gaps := [row for key, row in values.items() if key in GAPS - {"-"}]:
        place = columns.place(min(gaps), target)
        raise ValueError(f"{place}: {written[min(gaps)]!r} is no label.\nLabel or remove the row.")
    if len(values) != 2:
        seen = listing(f"{text!r} (line {columns.table.lines[r]})" for r, text in written.items())
        others = [repr(name) for c, name in enumerate(columns.names) if columns.two_valued(c)]
        fix = f"Correct it, or pass --label a two-valued column: {listing(others)}."
        keys = columns.keys(target)
        odd_first = not columns.header and len(values) == 3 and keys.count(keys[0]) == 1
        raise ValueError(
            f"the label, {columns.names[target]!r}, needs 2 values and has {len(values)}: {seen}.\n"
            + (fix if others else "No column has exactly two values; keep rows of two classes.")
            + (_HEADER_HINT if odd_first else "")
        )
    numbers = columns.table.numbers[list(written), target]
    if np.isfinite(numbers).all():
        return [int(n) if n.is_integer() else n for n in sorted(numbers.tolist())]
    return sorted(written.values(), key=str.casefold)


def _targets(columns: Columns, target: int, classes: list[int | float] | list[str]) -> np.ndarray:
    codes = {value_key(str(value)): code for code, value in enumerate(classes)}
    t = np.array([codes.get(key, -1) for key in columns.keys(target)], dtype=np.int64)
    if t.min() < 0:
        row = columns.rows[int(t.argmin())]
        raise ValueError(
            f"{columns.place(row, target)}: unknown label {columns.table.cell(row, target)!r}.\n"
            f"Use the training file's labels, {classes[0]!r} and {classes[1]!r}."
        )
    return t


def _features(columns: Columns, used: list[int]) -> np.ndarray:
    x = columns.numbers.take(used, axis=1)
    if (finite := np.isfinite(x)).all():
        return x
    index, position = divmod(int(finite.argmin()), len(used))
    row, column = columns.rows[index], used[position]
    cell = columns.table.cell(row, column)
    fix = "Write a plain number there, or remove the row or the column."
    if re.fullmatch(r"[-+]?[\d.]*,[\d,.]+(e[-+]?\d+)?", cell.lower()):
        fix = "Use a decimal point, not a decimal comma, and no thousands separators."
    problem = f"{cell[:40]!r} is not a finite number" if cell else "the value is missing"
    raise ValueError(
        f"{columns.place(row, column)}: {problem}.\n{fix}{'' if row else _HEADER_HINT}"
    )


def _notes(columns: Columns, used: list[int]) -> list[str]:
    notes = []
    unused = set(range(len(columns.names))) - set(used)
    for left_out, why in (
        (unused & columns.ids, "row identifier"),
        (unused - columns.ids, "not in the training file"),
    ):
        if left_out:
            names = listing(repr(columns.names[c]) for c in sorted(left_out))
            notes.append(f"Left out {names}: {why}.")
    if columns.header and np.isfinite(columns.table.numbers[0]).any():
        notes.append(f"Read line {columns.table.lines[0]} as a header, though it holds numbers.")
    if empty := columns.table.empty_rows:
        notes.append(f"Skipped {empty} empty row{'s' * (empty > 1)}.")
    return notes
