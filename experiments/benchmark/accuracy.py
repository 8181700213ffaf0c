"""Accuracy of the estimator's defaults beside scikit-learn's: python -m ... FOLDER"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich import print
from sklearn import datasets
from sklearn.linear_model import Perceptron
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.benchmark.timing import new_table
from torchperc import PerceptronClassifier

# File, separator and header lines. The label is last.
TABLES = [
    ("sonar.csv", ",", 0),
    ("ionosphere.csv", ",", 0),
    ("banknote_authentication.csv", ",", 0),
    ("pima-indians-diabetes.csv", ",", 0),
    ("phoneme.csv", ",", 0),
    ("spambase.data", ",", 1),
    ("iris.csv", ",", 0),
    ("winequality-red.csv", ";", 1),
]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def tables(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in ("breast_cancer", "digits"):
        bundled = getattr(datasets, f"load_{name}")()
        yield name, bundled.data, bundled.target
    for name, separator, header in TABLES:
        cells = np.loadtxt(folder / name, str, delimiter=separator, skiprows=header)
        yield name, cells[:, :-1].astype(float), cells[:, -1]


def with_test_sets(folder: Path) -> Iterator[tuple[str, list[np.ndarray]]]:
    mnist = np.load(folder / "mnist.npz")
    train, test = (mnist[f"x_{part}"].reshape(-1, 784) / 255 for part in ("train", "test"))
    yield "MNIST", [train, mnist["y_train"], test, mnist["y_test"]]
    a9a = datasets.load_svmlight_files([folder / "a9a.gz", folder / "a9a.t.gz"])
    for x in a9a[::2]:  # scikit-learn's Perceptron refuses 64-bit indices
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    yield "a9a", a9a


def main(folder: Path, seed: int) -> None:
    contenders = PerceptronClassifier(random_state=seed), Perceptron(random_state=seed)
    table, scores = new_table("5-fold accuracy, %", "data", "torchperc", "scikit-learn"), []
    for name, x, y in tables(folder):
        pipelines = (make_pipeline(StandardScaler(), one) for one in contenders)
        scores.append([100 * cross_val_score(one, x, y, cv=FOLDS).mean() for one in pipelines])
        table.add_row(name, *(f"{score:.1f}" for score in scores[-1]))
    table.add_row("mean", *(f"{score:.2f}" for score in np.mean(scores, 0)))
    print(table)

    table = new_table("Test accuracy, % and fit seconds", "data", "torchperc", "s", "sklearn", "s")
    for name, (x, y, x_test, y_test) in with_test_sets(folder):
        figures = []
        for one in contenders:
            one.fit(x[:99], y[:99])  # loads any compiled code
            start = time.perf_counter()
            one.fit(x, y)
            seconds = time.perf_counter() - start
            figures += [f"{100 * one.score(x_test, y_test):.2f}", f"{seconds:.3f}"]
        table.add_row(name, *figures)
    print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the public data files")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
