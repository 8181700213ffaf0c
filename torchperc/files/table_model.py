"""A trained model together with the way from a file's columns to its features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np

from torchperc.files.features import Features
from torchperc.files.limits import comfortable
from torchperc.files.opening import open_source
from torchperc.files.schema import Schema
from torchperc.files.source import Dialect

_MOST_HELD = 2**28  # bytes: predictions need no more than a chunk at a time


@dataclass(frozen=True)
class TableModel:
    r"""What `torchperc train --out` saves. It predicts without torch.

    Attributes:
        schema: The training file's columns, features and labels.
        weight: (1, features) for two classes, else (classes, features).
        bias: (1,) or (classes,).

    Example:
        >>> import torchperc as tp
        >>> path = getfixture("tmp_path") / "sizes.csv"
        >>> _ = path.write_text("mass,class\n1,small\n9,Tall\n")
        >>> model = TableModel(tp.read_examples(path).schema, np.array([[1.0]]), np.array([-5.0]))
        >>> model.predict(path)
        ['small', 'Tall']
    """

    schema: Schema
    weight: np.ndarray
    bias: np.ndarray

    def __post_init__(self) -> None:
        classes = len(self.schema.labels)
        shape = (1 if classes == 2 else classes, len(self.schema.features))
        if (self.weight.shape, self.bias.shape) != (shape, shape[:1]):
            raise ValueError(
                f"the schema needs weights of shape {shape} and a bias of shape {shape[:1]}, "
                f"not {self.weight.shape} and {self.bias.shape}"
            )

    def classify(self, x: Any) -> np.ndarray:
        """Return the class index of each row of features. A tie fires."""
        with np.errstate(all="ignore"):
            scores = x @ self.weight.T + self.bias
        if not np.isfinite(scores).all():
            raise ValueError("the scores overflowed: some numbers are too large for this model.")
        return (scores[:, 0] >= 0).astype(np.int64) if len(self.bias) == 1 else scores.argmax(1)

    def classify_file(
        self, path: str | PathLike[str], note: Callable[[str], Any] | None = None, **dialect: Any
    ) -> Iterator[np.ndarray]:
        """Yield class indices chunk by chunk, and then tell `note` what was passed over."""
        with open_source(path, Dialect(**dialect), self.schema.hints(labelled=False)) as source:
            source.room = min(_MOST_HELD, comfortable())
            for chunk in self.schema.chunks(source, labelled=False):
                yield self.classify(self.schema.features.encode(chunk))
        if note:
            if source.header and not self.schema.header:
                note("Read the first row as a header.")
            for sentence in source.notes:
                note(sentence)

    def predict(self, path: str | PathLike[str], **dialect: Any) -> list[str]:
        """Return a label for each row of a file, as the training file wrote it."""
        labels = np.array(self.schema.labels, object)
        return [label for part in self.classify_file(path, **dialect) for label in labels[part]]

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return what goes into a model file: JSON, and arrays."""
        features = dict(vars(self.schema.features))
        arrays = {"weight": self.weight, "bias": self.bias, "mean": features.pop("mean")}
        if (spread := features.pop("spread")) is not None:
            arrays["spread"] = spread
        return {"schema": vars(self.schema) | {"features": features}}, arrays

    @classmethod
    def from_parts(cls, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Rebuild a model from the facts and arrays of its file."""
        schema = facts["schema"]
        features = Features(**schema["features"], mean=arrays["mean"], spread=arrays.get("spread"))
        return cls(Schema(**schema | {"features": features}), arrays["weight"], arrays["bias"])
