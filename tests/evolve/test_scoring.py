import numpy as np
import pytest

import evalfleet as ef
from evalfleet.evolve import CMAES, Contender, Episodes, Evolution, Racing, Scores
from evalfleet.evolve.hall_of_fame import HallOfFame
from tests.support.populations import LINEAR


@pytest.mark.parametrize("independent", [False, True])
def test_no_seed_is_met_twice_in_a_run_or_in_its_test(local_fleet, monkeypatch, independent):
    jobs, evaluate = [], local_fleet.evaluate

    def spy(*arguments, **options):
        jobs.append(evaluate(*arguments, **options))
        return jobs[-1]

    monkeypatch.setattr(local_fleet, "evaluate", spy)
    for seed in (0, 1, 2**63 - 1):
        settings = {"episodes": 2, "independent_seeds": independent}
        scoring = Episodes(local_fleet, "test/SeedEcho-v0", LINEAR, {}, **settings)
        evolution = Evolution(CMAES(2, population=4), scoring, seed=seed)
        lines = [evolution.step() for _ in range(5)]
        assert [line.total_steps for line in lines] == [8, 16, 24, 32, 40]
        evolution.test(episodes=20)
    seeds = np.concatenate([np.unique(job.seeds) for job in jobs])
    assert len(seeds) == len(set(seeds)) == 3 * (5 * (8 if independent else 2) + 20)


def test_the_penalty_is_added_to_each_episode_that_is_cut(local_fleet):
    job = local_fleet, "test/ShortOrLong-v0", LINEAR, {"max_steps": 10}
    scores = Episodes(*job, episodes=16, max_steps_penalty=-100).score(np.zeros((1, 2)), seed=0)
    long = (scores.steps - 16 * 5) / 5
    assert 0 < long < 16
    assert scores.fitness[0] == (long * (10 - 100) + (16 - long) * 5) / 16


def test_the_normaliser_is_frozen_during_a_generation_and_merged_after_it(local_fleet):
    env, rows = "test/Drift-v0", np.random.default_rng(0).standard_normal((6, 8))
    scoring = Episodes(local_fleet, env, LINEAR, {}, episodes=3, normalize_observations=True)
    policy, seen = LINEAR, None
    for seed in range(3):
        scores = scoring.score(rows, seed)
        result = local_fleet.evaluate(env, policy, rows, episodes=3, seed=seed, moments=True)
        np.testing.assert_array_equal(scores.fitness, result.fitness)
        assert scores.contender(0).policy == policy
        seen = seen + result.moments if seed else result.moments
        policy = ef.Normalized(LINEAR, seen.mean, seen.variance)
    assert scoring.finalists(CMAES(8))["centre"].policy == policy


def test_a_race_ranks_its_winners_first_and_spends_less(local_fleet):
    job = local_fleet, "CartPole-v1", LINEAR, {}
    rows = np.random.default_rng(0).standard_normal((64, 10))
    raced = Racing(*job, best=4, episodes=32).score(rows, seed=5)
    full = Episodes(*job, episodes=32).score(rows, seed=5)
    winners = np.argsort(-raced.merit)[:4]
    assert set(winners) == set(np.flatnonzero(raced.eligible)) == set(np.argsort(-full.fitness)[:4])
    assert winners[0] == full.fitness.argmax()
    assert raced.steps < full.steps


def test_the_hall_holds_different_candidates_and_the_later_of_two_that_tie():
    hall = HallOfFame(3)

    def consider(generation, weights, fitness, eligible=None):
        def contender(index):
            return Contender(LINEAR, np.float32([weights[index]]))

        hall.consider(Scores(np.float64(fitness), 0, contender, eligible=eligible), generation)
        return [(m.contender.weights[0], m.fitness, m.generation) for m in hall.members]

    assert consider(1, [7, 7, 8], [5, 5, 1]) == [(7, 5, 1), (8, 1, 1)]
    assert consider(2, [7, 8, 9], [2, 3, 5]) == [(9, 5, 2), (7, 5, 1), (8, 3, 2)]
    assert consider(3, [1, 2], [9, 4], [False, True]) == [(9, 5, 2), (7, 5, 1), (2, 4, 3)]
