"""Each mistake gets an error that says what to change, on both back ends, and harms nothing."""

import numpy as np
import pytest

import evalfleet as ef
from tests.support.populations import LINEAR, constant
from tests.support.registry import temporarily_registered
from tests.support.waiting import eventually

GOOD = {"env": "CartPole-v1", "policy": LINEAR, "weights": np.zeros((3, 10))}


def spoilt(value):
    weights = np.zeros((3, 10))
    weights[2, 4] = value
    return weights


REFUSED_BY_THE_CLIENT = [
    ({"env": 5}, "env: expected a Gymnasium id .* got 5"),
    ({"env": ""}, "env: expected a Gymnasium id"),
    ({"env": "some_module:CartPole-v1"}, "may not import code"),
    ({"policy": ef.MLP}, "policy: expected a policy"),
    ({"policy": None}, "policy: expected a policy"),
    ({"weights": spoilt(np.nan)}, "got nan in row 2, column 4"),
    ({"weights": spoilt(-np.inf)}, "got -inf in row 2"),
    ({"weights": spoilt(1e300)}, "finite float32 .* row 2"),
    ({"weights": np.zeros((2, 3, 10))}, r"\(candidates, n\) or \(n,\), got \(2, 3, 10\)"),
    ({"weights": 1.5}, r"\(candidates, n\) or \(n,\), got \(\)"),
    ({"weights": np.zeros((0, 10))}, r"weights \(candidates\).* got 0"),
    ({"weights": []}, "weights .* got 0"),
    ({"weights": [[1, 2], [3]]}, "all of one length"),
    ({"weights": np.zeros(10, complex)}, "real numbers, got .*complex"),
    ({"weights": ["1"] * 10}, "real numbers"),
    ({"weights": None}, "real numbers, got None"),
    ({"episodes": 0}, "episodes: expected an integer from 1 .* got 0"),
    ({"episodes": 2.5}, r"episodes: .* got 2\.5"),
    ({"episodes": True}, "episodes: .* got True"),
    ({"episodes": 10**7}, "episodes: expected at most 10,000,000 over all candidates"),
    ({"seed": -1}, "seed: .* got -1"),
    ({"seed": 2**63}, "seed: expected an integer"),
    ({"seeds": []}, "at least one seed"),
    ({"seeds": 3}, "seeds: expected a list of integers, got 3"),
    ({"seeds": {1, 2}}, "seeds: expected a list"),
    ({"seeds": [1, -2]}, r"seeds\[1\]: .* got -2"),
    ({"seeds": [1], "seed": 0}, "either seeds or seed"),
    ({"seeds": [1], "independent_seeds": True}, "either seeds or independent_seeds"),
    ({"seeds": [1, 2], "episodes": 3}, "episodes: expected 2, the length of seeds, got 3"),
    ({"max_steps": 0}, "max_steps: .* got 0"),
    ({"max_batch": -4}, "max_batch: .* got -4"),
    ({"engine": "fast"}, "engine: expected one of 'auto', .* got 'fast'"),
    ({"episode_timeout": 0}, "episode_timeout: expected a number above 0"),
    ({"deadline": float("nan")}, "deadline: .* got nan"),
    ({"failure_fitness": float("nan")}, "failure_fitness: .* got nan"),
    ({"reuse_envs": "no"}, "reuse_envs: expected True or False"),
    ({"priority": "urgent"}, "priority: expected one of"),
    ({"pool": "My Pool"}, "pool: expected up to 40 lower-case"),
    ({"env_kwargs": ["g"]}, "env_kwargs: expected a dict"),
    ({"env_kwargs": {"g": print}}, r"env_kwargs\['g'\]: expected a number, string"),
    ({"env_kwargs": {1: 2}}, "string keys, got 1"),
    ({"episode": 3}, "unknown option 'episode'. Did you mean 'episodes'?"),
]
REFUSED_BY_A_WORKER = [
    ({"env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
    ({"env": "pendulum-v1"}, "Did you mean 'Pendulum-v1'"),
    ({"env": "CartPole-v9"}, "Did you mean 'CartPole-v1'"),
    ({"env": "CartPole"}, "expected a version .* 'CartPole-v1'"),
    ({"env": "Hopper-v2"}, "retired 'Hopper-v2'. Its successor is 'Hopper-v5'"),
    ({"env": "Hoper-v2"}, "Did you mean 'Hopper-v5'"),
    ({"env": "LunarLander-v2"}, "successor is 'LunarLander-v3'"),
    ({"env": "Zzzzqq-v0"}, "not registered.*env_modules"),
    ({"env": "test/Unbuildable-v0"}, "could not be built: OSError: no licence"),
    ({"env": "test/Wordy-v0"}, "observation space made of Box, .* got Text"),
    ({"env_kwargs": {"colour": 1}}, "could not be built: TypeError: .*colour"),
    ({"weights": np.zeros((3, 9))}, r"expected shape \(3, 10\) .* got \(3, 9\)"),
    ({"weights": np.zeros((10, 3))}, r"expected shape \(10, 10\) .* got \(10, 3\)"),
    (
        {"env": "test/SeedEcho-v0", "weights": [0, 0], "engine": "compiled"},
        "'compiled' cannot run test/SeedEcho-v0: it has no compiled form.*CartPole-v1",
    ),
    (
        {"env_kwargs": {"render_mode": "rgb_array"}, "engine": "compiled"},
        "'compiled' cannot run CartPole-v1: .*does not model .*render_mode",
    ),
]


@pytest.mark.parametrize(("change", "message"), REFUSED_BY_THE_CLIENT)
def test_a_bad_argument_is_refused_before_a_job_exists(fleet, change, message):
    before = fleet.jobs(limit=1)
    with pytest.raises(ef.InvalidJobError, match=message):
        fleet.submit(**GOOD | change)
    assert fleet.jobs(limit=1) == before


@pytest.mark.parametrize(("change", "message"), REFUSED_BY_A_WORKER)
def test_a_job_that_cannot_run_is_invalid_even_with_failure_fitness(fleet, change, message):
    job = fleet.submit(**GOOD | change, failure_fitness=0)
    with pytest.raises(ef.InvalidJobError, match=message):
        job.result(timeout=120)
    assert (job.status().state, job.status().episodes_done) == ("invalid", 0)


def test_bad_jobs_harm_no_other_job_and_cost_no_worker(fleet):
    def workers():
        return set(fleet.evaluate("test/Pid-v0", LINEAR, [0, 0], episodes=50).returns.flat)

    seen = set()
    eventually(lambda: seen.update(workers()) or len(seen) == 2)
    good = fleet.submit("test/Slow-v0", LINEAR, constant(0, 0), seeds=range(50))
    for job in [fleet.submit(**GOOD | change) for change, _ in REFUSED_BY_A_WORKER]:
        with pytest.raises(ef.InvalidJobError):
            job.result()
    assert good.result().returns.tolist() == [list(range(50))] * 2
    assert workers() <= seen


def test_an_invalid_job_is_not_retried(inline_fleet):
    attempts = []

    def build():
        attempts.append(1)
        raise OSError("no licence")

    with temporarily_registered("test/Counted-v0", build), pytest.raises(ef.InvalidJobError):
        inline_fleet.evaluate("test/Counted-v0", LINEAR, [0, 0])
    assert len(attempts) == 1


def test_num_params_refuses_what_evaluate_would(fleet):
    with pytest.raises(ef.InvalidJobError, match="Did you mean 'Acrobot-v1'"):
        fleet.num_params("Acrobat-v1", LINEAR)


@pytest.mark.parametrize("timeout", [-1, "soon", float("nan")])
def test_a_senseless_timeout_is_refused(fleet, timeout):
    job = fleet.submit("test/SeedEcho-v0", LINEAR, [0, 0])
    with pytest.raises(ef.InvalidJobError, match="timeout: expected a number"):
        job.result(timeout=timeout)
    assert job.result().ok.all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": -1}, "workers: expected an integer from 0 .* got -1"),
        ({"workers": 1.5}, r"workers: .* got 1\.5"),
        ({"workers": "2"}, "workers: .* got '2'"),
        ({"workers": True}, "workers: .* got True"),
        ({"workers": 10**6}, "workers: .* got 1000000"),
        ({"env_modules": "my_envs"}, "env_modules: expected a list"),
        ({"workers": 0, "env_modules": ["no_such_module"]}, "'no_such_module' could not be"),
        ({"workers": 1, "env_modules": ["no_such_module"]}, "'no_such_module' could not be"),
    ],
)
def test_a_senseless_local_fleet_is_refused(settings, message):
    with pytest.raises(ef.ConfigurationError, match=message):
        ef.local(**settings)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:1", "127.0.0.1:99999", 5])
def test_a_senseless_address_is_refused(address):
    with pytest.raises(ef.ConfigurationError, match="expected HOST:PORT"):
        ef.connect(address)


def test_every_public_error_derives_from_the_base():
    errors = [getattr(ef, name) for name in ef.__all__ if name.endswith("Error")]
    assert {ef.InvalidJobError, ef.EvaluationError} < set(errors)
    assert all(issubclass(error, ef.EvalfleetError) for error in errors)
