import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from torch.utils.data import DataLoader

import torchperc as tp
from torchperc.sampling import ORDERS

LABELS = torch.arange(50) % 3


def numbered(**options):
    return tp.loader(torch.arange(50)[:, None], LABELS, **options)


def one_pass(loader):
    return torch.cat([x[:, 0] for x, _ in loader]).tolist()


@pytest.mark.parametrize("order", ORDERS)
def test_the_stream_depends_on_seed_and_epoch_alone(order):
    state = torch.get_rng_state()
    loader = numbered(order=order, seed=3)
    passes = [one_pass(loader) for _ in range(3)]
    batched = numbered(order=order, seed=3, batch_size=7)
    batched.set_epoch(2)
    assert one_pass(batched) == passes[2] == loader.indices(2).tolist()
    assert loader.epoch == batched.epoch == 3
    assert (passes[0] != passes[1]) == (order in ("iid", "shuffle"))
    assert (sorted(passes[0]) == list(range(50))) == (order != "iid")
    other_seed = one_pass(numbered(order=order, seed=3 + 2**32))
    assert (other_seed == passes[0]) == (order in ("ordered", "sorted"))
    assert torch.equal(torch.get_rng_state(), state)


def test_sorted_puts_one_hot_classes_in_the_same_order():
    by_column = tp.loader(torch.arange(50)[:, None], torch.eye(3)[LABELS], order="sorted")
    assert one_pass(by_column) == one_pass(numbered(order="sorted"))


def test_sorted_is_stable_with_the_lowest_label_first():
    assert one_pass(numbered(order="sorted")) == sorted(range(50), key=lambda row: row % 3)


@pytest.mark.parametrize(("order", "outcomes"), [("shuffle", 24), ("iid", 256)])
def test_draws_are_uniform(order, outcomes):
    loaders = (tp.loader(np.zeros((4, 1)), np.zeros(4), 1, order, seed) for seed in range(100))
    seen = Counter(tuple(one.indices(e).tolist()) for one in loaders for e in range(100))
    assert len(seen) == outcomes
    assert chisquare(list(seen.values())).pvalue > 0.001


def test_it_is_a_data_loader():
    loader = numbered(batch_size=16)
    assert isinstance(loader, DataLoader)
    assert (len(loader), loader.batch_size, len(loader.dataset)) == (4, 16, 50)
    assert [len(t) for _, t in loader] == [16, 16, 16, 2]
    assert all(torch.equal(x[:, 0] % 3, t) for x, t in loader)
    assert one_pass(DataLoader(loader.dataset, 8)) == list(range(50))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "u8", "i4", "f2", ">f4", "f8", "longdouble"])
def test_any_numeric_array(dtype):
    x = np.asfortranarray(np.eye(3, dtype=dtype))[::-1]
    ((rows, t),) = tp.loader(x, x[:, 0], "N", "ordered")
    assert (rows.tolist(), t.tolist()) == (x.tolist(), [0, 0, 1])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([[1], [math.nan]], [0, 1]), r"x holds NaN at index \[1, 0\]"),
        (([[1], [2]], [0, math.inf]), "t holds infinity"),
        (([[1], [2]], [0]), "2 rows"),
        (([1, 2], [0, 1]), "reshape"),
        ((np.zeros((0, 2)), []), "rows"),
        (([[1]], ["yes"]), "real numbers"),
        (([[1]], [0], 0), "batch_size"),
        (([[1]], [0], 1, "random"), "order"),
        (([[1]], [0], 1, "iid", None), "seed"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(ValueError, match=message):
        tp.loader(*args)
