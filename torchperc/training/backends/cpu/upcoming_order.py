"""Draws the next epoch's order on a spare core, while the kernel runs this one."""

from concurrent.futures import Future
from functools import partial

import numpy as np

from torchperc.kernels.order import FIXED, whole_epoch
from torchperc.training.backends.cpu.threads import in_background, spare_threads
from torchperc.training.order import Order

_LEAST_ROWS = 2**18  # a shorter order stays in the cache, and handing it over gains nothing


class UpcomingOrder:
    """The draws are those that the kernel would make itself, so no result depends on it."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self.active = order.kind != FIXED and order.length >= _LEAST_ROWS and spare_threads() > 0
        self._drawing: dict[int, Future[np.ndarray]] = {}

    def take(self) -> np.ndarray | None:
        """Return the rows of the loader's next epoch, unless the kernel must draw them."""
        drawing = self._drawing.pop(self._order.next_epoch(), None)
        return drawing.result() if drawing and not drawing.cancel() else None

    def draw_following(self) -> None:
        """Start on the epoch after the loader's next."""
        order, epoch = self._order, self._order.next_epoch() + 1
        work = partial(whole_epoch, order.length, order.kind, order.seed, epoch)
        self._drawing = {epoch: in_background(work)}
