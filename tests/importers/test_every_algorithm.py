"""Each agent is trained a little by its own library, whose actions are the truth."""

import numpy as np
import pytest
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from scipy import stats
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer

import evalfleet as ef
from tests.importers.agents import agent, rewards_of, save
from tests.importers.probe import PROBE

NAMES = {
    **{one: one.__name__.lower() for one in (A2C, PPO, TRPO, ARS, DQN, QRDQN)},
    **{one: one.__name__.lower() for one in (DDPG, TD3, SAC, TQC, CrossQ)},
    RecurrentPPO: "ppo_lstm",
    MaskablePPO: "ppo_mask",
}
CHOOSERS, ONLY_VECTORS = (DQN, QRDQN, MaskablePPO), (ARS, CrossQ)
SEEDS, STEPS = list(range(12)), 4


@pytest.fixture(scope="module")
def here():
    with ef.local(workers=0) as fleet:
        yield fleet


def trained(algorithm, sees, acts=None, **settings):
    """The model, and the arguments of its environment."""
    spaces = {"sees": sees, "acts": acts or ("discrete" if algorithm in CHOOSERS else "box")}
    network = {"net_arch": [16, 16]}
    if algorithm is RecurrentPPO:
        network |= {"lstm_hidden_size": 8, "n_lstm_layers": 2}
    if sees == "photo":
        settings["policy"] = "CnnLstmPolicy" if algorithm is RecurrentPPO else "CnnPolicy"
    spaces["steps"] = settings.pop("steps", STEPS)
    return agent(algorithm, **spaces, learn=8, policy_kwargs=network, **settings), spaces


def check_greedy(fleet, folder, model, spaces):
    loaded, expected = ef.load(save(model, folder)[0]), rewards_of(model, SEEDS)
    assert len(set(expected)) > 1
    result = fleet.evaluate(PROBE, loaded, seeds=SEEDS, env_kwargs=spaces)
    np.testing.assert_allclose(result.returns[0], expected, atol=1e-3)
    assert not result.warnings
    return loaded


@pytest.mark.parametrize(
    ("algorithm", "sees"),
    [
        (algorithm, sees)
        for algorithm in NAMES
        for sees in ("box", "photo", "dict", "dict-with-photo")
        if sees == "box" or algorithm not in ONLY_VECTORS
    ],
)
def test_greedy_actions_are_the_librarys(here, tmp_path, algorithm, sees):
    loaded = check_greedy(here, tmp_path, *trained(algorithm, sees))
    assert loaded.metadata["algorithm"] == NAMES[algorithm]
    assert loaded.metadata["step"] >= 8


@pytest.mark.parametrize("algorithm", [DQN, DDPG, TD3, SAC, TQC])
def test_an_agent_that_learnt_with_hindsight_acts_as_in_the_library(here, tmp_path, algorithm):
    model, spaces = trained(algorithm, "goals", replay_buffer_class=HerReplayBuffer, normalize={})
    check_greedy(here, tmp_path, model, spaces)


@pytest.mark.parametrize(
    ("algorithm", "sees", "acts"),
    [
        *((one, "discrete", None) for one in NAMES if one not in (ARS, DDPG, TD3)),
        (PPO, "discrete", "discrete"),
        (RecurrentPPO, "discrete", "discrete"),
        (SAC, "photo", None),
        (DQN, "photo", None),
    ],
)
def test_sampled_actions_are_spread_as_in_the_library(here, tmp_path, algorithm, sees, acts):
    exploring = {"exploration_final_eps": 0.6} if algorithm in (DQN, QRDQN) else {}
    model, spaces = trained(algorithm, sees, acts, steps=1, **exploring)
    loaded, seeds = ef.load(save(model, tmp_path)[0]), list(range(600))
    greedy = rewards_of(model, seeds)
    # Less the greedy action's reward, so that what is left is the noise alone.
    expected = (rewards_of(model, seeds, deterministic=False) - greedy).round(3)
    ours = here.evaluate(PROBE, loaded, seeds=seeds, env_kwargs=spaces, actions="sampled")
    noise = (ours.returns[0] - greedy).round(3)
    assert stats.ks_2samp(noise, expected, method="asymp").pvalue > 0.001
    assert stats.ks_2samp(0 * noise, expected, method="asymp").pvalue < 1e-4


@pytest.mark.parametrize(
    ("algorithm", "acts"), [(ARS, "discrete"), (ARS, None), (DDPG, None), (TD3, None)]
)
def test_an_agent_with_no_distribution_samples_its_best_action(here, tmp_path, algorithm, acts):
    model, spaces = trained(algorithm, "box", acts)
    loaded, expected = ef.load(save(model, tmp_path)[0]), rewards_of(model, SEEDS, False)
    ours = here.evaluate(PROBE, loaded, seeds=SEEDS, env_kwargs=spaces, actions="sampled")
    np.testing.assert_allclose(ours.returns[0], expected, atol=1e-3)


def test_a_graph_goes_through_a_file_and_a_service_as_data(here, service_fleet, tmp_path):
    small = {"policy_kwargs": {"lstm_hidden_size": 8}, "seed": 0}
    loaded = ef.load(save(RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", **small), tmp_path)[0])
    ef.save_model(file := tmp_path / "agent.safetensors", loaded.policy, loaded.weights)
    job = {"episodes": 3, "actions": "sampled"}
    remote = service_fleet.evaluate("Pendulum-v1", file, **job)
    assert remote.returns.tolist() == here.evaluate("Pendulum-v1", loaded, **job).returns.tolist()


def test_masks_that_cannot_be_honoured_are_refused(here, tmp_path):
    loaded = ef.load(save(agent(MaskablePPO, "box", "discrete"), tmp_path)[0])
    with pytest.raises(ef.InvalidJobError, match="epsilon: expected 0, since a random action"):
        here.evaluate(PROBE, loaded, env_kwargs={"acts": "discrete"}, epsilon=0.1)
    loaded = ef.load(save(MaskablePPO("MlpPolicy", "CartPole-v1"), tmp_path)[0])
    with pytest.raises(ef.EvaluationError, match=r"a method action_masks\(\)"):
        here.evaluate("CartPole-v1", loaded)
