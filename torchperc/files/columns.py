"""Name a table's columns and find the label among them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np

from torchperc.files.table import Table

LABEL_NAMES = frozenset({"label", "class", "target", "y"})
GAPS = frozenset({"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "inf", "-inf"})
# A number that does not parse, such as 1,5 or (4.9), or a spreadsheet's #DIV/0!.
_BROKEN_NUMBER = re.compile(r"\W*\d.*|#.*[!?]")


def value_key(text: str) -> str:
    """Return one spelling for values that differ in case, or as 1 and 1.0 do."""
    try:
        return repr(float(text) + 0.0)  # Adding zero turns -0.0 into 0.0.
    except ValueError:
        return unicodedata.normalize("NFC", text.casefold())


def listing(items: Iterable[str]) -> str:
    """Join the first few items for a message."""
    shown = [item[:60] for item in items]
    return ", ".join(shown[:6]) + (", ..." if len(shown) > 6 else "")


class Columns:
    """A table split into its names and its rows of data.

    Args:
        table: The parsed file.
        label_names: Case-folded names that mark the first row as a header.
    """

    def __init__(self, table: Table, label_names: Iterable[str]) -> None:
        self.table = table
        self.header = _has_header(table, set(label_names))
        self.rows = range(int(self.header), len(table.lines))
        self.numbers = table.numbers[self.rows.start :]
        if not self.rows:
            raise ValueError("has a header but no rows.")
        written = table.first if self.header else [""] * len(table.first)
        # numpy.savetxt puts "# " before its header.
        written = [written[0].removeprefix("# "), *written[1:]]
        self.names = [name or f"column {c + 1}" for c, name in enumerate(written)]
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise ValueError(f"line {table.lines[0]} names {count} columns {name!r}.\nRename them.")
        self.ids = {c for c, name in enumerate(written) if self._is_id(c, name)}
        for column in self.ids:  # Nothing else reads these cells, so a total could hide here.
            last = table.cell(self.rows[-1], column)
            if re.match(r"(grand )?(totals?|sum|mean|average)\b", last.casefold()):
                raise ValueError(f"line {table.lines[-1]} is a {last!r} row.\nRemove it.")
        self._exact = {name: c for c, name in enumerate(self.names)}
        self._folded = {name.casefold(): c for c, name in enumerate(self.names)}

    def _is_id(self, column: int, name: str) -> bool:
        if name.casefold() == "id" or re.fullmatch(r"Unnamed: 0(\.\d+)?", name):
            return True
        if not self.header or column or name:
            return False
        # An unnamed first column holds row numbers or names, unless it looks like data.
        numbers = self.numbers[:, 0]
        return not (numbers > np.floor(numbers)).any() and 2 * len(self.values(0)) > len(self.rows)

    def find(self, name: str) -> int | None:
        """Return the column of this name, in any case if none matches exactly."""
        return self._exact.get(name, self._folded.get(name.casefold()))

    def place(self, row: int, column: int) -> str:
        """Say where a cell is, for a message."""
        name = f" ({self.names[column]!r})" if self.header else ""
        return f"line {self.table.lines[row]}, column {column + 1}{name}"

    def keys(self, column: int) -> list[str]:
        """Return each row's value, spelled by `value_key`."""
        return [value_key(self.table.cell(row, column)) for row in self.rows]

    def values(self, column: int) -> dict[str, int]:
        """Return the first row of each distinct value."""
        return dict(zip(reversed(self.keys(column)), reversed(self.rows), strict=True))

    def two_valued(self, column: int) -> bool:
        """Say whether a column could be the label."""
        if np.isfinite(numbers := self.numbers[:, column]).all():
            return len(np.unique(numbers)) == 2
        return len(self.values(column)) == 2

    def choose_label(self, label: str | None) -> int:
        """Return the column asked for, else the one with a label's name, else the last."""
        width = len(self.names)
        if label is not None:
            if (column := self.find(label := label.strip())) is not None:
                return column
            if label.isdecimal() and 1 <= int(label) <= width:
                return int(label) - 1
            raise ValueError(
                f"has no column {label!r}.\nGive --label a number from 1 to {width}"
                + (f" or a name: {listing(self.names)}." if self.header else ".")
            )
        kept = [c for c in range(width) if c not in self.ids] or [width - 1]
        named = [c for c in kept if self.names[c].casefold() in LABEL_NAMES]
        candidates = named or (sorted({kept[0], kept[-1]}) if self.header else [])
        plausible = [c for c in candidates if self.two_valued(c)]
        if len(plausible) > 1:
            choices = listing(repr(self.names[c]) for c in plausible)
            raise ValueError(f"more than one column could be the label: {choices}.\nPass --label.")
        return (plausible or named)[-1] if named else kept[-1]


def _has_header(table: Table, label_names: set[str]) -> bool:
    """Tell a header from a first row of data, which may hold a label and a stray word."""
    first = [cell.casefold() for cell in table.first]
    numeric = np.isfinite(table.numbers[0])
    words = {
        c
        for c, cell in enumerate(first)
        if not (numeric[c] or cell in GAPS or _BROKEN_NUMBER.fullmatch(cell))
    }
    # A word that returns in its column is a value, unless the whole header is repeated.
    values = {c for c in words if first[c] in map(_fold, table.text.get(c, [])[1:])}
    if any(first[c] in label_names for c in words - values):
        return True
    if values != words and any(first[c] not in label_names for c in values):
        return False
    if not numeric.any() and len(words) > 1:
        return True
    if np.isfinite(table.numbers[1:2, sorted(words)]).sum() > numeric.sum():
        return True
    numbered = first if first[0] else first[1:]  # pandas names columns 0, 1, 2, ... by default.
    return len(numbered) > 3 and numbered == [str(c) for c in range(len(numbered))]


def _fold(text: str) -> str:
    return text.strip().casefold()
