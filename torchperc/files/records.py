"""A delimited file's rows with their line numbers, and its shape as its first rows show it.

DuckDB's own sniffer is not used, because it skips the lines that do not fit its guess.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchperc.files.cells import NUMBER, holds_numbers, is_word, listing, value_key
from torchperc.files.source import Dialect, Hints

MAX_LINE = 2**23
# The comma comes after the others, beside which it is a decimal comma.
_SEPARATORS = "\t;|, "
_QUOTED = re.compile(r'"[^"]*"')

Record = tuple[int, list[str]]


class QuoteError(ValueError):
    """Quotes that do not enclose whole values."""


def lines_of(file: Path, dialect: Dialect) -> Iterator[str]:
    with file.open(encoding="utf-8-sig" if dialect.is_utf8 else dialect.encoding) as text:
        for line in itertools.islice(text, dialect.skip, None):
            if "\0" in line:  # as in UTF-16 without a mark, or a binary file
                raise UnicodeError
            yield line


def head(items: Iterable[str], count: int) -> Iterator[str]:
    """Take the first items, and fewer if they are long."""
    size = 0
    for number, item in enumerate(itertools.islice(items, count)):
        if (size := size + len(item)) > 2**20 and number > 20:
            return
        yield item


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


def records(file: Path, dialect: Dialect, separator: str, *, quotes: bool) -> Iterator[Record]:
    """Yield each row, empty ones too, with the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    padded_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    spanned: list[int] = []  # the separators on each line of the current row

    def lines() -> Iterator[str]:
        for line in lines_of(file, dialect):
            line = line.replace("\t", " ").strip() + "\n" if separator == " " else line
            spanned.append(line.count(separator))
            yield padded_quote.sub('"', line) if quotes and '" ' in line else line

    reader = csv.reader(
        lines(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = dialect.skip + 1
    fix = "Quote whole values only, or pass --no-quotes to read quotes as text."
    try:
        for cells in reader:
            # Two stray quotes can enclose lines that are whole rows themselves.
            whole = len(spanned) > 1 and set(spanned) == {len(cells) - 1}
            if whole and dialect.quotes is None and len(cells) > (1 if separator == "\t" else 2):
                raise QuoteError(
                    f"line {line} opens a quote that takes in the next lines.\n"
                    "Pass --quotes if they are one value, or --no-quotes if they are rows."
                )
            yield line, cells
            line += len(spanned)
            spanned.clear()
    except csv.Error:
        raise QuoteError(f"line {line} has a misplaced or unclosed quote.\n{fix}") from None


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
    below = {c: [row[c] for row in rows[1:]] for c, cell in enumerate(first) if is_word(cell)}
    if not numbers:  # files joined end to end repeat their header
        others = {c: [row[c] for row in rows if row != rows[0]] for c in below}
        if any(first[c] in hints.names or _has_numbers(others[c]) for c in others):
            below = others
    # A word that returns in its column is a value.
    values = {c for c in below if first[c] in hints.values or first[c] in _word_keys(below[c])}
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


def _looks_like_a_name(cell: str, below: list[str]) -> bool:
    """Whether a cell stands out: a lone value above categories, or one word above sentences."""
    repeating = 3 * len(set(below)) <= len(below)
    return repeating or (
        " " not in cell and 2 * sum(" " in one.strip() for one in below) > len(below)
    )


def is_one_column(first_line: str, separator: str, hints: Hints) -> bool:
    """Whether lines of free text merely hold the separator: no cell is a known name or label."""
    known = {*hints.names, *hints.values}
    cells = [value_key(cell.strip().strip('"')) for cell in first_line.split(separator)]
    return hints.one_text and (len(cells) == 1 or known.isdisjoint(cells))


def _has_numbers(cells: list[str]) -> bool:
    return any(map(str.strip, cells)) and holds_numbers(cells)


def _word_keys(cells: list[str]) -> Iterator[str]:
    return map(value_key, itertools.filterfalse(NUMBER.fullmatch, set(cells)))
