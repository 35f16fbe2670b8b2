"""Ways in which evaluators are known to give a wrong fitness with no error."""

import gymnasium
import numpy as np
import pytest

import evalfleet as ef
from tests.support.cluster import ENVS
from tests.support.populations import LINEAR, assert_same_bits, constant, population


@pytest.mark.parametrize("max_batch", [1, 4, 16])
def test_long_episodes_are_not_dropped(fleet, max_batch):
    options = {"seeds": range(16), "max_batch": max_batch}
    assert fleet.evaluate("test/ShortOrLong-v0", LINEAR, [0, 0], **options).fitness[0] == 52.5


def test_a_fast_evaluator_does_not_supply_a_slow_ones_episodes(cluster):
    cluster.add_scheduler()
    for evaluator in [
        cluster.add_evaluator(wait=False, variables={"SLOWDOWN": factor}) for factor in ("1", "10")
    ]:
        evaluator.wait_until_ready()
    options = {"seeds": range(10), "max_batch": 4, "env_kwargs": {"seconds": 0.03}}
    job = cluster.connect().submit("test/Slow-v0", LINEAR, [0, 0], **options)
    assert job.result().returns.tolist() == [list(range(10))]
    assert (job.status().episodes_done, job.status().steps) == (10, 10)


@pytest.mark.parametrize("engine", ["gymnasium", "compiled"])
def test_episodes_through_one_slot_keep_their_lengths(fleet, engine):
    options = {"episodes": 5, "max_steps": 3, "max_batch": 1, "engine": engine}
    result = fleet.evaluate("CartPole-v1", LINEAR, np.zeros(10), **options)
    assert result.lengths.tolist() == result.returns.tolist() == [[3] * 5]


@pytest.mark.parametrize("workers", [1, 3, 8])
def test_workers_repeat_no_seed(service_fleet, workers):
    def seeds(fleet, seed):
        return fleet.evaluate("test/SeedEcho-v0", LINEAR, [0, 0], episodes=128, seed=seed)

    with ef.local(workers, [ENVS]) as fleet:
        first, second = seeds(fleet, 0), seeds(fleet, 1)
    assert len({*first.returns.flat, *second.returns.flat}) == 256
    assert_same_bits(first, seeds(service_fleet, 0))


def test_copies_of_a_candidate_are_equally_lucky_unless_seeds_are_independent(fleet):
    copies = population(fleet, "Pendulum-v1", LINEAR, 1).repeat(8, axis=0)

    def evaluate(**options):
        return fleet.evaluate("Pendulum-v1", LINEAR, copies, episodes=3, **options)

    assert len(set(evaluate().fitness)) == 1
    independent = evaluate(independent_seeds=True)
    assert (len(set(independent.fitness)), len(set(independent.seeds.flat))) == (8, 24)
    assert_same_bits(independent, evaluate(independent_seeds=True))


def test_a_simulator_that_keeps_state_is_not_reused(fleet):
    result = fleet.evaluate("test/Remembers-v0", LINEAR, constant(0, 0), episodes=40)
    assert set(result.returns.flat) == {1.0}


def test_bipedal_walker_scores_as_a_new_instance_does(fleet):
    pytest.importorskip("Box2D", reason="needs the box2d extra")
    torques = np.float32([0.5, -0.25, -0.5, 1])

    def on_a_new_instance(seed):
        with gymnasium.make("BipedalWalker-v3", max_episode_steps=60) as env:
            env.reset(seed=seed)
            total, over = 0.0, False
            while not over:
                _, reward, terminated, truncated, _ = env.step(torques)
                total, over = total + float(reward), terminated or truncated
            return total

    row = np.append(np.zeros(4 * 24), torques)
    options = {"seeds": range(30), "max_steps": 60, "max_batch": 1}
    result = fleet.evaluate("BipedalWalker-v3", LINEAR, row, **options)
    assert result.returns[0].tolist() == [on_a_new_instance(seed) for seed in range(30)]


@pytest.mark.parametrize(("output", "sent"), [("clip", 0.5), ("tanh", 7.3106)])
def test_clipping_is_not_squashing(fleet, output, sent):
    result = fleet.evaluate("test/ActionEcho-v0", ef.MLP(output=output), constant(0.5))
    assert result.fitness[0] == pytest.approx(sent, abs=1e-4)


def test_a_nan_reward_fails_its_candidate_by_name_and_no_other(fleet):
    outputs = [0, 0.125, 0.25, 0.375, 0.5, 1, -0.25, -0.5]
    with pytest.raises(ef.EvaluationError, match=r"candidate 5, seed 3: .*reward .* nan") as caught:
        fleet.evaluate("test/NanIfPushed-v0", LINEAR, constant(*outputs), seeds=[3])
    result = caught.value.result
    assert np.flatnonzero(~result.ok).tolist() == [5]
    assert result.fitness[result.ok].tolist() == outputs[:5] + outputs[6:]
