import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pytest

import torchperc as tp
from tests.problems import scalars
from torchperc.cli import main
from torchperc.cli.train import train
from torchperc.files import parsed
from torchperc.recipe import RULES
from torchperc.sampling import ORDERS
from torchperc.training.options import KEEPS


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
    assert (code, facts["rows"], facts["features"]) == (0, 60, 2)
    assert (facts["classes"], facts["status"]) == (["mine", "rock"], "converged")
    assert (facts["train_accuracy"], facts["test_accuracy"], facts["backend"]) == (1, 1, "fused")
    assert scalars("runs/rocks")["train/mistakes"][-1] == (60 * facts["epochs"], facts["mistakes"])


def test_the_summary_ends_with_the_tensorboard_command(run):
    _, output = run("train", "rocks.csv", "--log-dir", "my runs")
    assert "Standardised" in output
    assert "label     kind: 'mine', 'rock'" in output
    assert "Left out 'site': empty or constant" in output
    assert "order shuffle" in output
    assert output.endswith("tensorboard --logdir 'my runs'\n")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.csv"], "missing.csv"),
        (["rocks.csv", "--label", "echo"], "kind"),
        (["rocks.csv", "--batch-size", "half"], "batch size must be a number"),
        (["rocks.csv", "--device", "cuda:99"], "not available"),
        (["rocks.csv", "--class-weight", "sand=2"], "'mine', 'rock'"),
        (["rocks.csv", "--encoding", "klingon"], "unknown encoding"),
        (["rocks.csv", "--out", "rocks.csv"], "would replace"),
        (["rocks.csv", "--out", "m", "--checkpoint", "m"], "would replace"),
        (["missing.csv", "--out", "rocks.csv/model"], "cannot write"),
        (["missing.csv", "--checkpoint", "."], "cannot write"),
        (["missing.csv", "--log-dir", "rocks.csv/log"], "Pass --log-dir"),
    ],
)
def test_errors_are_short(run, args, message):
    error, output = run("train", *args)
    assert message in error
    assert error.count("\n") < 2
    assert not output


@pytest.mark.parametrize(
    ("option", "choice"),
    [("rule", "rosenblatt"), ("order", "shuffle"), ("keep", "pocket"), ("multiclass", "ovr")],
)
def test_a_mistyped_choice_is_refused_before_the_file_is_read(monkeypatch, capsys, option, choice):
    monkeypatch.setattr(sys, "argv", ["torchperc", "train", "missing.csv", f"--{option}", "best"])
    with pytest.raises(SystemExit, match="2"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert choice in line


@pytest.mark.parametrize(("option", "known"), [("rule", RULES), ("order", ORDERS), ("keep", KEEPS)])
def test_train_offers_the_librarys_choices(option, known):
    assert set(get_args(get_type_hints(train)[option])) == set(known)


def test_a_tilde_that_the_shell_left_is_the_home_folder(run, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "would replace" in run("train", "rocks.csv", "--out=~/rocks.csv")[0]
    assert "missing.csv" in run("train", "missing.csv", "--out=~/m", "--checkpoint=~/run")[0]
    assert not Path("~").exists()


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "torchperc", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--batch-size" in done.stdout
    assert not imported & {"torch", "numpy", "numba", "duckdb"}


def test_a_numeric_table_loads_no_other_data_library(run):
    command = [sys.executable, "-X", "importtime", "-m", "torchperc", "train", "-", "--out", "m"]
    done = subprocess.run(command, input=Path("rocks.csv").read_bytes(), capture_output=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert b"60 rows" in done.stdout
    assert not imported & {"sklearn", "pandas", "scipy.sparse"}


def test_a_log_that_cannot_grow_gives_no_traceback(run):
    run("train", "rocks.csv")  # compiles the kernels while files may still be written
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (500, 500))"
    script = f"{limit}; from torchperc.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "train", "rocks.csv"], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


def test_a_usage_error_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["torchperc", "train", "rocks.csv", "--epochs", "0"])
    with pytest.raises(SystemExit, match="2"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert "--epochs" in line


def write_mixed(kind):
    """Write a noisy file of three classes, and return its labels."""
    random = np.random.default_rng(0)
    t = random.integers(3, size=200)
    x = random.normal(size=(200, 3)) + t[:, None] * [1, -1, 0]
    labels = [["-1", "+1", "2"][one] for one in t]
    rows = [
        {
            "numbers": f"{a},{b},{c},{label}",
            "mixed": f"{a * 1e3},{'?' if b > 1 else b},{'pq'[int(c > 0)]},w{a:.0f} v{i},{label}",
            "libsvm": f"{label} 1:{a} 3:{b} 7:{c}",
        }[kind]
        for i, ((a, b, c), label) in enumerate(zip(x, labels, strict=True))
    ]
    Path("data").write_text("\n".join(rows))
    return labels


@pytest.mark.parametrize("rule", ["rosenblatt", "winnow", "balanced-winnow"])
@pytest.mark.parametrize("kind", ["numbers", "mixed", "libsvm"])
def test_predict_reproduces_the_training_accuracy(run, kind, rule, monkeypatch):
    labels = write_mixed(kind)
    options = ["--rule", rule, "--epochs", "3", "--patience", "2", "--out", "m", "--json"]
    facts = json.loads(run("train", "data", *options)[1])
    monkeypatch.setattr(parsed, "CHUNK_VALUES", 300)
    header, *predicted = run("predict", "m", "data")[1].splitlines()
    assert (header, facts["classes"]) == ("prediction", [-1, 1, 2])
    assert np.mean(np.array(predicted) == labels) == facts["train_accuracy"] > 0.4


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", {}),
        ("--rule lnu --keep pocket", {"rule": "lnu", "keep": "pocket"}),
        ("--lr 0.5 --margin 1 --keep average", {"lr": 0.5, "margin": 1, "keep": "average"}),
        ("--multiclass ovr --no-bias", {"multiclass": "ovr", "fit_intercept": False}),
        ("--l1 0.01 --l2 0.02", {"l1": 0.01, "l2": 0.02}),
        ("--class-weight balanced", {"class_weight": "balanced"}),
        ("--class-weight 1=3 --class-weight=-1=0.5", {"class_weight": {1: 3, 0: 0.5}}),
    ],
)
def test_train_equals_the_estimator(run, options, settings):
    write_mixed("numbers")
    assert run("train", "data", "--out", "m", *options.split())[0] == 0
    data = tp.read_examples("data", standardise=True)
    expected = tp.PerceptronClassifier(**settings).fit(data.x, data.t)
    np.testing.assert_allclose(tp.load("m").weight, expected.coef_, rtol=1e-9)


