"""The Triton backend against the loop: on a card, or on CPU tensors in Triton's interpreter."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import torchperc as tp
from tests.problems import (
    AND,
    LEARNERS,
    XOR,
    assert_backends_agree,
    bits,
    classes,
    gaussian,
    learner,
    train,
    weights,
)
from tests.test_gpu_torch import Operations
from torchperc.comparison import running, together
from torchperc.kernels.order import IID, SHUFFLE, draw
from torchperc.recipe import Recipe
from torchperc.sampling import ORDERS
from torchperc.training import allow_list

pytest.importorskip("triton")
from torchperc.kernels.gpu import order as gpu_order
from torchperc.training import gpu_runs, gpu_seeds

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DTYPES = [torch.float32, torch.float64]


@pytest.fixture(params=["cpu" if INTERPRETED else pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(allow_list, "_TRITON_DEVICES", (request.param,))
    return torch.device(request.param)


@pytest.fixture
def launches(monkeypatch):
    """The number of programs in each launch."""
    seen, launch = [], gpu_runs.GpuRuns.launch

    def counted(self, *args, **options):
        seen.append(len(self.counters))
        return launch(self, *args, **options)

    monkeypatch.setattr(gpu_runs.GpuRuns, "launch", counted)
    return seen


def on(device, data, dtype=torch.float32):
    return data[0].to(device, dtype), data[1].to(device)


@pytest.mark.skipif(INTERPRETED, reason="this is the interpreter")
def test_all_of_this_file_in_the_interpreter():
    """Triton reads the variable when it is imported, so it takes a new process."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed, 1 skipped" in done.stdout


TABLE = [
    (name, batch_size, order, dtype)
    for name in LEARNERS
    for batch_size in (1, 7, "N")
    for order in ORDERS
    for dtype in DTYPES
]


# The interpreter is slow, so it takes a stride that still gives each rule every batch size.
@pytest.mark.parametrize(
    ("name", "batch_size", "order", "dtype"), TABLE[:: 9 if INTERPRETED else 1]
)
def test_bit_for_bit(device, launches, name, batch_size, order, dtype):
    rows, epochs = (9, 2) if INTERPRETED else (30, 4)
    x, t = on(device, bits(rows, 11, noise=0.3), dtype)
    assert_backends_agree(name, x, t, batch_size=batch_size, order=order, epochs=epochs)
    assert launches


@pytest.mark.parametrize("width", [1, 16, 17, 333, 5000])
def test_widths(device, width):
    x, t = on(device, bits(5 if INTERPRETED else 200, width, noise=0.5))
    assert_backends_agree("rosenblatt", x, t, epochs=2)


@pytest.mark.parametrize("one_vs_rest", [False, True])
@pytest.mark.parametrize("name", ["rosenblatt", "margin", "winnow1", "balanced"])
def test_many_classes(device, name, one_vs_rest):
    rows, features, count = (7, 5, 3) if INTERPRETED else (200, 300, 10)
    x, t = on(device, classes(rows, features if name != "balanced" else 5, count))
    t = t[:, None] == torch.arange(count, device=device) if one_vs_rest else t
    assert_backends_agree(name, x, t, outputs=count, epochs=2, order="shuffle")


OPTIONS = {
    "average": {"keep": "average"},
    "average of batches": {"keep": "average", "batch_size": 3, "order": "iid"},
    "pocket": {"keep": "pocket"},
    "mean": {"batch_size": 4, "criterion": tp.PerceptronLoss(reduction="mean")},
    "by mistakes": {"mistakes_per_step": 2, "keep": "average", "order": "shuffle"},
    "row weights": {"weight": [1, 0, 2, 0.5, 1, 4, 0, 1], "class_weight": {0: 2, 1: 1}},
}


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize(("name", "launch_rows"), [("lnu", 2**18), ("winnow2", 2)])
def test_options_however_the_launches_are_cut(device, name, launch_rows, case, monkeypatch):
    monkeypatch.setattr(gpu_runs, "_LAUNCH_VALUES", launch_rows * gpu_runs._LEAST_ROW_COST)
    x, t = on(device, bits(8, 5, noise=0.4))
    options = OPTIONS[case] | {"validation": on(device, bits(6, 5, seed=1)), "epochs": 2}
    assert_backends_agree("rosenblatt" if case == "mean" else name, x, t, **options)


def test_and_250_times_takes_one_launch(device, launches):
    x, t = on(device, (AND[0].repeat(250, 1), AND[1].repeat(250)))
    model, history = train("rosenblatt", x, t, backend="fused", epochs=1 if INTERPRETED else 100)
    assert (weights(model), history.mistakes, history.status) == ([2, 1, -3], 11, "converged")
    assert launches == [1]
    assert model.weight.device == x.device


