"""i.i.d. or ordered? Five orders on three synthetic families and two label-sorted real tables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris, load_wine

import torchperc as tp
from experiments import common, families
from torchperc.recipe import Recipe
from torchperc.sampling import ORDERS


def medians(
    family: Callable[[int], families.Data], metric: str, epochs: int, seeds: int = 50
) -> dict[str, float]:
    """Give each seed its own draw of the data, so that the deterministic orders vary too."""
    tables = [
        tp.compare(*family(seed), rules=Recipe(seed=seed), seeds=1, epochs=epochs).table
        for seed in range(seeds)
    ]
    values = np.median([[row[metric] for row in table] for table in tables], axis=0)
    return dict(zip(ORDERS, values.round(3).tolist(), strict=True))


def main(log_dir: Path, seeds: int = 50) -> Figure:
    iris, wine = load_iris(), load_wine()
    # Both tables are stored class by class. Iris's virginica is not separable; wine's class 1 is.
    questions: dict[str, tuple[families.Data, dict[str, Any]]] = {
        "Overlap": (families.overlap(), {"epochs": 20}),
        "Gap": (families.gap(), {"epochs": 2000}),
        "Basis": (families.basis(), {"bias": False}),
        "iris": ((iris.data, iris.target == 2), {"scale": True}),
        "wine": ((wine.data, wine.target == 1), {"scale": True}),
    }
    figure, axes = common.panels(2, 3)
    for ax, (name, (data, options)) in zip(axes.flat, questions.items(), strict=False):
        result = tp.compare(*data, seeds=seeds, log_dir=log_dir / name, **options)
        result.plot(ax).set_title(name)
        print(f"{name}\n\n{result}\n")
    axes.flat[-1].remove()

    print(f"Medians over {seeds} draws of the data:")
    print("Overlap, training error", medians(families.overlap, "train_error", 20, seeds))
    print("Gap, examples to converge", medians(families.gap, "examples_to_converge", 5000, seeds))
    return figure


if __name__ == "__main__":
    common.run(main)
