"""Runs a job on either backend: when to stop, what to record, and what the outcome is."""

import math
from collections.abc import Sequence

from torch.optim.lr_scheduler import ReduceLROnPlateau

from torchperc.sampling import Loader
from torchperc.streams import StreamLoader
from torchperc.training.allow_list import is_memoryless
from torchperc.training.backend import Progress
from torchperc.training.checkpoint import Checkpoint
from torchperc.training.data import Batch, Examples
from torchperc.training.fitness import (
    Fitness,
    evaluating,
    fitness,
    linear_weights,
    mistaken_rows,
    own_rows,
    totals,
    weight_norm,
)
from torchperc.training.history import History, Status
from torchperc.training.interrupt import Interrupt
from torchperc.training.job import Job
from torchperc.training.keeping import Keeper
from torchperc.training.observer import Observer
from torchperc.training.penalty import check_penalty
from torchperc.training.recorder import Recorder
from torchperc.training.resume import Resumer
from torchperc.training.routing import backend_for
from torchperc.training.summing import SummedStep
from torchperc.training.torch_step import torch_step


class Driver:
    """One run. Making it checks the data and moves no weight."""

    def __init__(self, job: Job) -> None:
        options = job.options
        check_penalty(job)
        self.job, self.keeper, self.recorder = job, Keeper(job), Recorder(job)
        self.backend = backend_for(job, self.keeper.average, self.recorder)
        self._memoryless = is_memoryless(job, known_fusable=self.backend.name == "fused")
        self._by_plateau = isinstance(options.scheduler, ReduceLROnPlateau)
        self._every_epoch = bool(options.scheduler or options.patience or options.keep == "pocket")
        # The backend puts only live weights aside, and validation is of those that would be kept.
        self._validates_average = bool(job.validation and options.averaging and options.curves)

        loader = job.training.loader
        self._stream = loader if isinstance(loader, StreamLoader) else None
        self._alone = job.team.size == 1

        self.converged = False
        self.best_validation, self.stale_epochs = math.inf, 0
        self._resumer: Resumer | None = None

    def run(self, observers: Sequence[Observer], checkpoint: Checkpoint | None) -> History:
        self.keeper.continue_earlier_run()
        if checkpoint:
            self._resumer = Resumer(self, checkpoint)
        else:
            self.backend.start(Progress(), None)
        self.recorder.start(observers)
        try:
            # One rank cannot save by itself, so it has nothing to wait for.
            with Interrupt(wait=checkpoint is not None and self._alone) as interrupt:
                status = self._train(interrupt)
            self.backend.flush()
            self.backend.publish()
        except KeyboardInterrupt:
            self.backend.publish()
            self.keeper.finish(converged=False)
            self.backend.flush()
            raise
        progress = self.backend.progress()
        return History(
            status=status,
            epochs=progress.epochs,
            mistakes=progress.mistakes,
            examples=progress.examples,
            backend=self.backend.name,
            kept=self.keeper.finish(converged=self.converged),
            curves=self.recorder.curves(),
        )

    def _train(self, interrupt: Interrupt) -> Status:
        job, backend, resumer = self.job, self.backend, self._resumer
        if resumer:
            resumer.save()  # finds a full disk or a bad path before any work
        status = self._status(progress := backend.progress())
        while not status:
            first = resumer is not None and not progress.epochs
            until = job.epochs
            if self._every_epoch or first:
                until = progress.epochs + 1
            elif self._validates_average:
                until = self.recorder.next_mark(progress.epochs + 1)
            if ended := backend.advance(until, pause_when_clean=self._looks_at_clean_epochs()):
                self._end_epoch(backend.progress())
                status = self._status(progress := backend.progress())
            self.recorder.advanced(backend.progress)
            pressed = interrupt.pressed
            if resumer and (self._alone or (ended and not pressed)):
                resumer.advanced(ended=ended, save=pressed or bool(status) or (first and ended))
            if pressed:
                raise KeyboardInterrupt
        return status

    def _looks_at_clean_epochs(self) -> bool:
        # Even a run that never stops must look, to take the same steps as one that may.
        return self.job.options.stop is not None or (self._memoryless and not self.converged)

    def _status(self, progress: Progress) -> Status | None:
        """Return the outcome, if the run is over."""
        options = self.job.options
        stalled = options.patience is not None and self.stale_epochs >= options.patience
        if progress.position or not (
            progress.epochs >= options.epochs
            or stalled
            or (options.stop is not None and self.converged and not progress.epoch_mistakes)
            or (options.stop == "cycling" and progress.repeated)
        ):
            return None
        if self.converged:
            return "converged"
        return "cycling" if progress.repeated else "stalled" if stalled else "budget"

    def _end_epoch(self, progress: Progress) -> None:
        job, backend, options = self.job, self.backend, self.job.options
        measured = None
        job.team.copy_from_first(job.model.buffers())
        if not progress.epoch_mistakes and self._looks_at_clean_epochs():
            measured = self._ask_model()
            if not measured.perfect and self._correct_rounding():
                progress, measured = backend.progress(), None
        if options.keep == "pocket" or (self._by_plateau and not job.validation):
            measured = measured or self._ask_model()
            if options.keep == "pocket":
                self.keeper.offer(measured.error_rate)
        if measured or progress.epoch_mistakes or not self._memoryless:
            self.converged = bool(measured and measured.perfect) and self._rows_are_fixed()

        validation = None
        if job.validation and (options.patience or self._by_plateau):
            validation = self._validate()
            self.stale_epochs = 0 if validation < self.best_validation else self.stale_epochs + 1
            self.best_validation = min(self.best_validation, validation)

        final = self._status(progress) is not None
        if final and not measured and not self._surely_misses_a_row():
            measured = self._ask_model()
            self.converged = measured.perfect and self._rows_are_fixed()
        if options.curves and (
            final or self.recorder.next_mark(progress.epochs) == progress.epochs
        ):
            self._record(progress, measured, validation)

        if options.scheduler:
            backend.publish()
            error_rate = measured.error_rate if validation is None and measured else validation
            options.scheduler.step(*[error_rate] * self._by_plateau)
            check_penalty(job)
            backend.reload()

    def _ask_model(self) -> Fitness:
        self.backend.publish()
        return fitness(self.job, self.job.training)

    def _rows_are_fixed(self) -> bool:
        """Whether every pass has the same rows. If not, to fit one pass proves nothing."""
        fresh = False
        with self.job.team.deferring():
            fresh = self._stream is not None and not self._stream.repeats()
        return not any(self.job.team.sum_numbers(fresh))

    def _surely_misses_a_row(self) -> bool:
        """Whether a few rows show that the weights do not fit, which spares a pass over all."""
        job, stream = self.job, self._stream
        missed: float = self.backend.surely_misses_a_row()
        if stream is not None and stream.sample:
            sample = Examples((), job.ready(Batch(*stream.sample)))
            *_, missed, _ = totals(job, sample)
        return any(job.team.sum_numbers(missed))

    def _validate(self) -> float:
        assert self.job.validation
        self.backend.publish()
        with self.keeper.showing_average(converged=self.converged):
            return fitness(self.job, self.job.validation).error_rate

    def _correct_rounding(self) -> bool:
        """Step on the rows that `model(x)` gets wrong, if the clean epoch passed them all.

        Their scores then round to the other side in training, and no later epoch would differ.
        """
        job, rows, average = self.job, self.job.training.rows, self.keeper.average
        if not self._memoryless:
            return False
        if not (self._alone and job.order and rows):
            return self._correct_rounding_by_parts()
        with evaluating(job.model):
            if not job.order.just_visited(mistaken_rows(job, rows, job.model(rows.x))):
                return False
        self.backend.reload(int(torch_step(job, rows, average, average.count if average else 0)))
        return True

    def _correct_rounding_by_parts(self) -> bool:
        job, stream, average = self.job, self._stream, self.keeper.average
        whole = job.order and job.order.whole and isinstance(job.training.loader, Loader)
        if stream is not None and self._alone:
            whole = stream.order != "iid" and stream.repeats()
        if whole:
            rows, clock = own_rows(job, job.training), average.count if average else 0
            self.backend.reload(SummedStep(job, average).take(rows, clock)[1])
        return bool(whole)

    def _record(
        self, progress: Progress, measured: Fitness | None, validation: float | None
    ) -> None:
        if not measured and not self._validates_average and self.backend.defer_point():
            return
        measured = measured or self._ask_model()
        if validation is None and self.job.validation:
            validation = self._validate()
        self.backend.flush()
        self.recorder.add(
            epoch=progress.epochs,
            examples=progress.examples,
            mistakes=progress.mistakes,
            epoch_mistakes=progress.epoch_mistakes,
            criterion=measured.criterion,
            error_rate=measured.error_rate,
            norm=weight_norm(self.job),
            validation_error_rate=validation,
            weights=linear_weights(self.job),
        )
