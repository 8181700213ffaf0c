"""What the experiments share: their data, their figures and their command line."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

from experiments.families import Data
from torchperc.scaling import Scaling


def breast_cancer() -> Data:
    """The Wisconsin diagnostic data that scikit-learn bundles, standardised."""
    x, t = load_breast_cancer(return_X_y=True)
    return Scaling.for_rule(x, "sgd")(x), t


def panels(rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((4.2 * columns, 3.6 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def run(experiment: Callable[[Path], Figure]) -> None:
    """Run an experiment as a script, and save its figure beside its TensorBoard runs."""
    script = sys.modules[experiment.__module__]
    parser = argparse.ArgumentParser(description=script.__doc__)
    parser.add_argument("--log-dir", type=Path, default=Path("runs", Path(sys.argv[0]).stem))
    log_dir = parser.parse_args().log_dir
    experiment(log_dir).savefig(log_dir / "figure.png")
    print(f"Figure: {log_dir / 'figure.png'}\nCurves: tensorboard --logdir {log_dir}")
