import weakref

import numpy as np
import pytest
import torch
from scipy import optimize
from torch.utils.data import DataLoader

import torchperc as tp
from tests.problems import learner, train
from torchperc import theory


def one_pass(name, problem):
    return train(name, problem.x, problem.t, epochs=1)[1].mistakes


@pytest.mark.parametrize(
    ("n", "k", "mistakes"),
    [(16, 2, [61, 9, 4]), (64, 4, [489, 25, 16]), (1024, 8, [16273, 81, 48])],
)
def test_the_hard_disjunction(n, k, mistakes):
    problem = theory.hard_disjunction(n, k)
    assert [one_pass(name, problem) for name in ("rosenblatt", "winnow1", "winnow2")] == mistakes
    assert len(problem) == mistakes[0]


def test_the_hard_disjunction_from_threshold_one():
    problem, model = (
        theory.hard_disjunction(16, 2, threshold_one=True),
        tp.Perceptron(16, threshold=1),
    )
    rule = tp.optim.Rosenblatt(model.parameters())
    assert tp.fit(model, DataLoader(problem), rule, epochs=1).mistakes == 2 * 2 * 15


@pytest.mark.parametrize(("n", "winnow"), [(16, 7), (64, 13), (256, 19)])
def test_the_adversary_forces_n_mistakes(n, winnow):
    for name in ("lnu-threshold-1", "rosenblatt"):
        model, rule = learner(name, n)
        adversary = theory.HadamardAdversary(n, model.predict)
        assert tp.fit(model, adversary, rule, epochs=1).mistakes == n
    shown = adversary.shown()
    assert torch.equal(shown.t, shown.x[:, 0].long())
    assert (one_pass("rosenblatt", shown), one_pass("winnow2", shown)) == (n, winnow)


@pytest.mark.parametrize("answer", [False, True])
def test_the_adversary_plays_any_learner(answer):
    assert [t.item() for _, t in theory.HadamardAdversary(4, lambda x: answer)] == [1 - answer] * 4


def test_odd_max_bit_costs_exponentially_many_mistakes():
    counts = [31, 51, 187, 255, 531, 1373, 3519, 9053, 23437, 61549, 159701]
    for n, count in enumerate(counts, 4):
        problem = theory.odd_max_bit(n)
        assert problem.t.tolist() == [number.bit_length() % 2 for number in range(2**n)]
        assert train("rosenblatt", problem.x, problem.t, epochs=10**5)[1].mistakes == count


@pytest.mark.parametrize(("n", "largest"), [(8, 13), (16, 5181)])
def test_hastads_function_needs_large_weights(n, largest):
    problem = theory.hastad(n)
    assert torch.equal(problem.t, 1 - problem.t.flip(0))  # it is odd, so positives suffice
    rows = problem.x[problem.t == 1].double().numpy()
    box = np.column_stack([np.vstack([np.eye(n), -np.eye(n)]), -np.ones(2 * n)])
    chosen, w = rows[:0], np.zeros(n + 1)
    while (scores := rows @ w[:n]).min() < 1 - 1e-6:
        chosen = np.vstack([chosen, rows[scores.argsort()[:50]]])
        matrix = np.vstack([np.pad(-chosen, ((0, 0), (0, 1))), box])
        limits = np.r_[-np.ones(len(chosen)), np.zeros(2 * n)]
        w = optimize.linprog(np.eye(n + 1)[n], matrix, limits, bounds=(None, None)).x
    assert w[n] == pytest.approx(largest)


@pytest.mark.parametrize("margin", [0.001, 0.1, 0.9])
def test_a_chosen_margin(margin):
    problem = theory.with_margin(300, 4, margin)
    assert theory.certify(problem.x, problem.t).margin >= margin
    assert problem.x.norm(dim=1).numpy() == pytest.approx(1, abs=1e-6)


def test_random_disjunctions_are_balanced_and_favour_winnow():
    problem = theory.disjunction(4000, 256, 4)
    assert problem.t.float().mean() == pytest.approx(0.5, abs=0.03)
    assert one_pass("winnow2", problem) <= theory.winnow_bound(256, 4)
    assert one_pass("rosenblatt", problem) > 2 * theory.winnow_bound(256, 4)
    mixed = theory.disjunction(200, 3, 3, negated=2)
    assert torch.equal(mixed.t, theory.Nested.parse("~x1 | ~x2 | x3")(mixed.x))


def test_the_cube_is_uniform_seeded_and_labelled():
    f = theory.Nested.random(3)
    data = theory.UniformCube(3, f, chunk=999).take(16000)
    counts = data.x.unique(dim=0, return_counts=True)[1]
    assert counts.tolist() == pytest.approx([2000] * 8, abs=150)
    assert torch.equal(data.t, f(data.x))
    assert not torch.equal(data.x[:999], data.x[999:1998])
    for seed in (0, 1):
        again = theory.UniformCube(3, f, chunk=999, seed=seed).take(50)
        assert torch.equal(again.x, data.x[:50]) == (seed == 0)


def test_a_stream_ends_where_asked_and_keeps_no_chunks():
    stream, chunks = theory.UniformSphere(3, examples=1050, chunk=100), []
    for x, _ in stream:
        chunks.append((len(x), weakref.ref(x)))
        assert sum(chunk() is not None for _, chunk in chunks) == 1
    assert [size for size, _ in chunks] == [100] * 10 + [50]
    model, rule = learner("rosenblatt", 3)
    assert tp.fit(model, stream, rule, epochs=1).examples == 1050


def test_the_error_on_the_sphere_is_the_angle():
    sphere, model = theory.UniformSphere(10), tp.Perceptron(10, bias=False)
    data = sphere.take(41_000)
    assert sphere.error(model) == 0.5
    rows = tp.loader(data.x[:1000], data.t[:1000])
    tp.fit(model, rows, tp.optim.Rosenblatt(model.parameters()), epochs=1)
    measured = (model.predict(data.x[1000:]) != data.t[1000:]).float().mean().item()
    assert sphere.error(model) == pytest.approx(measured, abs=0.005)
    assert 0.02 < measured < 0.12


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: theory.with_margin(10, 3, 1), "margin"),
        (lambda: theory.disjunction(10, 3, 4), "k must be at most"),
        (lambda: theory.disjunction(10, 3, 1, negated=2), "negated"),
        (lambda: theory.hard_disjunction(10**5, 100), "limit"),
        (lambda: theory.odd_max_bit(40), "n ≤ 22"),
        (lambda: theory.hastad(32), "one of"),
        (lambda: theory.HadamardAdversary(12, bool), "power of 2"),
        (lambda: theory.UniformCube(3, "x1"), "function"),
        (lambda: theory.UniformSphere(3, examples=5).take(6), "only 5"),
        (lambda: theory.UniformSphere(2).error(([1, 1], 1)), "bias=False"),
    ],
)
def test_bad_input(call, reason):
    with pytest.raises(ValueError, match=reason):
        call()
