"""The same job through each library's public interface, set-up and input checks included.

A contender takes a workload and its data. It returns None if it cannot do that job, and else a
function to time, whose result is the epochs that it ran and a way to predict.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mantissa_perceptron
import mlpack
import numpy as np
import torch
import vowpalwabbit
from river import linear_model
from sklearn.linear_model import Perceptron, SGDClassifier

import torchperc as tp
from experiments.benchmark.workloads import Workload
from torchperc.recipe import Recipe, outputs_for

Result = tuple[int, Callable[[Any], Any]]
Run = Callable[[], Result]


def ours(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run:
    settings: dict[str, Any] = {"batch_size": job.batch_size, "order": job.order}
    recipe = Recipe(job.rule, alpha=1.1, **settings)
    like = torch.empty(0, job.features, dtype=getattr(torch, job.dtype))

    def by_fit() -> Result:
        model = recipe.model(like, outputs_for(job.classes))
        options: dict[str, Any] = {"keep": job.keep, "log_dir": scratch if job.logging else None}
        loader, optimizer = recipe.loader(x, t), recipe.optimizer(model)
        history = tp.fit(model, loader, optimizer, epochs=job.epochs, stop=None, **options)
        return history.epochs, lambda x: model.predict(x).numpy()

    def by_estimator() -> Result:
        fitted = tp.PerceptronClassifier(epochs=job.epochs, keep=job.keep, **settings).fit(x, t)
        return fitted.n_iter_, fitted.predict

    return by_fit if job.interface == "fit" else by_estimator


def _is_classic(job: Workload) -> bool:
    return job.batch_size == 1 and "winnow" not in job.rule


def _is_plain(job: Workload) -> bool:
    return _is_classic(job) and job.keep == "last" and job.classes == 2


def _in_order(job: Workload, x: Any, t: np.ndarray) -> tuple[Any, np.ndarray]:
    """A peer has no fixed order but the stored one, so its user must move the rows."""
    if job.order not in ("once", "sorted"):
        return x, t
    rows = t.argsort() if job.order == "sorted" else np.random.default_rng(0).permutation(len(t))
    return x[rows], t[rows]


def _shuffles(job: Workload) -> bool:
    return job.order in ("shuffle", "iid")


def scikit_learn(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    def run() -> Result:
        peer = Perceptron()
        if job.keep == "average":
            peer = SGDClassifier("perceptron", penalty=None, learning_rate="constant", average=True)
        peer.set_params(eta0=1, max_iter=job.epochs, tol=None, shuffle=_shuffles(job))
        return peer.fit(*_in_order(job, x, t)).n_iter_, peer.predict

    return run if _is_classic(job) else None


def mantissa(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    """It computes in float32, whatever it is given."""

    def run() -> Result:
        peer = mantissa_perceptron.Perceptron(lr=1.0, epochs=job.epochs, shuffle=_shuffles(job))
        return peer.fit(*_in_order(job, x, t)).n_epochs_, peer.predict

    return run if _is_plain(job) and not job.entries else None


def by_mlpack(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    """It does not report its epochs. It stops early only once every row is right."""

    def run() -> Result:
        rows, labels = _in_order(job, x, t)
        model = mlpack.perceptron(training=rows, labels=labels, max_iterations=job.epochs)
        trained = {"input_model": model["output_model"], "copy_all_inputs": True}
        return job.epochs, lambda x: mlpack.perceptron(test=x, **trained)["predictions"]

    suits = _is_classic(job) and job.keep == "last" and not job.entries and not _shuffles(job)
    return run if suits else None


def numpy_loop(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    """Minibatch and gradient descent, as plain matrix products."""
    size = len(t) if job.batch_size == "N" else int(job.batch_size)

    def run() -> Result:
        w, b, targets = np.zeros(job.features, x.dtype), 0.0, t.astype(x.dtype)
        for epoch in range(job.epochs):
            order = np.random.default_rng(epoch).permutation(len(t)) if size < len(t) else None
            for start in range(0, len(t), size):
                chosen = slice(None) if order is None else order[start : start + size]
                rows = x if order is None else x.take(chosen, 0)
                error = targets[chosen] - (rows @ w >= -b)
                w += error @ rows
                b += float(error.sum())
        return job.epochs, lambda x: x @ w >= -b

    return run if size > 1 else None


def numpy_winnow(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    balanced = job.rule == "balanced-winnow"

    def run() -> Result:
        up, w = np.ones(job.features), np.full(job.features, float(not balanced))
        bias_up, threshold = 1.0, 0.0 if balanced else job.features
        for epoch in range(job.epochs):
            for row in np.random.default_rng(epoch).permutation(len(t)).tolist():
                if error := t[row] - (x[row] @ w >= threshold):
                    up *= 1.1 ** (error * x[row])
                    w, bias_up = up - 1 / up if balanced else up, bias_up * 1.1**error
                    threshold = 1 / bias_up - bias_up if balanced else threshold
        return job.epochs, lambda x: x @ w >= threshold

    return run if "winnow" in job.rule else None


def _as_dicts(x: Any) -> list[dict[int, float]]:
    if isinstance(x, np.ndarray):
        return [dict(enumerate(row)) for row in x.tolist()]
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in x]


def river(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    if not _is_plain(job):
        return None
    examples = list(zip(_as_dicts(x), t.astype(bool).tolist(), strict=True))

    def run() -> Result:
        peer = linear_model.Perceptron()
        for row, label in examples * job.epochs:
            peer.learn_one(row, label)
        return job.epochs, lambda x: [peer.predict_one(row) for row in _as_dicts(x)]

    return run


def vowpal_wabbit(job: Workload, x: Any, t: np.ndarray, scratch: Path) -> Run | None:
    """Plain SGD on the hinge, its nearest rule, from its own binary cache."""
    if not _is_plain(job):
        return None

    def lines(x: Any) -> list[str]:
        return ["| " + " ".join(f"{j}:{v:.6g}" for j, v in row.items()) for row in _as_dicts(x)]

    text = scratch / "rows.vw"
    text.write_text("".join(f"{2 * c - 1} {line}\n" for c, line in zip(t, lines(x), strict=True)))
    arguments = ["--quiet", "--sgd", "--loss_function=hinge", "--holdout_off", "--cache"]

    def run() -> Result:
        peer = vowpalwabbit.Workspace(
            arg_list=[*arguments, f"--data={text}", f"--passes={job.epochs}"]
        )
        return job.epochs, lambda x: [peer.predict(line) >= 0 for line in lines(x)]

    return run


PEERS = {
    "mantissa": mantissa,
    "scikit-learn": scikit_learn,
    "mlpack": by_mlpack,
    "NumPy": numpy_loop,
}
# Tens of times slower, so they get ten epochs of the first rows only.
SLOW_PEERS = {"NumPy ": numpy_winnow, "river": river, "Vowpal Wabbit": vowpal_wabbit}
