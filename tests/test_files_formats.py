"""libsvm, Parquet, .npz, standard input, and public files as they were saved."""

import gzip
import io

import duckdb
import numpy as np
import pytest

from tests.files import refused, writer
from torchperc import read_examples
from torchperc.files import libsvm

SPARSE = "+1 1:0.5 3:-2 \n-1 2:1e1\n+1\n"


@pytest.fixture
def write(tmp_path):
    return writer(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        SPARSE,
        "\ufeff" + SPARSE.replace("\n", "\r\n"),
        SPARSE.replace(" ", "\t"),
        "# made by hand, twice\n\n" + SPARSE.replace("\n", " # note\n"),
        "+1 0:0.5 2:-2\n-1 1:10\n1.0\n",
        "+1 qid:4 1:0.5 3:-2\n-1 qid:4 2:10\n+1\n",
        gzip.compress(SPARSE.encode(), mtime=0),
    ],
)
def test_libsvm(write, content, monkeypatch):
    monkeypatch.setattr(libsvm, "_CHUNK_ROWS", 2)
    data = read_examples(write(content), standardise=True)
    assert data.x.toarray().tolist() == [[0.5, 0, -2], [0, 10, 0], [0, 0, 0]]
    assert (data.t.tolist(), data.schema.labels) == ([1, 0, 1], ["-1", "+1"])


def test_a_libsvm_test_file_keeps_the_training_indices(write):
    training = read_examples(write(SPARSE))
    test = read_examples(write("1 0:9 2:5 70:1\n", "test"), like=training)
    assert test.x.toarray().tolist() == [[0, 5, 0]]
    with refused("is not libsvm"):
        read_examples(write("1,2,3,1\n", "test"), like=training)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2000000000:1", "line 4: an index is past the limit"),
        ("1 99999999999999999999:1", "line 4: an index is past the limit"),
        ("1 3:1 2:1", "line 4"),
        ("1 1:nan", "line 4: a value is not a finite number"),
        ("1 1:1,5", "line 4"),
        ("1,2 1:1", "line 4 has several labels"),
        ("1:1", "line 4"),
    ],
)
def test_libsvm_refusals(write, line, message):
    with refused(message):
        read_examples(write(f"{SPARSE}{line}\n"))


def test_too_many_weights(write):
    with refused("features times classes"):
        read_examples(write("1 60000000:1\n2 1:1\n3 2:1\n"))


def parquet(folder, query):
    duckdb.execute(f"COPY ({query}) TO '{folder}/table' (FORMAT parquet)")
    return folder / "table"


def test_parquet(tmp_path):
    rows = "(1, 1.5, true, '7', 'a'), (2, NULL, false, '?', 'b'), (3, 2.5, true, '9', 'A ')"
    path = parquet(tmp_path, f"""FROM (VALUES {rows}) t(id, "it's ""x"" ", ok, c0, class)""")
    data = read_examples(path)
    assert data.x.tolist() == [[1.5, 7, 0, 1], [2, 8, 1, 0], [2.5, 9, 0, 1]]
    assert (data.classes, data.schema.features.numbers) == (["a", "b"], ['it\'s "x"', "c0"])
    path.write_bytes(path.read_bytes()[:-20])
    with refused("cannot be read"):
        read_examples(path)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT [i, i] AS a, i % 2 AS y FROM range(4) t(i)", "column 'a' holds lists"),
        ("SELECT 1 / i AS a, i % 2 AS y FROM range(4) t(i)", "row 1, column 1 ('a'): 'inf'"),
        ("SELECT 1 AS a, 1 AS y LIMIT 0", "no rows"),
    ],
)
def test_parquet_refusals(tmp_path, query, message):
    with refused(message):
        read_examples(parquet(tmp_path, query))


def test_npz(tmp_path):
    images, path = np.arange(12, dtype=np.uint8).reshape(3, 2, 2), tmp_path / "data.npz"
    np.savez(path, x_train=images, y_train=["b", "a", "b"], x_test=images[1:], y_test=["a", "b"])
    data = read_examples(path)
    assert (data.x.tolist(), data.t.tolist()) == (images.reshape(3, 4).tolist(), [1, 0, 1])
    assert data.has_test_rows
    assert read_examples(path, like=data).x.tolist() == data.x[1:].tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"p": [1], "q": [1]}, "is an archive of 'p', 'q'"),
        ({"X": np.eye(3), "y": [0, 1]}, "y has shape (2,), for 3 rows"),
        ({"X": np.eye(3)}, "no labels"),
        ({"X": [[np.inf], [1]], "y": [0, 1]}, "row 1, column 1"),
        ({"X": np.array([[1], [None]]), "y": [0, 1]}, "pickle"),
    ],
)
def test_npz_refusals(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with refused(message):
        read_examples(tmp_path / "data.npz")


def test_standard_input_may_be_gzipped(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"1,a\n2,b\n"))))
    assert read_examples("-").x.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("name", "label", "counts"),
    [
        ("sonar.csv", None, [111, 97]),
        ("banknote_authentication.csv", None, [762, 610]),
        ("breast-cancer-wisconsin.data", None, [458, 241]),
        ("wisc_bc_data.csv", "diagnosis", [357, 212]),
        ("seeds_dataset.txt", None, [70, 70, 70]),
        ("spambase.data", None, [2788, 1813]),
        ("agaricus-lepiota.data", "edibility", [4208, 3916]),
        ("house-votes-84.data", None, [267, 168]),
        ("winequality-red.csv", None, [10, 53, 681, 638, 199, 18]),
        ("heart_scale", None, [150, 120]),
        ("rcv1_small.svm.gz", None, [541, 459]),
        ("SMSSpamCollection", 1, [4827, 747]),
    ],
)
def test_public_files(data_file, name, label, counts):
    assert np.bincount(read_examples(data_file(name), label).t).tolist() == counts
    if label:
        with refused("--label"):
            read_examples(data_file(name))
