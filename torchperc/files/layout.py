"""How a delimited file is laid out, and its rows of data one by one."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from torchperc.files.cells import counted, is_word
from torchperc.files.guessing import (
    filled_width,
    find_separator,
    find_width,
    has_header,
    is_one_column,
    is_title,
)
from torchperc.files.records import QuoteError, Record, head, lines_of, records
from torchperc.files.source import SAMPLE_ROWS, Dialect, Hints


class Layout:
    """What the dialect says of a file, completed from its first rows.

    Attributes:
        separator: The character between values. A space stands for runs of them.
        quotes: Whether a double quote encloses a value.
        width: The number of columns.
        header: Their names, or None.
        sample: The first rows of data.
        regular: Whether those rows are such as DuckDB reads.
        empty: The empty rows that the latest pass met.
    """

    def __init__(self, file: Path, dialect: Dialect, hints: Hints) -> None:
        self._file, self._dialect = file, dialect
        lines = list(head(lines_of(file, dialect), SAMPLE_ROWS))
        self.separator = dialect.separator or find_separator(lines)
        if lines and not dialect.separator and is_one_column(lines[0], self.separator, hints):
            self.separator = "\t"
        self.quotes = dialect.quotes is not False
        try:
            first = list(itertools.islice(self._records(), len(lines)))
        except QuoteError as error:
            self.stop_quoting(error)
            first = list(itertools.islice(self._records(), len(lines)))
        if not (filled := [record for record in first if filled_width(record[1])]):
            raise ValueError("is empty.")

        self.width = find_width([cells for _, cells in filled])
        self._doubled = self.empty = 0
        self.sample = [self._fitted(record) for record in filled]
        self._top_line, self._top_row = filled[0][0], self.sample[0]
        self.header = self._take_header([line for line, _ in filled], hints)
        self.regular = (
            dialect.is_utf8
            and self.separator != " "
            and (self._top_line, dialect.skip) == (1, 0)
            and all(len(cells) == self.width for _, cells in filled)
        )

    def _take_header(self, lines: list[int], hints: Hints) -> list[str] | None:
        """Return the names in the sample's first row, and remove it, if it is a header."""
        top, guessed = self._top_row, self._dialect.header is None
        header = has_header(self.sample, hints) if guessed else bool(self._dialect.header)
        if guessed and is_title(self.sample, hints, header=header):
            raise ValueError(
                f"line {lines[0]} looks like a title: {' '.join(top).strip()[:40]!r}.\n"
                f"Remove it, or pass --skip {lines[0]}."
            )
        if not header:
            return None
        del self.sample[0]
        if guessed and top in self.sample and any(map(is_word, top)):
            again = lines[self.sample.index(top) + 1]
            raise ValueError(f"line {again} repeats the header.\nRemove it, or pass --no-header.")
        # numpy.savetxt puts "# " before its header.
        return [" ".join(name.split()) for name in (top[0].removeprefix("# "), *top[1:])]

    def _records(self) -> Iterator[Record]:
        return records(self._file, self._dialect, self.separator, quotes=self.quotes)

    def stop_quoting(self, error: QuoteError) -> None:
        """Tab-separated files often have no quoting, so there a stray quote is text."""
        if self.separator != "\t" or self._dialect.quotes:
            raise error
        self.quotes = False

    def _fitted(self, record: Record) -> list[str]:
        """Return a row's cells, if there are as many as in the other rows."""
        line, cells = record
        if len(cells) == self.width:
            return cells
        if filled_width(cells) <= self.width < len(cells):
            return cells[: self.width]
        if self.separator == "\t" and sum(map(bool, cells)) == self.width:
            self._doubled += 1
            return [cell for cell in cells if cell]
        raise ValueError(
            f"line {line} ends at column {len(cells)}, other lines at column {self.width}: "
            f"{self.separator.join(cells)[:40]!r}.\nRemove notes and totals, pass --skip for "
            f"titles, and quote values that hold {self.separator!r}."
        )

    def rows(self) -> Iterator[Record]:
        """Yield the rows below any header, and count the irregular ones."""
        self._doubled = self.empty = 0
        header_to_come = bool(self.header)
        for record in self._records():
            if not filled_width(record[1]):
                self.empty += 1
            elif header_to_come:
                header_to_come = False
            else:
                yield record[0], self._fitted(record)

    def notes(self) -> list[str]:
        """Say what was assumed, and what the latest pass passed over."""
        odd_header = self.header and not all(
            is_word(name) for name in self._top_row if name.strip()
        )
        stray_quotes = not self.quotes and self._dialect.quotes is None
        notes = [
            (odd_header, f"Read line {self._top_line} as a header, though it is not all words."),
            (self._dialect.skip, f"Skipped the first {counted(self._dialect.skip, 'line')}."),
            (self.empty, f"Skipped {counted(self.empty, 'empty row')}."),
            (self._doubled, f"Read doubled tabs as one on {counted(self._doubled, 'line')}."),
            (stray_quotes, "Read quotes as text, since they do not enclose whole values."),
        ]
        return [sentence for applies, sentence in notes if applies]