def test_patience_stops_early(run):
    write_mixed("numbers")
    facts = json.loads(run("train", "data", "--patience", "2", "--epochs", "99", "--json")[1])
    assert facts["status"] == "stalled"


@pytest.mark.parametrize(
    "content",
    [
        "note,ECHO,depth\nx,0.5,1000100\ny,?,1002900\n",
        "kind,echo,depth\n,0.5,1000100\nsand,0.5,1002900\n",
        "1000100,0.5,7\n1002900,0.5,7\n",
        "1000100,0.5,7,mine\n\n1002900,0.5,7,rock\n",
    ],
)
def test_predict_finds_its_columns(run, content):
    run("train", "rocks.csv", "--out", "m")
    Path("new.csv").write_text(content)
    assert run("predict", "m", "new.csv") == (0, "prediction\nrock\nmine\n")


def test_predict_names_what_is_wrong(run):
    run("train", "rocks.csv", "--out", "m")
    Path("new.csv").write_text("depth,kind\n1,rock\n")
    error, output = run("predict", "m", "new.csv")
    assert ("lacks 'echo'" in error, output) == (True, "")
    assert "not a torchperc model" in run("predict", "rocks.csv", "m")[0]
    Path("new.csv").write_text("depth,echo\n")
    assert run("predict", "m", "new.csv") == (0, "prediction\n")


