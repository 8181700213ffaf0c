"""The index stream: which row comes at each position of each epoch.

Every draw is a hash of (seed, epoch, position), so the stream can be entered at any epoch and
made in pieces, and is the same on every machine.
"""

import numpy as np

from torchperc.kernels.jit import inlined, kernel
from torchperc.kernels.vector import STACK_VECTORS, VECTOR_BYTES, stack_buffer

# PERMUTE shuffles what the array holds, where SHUFFLE first fills it with 0, 1, 2, ...
FIXED, SHUFFLE, IID, PERMUTE = range(4)

_BLOCK = STACK_VECTORS * VECTOR_BYTES // 4
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inlined
def _hash(key: np.uint64, counter: int) -> np.uint64:
    """Output number `counter` of the SplitMix64 generator started at `key`."""
    bits = key + np.uint64(counter + 1) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _below(bits: np.uint64, bound: int) -> np.uint64:
    """⌊bits·bound / 2⁶⁴⌋, which is uniform to within bound / 2⁶⁴."""
    scale = np.uint64(bound)
    low = (bits & np.uint64(0xFFFFFFFF)) * scale
    return ((bits >> _HALF) * scale + (low >> _HALF)) >> _HALF


@kernel
def draw(order: np.ndarray, kind: int, seed: int, epoch: int, start: int, stop: int) -> None:
    """Fill `order[start:stop]` for one epoch. The pieces of an epoch must come in sequence."""
    rows = len(order)
    key = _hash(_hash(np.uint64(seed), np.int64(0)), epoch)
    if kind == IID:
        for position in range(start, stop):
            order[np.uint64(position)] = _below(_hash(key, position), rows)
    elif kind != FIXED:
        if kind == SHUFFLE and start == 0:
            for row in range(rows):
                order[row] = row
        # Fisher–Yates. Drawing a block of partners first lets the hashing vectorise.
        partners = stack_buffer(order)
        for first in range(start, stop, _BLOCK):
            count = min(_BLOCK, stop - first)
            for k in range(count):
                partners[k] = first + k + np.int64(_below(_hash(key, first + k), rows - first - k))
            for k in range(count):
                here, there = np.uint64(first + k), np.uint64(partners[k])
                order[here], order[there] = order[there], order[here]


def whole_epoch(rows: int, kind: int, seed: int, epoch: int) -> np.ndarray:
    """Return the rows that an epoch of a SHUFFLE or IID stream visits, in turn."""
    order = np.empty(rows, np.int32)
    draw(order, kind, seed, epoch, 0, rows)
    return order
