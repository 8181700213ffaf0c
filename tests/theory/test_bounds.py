import itertools
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import torch
from scipy import optimize

import torchperc as tp
from tests.problems import AND, SQUARE, XOR, bits, learner, scalars, train, weights
from torchperc import theory

HALF, THIRD = Fraction(1, 2), Fraction(1, 3)


def run_lnu(data, nu, threshold):
    """Run L_ν in exact arithmetic, as the run with step 1 from threshold/ν, scaled by ν."""
    model = tp.Perceptron(data[0].shape[1], threshold=float(threshold / nu))
    rule = tp.optim.LNu(model.parameters(), 1)
    history = tp.fit(model, tp.loader(*data, order="ordered"), rule, epochs=1000)
    assert history.converged
    *w, bias = (nu * Fraction(value) for value in weights(model))
    return history.mistakes, tuple(w), -bias


@pytest.mark.parametrize(
    ("nu", "threshold", "result"),
    [
        (1, 0, (11, (2, 1), 3)),
        (1, 1, (10, (2, 1), 3)),
        (HALF, 1, (9, (1, HALF), 3 * HALF)),
        (THIRD, 1, (1, (THIRD, THIRD), 2 * THIRD)),
    ],
)
def test_both_starts_on_and(nu, threshold, result):
    assert run_lnu(AND, nu, threshold) == result


def test_a_step_equals_a_scaled_start(backend):
    model = tp.Perceptron(2, threshold=1)
    rows, rule = tp.loader(*AND, order="ordered"), tp.optim.LNu(model.parameters(), 0.5)
    assert tp.fit(model, rows, rule, epochs=99, backend=backend).mistakes == 9
    assert theory.to_threshold_one(model) == (-HALF, 1, HALF)
    assert theory.from_threshold_one([-0.5, 1, 0.5]) == ((1, HALF), 3 * HALF)


@pytest.mark.parametrize(
    ("data", "w", "v", "c"),
    [
        (AND, (-1, 1, 1), (-2, 2, 2), HALF),
        (([[0], [1]], [0, 1]), (-3, 4), (-6, 8), HALF),
        (([[0], [1]], [0, 1]), (-1, 2), (-2, 4), HALF),
        (([[0], [1]], [1, 1]), (1, 0), (2, 0), HALF),
        (([[0], [1]], [0, 0]), (0.5, 0), (2 * THIRD, 0), HALF / 2),
    ],
)
def test_the_margin_lemma(data, w, v, c):
    assert theory.margin_lemma(*data, theory.from_threshold_one(w)) == (v, c)
    assert theory.lnu_bound(*data, v, c / (1 - c)) > 0  # it even has this wider margin


def test_the_lnu_bound_on_and():
    assert theory.largest_nu(SQUARE, HALF) == Fraction(1, 6)
    assert run_lnu(AND, Fraction(1, 6), 1)[0] == 2
    assert theory.lnu_bound(*AND, (-2, 2, 2), 0.5, nu=1 / 6) == 144
    best = theory.certify(*AND).threshold_one(HALF)
    assert best == (-HALF, 1, 1)
    assert theory.lnu_bound(*AND, best, HALF) == 27
    signs = 2 * AND[1].numpy() - 1
    margins = {"type": "ineq", "fun": lambda v: signs * (v[0] + SQUARE.numpy() @ v[1:] - 1) - 0.5}
    shortest = optimize.minimize(lambda v: v @ v, np.zeros(3), constraints=margins)
    assert shortest.x == pytest.approx(np.array(best, float))


@pytest.mark.parametrize(
    ("x", "t", "v", "c", "mistakes"),
    [([[1], [3]], [0, 1], (0, 0.5), HALF, 3), ([[1]], [1], (2, 2), Fraction(3), 1)],
)
def test_a_step_of_c_over_n_is_too_large(x, t, v, c, mistakes):
    assert run_lnu((torch.tensor(x), t), c, 1)[0] == mistakes > np.dot(v, v) // c**2
    with pytest.raises(ValueError, match="nu ≤ c/R²"):
        theory.lnu_bound(x, t, v, c, nu=c)


