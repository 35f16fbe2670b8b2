"""The CUDA kernel, in Numba's simulator unless there is a real GPU."""

import zlib

import numpy as np
import pytest

import evalfleet as ef
from tests.gpu.device import CLASSIC, DEVICE, REAL
from tests.gpu.recorded import check_recorders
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


def test_a_job_with_wrappers_stays_compiled_on_the_cpu_and_says_so(gpu_fleet):
    options = {"max_steps": 2, "wrappers": ["ClipAction"], "engine": "compiled"}
    result = gpu_fleet.evaluate("Pendulum-v1", ef.MLP(), np.zeros(4), **options)
    assert (result.engine, result.device) == ("compiled", "cpu")
    assert "CUDA rollout cannot run Pendulum-v1: the job has wrappers" in result.fallback


@pytest.mark.parametrize("options", [{}, {"stint": 31}, {"max_batch": 2}], ids=str)
def test_recorders_are_as_on_the_cpu(gpu_fleet, options):
    """Its episodes differ in length, and outlast the first launch."""
    policy = ef.Normalized(SMALL[1], [0.1, 0, 0, 0], [1, 4, 0.1, 1])
    result = check_recorders(gpu_fleet, "CartPole-v1", policy, "auto", "gymnasium", **options)
    assert (result.engine, result.device, result.fallback) == ("compiled", DEVICE, None)
    assert "stint" in options or len(np.unique(result.lengths)) > 1


def test_a_stint_goes_on_from_its_bookmark(gpu_fleet):
    policy, options = ef.LSTM(2), {"seeds": [3], "max_steps": 9}
    job = "Pendulum-v1", policy, population(gpu_fleet, "Pendulum-v1", policy, 3)
    whole = gpu_fleet.evaluate(*job, stint=8, engine="gymnasium", **options)
    first = gpu_fleet.evaluate(*job, stint=5, resume=[ef.Bookmark()] * 3, **options)
    bookmarks = [first.bookmarks[0], ef.Bookmark(), first.bookmarks[2]]
    rest = gpu_fleet.evaluate(*job, stint=3, resume=bookmarks, **options)
    np.testing.assert_allclose((first.fitness + rest.fitness)[::2], whole.fitness[::2], rtol=1e-5)
    anew = gpu_fleet.evaluate(*job, stint=3, engine="gymnasium", **options)
    np.testing.assert_allclose(rest.fitness[1], anew.fitness[1], rtol=1e-5)
    assert (first.device, rest.device, rest.lengths.ravel().tolist()) == (DEVICE, DEVICE, [3] * 3)


def test_a_bookmark_whose_episode_ends_in_its_replay_fails_as_on_the_cpu(gpu_fleet):
    always_left = ef.Bookmark(1, zlib.compress(np.zeros(30).tobytes()))
    options = {"stint": 2, "resume": [always_left, ef.Bookmark()], "failure_fitness": -1}
    options |= {"final_observations": True}
    on_device, on_cpu = (
        gpu_fleet.evaluate("CartPole-v1", ef.MLP(), np.zeros((2, 10)), engine=engine, **options)
        for engine in ("compiled", "gymnasium")
    )
    assert (on_device.device, on_device.fitness.tolist()) == (DEVICE, [-1, 2])
    assert on_device.failures[0].cause in on_cpu.failures[0].cause
    np.testing.assert_allclose(on_device.final_observations, on_cpu.final_observations, atol=1e-6)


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
