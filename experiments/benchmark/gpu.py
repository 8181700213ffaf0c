"""python -m experiments.benchmark.gpu: the GPU backend against its three targets."""

from collections.abc import Callable
from functools import partial

import torch
from rich.console import Console
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

import torchperc as tp
from experiments.benchmark.timing import median_seconds, new_table

FEATURES = 128
_STOCK_ROWS = 5000  # enough to time a loop that is this slow


def noisy_rows(rows: int, device: str) -> tuple[Tensor, Tensor]:
    """Gaussian rows with 5% of their labels flipped, so that no run stops early."""
    random = torch.Generator(device).manual_seed(0)
    x = torch.randn(rows, FEATURES, generator=random, device=device)
    return x, (x.sum(1) > 0) ^ (torch.rand(rows, generator=random, device=device) < 0.05)


def seconds(repeats: int, *contenders: Callable[[], object]) -> list[float]:
    def finished(run: Callable[[], object]) -> None:
        run()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    runs = {str(index): partial(finished, run) for index, run in enumerate(contenders)}
    return list(median_seconds(runs, repeats).values())


def fused_fit(loader: DataLoader, epochs: int, device: str) -> None:
    model = tp.Perceptron(FEATURES, device=device)
    rule = tp.optim.Rosenblatt(model.parameters())
    tp.fit(model, loader, rule, epochs=epochs, stop=None, curves=False, backend="fused")


def many_runs(device: str, rows: int, epochs: int, seeds: int) -> float:
    """Return how many times faster `compare` is than on all the CPU's cores."""
    x, t = noisy_rows(rows, device)
    compare = partial(tp.compare, orders="shuffle", seeds=seeds, epochs=epochs, backend="fused")
    ours, cpu = seconds(1, partial(compare, x, t), partial(compare, x.cpu(), t.cpu()))
    return cpu / ours


def one_run(device: str, rows: int, epochs: int) -> float:
    """Return how many times faster a row is than in the stock loop, at batch size 1."""
    x, t = noisy_rows(rows, device)
    few = TensorDataset(x[:_STOCK_ROWS], t[:_STOCK_ROWS])

    def stock() -> None:
        model = torch.nn.Linear(FEATURES, 1, device=device)
        sgd = torch.optim.SGD(model.parameters(), lr=1.0)
        for row, target in DataLoader(few, shuffle=True):
            sgd.zero_grad()
            scores = model(row)[:, 0]
            (scores * ((scores >= 0).float() - target.float())).sum().backward()
            sgd.step()

    ours, theirs = seconds(3, partial(fused_fit, tp.loader(x, t), epochs, device), stock)
    return (theirs / len(few)) / (ours / (rows * epochs))


def gd_bandwidth(device: str, rows: int, epochs: int) -> float:
    """Return GD's share of a copy's bandwidth. An epoch reads x twice; a copy reads and writes."""
    x, t = noisy_rows(rows, device)
    gd = partial(fused_fit, tp.loader(x, t, "N"), epochs, device)
    ours, copy = seconds(5, gd, partial(torch.empty_like(x).copy_, x))
    return copy * epochs / ours


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA device, and torch finds none.")
    table = new_table(torch.cuda.get_device_name(), "Case", "Measured", "Target on an H100")
    runs = many_runs("cuda", 100_000, epochs=10, seeds=4096)
    table.add_row("4,096 runs on 100,000 × 128, against every CPU core", f"{runs:.1f}×", "5×")
    one = one_run("cuda", 100_000, epochs=10)
    table.add_row("One run at batch size 1, against the stock CUDA loop", f"{one:.0f}×", "100×")
    # Large enough that launches do not count, and small enough to copy.
    rows = min(2**24, torch.cuda.mem_get_info()[0] // (4 * 4 * FEATURES))
    share = gd_bandwidth("cuda", rows, epochs=50)
    table.add_row(f"GD on {rows:,} × 128, as a share of memory bandwidth", f"{share:.0%}", "70%")
    Console().print(table)


if __name__ == "__main__":
    main()
