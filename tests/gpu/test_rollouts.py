"""The CUDA kernel, in Numba's simulator unless there is a real GPU."""

import numpy as np
import pytest

import evalfleet as ef
from tests.gpu.device import CLASSIC, DEVICE, REAL
from tests.support.populations import assert_same_bits, population
from tests.torch_engine.oracle import BUILT_IN, WRAPPED, check_against_gymnasium, name_of

SMALL = [ef.MLP((3,)), ef.CTRNN(2, delta_t=0.5, noise=0.1, initial_state=True)]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("policy", SMALL, ids=name_of)
@pytest.mark.parametrize("env", CLASSIC)
def test_a_rollout_agrees_with_gymnasium(gpu_fleet, env, policy):
    result = check_against_gymnasium(gpu_fleet, env, policy, "auto", candidates=2, max_steps=25)
    assert (result.engine, result.device) == ("compiled", DEVICE)


@pytest.mark.parametrize("policy", BUILT_IN, ids=name_of)
def test_every_built_in_policy_rolls_out(gpu_fleet, policy):
    options = {"candidates": 2, "seeds": [1], "max_steps": 6}
    assert check_against_gymnasium(gpu_fleet, "Pendulum-v1", policy, "auto", **options).ok.all()


@pytest.mark.parametrize(
    ("env", "kwargs"), [("Pendulum-v1", {"g": 3.0}), ("CartPole-v1", {"sutton_barto_reward": True})]
)
def test_an_environments_options_reach_the_kernel(gpu_fleet, env, kwargs):
    check_against_gymnasium(gpu_fleet, env, ef.MLP(), "compiled", env_kwargs=kwargs, max_steps=20)


def test_the_split_into_tasks_waves_and_blocks_changes_no_bit(gpu_fleet):
    policy, candidates = SMALL[1], 20_000 if REAL else 150
    weights = population(gpu_fleet, "Pendulum-v1", policy, candidates)
    options = {"max_steps": 200 if REAL else 2, "independent_seeds": True}
    whole = gpu_fleet.evaluate("Pendulum-v1", policy, weights, **options)
    in_waves = gpu_fleet.evaluate("Pendulum-v1", policy, weights, max_batch=7, **options)
    assert_same_bits(whole, in_waves)
    assert len(np.unique(whole.returns)) == candidates


def test_a_nan_action_fails_only_its_own_episode(gpu_fleet):
    policy = ef.MLP((2, 2), activation="relu")
    weights = np.zeros((3, gpu_fleet.num_params("Pendulum-v1", policy)))
    weights[1, 6:12], weights[1, 14:16] = 3e38, (1, -1)  # Infinity less infinity.
    result = gpu_fleet.evaluate("Pendulum-v1", policy, weights, max_steps=3, failure_fitness=0)
    assert (result.ok.tolist(), result.device) == ([True, False, True], DEVICE)


def test_an_episode_that_runs_out_of_time_fails(gpu_fleet):
    endless = {"env_kwargs": {"max_episode_steps": 10**9}, "episode_timeout": 0.2}
    with pytest.raises(ef.EvaluationError, match="timed out"):
        gpu_fleet.evaluate("Pendulum-v1", ef.MLP(), np.zeros(4), **endless)


def test_an_option_that_is_not_modelled_falls_to_the_torch_engine_on_the_gpu(gpu_fleet):
    options = {"env_kwargs": {"render_mode": None}, "max_steps": 2}
    with pytest.warns(RuntimeWarning, match="slower torch engine"):
        result = gpu_fleet.evaluate("Pendulum-v1", ef.MLP(), np.zeros(4), **options)
    assert (result.engine, result.device) == ("torch", DEVICE)


@pytest.mark.parametrize(("policy", "options"), WRAPPED)
def test_statistics_and_sampling_are_as_on_the_cpu(gpu_fleet, policy, options):
    result = check_against_gymnasium(
        gpu_fleet, "Pendulum-v1", policy, "auto", candidates=2, max_steps=6, **options
    )
    assert (result.engine, result.device) == ("compiled", DEVICE)


def test_a_job_that_records_stays_compiled_on_the_cpu_and_says_so(gpu_fleet):
    result = gpu_fleet.evaluate("Pendulum-v1", ef.MLP(), np.zeros(4), max_steps=2, moments=True)
    assert (result.engine, result.device, result.moments.count) == ("compiled", "cpu", 2)
    assert "CUDA rollout cannot run Pendulum-v1: the job records" in result.fallback


@pytest.mark.parametrize(
    ("policy", "options"),
    [(SMALL[1], {"stint": 11, "epsilon": 0.3}), (ef.Contextual(SMALL[0], 2), {})],
    ids=["stint", "context"],
)
def test_stints_and_contexts_are_as_on_the_cpu(gpu_fleet, policy, options):
    result = check_against_gymnasium(
        gpu_fleet, "Pendulum-v1", policy, "auto", candidates=2, max_steps=4, **options
    )
    assert (result.engine, result.device, result.fallback) == ("compiled", DEVICE, None)
