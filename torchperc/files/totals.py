"""Rows of totals, which would pass for data."""

import re

import numpy as np

from torchperc.files.cells import holds_numbers
from torchperc.files.parsed import Parsed
from torchperc.files.roles import id_columns
from torchperc.files.source import SAMPLE_ROWS, Source

_TOTAL = re.compile(r"(?i)\s*(grand |sub)?(totals?|sum|mean|average)[\W\d]*")
_LAST_ROWS = 3  # a row of sums may have notes below it


def refuse_named_totals(source: Source, last_row: list[str], rows: int) -> None:
    """Refuse a row called Total or the like: the last one, or an early one by its id."""
    width = len(source.names)
    for column, cell in enumerate(last_row[:width]):
        if _TOTAL.fullmatch(cell := cell.strip('"')) and width > 1:
            others = source.sample(column)[: rows - 1]
            sums = any(holds_numbers(source.sample(c)) for c in range(width))
            if others and sums and cell not in others:
                raise ValueError(f"{source.row_name(rows - 1)} is a {cell!r} row.\nRemove it.")
    for column in id_columns(source):  # nothing else reads these cells
        for row, cell in enumerate(cells := source.sample(column)):
            if _TOTAL.fullmatch(cell) and holds_numbers(cells):
                raise ValueError(f"{source.row_name(row)} is a {cell!r} row.\nRemove it.")


def refuse_sums(source: Source, parsed: Parsed) -> None:
    """Refuse a late row that holds the sums of those above it, whatever it is called."""
    if parsed.rows < 10 or not parsed.width:
        return

    def finite(rows: range) -> np.ndarray:
        return np.nan_to_num(parsed.numbers(rows), posinf=0, neginf=0)

    tail = finite(range(first := max(parsed.rows - SAMPLE_ROWS, 0), parsed.rows))
    for index in range(len(tail) - _LAST_ROWS, len(tail)):
        # Only a row that stands out is worth a pass over the others.
        if 2 * (abs(tail[index]) > abs(tail[:index]).max(0)).sum() <= parsed.width:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            sums = sum(finite(rows).sum(0) for rows in parsed.spans(first + index))
        if np.allclose(tail[index], sums, rtol=1e-4, atol=0) and (
            parsed.width > 1 or parsed.rows > 40
        ):
            raise ValueError(
                f"{source.row_name(first + index)} holds the columns' totals.\nRemove it."
            )
