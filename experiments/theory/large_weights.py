"""What does a target with exponentially large weights cost?"""

from pathlib import Path

import numpy as np
import torch

from experiments.theory.common import OUT, figure, run, train
from torchperc import theory
from torchperc.recipe import Recipe


def positive_halfspace(n: int) -> theory.Problem:
    """Return the n + 1 points that fix ((x₁ & x₂) | x₃) & … among the monotone functions."""
    ors = torch.arange(n) % 2 == 0
    # In row i, xᵢ decides the label against all the earlier bits, and no later one decides it.
    x = (~ors).expand(n, n).triu(1) | ors.diag() | (~ors[:, None]).expand(n, n).tril(-1)
    x = torch.vstack([x, ~ors])
    return theory.Problem(x, theory.Nested((False,) * n, tuple(ors[1:]))(x))


def main(out: Path = OUT, n: int = 14, winnow_n: int = 32, epochs: int = 100_000) -> None:
    """Count mistakes until every point is right, on targets that need large weights.

    Shows: the perceptron's mistakes on ODD-MAX-BIT grow exponentially with n. On a positive
    halfspace, each α of Winnow stops converging within the budget at some n, and the smaller α
    that goes on costs exponentially more mistakes.

    Cannot show: that PAC learning fails, since both targets are nested and easy to approximate;
    any asymptotic rate; or that no other α, threshold or budget would serve Winnow better.
    """
    print(main.__doc__)

    def mistakes(recipe: Recipe, problem: theory.Problem, name: str | None) -> float:
        log_dir = out / "large-weights" / name if name else None
        history = train(recipe, problem, epochs=epochs, log_dir=log_dir)
        return history.mistakes if history.converged else np.nan

    sizes, cycling = range(4, n + 1), Recipe(order="ordered")
    perceptron = [mistakes(cycling, theory.odd_max_bit(s), f"perceptron-n{s}") for s in sizes]
    print("perceptron:", *(f"{count:,}" for count in perceptron))

    winnow_sizes, winnow = range(4, winnow_n + 1, 2), {}
    for power in range(2, 13, 2):
        recipe = Recipe("winnow", alpha=1 + 2.0**-power)
        winnow[power] = [
            mistakes(recipe, positive_halfspace(s), None if s % 8 else f"winnow-{power}-n{s}")
            for s in winnow_sizes
        ]
        print(f"Winnow, α = 1 + 2^-{power}:", *(f"{count:,}" for count in winnow[power]))

    with figure(out, "large-weights") as (left, right):
        left.semilogy(sizes, perceptron, "o-", label="cycling through the cube")
        left.set(title="Perceptron on ODD-MAX-BIT", xlabel="variables n", ylabel="mistakes")
        for power, counts in winnow.items():
            right.semilogy(winnow_sizes, counts, ".-", label=f"α = 1 + 1/{2**power}")
        fewest = np.fmin.reduce(list(winnow.values()))
        right.semilogy(winnow_sizes, fewest, "ko", fillstyle="none", label="the best of these")
        right.set(title="Winnow on a positive halfspace", xlabel="variables n")


if __name__ == "__main__":
    run(main)
