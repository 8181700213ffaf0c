"""Training past memory: speed against rows in memory, and a file larger than a memory cap.

python -m experiments.benchmark.streaming [--capped [--room MIB]]
"""

import argparse
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from torch.utils.data import IterableDataset

import torchperc as tp
from experiments.benchmark.timing import median_seconds, new_table

FEATURES, CHUNK_ROWS, MIB = 256, 8192, 2**20


class FileChunks(IterableDataset):
    """Reads a file of float32 rows, a chunk at a time."""

    def __init__(self, path: Path, t: np.ndarray) -> None:
        self.path, self.t = path, t

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with self.path.open("rb") as file:
            for start in range(0, len(self.t), CHUNK_ROWS):
                x = np.fromfile(file, np.float32, CHUNK_ROWS * FEATURES)
                yield x.reshape(-1, FEATURES), self.t[start : start + CHUNK_ROWS]


def write_rows(path: Path, chunks: int, dtype: type, noise: float) -> np.ndarray:
    """Write rows of bits, and return their labels: the first bit, now and then flipped."""
    random, labels = np.random.default_rng(0), []
    with path.open("wb") as file:
        for _ in range(chunks):
            x = random.integers(2, size=(CHUNK_ROWS, FEATURES), dtype=bool)
            labels.append(x[:, 0] ^ (random.random(CHUNK_ROWS) < noise))
            x.astype(dtype).tofile(file)
    return np.concatenate(labels)


def mapped(path: Path, dtype: type) -> np.ndarray:
    return np.memmap(path, dtype, "r").reshape(-1, FEATURES)


def train(loader: Any, epochs: int, dtype: torch.dtype = torch.float32, **options: Any) -> Any:
    model = tp.Perceptron(FEATURES, dtype=dtype)
    rule = tp.optim.Rosenblatt(model.parameters())
    return tp.fit(model, loader, rule, epochs=epochs, stop=None, backend="fused", **options)


def speeds(folder: Path, chunks: int = 24, epochs: int = 10) -> None:
    floats, small = folder / "float32", folder / "uint8"
    t = write_rows(floats, chunks, np.float32, 0.05)
    write_rows(small, chunks, np.uint8, 0.05)
    in_memory = np.array(mapped(floats, np.float32))
    sources: dict[str, Callable[..., Any]] = {
        "in memory": partial(tp.loader, in_memory, t),
        "mapped float32": partial(tp.loader, mapped(floats, np.float32), t),
        "mapped uint8": partial(tp.loader, mapped(small, np.uint8), t),
        "stream from a file": partial(tp.loader, FileChunks(floats, t)),
    }
    title = f"{len(t):,} × {FEATURES}, batch size 1, {epochs} epochs, from the page cache"
    table = new_table(title, "order", "rows from", "ns a row", "speed against memory")
    for order in ("ordered", "shuffle"):
        runs = {
            name: partial(train, source(order=order), epochs, curves=False)
            for name, source in sources.items()
        }
        seconds = median_seconds(runs, repeats=5)
        for name, taken in seconds.items():
            each = taken / epochs / len(t) * 1e9
            table.add_row(order, name, f"{each:.0f}", f"{seconds['in memory'] / taken:.0%}")
    Console().print(table)


def _data_bytes() -> int:
    found = re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def under_a_cap(folder: Path, room_mib: int, whole_process: bool) -> dict[str, Any]:
    """Allow `room_mib` beyond what the libraries hold, and train on four times as much.

    With `whole_process`, the file is four times the libraries and the room together.
    """
    import resource

    path = folder / "rows"

    def error_rates(t: np.ndarray) -> dict[str, float]:
        runs = {
            "mapped": train(tp.loader(mapped(path, np.float32), t), 1),
            "mapped, converted": train(tp.loader(mapped(path, np.float32), t), 1, torch.float64),
            "stream": train(tp.loader(FileChunks(path, t)), 1),
        }
        return {name: float(run.curves["train/error_rate"][-1]) for name, run in runs.items()}

    for dtype in (torch.float32, torch.float64):  # loads the libraries and the kernels
        train(tp.loader(np.eye(2, FEATURES), [0, 1]), 1, dtype)
    cap = _data_bytes() + room_mib * MIB
    file_bytes = 4 * (cap if whole_process else room_mib * MIB)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    t = write_rows(path, -(-file_bytes // (CHUNK_ROWS * FEATURES * 4)), np.float32, 0)
    report = {"cap_mib": cap // MIB, "room_mib": room_mib, "file_mib": path.stat().st_size // MIB}
    try:
        np.fromfile(path, np.float32)
    except MemoryError:
        return report | {"loading_it_fails": True, "error_rates": error_rates(t)}
    return report | {"loading_it_fails": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capped", action="store_true", help="train under a cap (Linux)")
    parser.add_argument("--room", type=int, help="a quicker check: a file of four times these MiB")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.capped:
            print(json.dumps(under_a_cap(Path(folder), arguments.room or 256, not arguments.room)))
        else:
            speeds(Path(folder))


if __name__ == "__main__":
    main()
