"""The training and held-out rows, which every run shares."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from torchperc.checks import require_count, require_features
from torchperc.sampling import Rows, loader
from torchperc.scaling import Scaling
from torchperc.training.data import Batch


@dataclass(frozen=True)
class Split:
    """Rows to train and test on. `held_out` indexes those that were taken from the data."""

    training: Batch
    test: Batch | None = None
    held_out: list[int] = field(default_factory=list)

    def scaled_for(self, rule: str) -> "Split":
        """Rescale both parts with figures from the training rows alone."""
        if self.training[0].layout != torch.strided:
            raise ValueError("scale=True needs dense rows; scale sparse ones beforehand")
        scaling = Scaling.for_rule(self.training[0].cpu().double().numpy(), rule)

        def scaled(rows: Batch) -> Batch:
            x, t = rows
            return torch.from_numpy(scaling(x.cpu().double().numpy())).to(x), t

        return replace(self, training=scaled(self.training), test=self.test and scaled(self.test))


def split(x: Any, t: Any, *, test: Any, holdout: float | None, seed: int) -> Split:
    """Check the data, and hold out a share of each class. The other rows keep their order."""
    training = _checked(x if t is None else (x, t), "the data")
    if test is not None:
        if holdout:
            raise ValueError("give test or holdout, not both")
        test = _checked(test, "test")
        require_features(test[0], training[0].shape[1])
    if not holdout:
        return Split(training, test)

    rows = len(training[1])
    if not (isinstance(holdout, Real) and 0 < holdout < 1 and 0 < round(holdout * rows) < rows):
        raise ValueError(
            f"holdout must be a share between 0 and 1 that leaves some of the {rows:,} rows "
            f"on each side, not {holdout!r}"
        )
    count = round(holdout * rows)
    ties = np.random.default_rng(require_count(seed, "split_seed", least=0)).random(rows)
    by_label = np.lexsort([ties, *training[1].reshape(rows, -1).cpu().double().numpy().T])
    held_out = np.sort(by_label[(2 * np.arange(count) + 1) * rows // (2 * count)])
    kept, taken = (
        Rows(*training).__getitems__(torch.from_numpy(part).to(training[1].device))
        for part in (np.delete(np.arange(rows), held_out), held_out)
    )
    return Split(kept, taken, held_out.tolist())


def _checked(data: Any, name: str) -> Batch:
    pair = data.tensors if isinstance(data, TensorDataset) else data
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{name} must be x and t, or a TensorDataset of the two")
    x, t = loader(pair[0], pair[1]).dataset.tensors
    return x if x.is_floating_point() else x.to(torch.get_default_dtype()), t
