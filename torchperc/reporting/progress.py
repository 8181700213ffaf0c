"""A progress bar that appears only on long work in a terminal."""

import sys
import time
from collections.abc import Callable
from threading import current_thread, main_thread
from typing import TYPE_CHECKING

from torchperc.training.observer import Observer

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


class PatientBar:
    """A bar on stderr. Fits on other threads get none, as they would draw over each other."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._next_refresh = time.monotonic() + _PATIENCE_SECONDS
        self._bar: Progress | None = None

    def show(self, done: float, text: Callable[[], str]) -> None:
        if time.monotonic() < self._next_refresh:
            return
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        if self._bar is None:
            if not (sys.stderr and sys.stderr.isatty() and current_thread() is main_thread()):
                return
            self._bar = self._new_bar()
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, description=text(), refresh=True)

    def _new_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        # Short of the full width, so that an echoed ^C does not wrap and leave the bar behind.
        bar = Progress(
            BarColumn(14),
            TimeRemainingColumn(),
            "{task.description}",
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        bar.add_task("", total=self._total)
        return bar

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


class ProgressBar(PatientBar, Observer):
    """Follows the epochs of one fit."""

    def advanced(self, epochs: float, mistakes: int) -> None:
        self.show(
            epochs, lambda: f"epoch {int(epochs) + 1:,} of {self._total:,}, {mistakes:,} mistakes"
        )
