"""The arrays in which the training kernel keeps a run.

`state` has one row for each name below and one column a parameter: the weights, zeros up to a
whole number of vectors, then the bias at the start of a last vector.
"""

import numpy as np

from torchperc.kernels.vector import VECTOR_BYTES, aligned_zeros

WEIGHT = 0
RATE = 1  # step size; 0 for what does not learn
CHANGE = 2  # Σ (t − y)x over the mistakes since the last step
EXPONENT = 3  # Winnow's z
START = 4  # Winnow's weights at z = 0
ANCHOR = 5  # an earlier state, to notice a cycle

ADDITIVE, WINNOW1, WINNOW2, BALANCED = range(4)

RUN = np.dtype(
    [
        # The rule.
        ("link", np.int64),
        ("alpha", np.float64),
        ("margin", np.float64),
        ("ties_fire", np.bool_),  # without a margin, a positive at score 0 is right
        ("mean", np.bool_),
        ("batch_size", np.int64),
        ("mistakes_per_step", np.int64),  # 0 to step after each batch instead
        # The order.
        ("order_kind", np.int64),
        ("seed", np.int64),
        ("first_epoch", np.int64),
        ("rows_ahead", np.int64),  # how early a row is prefetched
        ("watch_cycles", np.bool_),
        # Progress.
        ("epochs", np.int64),
        ("position", np.int64),
        ("mistakes", np.int64),
        ("epoch_mistakes", np.int64),
        ("pending", np.int64),  # mistakes summed in CHANGE
        ("repeated", np.bool_),
        ("next_mark", np.int64),
        ("snapshots", np.int64),
    ],
    align=True,
)


def new_state(features: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return a zero state, and the columns that hold the weights and then the bias."""
    lanes = VECTOR_BYTES // dtype.itemsize
    padded = -(-features // lanes) * lanes
    columns = np.arange(features + 1)
    columns[-1] = padded
    return aligned_zeros((ANCHOR + 1, padded + lanes), dtype), columns
