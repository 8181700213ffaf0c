import _thread
import io
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    SequentialSampler,
    SubsetRandomSampler,
    TensorDataset,
)

import torchperc as tp
from tests.problems import AND, LEARNERS, XOR, bits, gaussian, learner, scalars, train, weights
from torchperc.reporting import progress
from torchperc.training.history import recorded_epochs


@pytest.mark.parametrize("order", ["iid", "shuffle", "sorted"])
@pytest.mark.parametrize("name", LEARNERS)
def test_pieces_equal_the_whole(name, order, backend):
    x, t = gaussian(20, 5)
    whole, history = train(name, x / 4, t, order=order, epochs=5, stop=None, backend=backend)
    model, optimizer = learner(name, 5)
    loader = tp.loader(x / 4, t, order=order)
    pieces = [
        tp.fit(model, loader, optimizer, epochs=n, stop=None, backend=backend) for n in (2, 3)
    ]
    assert weights(model) == weights(whole)
    assert (sum(piece.mistakes for piece in pieces), loader.epoch) == (history.mistakes, 5)


def test_right_weights_are_converged_without_a_clean_epoch(backend):
    assert train("rosenblatt", *AND, epochs=5, backend=backend)[1].converged
    assert train("rosenblatt", *AND, epochs=4, backend=backend)[1].status == "budget"


def test_a_clean_iid_epoch_is_not_convergence(backend):
    clean_but_wrong = 0
    for seed in range(10):
        model, rule = learner("rosenblatt", 2)
        history = tp.fit(model, tp.loader(*AND, 1, "iid", seed), rule, epochs=99, backend=backend)
        assert history.converged
        assert model.predict(AND[0]).tolist() == [0, 0, 0, 1]
        clean_but_wrong += (history.curves["epoch_mistakes"][:-1] == 0).sum()
    assert clean_but_wrong


@pytest.mark.parametrize("order", ["shuffle", "iid"])
def test_rounding_neither_fakes_nor_blocks_convergence(order):
    for seed in range(40):
        x, t = bits(100, 20, seed, noise=0)
        model = tp.Perceptron(20)
        rule = tp.optim.LNu(model.parameters(), 0.1)
        assert tp.fit(model, tp.loader(x, t, order=order), rule, epochs=10_000).converged
        assert torch.equal(model.predict(x), t)


def test_converged_respects_the_margin(backend):
    model, history = train("sgd", *AND, criterion=tp.PerceptronLoss(margin=2), backend=backend)
    assert history.converged
    assert (model(AND[0])[:, 0] * (2 * AND[1] - 1) > 2).all()


def test_stop_none_runs_every_epoch(backend):
    _, history = train("rosenblatt", *AND, epochs=9, stop=None, backend=backend)
    assert (history.status, history.epochs, history.mistakes) == ("converged", 9, 11)
    assert history.curves["examples"].tolist() == list(range(4, 40, 4))


def test_cycling_is_reported_and_stops_only_on_request(backend):
    model, history = train("rosenblatt", *XOR, epochs=20, backend=backend)
    assert (history.status, history.epochs, weights(model)) == ("cycling", 20, [-1, 0, 0])
    assert train("rosenblatt", *XOR, stop="cycling", backend=backend)[1].epochs == 3
    shuffled = train("rosenblatt", *XOR, order="shuffle", epochs=20, backend=backend)[1]
    assert shuffled.status == "budget"


def test_curves_mean_what_they_say(backend):
    (x, t), (x_new, t_new) = gaussian(300, 7), gaussian(90, 7, seed=1)
    curves = train("sgd", x, t, epochs=2, validation=(x_new, t_new), backend=backend)[1].curves
    model, _ = train("sgd", x, t, epochs=1, backend=backend)
    loss, norm = tp.perceptron_loss(model(x), t).item(), model.weight.norm().item()
    expected = {
        "train/criterion": loss,
        "train/distance": loss / norm,
        "weights/norm": norm,
        "train/error_rate": (model.predict(x) != t).sum().item() / 300,
        "validation/error_rate": (model.predict(x_new) != t_new).sum().item() / 90,
    }
    assert {tag: curves[tag][0] for tag in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("budget", [1, 1000, 1001, 1500, 275_227, 10**12, 2**62])
def test_recorded_epochs(budget):
    marks = recorded_epochs(budget)
    assert min(budget, 900) <= len(marks) <= 1000
    assert (marks[0], marks[-1]) == (1, budget)
    assert (np.diff(marks) > 0).all()


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.RMSprop])
def test_an_mlp_learns_xor(optimizer):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
    steps, hinge = optimizer(model.parameters(), lr=0.03), tp.PerceptronLoss(margin=1)
    assert tp.fit(model, tp.loader(*XOR, "N"), steps, epochs=500, criterion=hinge).converged
    assert (model(XOR[0])[:, 0] >= 0).tolist() == [False, True, True, False]


