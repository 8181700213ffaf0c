"""Hand-written loops, prediction, start-up and the long sonar run."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.table import Table
from sklearn.linear_model import Perceptron
from torch.utils.data import DataLoader, TensorDataset

import torchperc as tp
from experiments.benchmark import contenders
from experiments.benchmark.timing import median_seconds, new_table, peak_megabytes
from experiments.benchmark.workloads import Workload

# What is compared, and for each side a function and the units of work that it does.
Side = tuple[Callable[[], Any], int]
Duel = tuple[str, Side, Side]

_SONAR_EPOCHS = 275_227


def _stock_loader(x: np.ndarray, t: np.ndarray, batch_size: int) -> DataLoader:
    return DataLoader(TensorDataset(torch.from_numpy(x), torch.from_numpy(t)), batch_size, True)


def _stock_epoch(x: np.ndarray, t: np.ndarray) -> None:
    """One epoch at batch size 1 with nothing from torchperc."""
    model = torch.nn.Linear(x.shape[1], 1)
    sgd = torch.optim.SGD(model.parameters(), lr=1.0)
    for rows, targets in _stock_loader(x, t, 1):
        sgd.zero_grad()
        scores = model(rows)[:, 0]
        (scores * ((scores >= 0).float() - targets)).sum().backward()
        sgd.step()


def _autograd_epoch(batches: Iterable[Any]) -> None:
    model, criterion = tp.Perceptron(64), tp.PerceptronLoss()
    sgd = torch.optim.SGD(model.parameters(), lr=1.0)
    for rows, targets in batches:
        sgd.zero_grad()
        criterion(model(rows), targets).backward()
        sgd.step()


def _rule_epoch(batches: Iterable[Any]) -> None:
    rule = tp.optim.Rosenblatt(tp.Perceptron(64).parameters())
    for rows, targets in batches:
        rule.step(x=rows, t=targets)


def _loops(scratch: Path) -> Iterator[Duel]:
    job, few, some = Workload(200_000, 64), 3000, 20_000
    x, t = job.data()
    fit = contenders.ours(job, x, t, scratch), job.rows * job.epochs
    yield "fit / stock torch loop, an example", fit, (partial(_stock_epoch, x[:few], t[:few]), few)
    for name, size in (("32", 32), ("N", some)):
        loaders = tp.loader(x[:some], t[:some], size), _stock_loader(x[:some], t[:some], size)
        ours, stock = ((partial(_autograd_epoch, loader), some) for loader in loaders)
        yield (
            f"loader / stock DataLoader in an autograd loop, batch {name}, an example",
            ours,
            stock,
        )
    batches = list(tp.loader(x[:few], t[:few]))
    rule, autograd = ((partial(epoch, batches), few) for epoch in (_rule_epoch, _autograd_epoch))
    yield "a rule's step / an autograd step, batch 1", rule, autograd


def _prediction() -> Iterator[Duel]:
    x, t = Workload(1_000_000, 64, dtype="float64").data()
    fitted = [one.fit(x[:999], t[:999]) for one in (tp.PerceptronClassifier(), Perceptron())]
    for rows, calls in ((x, 1), (x[:1], 1000)):

        def predict(one: Any, rows: np.ndarray = rows, calls: int = calls) -> None:
            for _ in range(calls):
                one.predict(rows)

        ours, theirs = ((partial(predict, one), calls * len(rows)) for one in fitted)
        yield f"predict / scikit-learn's, {len(rows):,}×64, a row", ours, theirs


def _start_up(scratch: Path, sonar: Path | None) -> Iterator[Duel]:
    def python(*arguments: str) -> Side:
        command = [sys.executable, *arguments]
        return partial(subprocess.run, command, check=True, capture_output=True), 1

    bare = python("-c", "import torch")
    yield "torchperc --help / import torch", python("-m", "torchperc", "--help"), bare
    if sonar:
        train = python("-m", "torchperc", "train", str(sonar), "--log-dir", str(scratch))
        yield "torchperc train sonar.csv / import torch", train, bare


def _long_run(scratch: Path, sonar: Path) -> Iterator[Duel]:
    cells = np.loadtxt(sonar, str, delimiter=",")
    x, t = cells[:, :-1].astype(float), (cells[:, -1] == "M").astype(int)
    job = Workload(len(x), x.shape[1], "ordered", "float64", passes=_SONAR_EPOCHS)
    plain, logged = (
        contenders.ours(one, x, t, scratch) for one in (job, replace(job, logging=True))
    )
    peer = contenders.mantissa(job, x, t, scratch)
    assert peer
    if (epochs := peer()[0]) != _SONAR_EPOCHS:
        raise RuntimeError(f"mantissa stopped in epoch {epochs}")
    yield f"raw sonar, {_SONAR_EPOCHS:,} epochs / mantissa", (plain, 1), (peer, 1)
    yield "the same with TensorBoard / without", (logged, 1), (plain, 1)


def _duration(seconds: float) -> str:
    unit, scale = next(
        (u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= s
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def interfaces(repeats: int, folder: Path | None) -> Table:
    table = new_table("Other interfaces", "first / second", "first", "second", "second ÷ first")
    sonar = folder and folder / "sonar.csv"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        long_run = _long_run(scratch, sonar) if sonar else ()
        for duels in (_loops(scratch), _prediction(), _start_up(scratch, sonar), long_run):
            for title, first, second in duels:
                seconds = median_seconds({"first": first[0], "second": second[0]}, repeats)
                a, b = seconds["first"] / first[1], seconds["second"] / second[1]
                table.add_row(title, _duration(a), _duration(b), f"{b / a:,.2f}")
    return table


def growth(repeats: int) -> Table:
    """How time and memory follow the size of the job."""
    table = new_table("Growth", "workload", "seconds", "MB")
    base = Workload(200_000, 64)
    huge = Workload(10**6, 10**6, "shuffle", "float64", keep="auto", entries=75)
    jobs = [base, replace(base, rows=2_000_000), replace(base, features=640)]
    for job in [*jobs, replace(base, passes=100), replace(huge, interface="estimator")]:
        run = contenders.ours(job, *job.data(), Path())
        seconds = median_seconds({"run": run}, repeats)["run"]
        table.add_row(str(job), f"{seconds:.3f}", f"{peak_megabytes(run):.0f}")
    return table
