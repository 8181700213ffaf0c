"""Encoded rows in temporary files, to be read back by blocks in any order."""

import tempfile
import weakref
import zlib
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from torchperc.files.schema import Schema

# A chunk draws on many places in the file, so that it has every class of a sorted one.
BLOCK_BYTES, CHUNK_BYTES = 2**15, 2**24
_TYPES = {
    "t": np.int64,
    "values": np.float64,
    "weight": np.float64,
    "indices": np.int32,
    "lengths": np.int32,
}


class _Column:
    """An array on disk. Its file has no name, so it goes however the process ends."""

    def __init__(self, dtype: type) -> None:
        self._dtype, self._ends = np.dtype(dtype), array("q", [0])
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: np.ndarray, ends: np.ndarray) -> memoryview:
        """Write blocks that end at these positions among the values, and return their bytes."""
        content = rest = np.ascontiguousarray(values, self._dtype).reshape(-1).view(np.uint8).data
        while rest:
            rest = rest[self._file.write(rest) :]
        self._ends.extend((self._ends[-1] + ends * self._dtype.itemsize).tolist())
        return content

    def read(self, blocks: list[int]) -> np.ndarray:
        spans = [(self._ends[block], self._ends[block + 1] - self._ends[block]) for block in blocks]
        rest = (content := np.empty(sum(size for _, size in spans), np.uint8)).data
        for start, size in spans:
            self._file.seek(start)
            if self._file.readinto(rest[:size]) != size:
                raise OSError("a temporary file of rows was cut short")
            rest = rest[size:]
        return content.view(self._dtype)


class Spool:
    """Labelled rows on disk. All of them are added before any is read.

    Attributes:
        counts: The rows of each class.
        weighs: Whether each class has a row whose weight is above 0.
        checksum: Of all the rows, targets and weights, in order.
        held_out: Further rows of the same file, which are not to be trained on.
    """

    def __init__(self, schema: Schema, notes: list[str], *, has_test_rows: bool = False) -> None:
        self.schema, self.notes, self.has_test_rows = schema, notes, has_test_rows
        self.counts, self.checksum = np.zeros(len(schema.labels), np.int64), 0
        self.weighs = np.zeros(len(schema.labels), bool)
        self.held_out: Spool | None = None
        self._columns: dict[str, _Column] = {}
        self._sizes = array("q")

    @property
    def rows(self) -> int:
        """The number of rows, without those held out."""
        return int(self.counts.sum())

    def add(self, x: Any, t: np.ndarray, weight: np.ndarray | None) -> None:
        """Write encoded rows after those so far."""
        is_sparse = self.schema.features.sparse
        starts = x.indptr.astype(np.int64) if is_sparse else np.arange(len(t) + 1) * x.shape[1]
        # A row's scores take memory too, which matters with many classes.
        sizes = 8 * (starts + np.arange(len(t) + 1) * len(self.counts))
        ends = np.append(np.flatnonzero(np.diff(sizes[:-1] // BLOCK_BYTES)) + 1, len(t))
        parts = {"t": (t, ends), "values": (x.data if is_sparse else x, starts[ends])}
        if is_sparse:
            parts |= {"indices": (x.indices, starts[ends]), "lengths": (np.diff(starts), ends)}
        if weight is not None:
            parts["weight"] = weight, ends
        self._columns = self._columns or {name: _Column(_TYPES[name]) for name in parts}
        for name, part in parts.items():
            self.checksum = zlib.crc32(self._columns[name].append(*part), self.checksum)
        self._sizes.extend(np.diff(sizes[ends], prepend=0).tolist())
        self.counts += np.bincount(t, minlength=len(self.counts))
        self.weighs[t if weight is None else t[weight > 0]] = True

    def chunks(
        self, random: np.random.Generator | None = None, share: slice = slice(None)
    ) -> Iterator[tuple[Any, np.ndarray, np.ndarray | None]]:
        """Yield x, t and the weights from a share of the blocks, as stored or else at random."""
        blocks = np.arange(len(self._sizes))[share]
        if not len(blocks):
            return
        if random:
            random.shuffle(blocks)
        # Chunks are of one size: a short last one would end the epoch on a few blocks' classes.
        sizes = np.cumsum(np.asarray(self._sizes)[blocks])
        numbers = (sizes - 1) // (sizes[-1] / -(-sizes[-1] // CHUNK_BYTES))
        for group in np.split(blocks, np.flatnonzero(np.diff(numbers)) + 1):
            yield self._read(group.tolist())

    def _read(self, blocks: list[int]) -> tuple[Any, np.ndarray, np.ndarray | None]:
        parts = {name: column.read(blocks) for name, column in self._columns.items()}
        shape = len(parts["t"]), len(self.schema.features)
        if self.schema.features.sparse:
            from scipy import sparse

            starts = np.append(0, np.cumsum(parts["lengths"])).astype(np.int32)
            x = sparse.csr_array((parts["values"], parts["indices"], starts), shape)
        else:
            x = parts["values"].reshape(shape)
        return x, parts["t"], parts.get("weight")
