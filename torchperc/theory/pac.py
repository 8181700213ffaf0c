"""PAC learning with the perceptron: what the theorem promises, and a learner that can stop."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import torch
from torch.utils.data import TensorDataset

from torchperc.arrays import as_tensor
from torchperc.checks import require_count
from torchperc.model import Perceptron
from torchperc.optim import Rosenblatt
from torchperc.targets import positives
from torchperc.theory.rationals import setting, simplest, square_root


class PacTerms(NamedTuple):
    """The quantities in the PAC theorem; see `pac_terms`."""

    k: float
    alpha: float
    m1: float
    m: int
    sample_size: int


def pac_terms(n: int, epsilon: float, delta: float, c: float) -> PacTerms:
    """Return k = 1/(2c), α = 12(n + 1)/(5kε), m₁ = α², m = ⌈max(m₁, 144 ln(2/δ))⌉ and ⌈2m/ε⌉.

    On uniform examples of a target with gradual constant c, with probability at least 1 − δ, some
    hypothesis that the perceptron holds during the first ⌈2m/ε⌉ examples has error at most ε.

    Example:
        >>> terms = pac_terms(10, epsilon=0.1, delta=0.05, c=3)
        >>> terms.alpha, terms.m
        (1584.0, 2509056)
    """
    error, risk = setting(epsilon, "epsilon", below=1), setting(delta, "delta", below=1)
    c_squared = simplest(setting(c, "c") ** 2)  # c is often a root, such as 4/√3
    m1 = (Fraction(24, 5) * (require_count(n, "n") + 1) / error) ** 2 * c_squared
    if m1 > 1e300:
        raise ValueError("the sample size is above 1e300: raise epsilon, or lower n or c")
    m = max(math.ceil(m1), math.ceil(144 * (math.log(2) - math.log(risk))))
    return PacTerms(0.5 / c, square_root(m1, up=True), float(m1), m, math.ceil(2 * m / error))


def pac_sample_size(n: int, epsilon: float, delta: float, c: float) -> int:
    """Return the theorem's ⌈2m/ε⌉; see `pac_terms`.

    Example:
        >>> pac_sample_size(10, epsilon=0.1, delta=0.05, c=3)
        50181120
    """
    return pac_terms(n, epsilon, delta, c).sample_size


def _evidence(j: int, delta: float) -> float:
    """Hypothesis j gets δ/(j(j + 1)) of the risk, and these shares add up to δ."""
    return math.log(j * (j + 1)) - math.log(delta)


def survival_length(j: int, epsilon: float, delta: float) -> int:
    """Return Lⱼ = ⌈ln(j(j + 1)/δ)/ε⌉, the examples in a row that hypothesis j must get right.

    Example:
        >>> survival_length(1, epsilon=0.1, delta=0.05)
        37
    """
    setting(delta, "delta", below=1)
    return math.ceil(_evidence(require_count(j, "j"), delta) / setting(epsilon, "epsilon", below=1))


@dataclass(frozen=True)
class PacResult:
    """What `pac_learn` found: Pr[the error of `model` ≤ `epsilon`] ≥ 1 − `delta`.

    Attributes:
        reached: Whether the stopping rule fired. If the examples ran out first, `model` is the
            longest survivor, and `epsilon` is what its run supports.
        examples: The examples used.
        mistakes: The mistakes on them.

    Example:
        >>> from torchperc.theory import Nested, UniformCube
        >>> short = pac_learn(UniformCube(10, Nested.random(10)), 0.01, 0.05, max_examples=100)
        >>> short.reached, short.examples
        (False, 100)
    """

    model: Perceptron
    epsilon: float
    delta: float
    reached: bool
    examples: int
    mistakes: int


def pac_learn(
    stream: Iterable[Any], epsilon: float, delta: float, *, max_examples: int = 1_000_000
) -> PacResult:
    """Run Rosenblatt's rule from zero until hypothesis j gets Lⱼ examples in a row right.

    With Lⱼ = ⌈ln(j(j + 1)/δ)/ε⌉, its error is at most ε with probability at least 1 − δ. That holds
    for any distribution and any target, if the examples are fresh and i.i.d.

    Args:
        stream: Gives chunks of (N, n) rows and (N,) labels on the CPU, as `UniformCube` does.
        epsilon: The error to reach.
        delta: The chance allowed for returning a worse model.
        max_examples: The budget.

    Example:
        >>> from torchperc.theory import Nested, UniformCube, exact_error
        >>> target = Nested.random(10)
        >>> result = pac_learn(UniformCube(10, target), epsilon=0.1, delta=0.05)
        >>> result.reached, exact_error(result.model, target) <= result.epsilon
        (True, True)
    """
    needed = survival_length(1, epsilon, delta)
    budget = require_count(max_examples, "max_examples")
    if isinstance(getattr(stream, "dataset", stream), TensorDataset):
        raise ValueError("the guarantee needs fresh i.i.d. examples, not the rows of a fixed set")
    model = None
    examples = mistakes = run = longest = 0
    for chunk in stream:
        x, t = _rows(chunk)
        if model is None:
            model, survivor = (Perceptron(x.shape[1], dtype=torch.float64) for _ in range(2))
            rule, proved = Rosenblatt(model.parameters()), 1.0
        while len(x) and examples < budget:
            size = min(len(x), needed - run, budget - examples)
            wrong = (model.predict(x[:size]) != t[:size]).nonzero()
            right = int(wrong[0]) if len(wrong) else size
            run, examples = run + right, examples + right
            if run == needed:
                return PacResult(model, epsilon, delta, True, examples, mistakes)
            if run > longest:
                survivor.load_state_dict(model.state_dict())
                longest, proved = run, min(_evidence(mistakes + 1, delta) / run, 1.0)
            if len(wrong):
                rule.step(x=x[right], t=t[right])
                examples, mistakes, run = examples + 1, mistakes + 1, 0
                needed = survival_length(mistakes + 1, epsilon, delta)
            used = min(right + 1, size)
            x, t = x[used:], t[used:]
        if examples == budget:
            break
    if not examples:
        raise ValueError("the stream gave no examples")
    return PacResult(survivor, proved, delta, False, examples, mistakes)


def _rows(chunk: Any) -> tuple[torch.Tensor, torch.Tensor]:
    if not isinstance(chunk, tuple | list) or len(chunk) != 2:
        raise ValueError("the stream must give pairs (x, t) of rows and their labels")
    x, t = torch.atleast_2d(as_tensor(chunk[0], "x")), as_tensor(chunk[1], "t").flatten()
    if x.ndim != 2 or len(x) != len(t):
        raise ValueError(f"a chunk has x of shape {tuple(x.shape)}, but {len(t)} labels")
    return x.double(), positives(t)
