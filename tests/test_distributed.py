"""Real processes on loopback. One launch of each size runs every case of the ranks' module."""

import json

import pytest

from experiments.benchmark.distributed import run_on_loopback
from tests.problems import AND, train
from tests.test_distributed_ranks import A9A, CASES


def launch(folder, ranks, *names):
    """Return each rank's exit code, and its results by name."""
    codes = run_on_loopback(["-m", "tests.test_distributed_ranks", str(folder), *names], ranks, 600)
    return codes, [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


@pytest.fixture(scope="module", params=[2, 3], ids="{}-ranks".format)
def launched(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    return folder, *launch(folder, request.param, *CASES, "a9a", "death")


@pytest.mark.parametrize("name", CASES)
def test_on_every_rank(launched, name):
    for results in launched[2]:
        assert (failure := results.get(name, "an earlier case failed")) is None, failure


def test_a_dead_rank_is_an_error_and_a_restart_resumes(launched):
    folder, codes, results = launched
    assert codes[-1] == 9
    assert all("lost contact" in survivor["death"] for survivor in results[:-1])
    if len(codes) == 2:  # one restart shows it
        for rank in launch(folder, 2, "restart")[1]:
            assert rank["restart"]["epochs"] == [3, 4, 5, 6]
            assert rank["restart"]["resumed"] == rank["restart"]["whole"]


def test_mixing_is_within_a_point_of_one_process_on_a9a(launched, data_file):
    for name in A9A:
        data_file(name)
    alone, mixed = launched[2][0]["a9a"]
    print(f"test accuracy: {alone:.4f} alone, {mixed:.4f} mixed")
    assert alone > 0.84
    assert abs(mixed - alone) < 0.01


@pytest.mark.parametrize(("value", "message"), [(True, "needs a process group"), ("no", "True, F")])
def test_distributed_is_checked(value, message):
    with pytest.raises(ValueError, match=message):
        train("sgd", *AND, distributed=value)
