import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open

import torchperc as tp
from torchperc.files import model_file

FIXTURES = Path(__file__).parent / "fixtures"
X = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_a_perceptron_comes_back_exactly(tmp_path, dtype, bias):
    model = tp.Perceptron(3, 2, bias=bias, weight=0.1, threshold=0.3 * bias, dtype=dtype)
    tp.save(model, tmp_path / "new/model")
    found = tp.load(tmp_path / "new/model").state_dict()
    torch.testing.assert_close(found, model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("x", "y", "settings"),
    [
        (X, X[:, 0] > 0, {"rule": "winnow"}),
        (X, np.arange(30) % 3, {"class_weight": {0: 2.0}, "multiclass": "ovr"}),
        (X, (X > 0).astype(np.int8), {}),
        (pd.DataFrame(X, columns=["a", "b"]), pd.Series(["no", "sí"] * 15), {"margin": 1}),
    ],
)
def test_a_classifier_predicts_as_before(tmp_path, x, y, settings):
    model = tp.PerceptronClassifier(epochs=3, **settings).fit(x, y)
    tp.save(model, tmp_path / "model")
    found = tp.load(tmp_path / "model")
    assert found.get_params() == model.get_params()
    np.testing.assert_array_equal(found.predict(x), model.predict(x), strict=True)
    np.testing.assert_array_equal(found.decision_function(x), model.decision_function(x))


def test_what_cannot_be_saved_writes_nothing(tmp_path):
    for model, message in (torch.nn.Linear(1, 1), "Linear"), (tp.PerceptronClassifier(), "fitted"):
        with pytest.raises(ValueError, match=message):
            tp.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_version_1_model_predicts_without_torch():
    """The model was trained on the table, where each of its columns decides some rows."""
    model, table = FIXTURES / "version-1.safetensors", FIXTURES / "version-1.csv"
    with safe_open(model, "numpy") as file:
        assert json.loads(file.metadata()["torchperc"])["version"] == 1
    script = "import sys, torchperc as tp; print(*tp.load(sys.argv[1]).predict(sys.argv[2]))"
    command = [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules", model, table]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.split() == [row.split(",")[-1] for row in table.read_text().splitlines()[1:]]


def test_any_changed_or_lost_byte_is_noticed(tmp_path):
    tp.save(tp.Perceptron(2, weight=1), path := tmp_path / "model")
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                tp.load(path)


def test_a_newer_file_says_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "VERSION", 2)
        tp.save(tp.Perceptron(2), tmp_path / "model")
    with pytest.raises(ValueError, match="newer torchperc"):
        tp.load(tmp_path / "model")