def test_many_epochs_share_a_launch_and_keep_their_curves(device, launches):
    _, history = train("rosenblatt", *on(device, AND), backend="fused")
    assert history.curves["epoch_mistakes"].tolist() == [2, 3, 3, 2, 1, 0]
    assert (history.curves["train/error_rate"] * 4).tolist() == [3, 2, 1, 2, 0, 0]
    assert launches == [1]


def test_auto_is_the_loop(device):
    assert train("rosenblatt", *on(device, AND), epochs=1)[1].backend == "loop"


def test_a_cycle_is_noticed_when_the_loop_notices(device):
    assert_backends_agree("rosenblatt", *on(device, XOR), stop="cycling")
    assert train("sgd", *on(device, XOR), epochs=6, backend="fused")[1].status == "cycling"


def test_float64_settings_are_not_rounded_to_float32(device):
    x, t = on(device, gaussian(8, 3), torch.float64)
    for make in (
        lambda p: tp.optim.LNu(p, 0.1),
        lambda p: tp.optim.Winnow(p, 1.3, "balanced", lr=0.1),
    ):
        found = []
        for backend in ("loop", "fused"):
            model = tp.Perceptron(3, device=device, dtype=torch.float64)
            tp.fit(model, tp.loader(x, t), make(model.parameters()), epochs=1, backend=backend)
            found.append(weights(model))
        np.testing.assert_allclose(*found, rtol=1e-12, atol=1e-14)


def test_a_tie_at_a_power_of_three_fires(device):
    model = tp.Perceptron(1, weight=1, threshold=243, device=device, dtype=torch.float64)
    rows = tp.loader(torch.ones(7, 1, device=device), torch.ones(7, device=device))
    rule = tp.optim.Winnow(model.parameters(), 3)
    assert tp.fit(model, rows, rule, epochs=1, backend="fused").mistakes == 5


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_stock_loader_a_scheduler_and_no_bias(device):
    found = []
    for backend in ("loop", "fused"):
        torch.manual_seed(0)
        model, rule = learner("rosenblatt", 5, bias=False, device=device)
        rows = DataLoader(TensorDataset(*on(device, bits(7, 5))), 2, shuffle=True, drop_last=True)
        halving = torch.optim.lr_scheduler.ExponentialLR(rule, 0.5)
        tp.fit(model, rows, rule, epochs=3, scheduler=halving, stop=None, backend=backend)
        found.append((weights(model), torch.rand(1).item()))
    assert found[0] == found[1]


