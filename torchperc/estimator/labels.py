"""The estimator's labels: from values of any type to targets, and from scores back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import assert_all_finite, column_or_1d

from torchperc.recipe import outputs_for

_TABLE_SIZE = 2**16
_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class Labels:
    """The sorted classes. For a 0/1 column a label, they are the column numbers."""

    classes: np.ndarray
    column_type: np.dtype | None = None  # of such columns

    def __post_init__(self) -> None:
        if len(self.classes) < 2:
            raise ValueError(f"y needs at least 2 classes, but has {len(self.classes)} class")

    @classmethod
    def learn(cls, y: Any, rows: int) -> tuple["Labels", np.ndarray]:
        """Return the labels of y, and its targets."""
        y = _checked(y, rows)
        if y.ndim == 2:
            return cls.given(range(y.shape[1]), y), y > 0
        if y.dtype.kind in "iub" and (high := int(y.max())) - (low := int(y.min())) < _TABLE_SIZE:
            classes, t = _by_counting(y, low, high)
        else:
            try:
                classes, t = _by_searching(y)
            except TypeError:
                kinds = ", ".join(sorted({type(label).__name__ for label in y}))
                raise ValueError(f"y needs labels of one sortable type, but has {kinds}") from None
            check_classification_targets(classes if len(classes) < 20 else y)
        return cls(classes), t

    @classmethod
    def given(cls, classes: Any, y: Any) -> "Labels":
        """Return labels with these classes, for targets shaped like y."""
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        return cls(np.unique(classes), y.dtype if y.ndim == 2 and y.shape[1] > 1 else None)

    @property
    def is_multilabel(self) -> bool:
        return self.column_type is not None

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.is_multilabel else outputs_for(len(self.classes))

    def encode(self, y: Any, rows: int) -> np.ndarray:
        """Return class indices, or bool columns."""
        y = _checked(y, rows)
        if y.shape[1:] != (self.classes.shape if self.is_multilabel else ()):
            raise ValueError(f"y has shape {y.shape}, which does not suit {self.classes!r}")
        if self.is_multilabel:
            return y > 0
        if not (known := np.isin(y, self.classes)).all():
            raise ValueError(f"y has the label {y[~known][0]!r}, which is not in {self.classes!r}")
        return self.classes.searchsorted(y)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        if self.is_multilabel:
            return (scores >= 0).astype(self.column_type)
        return self.classes.take(scores >= 0 if scores.ndim == 1 else scores.argmax(1))

    def by_index(self, class_weight: Any) -> Any:
        """Key a dict of class weights by class index."""
        if not isinstance(class_weight, Mapping):
            return class_weight
        classes = self.classes.tolist()
        if (unknown := class_weight.keys() - set(classes)) and set(classes) - class_weight.keys():
            raise ValueError(f"class_weight names {list(unknown)}, but the classes are {classes}")
        return {index: class_weight.get(label, 1.0) for index, label in enumerate(classes)}


def _by_counting(y: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of whole numbers from `low` to `high`, and each row's index."""
    if low:
        offsets = np.subtract(y, y.dtype.type(low), dtype=np.intp, casting="unsafe")
    else:
        offsets = np.ascontiguousarray(y, np.intp)
    seen = np.bincount(offsets) > 0 if high - low > 1 else np.ones(high - low + 1, bool)
    classes = np.array([low + int(offset) for offset in seen.nonzero()[0]], y.dtype)
    return classes, offsets if seen.all() else (seen.cumsum() - 1)[offsets]


def _by_searching(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes and each row's index. A sample shows most, which spares a sort."""
    classes = np.unique(y[:: len(y) // _SAMPLE_SIZE + 1])
    indices = classes.searchsorted(y)
    if (unseen := classes.take(indices, mode="clip") != y).any():
        classes = np.union1d(classes, y[unseen])
        indices = classes.searchsorted(y)
    return classes, indices


def _checked(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("the classifier requires y to be passed, but the target y is None")
    y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if y.ndim != 1 and not is_multilabel(y):
        y = column_or_1d(y, warn=True)
    if y.ndim == 2 and not np.isin(y, (0, 1)).all():
        raise ValueError(f"a column for each label must hold 0 and 1, not {np.unique(y).tolist()}")
    if len(y) != rows:
        raise ValueError(f"X has {rows:,} rows, but y has {len(y):,}")
    if y.dtype.kind not in "iub":
        try:
            assert_all_finite(y, input_name="y")
        except TypeError:  # pandas' NA refuses to be compared
            raise ValueError("y has a missing label") from None
    return y
