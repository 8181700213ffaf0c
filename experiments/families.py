"""Three families of data on which the order of the rows matters in different ways."""

import numpy as np

Data = tuple[np.ndarray, np.ndarray]


def overlap(seed: int = 0, rows: int = 1000) -> Data:
    """Two unit Gaussians at (−1, 0) and (1, 0), which no plane separates."""
    random = np.random.default_rng(seed)
    t = random.permutation(rows) % 2
    return random.standard_normal((rows, 2)) + np.outer(2 * t - 1, [1, 0]), t


def gap(seed: int = 0, rows: int = 1000) -> Data:
    """Two boxes far from the origin, with a narrow gap between them at x₁ = 3."""
    random = np.random.default_rng(seed)
    t = random.permutation(rows) % 2
    across = 3 + (2 * t - 1) * random.uniform(0.1, 1, rows)
    return np.column_stack([across, random.uniform(2, 4, rows)]), t


def basis(rows: int = 100) -> Data:
    """The unit vectors with alternating labels. Without a bias, no row tells about another."""
    return np.eye(rows), np.arange(rows) % 2
