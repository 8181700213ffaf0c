"""How near do the mistakes come to their bounds?"""

from pathlib import Path

import numpy as np

from experiments.theory.common import OUT, figure, run, train
from torchperc import theory
from torchperc.recipe import Recipe


def main(out: Path = OUT, rows: int = 2000, n: int = 10, seeds: int = 10, steps: int = 8) -> None:
    """Count mistakes until convergence, as the margin and then the step ν vary.

    Shows: no shuffle exceeds a bound; mistakes grow as the margin shrinks; and a small ν costs
    mistakes from threshold 1, though far fewer than the bound allows.

    Cannot show: the worst order. The bounds cover every order, and these are random ones.
    """
    print(main.__doc__)

    def most_mistakes(problem: theory.Problem, name: str, rule: str, nu: float) -> int:
        proof = {"observers": [theory.MistakeBound()], "log_dir": out / "bounds" / name}
        return max(
            train(
                Recipe(rule, seed=seed, lr=nu), problem, epochs=10**6, **({} if seed else proof)
            ).mistakes
            for seed in range(seeds)
        )

    by_margin = []
    for margin in 0.5 ** np.arange(1, steps + 1):
        problem = theory.with_margin(rows, n, margin)
        made = most_mistakes(problem, f"margin-{margin:g}", "rosenblatt", 1)
        by_margin.append((margin, made, theory.novikoff_bound(problem.x, problem.t)))
        print("margin {:<10g} {:>6,} mistakes, bound {:,}".format(*by_margin[-1]))

    problem, by_nu = theory.with_margin(rows, n, 0.05), []
    x, t = problem.x, problem.t
    v, c = theory.certify(x, t).threshold_one(0.5), 0.5
    limit = theory.largest_nu(x, c)
    for nu in 4.0 ** -np.arange(-1, steps - 1):
        made = most_mistakes(problem, f"nu-{nu:g}", "lnu", nu)
        fixed = theory.lnu_bound(x, t, v, c, nu) if nu <= limit else np.nan
        by_nu.append((nu, made, theory.novikoff_bound(x, t, nu=nu), fixed))
        print("ν {:<15g} {:>6,} mistakes, bound {:,}".format(*by_nu[-1]))

    with figure(out, "bounds") as (left, right):
        margins, mistakes, bounds = np.transpose(by_margin)
        left.loglog(margins, mistakes, "o-", label=f"most mistakes in {seeds} shuffles")
        left.loglog(margins, bounds, "--", label="(R/γ)²")
        left.set(title="From zero", xlabel="margin γ", ylabel="mistakes")
        nus, mistakes, bounds, fixed_bounds = np.transpose(by_nu)
        right.loglog(nus, mistakes, "o-", label=f"most mistakes in {seeds} shuffles")
        right.loglog(nus, bounds, "--", label="(R² + 2/ν)/γ²")
        right.loglog(nus, fixed_bounds, ":", label="‖v‖²/(νc) for c = 1/2, where ν ≤ c/R²")
        right.set(title="From threshold 1, at margin 0.05", xlabel="step ν")


if __name__ == "__main__":
    run(main)
