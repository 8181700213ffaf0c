import copy
import io
import math

import pytest
import torch
from torch import nn

import torchperc as tp
from tests.problems import AND, LEARNERS, bits, learner, weights

RULES = [name for name in LEARNERS if name != "sgd"]


def steps(rule, seed):
    for x, t in tp.loader(*bits(40, 6, seed), batch_size=3):
        rule.step(x=x, t=t)


@pytest.mark.parametrize("name", RULES)
def test_saving_and_copying_continue_the_run(name):
    model, rule = learner(name, 6)
    steps(rule, 0)
    file = io.BytesIO()
    torch.save([model.state_dict(), rule.state_dict()], file)
    file.seek(0)
    loaded = learner(name, 6)
    for part, state in zip(loaded, torch.load(file), strict=True):
        part.load_state_dict(state)
    copied = copy.deepcopy((model, rule))
    for _, optimizer in ((model, rule), loaded, copied):
        steps(optimizer, 1)
    assert weights(model) == weights(loaded[0]) == weights(copied[0])


def test_loaded_exponents_are_whole_and_unshared():
    model, winnow = learner("winnow2", 2, dtype=torch.bfloat16)
    for _ in range(301):
        winnow.step(x=[1, 0], t=1)
        winnow.step(x=[1, 1], t=0)
    twin = copy.deepcopy(model)
    loaded = tp.optim.Winnow(twin.parameters())
    loaded.load_state_dict(winnow.state_dict())
    loaded.step(x=[0, 1], t=1)
    assert winnow.state[model.weight]["exponent"][0, 1] == -301
    assert loaded.state[twin.weight]["exponent"][0, 1] == -300


@pytest.mark.parametrize("name", RULES)
def test_hooks_fire_once_and_the_closure_runs(name):
    _, rule = learner(name, 2)
    seen = []
    rule.register_step_pre_hook(lambda optimizer, args, kwargs: seen.append(sorted(kwargs)))
    assert rule.step(closure=torch.is_grad_enabled, x=AND[0], t=AND[1]) is True
    assert seen == [["closure", "t", "x"]]


@pytest.mark.parametrize("name", RULES)
def test_a_step_reads_no_value_off_the_cpu(name):
    model, rule = learner(name, 2, device="meta")  # any read of a meta tensor raises
    rule.step(x=AND[0].to("meta"), t=AND[1].to("meta"))
    assert model.weight._version == 1


def test_nu_is_the_step_of_each_group():
    model = tp.Perceptron(1)
    rule = tp.optim.LNu([{"params": [model.weight]}, {"params": [model.bias], "nu": 2}], 0.5)
    assert [group["lr"] for group in rule.param_groups] == [0.5, 2]
    rule.step(x=[1], t=0)
    assert weights(model) == [-0.5, -2]


def test_winnow_follows_weights_and_alpha_set_from_outside():
    model, winnow = learner("winnow2", 2)
    winnow.step(x=[1, 0], t=1)
    with torch.no_grad():
        model.weight[0, 1] = 0.375
    winnow.step(x=[0, 1], t=1)
    winnow.param_groups[0]["alpha"] = 4
    winnow.step(x=[0, 1], t=1)
    assert weights(model) == [2, 3, -2]


@pytest.mark.parametrize("change", ["alpha", "dtype"])
def test_an_underflowed_weight_survives_a_change(change, backend):
    model, winnow = learner("winnow2", 2)
    tp.fit(model, tp.loader([[1, 0], [1, 1]] * 160, [1, 0] * 160, 1, "ordered"), winnow, epochs=1)
    if change == "alpha":
        winnow.param_groups[0]["alpha"] = 4
    else:
        model.double()
    history = tp.fit(model, tp.loader([[0, 1]] * 300, [1] * 300), winnow, epochs=1, backend=backend)
    assert history.mistakes == 161


def test_balanced_winnow_learns_its_bias():
    model = tp.Perceptron(2)
    tp.optim.Winnow(model.parameters(), variant="balanced").step(x=[2, -1], t=0)
    assert weights(model) == [-3.75, 1.5, -1.5]


@pytest.mark.parametrize("target", [[0, 2, 1, 1], [[0, 1, 1], [1, 0, 0]] * 2])
def test_several_outputs_equal_autograd(target):
    models = tp.Perceptron(2, 3), tp.Perceptron(2, 3)
    optimizers = (
        tp.optim.Rosenblatt(models[0].parameters()),
        LEARNERS["sgd"](models[1].parameters()),
    )
    for model, optimizer in zip(models, optimizers, strict=True):
        tp.fit(model, tp.loader(AND[0], target), optimizer, epochs=5)
    assert weights(models[0]) == weights(models[1]) != [0] * 9


@pytest.mark.parametrize(
    "start", [{}, {"weight": 1}, {"threshold": 3}, {"weight": 1, "bias": False}]
)
def test_winnow_refuses_a_start_that_cannot_learn(start):
    with pytest.raises(ValueError, match=r"Perceptron\(3, weight=1, threshold=3\)"):
        tp.optim.Winnow(tp.Perceptron(3, **start).parameters())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda params: tp.optim.LNu(params, 0), "nu"),
        (lambda params: tp.optim.Rosenblatt(params, lr=-1), "lr"),
        (lambda params: tp.optim.Winnow(params, alpha=1), "alpha"),
        (lambda params: tp.optim.Winnow(params, variant="3"), "variant"),
        (lambda params: tp.optim.Rosenblatt([*params, nn.Parameter(AND[0])]), "one linear layer"),
        (lambda params: tp.optim.Rosenblatt(params).step(), r"step\(x="),
        (lambda params: tp.optim.Rosenblatt(params).step(x=[1, math.nan], t=1), "NaN"),
        (lambda params: tp.optim.Rosenblatt(params).step(x=[1, 2, 3], t=1), "2 features"),
        (lambda params: tp.optim.Rosenblatt(params).step(x=AND[0], t=[1, 0]), "shape"),
        (lambda params: tp.optim.Rosenblatt(params, 1e38).step(x=[9, 9], t=0), "overflow"),
    ],
)
def test_bad_input_moves_no_weight(call, message):
    model = tp.Perceptron(2)
    with pytest.raises(ValueError, match=message):
        call(model.parameters())
    assert weights(model) == [0, 0, 0]


def test_a_new_rule_needs_only_its_moves_and_its_own_settings(tmp_path):
    class Halved(tp.optim.Rule):
        def _moves(self, param, group, x, error, change):
            yield param, param + group["lr"] * change / 2

    def run(variant):
        model = tp.Perceptron(2)
        rule, rows = Halved(model.parameters(), {"variant": variant}), tp.loader(*AND, 1, "ordered")
        return tp.fit(model, rows, rule, epochs=9, checkpoint=tmp_path / "run")

    assert run("soft").mistakes == 11
    with pytest.raises(ValueError, match="other optimizer settings"):
        run("hard")


@pytest.mark.parametrize(("rule", "name"), [(tp.optim.LNu, "nu"), (tp.optim.Winnow, "alpha")])
@pytest.mark.parametrize("value", ["balanced", None])
def test_a_setting_that_is_no_number_is_named(rule, name, value):
    with pytest.raises(ValueError, match=f"{name} must be a finite number above"):
        rule(tp.Perceptron(2).parameters(), value)
