"""The decision regions of a linear model of two features."""

import math
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from torchperc.targets import mistaken

_GRID = 300
_PALETTE = colormaps["tab10"]


def plot_boundary(ax: Axes, x: np.ndarray, t: np.ndarray, weights: np.ndarray) -> Axes:
    """Draw the rows on the regions that the model predicts, and ring the mistakes.

    Args:
        ax: Where to draw.
        x: (N, 2) rows.
        t: (N,) binary labels, or class indices.
        weights: (outputs, 3), the bias last.

    Example:
        >>> x, t, weights = np.eye(2), np.array([0, 1]), np.array([[1.0, 1.0, 0.0]])
        >>> plot_boundary(Figure().subplots(), x, t, weights).get_title()
        '1 of 2 rows wrong'
    """

    def scores(rows: np.ndarray) -> np.ndarray:
        return rows @ weights[:, :2].T + weights[:, 2]

    pad = np.where(np.ptp(x, axis=0), np.ptp(x, axis=0), abs(x[0]) + 1) / 12
    (left, bottom), (right, top) = x.min(0) - pad, x.max(0) + pad
    grid = np.meshgrid(np.linspace(left, right, _GRID), np.linspace(bottom, top, _GRID))
    field = scores(np.stack(grid, axis=-1))
    regions = field[..., 0] >= 0 if len(weights) == 1 else field.argmax(-1)
    ax.imshow(
        _PALETTE(regions % _PALETTE.N, alpha=0.2, bytes=True),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    wrong = mistaken(torch.tensor(scores(x)), torch.tensor(t), None).numpy()
    size = 30 if len(x) < 100 else 8
    for label in np.unique(t):
        colour = _PALETTE(max(int(label), 0) % _PALETTE.N)
        ax.scatter(x[t == label, 0], x[t == label, 1], s=size, color=colour, linewidths=0)
    ax.plot(
        *x[wrong].T, "ko", markersize=math.sqrt(3 * size), fillstyle="none", markeredgewidth=0.6
    )
    ax.set_title(f"{wrong.sum():,} of {len(x):,} rows wrong")
    return ax


class BoundaryFrames:
    """Renders the same rows under changing weights. One figure serves all, to save time."""

    def __init__(self, x: np.ndarray, t: np.ndarray) -> None:
        self._rows = x, t
        self._canvas: Any = FigureCanvasAgg(Figure(figsize=(4, 3.6), dpi=80))
        self._ax = self._canvas.figure.add_axes((0.14, 0.09, 0.82, 0.81))

    def render(self, weights: np.ndarray) -> np.ndarray:
        """Return (height, width, 3) bytes."""
        for artist in [*self._ax.images, *self._ax.collections, *self._ax.lines]:
            artist.remove()
        plot_boundary(self._ax, *self._rows, weights)
        self._canvas.draw()
        return np.asarray(self._canvas.buffer_rgba())[..., :3]
