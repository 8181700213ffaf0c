"""CSV and its relatives.

DuckDB reads a regular file where it lies. Any other is first rewritten as a regular one, row by
row, which is slower but can name the line at fault.
"""

import csv
import itertools
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from torchperc.files.cells import counted, holds_numbers, is_word
from torchperc.files.database import DatabaseSource, literal, parsed_number
from torchperc.files.records import (
    MAX_LINE,
    QuoteError,
    Record,
    filled_width,
    find_separator,
    find_width,
    has_header,
    head,
    is_one_column,
    lines_of,
    records,
)
from torchperc.files.roles import id_columns
from torchperc.files.source import SAMPLE_ROWS, Dialect, Hints

_TOTAL = re.compile(r"(?i)\s*(grand |sub)?(totals?|sum|mean|average)[\W\d]*")
_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_LAST_ROWS = 3  # a row of sums may have notes below it


class Delimited(DatabaseSource):
    def __init__(
        self, db: duckdb.DuckDBPyConnection, file: Path, dialect: Dialect, hints: Hints
    ) -> None:
        self._file, self._dialect = file, dialect
        lines = list(head(lines_of(file, dialect), SAMPLE_ROWS))
        self._separator = dialect.separator or find_separator(lines)
        if lines and not dialect.separator and is_one_column(lines[0], self._separator, hints):
            self._separator = "\t"
        self._quotes = dialect.quotes is not False
        comma = dialect.decimal_comma
        self.decimal_comma = hints.decimal_comma if comma is None else comma
        try:
            first = list(itertools.islice(self._records(), len(lines)))
        except QuoteError as error:
            self._stop_quoting(error)
            first = list(itertools.islice(self._records(), len(lines)))
        if not (filled := [record for record in first if filled_width(record[1])]):
            raise ValueError("is empty.")

        self._width = find_width([cells for _, cells in filled])
        self._doubled = self._empty = 0
        self._sample = [self._fitted(record) for record in filled]
        line, written = filled[0][0], self._sample[0]
        header = has_header(self._sample, hints) if dialect.header is None else dialect.header
        if dialect.header is None and self._is_title(header, hints):
            raise ValueError(
                f"line {line} looks like a title: {' '.join(written).strip()[:40]!r}.\n"
                f"Remove it, or pass --skip {line}."
            )
        names = None
        if header:
            # numpy.savetxt puts "# " before its header.
            names = [
                " ".join(name.split()) for name in (written[0].removeprefix("# "), *written[1:])
            ]
            del self._sample[0]
            if dialect.header is None and written in self._sample and any(map(is_word, written)):
                again = filled[self._sample.index(written) + 1][0]
                raise ValueError(
                    f"line {again} repeats the header.\nRemove it, or pass --no-header."
                )
        super().__init__(db, self._width, names)
        self.header_guessed = dialect.header is None
        self._regular = (
            dialect.is_utf8
            and self._separator != " "
            and (line, dialect.skip) == (1, 0)
            and all(len(cells) == self._width for _, cells in filled)
        )
        if header and not all(is_word(name) for name in written if name.strip()):
            self.notes.append(f"Read line {line} as a header, though it is not all words.")
        if dialect.skip:
            self.notes.append(f"Skipped the first {counted(dialect.skip, 'line')}.")
        self._first_notes = self.notes.copy()

    def _is_title(self, header: bool, hints: Hints) -> bool:
        first, *others = self._sample
        lone_word = self._width > 1 and filled_width(first) == 1 and is_word(first[0])
        if lone_word and (header or first[0] not in (row[0] for row in others)):
            return True
        gappy = 3 * sum(not cell.strip() for cell in first) >= self._width and any(
            map(is_word, first)
        )
        return (
            gappy and len(others) > 2 and all(map(is_word, others[0])) and has_header(others, hints)
        )

    def _refuse_thousands_points(self, numbers: list[int]) -> None:
        """Refuse a column such as 872 and 1.552, where commas do not separate the values."""
        if (
            self._separator == ","
            or self._dialect.decimal_comma is not None
            or self.columns_are_fixed
        ):
            return
        for column in numbers:
            cells = [cell.strip().lstrip("-") for cell in self.sample(column)]
            dotted = [cell for cell in cells if "." in cell]
            whole = {len(cell) for cell in cells if cell.isdecimal()}
            if dotted and max(whole, default=0) == 3 and all(map(_GROUPED.fullmatch, dotted)):
                raise ValueError(
                    f"in {self.names[column]!r}, the point in {dotted[0]!r} may separate "
                    "thousands.\nRemove such points, or pass --decimal-point."
                )

    def _records(self) -> Iterator[Record]:
        return records(self._file, self._dialect, self._separator, quotes=self._quotes)

    def _stop_quoting(self, error: QuoteError) -> None:
        """Tab-separated files often have no quoting, so there a stray quote is text."""
        if self._separator != "\t" or self._dialect.quotes:
            raise error
        self._quotes = False

    def _fitted(self, record: Record) -> list[str]:
        """Return a row's cells, if there are as many as in the other rows."""
        line, cells = record
        if len(cells) == self._width:
            return cells
        if filled_width(cells) <= self._width < len(cells):
            return cells[: self._width]
        if self._separator == "\t" and sum(map(bool, cells)) == self._width:
            self._doubled += 1
            return [cell for cell in cells if cell]
        raise ValueError(
            f"line {line} ends at column {len(cells)}, other lines at column {self._width}: "
            f"{self._separator.join(cells)[:40]!r}.\nRemove notes and totals, pass --skip for "
            f"titles, and quote values that hold {self._separator!r}."
        )

    def _data(self) -> Iterator[Record]:
        """Yield the rows below any header, and count the irregular ones."""
        self._doubled = self._empty = 0
        header_to_come = bool(self.header)
        for record in self._records():
            if not filled_width(record[1]):
                self._empty += 1
            elif header_to_come:
                header_to_come = False
            else:
                yield record[0], self._fitted(record)

    def sample(self, column: int) -> Sequence[str]:
        return [row[column] for row in self._sample]

    def _record(self, row: int) -> Record:
        return next(itertools.islice(self._data(), row, None))

    def row_name(self, row: int) -> str:
        return f"line {self._record(row)[0]}"

    def cell(self, row: int, column: int) -> str:
        return self._record(row)[1][column]

    def _load(self, numbers: list[int], text: list[int]) -> int:
        self._refuse_thousands_points(numbers)
        rows = self._load_in_place(numbers, text) if self._regular else None
        if rows is None:
            try:
                rows = self._load_rewritten(numbers, text)
            except QuoteError as error:
                self._stop_quoting(error)
                rows = self._load_rewritten(numbers, text)
        self._refuse_sums(rows)
        self.notes = self._first_notes.copy()
        if self._empty:
            self.notes.append(f"Skipped {counted(self._empty, 'empty row')}.")
        if self._doubled:
            self.notes.append(f"Read doubled tabs as one on {counted(self._doubled, 'line')}.")
        if not self._quotes and self._dialect.quotes is None:
            self.notes.append("Read quotes as text, since they do not enclose whole values.")
        return rows

    def _load_in_place(self, numbers: list[int], text: list[int]) -> int | None:
        """Return None unless every line proves to be one row, or blank."""
        scan = _scan(self._file)
        if scan.indented_quotes:  # DuckDB would keep them as part of the value
            return None
        options = f"header={bool(self.header)}, delim={literal(self._separator)}, " + (
            """quote='"', escape='"'""" if self._quotes else "quote='', escape=''"
        )
        with suppress(duckdb.InvalidInputException):
            rows = self._read(self._file, options, numbers, text, suspect=scan.odd_numbers)
            self._empty = scan.lines - rows - bool(self.header)
            exact = not self._empty or (self._empty > 0 and not scan.quotes)
            if exact and not self._has_empty_rows(len(text)):
                self._refuse_total(scan.last_line.split(self._separator), rows)
                return rows
        return None

    def _has_empty_rows(self, texts: int) -> bool:
        """Look for a row of bare separators, first in the text alone, which is far less to read."""
        query = "SELECT 1 FROM rows WHERE true"
        query += "".join(f" AND trim(text{i}) = ''" for i in range(texts))
        conditions = ("", "AND coalesce(isnan(list_min(numbers)), true)")
        return all(len(self._fetch(f"{query} {more} LIMIT 1")[0]) for more in conditions)

    def _load_rewritten(self, numbers: list[int], text: list[int]) -> int:
        copy = self._file.with_name("regular")
        cells: list[str] = []
        with copy.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
            for _, cells in self._data():
                writer.writerow(cells)
        options = """header=false, delim=',', quote='"', escape='"', new_line='\\r\\n'"""
        rows = self._read(copy, options, numbers, text, suspect=True)
        self._refuse_total(cells, rows)
        return rows

    def _read(
        self, file: Path, options: str, numbers: list[int], text: list[int], *, suspect: bool
    ) -> int:
        def relation(doubles: Container[int]) -> str:
            types = (
                f"c{c}: '{'DOUBLE' if c in doubles else 'VARCHAR'}'" for c in range(self._width)
            )
            return (
                f"read_csv({literal(file)}, auto_detect=false, hive_partitioning=false, {options}, "
                f"max_line_size={MAX_LINE}, buffer_size={2 * MAX_LINE}, "
                f"columns={{{','.join(types)}}})"
            )

        cells = f"[{', '.join(f'c{column}' for column in numbers)}]::"
        if not (suspect or self.decimal_comma):
            with suppress(duckdb.ConversionException):  # twice as fast, but stops at a word or NA
                return self._create(relation(set(numbers)), f"{cells}DOUBLE[]", text)
        # Swapping makes a point an error, as it may separate thousands.
        cell = "translate(cell, ',.', '.,')" if self.decimal_comma else "cell"
        number = parsed_number(cell, suspect=suspect)
        parsed = f"list_transform({cells}VARCHAR[], lambda cell: {number})"
        return self._create(relation(()), parsed, text)

    def _refuse_total(self, last_row: list[str], rows: int) -> None:
        """Refuse a last row of sums, which would pass for data with an id or a category."""
        for column, cell in enumerate(last_row[: self._width]):
            if _TOTAL.fullmatch(cell := cell.strip('"')) and self._width > 1:
                others = self.sample(column)[: rows - 1]
                sums = any(holds_numbers(self.sample(c)) for c in range(self._width))
                if others and sums and cell not in others:
                    raise ValueError(f"{self.row_name(rows - 1)} is a {cell!r} row.\nRemove it.")
        for column in id_columns(self):  # nothing else reads these cells
            for row, cell in enumerate(cells := self.sample(column)):
                if _TOTAL.fullmatch(cell) and holds_numbers(cells):
                    raise ValueError(f"{self.row_name(row)} is a {cell!r} row.\nRemove it.")

    def _refuse_sums(self, rows: int) -> None:
        """Refuse a late row that holds the sums of those above it, whatever it is called."""
        first = max(rows - SAMPLE_ROWS, 0)
        (values,) = self._fetch(f"SELECT unnest(numbers) FROM rows WHERE rowid >= {first}")
        if rows < 10 or not values.size:
            return
        tail = np.nan_to_num(values.reshape(rows - first, -1), posinf=0, neginf=0)
        for index in range(len(tail) - _LAST_ROWS, len(tail)):
            # Only a row that stands out is worth a pass over the others.
            if 2 * (abs(tail[index]) > abs(tail[:index]).max(0)).sum() <= tail.shape[1]:
                continue
            above = f"FROM rows WHERE rowid < {first + index}"
            cells = f"SELECT generate_subscripts(numbers, 1) AS c, unnest(numbers) AS x {above}"
            (sums,) = self._fetch(
                f"SELECT sum(if(isfinite(x), x, 0)) FROM ({cells}) GROUP BY c ORDER BY c"
            )
            if np.allclose(tail[index], sums, rtol=1e-4, atol=0) and (
                tail.shape[1] > 1 or rows > 40
            ):
                raise ValueError(
                    f"{self.row_name(first + index)} holds the columns' totals.\nRemove it."
                )


@dataclass
class _Scan:
    lines: int = 0
    quotes: bool = False
    indented_quotes: bool = False
    odd_numbers: bool = False
    last_line: str = ""


def _scan(file: Path) -> _Scan:
    """Count the lines, and look for what DuckDB would misread."""
    scan = _Scan()
    with file.open("rb") as stream:
        while block := stream.read(2**20) + stream.readline():
            codes = np.frombuffer(block, np.uint8)
            scan.lines += int(np.count_nonzero(codes == ord("\n"))) + (not block.endswith(b"\n"))
            if b'"' in block:
                scan.quotes = True
                scan.indented_quotes |= b'  "' in block
            if b"_" in block:
                before = codes[:-1][codes[1:] == ord("_")]
                scan.odd_numbers |= bool(((before >= ord("0")) & (before <= ord("9"))).any())
            scan.odd_numbers |= b"+" in block and b"+-" in block
            if ending := block[-(2**16) :].strip():
                scan.last_line = ending.splitlines()[-1].decode(errors="replace")
    return scan
