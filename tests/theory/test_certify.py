import json
import sys
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy import optimize, sparse
from sklearn.datasets import load_breast_cancer, load_svmlight_file

from tests.problems import AND, SQUARE, XOR
from torchperc.cli import main
from torchperc.files.examples import read_examples
from torchperc.theory import certificate, certify, exact_search, float_search

OR = SQUARE, torch.tensor([0, 1, 1, 1])


def exact_rows(x, t):
    x = np.array([[1, *map(Fraction, row)] for row in np.asarray(x, float).tolist()], object)
    return np.where(np.asarray(t) > 0, 1, -1)[:, None] * x


def assert_proved(found, x, t):
    """Check a certificate in plain fractions, with none of the library's own arithmetic."""
    rows = exact_rows(x, t)
    r2 = (rows**2).sum(1).max()
    assert r2 <= Fraction(found.radius) ** 2 <= r2 * (1 + Fraction(1, 10**14))
    if found.separable:
        u = np.array(found.separator)
        assert (rows @ u).min() == 1
        assert 1 - 1e-14 < Fraction(found.margin) ** 2 * (u @ u) <= 1
        assert found.mistake_bound == r2 * (u @ u) // 1
        return
    shares, chosen = np.array([*found.multipliers.values()]), rows[[*found.multipliers]]
    assert shares.min() > 0
    assert shares.sum() == 1
    assert not (shares @ chosen).any()
    negative = chosen[:, 0] < 0
    assert found.witness.tolist() == [
        float(v) for v in -2 * shares[negative] @ chosen[negative, 1:]
    ]


@pytest.mark.parametrize(("data", "u", "bound"), [(AND, (-3, 2, 2), 51), (OR, (-1, 2, 2), 27)])
def test_the_best_separator(data, u, bound):
    found = certify(*data)
    assert (found.separable, found.separator, found.mistake_bound) == (True, u, bound)
    assert found.optimal
    assert_proved(found, *data)


def test_xor_has_a_witness():
    found = certify(*XOR)
    assert (found.separable, found.margin, found.mistake_bound) == (False, None, None)
    assert found.multipliers == dict.fromkeys(range(4), Fraction(1, 4))
    assert found.witness.tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="not known to be separable"):
        found.threshold_one(1)


@pytest.mark.parametrize("seed", range(40))
def test_the_verdict_is_proved_and_agrees_with_a_linear_program(seed):
    random = np.random.default_rng(seed)
    n = random.integers(1, 7)
    shape = random.integers(1, 3 * n + 2), n
    x = random.integers(-1, 2, shape) if seed % 2 else random.normal(size=shape)
    t = random.integers(2, size=len(x))
    rows = exact_rows(x, t).astype(float)
    program = optimize.linprog(np.zeros(n + 1), -rows, -np.ones(len(x)), bounds=(None, None))
    for units in (1, 2.0 ** random.integers(-200, 200, n)):
        found = certify(x * units, t)
        assert found.separable == found.optimal == program.success
        assert_proved(found, x * units, t)


NEXT = np.nextafter(1, 2)


@pytest.mark.parametrize(
    ("x", "t", "separable"),
    [
        ([[0], [1], [NEXT], [5]], [0, 0, 1, 1], True),
        ([[0], [1], [NEXT], [5]], [0, 1, 0, 1], False),
        ([[0, 0], [2, 2], [1, NEXT]], [0, 0, 1], True),
        ([[0, 0], [2, 2], [1, 1]], [0, 0, 1], False),
        ([[1e15, 0], [1e15 + 1, 0]], [-1, 1], True),
        ([[1, 2], [1, 2]], [False, True], False),
        ([[1, 2], [3, 2]], [0, 0], True),
        ([[0, 0]], [1], True),
    ],
)
def test_edge_cases(x, t, separable):
    found = certify(x, t)
    assert found.separable is separable
    assert_proved(found, x, t)


