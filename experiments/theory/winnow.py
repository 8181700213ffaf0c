"""What do irrelevant variables cost the perceptron, and what do they cost Winnow?"""

from pathlib import Path

from experiments.theory.common import OUT, figure, run, train
from torchperc import theory
from torchperc.recipe import Recipe

RULES = {"rosenblatt": "perceptron", "winnow": "Winnow 2"}


def main(out: Path = OUT, n: int = 1024, k: int = 8, rows: int = 4000) -> None:
    """Count mistakes in one pass over disjunctions of k of n bits, as n and then k grow.

    Shows: a hard sequence costs the perceptron about 2kn mistakes, while Winnow stays under its
    bound of about 3k log₂ n. Random data favour Winnow too, by less.

    Cannot show: that Winnow wins elsewhere. Few relevant variables are its best case, and the
    hard sequence is built against the perceptron alone.
    """
    print(main.__doc__)
    sweeps = {
        f"variables n, at k = {k}": {n >> i: (n >> i, k) for i in range(7) if n >> i > k},
        f"literals k, at n = {n}": {k >> i: (n, k >> i) for i in range(k.bit_length() - 1 or 1)},
    }
    mistakes = {}
    for size, literals in sorted({pair for sweep in sweeps.values() for pair in sweep.values()}):
        problems = {
            "hard": theory.hard_disjunction(size, literals),
            "random": theory.disjunction(rows, size, literals),
        }
        for kind, problem in problems.items():
            for rule in RULES:
                log_dir = out / "winnow" / f"{kind}-{rule}-n{size}-k{literals}"
                history = train(Recipe(rule, order="ordered"), problem, epochs=1, log_dir=log_dir)
                mistakes[kind, rule, size, literals] = history.mistakes
            counts = (f"{RULES[rule]} {mistakes[kind, rule, size, literals]:,}" for rule in RULES)
            print(f"n = {size}, k = {literals}, {kind}: {', '.join(counts)}")

    with figure(out, "winnow") as panels:
        for panel, (axis, sweep) in zip(panels, sweeps.items(), strict=True):
            for color, rule in zip(("C0", "C1"), RULES, strict=True):
                for kind, style in (("hard", "o-"), ("random", "s--")):
                    curve = [mistakes[kind, rule, *pair] for pair in sweep.values()]
                    panel.loglog(list(sweep), curve, color + style, label=f"{RULES[rule]}, {kind}")
            bounds = [theory.winnow_bound(*pair) for pair in sweep.values()]
            panel.loglog(list(sweep), bounds, "k:", label="Winnow 2, bound")
            panel.set_xticks(list(sweep), map(str, sweep))
            panel.set_xticks([], minor=True)
            panel.set(xlabel=axis, ylabel="mistakes", ylim=(1, 30 * max(mistakes.values())))


if __name__ == "__main__":
    run(main)