def worst_order(name, x, t, **start):
    """Search every sequence of these rows for the most mistakes, with the real optimizer."""

    @cache
    def most_from(state):
        counts = [0]
        for row, label in zip(x, t, strict=True):
            torch.nn.utils.vector_to_parameters(torch.tensor(state), model.parameters())
            if model.predict(row) != label:
                rule.step(x=row, t=label)
                counts.append(1 + most_from(tuple(weights(model))))
        return max(counts)

    model, rule = learner(name, x.shape[1], **start)
    return most_from(tuple(weights(model)))


@pytest.mark.parametrize(("t", "worst", "bound"), [([0, 0, 0, 1], 15, 51), ([0, 1, 1, 1], 5, 27)])
def test_the_worst_order(t, worst, bound):
    assert worst_order("rosenblatt", SQUARE, t) == worst
    assert theory.novikoff_bound(SQUARE, t) == bound


def test_no_order_of_any_function_of_two_bits_exceeds_its_bound():
    separable = [t for t in itertools.product((0, 1), repeat=4) if t[0] + t[3] != 2 - t[1] - t[2]]
    separable += [(0, 0, 1, 1), (1, 1, 0, 0), (0, 1, 0, 1), (1, 0, 1, 0)]
    assert len(separable) == 14
    for t in separable:
        assert worst_order("rosenblatt", SQUARE, t) <= theory.novikoff_bound(SQUARE, t)
        assert worst_order("lnu-threshold-1", SQUARE, t) <= theory.novikoff_bound(
            SQUARE, t, nu=0.25
        )


@pytest.mark.parametrize("seed", range(12))
def test_each_mistake_of_a_hostile_order_lowers_the_potential(seed):
    random = np.random.default_rng(seed)
    x, w = random.integers(-3, 4, (12, 3)), random.integers(-3, 4, 3)
    t = x @ w >= 1
    v, c = theory.margin_lemma(x, t, (w, 1))
    nu = Fraction(2) ** int(np.floor(np.log2(float(theory.largest_nu(x, c)))))
    model = tp.Perceptron(3, threshold=1, dtype=torch.float64)
    rule, potentials = tp.optim.LNu(model.parameters(), float(nu)), []
    while True:
        potentials.append((np.subtract(v, theory.to_threshold_one(model)) ** 2).sum())
        (wrong,) = np.nonzero(model.predict(x).numpy() != t)
        if not len(wrong):
            break
        row = min(wrong, key=lambda i: abs(x[i] @ w - 0.5))  # the row that teaches least
        rule.step(x=x[row], t=[t[row]])
    assert len(potentials) > 1
    assert (-np.diff(potentials) >= nu * c).all()
    assert len(potentials) - 1 <= theory.lnu_bound(x, t, v, c, nu)


@pytest.mark.parametrize("order", ["iid", "shuffle", "once", "ordered", "sorted"])
@pytest.mark.parametrize("name", ["rosenblatt", "lnu-threshold-1", "sgd"])
@pytest.mark.parametrize("batch_size", [1, 5])
def test_the_observer_follows_the_proof(name, order, batch_size):
    x, t = bits(40, 6, seed=len(order), noise=0)
    proof = theory.MistakeBound()
    options = {"order": order, "batch_size": batch_size, "observers": [proof]}
    _, history = train(name, x, t, epochs=1000, **options)
    curves = history.curves
    assert history.converged
    assert 0 < history.mistakes <= proof.bound == curves["train/mistake_bound"][-1]
    fall = -np.diff(curves["theory/potential"])
    assert (fall >= float(proof.drop) * curves["epoch_mistakes"][1:]).all()
    if (name, batch_size) == ("rosenblatt", 1):
        assert proof.bound == theory.novikoff_bound(x, t)


def test_the_observer_logs_a_given_certificate(tmp_path, backend):
    model, proof = tp.Perceptron(2, threshold=1), theory.MistakeBound((-2, 2, 2), 0.5)
    rule = tp.optim.LNu(model.parameters(), 0.125)
    options = {"observers": [proof], "log_dir": tmp_path, "backend": backend}
    tp.fit(model, tp.loader(*AND), rule, epochs=99, **options)
    log = scalars(tmp_path)
    assert log["train/mistake_bound"][-1][1] == theory.lnu_bound(*AND, (-2, 2, 2), 0.5, 0.125)
    distance = np.subtract((-2, 2, 2), theory.to_threshold_one(model))
    assert log["theory/potential"][-1][1] == distance @ distance


