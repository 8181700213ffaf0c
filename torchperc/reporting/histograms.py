"""TensorBoard histograms, many at once."""

from collections.abc import Iterator

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

_BINS = 30


def histograms(tag: str, values: np.ndarray) -> Iterator[Summary]:
    """Yield a summary for each row of finite values, in equal bins from its least to its most."""
    ranked = np.sort(values, axis=1)
    low, high = ranked[:, 0], ranked[:, -1]
    pad = np.where(high > low, 0, abs(low) / 2 + 0.5)
    limits = np.linspace(low - pad, high + pad, _BINS + 1, axis=1)
    for row, edges in zip(ranked, limits, strict=True):
        below = row.searchsorted(edges)
        below[-1] = len(row)  # the last bin is closed
        counts = below[1:] - below[:-1]
        used = counts.nonzero()[0]
        first, end = used[0], used[-1] + 1
        summary = Summary()
        histogram = summary.value.add(tag=tag).histo
        histogram.min, histogram.max, histogram.num = row[0], row[-1], len(row)
        histogram.sum, histogram.sum_squares = row.sum(), row.dot(row)
        # A bucket has only a right limit, so an empty one comes first to give the left.
        histogram.bucket_limit.extend(edges[first : end + 1].tolist())
        histogram.bucket.extend([0, *counts[first:end].tolist()])
        yield summary
