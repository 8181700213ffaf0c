"""The training and held-out rows, which every run shares."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from torchperc.arrays import as_array, as_rows, cast
from torchperc.checks import require_count, require_features
from torchperc.sampling import loader
from torchperc.scaling import Scaling
from torchperc.training.data import Batch


@dataclass(frozen=True)
class Split:
    """Rows to train and test on. `held_out` indexes those that were taken from the data."""

    training: Batch
    test: Batch | None = None
    held_out: list[int] = field(default_factory=list)

    @cached_property
    def outputs(self) -> int:
        """One a column of targets, or one a class if there are more than two."""
        t = self.training.t.reshape(len(self.training.t), -1)
        if t.shape[1] > 1:
            return t.shape[1]
        labels = (t if self.test is None else torch.cat([t, self.test.t.reshape(-1, 1)])).unique()
        if len(labels) <= 2:
            return 1
        if labels.tolist() != list(range(len(labels))):
            raise ValueError(
                "with more than two classes the labels must be 0, 1, 2 and so on, without gaps; "
                "np.unique(t, return_inverse=True) numbers them"
            )
        return len(labels)

    def to(self, device: torch.device) -> "Split":
        def moved(rows: Batch) -> Batch:
            return Batch(rows.x.to(device), rows.t.to(device))

        return replace(self, training=moved(self.training), test=self.test and moved(self.test))

    def scaled_for(self, rule: str) -> "Split":
        """Rescale both parts with figures from the training rows alone."""
        scaling = Scaling.for_rule(as_array(self.training.x), rule)

        def scaled(rows: Batch) -> Batch:
            x = cast(as_rows(scaling(as_array(rows.x))), rows.x.dtype)
            return rows._replace(x=x.to(rows.x.device))

        return replace(self, training=scaled(self.training), test=self.test and scaled(self.test))


def split(x: Any, t: Any, *, test: Any, holdout: float | None, seed: int) -> Split:
    """Check the data, and hold out a share of each class. The other rows keep their order."""
    training = _checked(x if t is None else (x, t), "the data")
    if test is not None:
        if holdout:
            raise ValueError("give test or holdout, not both")
        test = _checked(test, "test")
        require_features(test.x, training.x.shape[1])
    if not holdout:
        return Split(training, test)

    rows = len(training.t)
    if not (isinstance(holdout, Real) and 0 < holdout < 1 and 0 < round(holdout * rows) < rows):
        raise ValueError(
            f"holdout must be a share between 0 and 1 that leaves some of the {rows:,} rows "
            f"on each side, not {holdout!r}"
        )
    count = round(holdout * rows)
    ties = np.random.default_rng(require_count(seed, "split_seed", least=0)).random(rows)
    by_label = np.lexsort([ties, *training.t.reshape(rows, -1).cpu().double().numpy().T])
    held_out = np.sort(by_label[(2 * np.arange(count) + 1) * rows // (2 * count)])
    kept, taken = (
        training.take(torch.from_numpy(part).to(training.t.device))
        for part in (np.delete(np.arange(rows), held_out), held_out)
    )
    return Split(kept, taken, held_out.tolist())


def _checked(data: Any, name: str) -> Batch:
    pair = data.tensors if isinstance(data, TensorDataset) else data
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{name} must be x and t, or a TensorDataset of the two")
    x, t = loader(pair[0], pair[1]).dataset.tensors
    return Batch(x if x.is_floating_point() else cast(x, torch.get_default_dtype()), t)