@pytest.mark.parametrize("order", ["shuffle", "once"])
def test_ctrl_c_inside_an_epoch_resumes_to_the_same_run(device, order, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_runs, "_LAUNCH_VALUES", 3 * gpu_runs._LEAST_ROW_COST)
    x, t = on(device, bits(8, 5, noise=0.4))
    options = {"order": order, "epochs": 3, "keep": "average"}
    expected, whole = train("balanced", x, t, backend="loop", **options)
    options |= {"backend": "fused", "checkpoint": tmp_path / "run.pt"}
    launch = gpu_runs.GpuRuns.launch

    def interrupted(self, *args, **keywords):
        ended = launch(self, *args, **keywords)
        if self.counters[["epochs", "position"]].tolist() == [(1, 3)]:
            signal.raise_signal(signal.SIGINT)
        return ended

    monkeypatch.setattr(gpu_runs.GpuRuns, "launch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("balanced", x, t, **options)
    model, resumed = train("balanced", x, t, **options)
    assert (weights(model), resumed) == (weights(expected), replace(whole, backend="fused"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
def test_an_overflow_is_an_error_that_spares_the_model(device):
    x, t = on(device, (AND[0] * 1e30, AND[1]))
    model, rule = learner("rosenblatt", 2, device=device)
    with pytest.raises(ValueError, match="overflowed"):
        tp.fit(model, tp.loader(x, t, order="ordered"), rule, epochs=3, backend="fused")
    assert weights(model) == [0, 0, 0]
    with pytest.raises(ValueError, match=r"overflowed.*shuffle, seed 0"):
        tp.compare(x, t, orders="shuffle", seeds=2, epochs=3, backend="fused")


def test_what_the_kernel_lacks_is_refused(device, monkeypatch):
    x, t = on(device, AND)
    for reason, rows, options in [
        ("sparse", x.to_sparse(), {}),
        ("penalty", x, {"l2": 0.1}),
        ("on chip", x.repeat(1, 20_000), {}),
        ("float16", x.half(), {}),
    ]:
        with pytest.raises(ValueError, match=reason):
            train("rosenblatt", rows, t, backend="fused", **options)
    monkeypatch.setattr(allow_list, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match="pip install triton"):
        train("rosenblatt", x, t, backend="fused")


@pytest.mark.parametrize(("batch_size", "order"), [(1024, "once"), ("N", "shuffle"), ("N", "iid")])
@pytest.mark.parametrize("name", ["sgd", "lnu"])
def test_large_batches_are_matrix_products(device, launches, name, batch_size, order):
    x, t = on(device, bits(1500, 11))
    assert_backends_agree(name, x, t, batch_size=batch_size, order=order, epochs=3, keep="average")
    assert not launches


def test_gd_reads_the_rows_twice_an_epoch_and_copies_none(device):
    def operations(epochs):
        model, rule = learner("rosenblatt", 11, device=device)
        with Operations() as seen:
            tp.fit(model, rows, rule, epochs=epochs, curves=False, backend="fused")
        return sum(x.numel() in sizes for _, sizes in seen.calls)

    x, t = on(device, bits(1500, 11))
    rows = tp.loader(x, t, "N")
    assert operations(5) - operations(2) == 2 * 3
    assert rows.epoch == 7


@pytest.mark.parametrize("kind", [SHUFFLE, IID])
def test_the_device_draws_the_same_stream(device, kind, monkeypatch):
    monkeypatch.setattr(gpu_order, "_SEEDS_FOR_DEVICE", 1)
    seeds, rows = np.array([*range(17), 2**32, 2**63 - 1]), 13 if INTERPRETED else 100_003
    epochs = np.arange(38).reshape(19, 2) ** 7
    found = gpu_order.orders_for(kind, seeds, epochs, rows, device).cpu().numpy()
    expected = np.empty(rows, np.int32)
    for (run, slot), epoch in np.ndenumerate(epochs):
        draw(expected, kind, seeds[run], epoch, 0, rows)
        np.testing.assert_array_equal(found[run, slot], expected)


def assert_equal_to_fits_alone(x, t, **settings):
    found, expected = (tp.compare(x, t, backend=name, **settings) for name in ("fused", "loop"))
    assert found.runs == [run | {"backend": "fused"} for run in expected.runs]
    for ours, theirs in zip(found._samples, expected._samples, strict=True):
        for one, alone in zip(ours.histories, theirs.histories, strict=True):
            assert one.curves.keys() == alone.curves.keys()
            for tag, values in alone.curves.items():
                np.testing.assert_allclose(one.curves[tag], values, rtol=1e-5, err_msg=tag)
    return found


@pytest.mark.parametrize("order", ["iid", "shuffle", "once"])
def test_compare_runs_its_seeds_in_one_launch(device, launches, order, monkeypatch):
    monkeypatch.setattr(gpu_order, "_SEEDS_FOR_DEVICE", 3)
    seeds, square = 3 if INTERPRETED else 200, on(device, AND)
    assert_equal_to_fits_alone(*square, orders=order, seeds=seeds, epochs=5, test=square)
    assert set(launches) == {seeds}
    assert len(launches) == 1 or order == "iid"  # whose clean epochs may be false alarms


def test_compare_in_groups_of_seeds_and_short_launches(device, launches, monkeypatch):
    monkeypatch.setattr(together, "_RUNS_AT_ONCE", 2)
    monkeypatch.setattr(gpu_runs, "_LAUNCH_VALUES", 3 * gpu_runs._LEAST_ROW_COST)
    rule = Recipe("winnow", multiclass="ovr", seed=5, margin=1)
    settings = {"rules": rule, "orders": ["once", "sorted"], "batch_sizes": 2, "device": device}
    assert_equal_to_fits_alone(bits(6, 4)[0], torch.arange(6) % 3, seeds=3, epochs=2, **settings)
    assert set(launches) == {1, 2}


def test_a_seed_whose_scores_round_apart_is_fitted_alone(device, monkeypatch):
    alone = []
    monkeypatch.setattr(running, "fit", lambda **given: alone.append(1) or tp.fit(**given))
    monkeypatch.setattr(
        gpu_seeds.SeedRuns, "_ask_model", lambda _, run: torch.full((2,), run == 1, device=device)
    )
    x, t = on(device, (torch.eye(2), torch.arange(2)))
    runs = tp.compare(x, t, orders="shuffle", seeds=2, backend="fused").runs
    assert [run["converged"] for run in runs] == [True, True]
    assert alone == [1]
