"""Reading and judging one row, dense or sparse.

`data` is the tuple (x, signs, classes, row_weights). Binary outputs have `signs`, (rows, outputs)
of 2t − 1; an argmax model has `classes`, (rows,). What does not apply is empty.
"""

from typing import Any

import numpy as np

from torchperc.kernels import csr, dense
from torchperc.kernels.jit import by_layout, inlined
from torchperc.kernels.vector import choose, lanes

dot = by_layout(dense.dot, csr.dot)
dots = by_layout(dense.dots, csr.dots)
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
    """Without a branch, which would often be mispredicted."""
    return (sign * score > margin) | (ties_fire & (score == 0) & (sign > 0))


@inlined
def score_row(x: Any, row: int, weights: np.ndarray, upcoming: int, scores: np.ndarray) -> bool:
    """Fill in the score of each output, and say whether all are finite."""
    bias, halves = bias_column(weights), halves_of(weights)
    if len(weights) == 1:
        scores[0] = dot(x, row, weights[0], halves, upcoming)
    else:
        dots(x, row, weights, halves, upcoming, scores)
    poison = scores.dtype.type(0)
    for output in range(len(weights)):
        scores[output] += weights[output, bias]
        poison += scores[output] - scores[output]
    return poison == 0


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
            pull[output] = sign * scores.dtype.type(wrong)
            unmet += wrong
        return unmet

    truth, rival, best = np.int64(classes[np.uint64(row)]), 0, scores.dtype.type(-np.inf)
    for other in range(len(scores) - 1):
        index = other + (other >= truth)
        score = scores[np.uint64(index)]
        rival = choose(score > best, index, rival)  # the lowest class wins a tie
        best = score if score > best else best
    lead = scores[np.uint64(truth)] - best
    if is_right(scores.dtype.type(1), lead, margin, ties_fire & (truth < rival)):
        return 0
    for output in range(len(scores)):
        pull[output] = 0
    pull[np.uint64(truth)], pull[np.uint64(rival)] = 1, -1
    return 1
