import pytest
from matplotlib.image import imread

from experiments.theory import bounds, full_sample, large_weights, pac, sphere, winnow
from tests.problems import scalars
from torchperc import theory

CASES = {
    "bounds": (bounds, {"rows": 100, "seeds": 2, "steps": 3}, "ν 0.25"),
    "pac": (pac, {"n": 4, "targets": 5}, "0 of 5 results"),
    "full-sample": (full_sample, {"n": 2, "epsilon": 0.5, "chunk": 2**14}, "29,860 examples"),
    "winnow": (winnow, {"n": 16, "k": 2, "rows": 50}, "hard: perceptron 61, Winnow 2 4"),
    "large-weights": (large_weights, {"n": 6, "winnow_n": 6, "epochs": 5000}, "31 51 187"),
    "sphere": (sphere, {"examples": 100, "seeds": 2}, "n = 160"),
}


@pytest.mark.parametrize("name", CASES)
def test_an_experiment_reports_draws_and_logs(name, tmp_path, capsys):
    experiment, sizes, result = CASES[name]
    experiment.main(tmp_path, **sizes)
    output = capsys.readouterr().out
    assert all(text in output for text in ("Shows:", "Cannot show:", result))
    assert imread(tmp_path / f"theory-{name}.png").std() > 0
    logs = list((tmp_path / name).rglob("*tfevents*"))
    assert logs
    assert all(scalars(log.parent) for log in logs)


@pytest.mark.parametrize("n", [4, 7])
def test_the_positive_halfspace_is_given_by_its_boundary(n):
    problem, cube = large_weights.positive_halfspace(n), theory.corners(n)
    truth = theory.Nested([False] * n, [i % 2 == 0 for i in range(1, n)])(cube).bool()
    assert (cube[:, None] >= problem.x[problem.t == 1]).all(2).any(1).equal(truth)
    assert (cube[:, None] <= problem.x[problem.t == 0]).all(2).any(1).equal(~truth)
