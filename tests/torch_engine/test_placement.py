"""Like a GPU, torch's "meta" device refuses a tensor that was left behind on the CPU."""

import pytest
import torch

import evalfleet as ef
from evalfleet.actors.torch import builtin
from evalfleet.actors.torch.convolutional import Convolutional
from evalfleet.actors.torch.model_spec import Layout
from evalfleet.actors.torch.modules import Batched
from evalfleet.envs.environment import Environment
from evalfleet.spec.environment import Recipe
from tests.torch_engine.modules import FACTORIES, Sequence
from tests.torch_engine.oracle import BUILT_IN, MODULE_CASES, name_of

META = torch.device("meta")


@torch.no_grad()
def assert_stays_on_the_device(model):
    for rows, batch in [(4, 4), (1, 4), (1, 1)]:
        cells = torch.zeros(rows, model.cells, device=META)
        memory = torch.zeros(batch, model.memory, device=META)
        if model.memory:
            memory = memory + model.remember(cells)
        results = model.forward(cells, torch.zeros(batch, model.inputs, device=META), memory)
        assert [(len(result), result.device) for result in results] == [(batch, META)] * 2


@pytest.mark.parametrize("policy", BUILT_IN, ids=name_of)
def test_a_built_in_policy(policy):
    network = policy.network(Environment(Recipe("Pendulum-v1")).interface)
    assert_stays_on_the_device(builtin.build(Layout.of(network), META))


@pytest.mark.parametrize(("name", "arguments"), MODULE_CASES)
def test_a_module(name, arguments):
    assert_stays_on_the_device(Batched(FACTORIES[name]((3,), 2, **arguments), (3,), 2, META))


def test_the_cnn():
    shape = 40, 40, 3
    assert_stays_on_the_device(Batched(Convolutional(ef.CNN(), shape, True, 2), shape, 2, META))


def test_a_module_that_names_no_device():
    module = Sequence((3,), 2, "GRU")
    module.initial_state = lambda: torch.zeros(1, 1, 5)
    assert_stays_on_the_device(Batched(module, (3,), 2, META))
