"""python -m experiments.benchmark [--epochs E] [--fresh-shapes] [--sonar FILE]"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from rich import print
from rich.table import Table

import torchperc as tp
from experiments.benchmark import contenders
from experiments.benchmark.timing import median_seconds, new_table
from torchperc.files.examples import read_examples

# Rows, features, and the share of flipped labels, which keeps every peer from stopping early.
Shape = tuple[int, int, float]
SHAPES = [
    (208, 60, 0.25),
    (5_000, 57, 0.05),
    (1_000_000, 8, 0.05),
    (200_000, 64, 0.05),
    (100_000, 256, 0.05),
    (10_000, 2_048, 0.05),
]
SONAR_EPOCHS = 275_227


def fresh_shapes(count: int) -> list[Shape]:
    """Draw shapes that nothing was tuned to."""
    random = np.random.default_rng()
    widths = sorted(int(10 ** random.uniform(0.5, 3.2)) for _ in range(count))
    return [(max(int(10 ** random.uniform(4, 7.5)) // d, 8 * d), d, 0.1) for d in widths]


def run_exactly(
    train: Callable[..., int], x: np.ndarray, t: np.ndarray, epochs: int, order: str
) -> None:
    if (ran := train(x, t, epochs, order)) != epochs:
        raise RuntimeError(f"{train} stopped after {ran} of {epochs} epochs; use fewer")


def against_peers(shapes: list[Shape], epochs: int | None, repeats: int) -> Table:
    trainers = {
        "torchperc": contenders.ours,
        "mantissa": contenders.mantissa,
        "sklearn": contenders.scikit_learn,
    }
    table = new_table("fit, ns an example", "shape", "epochs", "order", *trainers, "× best")
    ratios = []
    for rows, features, noise in shapes:
        x, t = contenders.noisy_halfspace(rows, features, noise)
        passes = epochs or max(10, 200_000 // rows)
        for order in ("ordered", "shuffle"):
            runs = {
                name: partial(run_exactly, train, x, t, passes, order)
                for name, train in trainers.items()
            }
            ours, *peers = (
                s / (rows * passes) * 1e9 for s in median_seconds(runs, repeats).values()
            )
            ratios.append(min(peers) / ours)
            figures = (f"{value:.1f}" for value in (ours, *peers, ratios[-1]))
            table.add_row(f"{rows}×{features}", str(passes), order, *figures)
    table.caption = f"geometric mean: {statistics.geometric_mean(ratios):.1f}× the fastest peer"
    return table


def against_stock_torch(repeats: int) -> Table:
    x, t = contenders.noisy_halfspace(200_000, 64, 0.05)
    table = new_table("64 features, shuffled, ns an example", "work", "torchperc", "stock", "×")

    def add(work: str, ours: float, stock: float) -> None:
        table.add_row(work, *(f"{value:,.1f}" for value in (ours * 1e9, stock * 1e9, stock / ours)))

    few = 5_000  # the stock loop costs the same for each example, however many there are
    runs: dict[str, Callable[[], object]] = {
        "ours": partial(contenders.ours, x, t, 10, "shuffle"),
        "stock": partial(contenders.stock_torch_epoch, x[:few], t[:few]),
    }
    ours, stock = median_seconds(runs, repeats).values()
    add("fit, batch size 1", ours / (10 * len(x)), stock / few)

    rows = 20_000
    x, t = x[:rows], t[:rows]
    for name, size in (("1", 1), ("32", 32), ("N", rows)):
        loaders = {"ours": tp.loader(x, t, size), "stock": contenders.stock_loader(x, t, size)}
        runs = {key: partial(contenders.autograd_epoch, one, 64) for key, one in loaders.items()}
        ours, stock = median_seconds(runs, repeats).values()
        add(f"own autograd loop, batch size {name}", ours / rows, stock / rows)
    return table


def on_sonar(path: Path, repeats: int) -> Table:
    examples = read_examples(path)
    x, t = examples.x, 1 - examples.t  # mines are class 1
    with tempfile.TemporaryDirectory() as folder:
        trainers: dict[str, Callable[..., int]] = {
            "torchperc": contenders.ours,
            "torchperc, TensorBoard on": partial(contenders.ours, log_dir=Path(folder)),
            "mantissa": contenders.mantissa,
        }
        # mantissa computes in float32 and may separate the data sooner, so count its epochs.
        ran = {name: train(x, t, SONAR_EPOCHS, "ordered") for name, train in trainers.items()}
        runs = {
            name: partial(train, x, t, ran[name], "ordered") for name, train in trainers.items()
        }
        seconds = median_seconds(runs, repeats)
    table = new_table("raw sonar, stored order", "library", "epochs", "seconds", "ns an example")
    for name, taken in seconds.items():
        each = taken / (ran[name] * len(x)) * 1e9
        table.add_row(name, f"{ran[name]:,}", f"{taken:.3f}", f"{each:.1f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description="Time torchperc beside its peers.")
    parser.add_argument("--epochs", type=int, help="default: 10, or enough for 200,000 examples")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--fresh-shapes", action="store_true", help="draw random shapes")
    parser.add_argument("--peers-only", action="store_true", help="skip the stock torch loops")
    parser.add_argument("--sonar", type=Path, help="the UCI sonar file, for the long run")
    options = parser.parse_args()
    shapes = fresh_shapes(len(SHAPES)) if options.fresh_shapes else SHAPES
    print(against_peers(shapes, options.epochs, options.repeats))
    if not options.peers_only:
        print(against_stock_torch(options.repeats))
    if options.sonar:
        print(on_sonar(options.sonar, options.repeats))


if __name__ == "__main__":
    main()