@pytest.mark.parametrize(
    ("name", "data", "given", "reason"),
    [
        ("rosenblatt", XOR, (), "are not separable"),
        ("winnow2", AND, (), "winnow_bound"),
        ("margin", AND, (), "no margin"),
        ("lnu", AND, ((-2, 2, 2), 0.5), "nu ≤ c/R²"),
    ],
)
def test_the_observer_refuses_what_the_proof_does_not_cover(name, data, given, reason):
    with pytest.raises(ValueError, match=reason):
        train(name, *data, observers=[theory.MistakeBound(*given)])


@pytest.mark.parametrize(
    ("name", "end", "worst"),
    [("winnow1", [4, 0, 0, 0], [3, 5]), ("winnow2", [4, 1, 1, 0.5], [4, 7])],
)
def test_winnow_on_four_bits(name, end, worst):
    x = torch.tensor([[1.0, 1, 1, 0], [0, 1, 1, 1], [1, 0, 0, 0], [1, 0, 0, 0]])
    model, history = train(name, x, x[:, 0], epochs=1)
    assert (history.mistakes, weights(model)[:4]) == (3, end)
    cube = theory.corners(4)
    for k, most in enumerate(worst, 1):
        assert worst_order(name, cube, cube[:, :k].amax(1)) == most
        assert most <= theory.winnow_bound(4, k, variant=name)


def test_the_winnow_bounds_in_closed_form():
    for n in (1, 2, 3, 125, 1024, 1025, 2**29):
        log = (n - 1).bit_length()
        assert theory.winnow_bound(n, 1, variant="winnow1") == 1 + 2 * log
        assert theory.winnow_bound(n, 1) == 2 + 3 * log
    assert theory.winnow_bound(500, 2, alpha=5, threshold=125) == 5 + 6 * 2 * 3


def test_balanced_winnow_keeps_the_normalized_bound():
    x = 2 * bits(500, 64)[0].double() - 1
    model = tp.Perceptron(64, bias=False, dtype=torch.float64)
    rule = tp.optim.Winnow(model.parameters(), np.e, "balanced", lr=1 / 3)
    history = tp.fit(model, tp.loader(x, x[:, 0] - x[:, 1] + x[:, 2] > 0), rule, epochs=99)
    assert history.converged
    assert history.mistakes <= theory.normalized_winnow_bound(128, margin=1 / 3) == 87


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: theory.margin_lemma(*AND, ([1, 1], 1)), "every row right"),
        (lambda: theory.margin_lemma(*AND, ([1, 1], 3)), "every row right"),
        (lambda: theory.margin_lemma(*AND, ([1], 1)), "1 weights"),
        (lambda: theory.to_threshold_one(tp.Perceptron(2, 3)), "one output"),
        (lambda: theory.to_threshold_one(([np.nan], 1)), "finite"),
        (lambda: theory.lnu_bound(*AND, (-2, 2, 2), 2), "no certificate"),
        (lambda: theory.lnu_bound(*AND, (-2, 2, 2), 0), "c must be above 0"),
        (lambda: theory.novikoff_bound(*XOR), "are not separable"),
        (lambda: theory.novikoff_bound(*AND, ([1, 1], 2)), "no margin"),
        (lambda: theory.winnow_bound(4, 5), "k ≤ n"),
        (lambda: theory.winnow_bound(4, 1, threshold=0.5), "threshold ≥ 1"),
        (lambda: theory.winnow_bound(4, 1, alpha=1), "alpha must be above 1"),
        (lambda: theory.winnow_bound(4, 1, variant="balanced"), "variant"),
        (lambda: theory.normalized_winnow_bound(4, 2), "no row can"),
        (lambda: theory.MistakeBound(c=1), "both"),
    ],
)
def test_a_bound_outside_its_preconditions_is_an_error(call, reason):
    with pytest.raises(ValueError, match=reason):
        call()
