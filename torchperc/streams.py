"""A DataLoader over a stream of (x, t) chunks, which holds one chunk at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from torchperc.arrays import stack_rows, take_rows
from torchperc.checks import require_count
from torchperc.hashing import row_hashes
from torchperc.kernels.order import IID, SHUFFLE, draw
from torchperc.rows import checked_tensors

_SAMPLE_ROWS = 1024
_CHUNK_SEED_STEP = 0x9E3779B97F4A7C15


class Piece(NamedTuple):
    """Rows as (x, t) or (x, t, weight), and which of them to visit, in turn."""

    tensors: tuple[Tensor, ...]
    indices: np.ndarray

    @classmethod
    def as_stored(cls, tensors: tuple[Tensor, ...]) -> "Piece":
        return cls(tensors, np.arange(len(tensors[1]), dtype=np.int32))

    def cut(self, start: int, stop: int | None = None) -> "Piece":
        return Piece(self.tensors, self.indices[start:stop])

    def gathered(self) -> tuple[Tensor, ...]:
        """Return a copy of the visited rows."""
        rows = torch.from_numpy(self.indices).to(self.tensors[1].device)
        return tuple(take_rows(tensor, rows) for tensor in self.tensors)


def _stacked(parts: list[tuple[Tensor, ...]]) -> Piece:
    return Piece.as_stored(tuple(stack_rows(tensors) for tensors in zip(*parts, strict=True)))


def in_multiples(pieces: Iterable[Piece], unit: int) -> Iterator[Piece]:
    """Cut pieces anew, so that all but the last hold a multiple of `unit` rows.

    Only the rows of a unit that spans two pieces are copied.
    """
    held: list[tuple[Tensor, ...]] = []
    missing = 0
    for piece in pieces:
        if missing:
            held.append(piece.cut(0, missing).gathered())
            piece, missing = piece.cut(missing), missing - len(held[-1][1])
            if not missing:
                yield _stacked(held)
        rows = len(piece.indices)
        if rows >= unit:
            yield piece.cut(0, rows - rows % unit)
        if rows % unit:
            held, missing = [piece.cut(rows - rows % unit).gathered()], -rows % unit
    if missing:
        yield _stacked(held)


class StreamLoader(DataLoader):
    """The DataLoader that `loader` returns for a stream. Batches run on across chunks.

    Attributes:
        batch_size: None if each chunk is one batch, or if all of them together are.
        one_batch: Whether all the chunks together are one batch.
        epoch: The epoch of the next pass, from 0.
        sample: A few rows from the end of the latest epoch.
    """

    def __init__(
        self, source: Any, batch_size: int | Literal["N"] | None, order: str, seed: int
    ) -> None:
        stock = source if isinstance(source, DataLoader) else None
        super().__init__(
            source if stock is None else stock.dataset,
            batch_size=None,
            generator=None if stock is None else stock.generator,
        )
        self.one_batch = batch_size == "N"
        vars(self)["batch_size"] = None if self.one_batch else batch_size
        self._source, self.order, self.seed, self.epoch = source, order, seed, 0
        self.sample: tuple[Tensor, ...] | None = None
        self._repeats: bool | None = None

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of `epoch`."""
        self.epoch = require_count(epoch, "epoch", least=0)

    def chunks(self, epoch: int | None = None) -> Iterator[tuple[Tensor, ...]]:
        """Yield an epoch's checked chunks, by default the latest's, without moving the loader."""
        if hasattr(self._source, "set_epoch"):
            epoch = max(self.epoch - 1, 0) if epoch is None else epoch
            self._source.set_epoch(0 if self.order == "once" else epoch)
        widths: set[torch.Size] = set()
        for number, chunk in enumerate(self._source):
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
                raise ValueError("a stream must yield chunks (x, t) of rows and their targets")
            try:
                tensors = checked_tensors(*chunk)
            except ValueError as error:
                raise ValueError(f"in chunk {number} of the stream, {error}") from None
            widths.add(tensors[0].shape[1:])
            if len(widths) > 1 and self.batch_size:
                raise ValueError(f"chunk {number} of the stream has rows of another shape")
            if len(tensors[1]):
                yield tensors

    def pieces(self) -> Iterator[Piece]:
        """Yield the next epoch's chunks, each with the order of its rows."""
        epoch, piece = self.epoch, None
        self.epoch += 1
        for number, tensors in enumerate(self.chunks(epoch)):
            piece = Piece.as_stored(tensors)
            if self.order != "ordered":
                kind = IID if self.order == "iid" else SHUFFLE
                seed = (self.seed + number * _CHUNK_SEED_STEP) % 2**63
                draw(piece.indices, kind, seed, epoch * (self.order != "once"), 0, len(tensors[1]))
            yield piece
        self.sample = piece and piece.cut(0, _SAMPLE_ROWS).gathered()

    def repeats(self) -> bool:
        """Whether two passes give the same rows, in any order. The first call makes them."""
        if self._repeats is None:
            self._repeats = self._digest(self.epoch) == self._digest(self.epoch + 1)
        return self._repeats

    def _digest(self, epoch: int) -> int:
        hashes = (row_hashes(x) ^ row_hashes(t) for x, t, *_ in self.chunks(epoch))
        return sum(int(chunk.sum()) + len(chunk) for chunk in hashes) % 2**64

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:  # type: ignore[override]
        if self.one_batch:
            raise ValueError('a stream is too large to be one batch; only fit takes batch_size="N"')
        for piece in in_multiples(self.pieces(), self.batch_size or 1):
            size = self.batch_size or len(piece.indices)
            for start in range(0, len(piece.indices), size):
                yield piece.cut(start, start + size).gathered()

    def __len__(self) -> int:
        raise TypeError("a stream's number of batches is not known")
