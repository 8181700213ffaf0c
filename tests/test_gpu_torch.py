"""The torch pieces off the CPU: placement, syncs, half precision, autocast and torch.compile."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import torchperc as tp
from experiments.benchmark import gpu as benchmark
from tests.problems import AND, LEARNERS, bits, classes, learner, train, weights
from torchperc.comparison.together import job_of
from torchperc.training.backends.torch_step import torch_step
from torchperc.training.data import Batch
from torchperc.training.keeping import Average

HALVES = [torch.float16, torch.bfloat16]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


class Operations(TorchDispatchMode):
    """Lists the operations that are not views, each with the sizes of its tensors."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if not func.is_view:
            self.calls.append((func, [arg.numel() for arg in args if torch.is_tensor(arg)]))
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("name", LEARNERS)
def test_a_step_reads_no_value_and_stays_on_its_device(name, wrapped, outputs):
    """Any read of a meta tensor raises, and so does mixing one with a CPU tensor."""
    model, optimizer = learner(name, 5, out_features=outputs, device="meta")
    model = nn.Sequential(nn.ReLU(), model) if wrapped else model
    job = job_of(model=model, loader=[], optimizer=optimizer, epochs=1)
    batch = Batch(*(torch.empty(shape, device="meta") for shape in [(4, 5), 4, 4]))
    average = Average(job.parameters)
    mistakes = torch_step(job, batch, average, 7)
    state = [tensor for held in optimizer.state.values() for tensor in held.values()]
    assert all(tensor.is_meta for tensor in [mistakes, *average.lag, *state])


@pytest.mark.parametrize("target_shape", [(4,), (4, 3)])
def test_the_loss_and_predictions_stay_on_a_fake_cuda_device(target_shape):
    with FakeTensorMode(), torch.no_grad():
        scores, t = torch.empty(4, 3, device="cuda"), torch.empty(target_shape, device="cuda")
        assert tp.perceptron_loss(scores, t, margin=1).is_cuda
        with torch.device("cuda"):
            model = tp.Perceptron(3, 2)
        assert model.predict(scores).is_cuda


@pytest.mark.parametrize("name", ["sgd", "rosenblatt", "winnow2"])
def test_and_250_times_has_no_sync_for_each_example(device, name, monkeypatch):
    # The CPU stands in for a GPU once it declines to read values for free.
    for module in ("checks", "loss", "model", "targets", "optim.rule", "optim.step"):
        monkeypatch.setattr(f"torchperc.{module}.can_inspect", lambda values: False)
    monkeypatch.setattr("torchperc.training.recorder._PROGRESS_SECONDS", 1e9)
    aten, syncs = torch.ops.aten, []
    reads = (aten._local_scalar_dense, aten.equal, aten.nonzero, aten.allclose, aten.is_nonzero)
    for copies in (6, 250 if name == "rosenblatt" else 12):
        x, t = AND[0].repeat(copies, 1).to(device), AND[1].repeat(copies).to(device)
        with Operations() as seen:
            model, history = train(name, x, t, backend="loop", epochs=1)
        syncs.append(sum(func.overloadpacket in reads for func, _ in seen.calls))
    assert syncs[0] == syncs[1] > 0
    assert history.converged
    assert name == "winnow2" or (weights(model), history.mistakes) == ([2, 1, -3], 11)


def test_devices_that_differ_are_named():
    (x, t), (model, rule) = AND, learner("rosenblatt", 2)
    away, away_rule = learner("rosenblatt", 2, device="meta")
    for call in [
        lambda: away(x),
        lambda: away.predict(x),
        lambda: away_rule.step(x=x, t=t),
        lambda: rule.step(x=x, t=t.to("meta")),
        lambda: tp.perceptron_loss(model(x), t.to("meta")),
        lambda: tp.perceptron_loss(model(x), t, weight=t.to("meta")),
        lambda: tp.fit(away, tp.loader(x, t), away_rule, epochs=1),
    ]:
        with pytest.raises(ValueError, match=r"is on device (meta|cpu), but .* is on (meta|cpu)"):
            call()


