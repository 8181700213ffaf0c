"""The fused backend against its specification, the loop."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, RandomSampler, Subset, TensorDataset

import torchperc as tp
from tests.problems import (
    AND,
    LEARNERS,
    assert_backends_agree,
    bits,
    gaussian,
    learner,
    train,
    weights,
)
from torchperc.sampling import ORDERS
from torchperc.training.backends.cpu import fused, snapshots, threads

DTYPES = [torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("batch_size", [1, 7, "N"])
@pytest.mark.parametrize("name", LEARNERS)
def test_bit_for_bit(name, batch_size, order, dtype):
    x, t = bits(30, 11)
    assert_backends_agree(name, x.to(dtype), t, batch_size=batch_size, order=order, epochs=4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch_size", [1, 4])
def test_every_width(dtype, batch_size):
    for width in [*range(1, 20), *(8 * k + i for k in range(3, 19) for i in (0, 1)), 333]:
        x, t = bits(11, width, seed=width)
        assert_backends_agree("rosenblatt", x.to(dtype), t, epochs=2, batch_size=batch_size)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("batch_size", [1, 7, "N"])
@pytest.mark.parametrize("name", ["sgd", "rosenblatt"])
def test_mistakes_per_step(name, batch_size, reduction):
    x, t = bits(300, 6)
    w = torch.zeros(7)
    for _ in range(2):
        held = []
        for index, row in enumerate(torch.cat([x, torch.ones(300, 1)], 1)):
            if error := t[index] - int(w @ row >= 0):
                held.append(error * row)
            if held and (len(held) == 2 or index == 299):
                w, held = w + getattr(torch.stack(held), reduction)(0), []
    options = {"batch_size": batch_size, "criterion": tp.PerceptronLoss(reduction=reduction)}
    for backend in ("loop", "fused"):
        model, _ = train(name, x, t, epochs=2, mistakes_per_step=2, backend=backend, **options)
        assert weights(model) == w.tolist()


@pytest.mark.parametrize("variant", ["winnow1", "winnow2", "balanced"])
def test_winnow_on_real_inputs_agrees_to_rounding(variant):
    x, t = gaussian(60, 21, dtype=torch.float64)
    found = []
    for backend in ("loop", "fused"):
        model = tp.Perceptron(21, weight=0.7, threshold=3, dtype=torch.float64)
        winnow = tp.optim.Winnow(model.parameters(), 1.3, variant)
        tp.fit(model, tp.loader(x, t), winnow, epochs=3, backend=backend)
        found.append(weights(model))
    np.testing.assert_allclose(*found, rtol=1e-10)


@pytest.mark.parametrize("batch_size", [1, 7, "N"])
@pytest.mark.parametrize("order", ORDERS)
def test_how_work_is_cut_up_changes_nothing(order, batch_size, monkeypatch):
    monkeypatch.setattr(fused, "_CALL_VALUES", 1000)
    monkeypatch.setattr(snapshots, "_CAPACITY_BYTES", 0)
    monkeypatch.setattr(threads, "PART_VALUES", 300)
    x, t = bits(30, 5, noise=0.3)
    options = {"batch_size": batch_size, "order": order, "validation": bits(25, 5, seed=1)}
    assert_backends_agree("rosenblatt", x, t, epochs=20, **options)


def seeded():
    return torch.Generator().manual_seed(5)


STOCK = {
    "sequential": lambda data: DataLoader(data, 3),
    "global seed": lambda data: DataLoader(data, shuffle=True),
    "generator": lambda data: DataLoader(data, 7, shuffle=True, generator=seeded()),
    "drop last": lambda data: DataLoader(data, 7, shuffle=True, drop_last=True, generator=seeded()),
    "replacement": lambda data: DataLoader(data, 2, sampler=RandomSampler(data, True)),
    "sampler's generator": lambda data: DataLoader(
        data, sampler=RandomSampler(data, True, generator=seeded())
    ),
    "subset": lambda data: DataLoader(Subset(data, range(5, 35)), shuffle=True),
    "workers": lambda data: DataLoader(data, 4, shuffle=True, num_workers=1, generator=seeded()),
}


@pytest.mark.parametrize("make", STOCK.values(), ids=STOCK)
def test_a_stock_loader_is_fused_in_its_own_order(make):
    outcomes = []
    for backend in ("by hand", "loop", "fused"):
        torch.manual_seed(1)
        model, rule = learner("rosenblatt", 6)
        loader = make(TensorDataset(*bits(45, 6, noise=0.3)))
        if backend == "by hand":
            for _ in range(3):
                for x, t in loader:
                    rule.step(x=x, t=t)
        else:
            tp.fit(model, loader, rule, epochs=3, backend=backend)
        next_pass = [t.tolist() for _, t in loader]
        outcomes.append((weights(model), next_pass, torch.rand(1).item()))
    assert outcomes[0] == outcomes[1] == outcomes[2]


class OwnPerceptron(tp.Perceptron):
    pass


def sgd(model, **options):
    return torch.optim.SGD(model.parameters(), lr=1, **options)


def ignore(*args):
    return None


UNFUSABLE = {
    "momentum": lambda job: job.update(optimizer=sgd(job["model"], momentum=0.5)),
    "weight_decay": lambda job: job.update(optimizer=sgd(job["model"], weight_decay=0.1)),
    "Adam": lambda job: job.update(optimizer=torch.optim.Adam(job["model"].parameters())),
    "OwnPerceptron": lambda job: job.update(model=(m := OwnPerceptron(2)), optimizer=sgd(m)),
    "model or criterion has hooks": lambda job: job["model"].register_forward_hook(ignore),
    "parameter has hooks": lambda job: job["model"].weight.register_hook(ignore),
    "step hooks": lambda job: job["optimizer"].register_step_post_hook(ignore),
    "bfloat16": lambda job: job["model"].bfloat16(),
    "criterion": lambda job: job.update(criterion=lambda s, t: tp.perceptron_loss(s, t)),
    "loader": lambda job: job.update(loader=DataLoader(list(zip(*AND, strict=True)))),
}


@pytest.mark.parametrize("reason", UNFUSABLE)
def test_only_the_allow_list_is_fused(reason):
    model = tp.Perceptron(2)
    job = {"model": model, "loader": tp.loader(*AND), "optimizer": sgd(model), "epochs": 1}
    assert tp.fit(**job).backend == "fused"
    UNFUSABLE[reason](job)
    assert tp.fit(**job).backend == "loop"
    with pytest.raises(ValueError, match=reason):
        tp.fit(**job, backend="fused")


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, tp.optim.Rosenblatt])
@pytest.mark.parametrize("setup", ["two steps", "frozen bias", "no bias"])
def test_parameter_groups_on_a_plain_linear(optimizer, setup):
    found = []
    for backend in ("loop", "fused"):
        model = nn.Linear(6, 1, bias=setup != "no bias")
        groups = [{"params": [nn.init.ones_(param)]} for param in model.parameters()]
        groups[0]["lr"] = 0.5
        if setup == "frozen bias":
            model.bias.requires_grad_(False)
        loader = tp.loader(*bits(30, 6))
        tp.fit(model, loader, optimizer(groups[::-1], lr=2), epochs=3, backend=backend)
        found.append(weights(model))
    assert found[0] == found[1]
    assert found[0][:6] != [1] * 6
    assert setup != "frozen bias" or found[0][-1] == 1


def test_contiguous_input_is_not_copied(monkeypatch):
    x, t = (part.numpy() for part in gaussian(50, 5))
    x.flags.writeable = False
    seen, kernel = [], fused.kernels.train
    monkeypatch.setattr(fused.kernels, "train", lambda *a: (seen.append(a[0][0]), kernel(*a)))
    model, rule = learner("rosenblatt", 5)
    tp.fit(model, tp.loader(x, t), rule, epochs=1)
    assert np.shares_memory(seen[0], x)


def test_a_pending_backward_notices_a_fused_fit():
    model, rule = learner("rosenblatt", 2)
    stale = model(AND[0].clone().requires_grad_()).sum()
    tp.fit(model, tp.loader(*AND), rule, epochs=2)
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()


@pytest.mark.skipif(sys.platform != "linux", reason="uses mprotect")
def test_kernels_read_nothing_past_the_rows():
    """x ends just before a page that cannot be read, so a stray load kills the process."""
    script = """
