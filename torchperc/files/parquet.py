"""Parquet files with flat columns."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from torchperc.files.database import DatabaseSource, literal, parsed_number
from torchperc.files.parsed import Parsed, Query, fetch
from torchperc.files.source import SAMPLE_ROWS


class Parquet(DatabaseSource):
    """A column of any type may hold numbers: text is parsed as in a delimited file."""

    def __init__(self, db: duckdb.DuckDBPyConnection, file: Path) -> None:
        relation = f"read_parquet({literal(file)}, hive_partitioning=false)"
        names, self._types, *_ = zip(
            *db.execute(f"DESCRIBE FROM {relation}").fetchall(), strict=True
        )
        super().__init__(db, len(names), [name.strip() for name in names])
        self._relation = f"{relation} AS file({', '.join(f'c{c}' for c in range(len(names)))})"
        first_rows = f"(FROM {self._relation} LIMIT {SAMPLE_ROWS})"
        self._sample = fetch(db, f"SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM {first_rows}")

    def sample(self, column: int) -> Sequence[str]:
        return list(self._sample[column])

    def _load(self, numbers: list[int], text: list[int]) -> Parsed:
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
        length = " + ".join(["0", *(f"coalesce(strlen(c{c}::VARCHAR), 0)" for c in text)])
        sizes = f"SELECT count(*), coalesce(sum({length}), 0) FROM {self._relation}"
        ((rows, text_bytes),) = self._db.execute(sizes).fetchall()
        return self._parse(Query(self._relation, cells, text), rows, text_bytes)
