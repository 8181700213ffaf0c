"""A column of the training file as weights for its rows."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from torchperc.files.classes import codes
from torchperc.files.opening import open_source
from torchperc.files.roles import find_column
from torchperc.files.schema import Schema
from torchperc.files.source import Dialect


def read_weights(
    path: str | PathLike[str], column: str, schema: Schema, **dialect: Any
) -> np.ndarray:
    """Return the weight of each labelled row, in a further pass over the file."""
    written = replace(Dialect(**dialect), header=schema.header)
    with open_source(path, written, schema.hints(labelled=True)) as source:
        position, label = find_column(source, column, "--weight"), source.names.index(schema.label)
        if position == label:
            raise ValueError(f"{schema.label!r} cannot be both the label and the weight.")
        parts = []
        for chunk in source.chunks([position], [label]):
            labelled = chunk.where(codes(chunk.text[0], schema.labels) >= 0)
            parts.append(weights := labelled.numbers[:, 0])
            if len(bad := labelled.rows[~(weights >= 0)]):
                place = source.place(int(bad[0]), position)
                raise ValueError(f"{place}: a weight must be a number of at least 0.")
    return np.concatenate(parts)
