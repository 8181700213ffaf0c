"""The training kernel: many epochs in one call.

`log` is the tuple (marks, snapshots, counts): the epochs to record, room for a WEIGHT plane at
each, and room for their epochs, mistakes and epoch's mistakes.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined, kernel, pasted
from torchperc.kernels.link import relink
from torchperc.kernels.order import draw
from torchperc.kernels.scan import scan, scan_batch, scan_classic
from torchperc.kernels.state import ADDITIVE, ANCHOR, WEIGHT
from torchperc.kernels.step import clock_at, penalise, take_step, z_plane
from torchperc.kernels.vector import lanes, load, store


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(0, source.size, lanes(source)):
        store(target, j, load(source, j))


@inlined
def _same(first: np.ndarray, second: np.ndarray) -> bool:
    j = 0
    while j < first.size and first.flat[j] == second.flat[j]:
        j += 1
    return j == first.size


@inlined
def _watch_for_cycle(state: np.ndarray, run: Any) -> None:
    """Brent's method: compare with the state after the last epoch that was a power of two."""
    run.repeated = run.epoch_mistakes > 0 and _same(state[z_plane(run)], state[ANCHOR])
    if run.epochs & (run.epochs - 1) == 0:
        _copy(state[z_plane(run)], state[ANCHOR])


@kernel
def snapshot(state: np.ndarray, runs: np.ndarray, log: Any) -> None:
    """Put the weights and the progress aside."""
    run, (_, snapshots, counts) = runs[0], log
    _copy(state[WEIGHT], snapshots[run.snapshots])
    counts[0, run.snapshots] = run.epochs
    counts[1, run.snapshots] = run.mistakes
    counts[2, run.snapshots] = run.epoch_mistakes
    run.snapshots += 1


@pasted
def _learn_until(stop: int, data: Any, order: np.ndarray, learner: Any, run: Any) -> None:
    """Go on through the epoch, pausing wherever a batch ends or a penalty falls due."""
    rows, online = len(order), run.mistakes_per_step > 0
    classic = run.link == ADDITIVE and run.mistakes_per_step == 1
    stretch = (run.penalty_rows or rows) if online else run.batch_size
    first = run.position - run.position % stretch
    while run.position < stop:
        end = min(first + stretch, rows)
        span = (order, run.position, min(end, stop))
        if len(learner[1]) > 1 or (online and not classic):
            found = scan(data, span, learner, run)
        elif online:
            found = scan_classic(data[0], data, span, learner, run)
        else:
            found = scan_batch(data, span, learner, run)
        run.mistakes += found
        run.epoch_mistakes += found
        run.position = span[2]
        if run.position == end:
            clock = clock_at(run, end - 1 if online else first)
            if run.pending:
                take_step(learner, run.pending if online else end - first, clock, run)
            if run.penalty_rows and (end % run.penalty_rows == 0 or end == rows):
                penalise(learner, (end - 1) % run.penalty_rows + 1, clock, run)
        first = end


@kernel
def train(
    data: Any,
    order: np.ndarray,
    learner: Any,
    runs: np.ndarray,
    log: Any,
    last_epoch: int,
    row_budget: int,
    pause_when_clean: bool,
) -> None:
    """Continue a run, taking a snapshot after each marked epoch that it runs past.

    It returns after `row_budget` rows, after `last_epoch`, at the first repeated state, with
    one place left for a snapshot, and if asked after an epoch without mistakes.
    """
    run, state, marks, rows = runs[0], learner[0], log[0], len(order)
    if run.link != ADDITIVE:
        for output in range(state.shape[1]):
            relink(state, output, run, learner[4])
    while marks[run.next_mark] <= run.epochs:
        run.next_mark += 1
    while True:
        if run.position == 0:
            run.epoch_mistakes = 0
        stop = min(run.position + row_budget, rows)
        row_budget -= stop - run.position
        draw(order, run.order_kind, run.seed, run.first_epoch + run.epochs, run.position, stop)
        _learn_until(stop, data, order, learner, run)
        if stop < rows:
            return

        run.position = 0
        run.epochs += 1
        run.clock += rows
        if run.watch_cycles and not run.repeated:
            _watch_for_cycle(state, run)
            if run.repeated:
                return
        if run.epochs == last_epoch or row_budget == 0 or run.snapshots + 1 == len(log[1]):
            return
        if pause_when_clean and run.epoch_mistakes == 0:
            return
        if run.epochs == marks[run.next_mark]:
            snapshot(state, runs, log)
            run.next_mark += 1