def test_formulas_stay_text_and_numbers_stay_numbers(run):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-1", "+1e3", "-", "a,b", 'say "hé"', "x;=1"]
    with Path("odd.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[f"k{i}", label] for i, label in enumerate(labels)] * 2
        csv.writer(file).writerows([["key", "label"], *rows])
    run("train", "odd.csv", "--out", "m")
    printed = [cell for (cell,) in csv.reader(io.StringIO(run("predict", "m", "odd.csv")[1]))]
    assert printed[1:11] == [f"'{label}" for label in labels[:4]] + labels[4:]


def test_a_full_disk_is_found_before_training_and_spares_the_model(run, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    run("train", "rocks.csv", "--out", "m")
    before = Path("m").read_bytes()
    assert "overflow" in run("train", "rocks.csv", "--out", "m", "--lr", "1e308")[0]
    monkeypatch.setattr("os.fsync", full)
    assert "No space" in run("train", "rocks.csv", "--out", "m", "--log-dir", "unused")[0]
    assert Path("m").read_bytes() == before
    assert {path.name for path in Path().iterdir()} == {"rocks.csv", "m", "runs"}


@pytest.mark.parametrize("kind", ["mixed", "libsvm"])
def test_compare_and_certify_take_what_train_takes(run, kind):
    write_mixed(kind)
    options = ["--seeds", "2", "--epochs", "2", "--orders", "shuffle", "--batch-sizes", "1"]
    facts = json.loads(run("compare", "data", *options, "--json")[1])
    assert (facts["rows"], facts["test_rows"], len(facts["classes"])) == (160, 40, 3)
    lines = [line for line in Path("data").read_text().splitlines() if "+1" not in line]
    Path("two").write_text("\n".join(lines))
    assert json.loads(run("certify", "two", "--json")[1])["separable"] == (kind == "mixed")


def test_compare_learns_no_feature_from_the_rows_that_it_holds_out(run):
    rows = "".join(f"k{i},{i % 2}\n" for i in range(50))
    Path("keys.csv").write_text("key,y\n" + rows)
    options = ["--seeds", "2", "--orders", "shuffle", "--batch-sizes", "1", "--json"]
    facts = json.loads(run("compare", "keys.csv", *options)[1])
    assert (facts["features"], facts["runs"][0]["train_error"]) == (40, 0)


def test_a_checkpoint_from_other_data_is_refused(run):
    write_mixed("numbers")
    assert run("train", "data", "--checkpoint", "c")[0] == 0
    assert "other lr" in run("train", "data", "--checkpoint", "c", "--lr", "2")[0]
    assert "other data" in run("train", "rocks.csv", "--checkpoint", "c")[0]


def test_text_messages_are_classified(run, data_file):
    lines = data_file("SMSSpamCollection").read_bytes().splitlines(keepends=True)
    Path("train").write_bytes(b"".join(line for i, line in enumerate(lines) if i % 5))
    Path("test").write_bytes(b"".join(lines[::5]))
    facts = json.loads(run("train", "train", "--label", "1", "--test", "test", "--json")[1])
    assert facts["rows"] == 5574 - 1115
    assert facts["test_accuracy"] >= 0.97


@pytest.mark.parametrize(
    "options", [[], ["--patience", "3"], ["--stream"], ["--stream", "--patience", "3"]]
)
def test_a_column_of_weights(run, options):
    """Two in three rows say the opposite of the others, but weigh nothing."""
    rows = ["0,1,low", "1,1,high", *["0,0,high", "1,0,low"] * 2]
    Path("w.csv").write_text("\n".join(["size,trust,label", *rows[:2] * 20, *rows[2:] * 20, "7,,"]))
    Path("new.csv").write_text("size\n0\n1\n")
    code, output = run("train", "w.csv", "--weight", "trust", "--out", "m", "--json", *options)
    assert (code, json.loads(output)["features"]) == (0, 1)
    assert run("predict", "m", "new.csv")[1].split() == ["prediction", "low", "high"]


def test_weights_come_from_standard_input_too(run, monkeypatch):
    rows = b"size,trust,label\n0,1,low\n1,2,high\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(rows)))
    facts = json.loads(run("train", "-", "--weight", "2", "--json")[1])
    assert (facts["features"], facts["notes"]) == (1, ["Weighted the rows by 'trust'."])


@pytest.mark.parametrize("stream", [[], ["--stream"]])
@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("-2", "--weight trust", "line 3, column 2 ('trust'): a weight must be a number of at"),
        ("", "--weight trust", "line 3, column 2 ('trust'): a weight must be a number of at"),
        ("heavy", "--weight trust", "'heavy' is not a finite number.\nWrite a plain number."),
        ("0", "--weight trust", "every weight in 'trust' is 0"),
        ("1", "--weight trust --class-weight high=0", "weight is zero for every row"),
        ("1", "--weight mass", "no column 'mass'.\nGive --weight a number from 1 to 3"),
        ("1", "--weight 3 --label label", "'label' cannot be both the label and the weight"),
    ],
)
def test_bad_weights(run, cell, options, message, stream):
    Path("w.csv").write_text(f"size,trust,label\n0,0,low\n1,{cell},high\n")
    assert message in run("train", "w.csv", *options.split(), *stream)[0]
