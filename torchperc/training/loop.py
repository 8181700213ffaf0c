"""The loop backend: the real DataLoader, with autograd or a rule's `step`."""

from collections.abc import Iterator
from contextlib import suppress

import torch
from torch import Tensor

from torchperc.model import finite_scores
from torchperc.targets import mistaken
from torchperc.training.allow_list import is_memoryless
from torchperc.training.backend import Backend, Progress, torch_step
from torchperc.training.data import Batch
from torchperc.training.fitness import evaluating, fitness
from torchperc.training.job import Job
from torchperc.training.recorder import Recorder

_SCAN_ROWS = 256  # rows scored at once while looking for mistakes; a step wastes the rest


class LoopBackend(Backend):
    name = "loop"

    def __init__(self, job: Job, recorder: Recorder) -> None:
        self._job, self._recorder = job, recorder
        self._progress = Progress()
        self._examples = 0
        self._batches = None
        with suppress(TypeError):  # a stream has no length
            self._batches = len(job.training.loader)  # type: ignore[arg-type]
        self._watch_cycles = bool(job.order and job.order.fixed and is_memoryless(job))
        self._anchor: list[Tensor] = []

        # Bad rows that are in view are refused before any weight moves.
        for examples in (job.training, job.validation):
            if examples and examples.rows:
                fitness(job, examples)

    def advance(self, *, pause_when_clean: bool) -> Progress:
        job, before = self._job, self._progress
        count = torch.zeros((), dtype=torch.int64, device=job.device)
        if job.mistakes_per_step is None:
            for x, t in self._epoch():
                count += torch_step(job, x, t)
        else:
            for x, t in self._misclassified(job.mistakes_per_step):
                torch_step(job, x, t)
                count += len(x)
        if self._examples == before.examples:
            raise ValueError(f"the loader gave no rows in epoch {before.epochs + 1}")
        epochs, mistakes = before.epochs + 1, int(count)
        repeated = before.repeated or (self._watch_cycles and self._repeats(epochs, mistakes))
        self._progress = Progress(
            epochs, self._examples, before.mistakes + mistakes, mistakes, repeated
        )
        return self._progress

    def _epoch(self) -> Iterator[Batch]:
        epochs, mistakes = self._progress.epochs, self._progress.mistakes
        if self._watch_cycles and not epochs:
            self._anchor = self._state()
        for index, batch in enumerate(self._job.training.loader):
            x, t = self._job.prepared(batch)
            self._examples += len(x)
            yield x, t
            self._recorder.advanced(
                epochs + (index / self._batches if self._batches else 0), mistakes
            )

    def _misclassified(self, wanted: int) -> Iterator[Batch]:
        """Yield batches of `wanted` mistakes, and at the end of the epoch those left over."""
        job = self._job
        held: list[Batch] = []
        missing = wanted
        for x, t in self._epoch():
            start = 0
            while start < len(x):
                window = slice(start, start + _SCAN_ROWS)
                with evaluating(job.model):
                    scores = finite_scores(x[window], job.model(x[window]))
                wrong = start + mistaken(scores, t[window], job.margin).nonzero()[:missing, 0]
                if len(wrong):
                    held.append((x[wrong], t[wrong]))
                missing -= len(wrong)
                start = window.stop if missing else int(wrong[-1]) + 1
                if not missing:
                    yield _joined(held)
                    held, missing = [], wanted
        if held:
            yield _joined(held)

    def _state(self) -> list[Tensor]:
        states = (state.values() for state in self._job.optimizer.state.values())
        tensors = [*self._job.parameters, *(value for state in states for value in state)]
        return [tensor.detach().clone() for tensor in tensors if isinstance(tensor, Tensor)]

    def _repeats(self, epochs: int, mistakes: int) -> bool:
        """Brent's method, as in the kernel."""
        state = self._state()
        same = len(state) == len(self._anchor) and all(map(torch.equal, state, self._anchor))
        if epochs & (epochs - 1) == 0:
            self._anchor = state
        return same and mistakes > 0

    def correct(self) -> Progress:
        assert self._job.training.rows
        mistakes = int(torch_step(self._job, *self._job.training.rows))
        total = self._progress.mistakes + mistakes
        self._progress = self._progress._replace(mistakes=total, epoch_mistakes=mistakes)
        return self._progress

    def defer_point(self, *, final: bool) -> bool:
        return False

    def publish(self) -> None:
        """The model is always up to date."""

    def flush(self) -> None:
        """No point is ever deferred."""


def _joined(batches: list[Batch]) -> Batch:
    rows, targets = zip(*batches, strict=True)
    return torch.cat(rows), torch.cat(targets)
