import itertools
import math

import pytest
import torch

import torchperc as tp
from tests.problems import learner, weights
from torchperc import theory


def cube(seed, **options):
    return theory.UniformCube(10, theory.Nested.random(10, seed), seed=seed, **options)


def test_the_theorems_numbers():
    loose, sharp = (theory.pac_terms(10, 0.1, 0.05, c) for c in (3, 4 / math.sqrt(3)))
    assert loose == (1 / 6, 1584, 2_509_056, 2_509_056, 50_181_120)
    assert sharp[:2] == pytest.approx((math.sqrt(3) / 8, 1219.36), rel=1e-5)
    assert sharp[3:] == (1_486_848, 29_736_960)
    assert theory.pac_sample_size(10, 0.1, 0.05, 3) == 50_181_120
    assert theory.pac_terms(1, 0.9, 1e-9, 1).m == math.ceil(144 * math.log(2e9))
    assert [theory.survival_length(j, 0.1, 0.05) for j in (1, 2, 10, 100)] == [37, 48, 77, 123]


def test_at_most_delta_of_a_thousand_targets_miss_epsilon():
    failures = 0
    for seed in range(1000):
        source = cube(seed, chunk=1024)
        result = theory.pac_learn(source, 0.1, 0.05)
        assert (result.reached, result.epsilon, result.delta) == (True, 0.1, 0.05)
        failures += theory.exact_error(result.model, source.target) > 0.1
    assert failures <= 50


@pytest.mark.parametrize("budget", [1, 150, 5000])
@pytest.mark.parametrize("chunk", [1, 7, 5000])
def test_the_learner_is_the_stopping_rule_one_row_at_a_time(budget, chunk):
    data = cube(3).take(5000)
    model, rule = learner("rosenblatt", 10)
    hypotheses = [[0, weights(model)]]  # each with the length of its run
    for seen, (x, t) in enumerate(itertools.islice(data, budget), 1):  # noqa: B007
        if model.predict(x) != t:
            rule.step(x=x, t=t)
            hypotheses.append([0, weights(model)])
        else:
            hypotheses[-1][0] += 1
        if reached := hypotheses[-1][0] == theory.survival_length(len(hypotheses), 0.1, 0.05):
            break
    j, (run, best) = max(enumerate(hypotheses, 1), key=lambda entry: entry[1][0])
    epsilon = min(math.log(j * (j + 1) / 0.05) / run, 1) if run else 1

    chunks = zip(data.x.split(chunk), data.t.split(chunk), strict=True)
    result = theory.pac_learn(chunks, 0.1, 0.05, max_examples=budget)
    assert result.reached == reached == (budget == 5000)
    assert (result.examples, result.mistakes) == (seen, len(hypotheses) - 1)
    assert weights(result.model) == best
    assert result.epsilon == pytest.approx(0.1 if reached else epsilon)


def test_a_stream_that_ends_gives_a_weaker_guarantee():
    parity = theory.UniformCube(4, lambda x: x.sum(1) % 2, examples=300)
    result = theory.pac_learn(parity, 0.1, 0.05)
    assert (result.reached, result.examples) == (False, 300)
    assert result.epsilon >= theory.exact_error(result.model, parity.target) > 0.1


def test_a_mistake_at_distance_d_changes_the_potential_by_at_most_n_plus_1_minus_2_alpha_d():
    source, alpha = cube(0), theory.pac_terms(10, 0.1, 0.05, 3).alpha
    target = torch.tensor([*source.target.weights, -float(source.target.threshold)]).double()
    target /= target[:-1].norm()
    model, rule = learner("rosenblatt", 10)
    potential = (alpha * target).square().sum()
    assert potential <= alpha**2 * 11
    for x, t in source.take(300):
        if model.predict(x) != t:
            rule.step(x=x, t=t)
            before, potential = (
                potential,
                (alpha * target - torch.tensor(weights(model))).square().sum(),
            )
            distance = abs(target[:-1] @ x.double() + target[-1])
            assert potential - before <= 11 - 2 * alpha * distance + 1e-6


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: theory.pac_sample_size(10, 0, 0.05, 3), "epsilon"),
        (lambda: theory.pac_sample_size(10, 0.1, 1, 3), "delta"),
        (lambda: theory.pac_sample_size(10, 0.1, 0.05, math.inf), "c must be a finite"),
        (lambda: theory.pac_sample_size(1.5, 0.1, 0.05, 3), "n must"),
        (lambda: theory.pac_learn(cube(0), 2, 0.05), "epsilon"),
        (lambda: theory.pac_learn([], 0.1, 0.05), "no examples"),
        (lambda: theory.pac_learn([([[1], [2]], [1])], 0.1, 0.05), "1 labels"),
        (lambda: theory.pac_learn([([[1]], [2])], 0.1, 0.05), "binary"),
        (lambda: theory.pac_learn([([[math.nan]], [1])], 0.1, 0.05), "NaN"),
        (lambda: theory.pac_learn(tp.loader([[1]], [1]), 0.1, 0.05, max_examples=0), "max_ex"),
    ],
)
def test_bad_input(call, reason):
    with pytest.raises(ValueError, match=reason):
        call()


def test_a_fixed_set_gets_no_guarantee():
    with pytest.raises(ValueError, match="fresh"):
        theory.pac_learn(theory.odd_max_bit(10), 0.1, 0.05)


def test_a_perceptron_as_the_target_labels_by_its_output():
    assert theory.UniformCube(2, tp.Perceptron(2)).take(3).t.tolist() == [1, 1, 1]
