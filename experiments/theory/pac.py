"""How many examples does a nested function need, and how many does the theorem ask for?"""

from functools import partial
from pathlib import Path

import numpy as np

import torchperc as tp
from experiments.theory.common import OUT, figure, follow, growing_chunks, run
from torchperc import theory


def main(
    out: Path = OUT, n: int = 10, epsilon: float = 0.1, delta: float = 0.05, targets: int = 1000
) -> None:
    """Learn random nested functions from uniform examples, and compute the errors exactly.

    Shows: the stopping rule keeps its (ε, δ) promise with a tiny part of the theorem's sample.

    Cannot show: that the theorem is loose for every gradual class. These targets are random
    nested ones, most of whose labels a few variables decide.
    """
    print(main.__doc__)

    def source(size: int, seed: int) -> theory.UniformCube:
        return theory.UniformCube(size, theory.Nested.random(size, seed), seed=seed)

    def learn(size: int, count: int) -> np.ndarray:
        """Return the examples used and the exact error, for each of `count` targets."""
        cubes = [source(size, seed) for seed in range(count)]
        results = [(theory.pac_learn(cube, epsilon, delta), cube.target) for cube in cubes]
        return np.array([(r.examples, theory.exact_error(r.model, f)) for r, f in results], float).T

    used, errors = learn(n, targets)
    print(f"{(errors > epsilon).sum()} of {targets:,} results have an error above {epsilon}")
    print(f"error: median {np.median(errors):.3f}, largest {errors.max():.3f}")
    print(f"examples: median {np.median(used):,.0f}, most {used.max():,.0f}")

    curves, few = [], max(targets // 25, 2)
    for seed in range(2 * few):
        cube, log_dir = source(n, seed), out / "pac" / f"target-{seed}" if seed < 5 else None
        error = partial(theory.exact_error, target=cube.target)
        seen, curve = follow(tp.Perceptron(n), growing_chunks(cube, 10_000), error, log_dir)
        curves.append(curve)

    sizes = [n // 2 + 1, n, 2 * n, 3 * n]
    needed = [np.median(learn(size, few)[0]) for size in sizes]
    promised = [theory.pac_sample_size(s, epsilon, delta, theory.NESTED_CONSTANT) for s in sizes]

    with figure(out, "pac") as (left, right):
        low, median, high = np.quantile(curves, [0.05, 0.5, 0.95], axis=0)
        left.semilogx(seen, median, label=f"median of {len(curves)} targets")
        left.fill_between(seen, low, high, alpha=0.2, label="5% to 95%")
        left.axhline(epsilon, color="C3", linestyle="--", label="ε")
        left.axvline(np.median(used), color="gray", linestyle=":", label="median stop")
        left.set(title=f"The current hypothesis, n = {n}", xlabel="examples", ylabel="exact error")
        right.semilogy(sizes, needed, "o-", label=f"the stopping rule, median of {few} targets")
        right.semilogy(sizes, promised, "o--", label="the theorem, c = 4/√3")
        right.set(title=f"ε = {epsilon}, δ = {delta}", xlabel="variables n", ylabel="examples")


if __name__ == "__main__":
    run(main)
