"""Which of a source's columns are the label, numbers and words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from torchperc.files.cells import GAPS, NUMBER, holds_numbers, listing, value_key
from torchperc.files.source import Source

LABEL_NAMES = frozenset({"label", "class", "target", "y"})
_ID = re.compile(r"(?i:id)|Unnamed: 0(\.\d+)?|__index_level_0__")


@dataclass(frozen=True)
class Roles:
    """Column positions. `named` says that the label was asked for or has a label's name."""

    label: int
    named: bool
    numbers: list[int]
    words: list[int]
    categorical: set[int]
    ids: list[int]
    ignored: list[int]
    weight: int | None

    @classmethod
    def choose(
        cls,
        source: Source,
        label: str | None,
        categorical: Iterable[str],
        ignore: Iterable[str],
        weight: str | None,
    ) -> Self:
        """Judge each column by its name and its first cells."""
        name, count = Counter(source.names).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the header names {count} columns {name!r}.\nRename them.")
        forced = {find_column(source, name, "--categorical") for name in categorical}
        ignored = {find_column(source, name, "--ignore") for name in ignore}
        weights = None if weight is None else find_column(source, weight, "--weight")
        ids = set(id_columns(source)) - forced - ignored - {weights}
        taken = {*ids, *ignored, weights}
        kept = [c for c in range(len(source.names)) if c not in taken]
        if label is not None:
            named = [find_column(source, label, "--label")]
        else:
            named = [c for c in kept if source.names[c].casefold() in LABEL_NAMES]
        if len(named) > 1:
            named = [c for c in named if could_be_label(source.sample(c))] or named[-1:]
        if len(named) > 1:
            raise ambiguous_label(source, named)
        target = (named or kept or [0])[-1]
        if target == weights:
            raise ValueError(f"{source.names[target]!r} cannot be both the label and the weight.")
        kept = [c for c in kept if c != target]
        if not kept and not source.has_entries:
            raise ValueError(
                "has no feature columns.\nSeparate the label and the features with commas, "
                "semicolons or tabs, or pass --separator."
            )
        words = {c for c in kept if c in forced or not holds_numbers(source.sample(c))}
        numbers = [c for c in kept if c not in words]
        left_out = sorted(ids - {target}), sorted(ignored - {target, weights})
        return cls(target, bool(named), numbers, sorted(words), forced, *left_out, weights)


def find_column(source: Source, name: str, option: str) -> int:
    """Find a column by its name, or else by its number from 1."""
    name, width = name.strip(), len(source.names)
    if (column := by_name(source, [name]).get(name)) is not None:
        return column
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    raise ValueError(
        f"has no column {name!r}.\nGive {option} a number from 1 to {width}"
        + (f" or a name: {listing(source.names)}." if source.header else ".")
    )


def by_name(source: Source, names: Sequence[str]) -> dict[str, int]:
    """Find columns by name, in any case if none matches exactly. A column is found only once."""
    exact = {name: c for c, name in enumerate(source.names)}
    folded = {value_key(name): c for c, name in enumerate(source.names)}
    found = {folded.get(value_key(name)): name for name in names if name not in exact}
    found |= {exact[name]: name for name in names if name in exact}
    counts = Counter(source.names)
    if repeated := [name for c, name in found.items() if c and counts[source.names[c]] > 1]:
        raise ValueError(f"the header names {listing(repeated)} more than once.\nRename them.")
    return {name: column for column, name in found.items() if column is not None}


def id_columns(source: Source) -> list[int]:
    """Return the columns named id, and an unnamed first one of row numbers or row names."""
    if not source.header:
        return []
    ids = [c for c, name in enumerate(source.header) if _ID.fullmatch(name)]
    if not source.header[0]:
        values = _distinct(cells := source.sample(0))
        if not has_fractions(values) and 2 * len(values) > len(cells):
            return [0, *ids]
    return ids


def _distinct(cells: Iterable[str]) -> set[str]:
    return set(map(value_key, set(cells))) - GAPS


def has_fractions(values: Iterable[str]) -> bool:
    """Say whether any value is a number that is not whole."""
    return any(NUMBER.fullmatch(value) and float(value) % 1 > 0 for value in values)


def could_be_label(cells: Sequence[str]) -> bool:
    """Say whether a column has few values. The first cells of a sorted label have just one."""
    values = _distinct(cells)
    most = 10 if holds_numbers(list(values)) else 30
    few = len(values) <= min(most, len(cells) / 2) and not has_fractions(values)
    return len(values) <= 2 or few


def ambiguous_label(source: Source, columns: Iterable[int]) -> ValueError:
    """Return the error that asks which of these columns is the label."""
    choices = listing(source.names[c] for c in columns)
    return ValueError(f"more than one column could be the label: {choices}.\nPass --label.")
