"""CSV and its relatives.

DuckDB reads a regular file where it lies. Any other is first rewritten as a regular one, row by
row, which is slower but can name the line at fault.
"""

import csv
import itertools
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from torchperc.files.database import DatabaseSource, literal, parsed_number
from torchperc.files.layout import Layout
from torchperc.files.parsed import Parsed, Query
from torchperc.files.records import MAX_LINE, QuoteError, Record
from torchperc.files.scan import scan_file
from torchperc.files.source import Dialect, Hints
from torchperc.files.totals import refuse_named_totals, refuse_sums

_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")


class Delimited(DatabaseSource):
    """Lines of values with a separator between them."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, file: Path, dialect: Dialect, hints: Hints
    ) -> None:
        self._file, self._dialect = file, dialect
        self._layout = Layout(file, dialect, hints)
        super().__init__(db, self._layout.width, self._layout.header)
        comma = dialect.decimal_comma
        self.decimal_comma = hints.decimal_comma if comma is None else comma
        self.header_guessed = dialect.header is None

    def sample(self, column: int) -> Sequence[str]:
        return [row[column] for row in self._layout.sample]

    def _record(self, row: int) -> Record:
        return next(itertools.islice(self._layout.rows(), row, None))

    def row_name(self, row: int) -> str:
        return f"line {self._record(row)[0]}"

    def cell(self, row: int, column: int) -> str:
        return self._record(row)[1][column]

    def _load(self, numbers: list[int], text: list[int]) -> Parsed:
        self._refuse_thousands_points(numbers)
        parsed = self._load_in_place(numbers, text) if self._layout.regular else None
        if parsed is None:
            try:
                parsed = self._load_rewritten(numbers, text)
            except QuoteError as error:
                self._layout.stop_quoting(error)
                parsed = self._load_rewritten(numbers, text)
        refuse_sums(self, parsed)
        self.notes = self._layout.notes()
        return parsed

    def _refuse_thousands_points(self, numbers: list[int]) -> None:
        """Refuse a column such as 872 and 1.552, where commas do not separate the values."""
        if (
            self._layout.separator == ","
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

    def _load_in_place(self, numbers: list[int], text: list[int]) -> Parsed | None:
        """Return None unless every line proves to be one row, or blank."""
        layout, scan = self._layout, scan_file(self._file)
        if scan.indented_quotes or scan.nul:
            return None
        options = f"header={bool(self.header)}, delim={literal(layout.separator)}, " + (
            """quote='"', escape='"'""" if layout.quotes else "quote='', escape=''"
        )
        lines = max(scan.lines, scan.returns)
        with suppress(duckdb.InvalidInputException):
            parsed = self._read(self._file, lines, options, numbers, text, suspect=scan.odd_numbers)
            layout.empty = scan.lines - parsed.rows - bool(self.header)
            exact = not layout.empty or (layout.empty > 0 and not scan.quotes)
            if exact and not parsed.has_empty_rows():
                refuse_named_totals(self, scan.last_line.split(layout.separator), parsed.rows)
                return parsed
        return None

    def _load_rewritten(self, numbers: list[int], text: list[int]) -> Parsed:
        copy, rows = self._file.with_name("regular"), 0
        cells: list[str] = []
        with copy.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
            for _, cells in self._layout.rows():
                writer.writerow(cells)
                rows += 1
        options = """header=false, delim=',', quote='"', escape='"', new_line='\\r\\n'"""
        parsed = self._read(copy, rows, options, numbers, text, suspect=True)
        refuse_named_totals(self, cells, parsed.rows)
        return parsed

    def _read(
        self,
        file: Path,
        lines: int,
        options: str,
        numbers: list[int],
        text: list[int],
        *,
        suspect: bool,
    ) -> Parsed:
        def parse(doubles: Container[int], conversion: str | None = None) -> Parsed:
            types = (
                f"c{c}: '{'DOUBLE' if c in doubles else 'VARCHAR'}'" for c in range(len(self.names))
            )
            relation = (
                f"read_csv({literal(file)}, auto_detect=false, hive_partitioning=false, {options}, "
                f"max_line_size={MAX_LINE}, buffer_size={2 * MAX_LINE}, "
                f"columns={{{','.join(types)}}})"
            )
            query = Query(relation, [f"c{column}" for column in numbers], text, conversion)
            return self._parse(query, lines, file.stat().st_size)

        if not (suspect or self.decimal_comma):
            with suppress(duckdb.ConversionException):  # twice as fast, but stops at a word or NA
                return parse(set(numbers))
        # Swapping makes a point an error, as it may separate thousands.
        cell = "translate({cell}, ',.', '.,')" if self.decimal_comma else "{cell}"
        return parse((), parsed_number(cell, suspect=suspect))
