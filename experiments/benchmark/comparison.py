"""python -m experiments.benchmark.comparison FILE [--seeds S] [--epochs E]"""

import argparse
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import Perceptron

import torchperc as tp
from experiments.benchmark.timing import median_seconds
from torchperc.files.examples import read_examples
from torchperc.sampling import ORDERS
from torchperc.scaling import Scaling


def scikit_learn(
    x: np.ndarray, t: np.ndarray, orders: Sequence[str], seeds: int, epochs: int, n_jobs: int
) -> None:
    """One fit for each order and seed. It has only two orders, so the nearer one stands in."""

    def fit(order: str, seed: int) -> None:
        shuffle = order in ("iid", "shuffle")
        Perceptron(max_iter=epochs, tol=None, shuffle=shuffle, random_state=seed).fit(x, t)

    with ThreadPoolExecutor(n_jobs) as pool:  # its training loop releases the GIL too
        for done in [pool.submit(fit, order, seed) for order in orders for seed in range(seeds)]:
            done.result()


def main(file: Path, seeds: int, epochs: int, n_jobs: int, repeats: int, dtype: str) -> None:
    examples = read_examples(file)
    x, t = Scaling.for_rule(examples.x, "rosenblatt")(examples.x).astype(dtype), examples.t
    ours = partial(tp.compare, x, t, seeds=seeds, epochs=epochs, n_jobs=n_jobs)
    theirs = partial(scikit_learn, x, t, seeds=seeds, epochs=epochs, n_jobs=n_jobs)
    print(
        f"{x.shape[0]:,} × {x.shape[1]} {dtype}, {seeds} seeds, {epochs} epochs, {n_jobs} threads"
    )

    (seconds,) = median_seconds({"": partial(ours, batch_sizes=[1, 32, "N"])}, repeats).values()
    print(f"5 orders × 3 batch sizes: {seconds:.2f} s")
    # `compare` runs a deterministic order once; the random orders alone get no such saving.
    for name, orders in (("5 orders", ORDERS), ("3 random orders", ("iid", "shuffle", "once"))):
        runs: dict[str, Callable[[], object]] = {
            "ours": partial(ours, orders=orders),
            "theirs": partial(theirs, orders),
        }
        fast, slow = median_seconds(runs, repeats).values()
        print(f"batch size 1, {name}: {fast:.3f} s, scikit-learn {slow:.3f} s, {slow / fast:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time compare beside as many scikit-learn fits.")
    parser.add_argument("file", type=Path, help="a labelled table, such as UCI spambase")
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--n-jobs", type=int, default=os.cpu_count())
    parser.add_argument("--dtype", choices=["float64", "float32"], default="float64")
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