def test_a_missing_device_is_named():
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        tp.Perceptron(2, device="cuda:99")
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        tp.compare(*AND, device="cuda:99")


@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_adds_up_in_float32(device, dtype):
    # Neither type holds 4,097, so only a wider sum leaves 1 after cancelling 4,096.
    x, t = torch.ones(4097, 1, device=device, dtype=dtype), torch.zeros(4097, device=device)
    model = tp.Perceptron(1, weight=4096, bias=False, device=device, dtype=dtype)
    loss = tp.perceptron_loss(model(x), t)
    assert (loss.dtype, loss.item()) == (torch.float32, 4096 * 4097)
    tp.optim.Rosenblatt(model.parameters()).step(x=x, t=t)
    assert weights(model) == [-1]

    model, sgd = learner("sgd", 1, device=device)
    tp.fit(model, tp.loader(x, t, "N"), sgd, epochs=1, backend="loop")
    assert weights(model) == [-4097, -4097]


def test_a_sum_that_half_precision_cannot_hold_is_an_overflow():
    model, rule = learner("rosenblatt", 1, dtype=torch.float16)
    with pytest.raises(ValueError, match=r"overflowed torch\.float16"):
        rule.step(x=torch.full((2, 1), 60_000), t=[0, 0])
    assert weights(model) == [0, 0]


@pytest.mark.parametrize("dtype", HALVES)
def test_autocast(device, dtype):
    x, t = (part.to(device) for part in AND)
    model, rule = learner("rosenblatt", 1, device=device)
    with torch.autocast(device, dtype):
        for name in ("sgd", "rosenblatt"):
            fitted, history = train(name, x, t)
            assert (weights(fitted), history.mistakes, history.backend) == ([2, 1, -3], 11, "loop")
        assert fitted(x).dtype == dtype
        assert tp.perceptron_loss(fitted(x), t).dtype == torch.float32
        rule.step(x=x.new_ones(4097, 1), t=t.new_zeros(4097))
    assert weights(model) == [-4097, -4097]


def test_a_rule_takes_scores_that_are_at_hand():
    model, rule = learner("rosenblatt", 2)
    rule.step(x=AND[0], t=AND[1], scores=-torch.ones(4, 1))
    assert weights(model) == [1, 1, 1]
    with pytest.raises(ValueError, match=r"scores must have shape \(4, 1\)"):
        rule.step(x=AND[0], t=AND[1], scores=torch.ones(4, 2))


@pytest.mark.parametrize(("outputs", "margin"), [(1, None), (3, 1)])
def test_the_model_and_loss_compile_as_one_graph(device, outputs, margin):
    x, t = (part.to(device) for part in (bits if outputs == 1 else classes)(20, 5))
    model = tp.Perceptron(5, outputs, weight=1, threshold=3, device=device)
    criterion = tp.PerceptronLoss(margin=margin)

    def loss(x, t):
        return criterion(model(x), t, x[:, 0])

    backend = "inductor" if device == "cuda" else "aot_eager"  # which needs no C++ compiler
    found, expected = torch.compile(loss, fullgraph=True, backend=backend)(x, t), loss(x, t)
    assert found == expected
    assert torch.equal(*(torch.autograd.grad(one, model.weight)[0] for one in (found, expected)))


def test_triton_is_not_imported_for_the_cpu():
    script = "import sys, torchperc as tp; tp.fit, tp.compare; assert 'triton' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_benchmark_says_that_it_needs_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="needs a CUDA device"):
        benchmark.main()


def test_the_benchmark_cases_run(device):
    assert benchmark.many_runs(device, 50, epochs=2, seeds=2) > 0
    assert benchmark.one_run(device, 50, epochs=2) > 0
    assert benchmark.gd_bandwidth(device, 2000, epochs=2) > 0
