"""Where parsed rows wait for the passes over them: in arrays, or in a table that can spill."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import numpy as np

from torchperc.files.source import CHUNK_VALUES

_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))  # all that str.strip removes


@dataclass(frozen=True)
class Query:
    """The columns to parse, as SQL.

    Attributes:
        relation: The rows, with columns named c0, c1 and so on.
        numbers: An expression for each column of numbers.
        text: The positions of the columns to keep as text.
        conversion: What makes such an expression a DOUBLE, with {cell} in its place.
    """

    relation: str
    numbers: list[str]
    text: list[int]
    conversion: str | None = None

    def select(self, numbers: list[str]) -> str:
        """Return a SELECT of these expressions, and then of the text."""
        text = [f"coalesce(c{c}::VARCHAR, '') AS text{i}" for i, c in enumerate(self.text)]
        return f"SELECT {', '.join(numbers + text)} FROM {self.relation}"


def fetch(db: duckdb.DuckDBPyConnection, sql: str) -> list[np.ndarray]:
    """Return a query's columns, with NaN for NULL. Any thread may call this."""
    with db.cursor() as cursor:
        return [np.ma.filled(part, np.nan) for part in cursor.execute(sql).fetchnumpy().values()]


class Parsed(ABC):
    """The result of a query.

    Attributes:
        rows: How many there are.
        width: The number of columns of numbers.
    """

    rows: int

    def __init__(self, query: Query) -> None:
        self.width, self._texts = len(query.numbers), len(query.text)

    def spans(self, stop: int) -> Iterator[range]:
        """Cut the rows before `stop` into chunks."""
        step = CHUNK_VALUES // (self.width + 8 * self._texts + 1)
        return (range(start, min(start + step, stop)) for start in range(0, stop, step))

    @abstractmethod
    def numbers(self, rows: range) -> np.ndarray:
        """Return a new (rows, width) array, with NaN for a gap."""

    @abstractmethod
    def text(self, rows: range) -> list[np.ndarray]:
        """Return an object array of strings for each column."""

    @abstractmethod
    def has_empty_rows(self) -> bool:
        """Say whether any row is all gaps and blanks, as one of bare separators is."""


class Arrays(Parsed):
    """An array for each column, straight from the parser."""

    def __init__(self, db: duckdb.DuckDBPyConnection, query: Query) -> None:
        super().__init__(query)
        conversion = query.conversion or "{cell}"
        numbers = [
            f"{conversion.format(cell=cell)} AS number{i}" for i, cell in enumerate(query.numbers)
        ]
        columns = fetch(db, query.select(numbers))
        self.rows = len(columns[0])
        self._numbers, self._text = columns[: self.width], columns[self.width :]

    def numbers(self, rows: range) -> np.ndarray:
        parts = [column[rows.start : rows.stop] for column in self._numbers]
        return np.stack(parts, axis=1) if parts else np.empty((len(rows), 0))

    def text(self, rows: range) -> list[np.ndarray]:
        return [column[rows.start : rows.stop] for column in self._text]

    def has_empty_rows(self) -> bool:
        rows = np.arange(self.rows)
        for column in self._numbers:
            rows = rows[np.isnan(column[rows])]
        for column in self._text:
            rows = rows[np.array([not cell.strip() for cell in column[rows]], bool)]
        return bool(len(rows))


class Table(Parsed):
    """A table in the database, which spills to disk when it is large."""

    def __init__(self, db: duckdb.DuckDBPyConnection, query: Query) -> None:
        super().__init__(query)
        # One list a row comes out row by row, and keeps the query short for a wide file.
        numbers = f"[{', '.join(query.numbers)}]"
        if query.conversion:
            conversion = query.conversion.format(cell="cell")
            numbers = f"list_transform({numbers}::VARCHAR[], lambda cell: {conversion})"
        select = query.select([f"{numbers}::DOUBLE[] AS numbers"])
        self._db = db
        ((self.rows,),) = db.execute(f"CREATE OR REPLACE TABLE rows AS {select}").fetchall()

    def _span(self, columns: str, rows: range) -> list[np.ndarray]:
        where = f"rowid BETWEEN {rows.start} AND {rows.stop - 1}"
        return fetch(self._db, f"SELECT {columns} FROM rows WHERE {where}")

    def numbers(self, rows: range) -> np.ndarray:
        return self._span("unnest(numbers)", rows)[0].reshape(len(rows), -1)

    def text(self, rows: range) -> list[np.ndarray]:
        return self._span("* EXCLUDE (numbers)", rows) if self._texts else []

    def has_empty_rows(self) -> bool:
        # The text alone comes first, as it is far less to read.
        query = "SELECT 1 FROM rows WHERE true"
        query += "".join(f" AND trim(text{i}, '{_BLANKS}') = ''" for i in range(self._texts))
        conditions = ("", "AND coalesce(isnan(list_min(numbers)), true)")
        return all(len(fetch(self._db, f"{query} {more} LIMIT 1")[0]) for more in conditions)
