"""PettingZoo parallel environments, against a plain loop."""

import numpy as np
import pettingzoo
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import evalfleet as ef
from tests.support import reference
from tests.support.shift import Shift

SHIFT, AGENTS = "training/Shift-v0", ("steady", "early", "late")
SEEDS = list(range(12))


def actor(policy, observations, actions, row):
    if isinstance(policy, ef.Normalized):
        act = actor(policy.policy, observations, actions, row)
        return lambda seen: act((seen - np.array(policy.mean)) / np.sqrt(policy.var))
    if not isinstance(policy, ef.GRU):
        return reference.actor(policy, observations, actions, row, 0)
    n, inputs, outputs = policy.hidden, reference.size(observations), reference.size(actions)
    genes, state = iter(row), np.zeros(n)
    shapes = [(3, n, inputs), (3, n, n), (3, n), (3, n), (outputs, n), (outputs,)]
    w, u, w_bias, u_bias, last, last_bias = (reference.take(genes, *shape) for shape in shapes)

    def act(seen):
        x, h = w @ seen + w_bias, u @ state + u_bias
        reset, keep = expit(x[:2] + h[:2])
        state[:] = (1 - keep) * np.tanh(x[2] + reset * h[2]) + keep * state
        return reference.action(actions, iter(last @ state + last_bias), np.clip)

    return act


def plain_loop(env_id, policies, rows, seed, **kwargs):
    env = pettingzoo.make("parallel", env_id, **kwargs)
    acts = {
        a: actor(policies[a], env.observation_space(a), env.action_space(a), rows[a])
        for a in env.possible_agents
    }
    returns, length, (seen, _) = dict.fromkeys(acts, 0.0), 0, env.reset(seed=seed)
    while env.agents:
        seen, rewards, _, truncated, _ = env.step({a: acts[a](seen[a]) for a in env.agents})
        length += 1
        for agent, reward in rewards.items():
            returns[agent] += reward
    env.close()
    return returns, length, any(truncated.values())


def assert_as_plain(result, candidate, env_id, policies, rows, **kwargs):
    for episode, seed in enumerate(result.seeds[candidate].tolist()):
        returns, *ending = plain_loop(env_id, policies, rows, seed, **kwargs)
        at = candidate, episode
        got = {agent: table[at] for agent, table in result.agent_returns.items()}
        assert got == pytest.approx(returns, abs=1e-3)
        assert result.returns[at] == pytest.approx(sum(returns.values()), abs=1e-3)
        assert [result.lengths[at], result.truncated[at]] == ending


def random_rows(count, size):
    return np.float32(np.random.default_rng(size).normal(0, 0.5, (count, size)))


@pytest.mark.parametrize(
    "policy", [ef.MLP([4]), ef.GRU(3), ef.CTRNN(3)], ids=["mlp", "gru", "ctrnn"]
)
def test_agents_share_a_policy_and_not_its_memory_as_they_come_and_go(fleet, policy):
    rows = random_rows(2, fleet.num_params(SHIFT, policy))
    result = fleet.evaluate(SHIFT, policy, rows, seeds=SEEDS, max_batch=3)
    for candidate, row in enumerate(rows):
        shared = dict.fromkeys(AGENTS, policy), dict.fromkeys(AGENTS, row)
        assert_as_plain(result, candidate, SHIFT, *shared)


def test_each_agent_can_have_its_own_policy_spaces_and_weights(fleet, name):
    scaled = ef.Normalized(ef.MLP([3]), [0.5, -1], [4, 2])
    policies = {"late": ef.GRU(2), "steady": scaled, "early": ef.CTRNN(2)}
    team, uneven = ef.Team(policies), {"env_kwargs": {"uneven": True}}
    weights = {
        agent: random_rows(2, fleet.num_params(SHIFT, ef.Team({agent: policy}), **uneven))
        for agent, policy in policies.items()
    }
    rows = [{agent: own[k] for agent, own in weights.items()} for k in range(2)]
    rows[1]["early"] = weights["early"] = rows[0]["early"]
    result = fleet.evaluate(SHIFT, team, weights, seeds=SEEDS, **uneven)
    for candidate in range(2):
        assert_as_plain(result, candidate, SHIFT, policies, rows[candidate], uneven=True)
    fleet.publish(name, team, rows[1])
    assert fleet.models.fetch(f"{name}@1").policy == team
    by_name = fleet.evaluate(SHIFT, f"{name}@1", seeds=SEEDS, **uneven)
    assert_array_equal(by_name.returns[0], result.returns[1])


