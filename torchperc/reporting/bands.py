"""The median of many runs, and the band that holds most of them."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def band(runs: np.ndarray) -> tuple[Any, Any, Any]:
    """Return the median along the first axis, and the two runs that enclose the middle 80%.

    The ends are never interpolated, so an infinite value counts as merely the largest.

    Example:
        >>> [float(value) for value in band(np.array([1, 2, 4, np.inf]))]
        [3.0, 1.0, inf]
    """
    ranked, outside = np.sort(runs, axis=0), len(runs) // 10
    return np.median(ranked, axis=0), ranked[outside], ranked[-1 - outside]


def plot_band(ax: "Axes", steps: np.ndarray, runs: np.ndarray, **style: Any) -> "Axes":
    """Draw the median of (runs, steps) values as a line, inside its band if there are several.

    Example:
        >>> from matplotlib.figure import Figure
        >>> ax = plot_band(Figure().subplots(), np.arange(2), np.array([[1, 2], [3, 6]]))
        >>> ax.lines[0].get_ydata().tolist()
        [2.0, 4.0]
    """
    median, low, high = band(runs)
    (line,) = ax.plot(steps, median, marker="o" if len(steps) == 1 else None, **style)
    if len(runs) > 1:
        ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
