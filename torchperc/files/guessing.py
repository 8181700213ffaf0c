"""A delimited file's separator, width and header, as its first rows show them.

DuckDB's own sniffer is not used, because it skips the lines that do not fit its guess.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from torchperc.files.cells import NUMBER, holds_numbers, is_word, listing, value_key
from torchperc.files.source import Hints

# The comma comes after the others, beside which it is a decimal comma.
_SEPARATORS = "\t;|, "
_QUOTED = re.compile(r'"[^"]*"')


def find_separator(lines: Iterable[str]) -> str:
    """Return the separator that most lines hold, and equally often. A tab suits one column."""
    lines = [line for line in _QUOTED.sub("0", "".join(lines)).split("\n") if line.strip()]

    def steadiness(separator: str) -> float:
        if separator == " ":
            cells = [line.split() for line in lines]
            if not holds_numbers([cell for row in cells for cell in row[:20]]):
                return 0
            counts = Counter(len(row) - 1 for row in cells)
        else:
            counts = Counter(line.count(separator) for line in lines)
        if 2 * counts.pop(0, 0) >= len(lines):
            return 0
        return round(max(counts.values()) / len(lines) * 2)

    best = max(_SEPARATORS[:-1], key=steadiness)
    return best if steadiness(best) or not steadiness(" ") else " "


def filled_width(cells: list[str]) -> int:
    """Count the cells, without the empty ones at the end."""
    return next((c for c in range(len(cells), 0, -1) if cells[c - 1].strip()), 0)


def find_width(rows: list[list[str]]) -> int:
    """Return the usual length of a row, without trailing separators."""
    usual = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    return max(width for width in map(filled_width, rows) if width <= usual)


def has_header(rows: list[list[str]], hints: Hints) -> bool:
    """Tell a header from a first row of data, which may hold a label and a stray word."""
    first = [value_key(cell) for cell in rows[0]]
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in first)
    words = [c for c, cell in enumerate(first) if is_word(cell)]
    below = _columns(rows[1:], words)
    if not numbers and rows[0] in rows[1:]:  # files joined end to end repeat their header
        others = _columns([row for row in rows if row != rows[0]], words)
        if any(first[c] in hints.names or _has_numbers(others[c]) for c in others):
            below = others
    # A word that returns in its column is a value.
    values = {c for c in below if first[c] in hints.values or _holds_word(below[c], first[c])}
    if any(first[c] in hints.names for c in below.keys() - values):
        return True
    over_numbers = sum(map(_has_numbers, below.values()))
    if any(first[c] not in hints.names for c in values):
        strangers = [(first[c], below[c]) for c in below.keys() - values]
        lone_value = len(values) == 1 and not (numbers or over_numbers or hints.values)
        if lone_value and strangers and all(_looks_like_a_name(*one) for one in strangers):
            raise ValueError(
                f"the first row, {listing(rows[0])}, could be a header or data.\n"
                "Pass --header or --no-header."
            )
        return False
    if over_numbers > numbers or (not numbers and len(below) > 1 and not hints.headerless):
        return True
    numbered = first if first[0] else first[1:]  # pandas names columns 0, 1, 2, ... by default
    return len(numbered) > 3 and numbered == [str(c) for c in range(len(numbered))]


def _looks_like_a_name(cell: str, below: Sequence[str]) -> bool:
    """Whether a cell stands out: a lone value above categories, or one word above sentences."""
    repeating = 3 * len(set(below)) <= len(below)
    return repeating or (
        " " not in cell and 2 * sum(" " in one.strip() for one in below) > len(below)
    )


def is_title(rows: list[list[str]], hints: Hints, *, header: bool) -> bool:
    """Whether the first row is a title: a lone word, or a few words above the true header."""
    first, *others = rows
    lone_word = len(first) > 1 and filled_width(first) == 1 and is_word(first[0])
    if lone_word and (header or first[0] not in (row[0] for row in others)):
        return True
    gappy = 3 * sum(not cell.strip() for cell in first) >= len(first) and any(map(is_word, first))
    return gappy and len(others) > 2 and all(map(is_word, others[0])) and has_header(others, hints)


def is_one_column(first_line: str, separator: str, hints: Hints) -> bool:
    """Whether lines of free text merely hold the separator: no cell is a known name or label."""
    known = {*hints.names, *hints.values}
    cells = [value_key(cell.strip().strip('"')) for cell in first_line.split(separator)]
    return hints.one_text and (len(cells) == 1 or known.isdisjoint(cells))


def _has_numbers(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells)) and holds_numbers(cells)


def _columns(rows: list[list[str]], positions: list[int]) -> dict[int, Sequence[str]]:
    columns = list(zip(*rows, strict=True))
    return {c: columns[c] if rows else () for c in positions}


def _holds_word(cells: Sequence[str], key: str) -> bool:
    # One search of all the text settles most columns.
    return key in value_key("\n".join(cells)) and key in map(value_key, set(cells))
