"""`save` and `load`, for each kind of model. Each imports only what its kind needs."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import torchperc as tp
from torchperc.files.model_file import read_model, write_model

Parts = tuple[dict[str, Any], dict[str, np.ndarray]]


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a model as one safetensors file. A failure leaves any earlier file whole.

    Args:
        model: A `Perceptron`, a fitted `PerceptronClassifier` or a `TableModel`.
        path: The file. Missing folders are made.

    Example:
        >>> path = getfixture("tmp_path") / "and.safetensors"
        >>> save(tp.Perceptron(2, weight=1, threshold=2), path)
        >>> load(path).predict([[0, 1], [1, 1]])
        tensor([0, 1])
    """
    for kind, (split, _) in _KINDS.items():
        if isinstance(model, getattr(tp, kind)):
            facts, arrays = split(model)
            return write_model(Path(path).expanduser(), {"kind": kind, **facts}, arrays)
    raise ValueError(f"save takes a {' or '.join(_KINDS)}, not a {type(model).__name__}")


def load(path: str | PathLike[str]) -> Any:
    """Return the model in a file that `save` or `train --out` wrote, on the CPU.

    Nothing in the file is run. A loaded `PerceptronClassifier` predicts, and `fit` starts anew.

    Raises:
        ValueError: The file is damaged, is not a model, or is from a newer version.

    Example:
        >>> path = getfixture("tmp_path") / "zero.safetensors"
        >>> save(tp.Perceptron(3), path)
        >>> load(path)
        Perceptron(3, 1, bias=True)
    """
    facts, arrays = read_model(Path(path).expanduser())
    try:
        return _KINDS[facts["kind"]][1](facts, arrays)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None


def _split_perceptron(model: Any) -> Parts:
    dtype = str(model.weight.dtype).removeprefix("torch.")
    state = model.state_dict().items()
    # NumPy has no bfloat16, and float32 holds it exactly.
    arrays = {name: (p.float() if dtype == "bfloat16" else p).cpu().numpy() for name, p in state}
    return {"dtype": dtype}, arrays


def _join_perceptron(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    import torch

    outputs, features = arrays["weight"].shape
    dtype = getattr(torch, facts["dtype"])
    model = tp.Perceptron(features, outputs, bias="bias" in arrays, dtype=dtype)
    model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return model


def _plain(value: Any) -> Any:
    """Return a setting as JSON can hold it. A random generator becomes None."""
    if isinstance(value, dict):
        return [[_plain(key), _plain(item)] for key, item in value.items()]
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float) else None


def _split_classifier(model: Any) -> Parts:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    classes, columns = model.classes_, model._labels.column_type
    labels = [_plain(label) for label in classes]
    if classes.dtype.kind not in "biufUO" or None in labels:
        raise ValueError(f"save takes labels that are numbers or text, not {classes[0]!r}")
    settings = model.get_params() | {"device": str(model.device)}
    names = ("n_iter_", "converged_", "feature_names_in_")
    return {
        "settings": {name: _plain(value) for name, value in settings.items()},
        "classes": labels,
        "class_type": classes.dtype.str,
        "column_type": None if columns is None else columns.str,
        "fitted": {n: np.asarray(getattr(model, n)).tolist() for n in names if hasattr(model, n)},
    }, {"weight": model.coef_, "bias": model.intercept_}


def _join_classifier(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    from torchperc.estimator.labels import Labels

    settings: Any = {n: dict(v) if isinstance(v, list) else v for n, v in facts["settings"].items()}
    model: Any = tp.PerceptronClassifier(**settings)
    columns = facts["column_type"]
    classes = np.array(facts["classes"], facts["class_type"])
    model.__dict__.update(
        {n: np.array(v, object) if isinstance(v, list) else v for n, v in facts["fitted"].items()},
        coef_=arrays["weight"],
        intercept_=arrays["bias"],
        n_features_in_=arrays["weight"].shape[1],
        classes_=classes,
        _labels=Labels(classes, columns and np.dtype(columns)),
    )
    return model


_KINDS = {
    "TableModel": (lambda model: model.parts(), lambda *parts: tp.TableModel.from_parts(*parts)),
    "Perceptron": (_split_perceptron, _join_perceptron),
    "PerceptronClassifier": (_split_classifier, _join_classifier),
}
