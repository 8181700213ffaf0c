"""The scikit-learn estimator: its settings and its methods."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from torchperc.checks import require_amount, require_count, require_device
from torchperc.estimator.inputs import hold_out, indexed_safely, validated
from torchperc.estimator.labels import Labels
from torchperc.estimator.learner import Learner
from torchperc.estimator.scores import checked_scores, settle_ties
from torchperc.recipe import Recipe, default_epochs, for_real_features
from torchperc.sampling import Loader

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
        n_jobs: The most threads to use; by default torch's. It changes no result.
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
    _learner: Learner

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
            rows = validated(self, X, reset=True)
            self._labels, t = Labels.learn(y, rows.shape[0])
            learner = self._begin(rows)
            data, validation = learner.examples(rows, t, sample_weight), None
            if self.patience is not None:
                data, held_out = hold_out(data, self.validation_fraction, learner.recipe.seed)
                validation = learner.loader(held_out)
            epochs = self.epochs
            if epochs is None:
                epochs = default_epochs(len(t), in_cpu_memory=data.t.is_cpu)
            options = {"keep": self.keep, "validation": validation, "patience": self.patience}
            return self._train(learner.loader(data), rows, t, epochs=epochs, **options)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on for one epoch over these rows. The first call needs all the `classes`."""
        if self.class_weight == "balanced" or self.patience is not None:
            raise ValueError('patience and class_weight="balanced" need all the rows: use fit')
        first = not self.__sklearn_is_fitted__()
        if not first and not hasattr(self, "_learner"):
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
            rows = validated(self, X, reset=first)
            if first:
                self._labels = Labels.given(classes, y)
            t = self._labels.encode(y, rows.shape[0])
            if first and self.rule in ("winnow", "balanced-winnow") and len(t) < _FEWEST_TO_SCALE:
                raise ValueError(
                    "Winnow takes its scaling from the first call of partial_fit, "
                    f"so give that call at least {_FEWEST_TO_SCALE} typical rows"
                )
            learner = self._begin(rows) if first else self._learner
            if not first:
                learner.go_on(self._recipe(learner.recipe.seed), rows)
            loader = learner.loader(learner.examples(rows, t, sample_weight))
            # Weights that fit one chunk of a stream say little about the rest.
            repeated = learner.repeats(loader.dataset.tensors[0], t)
            keep = "average" if self.keep == "auto" and not repeated else self.keep
            return self._train(loader, rows, t, epochs=1, keep=keep)

    def _recipe(self, seed: int) -> Recipe:
        shared = ("batch_size", "order", "margin", "multiclass", "l1", "l2")
        return for_real_features(
            self.rule,
            **{name: getattr(self, name) for name in shared},
            lr=require_amount(self.lr, "lr"),
            bias=bool(self.fit_intercept),
            seed=seed,
            class_weight=self._labels.by_index(self.class_weight),
        )

    def _begin(self, rows: Any) -> Learner:
        state: Any = self.random_state
        seed: Any = (
            state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        )
        device = require_device(self.device)
        self._learner = Learner(self._recipe(seed), rows, self._labels.outputs, device)
        self.classes_ = self._labels.classes
        return self._learner

    def _train(self, loader: Loader, rows: Any, t: np.ndarray, **options: Any) -> Self:
        stop = None if self.keep == "average" else "converged"
        self.converged_ = self._learner.train(loader, stop=stop, **options).converged
        self.n_iter_ = self._learner.epochs
        self.coef_, self.intercept_ = self._learner.raw_model()
        if self.converged_:
            self.intercept_, self.converged_ = settle_ties(rows, t, self.coef_, self.intercept_)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        rows = indexed_safely(validated(self, X, reset=False))
        return checked_scores(rows, self.coef_, self.intercept_)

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
        scores = self._scores(X)  # first, to tell an unfitted classifier's user so
        return self._labels.decode(scores)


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
