import csv
import io
import json
import math
import sys
import threading

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from torch.utils.data import TensorDataset

import torchperc as tp
from experiments import families
from tests.problems import AND, XOR, bits, gaussian, scalars
from tests.test_tensorboard import hparams
from torchperc.cli import main
from torchperc.recipe import RULES, Recipe
from torchperc.scaling import Scaling


def test_each_run_equals_the_same_fit_alone(backend):
    (x, t), test = bits(24, 5), bits(10, 5, seed=1)
    options = {"epochs": 3, "backend": backend}
    result = tp.compare(
        x, t, rules=RULES, batch_sizes=[1, 5, "N"], seeds=2, test=test, n_jobs=2, **options
    )
    assert len(result.runs) == len(RULES) * (5 + 5 + 2) * 2
    for run in result.runs:
        recipe = Recipe(run["rule"], run["batch_size"], run["order"], run["seed"])
        model = recipe.model(x)
        alone = tp.fit(model, recipe.loader(x, t), recipe.optimizer(model), **options)
        for key in ("backend", "status", "converged", "epochs", "mistakes"):
            assert run[key] == getattr(alone, key)
        assert run["criterion"] == alone.curves["train/criterion"][-1]
        for key, (rows, labels) in (("train_error", (x, t)), ("test_error", test)):
            assert run[key] == int((model.predict(rows) != labels).sum()) / len(labels)


def test_threads_and_containers_change_nothing():
    class Mine(TensorDataset):
        pass

    x, t = bits(300, 9)
    expected = tp.compare(x, t, seeds=4, epochs=5, n_jobs=1).runs
    assert {run["backend"] for run in expected} == {"fused"}
    state = torch.get_rng_state()
    assert tp.compare(Mine(x, t), seeds=4, epochs=5, n_jobs=3).runs == expected
    assert tp.compare(x.int().numpy(), t.tolist(), seeds=4, epochs=5).runs == expected
    assert torch.equal(state, torch.get_rng_state())


def test_batch_size_n_is_one_gd_cell_and_a_bootstrap():
    table = tp.compare(*XOR, batch_sizes=["N", 4, 99], seeds=3).table
    assert [(row["sampling"], row["runs"]) for row in table] == [("GD", 1), ("bootstrap", 3)]


def test_a_deterministic_order_has_no_spread():
    result = tp.compare(*gaussian(50, 3), orders=["ordered", "sorted"], seeds=9)
    assert {row["train_error_low"] for row in result.table} == {None}
    assert all(one.low == one.median == one.high for one in result.differences)
    assert "no spread" in result.verdict
    assert "–" not in str(result)
    assert not result.plot(Figure().subplots()).collections


def test_convergence_leaves_out_the_clean_epoch_and_counts_the_unconverged():
    needed = [
        tp.compare(*AND, orders="ordered", epochs=epochs, seeds=1).runs[0]["examples_to_converge"]
        for epochs in (4, 5, 6, 7)
    ]
    assert needed == [None, 20, 20, 20]

    result = tp.compare(*families.gap(), orders="shuffle", epochs=5, seeds=20)
    (row,) = result.table
    assert 2 < row["converged"] == sum(run["converged"] for run in result.runs) < 10
    assert row["examples_to_converge_low"] <= 5000
    assert row["examples_to_converge"] == math.inf
    assert ">5k" in str(result)


def test_holdout_is_stratified_and_scaling_sees_only_the_rest():
    x, t = gaussian(100, 3, dtype=torch.float64)[0].numpy() * 50, np.arange(100) < 30
    result = tp.compare(x, t, holdout=0.2, scale=True, seeds=2, epochs=3)
    held = result.held_out
    assert (len(set(held)), t[held].sum()) == (20, 6)
    rest = np.delete(np.arange(100), held)
    scale = Scaling.for_rule(x[rest], "rosenblatt")
    by_hand = tp.compare(scale(x[rest]), t[rest], test=(scale(x[held]), t[held]), seeds=2, epochs=3)
    assert by_hand.runs == result.runs
    assert tp.compare(x, t, holdout=0.2, split_seed=1, seeds=1, epochs=1).held_out != held


