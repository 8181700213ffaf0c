"""Operations on one row of a sparse matrix, given as (values, columns, row starts).

Columns may be unsorted or repeated, but must be in range. The arguments are those of `dense`.
"""

from typing import Any

import numpy as np

from torchperc.kernels.jit import inlined
from torchperc.kernels.vector import prefetch


@inlined
def _term(x: Any, place: int, weight: np.ndarray) -> Any:
    # Unsigned indices spare numba's test for negative ones.
    return x[0][np.uint64(place)] * weight[np.uint32(x[1][np.uint64(place)])]


@inlined
def _pair(x: Any, place: int, weight: np.ndarray) -> Any:
    return _term(x, place, weight) + _term(x, place + 1, weight)


@inlined
def _span(x: Any, row: int) -> tuple[int, int]:
    return np.int64(x[2][np.uint64(row)]), np.int64(x[2][np.uint64(row + 1)])  # type: ignore[return-value]


@inlined
def dot(x: Any, row: int, weight: np.ndarray, halves: int, upcoming: int) -> Any:
    """x[row]·weight. The `upcoming` row is prefetched at the pace this one is read."""
    place, stop = _span(x, row)
    ahead = _span(x, upcoming)[0] - place
    a = b = c = d = weight.dtype.type(0)
    while place + 8 <= stop:
        prefetch(x[0], place + ahead)
        prefetch(x[1], place + ahead)
        a += _pair(x, place, weight)
        b += _pair(x, place + 2, weight)
        c += _pair(x, place + 4, weight)
        d += _pair(x, place + 6, weight)
        place += 8
    for last in (place, stop):
        prefetch(x[0], last + ahead)
        prefetch(x[1], last + ahead)
    while place < stop:
        a += _term(x, place, weight)
        place += 1
    return (a + b) + (c + d)


@inlined
def dots(x: Any, row: int, weights: np.ndarray, halves: int, upcoming: int, out: Any) -> None:
    for output in range(len(weights)):
        out[output] = dot(x, row, weights[output], halves, upcoming)


@inlined
def add_row(
    x: Any, row: int, target: np.ndarray, halves: int, scale: Any, lag: Any, clock: float
) -> None:
    """target += scale·x[row], and lag += clock·(the change)."""
    start, stop = _span(x, row)
    for place in range(start, stop):
        j = np.uint32(x[1][np.uint64(place)])
        old = target[j]
        new = old + scale * x[0][np.uint64(place)]
        target[j] = new
        if clock:
            lag[j] += clock * (np.float64(new) - np.float64(old))


@inlined
def announce(x: Any, row: int) -> None:
    """Fetch where a row starts, which prefetching its entries will need."""
    prefetch(x[2], row)


@inlined
def length(x: Any, row: int) -> int:
    start, stop = _span(x, row)
    return stop - start


@inlined
def entry(x: Any, row: int, k: int) -> tuple[Any, Any]:
    """The column and value of a row's entry number k."""
    place = _span(x, row)[0] + k
    return np.int64(x[1][place]), x[0][place]