import ctypes, mmap
from tests.test_backends import *
memory = np.frombuffer(mmap.mmap(-1, 5 * mmap.PAGESIZE), np.uint8)
end = 4 * mmap.PAGESIZE
assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + end), mmap.PAGESIZE, 0)
for dtype in (np.float32, np.float64):
    for width in (1, 3, 9, 17, 61, 130):
        x = torch.from_numpy(memory[:end].view(dtype)[-11 * width :].reshape(11, width))
        x[:], t = bits(11, width, noise=0.4)
        for name, options in [("sgd", {}), ("sgd", {"batch_size": 4}), ("winnow1", {"outputs": 5})]:
            train(name, x, t, epochs=3, keep="average", backend="fused", **options)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_kernels_are_right_on_a_cpu_without_wide_vectors(tmp_path):
    script = """
from tests.test_backends import *
for name, width in [("rosenblatt", 5), ("rosenblatt", 37), ("rosenblatt", 150), ("winnow2", 19)]:
    assert_backends_agree(name, *bits(20, width), order="shuffle", epochs=3)
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    subprocess.run([sys.executable, "-c", script], env=os.environ | generic, check=True)


def test_kernels_compile_with_nowhere_to_cache_them():
    # numba may use only NUMBA_CACHE_DIR, which is unset: as in a read-only install without a home.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    script = "from torchperc.kernels.order import *; print(*sorted(whole_epoch(3, SHUFFLE, 0, 0)))"
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | nowhere, capture_output=True, text=True
    )
    assert done.stdout == "0 1 2\n"
    assert "until NUMBA_CACHE_DIR names a writable folder" in done.stderr
