import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import torchperc as tp
from tests.problems import AND, classes, gaussian
from tests.test_references import mlpack_weights
from torchperc import PerceptronClassifier
from torchperc.estimator.labels import Labels
from torchperc.recipe import RULES

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def waived(estimator):
    """The two checks that scikit-learn waives for its own Perceptron."""
    reason = "a weighted step is not the same as repeated steps"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks([PerceptronClassifier()], expected_failed_checks=waived)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def arrays(problem):
    return problem[0].double().numpy(), problem[1].numpy()


def parameters(classifier):
    return np.column_stack([classifier.coef_, classifier.intercept_])


def test_the_defaults_fit_a_tiny_separable_set_for_every_seed():
    x, y = [[1], [2], [3], [4]], [0, 0, 0, 1]
    assert all(PerceptronClassifier(random_state=s).fit(x, y).score(x, y) == 1 for s in range(100))


def test_converged_means_that_predict_is_right():
    random = np.random.default_rng(0)
    for _ in range(300):
        x, y = random.integers(10, size=(4, 2)) / 10, [1, 0, 1, 1]
        classifier = PerceptronClassifier(epochs=3000).fit(x, y)
        assert not classifier.converged_ or classifier.score(x, y) == 1
    x = [[0.7, 0.1], [0.5, 0.2], [0.1, 0.3], [0, 0.3]]
    assert PerceptronClassifier().fit(x, y).score(x, y) == 1


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_winnow_counts_against_a_feature_of_mostly_zero_rows(store):
    x = (np.random.default_rng(0).random((1000, 20)) < 0.15) * 1.0
    assert PerceptronClassifier("winnow").fit(store(x), x[:, 0] == 0).score(x, x[:, 0] == 0) == 1


@pytest.mark.parametrize("rule", ["winnow", "balanced-winnow"])
def test_a_feature_that_starts_constant_is_learned_later(rule):
    x, y = arrays(gaussian(400, 2))
    classifier = PerceptronClassifier(rule).partial_fit(x[:20] * [0, 1], y[:20], classes=[0, 1])
    assert classifier.coef_[0, 0] == 0
    assert classifier.partial_fit(x, y).score(x, y) > 0.65


def test_the_default_budget_is_ten_epochs_on_large_data():
    assert PerceptronClassifier().fit(*arrays(gaussian(20_000, 3))).n_iter_ == 10


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_iris])
def test_the_defaults_beat_scikit_learns(load):
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), one), *load(return_X_y=True), cv=FOLDS)
        for one in (PerceptronClassifier(), Perceptron())
    )
    assert ours.mean() > theirs.mean()


@pytest.mark.parametrize("rule", ["winnow", "balanced-winnow"])
def test_winnow_on_raw_real_features(rule):
    x, y = load_breast_cancer(return_X_y=True)
    assert cross_val_score(PerceptronClassifier(rule), x, y, cv=FOLDS).mean() >= 0.94


@pytest.mark.parametrize("seed", range(3))
def test_equal_to_peers_on_integer_data(seed):
    x, t = classes(60, 9, seed=seed)
    t[:3] = torch.arange(3)
    settings = {"order": "ordered", "epochs": 4, "keep": "last"}
    argmax = PerceptronClassifier(**settings).fit(*arrays((x, t)))
    assert (parameters(argmax) == mlpack_weights(x, t, 4)).all()

    x, y = arrays((x, t))
    ovr = PerceptronClassifier(margin=0, multiclass="ovr", **settings)
    same = {"shuffle": False, "tol": None, "max_iter": 4}
    assert (parameters(ovr.fit(x, y)) == parameters(Perceptron(**same).fit(x, y))).all()
    peer = SGDClassifier("perceptron", learning_rate="constant", eta0=1, penalty=None, average=True)
    np.testing.assert_allclose(
        parameters(ovr.set_params(keep="average").fit(x, y)),
        parameters(peer.set_params(**same).fit(x, y)),
        atol=1e-12,
    )


@pytest.mark.parametrize("keep", ["auto", "last", "average", "pocket"])
@pytest.mark.parametrize("rule", RULES)
def test_four_partial_fits_equal_four_epochs(rule, keep):
    x, y = arrays(classes(60, 9))
    x[:, 4] = 7
    pieces = PerceptronClassifier(rule, keep=keep)
    for _ in range(4):
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(x, y, classes=[0, 1, 2])))
    whole = PerceptronClassifier(rule, keep=keep, epochs=4).fit(x, y)
    assert (parameters(pieces) == parameters(whole)).all()


def test_a_stream_of_small_chunks_is_averaged():
    x, y = arrays(gaussian(200, 3))
    stream = PerceptronClassifier()
    for row, label in zip(x, y, strict=True):
        stream.partial_fit([row], [label], classes=[0, 1])
    whole = PerceptronClassifier(order="ordered", epochs=1).fit(x, y)
    assert (parameters(stream) == parameters(whole)).all()


