import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import torchperc as tp
from torchperc import theory
from torchperc.theory import Nested

EXAMPLE = Nested.parse("(x1 & ~x2) | x3")


def plane(f):
    return f.weights, f.threshold


def test_weights_and_thresholds():
    assert (*plane(EXAMPLE), EXAMPLE.positives) == ((1, -2, 4), Fraction(1, 2), 5)
    assert plane(Nested.parse("((¬x1 ∨ ¬x2) ∧ x3) ∨ ¬x4")) == ((-1, -2, 4, -8), Fraction(-13, 2))


@pytest.mark.parametrize("n", range(1, 7))
def test_every_function_equals_its_threshold_unit(n):
    x, tables = theory.corners(n), set()
    variables = {f"x{i}": column for i, column in enumerate(x.bool().numpy().T, 1)}
    for f in Nested.all(n):
        labels = f(x).numpy()
        assert (labels == eval(str(f), variables)).all()
        assert (labels == (x.numpy() @ f.weights >= float(f.threshold))).all()
        assert (labels.sum(), Nested.parse(str(f))) == (f.positives, f)
        tables.add(labels.tobytes())
    assert len(tables) == 2 ** (2 * n - 1)


def test_a_thousand_variables_stay_exact():
    f = Nested.random(1000, seed=1)
    assert Nested.parse(str(f)) == f != Nested.random(1000, seed=2)
    assert sum(weight**2 for weight in f.weights) == (4**1000 - 1) // 3
    undecided = np.not_equal((True, *f.ors), np.logical_not(f.negated))
    x = undecided ^ np.eye(1000, dtype=bool)[[0, 1, 2, 70, 500, 999]]  # one bit decides each row
    scores = x.astype(object) @ np.array(f.weights, object)
    assert f(x).tolist() == (scores >= f.threshold).tolist()
    assert theory.gradual_constant(f) == pytest.approx(theory.NESTED_CONSTANT)
    assert theory.count_within(f, Fraction(1, 2**999)) == 2


@pytest.mark.parametrize("text", ["x1&~x2|x3", "x3 | (~ x2 & x1)", "(((x1) & (~x2)) | x3)"])
def test_other_spellings(text):
    assert Nested.parse(text) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(x1 & x2) | (x3 & x4)", "single literal"),
        ("(x1 & x2) | x1", "x1 appears more than once"),
        ("x1 & x3", "x3 stands where x2 belongs"),
        ("x1 | x2 & x3", "x2 stands where x1 belongs"),
        ("~(x1 & x2)", "right before a variable"),
        ("x1 ^ x2", "unexpected '\\^' at character 4"),
        ("(x1 & x2", "not closed"),
        ("x1)", "unexpected"),
        *((text, "needs operands") for text in ("", "x1 &", "& x1", "x1 x2", "x1 && x2", "()")),
    ],
)
def test_a_formula_is_refused_with_the_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        Nested.parse(text)


def test_counts_constant_and_errors_of_the_example():
    for unit in (EXAMPLE, plane(EXAMPLE)):
        counts = [theory.count_within(unit, tau) for tau in (0, 1 / 10, 1 / 8, 1 / 2, 1)]
        assert counts == [0, 0, 2, 4, 8]
        assert theory.gradual_constant(unit) ** 2 == pytest.approx(21 / 4)
        hypotheses = ([0, 0, 1], 1), tp.Perceptron(3), ([1, 1, 1], 2)
        assert [8 * theory.exact_error(one, unit) for one in hypotheses] == [1, 3, 3]


@pytest.mark.parametrize("seed", range(24))
def test_closed_forms_equal_enumeration(seed):
    random, n = np.random.default_rng(seed), seed % 8 + 1
    f, x = Nested.random(n, seed), theory.corners(n).numpy()
    distances = abs(x @ f.weights - float(f.threshold)) / math.hypot(*f.weights)
    constant = theory.gradual_constant(f)
    assert constant == theory.gradual_constant(plane(f)) < theory.NESTED_CONSTANT
    for tau in 10 ** random.uniform(-3, 0.5, 8):
        count = (distances <= tau).sum()
        assert theory.count_within(f, tau) == theory.count_within(plane(f), tau) == count
        assert count / 2**n <= constant * tau
    for *w, theta in (random.integers(-3, 4, n + 1), random.normal(size=n + 1)):
        error = np.mean((x @ w >= theta) != f(x).numpy())
        for target in (f, plane(f), f.__call__):
            assert theory.exact_error((w, theta), target) == error


def test_a_plane_through_a_point_is_not_gradual():
    assert theory.gradual_constant(([1, 1], 1)) == math.inf
    assert theory.count_within(([3, 4], 1.5), 0.3) == 2  # both are at exactly 3/10


def test_errors_beyond_enumeration():
    any_bit = Nested((False,) * 200, (True,) * 199)
    assert theory.exact_error(([1] * 200, 2), any_bit) == Fraction(200, 2**200)
    f = Nested.random(26)
    assert theory.exact_error((f.weights, f.threshold + 1), f) == Fraction(1, 2**26)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: EXAMPLE([[0, 1]]), "3 bits"),
        (lambda: EXAMPLE([[0, 1, -1]]), "only 0 and 1"),
        (lambda: Nested((True,), (True,)), "operators"),
        (lambda: Nested.all(40), "n ≤ 12"),
        (lambda: Nested.random(0), "whole number"),
        (lambda: theory.count_within(EXAMPLE, -1), "tau"),
        (lambda: theory.count_within(([1] * 40, 1), 1), "n ≤ 22"),
        (lambda: theory.gradual_constant(([0, 0], 1)), "no plane"),
        (lambda: theory.exact_error(([1], 1), EXAMPLE), "target has 3"),
        (lambda: theory.exact_error(([1], 1), lambda x: torch.ones(3)), "3 labels"),
        (lambda: theory.exact_error(Nested.random(60), Nested.random(60)), "above n = 40"),
    ],
)
def test_bad_input(call, reason):
    with pytest.raises(ValueError, match=reason):
        call()
