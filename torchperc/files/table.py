"""Parse a delimited file into cells that remember their line."""

import gzip
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

# The comma is last: beside another separator it is a decimal comma.
_SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'"[^"]*"')
_EMPTY = re.compile(r'(?:[\s;|,]|"")*')
# DuckDB alone would read 2024_01 and +-1 as numbers.
_NUMBERS = """
    SELECT CASE WHEN contains(cell, '_') OR contains(cell, '+-') THEN 'nan'::DOUBLE
           ELSE coalesce(try_cast(cell AS DOUBLE), 'nan'::DOUBLE) END AS number
    FROM (SELECT unnest(cells) AS cell FROM rows)
"""


@dataclass(frozen=True)
class Table:
    """Every row of a file that is not empty, any header included.

    Attributes:
        numbers: Rows × columns; not finite where a cell is not a number.
        first: The text of the first row.
        text: The text of each column that has a non-number below the first row.
        lines: Each row's line in the file, from 1.
        empty_rows: How many rows held nothing.
    """

    numbers: np.ndarray
    first: list[str]
    text: dict[int, list[str]]
    lines: list[int]
    empty_rows: int

    def cell(self, row: int, column: int) -> str:
        """Return a cell as text, without surrounding spaces."""
        if column in self.text:
            return self.text[column][row].strip()
        if row == 0:
            return self.first[column]
        return repr(float(self.numbers[row, column])).removesuffix(".0")


def read_table(path: Path) -> Table:
    """Read a UTF-8 file, gzipped if its name ends in .gz, whose rows are equally long."""
    rows, empty_rows = _read_rows(path)
    # DuckDB's sniffer skips lines that do not fit its guess, so it is told the shape instead.
    head = [_QUOTED.sub("", row) for row in list(rows.values())[:100]]
    separator = next((s for s in _SEPARATORS if 2 * sum(s in r for r in head) > len(head)), ",")
    rows = {line: row.rstrip(f"{separator} ") for line, row in rows.items()}
    # After two spaces, DuckDB keeps a quote as part of the value.
    indent = re.compile(f'(^|[{separator}]) +"')
    rows |= {line: indent.sub(r'\1"', row) for line, row in rows.items() if ' "' in row}
    widths = {line: _QUOTED.sub("", row).count(separator) + 1 for line, row in rows.items()}
    width = Counter(widths.values()).most_common(1)[0][0]
    if width == 1:
        raise ValueError("has one column.\nSeparate the values with commas, semicolons or tabs.")
    for line, found in widths.items():
        if found != width:
            raise ValueError(
                f"line {line} ends at column {found}, other lines at column {width}: "
                f"{rows[line][:40]!r}.\nRemove titles, notes, totals and empty columns, fill gaps, "
                f"and use {separator!r} only between values."
            )
    return _parse(rows, separator, width, empty_rows)


def _read_rows(path: Path) -> tuple[dict[int, str], int]:
    """Return the rows by the line they start on, and the number of empty ones."""
    rows, empty_rows = {}, 0
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            numbered = enumerate(file, 1)
            for line, text in numbered:
                parts, quotes = [text.rstrip("\n")], text.count('"')
                while quotes % 2:  # A quoted cell may span lines.
                    _, more = next(numbered, (0, ""))
                    if not more:
                        raise ValueError(f"line {line} opens a quote.\nClose it or remove it.")
                    parts.append(more.rstrip("\n"))
                    quotes += more.count('"')
                if _EMPTY.fullmatch(row := " ".join(parts)):
                    empty_rows += 1
                else:
                    rows[line] = row
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text.\nSave it as CSV in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if not rows:
        raise ValueError("is empty.")
    return rows, empty_rows


def _parse(rows: dict[int, str], separator: str, width: int, empty_rows: int) -> Table:
    lines = list(rows)
    # One thread keeps the rows in order and makes the first error the one reported.
    with (
        TemporaryDirectory() as folder,
        duckdb.connect(
            config={"threads": 1, "temp_directory": folder, "autoinstall_known_extensions": False}
        ) as db,
    ):
        # DuckDB gets a copy, since it reads a user's path as a pattern or an address.
        copy = Path(folder, "rows.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(f"{row}\n" for row in rows.values())
        source = str(copy).replace("'", "''")  # Binding a parameter would import pandas.
        columns = ", ".join(f"c{column}: 'VARCHAR'" for column in range(width))
        try:
            # One list a row: a query with an expression per column is slow on wide files.
            db.execute(f"""
                CREATE TABLE rows AS SELECT list_value(*COLUMNS(*)) AS cells FROM read_csv(
                    '{source}', auto_detect=false, header=false, hive_partitioning=false,
                    delim='{separator}', quote='"', escape='"', columns={{{columns}}})
            """)
        except duckdb.InvalidInputException as error:
            found = re.search(r"Error on Line: (\d+)", str(error))
            where = f"line {lines[int(found[1]) - 1]}" if found else "a line"
            raise ValueError(
                f"{where} has a misplaced quote or is over 2 MB long.\nQuote whole values only."
            ) from None
        numbers = db.execute(_NUMBERS).fetchnumpy()["number"]
        if numbers.size != len(lines) * width:
            raise ValueError("has misplaced quotes that join lines.\nQuote whole values only.")
        numbers = np.asarray(numbers).reshape(len(lines), width)
        wordy = np.flatnonzero(~np.isfinite(numbers[1:]).all(axis=0)).tolist()
        first = db.execute("SELECT cells FROM rows LIMIT 1").fetchall()[0][0]
        words = db.execute(f"SELECT list_select(cells, {[c + 1 for c in wordy]}) FROM rows")
        by_column = zip(*(row for (row,) in words.fetchall()), strict=True)
        text = {c: [s or "" for s in cells] for c, cells in zip(wordy, by_column, strict=True)}
    return Table(numbers, [(s or "").strip() for s in first], text, lines, empty_rows)
