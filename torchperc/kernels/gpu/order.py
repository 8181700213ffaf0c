"""The index stream of `kernels.order`, for many seeds at once."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from torchperc.kernels.gpu.layout import launch_options
from torchperc.kernels.order import SHUFFLE, draw

# A shuffle is sequential, and a GPU thread is far slower at it than a core, so it takes many.
_SEEDS_FOR_DEVICE = 128
_LANES = 32  # one warp


@triton.jit
def _hash(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    bits = key + (counter + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


@triton.jit
def _below(bits: tl.tensor, bound: tl.tensor) -> tl.tensor:
    scale = bound.to(tl.uint64)
    return (((bits >> 32) * scale + (((bits & 0xFFFFFFFF) * scale) >> 32)) >> 32).to(tl.int64)


@triton.jit
def draw_streams(
    orders: tl.tensor,
    seeds: tl.tensor,
    epochs: tl.tensor,
    streams: tl.tensor,
    length: tl.tensor,
    SHUFFLED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Fill each row of `orders`, which counts up from 0, with the order for a seed and an epoch.

    A row belongs to one thread, so its loads see its own stores without a barrier.
    """
    stream = tl.program_id(0).to(tl.int64) * LANES + tl.arange(0, LANES)
    live, position = stream < streams, tl.zeros((), tl.int64)
    key = _hash(tl.load(seeds + stream, live, 0).to(tl.uint64), position)
    key = _hash(key, tl.load(epochs + stream, live, 0))
    order, rows = orders + stream * length, position + length
    while position < rows:
        bits, here = _hash(key, position), order + position
        if SHUFFLED:
            there = here + _below(bits, rows - position)
            mine, theirs = tl.load(here, live), tl.load(there, live)
            tl.store(there, mine, live)
            tl.store(here, theirs, live)
        else:
            tl.store(here, _below(bits, rows).to(tl.int32), live)
        position += 1


def orders_for(
    kind: int, seeds: np.ndarray, epochs: np.ndarray, rows: int, device: torch.device
) -> Tensor:
    """Return (runs, count, rows) indices, for (runs,) seeds and (runs, count) epochs."""
    shape, streams = (
        (*epochs.shape, rows),
        np.stack([seeds.repeat(epochs.shape[1]), epochs.ravel()]),
    )
    if len(seeds) < _SEEDS_FOR_DEVICE:
        drawn = np.empty((epochs.size, rows), np.int32)
        for order, seed, epoch in zip(drawn, *streams.tolist(), strict=True):
            draw(order, kind, seed, epoch, 0, rows)
        return torch.from_numpy(drawn).to(device).view(shape)
    orders = torch.arange(rows, dtype=torch.int32, device=device).repeat(*epochs.shape, 1)
    keys = torch.from_numpy(streams).to(device)
    with torch.cuda.device_of(orders):
        draw_streams[(triton.cdiv(epochs.size, _LANES),)](
            orders, *keys, epochs.size, rows, kind == SHUFFLE, _LANES, **launch_options(1, _LANES)
        )
    return orders
