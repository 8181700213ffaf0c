from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

import torchperc as tp
from tests.problems import AND, LEARNERS, bits, classes, learner, train, weights

X, T = bits(61, 9)


class Chunks(IterableDataset):
    """Rows in chunks of uneven sizes, one of them empty."""

    def __init__(self, x=X, t=T, cuts=(0, 2, 3, 3, 20, 45), form=lambda x: x):
        self.x, self.t, self.cuts, self.form = x, t, cuts, form
        self.passes, self.epochs = 0, []

    def set_epoch(self, epoch):
        self.epochs.append(epoch)

    def __iter__(self):
        self.passes += 1
        for start, stop in zip(self.cuts, [*self.cuts[1:], None], strict=True):
            yield self.form(self.x[start:stop]), self.t[start:stop]


def stream_fit(name, loader, features=9, outputs=1, epochs=3, **options):
    model, optimizer = learner(name, features, out_features=outputs)
    return model, tp.fit(model, loader, optimizer, epochs=epochs, **options)


def assert_as_in_memory(name, loader, x=X, t=T, *, batch_size, ran, outputs=1, **options):
    model, history = stream_fit(name, loader, x.shape[1], outputs, **options)
    expected, record = train(
        name, x, t, batch_size=batch_size, epochs=3, outputs=outputs, **options
    )
    assert weights(model) == weights(expected)
    assert history == replace(record, backend=ran, status=history.status)
    assert history.converged == record.converged
    for tag, values in record.curves.items():
        np.testing.assert_allclose(history.curves[tag], values, rtol=1e-5, err_msg=tag)


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("name", LEARNERS)
def test_stored_order_gives_the_weights_of_memory(name, batch_size, backend):
    loader = tp.loader(Chunks(), batch_size=batch_size, order="ordered")
    options = {"keep": "average", "backend": backend}
    assert_as_in_memory(name, loader, batch_size=batch_size, ran=backend, **options)


@pytest.mark.parametrize("name", LEARNERS)
def test_gradient_descent_sums_over_the_chunks(name, backend):
    loader = tp.loader(Chunks(), batch_size="N")
    assert_as_in_memory(name, loader, batch_size="N", ran=backend, keep="average", backend=backend)


@pytest.mark.parametrize("form", [torch.Tensor.numpy, torch.Tensor.byte, csr_array])
def test_a_bare_stream_of_any_form_is_learned_row_by_row(form, backend):
    stream = Chunks(form=form)
    assert_as_in_memory("rosenblatt", stream, batch_size=1, ran=backend, backend=backend)


def test_each_item_of_a_data_loader_is_one_batch(backend):
    loader = DataLoader(Chunks(cuts=range(0, 61, 8)), batch_size=None)
    assert_as_in_memory("sgd", loader, batch_size=8, ran=backend, backend=backend)


@pytest.mark.parametrize(
    ("options", "ran"),
    [
        ({"l1": 2**-6}, "fused"),
        ({"class_weight": {0: 2}, "keep": "pocket"}, "fused"),
        ({"validation": classes(20, 200, seed=1), "keep": "average"}, "fused"),
        ({"mistakes_per_step": 3}, "loop"),
    ],
)
def test_options_carry_across_chunks(options, ran):
    x, t = classes(61, 200)
    assert_as_in_memory("sgd", Chunks(x, t), x, t, batch_size=1, ran=ran, outputs=3, **options)


def test_validation_may_be_a_stream():
    _, history = stream_fit("rosenblatt", Chunks(), validation=Chunks())
    assert history.backend == "fused"
    assert (history.curves["validation/error_rate"] == history.curves["train/error_rate"]).all()


def test_a_deep_model_learns_from_a_stream_as_from_memory():
    def trained(loader):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(9, 4), nn.ReLU(), nn.Linear(4, 1))
        tp.fit(model, loader, torch.optim.Adam(model.parameters()), epochs=2)
        return weights(model)

    stream = tp.loader(Chunks(), batch_size=8, order="ordered")
    assert trained(stream) == trained(tp.loader(X, T, 8, "ordered"))


@pytest.mark.parametrize("order", ["shuffle", "once"])
def test_rows_are_shuffled_within_their_chunks(order):
    stream = Chunks(torch.arange(40)[:, None], torch.zeros(40), cuts=(0, 20))
    loader = tp.loader(stream, batch_size=7, order=order)
    first, second = (torch.cat([x for x, _ in loader]).flatten().tolist() for _ in range(2))
    assert sorted(first[:20]) + sorted(first[20:]) == list(range(40)) != first
    assert [row + 20 for row in first[:20]] != first[20:]
    assert (first == second) == (order == "once")
    assert stream.epochs == [0, order == "shuffle"]


