"""The torch engine, with its forward passes in the process that owns the device."""

import numpy as np
import pytest

import evalfleet as ef
from tests.gpu.device import DEVICE, owners
from tests.support.populations import constant
from tests.torch_engine import oracle
from tests.torch_engine.modules import passes
from tests.torch_engine.oracle import BUILT_IN, DRIFT, IMAGES, MODULE_CASES, WRAPPED, name_of

ECHO = "test/ActionEcho-v0"
BIASES = np.linspace(0, 8, 257)
BATCH = 128  # An environment that is not known to keep to itself is batched only when asked.


@pytest.mark.parametrize("policy", BUILT_IN, ids=name_of)
def test_a_built_in_policy_agrees_with_the_gymnasium_engine(gpu_fleet, policy):
    result = oracle.check_against_gymnasium(gpu_fleet, DRIFT, policy, "auto", candidates=12)
    assert (result.engine, result.device) == ("torch", DEVICE)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "arguments"), MODULE_CASES)
def test_a_module_scores_as_in_a_plain_loop(gpu_fleet, name, arguments):
    oracle.check_module(gpu_fleet, name, arguments)


@pytest.mark.parametrize(("shape", "dtype"), IMAGES)
def test_the_cnn_scores_as_torchs_own_layers(gpu_fleet, shape, dtype):
    oracle.check_cnn(gpu_fleet, shape, dtype)


def test_all_workers_batches_run_whole_in_one_process(gpu_fleet, tmp_path):
    policy = ef.TorchModule("hazard", {"log": str(log := tmp_path / "log")})
    result = gpu_fleet.evaluate(ECHO, policy, constant(*BIASES), max_batch=BATCH)
    assert result.fitness.tolist() == BIASES.tolist()
    assert {process for process, _, _ in passes(log)} == owners()
    assert max(rows for _, rows, own_weights in passes(log) if own_weights) >= 32


def test_episodes_of_one_candidate_share_one_plain_product(gpu_fleet, tmp_path):
    policy = ef.TorchModule("hazard", {"log": str(log := tmp_path / "log")})
    gpu_fleet.num_params(ECHO, policy)
    log.unlink()
    assert gpu_fleet.evaluate(ECHO, policy, constant(3), episodes=300, max_batch=BATCH).fitness == 3
    assert max(rows for _, rows, _ in passes(log)) >= 32
    assert {own_weights for _, rows, own_weights in passes(log) if rows > 2} == {0}


def test_out_of_memory_splits_the_batch_and_goes_on(gpu_fleet, tmp_path):
    policy = ef.TorchModule("hazard", {"most_rows": 5, "log": str(log := tmp_path / "log")})
    result = gpu_fleet.evaluate(ECHO, policy, constant(*BIASES), max_batch=BATCH)
    assert result.fitness.tolist() == BIASES.tolist()
    sizes = [rows for _, rows, _ in passes(log)]
    assert 0 < sum(rows > 5 for rows in sizes) < len(sizes) / 2


@pytest.mark.parametrize(("what", "cause"), [("raise", "unlucky"), ("exhaust", "no memory")])
def test_a_candidate_that_makes_the_module_raise_fails_alone(gpu_fleet, what, cause):
    biases = [*range(10), *range(10), 13, *range(10)]
    policy = ef.TorchModule("hazard", {"what": what})
    result = gpu_fleet.evaluate(ECHO, policy, constant(*biases), failure_fitness=-1)
    assert result.fitness.tolist() == [-1 if bias == 13 else bias for bias in biases]
    assert [cause in failure.cause for failure in result.failures] == [True]


def test_max_batch_bounds_a_workers_environments(gpu_fleet):
    options = {"episodes": 100, "max_batch": 5, "max_steps": 1, "env_kwargs": {"tally": "device"}}
    gpu_fleet.evaluate("test/Census-v0", ef.MLP(), constant(0), **options)
    peaks = gpu_fleet.evaluate("test/Census-v0", ef.MLP(), constant(-1), **options)
    assert (peaks.engine, peaks.returns.max()) == ("torch", 5)


def test_an_environment_that_raises_fails_only_its_episode(gpu_fleet):
    seeds = list(range(40))
    result = gpu_fleet.evaluate(
        "test/RaisesOn13-v0", ef.MLP(), [0, 0], seeds=seeds, failure_fitness=0
    )
    assert np.flatnonzero(result.returns[0] != 1).tolist() == [13]


def test_a_worker_cannot_touch_the_gpu(gpu_fleet):
    gpu_fleet.evaluate("Pendulum-v1", ef.MLP(), np.zeros((4, 4)), max_steps=1)
    assert gpu_fleet.evaluate("test/SeesGpu-v0", ef.MLP(), [0, 0], episodes=4).fitness == 0


def test_the_gymnasium_engine_says_that_it_ran_on_the_cpu(gpu_fleet):
    assert gpu_fleet.evaluate(ECHO, ef.MLP(), [0, 0], engine="gymnasium").device == "cpu"


@pytest.mark.parametrize(("policy", "options"), [*WRAPPED, (ef.Contextual(ef.LSTM(2)), {})])
def test_statistics_sampling_and_contexts_are_as_on_the_cpu(gpu_fleet, policy, options):
    oracle.check_against_gymnasium(
        gpu_fleet, "Pendulum-v1", policy, "torch", max_steps=10, **options
    )
