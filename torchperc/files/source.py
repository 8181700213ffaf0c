"""What every format offers: named columns, and rows in chunks."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SAMPLE_ROWS = 1000
CHUNK_VALUES = 2**19


@dataclass(frozen=True)
class Dialect:
    """How a text file is written. None means that the file shows it.

    Attributes:
        separator: The character between values.
        header: Whether the first row names the columns.
        quotes: Whether a double quote encloses a value, or is plain text.
        skip: The lines to pass over at the top.
        decimal_comma: Whether numbers are written as 1,5. By default, as in the training file.
        encoding: Any that Python knows.
    """

    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    skip: int = 0
    decimal_comma: bool | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.separator == r"\t":
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"the separator must be one character, not {self.separator!r}")
        if self.skip < 0:
            raise ValueError(f"skip must be 0 or more, not {self.skip}")

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


@dataclass(frozen=True)
class Hints:
    """What the caller knows of the file. Names and values are spelled by `value_key`.

    Attributes:
        names: Column names, which mark a first row as a header.
        values: Labels and categories, which mark it as data.
        held_out: Whether to take the test rows, from a file that holds both kinds.
        labelled: Whether the rows must have labels.
        headerless: Whether the training file had no header.
        one_text: Whether the only input is one column of text, which may hold any separator.
        decimal_comma: Whether the training file had decimal commas.
    """

    names: Collection[str] = ()
    values: Collection[str] = ()
    held_out: bool = False
    labelled: bool = True
    headerless: bool = False
    one_text: bool = False
    decimal_comma: bool = False


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the columns that were asked for.

    Attributes:
        rows: Their positions among the file's rows of data.
        numbers: (rows, columns) float64, with NaN for a gap.
        text: An object array of strings for each column.
        entries: The CSR matrix of a libsvm file.
        weight: A factor for each row, if a column gives one.
    """

    rows: np.ndarray
    numbers: np.ndarray
    text: list[np.ndarray] = field(default_factory=list)
    entries: Any = None
    weight: np.ndarray | None = None

    def where(self, mask: np.ndarray) -> "Chunk":
        """Return the rows for which the mask is true."""
        if mask.all():
            return self
        entries, weight = (
            None if one is None else one[mask] for one in (self.entries, self.weight)
        )
        text = [cells[mask] for cells in self.text]
        return Chunk(self.rows[mask], self.numbers[mask], text, entries, weight)


class Source(ABC):
    """An open data file.

    Attributes:
        header: The names of the columns as written, or None.
        names: Those names, with "column 3" and so on where there is none.
        notes: What was passed over or assumed, as sentences for a summary.
        rows: How many there are, known from the first chunk on if there are columns of numbers.
        room: The bytes that the parsed file may take in memory. A larger one waits on disk.
    """

    rows = 0
    room = 0
    header_guessed = False
    decimal_comma = False
    columns_are_fixed = False  # by a training file
    weight_column: int | None = None
    has_entries = False
    has_test_rows = False

    def __init__(self, width: int, header: list[str] | None = None) -> None:
        self.header = header
        self.names = [name or f"column {c + 1}" for c, name in enumerate(header or [""] * width)]
        self.notes: list[str] = []

    @abstractmethod
    def sample(self, column: int) -> Sequence[str]:
        """Return a column's first cells."""

    @abstractmethod
    def chunks(self, numbers: list[int], text: list[int]) -> Iterator[Chunk]:
        """Make one pass over these columns. A word among the numbers is a ValueError."""

    def close(self) -> None:  # noqa: B027
        """Free the parsed rows. The names and the notes stay."""

    def row_name(self, row: int) -> str:
        """Say where a row is, for a message."""
        return f"row {row + 1}"

    def place(self, row: int, column: int) -> str:
        """Say where a cell is, for a message."""
        name = f" ({self.names[column]!r})" if self.header else ""
        return f"{self.row_name(row)}, column {column + 1}{name}"

    def cell(self, row: int, column: int) -> str:
        """Return a cell as it is written."""
        chunk = next(chunk for chunk in self.chunks([], [column]) if chunk.rows[-1] >= row)
        return str(chunk.text[0][row - chunk.rows[0]])

    def _checked(self, chunk: Chunk, numbers: list[int]) -> Chunk:
        """Refuse an infinity, which also stands for a cell that is not a number."""
        if not (bad := np.isinf(chunk.numbers)).any():
            return chunk
        index, position = divmod(int(bad.argmax()), len(numbers))
        row, column = int(chunk.rows[index]), numbers[position]
        cell = self.cell(row, column).strip(" \t")
        fix = f"Write a plain number, or pass --categorical {column + 1} or --ignore {column + 1}."
        if self.columns_are_fixed or column == self.weight_column:
            fix = "Write a plain number."
        if self.decimal_comma and "." in cell:
            fix = "Remove any thousands separators; for decimal points pass --decimal-point."
        elif "," in cell:
            fix = "For decimal commas pass --decimal-comma; remove any thousands separators."
        if not row and not self.header:
            fix += " If this line is a header, pass --header."
        raise ValueError(f"{self.place(row, column)}: {cell[:40]!r} is not a finite number.\n{fix}")
