"""Sources that DuckDB parses, on all cores."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np

from torchperc.files.cells import NUMBER_GAPS
from torchperc.files.limits import MAX_COLUMNS, memory, require_at_most
from torchperc.files.parsed import Arrays, Parsed, Query, Table
from torchperc.files.source import Chunk, Source
from torchperc.files.threads import map_ahead

_MEMORY_MB = 512
_STRING_BYTES = 64  # of a Python string, besides its text
_MOST_ARRAYS = 1000  # past this, a chunk has too few rows to gather it column by column
_MOST_CONVERTED = 64  # planning a conversion for each column takes quadratic time


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    """Open a database that neither installs nor loads an extension, so it fetches nothing."""
    db = duckdb.connect(
        config={
            "temp_directory": str(folder / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
    )
    db.execute("SET enable_progress_bar = false")
    return db


def literal(text: object) -> str:
    """Quote text for SQL. Binding it as a parameter would import pandas."""
    return "'" + str(text).replace("'", "''") + "'"


def parsed_number(cell: str, *, suspect: bool = True) -> str:
    """Return SQL for the number in a cell of text: NaN for a gap, and infinity for a word.

    DuckDB reads 2024_01 and +-1 as numbers, so they are looked for in a `suspect` file.
    """
    gaps = ", ".join(map(literal, sorted(NUMBER_GAPS)))
    gap = f"{cell} IS NULL OR lower(trim({cell}, ' \t')) IN ({gaps})"
    number = f"coalesce(try_cast({cell} AS DOUBLE), if({gap}, 'nan', 'inf')::DOUBLE)"
    misread = f"contains({cell}, '_') OR contains({cell}, '+-')"
    return f"if({misread}, 'inf'::DOUBLE, {number})" if suspect else number


class DatabaseSource(Source):
    """In SQL the columns are c0, c1 and so on: their names are the user's text."""

    def __init__(self, db: duckdb.DuckDBPyConnection, width: int, header: list[str] | None) -> None:
        require_at_most(width, MAX_COLUMNS, "columns")
        super().__init__(width, header)
        self._db = db
        self._loaded: Parsed | None = None
        self._columns: tuple[list[int], list[int]] = [], []
        # Each thread keeps buffers for every column.
        (threads,) = db.execute("SELECT current_setting('threads')").fetchall()[0]
        each, most = 64 + width // 4, memory() // 3 >> 20
        threads = max(min(threads, most // (2 * each)), 1)
        megabytes = max(min(_MEMORY_MB + threads * each, most), 2 * each)
        db.execute(f"SET threads = {threads}; SET memory_limit = '{megabytes}MB'")

    @abstractmethod
    def _load(self, numbers: list[int], text: list[int]) -> Parsed:
        """Parse these columns with `_parse`."""

    def _parse(self, query: Query, most_rows: int, text_bytes: int) -> Parsed:
        """Run a query into arrays, which is twice as fast, if its result is sure to fit."""
        size = most_rows * (8 * len(query.numbers) + _STRING_BYTES * len(query.text))
        size += text_bytes if query.text else 0
        widest = _MOST_CONVERTED if query.conversion else _MOST_ARRAYS
        fits = size <= self.room and len(query.numbers) <= widest
        return (Arrays if fits else Table)(self._db, query)

    def chunks(self, numbers: list[int], text: list[int]) -> Iterator[Chunk]:
        if not self._loaded or self._columns != (numbers, text):
            self._loaded = None  # frees the earlier columns first
            self._loaded, self._columns = self._load(numbers, text), (numbers, text)
        parsed, self.rows = self._loaded, self._loaded.rows

        def chunk(rows: range) -> Chunk:
            return Chunk(np.arange(rows.start, rows.stop), parsed.numbers(rows), parsed.text(rows))

        for fetched in map_ahead(chunk, parsed.spans(parsed.rows)):
            yield self._checked(fetched, numbers)

    def close(self) -> None:
        self._loaded = None
