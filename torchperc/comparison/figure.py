"""A comparison's curves, with a panel for each batch size."""

from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, PercentFormatter

from torchperc.comparison.sample import METRICS, TAGS, Sample
from torchperc.reporting.bands import plot_band
from torchperc.sampling import ORDERS

_COLOURS = {order: f"C{index}" for index, order in enumerate(ORDERS)}
_COLOURS |= {"bootstrap": _COLOURS["iid"], "GD": "black"}
# Later lines are thinner, so that equal curves both show.
_WIDTHS = dict(zip(ORDERS, np.linspace(2.4, 1, len(ORDERS)), strict=True))
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
_MAX_POINTS = 50


def new_panels(figure: Any, count: int) -> np.ndarray:
    """Fill an empty figure with a row of axes."""
    figure.set(size_inches=(1.5 + 3.5 * count, 4), layout_engine="constrained")
    return figure.subplots(1, count, sharey=True, squeeze=False)[0]


def plot_panels(axes: Any, samples: list[Sample], epochs: np.ndarray, metric: str) -> None:
    """Draw each batch size's samples on its own axes."""
    batches = list(dict.fromkeys(sample.cell.batch for sample in samples))
    rules = list(dict.fromkeys(sample.cell.rule for sample in samples))
    panels = np.ravel(axes)
    if len(panels) != len(batches):
        raise ValueError(f"give one axes for each of {len(batches)} batch sizes, not {len(panels)}")
    only_rules_vary = len(rules) > 1 and len(samples) == len(rules) * len(batches)
    if len(epochs) > _MAX_POINTS:  # more would merge into a block of ink
        wanted = np.geomspace(1, epochs[-1], _MAX_POINTS)
        epochs = epochs[np.unique(epochs.searchsorted(wanted))]

    for sample in samples:
        cell, rule = sample.cell, rules.index(sample.cell.rule)
        plot_band(
            panels[batches.index(cell.batch)],
            epochs * sample.epoch_rows,
            sample.curves(TAGS[metric], epochs),
            label=f"{cell.rule}, {cell.sampling}" if len(rules) > 1 else cell.sampling,
            color=f"C{rule}" if only_rules_vary else _COLOURS[cell.sampling],
            linestyle=_DASHES[rule % len(_DASHES)],
            linewidth=_WIDTHS[cell.recipe.order],
        )
    for ax, batch in zip(panels, batches, strict=True):
        ax.set(title=f"batch size {batch}", xlabel="examples seen")
        if epochs[-1] > _MAX_POINTS:
            ax.set_xscale("log")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        if metric.endswith("error"):
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.17),
            ncols=3 if len(rules) == 1 else 2,
            fontsize="small",
            frameon=False,
        )
    panels[0].set_ylabel(METRICS[metric])
