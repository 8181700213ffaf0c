"""SGD's noisy step is right on average, and GD does not fall at every step."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import torchperc as tp
from experiments import common, families
from torchperc.reporting.bands import plot_band


def steps_from_one_point(batch_size: int, epochs: int = 1) -> np.ndarray:
    """Return the steps that i.i.d. batches would take from the same weights; with N rows, GD's."""
    x, t = families.overlap()
    model, criterion = tp.Perceptron(2, bias=False), tp.PerceptronLoss(reduction="mean")
    model.load_state_dict({"weight": torch.tensor([[-0.5, 1.0]])})
    loader = tp.loader(x, t, batch_size, "iid" if batch_size < len(x) else "ordered")
    losses = (criterion(model(rows), labels) for _ in range(epochs) for rows, labels in loader)
    return -torch.cat([torch.autograd.grad(loss, model.weight)[0] for loss in losses]).numpy()


def main(log_dir: Path, epochs: int = 10) -> Figure:
    figure, (cloud, average, descent) = common.panels(1, 3)
    steps, (whole,) = steps_from_one_point(1, epochs), steps_from_one_point(1000)
    cloud.scatter(*steps[:500].T, s=8, alpha=0.4, label="SGD steps")
    cloud.plot(*np.column_stack([[0, 0], whole]), "k-o", markevery=[1], label="GD step / N")
    cloud.plot(*steps.mean(0), "+", color="orange", markersize=14, label="mean of SGD steps")
    cloud.set(title="Single steps scatter", xlabel="change in $w_1$", ylabel="change in $w_2$")
    cloud.legend(fontsize="small")

    by_epoch, draws = steps.reshape(epochs, -1, 2), np.arange(1, len(steps) // epochs + 1)
    misses = np.linalg.norm(by_epoch.cumsum(1) / draws[:, None] - whole, axis=2)
    plot_band(average, draws, misses, label="distance from GD step / N")
    average.loglog(draws, np.sqrt(steps.var(0).sum() / draws), "k:", label=r"$\sigma / \sqrt{n}$")
    average.set(title="Their mean tends to GD's step", xlabel="SGD steps averaged, n")
    average.legend(fontsize="small")
    print(f"mean SGD step {steps.mean(0).round(3)}, GD step / N {whole.round(3)}")

    x, t = common.breast_cancer()
    model = tp.Perceptron(x.shape[1])
    sgd = torch.optim.SGD(model.parameters(), lr=1.0)
    curves = tp.fit(model, tp.loader(x, t, "N"), sgd, epochs=300, log_dir=log_dir / "GD").curves
    step, loss = curves["epoch"], curves["train/criterion"]
    rose = np.diff(loss, prepend=np.inf) > 0
    descent.semilogy(step, loss, linewidth=1)
    descent.plot(step[rose], loss[rose], ".", color="C3", markersize=4)
    title = f"GD rises on {rose.sum()} of {len(step)} steps"
    descent.set(title=title, xlabel="GD steps on breast cancer", ylabel="criterion")
    print(title)
    return figure


if __name__ == "__main__":
    common.run(main)
