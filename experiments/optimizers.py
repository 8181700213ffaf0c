"""SGD, minibatch or GD, and with which optimizer? All through the real DataLoader and autograd."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from matplotlib.figure import Figure

import torchperc as tp
from experiments import common
from torchperc.reporting.bands import plot_band

BATCH_SIZES: dict[str, int | Literal["N"]] = {"SGD": 1, "minibatch": 32, "GD": "N"}
# From zero, a step size only rescales the weights, so there is none to tune.
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "plain": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "Adam": torch.optim.Adam,
}


def main(log_dir: Path, seeds: int = 5, epochs: int = 10) -> Figure:
    x, t = common.breast_cancer()
    figure, axes = common.panels(1, 3, sharey=True)
    for ax, (method, batch_size) in zip(axes, BATCH_SIZES.items(), strict=True):
        for name, optimizer in OPTIMIZERS.items():
            errors = []
            for seed in range(1 if batch_size == "N" else seeds):  # GD has no randomness
                model = tp.Perceptron(x.shape[1])
                curves = tp.fit(
                    model,
                    tp.loader(x, t, batch_size, "shuffle", seed),
                    optimizer(model.parameters(), lr=1.0),
                    epochs=epochs,
                    stop=None,
                    backend="loop",
                    log_dir=None if seed else log_dir / f"{method}-{name}",
                ).curves
                errors.append(100 * curves["train/error_rate"])
            plot_band(ax, curves["examples"], np.array(errors), label=name)
            print(f"{method:10}{name:9} training error {np.median(errors, axis=0)[-1]:.1f}%")
        ax.set(title=f"{method}: batch size {batch_size}", xlabel="examples seen")
    axes[0].set(ylabel="training error, %", ylim=0)
    axes[0].legend()
    return figure


if __name__ == "__main__":
    common.run(main)