def test_features_that_are_redundant_up_to_rounding():
    random = np.random.default_rng(0)
    x, t = random.normal(size=(60, 3)) @ random.normal(size=(3, 7)), random.integers(2, size=60)
    assert_proved(certify(x, t), x, t)


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.numpy,
        torch.Tensor.bool,
        torch.Tensor.bfloat16,
        torch.Tensor.to_sparse,
        lambda x: x.clone().requires_grad_(),
        lambda x: sparse.csc_matrix(x.numpy()),
        lambda x: sparse.coo_array(x.numpy().astype(np.uint8)),
    ],
)
def test_every_form_of_input(form):
    padded = torch.column_stack([torch.zeros(4), SQUARE])
    assert certify(form(padded), AND[1]).separator == (-3, 0, 2, 2)
    assert certify(form(padded), XOR[1]).witness.tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize(
    ("name", "separable"),
    [
        ("sonar.csv", True),
        ("agaricus.txt.train", True),
        ("breast cancer", True),
        ("banknote_authentication.csv", False),
        ("ionosphere.csv", False),
        ("spambase.data", False),
    ],
)
def test_real_data_in_any_units(name, separable, data_file):
    if name == "breast cancer":
        x, t = load_breast_cancer(return_X_y=True)
    elif name.startswith("agaricus"):
        x, t = load_svmlight_file(str(data_file(name)))
    else:
        examples = read_examples(data_file(name))
        x, t = examples.x, examples.t
    found = certify(x, t)
    assert found.separable is found.optimal is separable
    if len(t) < 1000:
        assert_proved(found, x, t)
    for column in (0, 3, -1):
        units = np.ones(x.shape[1])
        units[column] = 1e6
        assert certify(x @ sparse.diags_array(units), t).separable is separable


def test_a_wrong_guess_is_repaired(monkeypatch):
    wrong = float_search.Guess(np.arange(4), np.ones(4), np.ones(3))  # dependent rows, bad plane
    monkeypatch.setattr(float_search, "guess", lambda rows: wrong)
    assert certify(*OR).separator == (-1, 2, 2)
    x, t = [[0, 1], [0, 1], [0, 1], [3, 1]], [1, 1, 1, 0]
    assert_proved(certify(x, t), x, t)


def test_a_wrong_proof_is_not_passed_on(monkeypatch):
    wrong = exact_search.Mixture({0: Fraction(1, 2), 1: Fraction(1, 2)}, (1, 1, 1))
    monkeypatch.setattr(exact_search, "nearest_point", lambda *_: wrong)
    assert certify(*XOR).separable is None


def test_without_exact_search_a_margin_is_still_valid(monkeypatch):
    monkeypatch.setattr(certificate, "MARGIN_WORK", 0)
    found = certify(*AND)
    assert not found.optimal
    assert found.margin == pytest.approx(17**-0.5)
    assert_proved(found, *AND)


@pytest.mark.parametrize(
    ("x", "t", "reason"),
    [
        ([[np.nan]], [1], "NaN"),
        (sparse.csr_array([[np.inf]]), [1], "infinity"),
        ([[1e200]], [1], "beyond"),
        ([[2**53 + 1]], [1], "would round"),
        ([1, 2], [0, 1], "shape"),
        (np.zeros((0, 2)), [], "at least one row"),
        ([[1], [2]], [1], "2 rows"),
        ([[1], [2]], [1, 2], "binary"),
        ([["a"]], [1], "real numbers"),
        (sparse.eye_array(7000), np.ones(7000), "at most"),
    ],
)
def test_bad_input(x, t, reason):
    with pytest.raises(ValueError, match=reason):
        certify(x, t)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(data, *options):
        path = tmp_path / "square.csv"
        np.savetxt(path, np.column_stack(data), "%d", ",", header="a,b,label", comments="")
        monkeypatch.setattr(sys, "argv", ["torchperc", "certify", str(path), *options])
        with pytest.raises(SystemExit, match="0"):
            main()
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in options else output

    return run


def test_the_command(command, monkeypatch):
    facts = command(AND, "--json")
    assert (facts["separable"], facts["mistake_bound"]) == (True, 51)
    assert facts["margin"] == pytest.approx(17**-0.5)
    assert "0.242535, the largest possible" in command(AND)
    facts = command(XOR, "--json")
    assert (facts["separable"], facts["margin"], facts["witness"]) == (False, None, [0.5, 0.5])
    assert "not separable" in command(XOR)
    monkeypatch.setattr(certificate, "VERDICT_WORK", 0)
    assert command(XOR, "--json")["separable"] is None
    assert "undecided" in command(XOR)
