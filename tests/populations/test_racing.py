"""Racing finds the best for a part of the episodes."""

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.analysis import racing
from evalfleet.client.racing import advance

POLICY = ef.MLP(hidden=(16,))


def population(fleet, env, seed, count=256):
    return np.random.default_rng(seed).standard_normal((count, fleet.num_params(env, POLICY)))


@pytest.mark.parametrize(
    ("env", "noise"),
    [("Pendulum-v1", {}), ("CartPole-v1", {"epsilon": 0.5})],
    ids=lambda x: x or "",
)
def test_it_finds_nine_in_ten_of_the_best_with_a_third_of_the_episodes(local_fleet, env, noise):
    found, spent, at_a_glance = [], [], []
    for seed in range(30):
        job = env, POLICY, population(local_fleet, env, seed)
        full = local_fleet.evaluate(*job, episodes=32, seed=seed, **noise)
        race = local_fleet.race(*job, best=16, episodes=32, seed=seed, **noise)
        best = np.argsort(-full.fitness)[:16]
        found.append(np.isin(race.best, best).mean())
        spent.append(race.episodes.mean() / 32)
        at_a_glance.append(np.isin(np.argsort(-full.returns[:, :4].mean(axis=1))[:16], best).mean())
    assert np.mean(at_a_glance) < 0.8, "the population is too easy to tell anything"
    assert np.mean(found) >= 0.9
    assert np.mean(spent) <= 1 / 3


def test_each_candidate_has_the_first_episodes_of_the_full_evaluation(fleet):
    job = "Pendulum-v1", POLICY, population(fleet, "Pendulum-v1", 0, count=40)
    options = {"episodes": 12, "seed": 3, "max_steps": 40, "final_observations": True}
    full, race = fleet.evaluate(*job, **options), fleet.race(*job, best=3, moments=True, **options)
    ran = np.arange(12) < race.episodes[:, None]
    assert {4, 12} <= set(race.episodes)
    for name in ("returns", "lengths", "truncated", "seeds", "final_observations"):
        assert np.array_equal(getattr(race, name)[ran], getattr(full, name)[ran])
    assert np.isnan(race.returns[~ran]).all()
    assert race.moments.count == race.lengths.sum() == 40 * ran.sum()
    assert race.fitness[race.best].tolist() == sorted(full.fitness[race.best], reverse=True)
    assert race.weights_digest == full.weights_digest


def test_it_is_the_same_from_seeds_or_rows_and_on_either_back_end(local_fleet, service_fleet):
    seeds = ef.Population.around(np.zeros(81), 1, range(64))
    one = local_fleet.race("Pendulum-v1", POLICY, seeds, best=4, episodes=16)
    other = service_fleet.race("Pendulum-v1", POLICY, seeds.weights(), best=4, episodes=16)
    assert one.returns.tobytes() == other.returns.tobytes()
    assert one.best.tolist() == other.best.tolist()


def test_a_failure_names_the_callers_own_candidate(local_fleet):
    job = "training/Fragile-v0", ef.MLP(), np.zeros((3, 2))
    with pytest.raises(ef.EvaluationError, match=r"3 of 18 episodes failed") as raised:
        local_fleet.race(*job, best=1, seeds=[1, 2, 3, 4, 5, 8, 9, 10])
    assert [(f.candidate, f.episode) for f in raised.value.result.failures] == [
        (candidate, 5) for candidate in range(3)
    ]
    race = local_fleet.race(*job, best=1, seeds=[8], failure_fitness=-1, info={"cost": "sum"})
    assert race.fitness.tolist() == [-1] * 3


def test_the_next_best_are_recalled_when_leaders_fail_late():
    def run(running, seeds):
        """Each earns its number. The best two fail at the last seed, and the next one too."""
        returns = np.where((running[:, None] >= 3) & (seeds == 11), np.nan, running[:, None])
        ok, steps = ~np.isnan(returns).any(axis=1), np.ones(returns.shape, int)
        arrays = {"returns": returns, "lengths": steps, "truncated": steps < 0, "seeds": steps}
        yield from ()  # Nothing has to be waited for.
        return ef.Result(fitness=ok, ok=ok, engine="", device="", weights_digest="", **arrays)

    rounds = racing.race(run, 6, np.arange(12), best=2, confidence=0.99, failure_fitness=-1)
    race = advance(rounds, None)
    assert race.best.tolist() == [2, 1]
    assert race.episodes.tolist() == race.lengths.sum(axis=1).tolist() == [4, 12, 12, 12, 12, 12]
    assert race.fitness.tolist() == [0, 1, 2, -1, -1, -1]


def test_a_team_races_against_a_fixed_opponent(local_fleet):
    job = "training/Duel-v0", ef.Team(dict.fromkeys(["left", "right"], ef.MLP()))
    weights = {"right": [1, 2], "left": ef.Population.around([0, 0], 1, range(5))}
    race = local_fleet.race(*job, weights, best=2, episodes=6)
    assert race.fitness == pytest.approx(local_fleet.evaluate(*job, weights).fitness)
    assert sorted(race.episodes) == [4, 4, 4, 6, 6]


def test_a_failed_candidate_ranks_last(local_fleet):
    rows = [[0, 1], [0, -1], [0, 0]]
    job = "test/NanIfPushed-v0", ef.MLP(), rows
    race = local_fleet.race(*job, best=3, episodes=9, failure_fitness=1e9)
    assert race.ok[race.best].tolist() == sorted(race.ok, reverse=True) != [True] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"best": 4, "episodes": 8}, "best: expected an integer from 1 to 3"),
        ({"best": 1}, "episodes: expected the most"),
        ({"best": 1, "episodes": 8, "confidence": 99}, "confidence: expected a number"),
        ({"best": 1, "episodes": 8, "independent_seeds": True}, "independent_seeds: expected none"),
        ({"best": 1, "episods": 8}, "Did you mean 'episodes'"),
    ],
)
def test_bad_arguments_are_named(local_fleet, options, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        local_fleet.race("Pendulum-v1", ef.MLP(), np.zeros((3, 4)), **options)
