"""The scikit-learn estimator."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from torchperc.arrays import as_array, as_rows, as_tensor, cast, take_rows
from torchperc.checks import (
    require_amount,
    require_count,
    require_device,
    require_finite,
    require_row_weights,
)
from torchperc.estimator.labels import Labels
from torchperc.fitting import fit
from torchperc.recipe import Recipe, default_epochs, for_real_features
from torchperc.sampling import Loader
from torchperc.scaling import Scaling
from torchperc.targets import align, output_error

_FEWEST_TO_SCALE = 10


class PerceptronClassifier(ClassifierMixin, BaseEstimator):
    """A perceptron that keeps its last weights if they fit every row, and else their average.

    Args:
        rule: "rosenblatt", "sgd", "lnu", "winnow" or "balanced-winnow". The Winnows rescale the
            features; `coef_` is still for the raw ones.
        batch_size: A number, or "N".
        order: "shuffle", "iid", "once", "ordered" or "sorted".
        lr: The step.
        epochs: The most passes. By default 10⁸/rows³, but at least 10 and at most 200,000.
        keep: "auto", "last", "average" or "pocket". "average" runs every epoch.
        margin: Also learn from rows whose signed score is at most this.
        multiclass: "argmax", or "ovr" for one-vs-rest.
        class_weight: A dict of factors for the labels, or "balanced".
        l1, l2: Penalties l1·‖w‖₁ and l2·‖w‖²/2 for each row.
        fit_intercept: Whether there is a bias.
        patience: If set, hold out `validation_fraction` of the rows, and stop once their error
            has not improved for this many epochs.
        random_state: Fixes the order.
        n_jobs: Threads for the passes that check and evaluate the data; by default torch's.
        device: The torch device to train on.

    Attributes:
        coef_: (1, features) for two classes, else (classes, features).
        intercept_: (1,) or (classes,).
        classes_: The labels, sorted.
        n_iter_: The epochs run.
        converged_: Whether the last weights got every training row right.

    Example:
        >>> classifier = PerceptronClassifier().fit([[1], [2], [3], [4]], ["no", "no", "no", "yes"])
        >>> classifier.predict([[0], [5]]).tolist()
        ['no', 'yes']
    """

    classes_: np.ndarray
    _optimizer: torch.optim.Optimizer
    _scaling: Scaling | None
    _chunk: int | None  # a checksum of the rows, while every call of partial_fit had the same

    def __init__(
        self,
        rule: str = "rosenblatt",
        *,
        batch_size: int | str = 1,
        order: str = "shuffle",
        lr: float = 1.0,
        epochs: int | None = None,
        keep: str = "auto",
        margin: float | None = None,
        multiclass: str = "argmax",
        class_weight: Any = None,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        patience: int | None = None,
        validation_fraction: float = 0.1,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str | torch.device = "cpu",
    ) -> None:
        self.rule = rule
        self.batch_size = batch_size
        self.order = order
        self.lr = lr
        self.epochs = epochs
        self.keep = keep
        self.margin = margin
        self.multiclass = multiclass
        self.class_weight = class_weight
        self.l1 = l1
        self.l2 = l2
        self.fit_intercept = fit_intercept
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from the start on (rows, features) X, dense or sparse.

        y holds one label of any type a row, or a 0/1 column for each of several labels.
        """
        self.__dict__.pop("coef_", None)
        with _threads(self.n_jobs):
            rows = self._rows(X, reset=True)
            self._labels, t = Labels.learn(y, rows.shape[0])
            x = self._begin(rows)
            data: list[Any] = [x, torch.from_numpy(t).to(x.device), _weights(sample_weight, x)]
            validation = None
            if self.patience is not None:
                data, held_out = self._hold_out(data, t)
                validation = self._loader(*held_out)
            epochs = default_epochs(len(t), in_cpu_memory=x.is_cpu)
            self._train(
                self._loader(*data),
                epochs=epochs if self.epochs is None else self.epochs,
                keep=self.keep,
                validation=validation,
                patience=self.patience,
            )
            return self._settle_ties(rows, t)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on for one epoch over these rows. The first call needs all the `classes`."""
        if self.class_weight == "balanced" or self.patience is not None:
            raise ValueError('patience and class_weight="balanced" need all the rows: use fit')
        first = not self.__sklearn_is_fitted__()
        if not first and not hasattr(self, "_optimizer"):
            raise ValueError("a model file holds no training state; pickle a classifier to go on")
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if (
            not first
            and classes is not None
            and not np.array_equal(np.unique(classes), self.classes_)
        ):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}")
        with _threads(self.n_jobs):
            rows = self._rows(X, reset=first)
            if first:
                self._labels = Labels.given(classes, y)
            t = self._labels.encode(y, rows.shape[0])
            if first and "winnow" in self.rule and len(t) < _FEWEST_TO_SCALE:
                raise ValueError(
                    "Winnow takes its scaling from the first call of partial_fit, "
                    f"so give that call at least {_FEWEST_TO_SCALE} typical rows"
                )
            if not first and self._scaling:
                require_finite(as_rows(rows), "X")
                self._scaling = self._scaling.widened_by(rows)
            x = self._begin(rows) if first else self._scaled(rows)
            self._optimizer.param_groups[0]["lr"] = self._recipe().lr

            # Weights that fit one chunk of a stream say little about the rest.
            last_row = take_rows(x, torch.tensor([len(t) - 1], device=x.device)).to_dense()
            chunk = zlib.crc32(last_row.cpu().numpy().tobytes(), zlib.crc32(t.tobytes()))
            self._chunk = chunk if first or self._chunk == chunk else None
            keep = "average" if self.keep == "auto" and self._chunk is None else self.keep
            loader = self._loader(x, torch.from_numpy(t).to(x.device), _weights(sample_weight, x))
            self._train(loader, epochs=1, keep=keep)
            return self._settle_ties(rows, t)

    def _rows(self, X: Any, *, reset: bool) -> Any:
        """Return X as an array or a CSR matrix with checked indices. Values are checked later."""
        if isinstance(X, torch.Tensor):
            X = as_array(as_rows(X))
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
        if plain and not hasattr(self, "feature_names_in_"):  # spare the general checks' time
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        X = validate_data(self, X, reset=reset, accept_sparse=True, ensure_all_finite=False)
        return X if isinstance(X, np.ndarray) else as_array(as_rows(X))

    def _recipe(self) -> Recipe:
        shared = ("batch_size", "order", "margin", "multiclass", "l1", "l2")
        return for_real_features(
            self.rule,
            **{name: getattr(self, name) for name in shared},
            lr=require_amount(self.lr, "lr"),
            bias=bool(self.fit_intercept),
            seed=self._seed,
            class_weight=self._labels.by_index(self.class_weight),
        )

    def _begin(self, rows: Any) -> torch.Tensor:
        """Make a new model and optimizer for these rows, and return the rows as it takes them."""
        seed = self.random_state
        self._seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        recipe = self._recipe()
        self._dtype = torch.float32 if rows.dtype == np.float32 else torch.float64
        self._scaling = self._chunk = None
        if "winnow" in self.rule:
            require_finite(as_rows(rows), "X")
            self._scaling = Scaling.for_rule(rows, self.rule)
            if not self.fit_intercept:
                raise ValueError("the Winnows rescale the features, so they need fit_intercept")
        x = self._scaled(rows)
        self._model = recipe.model(x, self._labels.outputs)
        self._optimizer = recipe.optimizer(self._model)
        self.classes_, self.n_iter_ = self._labels.classes, 0
        return x

    def _scaled(self, rows: Any) -> torch.Tensor:
        x = as_rows(self._scaling(rows) if self._scaling else rows)
        return cast(x, self._dtype).to(require_device(self.device))

    def _hold_out(self, data: list[Any], t: np.ndarray) -> list[list[Any]]:
        held = math.ceil(require_amount(self.validation_fraction, "validation_fraction") * len(t))
        if not 0 < held < len(t):
            raise ValueError("validation_fraction must leave rows both to train and to validate on")
        fewest = min(held, len(t) - held)
        stratify = t.ndim == 1 and np.bincount(t).min() > 1 and fewest >= len(self.classes_)
        parts = train_test_split(
            np.arange(len(t)),
            test_size=held,
            stratify=t if stratify else None,
            random_state=self._seed % 2**32,
        )
        indices = (torch.from_numpy(np.sort(part)).to(data[0].device) for part in parts)
        return [[None if one is None else take_rows(one, rows) for one in data] for rows in indices]

    def _loader(self, x: torch.Tensor, t: torch.Tensor, weight: torch.Tensor | None) -> Loader:
        return self._recipe().loader(x, t, self._labels.outputs, weight)

    def _train(self, loader: Loader, **options: Any) -> None:
        loader.set_epoch(self.n_iter_)
        stop = None if self.keep == "average" else "converged"
        options |= self._recipe().options() | {"distributed": False}
        history = fit(self._model, loader, self._optimizer, stop=stop, curves=False, **options)
        self.n_iter_ += history.epochs
        self.converged_ = history.converged
        weight = self._model.weight.detach().cpu().numpy().copy()
        bias = (0 - self._model.threshold).cpu().numpy()
        self.coef_, self.intercept_ = (
            self._scaling.raw_model(weight, bias) if self._scaling else (weight, bias)
        )

    def _settle_ties(self, rows: Any, t: np.ndarray) -> Self:
        """Move the intercept off a tie that training got right and `predict` rounds wrong."""
        if not self.converged_:
            return self
        scores = self._linear(rows)
        rounding = (
            64 * np.finfo(scores.dtype).eps * max(abs(scores).max(), abs(self.intercept_).max())
        )

        def near_misses() -> np.ndarray:
            scores, target = align(torch.from_numpy(self._linear(rows)), torch.from_numpy(t))
            error = output_error(scores, target, None)
            return error[(error * scores).sum(1) <= rounding].numpy()

        if (error := near_misses()).any():
            self.intercept_ = self.intercept_ - 2 * rounding * np.sign(error.sum(0))
            self.converged_ = not near_misses().any()
        return self

    def _linear(self, rows: Any) -> np.ndarray:
        scores = rows @ (self.coef_[0] if len(self.coef_) == 1 else self.coef_.T)
        scores += self.intercept_
        return scores

    def _scores(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        rows = self._rows(X, reset=False)
        with np.errstate(all="ignore"):
            scores = self._linear(rows)
            # A bad value in X shows in its row's scores, which spares a pass over X.
            if np.isfinite(scores.sum()) or np.isfinite(scores).all():
                return scores
        require_finite(as_rows(rows), "X")
        raise ValueError(f"the scores overflowed {scores.dtype}: scale the features down")

    def decision_function(self, X: Any) -> np.ndarray:
        """Return (rows,) scores for two classes, else (rows, classes).

        A tie fires, so a binary score of exactly 0 is given as the smallest positive number.
        """
        scores = self._scores(X)
        if scores.ndim == 1 or self._labels.is_multilabel:
            scores[scores == 0] = np.finfo(scores.dtype).tiny
        return scores

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row, or a 0/1 column for each of several labels."""
        scores = self._scores(X)
        return self._labels.decode(scores)


def _weights(sample_weight: Any, x: torch.Tensor) -> torch.Tensor | None:
    if sample_weight is None:
        return None
    weight = as_tensor(sample_weight, "sample_weight").to(x.device)
    weight = weight.expand(x.shape[0]) if weight.ndim == 0 else weight
    require_row_weights(weight, x.shape[0])
    return weight


@contextmanager
def _threads(n_jobs: int | None) -> Iterator[None]:
    if n_jobs in (None, -1):
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(require_count(n_jobs, "n_jobs, unless it is -1 or None,"))
    try:
        yield
    finally:
        torch.set_num_threads(before)
