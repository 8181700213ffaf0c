import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import torchperc as tp
from tests.problems import bits, learner, train, weights

X, T = bits(61, 9)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Map an array read-only, with blocks of ten rows."""
    for module in ("torchperc.rows", "torchperc.training.data"):
        monkeypatch.setattr(f"{module}.BLOCK_VALUES", 90)

    def map_array(array):
        np.save(tmp_path / "x.npy", array)
        return np.load(tmp_path / "x.npy", mmap_mode="r")

    return map_array


def assert_as_in_memory(x, batch_size, order, **options):
    model, rule = learner("rosenblatt", 9)
    options |= {"epochs": 3, "keep": "average", "class_weight": {0: 2}}
    history = tp.fit(model, tp.loader(x, T, batch_size, order), rule, **options)
    expected, record = train("rosenblatt", X, T, batch_size=batch_size, order=order, **options)
    assert (weights(model), history.mistakes) == (weights(expected), record.mistakes)
    assert (history.curves["train/error_rate"] == record.curves["train/error_rate"]).all()
    return history


@pytest.mark.parametrize("order", ["ordered", "shuffle", "iid", "sorted"])
@pytest.mark.parametrize("batch_size", [1, 4, 25, "N"])
def test_blocks_keep_the_order_of_the_whole(mapped, batch_size, order):
    history = assert_as_in_memory(mapped(X.byte().numpy()), batch_size, order)
    assert history.backend == "fused"


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", ">f4", "u2", "bool"])
def test_any_type_gives_the_weights_of_memory(mapped, dtype, backend):
    assert_as_in_memory(mapped(X.numpy().astype(dtype)), 1, "shuffle", backend=backend)


def test_some_columns_of_a_file(mapped):
    assert_as_in_memory(mapped(np.column_stack([X, T]).astype("f4"))[:, :-1], 1, "shuffle")


def test_a_file_of_the_models_type_is_used_where_it_lies(mapped):
    class Spy(tp.Observer):
        def started(self, job):
            self.x = job.training.rows.x.numpy()

    x, spy = mapped(X.numpy()), Spy()
    model, rule = learner("rosenblatt", 9)
    tp.fit(model, tp.loader(x, T), rule, epochs=1, observers=[spy])
    assert np.shares_memory(spy.x, x)


def test_nan_is_located(mapped):
    x = X.numpy().copy()
    x[23, 4] = np.nan
    with pytest.raises(ValueError, match=r"x\[20:\] holds NaN at index \[3, 4\]"):
        tp.loader(mapped(x), T)


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA covers mmap only on Linux")
def test_a_file_four_times_the_memory_allowed_trains():
    command = [sys.executable, "-m", "experiments.benchmark.streaming", "--capped", "--room=128"]
    done = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["file_mib"] >= 4 * 128
    assert report["loading_it_fails"]
    assert len(report["error_rates"]) == 3
    assert max(report["error_rates"].values()) < 0.05
