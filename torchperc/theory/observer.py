"""An observer that follows the convergence proof during `fit`."""

import math
import sys
from typing import Any

import numpy as np

from torchperc.optim import Winnow
from torchperc.theory.bounds import best_separator, checked_target
from torchperc.theory.rationals import exact, setting, squared_norm
from torchperc.theory.signed_rows import signed_rows, squared_radius
from torchperc.theory.units import bias_first
from torchperc.training.allow_list import is_memoryless
from torchperc.training.history import Curves
from torchperc.training.job import Job
from torchperc.training.observer import Observer


class MistakeBound(Observer):
    """Adds the curves "train/mistake_bound" and "theory/potential" to a run.

    The potential is ‖v − w'‖² for the present threshold-1 weights w'. Each mistake lowers it by at
    least νc, so the bound is its first value over νc. That holds from any start, if ν·k ≤ c/R² for
    steps on up to k rows. A run that the proof does not cover is refused before it starts.

    Args:
        v: A threshold-1 unit with s(v·x' − 1) ≥ c. By default it comes from `certify`, with
            c = νkR², which gives Novikoff's bound for a start at zero.
        c: The margin of v.

    Attributes:
        bound: The most mistakes of the latest run.
        drop: νc.

    Example:
        >>> import torchperc as tp
        >>> model, proof = tp.Perceptron(2), MistakeBound()
        >>> rows = tp.loader([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], order="ordered")
        >>> rule = tp.optim.Rosenblatt(model.parameters())
        >>> tp.fit(model, rows, rule, epochs=9, observers=[proof]).mistakes, proof.bound
        (11, 51)
    """

    def __init__(self, v: Any = None, c: Any = None) -> None:
        if (v is None) != (c is None):
            raise ValueError("give both v and c, or neither")
        self._v, self._c = v, None if c is None else setting(c, "c")

    def started(self, job: Job) -> None:
        batch_size = getattr(job.training.loader, "batch_size", None)
        batch = job.options.mistakes_per_step or batch_size or 1
        if objection := _objection(job, batch):
            raise ValueError(f"the mistake bound needs {objection}")
        assert job.training.rows
        nu = setting(job.optimizer.param_groups[0]["lr"], "the step")
        rows = signed_rows(job.training.rows.x, job.training.rows.t)
        start = bias_first(job.model, rows.shape[1] - 1)
        if self._c is None:
            c = nu * batch * squared_radius(rows)
            target = tuple(
                c * value for value in best_separator(job.training.rows.x, job.training.rows.t)
            )
        else:
            c, target = self._c, checked_target(rows, self._v, self._c, nu * batch)
        self.drop = nu * c
        potential = squared_norm(goal - now for goal, now in zip(target, start, strict=True))
        self.bound = math.floor(potential / self.drop)
        if potential > sys.float_info.max or self.bound > sys.float_info.max:
            raise ValueError("the margin is so small that the bound is too large for a curve")
        self._target = np.roll(np.array(target, float), -1)  # observers get the bias last

    def derive(self, points: Curves, weights: np.ndarray | None) -> Curves:
        assert weights is not None
        return {
            "train/mistake_bound": np.full(len(weights), float(self.bound)),
            "theory/potential": ((self._target - weights[:, 0]) ** 2).sum(1),
        }


def _objection(job: Job, batch: int) -> str | None:
    groups = job.optimizer.param_groups
    learning = [param for group in groups for param in group["params"] if param.requires_grad]
    if not is_memoryless(job) or isinstance(job.optimizer, Winnow):
        return (
            "a Perceptron under Rosenblatt, LNu or plain SGD, with no penalty or scheduler; "
            "for Winnow see winnow_bound"
        )
    if len(learning) != 2 or len({exact(group["lr"], "the step") for group in groups}) > 1:
        return "a bias that learns with the same step as the weights"
    if job.margin is not None or (job.reduction != "sum" and batch > 1):
        return "the plain rule, with no margin and with summed updates"
    if job.training.rows is None:
        return "all the rows in memory, as torchperc.loader(x, t) has them"
    if job.training.rows.weight is not None or len(job.parameters[0]) > 1:
        return "one unit, and rows without weights"
    return None
