import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from tests.problems import AND, XOR, gaussian, scalars, train, weights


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
