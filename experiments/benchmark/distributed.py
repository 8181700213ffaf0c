"""Ranks on this machine against one process, and the inputs of the cost model.

python -m experiments.benchmark.distributed [--ranks 2] [--rows N] [--features D]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from rich.console import Console

import torchperc as tp
from experiments.benchmark.timing import median_seconds, new_table
from torchperc.training.distributed import torchrun_group

_REDUCTIONS = 50
_LARGE_MESSAGE = 2**20  # float64 values


def run_on_loopback(arguments: list[str], ranks: int, timeout: float) -> list[int]:
    """Run Python once for each rank, with one thread and no outside port, and return the codes."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "WORLD_SIZE": str(ranks),
            "TORCHPERC_RENDEZVOUS": Path(folder, "rendezvous").as_uri(),
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": "1",
        }
        start = partial(
            subprocess.Popen, [sys.executable, *arguments], cwd=Path(__file__).parents[2]
        )
        processes = [start(env=environment | {"RANK": str(rank)}) for rank in range(ranks)]
        try:
            return [process.wait(timeout) for process in processes]
        finally:
            for process in processes:
                process.kill()


def _train(loader: Any, epochs: int, distributed: bool) -> None:
    if distributed or dist.get_rank() == 0:
        model = tp.Perceptron(loader.dataset.tensors[0].shape[1])
        rule = tp.optim.Rosenblatt(model.parameters())
        options: dict[str, Any] = {"stop": None, "curves": False, "distributed": distributed}
        tp.fit(model, loader, rule, epochs=epochs, **options)
        loader.set_epoch(0)
    dist.barrier()


def _epoch_seconds(loader: Any, epochs: int, repeats: int) -> tuple[float, float, float]:
    """Return the time of an epoch alone and shared, and of a shared fit's start and end."""
    runs = {
        f"{distributed} {count}": partial(_train, loader, count, distributed)
        for distributed in (False, True)
        for count in (1, 1 + epochs)
    }
    short_alone, long_alone, short, long = median_seconds(runs, repeats).values()
    shared = (long - short) / epochs
    return (long_alone - short_alone) / epochs, shared, short - shared


def _all_reduce_seconds(values: int) -> float:
    message = torch.zeros(values, dtype=torch.float64)
    return median_seconds({"": lambda: dist.all_reduce(message)}, _REDUCTIONS)[""]


def measure(rows: int, features: int, epochs: int, repeats: int) -> None:
    ranks, random = dist.get_world_size(), np.random.default_rng(0)
    x = random.standard_normal((rows, features), np.float32)
    t = (x[:, 0] > 0) ^ (random.random(rows) < 0.05)
    table = new_table(
        f"{rows:,} × {features}, shuffled, {ranks} ranks of one thread",
        *("batch size", "c, one process (ns a row)", "ranks (ns a row)", "speed-up"),
        *("start-up (s)", "bytes a rank adds an epoch"),
    )
    for batch_size in (1, min(2**16, rows // 2), rows):
        loader = tp.loader(x, t, batch_size)
        alone, shared, start_up = _epoch_seconds(loader, epochs, repeats)
        reductions = 1 if batch_size == 1 else len(loader)
        table.add_row(
            *(f"{batch_size:,}", f"{alone / rows * 1e9:.1f}", f"{shared / rows * 1e9:.1f}"),
            *(f"{alone / shared:.2f}", f"{start_up:.2f}"),
            f"{reductions * 8 * (features + 5):,}",
        )
    tiny = tp.loader(x[: ranks * _REDUCTIONS], t[: ranks * _REDUCTIONS], ranks)
    step = _epoch_seconds(tiny, epochs, repeats)[1] / _REDUCTIONS
    latency, large = _all_reduce_seconds(1), _all_reduce_seconds(_LARGE_MESSAGE)
    if dist.get_rank() == 0:
        Console().print(table)
        print(f"S, a step of one row a rank, its all-reduce included: {step * 1e6:.0f} µs")
        print(f"L, an all-reduce of one value: {latency * 1e6:.0f} µs")
        print(f"B, an all-reduce of 8 MiB: {8 * _LARGE_MESSAGE / large / 1e9:.2f} GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"ranks": 2, "rows": 500_000, "features": 256, "epochs": 20, "repeats": 3}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    settings = vars(parser.parse_args())
    ranks = settings.pop("ranks")
    if ranks < 2:
        parser.error("--ranks must be at least 2")
    if "RANK" not in os.environ:
        command = ["-m", "experiments.benchmark.distributed", *sys.argv[1:]]
        sys.exit(any(run_on_loopback(command, ranks, timeout=3600)))
    with torchrun_group():
        measure(**settings)


if __name__ == "__main__":
    main()
