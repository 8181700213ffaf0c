"""Ctrl-C, taken at a point of the driver's choosing."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupt:
    """While entered, notes Ctrl-C in `pressed`.

    It raises at once too, unless told to wait and this is the first press. The note matters even
    then, since numba's compiler can swallow the exception.
    """

    def __init__(self, *, wait: bool) -> None:
        self.pressed = False
        self._wait = wait
        self._installed = False

    def __enter__(self) -> Self:
        own_handler = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        if threading.current_thread() is threading.main_thread() and not own_handler:
            signal.signal(signal.SIGINT, self._handle)
            self._installed = True
        return self

    def _handle(self, number: int, frame: FrameType | None) -> None:
        again, self.pressed = self.pressed, True
        if again or not self._wait:
            raise KeyboardInterrupt

    def __exit__(self, *error: Any) -> None:
        if self._installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
