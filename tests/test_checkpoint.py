import _thread
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import torchperc as tp
from tests.problems import AND, XOR, gaussian, learner, scalars, train, weights
from torchperc.training import recorder
from torchperc.training.backends.cpu import fused


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(fused, "_CALL_VALUES", 500)
    monkeypatch.setattr(recorder, "_PROGRESS_SECONDS", 0)


class CtrlC(tp.Observer):
    def __init__(self, after):
        self.left = after

    def advanced(self, epochs, mistakes):
        self.left -= 1
        if not self.left:
            _thread.interrupt_main()


def assert_resumes_exactly(make, path, **options):
    """Interrupt a run again and again, each time starting from new objects."""
    model, loader, optimizer, extra = make()
    expected = tp.fit(model, loader, optimizer, **options, **extra)
    for attempt in itertools.count():
        resumed, loader, optimizer, extra = make()
        extra |= {"checkpoint": path, "observers": [CtrlC(3 + attempt // 2)]}
        try:
            found = tp.fit(resumed, loader, optimizer, **options, **extra)
            break
        except KeyboardInterrupt:
            assert attempt < 200
    assert attempt > 1
    assert (weights(resumed), found) == (weights(model), expected)
    for tag, values in expected.curves.items():
        np.testing.assert_allclose(found.curves[tag], values, rtol=1e-5)


LOADERS = {
    "online": lambda x, t: tp.loader(x, t),
    "batches": lambda x, t: tp.loader(x, t, 4, "iid"),
    "stock": lambda x, t: DataLoader(TensorDataset(x, t), 3, shuffle=True),
}


@pytest.mark.parametrize(
    "options",
    [
        {"keep": "average"},
        {"keep": "pocket"},
        {"mistakes_per_step": 2, "keep": "auto"},
        {"l2": 0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("name", ["sgd", "winnow2"])
def test_an_interrupted_run_ends_as_an_unbroken_one(name, loader, options, backend, tmp_path):
    def make():
        torch.manual_seed(0)
        model, optimizer = learner(name, 3)
        return model, LOADERS[loader](*gaussian(22, 3)), optimizer, {}

    assert_resumes_exactly(make, tmp_path / "run.ckpt", epochs=4, backend=backend, **options)


def test_adam_dropout_and_a_scheduler_resume(tmp_path):
    def make():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 1))
        adam = torch.optim.Adam(model.parameters(), 0.1)
        extra = {"scheduler": torch.optim.lr_scheduler.StepLR(adam, 1, 0.7), "keep": "average"}
        return model, LOADERS["stock"](*gaussian(22, 3)), adam, extra

    assert_resumes_exactly(make, tmp_path / "run.ckpt", epochs=4)


def test_a_resumed_curve_does_not_double_back(backend, tmp_path):
    path, log = tmp_path / "run.ckpt", tmp_path / "log"
    options = {"checkpoint": path, "log_dir": log, "backend": backend}
    train("sgd", *XOR, epochs=3, **options)
    shutil.copy(path, tmp_path / "early.ckpt")
    train("sgd", *XOR, epochs=5, **options)
    shutil.copy(tmp_path / "early.ckpt", path)  # as if killed before the next save
    assert train("sgd", *XOR, epochs=7, **options)[1].log_dir == log
    assert [step for step, _ in scalars(log)["train/mistakes"]] == list(range(4, 32, 4))


def test_a_cycle_is_noticed_across_resumes(backend, tmp_path):
    options = {"stop": "cycling", "checkpoint": tmp_path / "run.ckpt", "backend": backend}
    runs = [train("rosenblatt", *XOR, epochs=total, **options)[1] for total in (1, 2, 9)]
    assert (runs[-1].status, runs[-1].epochs) == ("cycling", 3)


def test_epochs_is_the_total(backend, tmp_path):
    options = {"checkpoint": tmp_path / "run.ckpt", "backend": backend, "keep": "auto"}
    runs = [train("rosenblatt", *AND, epochs=total, **options) for total in (2, 2, 9, 20)]
    assert [history.epochs for _, history in runs] == [2, 2, 6, 6]
    assert weights(runs[0][0]) == weights(runs[1][0])
    assert runs[-1][1].curves["epoch_mistakes"].tolist() == [2, 3, 3, 2, 1, 0]
    assert weights(runs[-1][0]) == [2, 1, -3]


@pytest.mark.parametrize(
    ("name", "problem", "options", "message"),
    [
        ("sgd", XOR, {}, "other data"),
        ("rosenblatt", AND, {}, "other optimizer"),
        ("sgd", AND, {"order": "iid"}, "other order"),
        ("sgd", AND, {"keep": "average"}, "other keep"),
        ("sgd", AND, {"epochs": 1}, "already past"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(name, problem, options, message, tmp_path):
    path = tmp_path / "run.ckpt"
    train("sgd", *AND, epochs=2, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        train(name, *problem, checkpoint=path, **options)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage", [lambda b: b[:500], lambda b: b"notes", lambda b: b[:3000] + b"?" + b[3001:]]
)
def test_a_damaged_checkpoint_is_refused(damage, tmp_path):
    path = tmp_path / "run.ckpt"
    train("sgd", *AND, epochs=2, checkpoint=path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        train("sgd", *AND, checkpoint=path)


def test_a_full_disk_stops_the_run_and_spares_the_checkpoint(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "run.ckpt"
    train("sgd", *AND, epochs=2, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"run\.ckpt: No space"):
        train("sgd", *AND, checkpoint=path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_version_1_checkpoint_resumes(tmp_path):
    """The file holds two epochs of this run."""
    path = shutil.copy(Path(__file__).parent / "fixtures/version-1.checkpoint", tmp_path)
    options = {"epochs": 5, "keep": "average", "backend": "fused"}
    with pytest.raises(ValueError, match="already past"):
        train("rosenblatt", *XOR, checkpoint=path, **options | {"epochs": 1})
    resumed, found = train("rosenblatt", *XOR, checkpoint=path, **options)
    model, expected = train("rosenblatt", *XOR, **options)
    assert (weights(resumed), found) == (weights(model), expected)


def test_a_save_clears_away_killed_saves_but_not_running_ones(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        pass
    killed, running = (tmp_path / f".run.{pid}-0123abcd.tmp" for pid in (ended.pid, os.getpid()))
    killed.touch()
    running.touch()
    train("sgd", *AND, checkpoint=tmp_path / "run")
    assert set(tmp_path.iterdir()) == {running, tmp_path / "run"}
