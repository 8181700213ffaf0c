"""Runs a job on either backend: when to stop, what to record, and what the outcome is."""

from collections.abc import Sequence

import torch

from torchperc.checks import require_choice
from torchperc.targets import mistaken
from torchperc.training.allow_list import is_memoryless, objection_to_fusing
from torchperc.training.backend import Backend, Progress
from torchperc.training.fitness import Fitness, fitness, linear_weights, weight_norm
from torchperc.training.fused import FusedBackend
from torchperc.training.history import History, Status, recorded_epochs
from torchperc.training.job import Job
from torchperc.training.loop import LoopBackend
from torchperc.training.observer import Observer
from torchperc.training.recorder import Recorder

BACKENDS = ("auto", "fused", "loop")


class Driver:
    """One run. Making it checks the data and moves no weight."""

    def __init__(self, job: Job, backend: str) -> None:
        require_choice(backend, "backend", BACKENDS)
        objection = "the loop was asked for" if backend == "loop" else objection_to_fusing(job)
        if objection and backend == "fused":
            raise ValueError(f'backend="fused" cannot run this: {objection}')
        self._job = job
        self._marks = recorded_epochs(job.epochs)
        self._recorder = Recorder()
        self._memoryless = not objection or is_memoryless(job)
        self.backend: Backend = (
            LoopBackend(job, self._recorder)
            if objection
            else FusedBackend(job, self._recorder, self._marks)
        )

    def run(self, observers: Sequence[Observer]) -> History:
        self._recorder.observers = observers
        for observer in observers:
            observer.started(self._job)
        try:
            progress, converged = self._train()
            self.backend.flush()
            self.backend.publish()
        except KeyboardInterrupt:
            self.backend.publish()
            self.backend.flush()
            raise
        status: Status = "converged" if converged else "cycling" if progress.repeated else "budget"
        return History(
            status,
            progress.epochs,
            progress.mistakes,
            progress.examples,
            self.backend.name,
            self._recorder.curves(),
        )

    def _train(self) -> tuple[Progress, bool]:
        job, backend = self._job, self.backend
        # Even a run that never stops looks at clean epochs, to take the same steps as one that may.
        checking = job.stop is not None or self._memoryless
        while True:
            progress = backend.advance(pause_when_clean=checking)
            measured = None
            if checking and progress.epoch_mistakes == 0:
                measured = self._ask_model()
                if not measured.perfect and self._rounding_hides_a_mistake():
                    progress, measured = backend.correct(), None
                elif measured.perfect and job.stop is None:
                    checking = False

            final = (
                progress.epochs == job.epochs
                or (job.stop is not None and measured is not None and measured.perfect)
                or (job.stop == "cycling" and progress.repeated)
            )
            marked = self._marks[self._marks.searchsorted(progress.epochs)] == progress.epochs
            if (final or marked) and (measured or not backend.defer_point(final=final)):
                measured = measured or self._ask_model()
                self._record(progress, measured)
            if final:
                return progress, measured is not None and measured.perfect

    def _ask_model(self) -> Fitness:
        self.backend.publish()
        return fitness(self._job, self._job.training)

    def _rounding_hides_a_mistake(self) -> bool:
        """Whether the clean epoch passed all the rows that `model(x)` gets wrong.

        Their scores then round to the other side in training, and no later epoch would differ.
        """
        job = self._job
        if not (self._memoryless and job.order and job.training.rows):
            return False
        x, t = job.training.rows
        with torch.no_grad():
            return job.order.just_visited(mistaken(job.model(x), t, job.margin))

    def _record(self, progress: Progress, measured: Fitness) -> None:
        job = self._job
        self.backend.flush()
        self._recorder.add(
            epoch=progress.epochs,
            examples=progress.examples,
            mistakes=progress.mistakes,
            epoch_mistakes=progress.epoch_mistakes,
            criterion=measured.criterion,
            error_rate=measured.error_rate,
            norm=weight_norm(job),
            validation_error_rate=job.validation and fitness(job, job.validation).error_rate,
            weights=linear_weights(job),
        )