@pytest.mark.parametrize("order", ["shuffle", "iid"])
def test_the_backends_share_a_streams_order(order):
    slow, fast = (
        stream_fit("sgd", tp.loader(Chunks(), batch_size=4, order=order, seed=5), backend=backend)
        for backend in ("loop", "fused")
    )
    assert weights(slow[0]) == weights(fast[0])


@pytest.mark.parametrize(("curves", "passes"), [(False, 3), (True, 6)])
def test_only_curves_cost_further_passes(curves, passes, backend):
    stream_fit("rosenblatt", stream := Chunks(), curves=curves, backend=backend)
    assert stream.passes == passes


@pytest.mark.parametrize("form", [torch.clone, csr_array])
def test_a_stream_that_reorders_its_rows_converges(form, backend):
    class Rotating(Chunks):
        def set_epoch(self, epoch):
            self.x, self.t = (part.roll(epoch, 0) for part in AND)

    stream = Rotating(cuts=(0, 3), form=form)
    model, history = stream_fit("rosenblatt", stream, 2, epochs=50, backend=backend)
    assert history.converged
    assert history.epochs < 50
    assert torch.equal(model.predict(AND[0]), AND[1])


def test_rounding_does_not_block_convergence():
    """A step of 0.1 on bits leaves ties that the kernel and torch round to different sides."""
    for seed in range(20):
        x, t = bits(100, 20, seed, noise=0)
        model = tp.Perceptron(20)
        rule = tp.optim.LNu(model.parameters(), 0.1)
        assert tp.fit(model, Chunks(x, t, (0, 50)), rule, epochs=2000, curves=False).converged


def test_fresh_rows_never_count_as_converged(backend):
    class Fresh(IterableDataset):
        random = np.random.default_rng(0)

        def __iter__(self):
            x = self.random.uniform(1, 2, (4, 1)) * [[1], [-1], [1], [-1]]
            yield x, x[:, 0] > 0

    _, history = stream_fit("rosenblatt", Fresh(), 1, epochs=9, backend=backend)
    assert history.curves["epoch_mistakes"][-1] == 0
    assert (history.status, history.epochs) == ("budget", 9)


def test_a_one_shot_stream_has_one_epoch(backend):
    class Once(IterableDataset):
        def __init__(self):
            self.chunks = iter([(torch.ones(3, 9), torch.ones(3))])

        def __iter__(self):
            return self.chunks

    assert stream_fit("rosenblatt", Once(), epochs=1, backend=backend)[1].status == "budget"
    with pytest.raises(ValueError, match="no rows in epoch 2"):
        stream_fit("rosenblatt", Once(), epochs=2, backend=backend)


@pytest.mark.parametrize("batch_size", [4, "N"])
def test_a_run_resumes_from_the_middle_of_a_stream(batch_size, backend, tmp_path, monkeypatch):
    from torchperc.training.checkpoint import Checkpoint

    def run(**options):
        loader = tp.loader(Chunks(), batch_size=batch_size, seed=3)
        return stream_fit("balanced", loader, keep="average", backend=backend, **options)

    def save_then_stop(checkpoint, state, began, save=Checkpoint.save):
        save(checkpoint, state, began)
        if state["progress"]["epochs"] == 1 and state["progress"]["position"] > 9:
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "due", lambda checkpoint: True)
        patch.setattr(Checkpoint, "save", save_then_stop)
        with pytest.raises(SystemExit):
            run(checkpoint=tmp_path / "run.pt")
    (resumed, history), (whole, expected) = run(checkpoint=tmp_path / "run.pt"), run()
    assert (weights(resumed), history) == (weights(whole), expected)


class Items(IterableDataset):
    def __init__(self, *items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "no rows"),
        ([X], r"chunks \(x, t\)"),
        ([(X, T), (X * torch.nan, T)], "chunk 1 .* NaN"),
        ([(X, T[1:])], "61 rows"),
        ([(X, T), (X[:, 1:], T)], "another shape"),
        ([(X[:, 1:], T)], "takes 9 features"),
        ([(X, T + 1)], "labels are"),
    ],
)
def test_bad_chunks_are_named(items, message, backend):
    with pytest.raises(ValueError, match=message):
        stream_fit("rosenblatt", Items(*items), backend=backend)


def test_what_a_stream_cannot_do_is_refused():
    with pytest.raises(ValueError, match="sorted"):
        tp.loader(Chunks(), order="sorted")
    with pytest.raises(ValueError, match="leave out t"):
        tp.loader(Chunks(), T)
    with pytest.raises(ValueError, match="needs the labels t"):
        tp.loader(X)
    with pytest.raises(ValueError, match="mistakes_per_step"):
        stream_fit("sgd", Chunks(), mistakes_per_step=2, backend="fused")
    with pytest.raises(ValueError, match="labels in memory"):
        stream_fit("sgd", Chunks(), class_weight="balanced")
