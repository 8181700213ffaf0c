"""A text file's lines, and a delimited file's rows with their line numbers."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchperc.files.source import Dialect

MAX_LINE = 2**23

Record = tuple[int, list[str]]


class QuoteError(ValueError):
    """Quotes that do not enclose whole values."""


def lines_of(file: Path, dialect: Dialect) -> Iterator[str]:
    """Yield the decoded lines, without those that the dialect skips."""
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
    except csv.Error as error:
        if len(spanned) == 1 and "field limit" in str(error):
            raise ValueError(f"line {line} is past the limit of {MAX_LINE >> 20} MiB.") from None
        raise QuoteError(f"line {line} has a misplaced or unclosed quote.\n{fix}") from None