def test_an_mpe2_team_scores_as_in_a_plain_loop(inline_fleet):
    pytest.importorskip("mpe2")
    env = next(key for key in pettingzoo.parallel_registry if "simple_spread" in key)
    policy, agents = ef.MLP([8]), [f"agent_{k}" for k in range(3)]
    (row,) = random_rows(1, inline_fleet.num_params(env, policy))
    result = inline_fleet.evaluate(env, policy, row, episodes=6)
    assert_as_plain(result, 0, env, dict.fromkeys(agents, policy), dict.fromkeys(agents, row))


def test_a_team_that_is_registered_again_is_built_again(inline_fleet):
    env, team = "training/Edited-v0", ef.Team({"late": ef.MLP()})
    for uneven, size in [(False, 6), (True, 15)]:
        pettingzoo.register("parallel", env, Shift, kwargs={"uneven": uneven})
        try:
            assert inline_fleet.num_params(env, team) == size
        finally:
            del pettingzoo.parallel_registry[env]


def test_each_agent_draws_noise_of_its_own(fleet):
    job = SHIFT, ef.Gaussian(ef.MLP(), [-1, -1]), np.zeros(6)
    one, other = (
        fleet.evaluate(*job, seeds=SEEDS, max_steps=1, actions="sampled", max_batch=seats)
        for seats in (1, 5)
    )
    assert_array_equal(one.returns, other.returns)
    assert len({*one.agent_returns["steady"][0], *one.agent_returns["early"][0]}) == 2 * len(SEEDS)


def test_a_team_gives_info_by_agent_and_samples(fleet):
    job = SHIFT, ef.MLP(), random_rows(1, 6)
    result = fleet.evaluate(*job, seeds=[0, 1, 2], info={"early.worked": "sum"})
    assert result.info["early.worked"].tolist() == [[3, 4, 5]]
    samples = fleet.collect(*job, seeds=[0, 1, 2])
    assert_allclose(np.bincount(samples.episodes, samples.rewards), result.returns[0])


@pytest.mark.parametrize(
    ("env", "policy", "options", "message"),
    [
        (SHIFT, ef.MLP(), {"env_kwargs": {"uneven": True}}, "expected an evalfleet.Team"),
        (SHIFT, ef.Team({"steady": ef.MLP()}), {}, r"none for \['early', 'late'\]"),
        (SHIFT, ef.Team({"stedy": ef.MLP()}), {}, "stedy"),
        (SHIFT, ef.CNN(), {}, "other than a CNN or a TorchModule for an agent"),
        (SHIFT, ef.MLP(), {"engine": "compiled"}, "engine"),
        ("CartPole-v1", ef.Team({"steady": ef.MLP()}), {}, "PettingZoo"),
    ],
)
def test_a_policy_that_does_not_fit_the_agents_is_refused(fleet, env, policy, options, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        fleet.evaluate(env, policy, np.zeros(6), **options)


@pytest.mark.parametrize(
    "weights",
    [{"a": [0]}, {"a": [0], "b": [np.nan]}, {"a": np.zeros((2, 1)), "b": np.zeros((3, 1))}],
)
def test_weights_that_do_not_fit_the_members_are_refused(weights):
    with pytest.raises(ef.InvalidJobError, match=r"^weights"):
        ef.Team({"a": ef.MLP(), "b": ef.MLP()}).rows(weights)
