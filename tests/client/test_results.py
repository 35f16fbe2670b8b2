"""What a job gives back, and what each option does to it, on both back ends."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evalfleet as ef
from tests.support import reference
from tests.support.populations import LINEAR, assert_same_bits, constant, population

ECHO, SEED_ECHO = "test/ActionEcho-v0", "test/SeedEcho-v0"


def test_a_result_has_the_documented_shapes_and_types(fleet):
    policy = ef.MLP(hidden=(16,), activation="tanh", output="clip")
    weights = population(fleet, "Pendulum-v1", policy, 5)
    result = fleet.evaluate("Pendulum-v1", policy, weights, episodes=3, seed=0)
    assert weights.shape == (5, 81)
    found = {k: (v.shape, v.dtype) for k, v in vars(result).items() if isinstance(v, np.ndarray)}
    assert found == {
        "fitness": ((5,), np.float64),
        "ok": ((5,), bool),
        "returns": ((5, 3), np.float64),
        "lengths": ((5, 3), np.int64),
        "truncated": ((5, 3), bool),
        "seeds": ((5, 3), np.int64),
    }
    np.testing.assert_allclose(result.fitness, result.returns.mean(axis=1))
    assert (result.engine, result.failures, result.ok.all()) == ("compiled", (), True)


def test_scores_are_those_of_a_plain_loop_over_gymnasium(fleet):
    policy = ef.MLP(hidden=(4,))
    weights = population(fleet, "test/Drift-v0", policy, 4)
    result = fleet.evaluate("test/Drift-v0", policy, weights, episodes=5)
    for where, seed in np.ndenumerate(result.seeds):
        total, *ending = reference.episode("test/Drift-v0", policy, weights[where[0]], seed)
        assert result.returns[where] == pytest.approx(total, abs=1e-3)
        assert [result.lengths[where], result.truncated[where]] == ending
    assert set(result.truncated.flat) == {True, False}


def test_fitness_comes_in_the_order_given(fleet):
    outputs = np.random.default_rng(0).permutation(640) / 64
    result = fleet.evaluate(ECHO, LINEAR, constant(*outputs), episodes=2)
    assert result.fitness.tolist() == outputs.tolist()


class Tensor:
    """The part of a torch tensor that a conversion needs."""

    def __init__(self, values):
        self.numpy = lambda: np.array(values, np.float32)
        self.detach = self.cpu = self.float = lambda: self
        self.is_floating_point = lambda: True


@pytest.mark.parametrize(
    "weights",
    [
        [0, 3],
        ((0.0, 3.0),),
        np.array([0, 3], np.uint8),
        np.array([[0, 3]], np.float16),
        np.array([[0, 3]], ">f8"),
        np.array([[3.0, 9.0, 0.0]])[:, ::-2],
        Tensor([[0, 3]]),
        [Tensor([0, 3])],
    ],
)
def test_weights_may_be_any_real_array_list_or_tensor(fleet, weights):
    result = fleet.evaluate(ECHO, LINEAR, weights)
    assert result.fitness.tolist() == [3.0]
    assert_same_bits(result, fleet.evaluate(ECHO, LINEAR, np.float32([[0, 3]])))


def test_a_job_keeps_the_weights_as_they_were_when_it_was_submitted(fleet):
    weights = np.float32(constant(*[1] * 200))
    job = fleet.submit(ECHO, LINEAR, weights)
    weights[:] = 9
    assert set(job.result().fitness) == {1.0}


def test_jobs_larger_than_a_message_arrive_whole(local_fleet, service_fleet):
    policy = ef.MLP(hidden=(8,))
    weights = population(local_fleet, "Pendulum-v1", policy, 30_001)
    assert weights.size * 4 > 4 * 2**20
    results = [
        fleet.evaluate("Pendulum-v1", policy, weights, episodes=7, max_steps=2)
        for fleet in (local_fleet, service_fleet)
    ]
    assert_same_bits(*results)
    assert results[0].lengths.sum() == 30_001 * 7 * 2


def test_by_default_there_is_one_episode_from_seed_0(fleet):
    default = fleet.evaluate(SEED_ECHO, LINEAR, [0, 0])
    assert_same_bits(default, fleet.evaluate(SEED_ECHO, LINEAR, [0, 0], episodes=1, seed=0))


@pytest.mark.parametrize("seeds", [[7, 0, 7, 2**52], range(3), np.array([5, 4], np.uint16)])
def test_listed_seeds_reach_reset_as_they_are(fleet, seeds):
    result = fleet.evaluate(SEED_ECHO, LINEAR, constant(0, 0), seeds=seeds)
    assert result.returns.tolist() == result.seeds.tolist() == [list(seeds)] * 2


def test_more_episodes_extend_the_same_seeds(fleet):
    few, many = (fleet.evaluate(SEED_ECHO, LINEAR, [0, 0], episodes=n, seed=4) for n in (3, 50))
    assert many.returns[0, :3].tolist() == few.returns[0].tolist()


def test_the_mean_is_summed_in_episode_order(fleet):
    rewards = [1e16, *[1.0] * 30, -1e16, 1.0]
    options = {"seeds": range(33), "env_kwargs": {"rewards": rewards}}
    assert fleet.evaluate("test/Pays-v0", LINEAR, [0, 0], **options).fitness[0] == 1 / 33


@pytest.mark.parametrize(("bonus", "paid"), [(4, 3.0), (4.0, 1.5), (np.int32(4), 3.0)])
def test_env_kwargs_arrive_with_their_types(fleet, bonus, paid):
    env_kwargs = {"rewards": (1.5,), "bonus": bonus}
    result = fleet.evaluate("test/Pays-v0", LINEAR, [0, 0], seeds=[0], env_kwargs=env_kwargs)
    assert result.fitness[0] == paid


@pytest.mark.parametrize("engine", ["gymnasium", "compiled"])
@pytest.mark.parametrize(("max_steps", "length"), [(None, 200), (7, 7), (900, 200)])
def test_max_steps_can_only_shorten_an_episode(fleet, engine, max_steps, length):
    result = fleet.evaluate("Pendulum-v1", LINEAR, [0] * 4, max_steps=max_steps, engine=engine)
    assert (result.engine, result.lengths[0, 0], result.truncated[0, 0]) == (engine, length, True)


def test_auto_picks_gymnasium_quietly_for_an_environment_with_no_compiled_form(fleet, recwarn):
    assert fleet.evaluate(ECHO, LINEAR, [0, 0]).engine == "gymnasium"
    assert not recwarn.list


def test_a_failed_episode_is_named_and_the_others_finish(fleet):
    with pytest.raises(ef.EvaluationError) as caught:
        fleet.evaluate("test/RaisesOn13-v0", LINEAR, constant(0, 0), seeds=[12, 13, 14])
    assert "candidate 1, seed 13: RuntimeError: unlucky" in str(caught.value)
    result = pickle.loads(pickle.dumps(caught.value)).result
    np.testing.assert_array_equal(result.returns, [[1, np.nan, 1]] * 2)
    assert result.lengths.tolist() == [[1, 0, 1]] * 2
    assert not result.ok.any()
    assert [(f.candidate, f.episode, f.seed) for f in result.failures] == [(0, 1, 13), (1, 1, 13)]


@pytest.mark.parametrize("fitness", [0, -1000.0, -np.inf])
def test_with_failure_fitness_nothing_is_raised(fleet, fitness):
    weights = constant(0.25, 1, 0.5)
    result = fleet.evaluate("test/NanIfPushed-v0", LINEAR, weights, failure_fitness=fitness)
    assert result.fitness.tolist() == [0.25, fitness, 0.5]
    assert result.ok.tolist() == [True, False, True]


def test_when_everything_fails_the_first_hundred_causes_are_kept(fleet):
    with pytest.raises(ef.EvaluationError, match="300 of 300 episodes failed") as caught:
        fleet.evaluate("test/NanIfPushed-v0", LINEAR, constant(*[1] * 300))
    assert [failure.candidate for failure in caught.value.result.failures] == list(range(100))


@pytest.mark.parametrize("engine", ["gymnasium", "compiled"])
def test_a_network_that_overflows_fails_and_spares_its_neighbours(fleet, engine):
    policy = ef.MLP(hidden=(2, 2), activation="relu")
    weights = population(fleet, "CartPole-v1", policy, 40)
    options = {"engine": engine, "failure_fitness": -1, "max_steps": 20}
    before = fleet.evaluate("CartPole-v1", policy, weights, **options)
    weights[17] = [*[0] * 8, *[3e38] * 8, 1, -1, 0, 0, 0, 0]  # inf - inf
    after = fleet.evaluate("CartPole-v1", policy, weights, **options)
    assert np.flatnonzero(~after.ok).tolist() == [17]
    assert "NaN" in after.failures[0].cause
    assert after.fitness[after.ok].tolist() == before.fitness[after.ok].tolist()


def test_an_episode_that_outlasts_episode_timeout_fails(fleet):
    options = {"env_kwargs": {"steps": 10**6}, "episode_timeout": 0.2}
    with pytest.raises(ef.EvaluationError, match=r"episode_timeout=0\.2"):
        fleet.evaluate("test/Slow-v0", LINEAR, [0, 0], **options)


def test_threads_may_share_a_fleet(fleet):
    def score(output):
        return fleet.evaluate(ECHO, LINEAR, constant(output), episodes=5).fitness[0]

    outputs = [k / 4 for k in range(32)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(score, outputs)) == outputs
