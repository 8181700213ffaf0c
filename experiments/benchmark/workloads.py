"""The training jobs that are timed, and their data."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file


@dataclass(frozen=True)
class Workload:
    """Data and settings. Every contender starts from zero, with step 1.

    Attributes:
        noise: The share of labels that are wrong. With none, a peer may stop early.
        entries: The stored values a row, if x is sparse.
        file: Real data to use in place of synthetic rows.
    """

    rows: int
    features: int
    order: str = "shuffle"
    dtype: str = "float32"
    rule: str = "rosenblatt"
    batch_size: int | str = 1
    keep: str = "last"
    classes: int = 2
    entries: int = 0
    noise: float = 0.05
    layout: str = "C"
    interface: str = "fit"
    logging: bool = False
    file: Path | None = None
    passes: int | None = None

    @property
    def epochs(self) -> int:
        """Ten, or on small data enough for 200,000 examples."""
        return self.passes or max(10, 200_000 // self.rows)

    def __str__(self) -> str:
        words = [self.file.name if self.file else f"{self.rows}×{self.features}", self.order]
        for field in fields(self)[3:]:
            value = getattr(self, field.name)
            if value != field.default and field.name != "file":
                bare = field.name in ("dtype", "rule", "keep", "interface")
                words.append(value if bare else f"{field.name}={value}")
        return " ".join(words)

    def data(self) -> tuple[Any, np.ndarray]:
        if self.file:
            return _read(self.file, self.dtype)
        random, shape = np.random.default_rng(0), (self.rows, self.features)
        x: Any
        if self.entries:
            # One column from each stretch, so that a row's columns are distinct and sorted.
            stretch = self.features // self.entries
            columns = random.integers(stretch, size=(self.rows, self.entries), dtype=np.int32)
            columns += np.arange(self.entries, dtype=np.int32) * stretch
            starts = np.arange(self.rows + 1, dtype=np.int32) * self.entries
            values = random.random(columns.size, np.dtype(self.dtype))
            x = sparse.csr_matrix((values, columns.ravel(), starts), shape)
        elif "winnow" in self.rule:
            x = (random.random(shape, np.float32) < 0.3).astype(self.dtype)
        else:
            x = random.standard_normal(shape, np.dtype(self.dtype))
        plane = random.standard_normal((self.features, self.classes)).astype(self.dtype)
        scores = x @ (abs(plane) * [0, 1] if self.rule == "winnow" else plane).astype(self.dtype)
        t = (scores - np.median(scores, 0)).argmax(1)
        wrong = (t + random.integers(1, self.classes, self.rows)) % self.classes
        t = np.where(random.random(self.rows) < self.noise, wrong, t)
        return np.asfortranarray(x) if self.layout == "F" else x, t


def _read(path: Path, dtype: str) -> tuple[Any, np.ndarray]:
    if path.suffix == ".gz":
        x, labels = load_svmlight_file(path, dtype=dtype)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    else:
        cells = np.loadtxt(path, str, delimiter=",", skiprows=int(path.suffix == ".data"))
        x, labels = cells[:, :-1].astype(dtype), cells[:, -1]
        x = (x - x.mean(0)) / x.std(0)
    return x, np.unique(labels, return_inverse=True)[1]


def _both_orders(*workloads: Workload) -> Iterator[Workload]:
    return (replace(one, order=order) for one in workloads for order in ("ordered", "shuffle"))


def shapes(fresh: bool) -> Iterator[Workload]:
    """The classic rule through `fit`, from small to large; or on shapes drawn just now."""
    if not fresh:
        sizes = [(5000, 57), (1_000_000, 8), (200_000, 64), (100_000, 256), (10_000, 2048)]
        return _both_orders(Workload(208, 60, noise=0.25), *(Workload(*size) for size in sizes))
    random = np.random.default_rng()
    widths = sorted(int(10 ** random.uniform(0.5, 3.2)) for _ in range(6))
    sizes = [(max(int(10 ** random.uniform(4, 7.5)) // d, 8 * d), d) for d in widths]
    return _both_orders(*(Workload(*size, noise=0.1) for size in sizes))


def features(fresh: bool) -> Iterator[Workload]:
    """One change at a time from a middling job."""
    random = np.random.default_rng()
    size = (int(random.integers(20_000, 200_000)), int(random.integers(9, 200)))
    base = Workload(*size) if fresh else Workload(100_000, 61)
    yield Workload(150, 4, noise=0.1, passes=10)
    yield replace(base, passes=1)
    yield from _both_orders(Workload(5000, 57, passes=400))
    yield from _both_orders(Workload(2_000_000, 64), replace(base, dtype="float64"))
    yield from (replace(base, order=order) for order in ("iid", "once", "sorted"))
    yield from (replace(base, rule=rule) for rule in ("sgd", "lnu", "winnow", "balanced-winnow"))
    yield from (replace(base, batch_size=size) for size in (32, "N"))
    yield from (replace(base, noise=noise) for noise in (0, 0.3))
    yield from (replace(base, layout="F"), replace(base, logging=True))
    yield from (replace(base, keep="average"), replace(base, classes=5))
    yield replace(base, features=47_000, entries=75)


def estimator(fresh: bool) -> Iterator[Workload]:
    base = Workload(200_000, 64, dtype="float64", interface="estimator")
    if fresh:
        base = replace(base, features=int(np.random.default_rng().integers(9, 200)))
    yield replace(base, rows=150, features=4, classes=3, passes=10)
    yield from _both_orders(replace(base, keep="average"))
    for dtype in ("float32", "float64"):
        yield replace(base, rows=20_000, features=784, classes=10, dtype=dtype)
        yield from _both_orders(replace(base, features=47_000, entries=75, dtype=dtype))


def real_files(folder: Path) -> Iterator[Workload]:
    for name in ("sonar.csv", "phoneme.csv", "spambase.data", "a9a.gz"):
        x, _ = _read(folder / name, "float32")
        entries = x.nnz // x.shape[0] if sparse.issparse(x) else 0
        yield Workload(x.shape[0], x.shape[1], entries=entries, file=folder / name)
