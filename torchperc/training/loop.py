"""The loop backend: the real DataLoader, with autograd or a rule's `step`."""

from collections.abc import Iterator
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from torchperc.training.allow_list import is_memoryless
from torchperc.training.backend import Backend, Progress
from torchperc.training.data import Batch, joined
from torchperc.training.fitness import evaluating, fitness, mistaken_rows
from torchperc.training.job import Job
from torchperc.training.keeping import Average
from torchperc.training.penalty import penalise, penalty_rows
from torchperc.training.torch_step import torch_step

_SCAN_ROWS = 256  # rows scored at once while looking for mistakes; a step wastes the rest


class LoopBackend(Backend):
    name = "loop"

    def __init__(self, job: Job, average: Average | None) -> None:
        super().__init__(job, average)
        self._watch_cycles = bool(job.order and job.order.fixed and is_memoryless(job))
        self._check_rows()

    def _check_rows(self) -> None:
        """Refuse bad rows that are in view, before any weight moves."""
        for examples in (self._job.training, self._job.validation):
            if examples and examples.rows:
                fitness(self._job, examples)

    def start(self, progress: Progress, anchor: list[Tensor] | None) -> None:
        self._progress = progress
        self._position = progress.position
        # Counted on the device, and read once an epoch.
        self._new_mistakes = torch.zeros((), dtype=torch.int64, device=self._job.device)
        self._anchor = self._state() if anchor is None else anchor
        self._steps: Iterator[None] | None = None
        if progress.position:
            self._begin_epoch()

    def _batches(self) -> Iterator[Batch]:
        job, loader = self._job, self._job.training.loader
        if isinstance(sampler := getattr(loader, "sampler", None), DistributedSampler):
            sampler.set_epoch(self._progress.epochs)  # or every epoch would have the same order
        return (job.prepared(batch, loader) for batch in loader)

    def _begin_epoch(self) -> None:
        batches, wanted = self._batches(), self._job.options.mistakes_per_step
        self._batch_size = getattr(self._job.training.loader, "batch_size", None)
        self._read = 0
        if self._position:
            batches = self._skip(batches, self._position)
        if wanted:
            self._steps = self._by_mistakes(batches, wanted)
        else:
            self._steps = self._counted(self._step_on_batch(batch) for batch in batches)

    def _skip(self, batches: Iterator[Batch], rows: int) -> Iterator[Batch]:
        """Read past the rows that a resumed epoch has done."""
        while self._read < rows:
            batch = next(batches)
            self._read += len(batch.t)
        left, self._read = self._read - rows, rows
        rest = [batch.span(len(batch.t) - left, len(batch.t))] if left else []
        return (batch for part in (rest, batches) for batch in part)

    def _clock(self, position: int) -> int:
        """Return the examples averaged before a position in this epoch."""
        return self._average.count + position - self._position if self._average else 0

    def _settle(self, position: int) -> None:
        if self._average:
            self._average.count = self._clock(position)
        self._position = position

    def _step_on_batch(self, batch: Batch) -> tuple[int, Tensor]:
        return len(batch.t), torch_step(self._job, batch, self._average, self._clock(self._read))

    def _counted(self, steps: Iterator[tuple[int, Tensor | int]]) -> Iterator[None]:
        """Follow steps, given as their rows and mistakes, with the penalties that fall due."""
        job, clock, size = self._job, self._clock(self._read), self._batch_size or 1
        period = penalty_rows(job, size) if job.options.penalised else 0
        for rows, mistakes in steps:
            clock = self._clock(self._read)
            self._new_mistakes += mistakes
            self._read += rows
            self._settle(self._read)
            if period and (not self._batch_size or self._read % period == 0):
                self._penalise(
                    period if self._batch_size else rows, self._batch_size or rows, clock
                )
            yield
        if period and self._batch_size and self._read % period:
            self._penalise(self._read % period, size, clock)

    def _penalise(self, rows: int, batch_size: int, clock: int) -> None:
        with self._average.following(clock) if self._average else nullcontext():
            penalise(self._job, rows, batch_size)

    def _by_mistakes(self, batches: Iterator[Batch], wanted: int) -> Iterator[None]:
        """Step on each `wanted` mistakes, and at the end of the epoch on those left over."""
        held: list[Batch] = []
        missing = wanted
        for batch in batches:
            start = 0
            while start < len(batch.t):
                window = batch.span(start, start + _SCAN_ROWS)
                with evaluating(self._job.model):
                    wrong = mistaken_rows(self._job, window, self._job.model(window.x))
                if len(rows := wrong.nonzero()[:missing, 0]):
                    held.append(window.take(rows))
                missing -= len(rows)
                used = len(window.t) if missing else int(rows[-1]) + 1
                start, self._read = start + used, self._read + used
                if not missing:
                    self._step_on(held)
                    held, missing = [], wanted
                if not held:
                    self._settle(self._read)
                yield
        if held:
            self._step_on(held)
            self._settle(self._read)

    def _step_on(self, held: list[Batch]) -> None:
        batch = joined(held)
        torch_step(self._job, batch, self._average, self._clock(self._read - 1))
        self._new_mistakes += len(batch.t)

    def advance(self, until: int, *, pause_when_clean: bool) -> bool:
        if self._steps is None:
            self._progress = self._progress._replace(epoch_mistakes=0)
            self._begin_epoch()
        assert self._steps
        for _ in self._steps:
            return False
        done = self.progress()
        self._job.require_rows(self._read, done.epochs + 1)
        repeated = done.repeated or (self._watch_cycles and self._repeats(done))
        self._progress = done._replace(epochs=done.epochs + 1, position=0, repeated=repeated)
        self._position, self._steps = 0, None
        return True

    def progress(self) -> Progress:
        before, new = self._progress, int(self._new_mistakes)
        self._new_mistakes.zero_()
        self._progress = before.after(self._position - before.position, new)
        return self._progress

    def _state(self) -> list[Tensor]:
        if not self._watch_cycles:
            return []
        states = (state.values() for state in self._job.optimizer.state.values())
        tensors = [*self._job.parameters, *(value for state in states for value in state)]
        return [tensor.detach().clone() for tensor in tensors if isinstance(tensor, Tensor)]

    def _repeats(self, done: Progress) -> bool:
        """Brent's method, as in the kernel."""
        state = self._state()
        same = len(state) == len(self._anchor) and all(map(torch.equal, state, self._anchor))
        if done.epochs & (done.epochs + 1) == 0:
            self._anchor = state
        return same and done.epoch_mistakes > 0

    def anchor(self) -> list[Tensor]:
        return self._anchor

    def reload(self, mistakes: int = 0) -> None:
        self._new_mistakes += mistakes
