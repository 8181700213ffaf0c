"""Columns become the right features, with figures from the training rows alone."""

import numpy as np
import pytest

from tests.files import refused, writer
from torchperc import read_examples
from torchperc.files import limits, parsed


@pytest.fixture
def write(tmp_path):
    return writer(tmp_path)


@pytest.mark.parametrize("gap", ["", "?", "NA", " n/a", "NaN", "null"])
def test_gaps_are_filled_and_counted(write, gap):
    data = read_examples(write(f"a,b,y\n1,red,0\n{gap},Red ,1\n5,{gap},1\n"))
    assert data.x.tolist() == [[1, 0, 1], [3, 0, 1], [5, 1, 0]]
    assert data.notes == [
        "Filled 1 gap with the column's mean, in 'a'.",
        "Gaps are a category of their own in 'b'.",
    ]


def test_empty_and_constant_columns_are_left_out(write):
    data = read_examples(write("a,b,c,d,y\n,0.1,k,1,0\n?,0.1,K,2,1\n,,k,3,1\n"))
    assert data.x.tolist() == [[1], [2], [3]]
    assert data.notes == ["Left out 'a', 'b', 'c': empty or constant."]


def test_standardising_is_exact_across_chunks_and_far_from_zero(write, monkeypatch):
    monkeypatch.setattr(parsed, "CHUNK_VALUES", 100)
    x = np.random.default_rng(0).normal(size=(200, 2)) + np.array([1e9, 0])
    text = "".join(f"{a},{b},{i % 2}\n" for i, (a, b) in enumerate(x.tolist()))
    found = read_examples(write(text), standardise=True).x
    np.testing.assert_allclose(found, (x - x.mean(0)) / x.std(0), atol=1e-6)


def test_a_test_file_gets_the_training_figures(write):
    training = read_examples(write("a,b,y\n1,p,0\n3,q,1\n"), standardise=True)
    test = read_examples(write("y,b,a\n1,new,6\n0,Q,\n", "test.csv"), like=training)
    assert test.x.tolist() == [[4, 0, 0], [0, 0, 1]]


def test_held_out_rows_teach_nothing(write):
    path = write("a,b,y\n1,p,0\n99,new,0\n3,q,1\n,q,1\n")
    data = read_examples(path, standardise=True, held_out=lambda t: [1])
    assert data.x.tolist() == [[-1, 1, 0], [97, 0, 0], [1, 0, 1], [0, 0, 1]]


def test_free_text_is_sparse_words_beside_standardised_numbers(write):
    path = write('n,text,y\n1,"Win cash, win",1\n3,see you at noon,0\n')
    data = read_examples(path, standardise=True)
    assert data.x[:, [0]].toarray().tolist() == [[-1], [1]]
    assert data.x[:, 1:].sum(1).tolist() == [3, 4]
    test = read_examples(write("n,text,y\n2,CASH at,1\n", "test.csv"), like=data)
    assert (data.x @ test.x.T).toarray().tolist() == [[1], [1]]


@pytest.mark.parametrize(("values", "features"), [(600, 600), (3000, 2**18)])
def test_many_categories_are_sparse(write, values, features):
    data = read_examples(write("".join(f"k{i % values},{i % 2}\n" for i in range(3000))))
    assert (data.x.shape, data.x.nnz) == ((3000, features), 3000)


def test_numbers_below_many_words_do_not_become_categories(write):
    rows = "unknown,0\n" * 1100 + "".join(f"{i / 3},1\n" for i in range(50))
    with refused("line 2, column 1 ('a'): 'unknown' is not a finite number"):
        read_examples(write("a,y\n" + rows))


def test_options_settle_a_column(write):
    path = write("doors,b,y\n2,1,0\n4,2,1\n5more,3,1\n")
    with refused("--categorical 1 or --ignore 1"):
        read_examples(path)
    assert read_examples(path, categorical=["doors"]).x[:, 1:].tolist() == np.eye(3).tolist()
    assert read_examples(path, ignore=[1]).x.tolist() == [[1], [2], [3]]


def test_limits(write, monkeypatch):
    with refused("more than 10,000 values, the limit on classes"):
        read_examples(write("a,y\n" + "".join(f"{i},c{i // 2}\n" for i in range(20_100))))
    with refused("20,001 columns, and the limit is 20,000"):
        read_examples(write(("1," * limits.MAX_COLUMNS + "a\n") * 2))
    with refused("too large or too small"):
        read_examples(write("1e200,a\n-1e200,b\n"))
    monkeypatch.setattr("os.sysconf", lambda name: 1024)
    with refused("MB of values to hold in memory"):
        read_examples(write("1,a\n2,b\n" * 10_000))
