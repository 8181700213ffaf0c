import errno
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

import torchperc as tp
from tests.problems import AND, XOR, gaussian, scalars, train, weights
from torchperc.reporting.boundary import plot_boundary
from torchperc.reporting.events import EventFile, event
from torchperc.reporting.histograms import histograms
from torchperc.reporting.pictures import MAX_MOMENTS, MAX_ROWS

ROOT = Path(__file__).parent.parent


def hparams(folder):
    content = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams")
    start = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG])
    return {name: getattr(value, value.WhichOneof("kind")) for name, value in start.hparams.items()}


def test_the_log_holds_the_curves_against_examples(backend, tmp_path):
    _, history = train("sgd", *AND, validation=XOR, log_dir=tmp_path, backend=backend)
    log = scalars(tmp_path)
    assert set(log) == {
        *("train/criterion", "train/error_rate", "train/mistakes", "train/distance"),
        *("weights/norm", "validation/error_rate"),
    }
    for tag, points in log.items():
        assert [step for step, _ in points] == [4, 8, 12, 16, 20, 24]
        assert [value for _, value in points] == pytest.approx(history.curves[tag].tolist())


def test_hparams_share_the_run_and_their_keys(tmp_path):
    train("sgd", *AND, log_dir=tmp_path / "a")
    train("winnow2", *AND, batch_size=2, order="iid", log_dir=tmp_path / "b")
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_dir()) == ["a", "b"]
    first, second = hparams(tmp_path / "a"), hparams(tmp_path / "b")
    assert {k: type(v) for k, v in first.items()} == {k: type(v) for k, v in second.items()}
    assert (second["optimizer"], second["order"], second["batch_size"]) == ("Winnow", "iid", 2)


def test_a_second_run_gets_its_own_folder(tmp_path):
    runs = [train("sgd", *XOR, epochs=n, log_dir=tmp_path)[1].log_dir for n in (2, 3, 4)]
    assert runs == [tmp_path, tmp_path / "run-2", tmp_path / "run-3"]
    assert [len(scalars(run)["train/mistakes"]) for run in runs] == [2, 3, 4]


def test_logging_changes_no_result(backend, tmp_path):
    options = {"order": "iid", "epochs": 3, "backend": backend}
    logged, _ = train("sgd", *gaussian(30, 3), log_dir=tmp_path, **options)
    assert weights(logged) == weights(train("sgd", *gaussian(30, 3), **options)[0])


def pictures(folder):
    return EventAccumulator(str(folder), size_guidance={"histograms": 0, "images": 0}).Reload()


def test_pictures_follow_the_weights_to_the_end(backend, tmp_path):
    train("sgd", *AND, epochs=10**9, log_dir=tmp_path, backend=backend)
    log = pictures(tmp_path)
    frames = log.Images("train/boundary")
    assert (frames[0].step, frames[-1].step) == (4, 24)
    assert frames[0].encoded_image_string != frames[-1].encoded_image_string
    values, margins = (
        log.Histograms(tag)[-1].histogram_value
        for tag in ("weights/values", "train/signed_margins")
    )
    assert (values.num, values.min, values.max) == (2, 1, 2)  # w = (2, 1), θ = 3
    assert (margins.num, margins.min) == (4, 0)
    assert margins.sum == pytest.approx((3 + 2 + 1 + 0) / 5**0.5)


def test_pictures_are_thinned_and_sampled(tmp_path):
    _, history = train("sgd", *gaussian(1500, 3), order="iid", epochs=3000, log_dir=tmp_path)
    log = pictures(tmp_path)
    margins = log.Histograms("train/signed_margins")
    assert MAX_MOMENTS / 2 < len(margins) <= MAX_MOMENTS
    assert margins[-1].step == history.examples
    assert margins[-1].histogram_value.num == MAX_ROWS
    assert log.Tags()["images"] == []


def test_zero_weights_have_no_margins(tmp_path):
    train("sgd", torch.ones(3, 2), torch.ones(3), log_dir=tmp_path)
    assert pictures(tmp_path).Tags()["histograms"] == ["weights/values"]


