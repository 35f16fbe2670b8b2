import numpy as np
import pytest
import torch
from torch import nn

import evalfleet as ef
from tests.support.populations import constant, population
from tests.torch_engine import modules, oracle
from tests.torch_engine.oracle import DRIFT, MODULE_CASES, SEEDS


@pytest.mark.filterwarnings("error::RuntimeWarning", "error:There is a performance drop")
@pytest.mark.parametrize(("name", "arguments"), MODULE_CASES)
def test_a_module_scores_as_in_a_plain_loop(inline_fleet, name, arguments):
    oracle.check_module(inline_fleet, name, arguments)


def test_a_module_that_vmap_cannot_follow_runs_a_row_at_a_time(inline_fleet):
    policy = ef.TorchModule("branches")
    weights = population(inline_fleet, DRIFT, policy, 3) / 3
    with pytest.warns(RuntimeWarning, match="a row at a time"):
        result = inline_fleet.evaluate(DRIFT, policy, weights, seeds=SEEDS)
    oracle.assert_scores_as(result, modules.Branches(3, 2), weights, DRIFT)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        (ef.TorchModule("gatde"), "no torch module is registered as 'gatde'. Did you mean 'gated'"),
        (ef.TorchModule("gated", {"width": 3}), "unexpected keyword argument 'width'"),
        (ef.TorchModule("too-wide"), r"expected outputs of shape \(1, 2\), got \(1, 3\)"),
        (ef.TorchModule("no-module"), "expected a factory that gives a torch.nn.Module"),
        (ef.TorchModule("stateful"), "two answers to one input"),
        (ef.TorchModule("noisy"), "two answers to one input"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_module_that_breaks_the_contract_is_refused(inline_fleet, policy, complaint):
    with pytest.raises(ef.InvalidJobError, match=complaint):
        inline_fleet.num_params(DRIFT, policy)


def test_a_row_of_the_wrong_length_is_refused(inline_fleet):
    with pytest.raises(ef.InvalidJobError, match=r"expected shape \(1, 44\)"):
        inline_fleet.evaluate(DRIFT, ef.TorchModule("gated"), np.zeros(43))


@pytest.mark.parametrize(("what", "cause"), [("raise", "unlucky"), ("exhaust", "no memory")])
def test_a_candidate_that_makes_the_module_raise_fails_alone(inline_fleet, what, cause):
    policy = ef.TorchModule("hazard", {"what": what})
    biases = [*range(10), 13, *range(10)]
    result = inline_fleet.evaluate(
        "test/ActionEcho-v0", policy, constant(*biases), failure_fitness=-1
    )
    assert result.fitness.tolist() == [-1 if bias == 13 else bias for bias in biases]
    assert [cause in failure.cause for failure in result.failures] == [True]


def test_a_nan_output_fails_only_its_own_episode(inline_fleet):
    weights = np.abs(population(inline_fleet, DRIFT, policy := ef.TorchModule("normed"), 12))
    healthy = inline_fleet.evaluate(DRIFT, policy, weights)
    weights[9] *= -1  # Negative variances.
    result = inline_fleet.evaluate(DRIFT, policy, weights, failure_fitness=0)
    assert np.flatnonzero(~result.ok).tolist() == [9]
    np.testing.assert_array_equal(result.fitness[result.ok], healthy.fitness[result.ok])


def test_a_name_cannot_be_given_to_a_second_factory():
    ef.register_module("gated")(modules.gated)
    with pytest.raises(ef.ConfigurationError, match="'gated' is already registered"):
        ef.register_module("gated")(modules.tied)


@pytest.mark.parametrize("factory", [modules.gated, modules.tied])
def test_a_row_is_parameters_to_vector(factory):
    module = factory((3,), 2)
    vector = nn.utils.parameters_to_vector(module.parameters()).detach().numpy()
    np.testing.assert_array_equal(ef.to_row(module), vector, strict=True)
    np.testing.assert_array_equal(ef.to_row(module.state_dict()), vector)


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_row_carries_a_batch_norms_statistics(as_dict):
    trained, blank = modules.normed((3,), 2), modules.normed((3,), 2)
    trained(5 + torch.randn(16, 3))
    target = blank.state_dict() if as_dict else blank
    assert ef.load_row(target, ef.to_row(trained)) is target
    x = torch.randn(4, 3)
    assert torch.equal(blank.eval()(x), trained.eval()(x))


def test_conversions_refuse_what_does_not_fit():
    with pytest.raises(ef.InvalidJobError, match=r"row: expected shape \(8,\), got \(7,\)"):
        ef.load_row(nn.Linear(3, 2), np.zeros(7))
    with pytest.raises(ef.InvalidJobError, match=r"module: expected a torch\.nn\.Module"):
        ef.to_row([1.0, 2.0])
