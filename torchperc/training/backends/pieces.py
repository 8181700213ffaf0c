"""The backend for rows that are not in memory: it runs a compiled one on each piece in turn."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchperc.sampling import Loader
from torchperc.streams import Piece, StreamLoader, in_multiples
from torchperc.training.backends.base import Backend, Progress
from torchperc.training.backends.choice import choose_backend
from torchperc.training.backends.relay import RelayBackend
from torchperc.training.data import Batch, Examples, blocks
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.order import GivenOrder
from torchperc.training.penalty import penalty_rows
from torchperc.training.recorder import Recorder


def _backend_on(piece: Piece, job: Job, average: Average | None) -> Backend:
    """Return the backend whose one epoch is this piece."""
    loader, rows = job.training.loader, len(piece.indices)
    order = GivenOrder(piece.indices, getattr(loader, "batch_size", None) or rows)
    part = job.part(Examples(loader, job.ready(Batch(*piece.tensors))), order)
    return choose_backend(part, average, Recorder(part))


def backend_name_for_pieces(job: Job) -> str:
    """Return the name of the backend that the rows would get if they were in memory."""
    if not job.linear:
        part = job.part(Examples((), None), None)
        return choose_backend(part, None, Recorder(part)).name
    row = torch.zeros(1, job.parameters[0].shape[1], dtype=job.dtype), torch.zeros(1)
    return _backend_on(Piece.as_stored(row), job, None).name


def _pieces(job: Job) -> Iterator[Piece]:
    """Return the next epoch, cut only where a step and its penalty are complete."""
    loader = job.training.loader
    assert isinstance(loader, Loader | StreamLoader)
    unit = loader.batch_size or 1
    if loader.batch_size and job.options.penalised:
        unit = penalty_rows(job, unit)
    if isinstance(loader, StreamLoader):
        return in_multiples(loader.pieces(), unit)
    indices = loader.batch_sampler.next_pass()
    return in_multiples(map(Piece.as_stored, blocks(loader.dataset, indices)), unit)


class PiecewiseBackend(RelayBackend):
    """The model, the optimizer and the average carry the run from one piece to the next."""

    name = "fused"

    def start(self, progress: Progress, anchor: list[Tensor] | None) -> None:
        self._progress = progress
        self._pieces: Iterator[Piece] | None = None
        self._done_before = progress.position  # rows to read past, in a resumed epoch

    def advance(self, until: int, *, pause_when_clean: bool) -> bool:
        if self._pieces is None:
            self._pieces = _pieces(self._job)
            if not self._progress.position:
                self._progress = self._progress._replace(epoch_mistakes=0)
        for piece in self._pieces:
            rest = piece.cut(self._done_before)
            self._done_before -= len(piece.indices) - len(rest.indices)
            if len(rest.indices):
                self._learn(rest)
                return False
        self._job.require_rows(self._progress.position, self._progress.epochs + 1)
        self._progress = self._progress._replace(epochs=self._progress.epochs + 1, position=0)
        self._pieces = None
        return True

    def _learn(self, piece: Piece) -> None:
        backend = _backend_on(piece, self._job, self._average)
        backend.start(Progress(), None)
        self._run(backend, 1)
        self._progress = self._progress.after(len(piece.indices), backend.progress().mistakes)
