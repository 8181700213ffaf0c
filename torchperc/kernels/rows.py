"""Reading and judging one row, dense or sparse.

`data` is the tuple (x, signs, classes, row_weights). Binary outputs have `signs`, (rows, outputs)
of 2t − 1; an argmax model has `classes`, (rows,). What does not apply is empty.
"""

from typing import Any

import numpy as np

from torchperc.kernels import csr, dense
from torchperc.kernels.jit import by_layout, inlined
from torchperc.kernels.vector import lanes

dot = by_layout(dense.dot, csr.dot)
add_row = by_layout(dense.add_row, csr.add_row)
announce = by_layout(dense.announce, csr.announce)
length = by_layout(dense.length, csr.length)
entry = by_layout(dense.entry, csr.entry)


@inlined
def bias_column(weights: np.ndarray) -> int:
    return weights.shape[-1] - lanes(weights)


@inlined
def halves_of(weights: np.ndarray) -> int:
    return 2 * bias_column(weights) // lanes(weights)


@inlined
def weight_of(data: Any, row: int) -> Any:
    row_weights = data[3]
    return row_weights[np.uint64(row)] if len(row_weights) else row_weights.dtype.type(1)


@inlined
def is_right(sign: Any, score: Any, margin: Any, ties_fire: bool) -> bool:
    return sign * score > margin or (ties_fire and score == 0 and sign > 0)


@inlined
def score_row(x: Any, row: int, weights: np.ndarray, upcoming: int, scores: np.ndarray) -> bool:
    """Fill in the score of each output, and say whether all are finite."""
    bias, halves = bias_column(weights), halves_of(weights)
    finite = True
    for output in range(len(weights)):
        score = dot(x, row, weights[output], halves, upcoming) + weights[output, bias]
        scores[output] = score
        finite &= abs(score) < np.inf
    return finite


@inlined
def judge(
    data: Any, row: int, scores: np.ndarray, margin: Any, ties_fire: bool, pull: np.ndarray
) -> int:
    """Count the row's unmet margins. If there are any, `pull` is set to t − y."""
    signs, classes = data[1], data[2]
    if not len(classes):
        unmet = 0
        for output in range(len(scores)):
            sign = scores.dtype.type(signs[np.uint64(row), output])
            wrong = not is_right(sign, scores[output], margin, ties_fire)
            pull[output] = sign if wrong else 0
            unmet += wrong
        return unmet

    truth, rival, best = classes[np.uint64(row)], 0, scores.dtype.type(-np.inf)
    for output in range(len(scores)):
        if (output != truth) & (scores[output] > best):
            rival, best = output, scores[output]
    # The lowest class wins a tie.
    if is_right(scores.dtype.type(1), scores[truth] - best, margin, ties_fire and truth < rival):
        return 0
    for output in range(len(scores)):
        pull[output] = (output == truth) - (output == rival)
    return 1