@pytest.mark.parametrize("t", [torch.arange(3), torch.eye(3)], ids=["classes", "multilabel"])
def test_margins_of_several_outputs_are_not_negative_once_converged(t, tmp_path):
    model = tp.Perceptron(2, 3)
    loader, rule = tp.loader([[1, 0], [0, 1], [-1, -1]], t), tp.optim.Rosenblatt(model.parameters())
    assert tp.fit(model, loader, rule, epochs=50, log_dir=tmp_path).converged
    margins = pictures(tmp_path).Histograms("train/signed_margins")[-1].histogram_value
    assert margins.num == t.numel()
    assert margins.min >= 0


def test_the_boundary_rings_the_mistakes():
    x, t = (part.double().numpy() for part in XOR)
    ax = plot_boundary(Figure().subplots(), x, t, np.array([[1, 1, -0.5]]))
    assert ax.lines[0].get_xydata().tolist() == [[1, 1]]


def test_a_run_without_images_leaves_matplotlib_alone(tmp_path):
    script = (
        "import sys; from tests.problems import gaussian, train;"
        "train('sgd', *gaussian(9, 3), epochs=2, log_dir=sys.argv[1]);"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=ROOT)


def test_records_have_the_bytes_that_tensorboard_writes(tmp_path):
    events = [event(step, graph_def=np.random.default_rng(0).bytes(step)) for step in (0, 7, 999)]
    writer = RecordWriter(expected := io.BytesIO())
    for one in events:
        writer.write(one.SerializeToString())
    (file := EventFile(tmp_path)).write(events)
    assert file.path.read_bytes().endswith(expected.getvalue())


def test_histograms_are_those_that_torch_makes():
    random = np.random.default_rng(0)
    values = np.stack([random.normal(size=99), random.integers(31, size=99), np.full(99, -3)])
    edges = [np.linspace(row.min(), row.max(), 31) for row in values[:2]] + [
        np.linspace(-5, -1, 31)
    ]
    for found, row, bins in zip(histograms("tag", values), values, edges, strict=True):
        assert found == summary.histogram("tag", np.sort(row), bins)


class DiskFills(tp.Observer):
    """Turns the log into a device that is always full, and perhaps then ends the run."""

    def __init__(self, folder, error=None):
        self.folder, self.error = folder, error

    def started(self, job):
        (path,) = self.folder.glob("*tfevents*")
        path.unlink()
        path.symlink_to("/dev/full")

    def recorded(self, points, weights):
        if self.error and points["epoch"][0] > 1:
            raise self.error


needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@needs_full_device
def test_a_full_disk_gives_one_error_and_spares_the_weights(backend, tmp_path, capfd):
    options = {"epochs": 5, "keep": "average", "backend": backend}
    expected, _ = train("rosenblatt", *XOR, **options)
    model, loader = tp.Perceptron(2), tp.loader(*XOR, order="ordered")
    options |= {"log_dir": tmp_path, "observers": [DiskFills(tmp_path)]}
    with pytest.raises(OSError, match=r"cannot write .*tfevents.*: No space") as raised:
        tp.fit(model, loader, tp.optim.Rosenblatt(model.parameters()), **options)
    assert raised.value.errno == errno.ENOSPC
    assert weights(model) == weights(expected) != [0, 0, 0]
    assert "Traceback" not in capfd.readouterr().err


@needs_full_device
def test_a_full_disk_does_not_hide_what_ended_the_run(tmp_path):
    observer = DiskFills(tmp_path, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt, match="log ended early"):
        train("sgd", *XOR, log_dir=tmp_path, observers=[observer], backend="loop")


@needs_full_device
def test_a_full_disk_is_reported_from_inside_an_except_block(tmp_path):
    try:
        raise KeyError
    except KeyError:
        with pytest.raises(OSError, match="No space"):
            train("sgd", *XOR, epochs=2, log_dir=tmp_path, observers=[DiskFills(tmp_path)])
