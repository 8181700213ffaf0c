"""Why this loss? Three ways to score mistakes, as surfaces over two weights, and GD on each.

The count is flat between its jumps, so GD never moves. Signed distances of opposite mistakes
cancel, and can fall as the mistakes grow. The criterion is convex, and slopes towards a separator.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

import torchperc as tp
from experiments import common, families

START = (-1.0, 1.2)


def mistake_count(weight: Tensor, scores: Tensor, t: Tensor) -> Tensor:
    return ((scores.flatten().sign() + 1) / 2 - t).abs().sum()


def signed_distance(weight: Tensor, scores: Tensor, t: Tensor) -> Tensor:
    scores = scores.flatten()
    return scores[(scores >= 0) != t].sum() / weight.norm()


def criterion(weight: Tensor, scores: Tensor, t: Tensor) -> Tensor:
    return tp.perceptron_loss(scores, t)


class Trail(tp.Observer):
    def derive(self, points: dict, weights: np.ndarray | None) -> dict:
        assert weights is not None
        return {"weights/w1": weights[:, 0, 0], "weights/w2": weights[:, 0, 1]}


def main(log_dir: Path, resolution: int = 100) -> Figure:
    x, t = map(torch.from_numpy, families.gap(rows=40))
    x = (x - 3).float()  # a plane through the origin now separates the classes
    axis = torch.linspace(-2, 2, resolution)
    grid = torch.cartesian_prod(axis, axis)

    figure, axes = common.panels(1, 3, sharey=True)
    for ax, loss in zip(axes, (mistake_count, signed_distance, criterion), strict=True):
        surface = torch.stack([loss(w, x @ w, t) for w in grid]).reshape(resolution, -1).T
        figure.colorbar(ax.pcolormesh(axis.numpy(), axis.numpy(), surface.numpy()), ax=ax)

        model = tp.Perceptron(2, bias=False)
        model.load_state_dict({"weight": torch.tensor([START])})
        curves = tp.fit(
            model,
            tp.loader(x, t, "N", "ordered"),
            torch.optim.SGD(model.parameters(), lr=0.02),
            criterion=partial(loss, model.weight),
            epochs=40,
            observers=[Trail()],
            log_dir=log_dir / loss.__name__,
        ).curves
        path = np.vstack([START, np.column_stack([curves["weights/w1"], curves["weights/w2"]])])
        ax.plot(*path.T, ".-", color="red", markersize=4, linewidth=1)
        ax.plot(*START, "o", color="white", markeredgecolor="red")
        title = (
            f"{loss.__name__.replace('_', ' ')}: GD ends {curves['train/error_rate'][-1]:.0%} wrong"
        )
        ax.set(title=title, xlabel="$w_1$", xlim=(-2, 2), ylim=(-2, 2))
        print(title)
    axes[0].set_ylabel("$w_2$")
    return figure


if __name__ == "__main__":
    common.run(main)
