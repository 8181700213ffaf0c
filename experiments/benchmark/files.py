"""python -m experiments.benchmark.files [--rows N] [--repeats R]

Times a CSV file's way to a saved model, beside pandas with scikit-learn, both with their defaults.
"""

import argparse
import contextlib
import io
import multiprocessing
import pickle
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

COLUMNS = 50


def write_table(path: Path, rows: int) -> None:
    """Gaussian features with six digits, and a linear label with 5% of noise."""
    random = np.random.default_rng(0)
    plane = random.normal(size=COLUMNS)
    with path.open("w") as file:
        print(*(f"x{column}" for column in range(COLUMNS)), "label", sep=",", file=file)
        for start in range(0, rows, 10_000):
            x = random.normal(size=(min(10_000, rows - start), COLUMNS))
            t = (x @ plane >= 0) ^ (random.random(len(x)) < 0.05)
            np.savetxt(file, np.column_stack([x, t]), "%.6g", ",")


def ours(path: Path) -> None:
    from torchperc.cli import app

    options = ["--out", f"{path}.model", "--log-dir", f"{path}.log"]
    with contextlib.redirect_stdout(io.StringIO()):
        app(["train", str(path), *options], standalone_mode=False)


def theirs(path: Path) -> None:
    import pandas as pd  # type: ignore[import-untyped]
    from sklearn.linear_model import Perceptron
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = pd.read_csv(path)
    labels = table.pop("label")
    model = make_pipeline(StandardScaler(), Perceptron()).fit(table, labels)
    Path(f"{path}.pickle").write_bytes(pickle.dumps(model))


def measure(contender: Callable[[Path], None], path: Path) -> tuple[float, float]:
    """Return a second run's seconds, and Linux's peak MB for the first, which imports."""
    contender(path)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    start = time.perf_counter()
    contender(path)
    return time.perf_counter() - start, int(peak) / 1024


def main(rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for size in (rows // 10, rows):
            write_table(path, size)
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                runs = [pool.apply(measure, (one, path)) for one in [ours, theirs] * repeats]
            (fast, light), (slow, heavy) = (
                map(statistics.median, zip(*runs[turn::2], strict=True)) for turn in (0, 1)
            )
            print(
                f"{size:>9,} rows: {fast:.2f} s and {light:,.0f} MB; pandas with scikit-learn "
                f"{slow:.2f} s and {heavy:,.0f} MB; {slow / fast:.1f}× as fast"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
