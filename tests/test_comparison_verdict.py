import math

import numpy as np
import pytest
from scipy.stats import binom, binomtest

import torchperc as tp
from experiments import families
from torchperc.comparison.grid import Cell
from torchperc.comparison.intervals import fewest_values, median_interval
from torchperc.comparison.sample import Sample
from torchperc.comparison.verdict import Verdict
from torchperc.recipe import Recipe


@pytest.mark.parametrize("count", [1, 5, 6, 12, 30, 200])
@pytest.mark.parametrize("risk", [0.05, 0.002])
def test_the_interval_is_the_exact_sign_test(count, risk):
    for positives in range(count + 1):
        low, high = median_interval(np.where(np.arange(count) < positives, 1, -1), risk)
        assert (low > 0 or high < 0) == (binomtest(positives, count).pvalue <= risk)
    assert math.isfinite(low) == (count >= fewest_values(risk))


def test_samples_of_one_configuration_rarely_differ_on_real_runs():
    trials, seeds, data = 100, 12, families.gap(rows=60)
    claims = 0
    for trial in range(trials):
        twins = [Recipe(seed=(2 * trial + twin) * seeds) for twin in range(2)]
        result = tp.compare(*data, rules=twins, orders="shuffle", seeds=seeds, epochs=30, n_jobs=1)
        claims += any(difference.clear for difference in result.differences)
    assert claims <= 0.05 * trials


def sample(name, errors, epochs, order="iid", budget=50):
    """Made-up runs of ten rows an epoch, of which those beyond the budget do not converge."""
    histories = [
        tp.History(
            "converged" if needed <= budget else "budget",
            min(needed, budget),
            0,
            10 * min(needed, budget),
            "fused",
            "last",
            {"train/error_rate": [error], "epoch_mistakes": [1]},
        )
        for error, needed in zip(errors, epochs, strict=True)
    ]
    return Sample(Cell(Recipe(order=order), name, whole_batch=False), histories, budget)


@pytest.mark.parametrize("digits", [1, 9], ids=["ties", "no ties"])
def test_the_level_holds_over_many_pairs(digits):
    random, trials, level = np.random.default_rng(0), 300, 0.8

    def draw(name):
        return sample(name, random.random(25).round(digits), random.geometric(0.02, 25))

    verdicts = (Verdict([*map(draw, "abcdefgh")], "train_error", level) for _ in range(trials))
    claims = sum(any(one.clear for one in verdict.differences) for verdict in verdicts)
    assert claims <= binom.mean(trials, 1 - level)


def judged(*samples):
    return str(Verdict(list(samples), "train_error", 0.95))


def test_a_real_shift_is_found_and_sized():
    errors = np.linspace(0.1, 0.3, 20)
    text = judged(sample("a", errors, [99] * 20), sample("b", errors - 0.02, [99] * 20))
    assert "b: better, training error -2.0 points (-2.0 to -2.0)." in text
    assert "converge" not in text


def test_unconverged_runs_lose_and_are_owned_up_to():
    text = judged(sample("a", [0] * 9, [10] * 9), sample("b", [0] * 9, [99] * 9))
    assert "b: slower, examples to converge +400 (+400 to +400; 9 unconverged" in text


def test_a_lone_run_must_stand_out_from_the_others():
    spread = sample("a", np.linspace(0.1, 0.3, 99), [99] * 99)
    assert "no clear difference" in judged(spread, sample("b", [0.14], [99], "ordered"))
    assert "b: better" in judged(spread, sample("b", [0.1], [99], "ordered"))


def test_few_seeds_claim_nothing_and_say_so():
    text = judged(sample("a", [0.1] * 3, [99] * 3), sample("b", [0.5] * 3, [99] * 3))
    assert "no clear difference in training error (median +40.0 points" in text
    assert "fewer than 7" in text
    assert "only one configuration" in judged(sample("a", [0.1], [9]))
