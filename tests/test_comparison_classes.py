"""Comparisons of many classes, sparse rows and recipes that count errors in their own way."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import torchperc as tp
from tests.problems import classes
from torchperc.recipe import Recipe

X, T = classes(90, 12, density=0.3)


@pytest.mark.parametrize(
    "recipe", [Recipe(), Recipe(multiclass="ovr"), Recipe(class_weight={0: 4})]
)
def test_errors_are_plain_shares_of_wrong_labels(recipe):
    parts = {"train_error": (X[:60], T[:60]), "test_error": (X[60:], T[60:])}
    options = {"rules": recipe, "orders": "shuffle", "seeds": 1, "epochs": 3}
    (run,) = tp.compare(*parts["train_error"], test=parts["test_error"], **options).runs
    model = recipe.model(X, 3)
    tp.fit(model, recipe.loader(*parts["train_error"], 3), recipe.optimizer(model), epochs=3)
    for metric, (x, t) in parts.items():
        assert run[metric] == (model.predict(x) != t).sum().item() / len(t)


def test_sparse_rows_and_data_frames_give_the_dense_result():
    frame = pd.DataFrame(X.numpy()).astype({0: bool})
    options = {"seeds": 2, "epochs": 3, "holdout": 0.2, "batch_sizes": [1, 8]}
    dense, *others = (
        tp.compare(x, T, **options).runs for x in (X, sparse.csr_array(X.numpy()), frame)
    )
    assert others == [dense, dense]


def test_scaling_chooses_alpha_for_a_recipe_as_for_a_name():
    rules = ["winnow", Recipe("winnow", lr=1.0)]
    first, second = tp.compare(X, T, rules=rules, orders="ordered", seeds=1, scale=True).runs
    assert first["mistakes"] == second["mistakes"]


def test_labels_with_a_gap_are_refused():
    with pytest.raises(ValueError, match="0, 1, 2"):
        tp.compare(X, np.array(T) + 1)
