import numpy as np
import pytest
import torch
from scipy import sparse

import torchperc as tp
from tests.problems import LEARNERS, assert_backends_agree, classes, learner, train, weights
from torchperc.arrays import as_rows


def messy(dense, index_type):
    """The same matrix with each entry split in two, in shuffled order within its row."""
    tidy, random = sparse.csr_array(dense.numpy()), np.random.default_rng(0)
    rows = np.repeat(np.arange(len(dense)), 2 * np.diff(tidy.indptr))
    order = np.lexsort([random.random(len(rows)), rows])
    matrix = tidy.copy()
    matrix.data = np.column_stack([tidy.data + 2, np.full_like(tidy.data, -2)]).ravel()[order]
    matrix.indices = tidy.indices.repeat(2)[order].astype(index_type)
    matrix.indptr = (2 * tidy.indptr).astype(index_type)
    return matrix


@pytest.mark.parametrize("steps", [{}, {"batch_size": 4}, {"mistakes_per_step": 2}], ids=str)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", LEARNERS)
def test_the_model_is_that_of_the_dense_copy(name, outputs, steps):
    x, t = classes(25, 400, count=max(outputs, 2), density=0.015)
    x = x.double()
    x[3] = 0
    options = {"outputs": outputs, "epochs": 3, "order": "shuffle", "keep": "average", **steps}
    model = assert_backends_agree(name, as_rows(messy(x, np.int32)), t, **options)
    assert weights(model) == weights(train(name, x, t, **options)[0])


def test_penalties_give_the_dense_copys_model():
    x, t = classes(50, 400, count=2, density=0.05)
    options = {"epochs": 3, "l1": 2**-6, "keep": "average"}
    models = [
        train("rosenblatt", rows, t, **options)[0]
        for rows in (x.double(), as_rows(messy(x.double(), np.int32)))
    ]
    assert weights(models[0]) == weights(models[1])


@pytest.mark.filterwarnings("ignore:Sparse CS. tensor support")
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: messy(x, np.int64),
        lambda x: sparse.csr_matrix(x.numpy().astype(bool)),
        lambda x: sparse.csc_array(x.numpy()),
        lambda x: sparse.coo_array(x.numpy()),
        lambda x: sparse.lil_array(x.numpy()),
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        torch.Tensor.to_sparse_csc,
    ],
)
def test_any_format_through_fit_and_predict(convert):
    x, t = classes(30, 40, count=2, density=0.3)
    expected, _ = train("rosenblatt", x, t, epochs=2)
    model, rule = learner("rosenblatt", 40)
    tp.fit(model, tp.loader(convert(x), t, order="ordered"), rule, epochs=2, backend="fused")
    assert weights(model) == weights(expected)
    assert torch.equal(model.predict(convert(x)), model.predict(x))


def test_nothing_is_copied_or_made_dense():
    rows = 200_000  # as a dense matrix, 320 GB
    x, t = sparse.eye_array(rows, format="csr"), np.arange(rows) % 2
    loader = tp.loader(x, t, 8)
    assert np.shares_memory(loader.dataset.tensors[0].values().numpy(), x.data)
    assert next(iter(loader))[0].layout == torch.sparse_csr
    model = tp.Perceptron(rows, bias=False, dtype=torch.float64)
    assert tp.fit(model, loader, tp.optim.Rosenblatt(model.parameters()), epochs=3).converged


@pytest.mark.parametrize("index", [-1, 3, 2**31 - 1])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_an_index_out_of_range_is_an_error(layout, index):
    x = sparse.eye_array(3, format=layout)
    (x.col if layout == "coo" else x.indices)[1] = index
    for call in (lambda: tp.loader(x, [0, 1, 0]), lambda: tp.Perceptron(3).predict(x)):
        with pytest.raises(ValueError, match="index"):
            call()


def test_damage_after_the_loader_is_made_is_still_found():
    x = sparse.eye_array(3, format="csr")
    model, rule = learner("rosenblatt", 3)
    loader = tp.loader(x, [0, 1, 0])
    x.indptr[1] = 9
    with pytest.raises(ValueError, match="row pointers"):
        tp.fit(model, loader, rule, epochs=1)


def test_nan_is_located():
    with pytest.raises(ValueError, match=r"NaN at index \[1, 2\]"):
        tp.loader(sparse.csr_array([[1, 0, 0], [0, 1, np.nan]]), [0, 1])
