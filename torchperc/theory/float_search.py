"""Guess, in floating point, the point of the rows' convex hull that is nearest to the origin.

That point is 0 if the classes overlap. Otherwise it is normal to the plane of the largest margin.
Nothing here is trusted: the guesses are checked exactly afterwards.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from torchperc.theory.signed_rows import signs

_ROUNDS = 200
_NEW_ROWS = 500  # each round, beside the rows that the last answer rests on
_TOLERANCE = 1e-9


class Guess(NamedTuple):
    support: np.ndarray  # the rows that the point is a mixture of
    shares: np.ndarray  # their positive coefficients
    separator: np.ndarray | None


def guess(rows: sparse.csr_array) -> Guess:
    """Solve min ‖Σλ·row‖² + (Σλ − 1)² over λ ≥ 0, on a working set that takes in the worst rows."""
    count = rows.shape[0]
    working = np.unique(np.linspace(0, count - 1, _NEW_ROWS).astype(int))
    for _ in range(_ROUNDS):
        used = np.unique(rows[working].indices)
        block = rows[working][:, used].toarray()
        shares = _nearest_mixture(block)
        support, basis = working[shares > 0], block[shares > 0]
        # Solving for a score of 1 on the support loses far less than forming Σλ·row.
        u = np.zeros(rows.shape[1])
        u[used] = linalg.lstsq(basis, np.ones(len(basis)), cond=1e-15, lapack_driver="gelsy")[0]
        scores = rows @ u
        short = np.setdiff1d(np.nonzero(scores < 1 - _TOLERANCE)[0], working)
        if not len(short) or not scores[working].min() > 0:
            break
        working = np.union1d(support, short[scores[short].argsort()[:_NEW_ROWS]])
    separates = np.isfinite(u).all() and scores.min() > 0
    return Guess(support, shares[shares > 0], u if separates else None)


def _nearest_mixture(block: np.ndarray) -> np.ndarray:
    system = np.zeros((block.shape[1] + 1, len(block) + 1))
    system[:-1, :-1], system[-1] = block.T, 1  # the last column is the right-hand side
    if system.shape[0] > system.shape[1]:
        system = np.asarray(np.linalg.qr(system, mode="r"))  # the same problem, in fewer equations
    try:
        shares = optimize.nnls(system[:, :-1], system[:, -1], maxiter=30 * len(block))[0]
    except RuntimeError:  # it ran out of iterations
        shares = np.zeros(len(block))
    return shares if shares.any() and np.isfinite(shares).all() else np.eye(1, len(block))[0]


def guess_in_any_units(rows: sparse.csr_array) -> Guess:
    """Guess on features moved into [−1, 1], so that their units and offsets do not matter."""
    x = sparse.csr_array(sparse.diags_array(signs(rows)) @ rows)
    low, high = x.min(axis=0).toarray().ravel(), x.max(axis=0).toarray().ravel()
    shift = np.clip(0, low, high)  # 0 wherever a column holds a 0, so sparse data stay sparse
    shift[0] = 0
    scale = np.maximum(high - shift, shift - low)
    scale[scale < 1e-300] = 1
    x.data = (x.data - shift[x.indices]) / scale[x.indices]
    found = guess(sparse.csr_array(sparse.diags_array(signs(rows)) @ x))
    if found.separator is None:
        return found
    u = found.separator / abs(found.separator).max() / scale
    u[0] -= u @ shift
    return found._replace(separator=u)
