"""Faults that other perceptron code has had, each with its right value."""

import pytest
import torch
from torch.profiler import profile

import torchperc as tp
from tests.problems import AND, XOR, learner, scalars, train, weights


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


@pytest.mark.parametrize("name", ["sgd", "rosenblatt"])
def test_zero_weights_move_and_mistakes_are_not_the_error_rate(name, backend):
    model, history = train(name, *AND, backend=backend)
    assert weights(model) == [2, 1, -3]
    assert history.curves["epoch_mistakes"].tolist() == [2, 3, 3, 2, 1, 0]
    assert (history.curves["train/error_rate"] * 4).tolist() == [3, 2, 1, 2, 0, 0]
    assert (history.status, history.epochs, history.mistakes) == ("converged", 6, 11)


def test_zero_loss_has_a_gradient():
    model = tp.Perceptron(2)
    loss = tp.perceptron_loss(model(AND[0]), AND[1])
    loss.backward()
    assert (loss.item(), model.weight.grad.tolist(), model.bias.grad.item()) == (0, [[1, 1]], 3)


def test_zero_loss_is_not_convergence(backend):
    model = tp.Perceptron(2)
    frozen = torch.optim.SGD(model.parameters(), lr=0)
    history = tp.fit(model, tp.loader(*AND, 4), frozen, epochs=1, backend=backend)
    assert history.curves["train/criterion"].tolist() == [0]
    assert not history.converged


def test_a_plateau_does_not_stop_training(backend):
    model, history = train("sgd", column(1, 2, 3, 4), [0, 0, 0, 1], backend=backend)
    assert (history.epochs, history.mistakes, weights(model)) == (10, 24, [2, -8])


@pytest.mark.parametrize("name", ["sgd", "rosenblatt"])
@pytest.mark.parametrize("t", [[0, 0, 0, 1], [-1.0, -1.0, -1.0, 1.0], [False, False, False, True]])
def test_label_conventions_agree(name, t, backend):
    assert weights(train(name, AND[0], t, backend=backend)[0]) == [2, 1, -3]


def test_labels_one_and_two_are_an_error():
    with pytest.raises(ValueError, match="labels are 1, 2"):
        tp.perceptron_loss(torch.zeros(4), AND[1] + 1)


def test_a_column_of_scores_does_not_broadcast():
    assert tp.perceptron_loss(column(2, -3), torch.tensor([1, 0])) == 0


def test_the_step_only_scales_the_weights(backend):
    model, history = train("lnu", *AND, backend=backend)
    assert (history.mistakes, weights(model)) == (11, [0.5, 0.25, -0.75])


def test_sorted_labels_hurt_only_in_stored_order(backend):
    x, t = column(1, 2, 3, 4, 5, 6), torch.tensor([0, 0, 0, 1, 1, 1])
    assert weights(train("rosenblatt", x, t, epochs=1, backend=backend)[0]) == [3, 0]
    assert [row.item() for row, _ in tp.loader(x, t)] != x.flatten().tolist()


@pytest.mark.parametrize("name", ["sgd", "rosenblatt"])
@pytest.mark.parametrize(
    ("batch_size", "reduction", "expected"),
    [(1, "sum", [1, 0]), (2, "sum", [-1, -1]), (2, "mean", [-0.5, -0.5])],
)
def test_batch_and_online_learning_differ(name, batch_size, reduction, expected, backend):
    criterion = tp.PerceptronLoss(reduction=reduction)
    options = {"batch_size": batch_size, "criterion": criterion, "backend": backend}
    assert weights(train(name, column(1, 2), [0, 1], epochs=1, **options)[0]) == expected


def test_a_batch_is_one_gather():
    loader = tp.loader(torch.zeros(1000, 3), torch.zeros(1000), batch_size=1000)
    with profile() as trace:
        ((x, _),) = loader
    calls = [event.name for event in trace.events()]
    assert len(x) == 1000
    assert calls.count("aten::index_select") == 2  # x and t
    assert len(calls) < 100


def test_an_underflowed_winnow_weight_returns(backend):
    model, winnow = learner("winnow2", 2)

    def feed(x, t):
        loader = tp.loader(x, t, order="ordered")
        return tp.fit(model, loader, winnow, epochs=1, backend=backend).mistakes

    feed([[1, 0], [1, 1]] * 160, [1, 0] * 160)
    assert model.weight[0, 1] == 0
    assert feed([[0, 1]] * 300, [1] * 300) == 161
    assert model.weight[0, 1] == 2


def test_long_runs_log_few_points_and_lose_no_mistake(tmp_path):
    _, history = train("rosenblatt", *XOR, epochs=100_000, log_dir=tmp_path)
    log = scalars(tmp_path)
    assert all(900 < len(points) <= 1000 for points in log.values())
    assert [step for step, _ in log["train/mistakes"][:50]] == list(range(4, 204, 4))
    assert log["train/mistakes"][-1] == (400_000, history.mistakes)


@pytest.mark.parametrize(
    ("nu", "mistakes", "expected"), [(1, 10, [2, 1, -3]), (0.5, 9, [1, 0.5, -1.5])]
)
def test_the_threshold_one_start(nu, mistakes, expected, backend):
    model = tp.Perceptron(2, threshold=1)
    rule = tp.optim.LNu(model.parameters(), nu)
    history = tp.fit(model, tp.loader(*AND, order="ordered"), rule, epochs=50, backend=backend)
    assert (history.mistakes, weights(model)) == (mistakes, expected)


@pytest.mark.parametrize(
    ("name", "expected"), [("winnow1", [4, 0, 0, 0, -4]), ("winnow2", [4, 1, 1, 0.5, -4])]
)
def test_textbook_winnow(name, expected, backend):
    x = torch.tensor([[1.0, 1, 1, 0], [0, 1, 1, 1], [1, 0, 0, 0], [1, 0, 0, 0]])
    model, history = train(name, x, x[:, 0], epochs=1, backend=backend)
    assert (history.mistakes, weights(model)) == (3, expected)


def test_winnow_keeps_a_tie_at_any_alpha(backend):
    model = tp.Perceptron(1, weight=1, threshold=243, dtype=torch.float64)
    winnow = tp.optim.Winnow(model.parameters(), alpha=3)
    history = tp.fit(model, tp.loader([[1]] * 9, [1] * 9), winnow, epochs=1, backend=backend)
    assert (history.mistakes, weights(model)) == (5, [243, -243])


def test_gradient_descent_does_not_fall_at_every_step(backend):
    model, history = train("sgd", *AND, batch_size="N", backend=backend)
    assert history.curves["train/criterion"].tolist() == [5, 2, 0, 3, 0, 0]
    assert history.curves["epoch_mistakes"].tolist() == [3, 1, 1, 2, 1, 0]
    assert weights(model) == [1, 1, -2]
