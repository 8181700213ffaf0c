"""`train` with its rows on disk, and as two processes."""

import errno
import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import torchperc as tp
from experiments.benchmark.distributed import run_on_loopback
from torchperc.cli import main
from torchperc.files import database, limits, parsed, spool, streaming
from torchperc.recipe import default_epochs

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def write_sorted(path, rows=1500, classes=2, seed=0):
    """Write overlapping classes of unequal size, sorted by label, with a category and gaps."""
    random = np.random.default_rng(seed)
    t = np.sort(random.integers(classes + 1, size=rows) % classes)
    x = random.normal(size=(rows, 4)) + 2.5 * np.eye(4)[t]
    lines = [
        f"{a:.3f},{b:.3f},{c:.3f},{'?' if d > 2 else round(d, 3)},{'uv'[int(d > 0)]},k{label}"
        for (a, b, c, d), label in zip(x, t, strict=True)
    ]
    path.write_text("\n".join(["a,b,c,d,kind,label", *lines]))
    return str(path)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command with tiny blocks and chunks, and return its output or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parsed, "CHUNK_VALUES", 10_000)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 2**9)
    monkeypatch.setattr(spool, "CHUNK_BYTES", 2**14)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    write_sorted(tmp_path / "two.csv")
    write_sorted(tmp_path / "three.csv", classes=3)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["torchperc", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        assert not list((tmp_path / "scratch").glob("torchperc*"))
        output = capfd.readouterr().out
        return stop.value.code or (json.loads(output) if "--json" in line else output)

    return command


@pytest.mark.parametrize(
    "options",
    [
        "two.csv --test two.csv --class-weight balanced",
        "two.csv --rule winnow --batch-size 7",
        "two.csv --rule balanced-winnow --keep pocket",
        "three.csv --multiclass ovr --class-weight k1=3",
        "three.csv --batch-size N",
        "weighted.csv --weight w",
        "weighted.csv --weight w --class-weight balanced --multiclass ovr --batch-size 5",
        "rows.svm",
        "rows.svm --rule winnow",
        "rows.parquet",
    ],
)
def test_in_stored_order_a_stream_gives_the_model_of_rows_in_memory(run, tmp_path, options):
    pairs = (
        f"{i % 2} {i % 7 + 1}:{i % 3} {i % 2 + 20}:1\n" if i % 9 else "1\n" for i in range(900)
    )
    (tmp_path / "rows.svm").write_text("".join(pairs))
    header, *rows = (tmp_path / "three.csv").read_text().splitlines()
    weighted = [f"w,{header}", *(f"{i % 4 / 2},{row}" for i, row in enumerate(rows))]
    (tmp_path / "weighted.csv").write_text("\n".join(weighted))
    with database.connect(tmp_path) as db:
        db.execute("COPY (FROM read_csv('two.csv', nullstr='?')) TO 'rows.parquet'")
    line = f"train {options} --order ordered --epochs 2 --json"
    held, streamed = run(f"{line} --out held"), run(f"{line} --out streamed --stream")
    assert (held["streamed"], streamed["streamed"]) == (False, True)
    for key in ("rows", "notes", "mistakes", "train_accuracy", "test_accuracy", "backend"):
        assert streamed[key] == held[key]
    np.testing.assert_allclose(tp.load("streamed").weight, tp.load("held").weight, atol=1e-9)


def test_a_sorted_file_gives_a_good_model(run):
    held = run("train three.csv --epochs 1 --json")["train_accuracy"]
    assert run("train three.csv --epochs 1 --json --stream")["train_accuracy"] > held - 0.02 > 0.88
    assert "shuffled by blocks" in run("train three.csv --epochs 1 --stream")


def test_chunks_are_small_and_mixed_and_hold_each_row_once(run):
    rows = streaming.read_or_spool("two.csv", stream=True)
    shares = (slice(rank, None, 2) for rank in range(2))
    chunks = [chunk for share in shares for chunk in rows.chunks(np.random.default_rng(0), share)]
    assert all(x.nbytes <= spool.CHUNK_BYTES and 0 < t.mean() < 1 for x, t, _ in chunks)
    found = np.vstack([x for x, *_ in chunks])
    assert sorted(found.tolist()) == sorted(tp.read_examples("two.csv").x.tolist())


def test_held_out_rows_are_counted_and_kept_out_of_the_features(run):
    facts = run("train two.csv --stream --patience 1 --epochs 50 --json")
    assert (facts["rows"], facts["status"]) == (1500, "stalled")
    holdout = streaming.Holdout(0.2, 0, lambda t: [])
    rows = streaming.read_or_spool("two.csv", stream=True, holdout=holdout, standardise=True)
    assert 250 < rows.held_out.rows == 1500 - rows.rows < 350
    assert abs(np.vstack([x for x, *_ in rows.chunks()])[:, :4].mean(0)).max() < 1e-12


def test_a_checkpoint_resumes_and_knows_its_rows(run, tmp_path):
    line = "train two.csv --stream --keep average --epochs"
    run(f"{line} 4 --out whole")
    run(f"{line} 2 --checkpoint run")
    run(f"{line} 4 --checkpoint run --out resumed")
    assert (tp.load("resumed").weight == tp.load("whole").weight).all()
    assert "other data" in run(f"{line} 5 --checkpoint run --class-weight k0=2")
    file = tmp_path / "two.csv"
    file.write_text(file.read_text().replace("k0", "k1", 1))
    assert "other data" in run(f"{line} 5 --checkpoint run")


def test_refusals(run, monkeypatch):
    assert "--order ordered" in run("train two.csv --stream --order sorted")
    holding_out = "train two.csv --stream --patience 1 --validation-fraction"
    assert "--validation-fraction must be between 0 and 1" in run(f"{holding_out} 1")
    assert "no rows on one side" in run(f"{holding_out} 1e-9")
    assert "'nowhere' is not available" in run("compare two.csv --device nowhere")

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(spool._Column, "append", full)
    assert "set TMPDIR" in run("train two.csv --stream")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "only train runs under torchrun" in run("certify two.csv")


def test_rows_stream_when_they_or_their_one_hot_columns_are_large(run, tmp_path, monkeypatch):
    (tmp_path / "hot.csv").write_text("".join(f"w{i % 200},{i % 2}\n" for i in range(2000)))
    write_sorted(tmp_path / "long.csv", rows=10_000)
    monkeypatch.setattr(streaming, "comfortable", lambda: 2**20 // 6)
    for name, expected in {"two": False, "hot": True, "long": True}.items():
        assert run(f"train {name}.csv --epochs 1 --json")["streamed"] is expected


@posix_only
@pytest.mark.parametrize("kind", ["DATA", "AS"])
def test_memory_respects_resource_limits(kind):
    code = (
        f"import resource as r; from torchperc.files.limits import memory; "
        f"r.setrlimit(r.RLIMIT_{kind}, (2**28, 2**28)); print(memory())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 2**28


def test_cgroup_limits(tmp_path):
    for name, text in {
        "proc/self/cgroup": "4:memory:/old\n3:cpu:/\n0::/a/b\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "7\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
        "sys/fs/cgroup/a/memory.max": "5\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(limits.cgroup_limits(tmp_path)) == [7, 5]


def test_default_epochs_are_capped_off_the_cpu():
    assert [default_epochs(4, in_cpu_memory=fast) for fast in (True, False)] == [200_000, 1000]
    assert default_epochs(10**6, in_cpu_memory=False) == 10


# Runs each command as this rank, with a meeting place of its own, and records how it ended.
RANK = """
import json, os, pathlib, sys
from torchperc.cli import main
os.chdir(sys.argv[1])
rank, place, ends = os.environ["RANK"], os.environ["TORCHPERC_RENDEZVOUS"], []
for number, line in enumerate(sys.argv[2:]):
    os.environ["TORCHPERC_RENDEZVOUS"] = f"{place}{number}"
    sys.argv = ["torchperc", *line.replace("#", rank).split()]
    try:
        main()
    except SystemExit as stop:
        ends.append(stop.code)
pathlib.Path(f"ends{rank}").write_text(json.dumps(ends))
"""


def test_two_ranks(run, tmp_path, capfd):
    write_sorted(tmp_path / "only0.csv")
    for rank in range(2):
        write_sorted(tmp_path / f"own{rank}.csv", seed=rank)
    descent = "train two.csv --batch-size N --epochs 3 --keep last --json"
    lines = [
        f"{descent} --out held# --log-dir log#",
        f"{descent} --out streamed# --stream",
        "train three.csv --stream --test three.csv --checkpoint run --json",
        "train only#.csv",
        "train own#.csv --stream",
    ]
    alone = run(f"{descent} --out alone")
    assert run_on_loopback(["-c", RANK, str(tmp_path), *lines], 2, 120) == [0, 0]
    printed = [line for line in capfd.readouterr().out.splitlines() if "[Gloo]" not in line]
    held, streamed, mixed = map(json.loads, printed)
    assert held["mistakes"] == streamed["mistakes"] == alone["mistakes"]
    assert (mixed["ranks"], mixed["streamed"]) == (2, True)
    assert mixed["test_accuracy"] > 0.88
    for name in ("held", "streamed"):
        np.testing.assert_allclose(tp.load(f"{name}0").weight, tp.load("alone").weight)
    written = [*tmp_path.glob("log?"), *tmp_path.glob("held?"), *tmp_path.glob("streamed?")]
    assert sorted(path.name for path in written) == ["held0", "log0", "streamed0"]
    first, second = (json.loads((tmp_path / f"ends{rank}").read_text()) for rank in range(2))
    assert second == [0, 0, 0, 1, 1]
    assert "rank 1 failed" in first[3]
    assert "only1.csv" in first[3]
    assert "differ in their rows" in first[4]