def test_an_optimizer_that_needs_a_closure():
    model = tp.Perceptron(2)
    lbfgs, hinge = torch.optim.LBFGS(model.parameters(), lr=0.5), tp.PerceptronLoss(margin=1)
    history = tp.fit(model, tp.loader(*AND, "N"), lbfgs, epochs=1, criterion=hinge)
    assert history.mistakes == 4
    assert history.curves["train/criterion"][0] < 4


def test_evaluation_leaves_modes_and_random_state_alone():
    found = []
    for by_hand in (True, False):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        model[1].eval()
        sgd = torch.optim.SGD(model.parameters(), lr=0.01)
        loader = DataLoader(list(zip(*gaussian(40, 4), strict=True)), 8, shuffle=True)
        if by_hand:
            for x, t in (batch for _ in range(3) for batch in loader):
                sgd.zero_grad()
                tp.perceptron_loss(model(x), t).backward()
                sgd.step()
        else:
            tp.fit(model, loader, sgd, epochs=3)
        found.append((weights(model), [module.training for module in model.modules()]))
    assert found[0] == found[1]


def test_training_rows_are_those_that_the_sampler_draws():
    x, t = torch.cat([AND[0], AND[0]]), torch.cat([AND[1], 1 - AND[1]])
    loader = DataLoader(TensorDataset(x, t), sampler=SubsetRandomSampler(range(4)))
    model, rule = learner("rosenblatt", 2)
    assert tp.fit(model, loader, rule, epochs=100).converged


def test_every_row_is_judged_whatever_the_batch_sampler_drops():
    first_three = BatchSampler(SequentialSampler(range(4)), 3, drop_last=True)
    for dataset in (TensorDataset(*AND), list(zip(*AND, strict=True))):
        model, rule = learner("rosenblatt", 2)
        history = tp.fit(model, DataLoader(dataset, batch_sampler=first_three), rule, epochs=9)
        assert (history.status, history.curves["train/error_rate"][-1]) == ("budget", 0.25)


def test_a_rule_learns_from_what_reaches_its_layer():
    model = nn.Sequential(nn.Flatten(), nn.Threshold(0.5, -1), tp.Perceptron(2))
    loader, rule = tp.loader(AND[0][:, None], AND[1]), tp.optim.Rosenblatt(model.parameters())
    assert tp.fit(model, loader, rule, epochs=20).converged
    with pytest.raises(ValueError, match="scores are those of its linear layer"):
        tp.fit(model.append(nn.Sigmoid()), loader, rule, epochs=1)


def test_the_function_form_of_the_loss_brings_its_margin(backend):
    model, _ = train("sgd", *AND, criterion=partial(tp.perceptron_loss, margin=5), backend=backend)
    assert model(AND[0]).abs().min() > 5


def test_an_overflowing_score_is_an_error_though_the_weights_are_finite(backend):
    with pytest.raises(ValueError, match="overflow"):
        train("rosenblatt", torch.full((2, 1), 1e20), [0, 1], backend=backend)


def test_without_curves_the_outcome_is_the_same(backend):
    for problem in (AND, XOR):
        full, bare = (train("sgd", *problem, epochs=5, curves=c, backend=backend) for c in (1, 0))
        assert (bare[1], weights(bare[0]), bare[1].curves) == (full[1], weights(full[0]), {})


class AndStream(IterableDataset):
    def __iter__(self):
        return zip(*AND, strict=True)