@pytest.mark.parametrize("density", [0.05, 0.6])
@pytest.mark.parametrize("rule", RULES)
def test_sparse_equals_dense(rule, density):
    x, y = arrays(classes(80, 200, density=density))
    dense, thin = (
        PerceptronClassifier(rule, epochs=3).fit(one, y) for one in (x, sparse.csr_array(x))
    )
    np.testing.assert_allclose(parameters(thin), parameters(dense), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(
        thin.decision_function(sparse.coo_array(x)), thin.decision_function(x), atol=1e-9
    )


def test_a_tie_fires_in_predict_and_in_the_decision_function():
    x, y = arrays(AND)
    classifier = PerceptronClassifier(order="ordered").fit(x, y)
    assert x[3] @ classifier.coef_[0] + classifier.intercept_[0] == 0
    assert (
        classifier.predict(x).tolist()
        == (classifier.decision_function(x) > 0).tolist()
        == [0, 0, 0, 1]
    )


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [3.0, 7.0], np.int8([-128, 127]), [5, 10**12]]
)
def test_any_label_type(labels):
    x, t = arrays(AND)
    y = np.array(labels)[t]
    classifier = PerceptronClassifier(class_weight={labels[1]: 2}).fit(x, y)
    assert (classifier.predict(x) == y).all()
    assert classifier.classes_.dtype == y.dtype


@pytest.mark.parametrize("kind", [int, np.uint8, float, str, object])
def test_rare_labels_are_found_among_many_rows(kind):
    y = np.random.default_rng(0).choice([2, 4], 5000)
    y[[1, 2, 4999]] = 0, 3, 9
    y = y.astype(str).astype(object) if kind is object else y.astype(kind)
    y.flags.writeable = False
    labels, t = Labels.learn(y, len(y))
    expected, indices = np.unique(y, return_inverse=True)
    assert (labels.classes.tolist(), labels.classes.dtype) == (expected.tolist(), y.dtype)
    assert (t == indices).all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("settings", [{}, {"rule": "winnow"}, {"patience": 1}], ids=str)
def test_sparse_indices_out_of_range_are_refused_by_every_method(settings, dtype):
    x, y = arrays(gaussian(40, 3))
    good, bad = (sparse.csr_matrix(9 * x, dtype=dtype) for _ in range(2))
    bad.indices[-1] = 10**9
    fitted = PerceptronClassifier(epochs=1, **settings).fit(good, y)
    calls = [lambda: fitted.predict(bad), lambda: clone(fitted).fit(bad, y)]
    if "patience" not in settings:
        calls += [lambda: fitted.partial_fit(bad, y), lambda: clone(fitted).partial_fit(bad, y, y)]
    for call in calls:
        with pytest.raises(ValueError, match="outside the range"):
            call()


def test_several_labels_a_row():
    x, t = arrays(AND)
    y = np.column_stack([t, x.any(1), 1 - x[:, 0]]).astype(int)
    assert (PerceptronClassifier().fit(x, y).predict(x) == y).all()
    with pytest.raises(ValueError, match="must hold 0 and 1"):
        PerceptronClassifier().fit(x, y + 1)


def test_data_frames_in_a_grid_search():
    x, y = load_iris(return_X_y=True, as_frame=True)
    names = pd.Series(pd.Categorical.from_codes(y, ["setosa", "versicolor", "virginica"]))
    search = GridSearchCV(PerceptronClassifier(), {"margin": [None, 1], "l2": [0, 1e-4]})
    best = search.fit(x, names).best_estimator_
    assert best.score(x, names) > 0.95
    with pytest.raises(ValueError, match="feature names"):
        best.predict(x[x.columns[::-1]])


def test_a_loaded_classifier_says_why_it_cannot_go_on(tmp_path):
    tp.save(PerceptronClassifier().fit(*arrays(AND)), tmp_path / "model")
    with pytest.raises(ValueError, match="no training state"):
        tp.load(tmp_path / "model").partial_fit(*arrays(AND))


def test_patience_holds_rows_out_and_stops_early():
    classifier = PerceptronClassifier(patience=2, epochs=500, class_weight="balanced")
    assert 3 <= classifier.fit(*arrays(gaussian(500, 3))).n_iter_ < 50


def test_the_result_does_not_depend_on_threads():
    x, y = arrays(gaussian(300, 5))
    threads = torch.get_num_threads()
    one, many = (PerceptronClassifier(n_jobs=n).fit(x, y) for n in (1, 3))
    assert (parameters(one) == parameters(many)).all()
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "adam"}, "rule"),
        ({"multiclass": "ovo"}, "multiclass"),
        ({"class_weight": {"cat": 2}}, "cat"),
        ({"device": "cuda:99"}, "not available"),
        ({"epochs": 0}, "epochs"),
        ({"lr": -1}, "lr"),
        ({"patience": 2, "validation_fraction": 0}, "validation_fraction"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        PerceptronClassifier(**settings).fit(*arrays(AND))


@pytest.mark.parametrize("change", [{"rule": "balanced-winnow"}, {"fit_intercept": False}])
def test_partial_fit_refuses_a_setting_that_it_would_ignore(change):
    classifier = PerceptronClassifier().fit([[0], [1]], [0, 1]).set_params(**change)
    with pytest.raises(ValueError, match="cannot change"):
        classifier.partial_fit([[0], [1]], [0, 1])


def test_a_missing_label_is_named():
    with pytest.raises(ValueError, match="has NoneType, str"):
        PerceptronClassifier().fit([[0], [1], [2]], ["a", None, "b"])


def test_errors_name_a_missing_label_and_the_sample_weight():
    with pytest.raises(ValueError, match="y has a missing label"):
        PerceptronClassifier().fit(AND[0], pd.Series(["a", "b", pd.NA, "a"], dtype="string"))
    with pytest.raises(ValueError, match="sample_weight must be finite and at least 0"):
        PerceptronClassifier().fit(*AND, sample_weight=[1, 1, -1, 1])
