"""What happens during the whole sample that the PAC theorem asks for?"""

import time
from functools import partial
from itertools import chain, islice
from pathlib import Path

import torchperc as tp
from experiments.theory.common import OUT, figure, follow, growing_chunks, run
from torchperc import theory


def main(
    out: Path = OUT,
    n: int = 10,
    epsilon: float = 0.1,
    delta: float = 0.05,
    c: float = 3,
    chunk: int = 2**16,
    seed: int = 1,
) -> None:
    """Stream the theorem's 2m/ε examples of one nested function through fit.

    Shows: the sample fits in the memory of one chunk, and nearly all of it is never needed.

    Cannot show: the chance of success, as this is one run.
    """
    print(main.__doc__)
    target, total = theory.Nested.random(n, seed), theory.pac_sample_size(n, epsilon, delta, c)
    stream = theory.UniformCube(n, target, examples=total, chunk=chunk, seed=seed)
    error, start = partial(theory.exact_error, target=target), time.perf_counter()
    chunks = chain(growing_chunks(stream, min(chunk, total)), islice(stream, 1, None))
    seen, errors = follow(tp.Perceptron(n), chunks, error, out / "full-sample")
    print(f"{seen[-1]:,.0f} examples in {time.perf_counter() - start:.1f} s")
    print(f"error at the end: {errors[-1]:g}")

    with figure(out, "full-sample", panels=1) as panel:
        panel.semilogx(seen, errors, label="the current hypothesis")
        panel.axhline(epsilon, color="C3", linestyle="--", label="ε")
        panel.axvline(total, color="gray", linestyle=":", label=f"2m/ε = {total:,}")
        panel.set(title=f"One nested function, n = {n}", xlabel="examples", ylabel="exact error")


if __name__ == "__main__":
    run(main)