@pytest.mark.parametrize(
    "loader", [DataLoader(AndStream()), list(DataLoader(AndStream()))], ids=["stream", "list"]
)
def test_other_sources_of_batches(loader):
    model, rule = learner("rosenblatt", 2)
    history = tp.fit(model, loader, rule, epochs=20, validation=loader)
    assert (history.epochs, weights(model)) == (6, [2, 1, -3])
    assert history.curves["validation/error_rate"][-1] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs"),
        ({"epochs": 2.5}, "epochs"),
        ({"stop": "never"}, "stop"),
        ({"backend": "gpu"}, "backend"),
        ({"mistakes_per_step": 0}, "mistakes_per_step"),
        ({"criterion": nn.MSELoss()}, "no gradients"),
        ({"criterion": tp.PerceptronLoss(reduction="none")}, "reduction"),
        ({"validation": (torch.zeros(3, 5), torch.zeros(3))}, "takes 2 features"),
        ({"loader": tp.loader(AND[0], [1, 1, 1, 2])}, "labels are 1, 2"),
        ({"loader": tp.loader(AND[0], [-1, 0, 0, 1])}, "labels are -1, 0, 1"),
        ({"loader": tp.loader(AND[0].double() * 1e300, AND[1])}, "infinity"),
        ({"loader": tp.loader(*[AND[0]] * 2)}, "do not match"),
        ({"loader": DataLoader(TensorDataset(AND[0] / AND[0], AND[1]))}, r"NaN at index \[0, 0\]"),
        ({"loader": DataLoader(TensorDataset(*AND), 9, drop_last=True)}, "no batches"),
        ({"optimizer": torch.optim.SGD(tp.Perceptron(2).parameters())}, "none of this model"),
    ],
)
def test_bad_input_names_its_cause_and_moves_no_weight(options, message, backend):
    model, rule = learner("rosenblatt", 2)
    job = {"model": model, "loader": tp.loader(*AND), "optimizer": rule, "backend": backend}
    with pytest.raises(ValueError, match=message):
        tp.fit(**job | {"epochs": 3} | options)
    assert weights(model) == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "scale"), [("sgd", 1e30), ("rosenblatt", 1e30), ("balanced", 500)]
)
def test_overflow_is_an_error_that_leaves_finite_weights(name, scale, backend):
    x, t = gaussian(30, 4)
    model, optimizer = learner(name, 4)
    with pytest.raises(ValueError, match="overflow"):
        tp.fit(model, tp.loader(x * scale, t), optimizer, epochs=3, backend=backend)
    assert np.isfinite(weights(model)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["sgd", "rosenblatt", "winnow2"])
def test_a_scheduler_between_fits(name):
    found = []
    for backend in ("loop", "fused"):
        model, optimizer = learner(name, 6)
        doubling = torch.optim.lr_scheduler.ExponentialLR(optimizer, 2)
        loader = tp.loader(*bits(30, 6))
        for _ in range(3):
            tp.fit(model, loader, optimizer, epochs=1, backend=backend)
            doubling.step()
        found.append(weights(model))
    assert found[0] == found[1]


def test_ctrl_c_leaves_weights_and_a_flushed_log(backend, tmp_path, monkeypatch):
    def press_ctrl_c(self, epochs, mistakes):
        if epochs > 3:
            _thread.interrupt_main()

    monkeypatch.setattr(progress.ProgressBar, "advanced", press_ctrl_c)
    model, rule = learner("rosenblatt", 5)
    loader = tp.loader(*gaussian(50, 5))
    with pytest.raises(KeyboardInterrupt):
        tp.fit(model, loader, rule, epochs=10**12, log_dir=tmp_path, backend=backend)
    assert model.weight.any()
    assert [step for step, _ in scalars(tmp_path)["train/mistakes"][:3]] == [50, 100, 150]


@pytest.mark.parametrize("terminal", [True, False])
def test_the_progress_bar_needs_a_terminal(terminal, backend, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    train("rosenblatt", *XOR, epochs=7, backend=backend)
    assert ("of 7" in screen.getvalue()) == terminal


@pytest.mark.gpu
@pytest.mark.parametrize("name", LEARNERS)
def test_cuda_equals_the_cpu(name):
    x, t = bits(30, 11)
    on_gpu, _ = train(name, x.cuda(), t.cuda(), batch_size=7, order="shuffle", epochs=4)
    assert weights(on_gpu) == weights(train(name, x, t, batch_size=7, order="shuffle", epochs=4)[0])


def test_two_batches_in_a_list_are_not_taken_for_rows_and_targets():
    model, rule = learner("rosenblatt", 2)
    batches = list(DataLoader(TensorDataset(*AND), 2))
    history = tp.fit(model, batches, rule, epochs=20, validation=batches)
    assert history.curves["validation/error_rate"][-1] == 0


def test_rows_and_targets_in_place_of_a_loader_are_explained():
    model, rule = learner("rosenblatt", 2)
    with pytest.raises(TypeError, match=r"pass torchperc.loader\(x, t\)"):
        tp.fit(model, AND, rule, epochs=1)


@pytest.mark.parametrize("observers", [tp.Observer(), [tp.Observer], [print]])
def test_observers_are_checked_before_a_log_is_begun(observers, tmp_path):
    with pytest.raises(TypeError, match="list of Observer instances"):
        train("rosenblatt", *AND, observers=observers, log_dir=tmp_path)
    assert not any(tmp_path.iterdir())


def test_validation_with_a_third_array_is_pointed_to_the_loader():
    with pytest.raises(TypeError, match=r"loader\(x, t, weight=w\)"):
        train("sgd", *AND, validation=(*AND, torch.ones(4)))
