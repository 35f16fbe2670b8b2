"""A state dict gives its module's row whatever its order, or else an error."""

import io
import itertools
import random
import warnings
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import evalfleet as ef


def deep():
    return nn.Sequential(*(layer for _ in range(7) for layer in (nn.Linear(3, 3), nn.Tanh())))


def named(**options):
    layers = {name: nn.Linear(3, 3, **options) for name in ("trunk", "head")}
    return nn.Sequential(OrderedDict(layers))


TOLD_BY_NAMES = {
    "linear": lambda: nn.Linear(3, 2),
    "deep": deep,
    "no biases": lambda: nn.Sequential(*(nn.Linear(3, 3, bias=False) for _ in range(11))),
    "nested": lambda: nn.Sequential(OrderedDict(net=nn.Sequential(deep(), nn.BatchNorm1d(3)))),
    "lstm": lambda: nn.LSTM(3, 4, num_layers=2, bidirectional=True),
    "attention": lambda: nn.MultiheadAttention(4, 2),
}
REORDERINGS = {
    "safetensors": lambda state: safetensors.torch.load(safetensors.torch.save(state)),
    "sorted": lambda state: OrderedDict(sorted(state.items())),
    "reversed": lambda state: dict(reversed(state.items())),
    "shuffled": lambda state: dict(random.Random(0).sample([*state.items()], len(state))),
}


def test_a_dict_is_never_reordered_in_silence():
    with pytest.warns(UserWarning, match="put in the order .* like=module"):
        assert ef.to_row({"bias": torch.zeros(1), "weight": torch.ones(1)}).tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:the tensors have been put")
@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
@pytest.mark.parametrize("build", TOLD_BY_NAMES.values(), ids=TOLD_BY_NAMES)
def test_names_that_tell_the_order_restore_it(build, reorder):
    module, blank = build(), build()
    row = ef.to_row(module)
    np.testing.assert_array_equal(ef.to_row(reorder(module.state_dict())), row)
    blank.load_state_dict(ef.load_row(reorder(blank.state_dict()), row))
    np.testing.assert_array_equal(ef.to_row(blank), row)


@pytest.mark.parametrize("reorder", ["sorted", "reversed"])
def test_other_names_need_their_module(reorder):
    module = named()
    state = REORDERINGS[reorder](module.state_dict())
    with pytest.raises(ef.InvalidJobError, match=r"comes first.* like=module"):
        ef.to_row(state)
    np.testing.assert_array_equal(ef.to_row(state, like=named()), ef.to_row(module))


def test_no_order_that_safetensors_may_give_passes_in_silence():
    state = REORDERINGS["safetensors"](named().state_dict())
    for names in itertools.permutations(state):
        with (
            warnings.catch_warnings(action="error"),
            pytest.raises((ef.InvalidJobError, UserWarning)),
        ):
            ef.to_row({name: state[name] for name in names})


def test_sorted_names_that_may_be_in_order_get_a_warning():
    with pytest.warns(UserWarning, match="may have lost their order") as caught:
        ef.to_row(dict(sorted(named(bias=False).state_dict().items())))
    assert caught[0].filename == __file__


def test_a_dict_in_its_modules_order_is_taken_as_it_is():
    module, file = named(), io.BytesIO()
    torch.save(module.state_dict(), file)
    with warnings.catch_warnings(action="error"):
        for state in (torch.load(io.BytesIO(file.getvalue())), dict(module.state_dict())):
            np.testing.assert_array_equal(ef.to_row(state), ef.to_row(module))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (nn.Linear(3, 2, bias=False), r"source\['bias'\]: expected shape \(2,\), got None"),
        (nn.Linear(2, 3), r"source\['weight'\]: expected shape \(2, 3\), got \(3, 2\)"),
        (nn.BatchNorm1d(2), "running_mean"),
    ],
)
def test_a_tensor_that_does_not_fit_the_module_is_named(source, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        ef.to_row(source.state_dict(), like=nn.Linear(3, 2))
