"""Sources that DuckDB parses, on all cores, into a table that spills to disk when it is large."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np

from torchperc.files.cells import NUMBER_GAPS
from torchperc.files.limits import MAX_COLUMNS, memory, require_at_most
from torchperc.files.source import CHUNK_VALUES, SAMPLE_ROWS, Chunk, Source

_MEMORY_MB = 512
_CHUNKS_AHEAD = 4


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
        self._loaded: tuple[list[int], list[int]] | None = None
        # Each thread keeps buffers for every column.
        (threads,) = db.execute("SELECT current_setting('threads')").fetchall()[0]
        each, most = 64 + width // 4, memory() // 3 >> 20
        threads = max(min(threads, most // (2 * each)), 1)
        megabytes = max(min(_MEMORY_MB + threads * each, most), 2 * each)
        db.execute(f"SET threads = {threads}; SET memory_limit = '{megabytes}MB'")

    @abstractmethod
    def _load(self, numbers: list[int], text: list[int]) -> int:
        """Call `_create`, and return the number of rows."""

    def _create(self, relation: str, numbers: str, text: list[int]) -> int:
        # One list a row comes out row by row, and keeps the query short for a wide file.
        parts = [f"{numbers} AS numbers"]
        parts += [f"coalesce(c{c}::VARCHAR, '') AS text{i}" for i, c in enumerate(text)]
        query = f"CREATE OR REPLACE TABLE rows AS SELECT {', '.join(parts)} FROM {relation}"
        return int(self._db.execute(query).fetchall()[0][0])

    def chunks(self, numbers: list[int], text: list[int]) -> Iterator[Chunk]:
        if self._loaded != (numbers, text):
            self.rows, self._loaded = self._load(numbers, text), (numbers, text)
        step = CHUNK_VALUES // (len(numbers) + 8 * len(text) + 1)

        def chunk(start: int) -> Chunk:
            rows = np.arange(start, min(start + step, self.rows))
            span = f"FROM rows WHERE rowid BETWEEN {start} AND {rows[-1]}"
            (values,) = self._fetch(f"SELECT unnest(numbers) {span}")
            cells = self._fetch(f"SELECT * EXCLUDE (numbers) {span}") if text else []
            return Chunk(rows, values.reshape(len(rows), -1), cells)

        starts = range(0, self.rows, step)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _CHUNKS_AHEAD)) as pool:
            for first in range(0, len(starts), _CHUNKS_AHEAD):
                for fetched in pool.map(chunk, starts[first : first + _CHUNKS_AHEAD]):
                    yield self._checked(fetched, numbers)

    def _fetch(self, query: str) -> list[np.ndarray]:
        with self._db.cursor() as cursor:
            return [
                np.ma.filled(part, np.nan) for part in cursor.execute(query).fetchnumpy().values()
            ]


class Parquet(DatabaseSource):
    def __init__(self, db: duckdb.DuckDBPyConnection, file: Path) -> None:
        relation = f"read_parquet({literal(file)}, hive_partitioning=false)"
        names, self._types, *_ = zip(
            *db.execute(f"DESCRIBE FROM {relation}").fetchall(), strict=True
        )
        super().__init__(db, len(names), [name.strip() for name in names])
        self._relation = f"{relation} AS file({', '.join(f'c{c}' for c in range(len(names)))})"
        first_rows = f"(FROM {self._relation} LIMIT {SAMPLE_ROWS})"
        self._sample = self._fetch(f"SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM {first_rows}")

    def sample(self, column: int) -> Sequence[str]:
        return list(self._sample[column])

    def _load(self, numbers: list[int], text: list[int]) -> int:
        for column in text:
            if self._types[column].endswith(("]", ")")) and "DECIMAL" not in self._types[column]:
                raise ValueError(
                    f"column {self.names[column]!r} holds lists or records.\n"
                    f"Give each value a column, or pass --ignore {column + 1}."
                )
        cells = [
            parsed_number(f"c{c}")
            if self._types[c] == "VARCHAR"
            else f"if(c{c} IS NULL, 'nan'::DOUBLE, coalesce(try_cast(c{c} AS DOUBLE), 'inf'))"
            for c in numbers
        ]
        return self._create(self._relation, f"[{', '.join(cells)}]::DOUBLE[]", text)
