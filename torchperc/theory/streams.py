"""Sources that make their examples as they are read, in (x, t) chunks."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from torchperc.arrays import as_tensor
from torchperc.checks import require_count
from torchperc.theory.cube import labelled_by
from torchperc.theory.problems import Problem, require_size, sylvester, unit_vectors
from torchperc.theory.units import bias_first

Chunk = tuple[Tensor, Tensor]


class Stream(IterableDataset):
    """Fresh i.i.d. examples. Every pass gives the same ones, and only one chunk is ever held.

    A chunk is a pair of (N, n) float32 rows and their (N,) 0/1 labels.

    Args:
        n: The length of a row.
        examples: Where a pass ends; by default never.
        chunk: The rows in a chunk.
        seed: With `chunk`, fixes the examples.

    Example:
        >>> [len(t) for x, t in UniformSphere(3, examples=10, chunk=4)]
        [4, 4, 2]
    """

    def __init__(
        self, n: int, *, examples: int | None = None, chunk: int = 4096, seed: int = 0
    ) -> None:
        require_size(chunk, n)
        self.n, self.chunk, self.seed = n, chunk, require_count(seed, "seed", least=0)
        self.examples = None if examples is None else require_count(examples, "examples")

    def _draw(self, random: np.random.Generator) -> Chunk:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Chunk]:
        worker = get_worker_info()  # a DataLoader's workers share the chunks out
        for index in itertools.count(*((worker.id, worker.num_workers) if worker else ())):
            left = self.chunk if self.examples is None else self.examples - index * self.chunk
            if left <= 0:
                return
            x, t = self._draw(np.random.default_rng([self.seed, 2, index]))
            yield x[:left], t[:left]

    def take(self, rows: int) -> Problem:
        """Return the first examples as a finite dataset."""
        require_size(rows, self.n)
        if self.examples is not None and rows > self.examples:
            raise ValueError(f"the stream has only {self.examples:,} examples, not {rows:,}")
        x, t = zip(*itertools.islice(self, -(-rows // self.chunk)), strict=True)
        return Problem(torch.cat(x)[:rows], torch.cat(t)[:rows])


class UniformCube(Stream):
    """Uniform (N, n) rows of bits, labelled by `target`: a `Nested`, a `Perceptron` or a function.

    The options are those of `Stream`.

    Example:
        >>> UniformCube(3, lambda x: x.sum(1) >= 2).take(100).x.shape
        torch.Size([100, 3])
    """

    def __init__(self, n: int, target: Callable[[Tensor], Any], **options: Any) -> None:
        super().__init__(n, **options)
        if not callable(target):
            raise ValueError("the target must be a function from rows of bits to labels")
        self.target = target

    def _draw(self, random: np.random.Generator) -> Chunk:
        size = self.chunk * self.n
        bits = np.unpackbits(np.frombuffer(random.bytes(size // 8 + 1), np.uint8), count=size)
        x = torch.from_numpy(bits.astype(np.float32)).view(self.chunk, self.n)
        label = getattr(self.target, "predict", self.target)  # calling a model gives scores
        return x, labelled_by(label, x).long()


class UniformSphere(Stream):
    """Uniform rows on the unit sphere, labelled by the random plane normal·x ≥ 0.

    The options are those of `Stream`.

    Example:
        >>> sphere = UniformSphere(5)
        >>> round(sphere.error((-sphere.normal, 0)), 6)
        1.0
    """

    def __init__(self, n: int, **options: Any) -> None:
        super().__init__(require_count(n, "n", least=2), **options)
        self.normal = unit_vectors(np.random.default_rng([self.seed, 1]), 1, n)[0]

    def _draw(self, random: np.random.Generator) -> Chunk:
        x = unit_vectors(random, self.chunk, self.n).astype(np.float32)
        return torch.from_numpy(x), torch.from_numpy(x @ self.normal >= 0).long()

    def error(self, unit: Any) -> float:
        """Return angle(w, normal)/π, the exact error of a unit with threshold 0."""
        bias, *weights = map(float, bias_first(unit, self.n))
        if bias:
            raise ValueError("the angle gives the error only at threshold 0: use bias=False")
        if not any(weights):
            return 0.5
        along = self.normal @ weights
        return math.atan2(np.linalg.norm(weights - along * self.normal), along) / math.pi


class HadamardAdversary(IterableDataset):
    """n examples of the target x₁, each chosen against the learner as it is at that moment.

    For each Hadamard row h it gives (1 − h)/2 with label 0 if the learner fires on (1 + h)/2, and
    otherwise (1 + h)/2 with label 1. Each chunk is one row. Later passes replay the first.

    Args:
        n: The length of a row, a power of 2.
        predict: The learner's present answer for a (1, n) row, such as `model.predict`.

    Example:
        >>> import torchperc as tp
        >>> model = tp.Perceptron(16)
        >>> rule = tp.optim.Rosenblatt(model.parameters())
        >>> tp.fit(model, HadamardAdversary(16, model.predict), rule, epochs=1).mistakes
        16
    """

    def __init__(self, n: int, predict: Callable[[Tensor], Any]) -> None:
        self._positives, self._predict = (1 + sylvester(n)) / 2, predict
        self._shown: list[Tensor] = []

    def __iter__(self) -> Iterator[Chunk]:
        if get_worker_info():
            raise ValueError("the adversary must see the live learner, so use num_workers=0")
        for index, x in enumerate(self._positives.split(1)):
            if index == len(self._shown):
                self._shown.append(1 - x if as_tensor(self._predict(x), "the answer") > 0 else x)
            yield self._shown[index], self._shown[index][:, 0].long()

    def shown(self) -> Problem:
        """Return the examples given so far as a finite dataset."""
        x = torch.cat([self._positives[:0], *self._shown])
        return Problem(x, x[:, 0])
