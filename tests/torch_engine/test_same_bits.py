"""On a CPU the torch engine's numbers do not depend on how the work was split."""

import numpy as np
import pytest
import torch

import evalfleet as ef
from evalfleet.actors.torch import models
from evalfleet.actors.torch.model import Model
from tests.support.populations import assert_same_bits, population
from tests.torch_engine.modules import MODULES
from tests.torch_engine.oracle import BUILT_IN, DRIFT, SCREEN, name_of

# Between them they run in blocks of 128 rows, of 32, of a few, and of one.
POLICIES = [
    *BUILT_IN[1:],
    ef.MLP((301, 203)),
    ef.LSTM(401),
    ef.TorchModule("gated"),
    ef.TorchModule("gated", {"hidden": 3001}),
    ef.TorchModule("gated", {"hidden": 6001}),
    ef.TorchModule("sequence", {"kind": "LSTM"}),
]


@pytest.fixture(scope="module")
def two_workers():
    with ef.local(workers=2, env_modules=[MODULES]) as fleet:
        yield fleet


def check(fleet, other_fleet, env, policy, candidates, **options):
    weights = population(fleet, env, policy, candidates, env_kwargs=options.get("env_kwargs"))
    weights /= weights.shape[1] ** 0.25
    options = {"episodes": 3, "max_steps": 4, "engine": "torch"} | options
    whole = fleet.evaluate(env, policy, weights, **options)
    assert len(np.unique(whole.fitness)) > candidates / 2
    assert_same_bits(whole, other_fleet.evaluate(env, policy, weights, **options))
    for most in (1, 7):
        assert_same_bits(whole, fleet.evaluate(env, policy, weights, max_batch=most, **options))
    backwards = fleet.evaluate(env, policy, weights[::-1], **options)
    np.testing.assert_array_equal(backwards.returns[::-1], whole.returns)
    alone = fleet.evaluate(env, policy, weights[3], **options)
    np.testing.assert_array_equal(alone.returns[0], whole.returns[3])


@pytest.mark.parametrize("policy", POLICIES, ids=name_of)
def test_workers_batches_and_neighbours_change_nothing(inline_fleet, two_workers, policy):
    candidates = 25 if inline_fleet.num_params(DRIFT, policy) < 10_000 else 8
    check(inline_fleet, two_workers, DRIFT, policy, candidates)


@pytest.mark.parametrize("engine", ["torch", "gymnasium"])
@pytest.mark.parametrize("shape", [[12, 12], [3, 40, 40]])
def test_nor_do_they_for_a_cnn(inline_fleet, two_workers, shape, engine):
    policy = ef.CNN((5,), (3,), (2,), (9,), activation="tanh")
    check(inline_fleet, two_workers, SCREEN, policy, 6, env_kwargs={"shape": shape}, engine=engine)


def test_a_model_whose_rows_depend_on_their_place_gets_a_row_at_a_time():
    class Placed(Model):
        cells, inputs, memory = 1, 1, 0
        remember = None

        def sample(self):
            return torch.ones(1)

        def forward(self, cells, inputs, memory):
            return inputs + 1e-7 * torch.arange(len(inputs))[:, None], memory

    models._set_block(model := Placed(), 64)
    assert model.block == 1


def test_a_job_in_the_callers_process_leaves_its_torch_as_it_was(inline_fleet):
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    policy = ef.TorchModule("gated", {"hidden": 2})
    inline_fleet.evaluate(DRIFT, policy, population(inline_fleet, DRIFT, policy, 1))
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before
