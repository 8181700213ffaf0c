"""SIGKILL at random moments. Set TORCHPERC_KILLS=20 for the long trial."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np

import torchperc as tp
from tests.problems import scalars

KILLS = int(os.environ.get("TORCHPERC_KILLS", "2"))
# Saving all the time lets the kills come soon, and puts many of them inside a save.
SCRIPT = """
from torchperc.cli import main
from torchperc.training import checkpoint
from torchperc.training.backends.cpu import fused
checkpoint._SECONDS_BETWEEN, checkpoint._MOST_OF_THE_TIME, fused._CALL_VALUES = 0.02, 0.5, 2**17
main()
"""


def test_a_killed_run_ends_as_an_unbroken_one(tmp_path):
    rows = np.random.default_rng(0).normal(size=(20_000, 9))
    rows[:, -1] = rows[:, -1] + rows[:, 0] > 0
    np.savetxt(tmp_path / "data.csv", rows, "%.4g", ",")
    epochs, moments, saved = 500 * KILLS + 1500, random.Random(0), tmp_path / "killed.checkpoint"

    def start(name, *options):
        options = ("--epochs", str(epochs), "--out", f"{name}.model", "--log-dir", name, *options)
        command = [sys.executable, "-c", SCRIPT, "train", "data.csv", *options]
        return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)

    def version():
        return saved.exists() and saved.stat().st_mtime_ns

    assert start("whole").wait() == 0
    for _ in range(KILLS):
        before = version()
        with start("killed", "--checkpoint", saved) as run:
            while version() == before and run.poll() is None:
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.12))
            run.kill()
        assert run.returncode == -signal.SIGKILL
    assert start("killed", "--checkpoint", saved).wait() == 0

    whole, killed = (tp.load(tmp_path / f"{name}.model") for name in ("whole", "killed"))
    assert (killed.weight.tolist(), killed.bias.tolist()) == (
        whole.weight.tolist(),
        whole.bias.tolist(),
    )
    assert (
        scalars(tmp_path / "killed")["train/mistakes"]
        == scalars(tmp_path / "whole")["train/mistakes"]
    )
    assert not list(tmp_path.glob(".*.tmp"))
