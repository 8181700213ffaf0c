"""How fast does the perceptron learn a halfspace from uniform points on a sphere?"""

from pathlib import Path

import numpy as np

import torchperc as tp
from experiments.theory.common import OUT, figure, follow, growing_chunks, run
from torchperc import theory


def main(out: Path = OUT, examples: int = 100_000, seeds: int = 20) -> None:
    """Learn planes through the origin, whose true error is the angle to the target over π.

    Shows: the error falls like a power of the examples, and grows slowly with n, although points
    come arbitrarily near the plane and so no margin bound applies.

    Cannot show: Baum's polynomial bound itself, or anything about other distributions.
    """
    print(main.__doc__)
    with figure(out, "sphere", panels=1) as panel:
        for n in (10, 40, 160):
            curves = []
            for seed in range(seeds):
                sphere, model = theory.UniformSphere(n, seed=seed), tp.Perceptron(n, bias=False)
                log_dir = None if seed else out / "sphere" / f"n{n}"
                seen, curve = follow(model, growing_chunks(sphere, examples), sphere.error, log_dir)
                curves.append(curve)
            low, median, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
            slope = np.polyfit(np.log(seen[-8:]), np.log(median[-8:]), 1)[0]
            print(f"n = {n}: median error {median[-1]:.4f}, last slope {slope:.2f}")
            panel.loglog(seen, median, label=f"n = {n}")
            panel.fill_between(seen, low, high, alpha=0.2)
        title = f"Median and quartiles of {seeds} targets"
        panel.set(title=title, xlabel="examples", ylabel="error = angle/π")


if __name__ == "__main__":
    run(main)
