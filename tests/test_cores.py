"""Work that is shared among the cores gives what one core gives."""

import pytest
import torch

from tests.problems import LEARNERS, assert_backends_agree, bits, classes, gaussian, train, weights
from torchperc.training.backends.cpu import fused, output_groups, upcoming_order
from torchperc.training.backends.cpu import threads as pool


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def shared(monkeypatch, threads):
    """Make small jobs count as large, and list the ways in which they are shared."""
    monkeypatch.setattr(pool, "PART_VALUES", 2**12)
    monkeypatch.setattr(fused, "_CALL_VALUES", 2**16)
    monkeypatch.setattr(output_groups, "_LEAST_WORK", 1)
    ways = set()

    def noted(call):
        return lambda *args: ways.add(call.__name__) or call(*args)

    for call in (fused.changes, fused.learn_in_groups):
        monkeypatch.setattr(fused, call.__name__, noted(call))
    return ways


def many_labels(rows, features):
    x, t = classes(rows, features, count=13)
    return x, torch.nn.functional.one_hot(t, 13)


def as_layout(x, layout):
    return x.to_sparse_csr() if layout == "sparse" else x


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("batch_size", [900, "N"])
@pytest.mark.parametrize("name", ["sgd", "margin", "winnow1"])
def test_a_shared_batch_equals_the_loop(shared, name, batch_size, layout):
    x, t = bits(2000, 9)
    x = x.double()  # a batch of Winnow promotes a weight hundreds of times
    options = {"batch_size": batch_size, "order": "shuffle", "epochs": 3, "keep": "average"}
    assert_backends_agree(name, as_layout(x, layout), t, **options)
    assert shared == {"changes"}


def test_a_shared_batch_of_classes_equals_the_loop(shared):
    assert_backends_agree("rosenblatt", *classes(2000, 9), outputs=3, batch_size="N", epochs=3)
    assert shared == {"changes"}


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("name", LEARNERS)
def test_shared_outputs_equal_the_loop(shared, name, layout):
    x, t = many_labels(130, 9)
    options = {"outputs": 13, "order": "shuffle", "epochs": 2, "weight": torch.arange(130) % 2}
    assert_backends_agree(name, as_layout(x, layout), t, **options)
    assert shared == {"learn_in_groups"}


@pytest.mark.parametrize(
    "options",
    [{}, {"order": "iid", "keep": "average"}, {"l1": 1e-3, "l2": 1e-3}, {"batch_size": "N"}],
    ids=str,
)
def test_rounding_does_not_depend_on_the_threads(shared, threads, options):
    x, _ = gaussian(900, 14)
    t, outputs = (x[:, 0] > 0.5, 1) if "batch_size" in options else (x[:, :13] > 0.5, 13)
    outcomes = []
    for count in (1, 2, 3):
        threads(count)
        model, history = train("rosenblatt", x, t, outputs=outputs, epochs=4, **options)
        outcomes.append((weights(model), history, history.curves["epoch_mistakes"].tolist()))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert shared


def test_shared_outputs_resume(shared, tmp_path):
    x, t = many_labels(300, 9)
    options = {"outputs": 13, "order": "shuffle", "keep": "average"}
    whole, expected = train("balanced", x, t, epochs=4, **options)
    for epochs in (2, 4):
        model, history = train(
            "balanced", x, t, epochs=epochs, checkpoint=tmp_path / "c", **options
        )
    assert (weights(model), history, shared) == (weights(whole), expected, {"learn_in_groups"})


def test_an_overflow_in_one_group_is_an_error(shared):
    x, t = many_labels(300, 9)
    with pytest.raises(ValueError, match="overflowed"):
        train("rosenblatt", x * 1e30, t, outputs=13, epochs=1)
    assert shared


@pytest.mark.parametrize("order", ["shuffle", "iid"])
def test_an_order_drawn_ahead_is_the_loaders(monkeypatch, threads, order):
    monkeypatch.setattr(upcoming_order, "_LEAST_ROWS", 1)
    monkeypatch.setattr("concurrent.futures.Future.cancel", lambda _: False)  # always use it
    assert_backends_agree("rosenblatt", *bits(60, 9), order=order, epochs=5)
