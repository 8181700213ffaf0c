import numpy as np
import pytest

import torchperc as tp
from experiments import (
    demo,
    families,
    misclassified_batches,
    noisy_steps,
    optimizers,
    orders,
    why_this_loss,
)
from tests.problems import scalars


@pytest.fixture
def few_images(monkeypatch):
    monkeypatch.setattr("torchperc.reporting.pictures.MAX_MOMENTS", 2)


def test_the_demo_trains_every_way_and_ends_with_the_comparison(tmp_path, capsys):
    demo.main(tmp_path, epochs=3)
    output = capsys.readouterr().out
    assert all(name in output for name, *_ in demo.WAYS)
    runs = [log.parent for log in tmp_path.glob("*/*tfevents*")]
    errors = [scalars(run)["validation/error_rate"][-1][1] for run in runs]
    assert len(errors) == len(demo.WAYS)
    assert max(errors) < 0.2
    assert "sorted: worse" in output
    assert (tmp_path / "comparison.png").exists()


@pytest.mark.usefixtures("few_images")
@pytest.mark.parametrize(
    ("script", "options", "finding"),
    [
        (optimizers, {"seeds": 1, "epochs": 1}, "GD        Adam"),
        (orders, {"seeds": 12}, "sorted: slower"),
        (why_this_loss, {"resolution": 6}, "criterion: GD ends 0% wrong"),
        (noisy_steps, {"epochs": 1}, "GD rises on"),
        (misclassified_batches, {"seeds": 1}, "k misclassified"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_script_gives_a_figure_and_runs(script, options, finding, tmp_path, capsys):
    figure = script.main(tmp_path, **options)
    assert sum(bool(ax.lines) for ax in figure.axes) >= 2
    assert finding in capsys.readouterr().out
    assert any(tmp_path.rglob("*tfevents*"))


def test_sgd_steps_average_to_the_gd_step():
    steps, (whole,) = (noisy_steps.steps_from_one_point(size) for size in (1, 1000))
    assert (abs(steps.mean(0) - whole) < 4 * steps.std(0) / len(steps) ** 0.5).all()


def test_sorting_ruins_overlap():
    error = orders.medians(families.overlap, "train_error", epochs=20)
    assert error.pop("sorted") == pytest.approx(0.50, abs=0.02)
    assert list(error.values()) == pytest.approx([0.19] * 4, abs=0.03)


def test_sorting_slows_gap():
    examples = orders.medians(families.gap, "examples_to_converge", epochs=5000)
    assert np.inf > examples.pop("sorted") > 20 * max(examples.values())
    assert list(examples.values()) == pytest.approx([7000] * 4, abs=2000)


def test_order_beats_iid_on_basis():
    result = tp.compare(*families.basis(), seeds=50, bias=False)
    iid, *others = (row["examples_to_converge"] for row in result.table)
    assert others == [100] * 4
    assert 400 <= iid <= 600
    assert "ordered: faster" in result.verdict
