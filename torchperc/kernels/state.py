"""The arrays in which the training kernel keeps a run.

`learner` is the tuple (state, lag, scratch, touched, powers, missed):

- `state` is (planes, outputs, width), with a plane for each name below. A row holds the weights,
  zeros up to a whole number of vectors, then the bias at the start of a last vector.
- `lag` is a float64 plane of Σ clock·Δw, where the clock counts the examples before the change.
  The mean of the weights after each of T examples is then w − lag/T, at no cost on right rows.
- `scratch` is (3, outputs), with a row for each of SCORES, PULL and DIRTY.
- `touched` lists the (output, column) pairs that sparse mistakes have changed since the last step.
- `powers` is `link.whole_powers`.
- `missed`, unless it is empty, has a flag for each position in the order, set at a mistake.
"""

import numpy as np

WEIGHT = 0
CHANGE = 1  # Σ (t − y)x over the mistakes since the last step
EXPONENT = 2  # Winnow's z
START = 3  # Winnow's weights at z = 0
ANCHOR = 4  # an earlier state, to notice a cycle
PLANES = 5

SCORES, PULL, DIRTY = range(3)

ADDITIVE, WINNOW1, WINNOW2, BALANCED = range(4)

RUN = np.dtype(
    [
        # The rule.
        ("link", np.int64),
        ("log2_alpha", np.float64),
        ("rate", np.float64),  # 0 for what does not learn
        ("bias_rate", np.float64),
        ("margin", np.float64),
        ("ties_fire", np.bool_),  # without a margin, a positive at score 0 is right
        ("mean", np.bool_),
        ("batch_size", np.int64),
        ("mistakes_per_step", np.int64),  # 0 to step after each batch instead
        ("l1", np.float64),
        ("l2", np.float64),
        ("penalty_rows", np.int64),  # 0 for no penalty
        ("averaging", np.bool_),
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
        ("clock", np.int64),  # examples averaged before this epoch
        ("pending", np.int64),  # mistakes summed in CHANGE
        ("pending_since", np.int64),  # the position of the first of them
        ("touched", np.int64),  # past the list's length, the whole output is swept
        ("repeated", np.bool_),
        ("overflowed", np.bool_),
        ("next_mark", np.int64),
        ("snapshots", np.int64),
    ],
    align=True,
)
PROGRESS = list(RUN.names[RUN.names.index("epochs") :])  # type: ignore[index, union-attr]
