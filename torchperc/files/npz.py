"""NumPy's .npz archives."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from torchperc.files.cells import listing
from torchperc.files.limits import require_memory
from torchperc.files.source import CHUNK_VALUES, SAMPLE_ROWS, Chunk, Hints, Source

_TEST = {"x_test": ("y_test",)}
_LABELS = ("y", "t", "target", "label", "labels")
_ROWS = {"x_train": ("y_train",), "arr_0": ("arr_1",)} | dict.fromkeys(
    ("x", "data", "features", "images"), _LABELS
)


class Npz(Source):
    """An array of rows, flattened if they are images, and their labels as a last column."""

    def __init__(self, file: Path, hints: Hints) -> None:
        with zipfile.ZipFile(file) as archive:
            require_memory(sum(member.file_size for member in archive.infolist()))
        with np.load(file, allow_pickle=False) as arrays:
            held = {name.casefold(): name for name in arrays.files}
            pairs = _TEST | _ROWS if hints.held_out else _ROWS | _TEST
            if not (rows := next((name for name in pairs if name in held), None)):
                raise ValueError(
                    f"is an archive of {listing(arrays.files)}.\nSave a spreadsheet as CSV; "
                    "in .npz, name the arrays x and y, or x_train and y_train."
                )
            used = [held[rows], *[held[name] for name in pairs[rows] if name in held][:1]]
            x, *labels = (np.asarray(arrays[name]) for name in used)
        if not labels and hints.labelled:
            raise ValueError(f"has no labels beside {used[0]}.\nName them {pairs[rows][0]}.")
        if x.dtype.kind not in "biuf" or not x.ndim or not x.size:
            raise ValueError(f"{used[0]} must hold rows of numbers, not {x.shape} {x.dtype}.")
        if labels and labels[0].shape not in ((len(x),), (len(x), 1)):
            raise ValueError(f"{used[1]} has shape {labels[0].shape}, for {len(x):,} rows.")
        self._x = x.reshape(len(x), -1)
        self._labels = labels[0].reshape(-1) if labels else None
        super().__init__(self._x.shape[1] + len(labels))
        self.rows = len(x)
        self.names[self._x.shape[1] :] = used[1:]
        self.has_test_rows = rows != "x_test" and {"x_test", "y_test"} <= held.keys()
        self.notes = [f"Read the arrays {listing(used)}."]

    def _text(self, column: int, rows: slice) -> np.ndarray:
        is_label = self._labels is not None and column == self._x.shape[1]
        cells = (
            self._labels[rows] if self._labels is not None and is_label else self._x[rows, column]
        )
        return cells.astype(str).astype(object)

    def sample(self, column: int) -> Sequence[str]:
        rows = max(min(SAMPLE_ROWS, 2**17 // self._x.shape[1]), 1)
        return list(self._text(column, slice(rows)))

    def chunks(self, numbers: list[int], text: list[int]) -> Iterator[Chunk]:
        if self._x.shape[1] in numbers:
            raise ValueError(f"its labels are {self.names[-1]!r}.\nLeave out --label or --weight.")
        step = max(CHUNK_VALUES // self._x.shape[1], 1)
        for start in range(0, len(self._x), step):
            rows = slice(start, start + step)
            values = self._x[rows].take(numbers, axis=1).astype(np.float64)
            cells = [self._text(column, rows) for column in text]
            yield self._checked(Chunk(start + np.arange(len(values)), values, cells), numbers)
