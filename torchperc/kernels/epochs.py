"""The training kernel: many epochs in one call."""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, kernel, subroutine
from torchperc.kernels.link import relink
from torchperc.kernels.order import draw
from torchperc.kernels.state import ADDITIVE, ANCHOR, EXPONENT, WEIGHT
from torchperc.kernels.step import learn_rows, take_step
from torchperc.kernels.vector import lanes


@inlined
def _watch_for_cycle(state: np.ndarray, run: Any) -> None:
    """Brent's method: compare with the state after the last epoch that was a power of two."""
    now, anchor = state[WEIGHT if run.link == ADDITIVE else EXPONENT], state[ANCHOR]
    same = run.epoch_mistakes > 0
    for j in range(len(now)):
        if not same:
            break
        same = now[j] == anchor[j]
    run.repeated = same
    if run.epochs & (run.epochs - 1) == 0:
        for j in range(len(now)):
            anchor[j] = now[j]


@subroutine
def _snapshot(state: np.ndarray, run: Any, panels: np.ndarray, counts: np.ndarray) -> None:
    panel, lane = divmod(run.snapshots, lanes(state))
    features = panels.shape[1] - 1
    for j in range(features):
        panels[panel, j, lane] = state[WEIGHT, j]
    panels[panel, features, lane] = state[WEIGHT, state.shape[1] - lanes(state)]
    counts[0, run.snapshots] = run.epochs
    counts[1, run.snapshots] = run.mistakes
    counts[2, run.snapshots] = run.epoch_mistakes
    run.snapshots += 1


@kernel
def snapshot(state: np.ndarray, runs: np.ndarray, panels: np.ndarray, counts: np.ndarray) -> None:
    """Store the weights in the next lane of `panels`, and the progress in `counts`."""
    _snapshot(state, runs[0], panels, counts)


@kernel
def train(
    x: np.ndarray,
    signs: np.ndarray,
    order: np.ndarray,
    state: np.ndarray,
    runs: np.ndarray,
    powers: np.ndarray,
    marks: np.ndarray,
    panels: np.ndarray,
    counts: np.ndarray,
    last_epoch: int,
    row_budget: int,
    pause_when_clean: bool,
) -> None:
    """Continue a run, taking a snapshot after each epoch in `marks` that it runs past.

    It returns after `row_budget` rows, after `last_epoch`, at the first repeated state, with
    one place left for a snapshot, and if asked after an epoch without mistakes.
    """
    run = runs[0]
    rows = len(order)
    if run.link != ADDITIVE:
        relink(state, run.link, run.alpha, powers)
    while marks[run.next_mark] <= run.epochs:
        run.next_mark += 1
    while True:
        if run.position == 0:
            run.epoch_mistakes = 0
        stop = min(run.position + row_budget, rows)
        row_budget -= stop - run.position
        draw(order, run.order_kind, run.seed, run.first_epoch + run.epochs, run.position, stop)

        batch_size = rows if run.mistakes_per_step else run.batch_size
        batch_start = run.position - run.position % batch_size
        while run.position < stop:
            batch_stop = min(batch_start + batch_size, rows)
            until = min(batch_stop, stop)
            mistakes = learn_rows(x, signs, order, run.position, until, state, run, powers)
            run.mistakes += mistakes
            run.epoch_mistakes += mistakes
            run.position = until
            if until == batch_stop and run.pending:
                batch_rows = run.pending if run.mistakes_per_step else batch_stop - batch_start
                take_step(state, batch_rows, run, powers)
            batch_start = batch_stop
        if stop < rows:
            return

        run.position = 0
        run.epochs += 1
        if run.watch_cycles and not run.repeated:
            _watch_for_cycle(state, run)
            if run.repeated:
                return
        if run.epochs == last_epoch or row_budget == 0 or run.snapshots + 1 == counts.shape[1]:
            return
        if pause_when_clean and run.epoch_mistakes == 0:
            return
        if run.epochs == marks[run.next_mark]:
            _snapshot(state, run, panels, counts)
            run.next_mark += 1
