"""What each rank runs for `test_distributed.py`. A case compares with `distributed=False`."""

import json
import os
import sys
import traceback
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import torchperc as tp
from tests.problems import LEARNERS, bits, classes, learner, scalars, train, weights
from tests.test_streams import Chunks, Items, stream_fit
from torchperc.training.checkpoint import Checkpoint
from torchperc.training.distributed import torchrun_group

X, T = bits(61, 9)  # neither 2 nor 3 divides 61
SEPARABLE = bits(61, 9, noise=0)
A9A = "a9a.gz", "a9a.t.gz"
CASES = {}


def case(function):
    CASES[function.__name__] = function


def on_every_rank(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def assert_as_one_process(name, x=X, t=T, epochs=3, **options):
    for backend in ("loop", "fused"):
        (shared, history), (alone, expected) = (
            train(name, x, t, epochs=epochs, backend=backend, distributed=how, **options)
            for how in (True, False)
        )
        assert (weights(shared), history) == (weights(alone), expected), (name, options)
        for tag, values in expected.curves.items():
            np.testing.assert_allclose(history.curves[tag], values, rtol=1e-5, err_msg=tag)


def own_part(*tensors):
    """Give rank 0 most of the rows and rank 1 the rest, which leaves a third rank none."""
    return [tensor[[slice(45), slice(45, None), slice(0)][dist.get_rank()]] for tensor in tensors]


@case
def gd_and_minibatches_equal_one_process(folder):
    for name in LEARNERS:
        assert_as_one_process(name, batch_size="N", keep="average")
        assert_as_one_process(name, batch_size=20, order="shuffle", keep="average")
    for order in ("iid", "once", "sorted"):
        assert_as_one_process("sgd", batch_size=25, order=order)
    assert_as_one_process("rosenblatt", batch_size="N", order="iid")


@case
def options_equal_one_process(folder):
    for name in ("sgd", "rosenblatt"):
        assert_as_one_process(name, *classes(61, 9), outputs=3, batch_size=25)
        assert_as_one_process(name, batch_size=25, weight=torch.arange(61) % 3, l1=2**-4)
        mean = tp.PerceptronLoss(reduction="mean")
        assert_as_one_process(name, X[:32], T[:32], batch_size=16, criterion=mean)
    assert_as_one_process("sgd", X.to_sparse_csr(), batch_size="N", keep="pocket")
    assert_as_one_process("winnow1", X.to_sparse_csr(), batch_size=25, class_weight={0: 2})
    assert_as_one_process("sgd", batch_size=25, epochs=9, validation=bits(9, 9, 1), patience=1)
    assert_as_one_process("rosenblatt", *bits(11, 4, noise=0), batch_size=6, epochs=99)


@case
def a_step_is_one_all_reduce(folder):
    def reductions(epochs):
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
            train("winnow2", X, T, batch_size=20, epochs=epochs, curves=False)
        return spy.call_count

    assert reductions(3) - reductions(1) == 2 * 4


@case
def mixing_converges_on_separable_rows(folder):
    x, t = SEPARABLE
    either = (X[:, 0] + X[:, 3] > 0).long()
    for name, labels, order in [
        ("rosenblatt", t, "shuffle"),
        ("sgd", t, "sorted"),
        ("balanced", either, "iid"),
        ("winnow1", either, "ordered"),
        ("winnow2", either, "once"),
    ]:
        model, history = train(name, x, labels, order=order, epochs=2000, curves=False)
        assert (history.status, history.backend) == ("converged", "fused"), name
        assert history.examples == 61 * history.epochs
        assert torch.equal(model.predict(x), labels)
        assert on_every_rank(weights(model)) == [weights(model)] * dist.get_world_size()


@case
def mixing_takes_the_mean_of_the_shards(folder):
    x, t = own_part(X, T)
    shards = [(X[:45], T[:45]), (X[45:], T[45:])]
    last, averages = (
        np.array(
            [weights(train("sgd", *s, epochs=1, keep=keep, distributed=False)[0]) for s in shards]
        )
        for keep in ("last", "average")
    )
    for loader in (DataLoader(TensorDataset(x, t)), Chunks(x, t)):
        model, history = stream_fit("sgd", loader, epochs=1)
        assert (weights(model), history.examples) == (last.mean(0).tolist(), 61)
        model, _ = stream_fit("sgd", loader, epochs=1, keep="average")
        np.testing.assert_allclose(weights(model), [45 / 61, 16 / 61] @ averages, atol=1e-6)


@case
def mixing_is_the_same_on_both_backends_and_in_two_calls(folder):
    x, t = X.double(), T
    whole, _ = train("rosenblatt", x, t, order="shuffle", epochs=2, keep="average")
    for backend in ("loop", "fused"):
        model, rule = learner("rosenblatt", 9, dtype=torch.float64)
        loader = tp.loader(x, t)
        for _ in range(2):
            tp.fit(model, loader, rule, epochs=1, keep="average", backend=backend)
        if backend == "fused" or dist.get_world_size() == 2:  # thirds round, and so split ties
            assert weights(model) == weights(whole)


@case
def uneven_loaders_are_taken_as_shards(folder):
    x, t = own_part(X, T)
    expected, rule = learner("rosenblatt", 9)
    for start in [*range(0, 45, 10)] * 2:
        rows = [*range(45)[start : start + 10], *range(45, 61)[start : start + 10]]
        rule.step(x=X[rows], t=T[rows])
    stream = tp.loader(Chunks(x, t), batch_size=10, order="ordered")
    for loader in (DataLoader(TensorDataset(x, t), 10), stream):
        model, history = stream_fit("rosenblatt", loader, epochs=2)
        assert (weights(model), history.examples) == (weights(expected), 122)
        assert history.curves["train/error_rate"][-1] == (model.predict(X) != T).sum().item() / 61
    model, _ = stream_fit("rosenblatt", tp.loader(Chunks(x, t), batch_size="N"))
    alone, _ = train("rosenblatt", X, T, batch_size="N", epochs=3, distributed=False)
    assert weights(model) == weights(alone)


@case
def a_distributed_sampler_moves_on(folder):
    dataset = TensorDataset(X[:60], T[:60])
    loader = DataLoader(dataset, 10, sampler=DistributedSampler(dataset))
    model, history = stream_fit("sgd", loader)
    assert (loader.sampler.epoch, history.examples) == (2, 180)
    criterion = tp.perceptron_loss(model(X[:60]), T[:60]).item()
    assert history.curves["train/criterion"][-1] == criterion


@case
def a_mapped_file_is_shared_out(folder):
    np.save(path := folder / f"x{dist.get_rank()}.npy", X.byte().numpy())
    for batch_size in (1, 25, "N"):
        with mock.patch("torchperc.rows.BLOCK_VALUES", 90):
            model, _ = stream_fit("sgd", tp.loader(np.load(path, "r"), T, batch_size))
        assert weights(model) == weights(stream_fit("sgd", tp.loader(X, T, batch_size))[0])


@case
def a_users_ddp_model_trains_as_one_process(folder):
    def trained(wrap, seed, batch_size=25, **options):
        torch.manual_seed(seed)
        module = nn.Sequential(nn.Linear(9, 4), nn.Tanh(), nn.Linear(4, 2)).double()
        adam = torch.optim.Adam(module.parameters(), 0.01)
        scheduler = torch.optim.lr_scheduler.StepLR(adam, 1, 0.5)
        options |= {"criterion": nn.CrossEntropyLoss(), "scheduler": scheduler, "epochs": 2}
        tp.fit(wrap(module), tp.loader(X, T, batch_size), adam, **options)
        return weights(module)

    rank, alone = dist.get_rank(), trained(lambda module: module, 0, distributed=False)
    np.testing.assert_allclose(trained(DistributedDataParallel, rank), alone, atol=1e-9)
    np.testing.assert_allclose(trained(lambda module: module, rank), alone, atol=1e-9)
    first, *others = on_every_rank(trained(DistributedDataParallel, rank, batch_size=1))
    assert all(other == first for other in others)

    model, rule = learner("rosenblatt", 9)
    tp.fit(DistributedDataParallel(model), tp.loader(X, T, 25, "ordered"), rule, epochs=3)
    assert weights(model) == weights(train("sgd", X, T, batch_size=25, epochs=3)[0])
    with pytest.raises(ValueError, match=r"model\.module"):
        tp.fit(DistributedDataParallel(model), tp.loader(X, T), rule, epochs=1, distributed=False)


@case
def a_mismatch_is_an_error_on_every_rank(folder):
    odd = dist.get_rank() == 1
    for message, loader, options in [
        ("differ in data", tp.loader(X.flip(0) if odd else X, T), {}),
        ("differ in data", tp.loader(X.flip(1) if odd else X, T), {}),
        ("differ in data", tp.loader(X, 1 - T if odd else T), {}),
        ("differ in .*data", Chunks() if odd else tp.loader(X, T), {}),
        ("differ in seed", tp.loader(X, T, seed=int(odd)), {}),
        ("differ in batch_size", DataLoader(TensorDataset(X, T), 1 + odd), {}),
        ("differ in epochs", tp.loader(X, T), {"epochs": 1 + odd}),
        ("differ in class_weight", tp.loader(X, T), {"class_weight": {0: 1, 1: 1 + odd}}),
        ("differ in stop", tp.loader(X, T), {"stop": "cycling" if odd else "converged"}),
        ("differ in checkpoint", tp.loader(X, T), {"checkpoint": folder / "no" if odd else None}),
        ("takes 9 features", tp.loader(X[:, odd:], T), {}),
        ("NaN", Items((X, T), (X * (torch.nan if odd else 1), T)), {}),
        ("labels are", DataLoader(Items((X, T), (X, T + odd)), batch_size=None), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            stream_fit("sgd", loader, **options)
    stream_fit("sgd", tp.loader(X, T, seed=int(odd)), epochs=1 + odd, distributed=False)


@case
def what_cannot_be_shared_is_refused(folder):
    for message, loader, options in [
        ("mistakes_per_step", tp.loader(X, T, 8), {"mistakes_per_step": 2}),
        ("criterion", tp.loader(X, T, 8), {"backend": "fused", "criterion": nn.MSELoss()}),
        ("reduction", tp.loader(X, T, 8), {"criterion": lambda scores, t: scores.sum()}),
        ("labels in memory", DataLoader(TensorDataset(X, T)), {"class_weight": "balanced"}),
        ("cannot share 1 rows", tp.loader(X[:1], T[:1]), {}),
        ("no rows", Items(), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            stream_fit("sgd", loader, **options)


@case
def only_rank_0_writes_and_all_resume(folder):
    rank = dist.get_rank()

    def run(batch_size, epochs, **options):
        torch.manual_seed(rank)
        loader = DataLoader(TensorDataset(*own_part(X, T)), batch_size, shuffle=rank < 2)
        return stream_fit("balanced", loader, epochs=epochs, keep="average", **options)

    for batch_size in (1, 10):
        own = folder / f"files-{batch_size}-{rank}"
        files = {"checkpoint": own / "run.pt", "log_dir": own / "log"}
        run(batch_size, 2, **files)
        (model, history), (whole, expected) = run(batch_size, 4, **files), run(batch_size, 4)
        assert (weights(model), history.mistakes) == (weights(whole), expected.mistakes)
        assert own.exists() == (history.log_dir is not None) == (rank == 0)
        if rank == 0:
            assert [step for step, _ in scalars(own / "log")["train/mistakes"]] == [
                61,
                122,
                183,
                244,
            ]


def a9a(folder):
    from sklearn.datasets import load_svmlight_file

    paths = [Path(os.environ.get("TORCHPERC_DATA", "data"), name) for name in A9A]
    if not all(path.exists() for path in paths):
        return None
    (x, t), (x_test, t_test) = (load_svmlight_file(str(path), n_features=123) for path in paths)
    accuracies = []
    for distributed in (False, True):
        options = {"epochs": 10, "keep": "average", "curves": False, "distributed": distributed}
        model, _ = stream_fit("rosenblatt", tp.loader(x, t), 123, **options)
        accuracies.append(float(np.mean(model.predict(x_test).numpy() == (t_test > 0))))
    return accuracies


def long_run(**options):
    model, history = train("sgd", X, T, order="shuffle", epochs=6, keep="average", **options)
    return [weights(model), history.mistakes]


def death(folder):
    """The last rank dies in epoch 3. Return what the others are told."""

    class Killer(tp.Observer):
        def recorded(self, points, weights):
            if points["epoch"][-1] == 3 and dist.get_rank() == dist.get_world_size() - 1:
                os._exit(9)

    with mock.patch.object(Checkpoint, "due", return_value=True):
        try:
            long_run(checkpoint=folder / "killed.pt", observers=[Killer()])
        except RuntimeError as error:
            return str(error)


def restart(folder):
    epochs = []
    spy = mock.Mock(wraps=tp.Observer())
    spy.recorded = lambda points, weights: epochs.extend(points["epoch"].tolist())
    resumed = long_run(checkpoint=folder / "killed.pt", observers=[spy])
    return {"resumed": resumed, "whole": long_run(), "epochs": epochs}


def main(folder, *names):
    """Run cases in turn, and write down what each returned or raised."""
    results = {}
    with torchrun_group(timeout=timedelta(seconds=120)) as (rank, _):
        for name in names:
            try:
                results[name] = (CASES.get(name) or globals()[name])(Path(folder))
            except (Exception, pytest.fail.Exception):
                results[name] = traceback.format_exc()
                sys.exit(results[name])  # which frees the ranks that wait for this one
            finally:
                Path(folder, f"{rank}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
