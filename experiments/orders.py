"""i.i.d. or ordered? Five orders on three synthetic families and two label-sorted real tables."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from sklearn.datasets import load_iris, load_wine

import torchperc as tp
from experiments import common, families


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
    return figure


if __name__ == "__main__":
    common.run(main)
