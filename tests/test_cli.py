import json
import subprocess
import sys

import numpy as np
import pytest

from tests.problems import scalars
from torchperc.cli import main
from torchperc.recipe import RULES


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside rocks.csv, a separable table sorted by label and far from unit scale."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    rows = [
        f"{1e6 + 1000 * (side + random.random()):.1f},{random.random():.3f},7,{name}"
        for side, name in ((0, "rock"), (2, "mine"))
        for _ in range(30)
    ]
    (tmp_path / "rocks.csv").write_text("\n".join(["depth,echo,site,kind", *rows]))

    def command(*args):
        monkeypatch.setattr(sys, "argv", ["torchperc", *args])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return command


@pytest.mark.parametrize("batch_size", ["1", "N"])
@pytest.mark.parametrize("rule", RULES)
def test_train_reports_json(run, rule, batch_size):
    options = ["--rule", rule, "--batch-size", batch_size, "--test", "rocks.csv", "--json"]
    code, output = run("train", "rocks.csv", *options)
    facts = json.loads(output)
    assert (code, facts["rows"], facts["features"]) == (0, 60, 3)
    assert (facts["classes"], facts["status"]) == (["mine", "rock"], "converged")
    assert (facts["train_accuracy"], facts["test_accuracy"], facts["backend"]) == (1, 1, "fused")
    assert scalars("runs/rocks")["train/mistakes"][-1] == (60 * facts["epochs"], facts["mistakes"])


def test_the_summary_ends_with_the_tensorboard_command(run):
    _, output = run("train", "rocks.csv", "--log-dir", "my runs")
    assert "standardised" in output
    assert "order shuffle" in output
    assert output.endswith("tensorboard --logdir 'my runs'\n")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.csv"], "missing.csv"),
        (["rocks.csv", "--label", "echo"], "kind"),
        (["rocks.csv", "--rule", "adam"], "rosenblatt"),
        (["rocks.csv", "--order", "random"], "shuffle"),
        (["rocks.csv", "--batch-size", "half"], "--batch-size"),
        (["rocks.csv", "--device", "cuda:99"], "not available"),
        (["rocks.csv", "--log-dir", "rocks.csv"], "rocks.csv"),
    ],
)
def test_errors_are_short(run, args, message):
    error, output = run("train", *args)
    assert message in error
    assert error.count("\n") < 2
    assert not output


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "torchperc", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--batch-size" in done.stdout
    assert not imported & {"torch", "numpy", "numba", "duckdb"}