def test_recipes_carry_their_settings():
    one, half = tp.compare(
        *bits(30, 4), rules=["sgd", Recipe("sgd", lr=0.5)], orders="ordered", seeds=1, epochs=2
    ).runs
    assert half["rule"] == "sgd lr=0.5"
    assert half["criterion"] == one["criterion"] / 2 > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"orders": []}, "orders is empty"),
        ({"orders": "random", "batch_sizes": "N"}, "order must be one of"),
        ({"rules": "adam"}, "rule must be one of"),
        ({"rules": Recipe(order="iid")}, "give orders="),
        ({"rules": "lnu", "bias": False}, "needs a bias"),
        ({"batch_sizes": [0]}, "batch size"),
        ({"seeds": [1, 2]}, "seeds must be a whole number"),
        ({"holdout": 0.01}, "leaves some of the 4 rows"),
        ({"holdout": math.nan}, "holdout must be"),
        ({"holdout": 0.5, "test": AND}, "not both"),
        ({"test": gaussian(3, 5)}, "takes 2 features"),
        ({"level": 95}, "level must be"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"backend": "gpu"}, "backend must be"),
        ({"t": None}, "must be x and t"),
        ({"x": AND[0] * 1e30, "orders": "once"}, "overflowed.*batch 1, once, seed"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        tp.compare(**{"x": AND[0], "t": AND[1], **options})


def test_an_error_ends_the_runs_under_way():
    threads, rules = threading.active_count(), [Recipe(lr=1e38), "rosenblatt"]
    x, t = gaussian(100, 3)
    with pytest.raises(ValueError, match="overflowed"):
        tp.compare(x, t, rules=rules, orders="iid", seeds=1, epochs=10**15, n_jobs=2)
    assert threading.active_count() == threads


@pytest.fixture(scope="module")
def result():
    return tp.compare(
        *families.gap(rows=100), batch_sizes=[1, "N"], seeds=12, epochs=60, holdout=0.2
    )


def test_csv_and_html_hold_the_table(result, tmp_path):
    text = result.to_csv(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [float(row["test_error"]) for row in rows] == [r["test_error"] for r in result.table]
    page = result._repr_html_()
    assert page.count("<tr>") == len(rows) + 1
    assert "&gt;4.8k" in page
    assert "no clear difference" in page


def test_the_figure_has_a_panel_a_batch_size_and_ends_at_the_table(result):
    axes = Figure().subplots(1, 2)
    assert result.plot(axes, "mistakes") is axes
    assert [(len(ax.lines), len(ax.collections)) for ax in axes] == [(5, 3), (2, 1)]
    ends = [tuple(line.get_xydata()[-1]) for ax in axes for line in ax.lines]
    assert ends == [(row["budget"], row["mistakes"]) for row in result.table]
    with pytest.raises(ValueError, match="each of 2 batch sizes"):
        result.plot(axes[0])


def test_the_log_has_a_run_a_configuration_and_never_mixes(result, tmp_path):
    for name in ("comparison-1", "comparison-2"):
        result.log(tmp_path)
        assert result.log_dir == tmp_path / name
        assert len(list(result.log_dir.rglob("*tfevents*"))) == len(result.table) + 1
    run, row = result.log_dir / "rosenblatt_batch_1_iid", result.table[0]
    last = {tag: points[-1] for tag, points in scalars(run).items()}
    assert last["train/mistakes"] == (row["budget"], row["mistakes"])
    assert last["within_80/train_mistakes_low"][1] == row["mistakes_low"] < row["mistakes_high"]
    assert last["when_converged/share"][1] == pytest.approx(row["converged"] / 12)
    assert hparams(run) == {"rule": "rosenblatt", "order": "iid", "batch_size": 1, "runs": 12}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = np.column_stack(families.overlap(rows=200))
    np.savetxt("blobs.csv", table, fmt="%g", delimiter=",", header="a,b,class", comments="")

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["torchperc", "compare", "blobs.csv", *args])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_the_command_prints_a_verdict_and_writes_its_files(command, tmp_path):
    output = command()
    assert "160 rows to train on, 40 held out" in output
    assert "sorted: worse" in output
    assert "tensorboard --logdir runs/blobs/comparison-1" in output
    assert {"curves.png", "table.csv"} < {p.name for p in tmp_path.glob("runs/blobs/*/*")}


def test_the_command_gives_strict_json(command):
    options = "--json --seeds 2 --rules sgd,winnow --batch-sizes 4 --test blobs.csv"
    facts = json.loads(command(*options.split()), parse_constant=pytest.fail)
    assert (facts["rows"], facts["test_rows"], len(facts["runs"])) == (200, 200, 20)
    assert facts["table"][0]["examples_to_converge"] is None
    assert command("--orders", "iid,random").startswith("error: order must be one of")
