"""Should a minibatch be k misclassified points, or k arbitrary ones?

Arbitrary batches hold fewer and fewer mistakes as the fit improves. Batches of mistakes stay full,
so they take fewer and larger steps, but must search through more rows for each.
"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import torchperc as tp
from experiments import common, families
from torchperc.reporting.bands import plot_band

SIZES = np.array([1, 4, 16, 64, 256])


def main(log_dir: Path, seeds: int = 30) -> Figure:
    x, t = families.gap()

    def cost(kind: str, k: int, seed: int) -> tuple[Any, Any]:
        model, arbitrary = tp.Perceptron(2), kind == "arbitrary"
        history = tp.fit(
            model,
            tp.loader(x, t, k if arbitrary else 1, "shuffle", seed),
            tp.optim.Rosenblatt(model.parameters()),
            mistakes_per_step=None if arbitrary else k,
            epochs=100_000,  # far more than any run needs
            log_dir=None if seed else log_dir / f"{k}-{kind}",
        )
        return history.examples, history.mistakes

    figure, axes = common.panels(1, 2)
    for kind in ("arbitrary", "misclassified"):
        costs = np.array([[cost(kind, k, seed) for k in SIZES.tolist()] for seed in range(seeds)])
        for ax, name, values in zip(
            axes, ("examples seen", "mistakes learned from"), costs.T, strict=True
        ):
            plot_band(ax, SIZES, values.T, label=f"k {kind} points")
            ax.set(
                title=f"{name.capitalize()} to separate Gap", xlabel="k", xscale="log", yscale="log"
            )
            ax.set_xticks(SIZES, SIZES)
            print(
                f"k {kind}, {name}:",
                dict(zip(SIZES.tolist(), np.median(values, 1).tolist(), strict=True)),
            )
    axes[0].legend()
    return figure


if __name__ == "__main__":
    common.run(main)
