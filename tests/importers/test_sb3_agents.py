import json
import pickle
import shutil
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from sb3_contrib import ARS, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from scipy import stats
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor

import evalfleet as ef
from evalfleet.importers import load_sb3
from evalfleet.sb3 import snapshot
from tests.importers.agents import agent, rewards_of, rewrite_tensors, save
from tests.importers.probe import PROBE
from tests.support.scripts import run, script
from tests.support.shared import shared_file

SEEDS = list(range(40))


def case(algorithm, sees="box", acts="box", **settings):
    words = [algorithm.__name__, sees, acts, *settings.get("policy_kwargs", ()), *settings]
    name = "-".join(word for word in words if word != "policy_kwargs")
    return pytest.param(algorithm, {"sees": sees, "acts": acts, "steps": 3}, settings, id=name)


@pytest.fixture(scope="module")
def here():
    with ef.local(workers=0) as fleet:
        yield fleet


@pytest.mark.parametrize(
    ("algorithm", "spaces", "settings"),
    [
        case(PPO),
        case(PPO, acts="discrete"),
        case(PPO, "discrete", "multi-discrete"),
        case(PPO, "multi-discrete", "multi-binary"),
        case(PPO, "multi-binary"),
        case(PPO, "matrix", "matrix"),
        case(PPO, "mixed"),
        case(PPO, policy_kwargs={"activation_fn": torch.nn.ReLU}),
        case(PPO, policy_kwargs={"net_arch": {"pi": [7, 5, 3], "vf": [4]}}),
        case(PPO, policy_kwargs={"net_arch": [], "activation_fn": torch.nn.ELU}),
        case(PPO, policy_kwargs={"share_features_extractor": False}),
        case(PPO, use_sde=True),
        case(PPO, use_sde=True, policy_kwargs={"squash_output": True}),
        case(PPO, normalize={}),
        case(PPO, "matrix", normalize={"clip_obs": np.float32(0.7), "epsilon": 0.5}),
        case(PPO, normalize={"norm_obs": False}),
        case(PPO, "dict", normalize={}),
        case(PPO, "mixed", normalize={"norm_obs_keys": ["box"], "epsilon": 0.1}),
        case(PPO, "dict", normalize={"norm_obs_keys": ["box"], "clip_obs": 0.5}),
        case(PPO, "mixed", normalize={"norm_obs_keys": ["box"], "clip_obs": 0.5}),
        case(PPO, "image"),
        case(PPO, "photo", policy_kwargs={"normalize_images": False}),
        case(PPO, "photo", normalize={}),
        case(PPO, "image", policy="CnnPolicy", policy_kwargs={"share_features_extractor": False}),
        case(
            PPO,
            "image",
            policy="CnnPolicy",
            policy_kwargs={"normalize_images": False},
            normalize={},
        ),
        case(PPO, "dict-with-photo", normalize={"norm_obs_keys": ["box"]}),
        case(PPO, acts="integers"),
        case(SAC, acts="integers"),
        case(SAC, "photo", policy="CnnPolicy", use_sde=True, policy_kwargs={"clip_mean": 0.3}),
        case(CrossQ, use_sde=True, learn=8),
        case(CrossQ, policy_kwargs={"batch_norm": False}),
        case(CrossQ, policy_kwargs={"batch_norm_eps": 0.5}, learn=8),
        case(RecurrentPPO, policy_kwargs={"lstm_kwargs": {"bias": False}}, normalize={}),
        case(RecurrentPPO, policy_kwargs={"shared_lstm": True, "enable_critic_lstm": False}),
        case(RecurrentPPO, policy_kwargs={"enable_critic_lstm": False}),
        case(MaskablePPO, acts="multi-discrete"),
        case(MaskablePPO, acts="multi-binary"),
        case(A2C),
        case(A2C, acts="discrete"),
        case(TRPO),
        case(DQN, acts="discrete"),
        case(DQN, "mixed", "discrete", policy_kwargs={"activation_fn": torch.nn.Tanh}),
        case(SAC),
        case(SAC, "dict", normalize={}),
        case(SAC, use_sde=True),
        case(SAC, use_sde=True, policy_kwargs={"clip_mean": 0.3}),
        case(SAC, use_sde=True, policy_kwargs={"clip_mean": 0.0}),
        case(TQC),
        case(TD3),
        case(DDPG, policy_kwargs={"net_arch": [8]}),
        case(ARS),
        case(ARS, acts="discrete"),
        case(ARS, policy_kwargs={"net_arch": []}),
        case(ARS, policy_kwargs={"with_bias": False, "squash_output": False}),
        case(ARS, policy="LinearPolicy", normalize={}),
        case(ARS, policy="LinearPolicy", policy_kwargs={"with_bias": True, "squash_output": True}),
    ],
)
def test_an_agent_acts_as_it_does_in_stable_baselines3(here, tmp_path, algorithm, spaces, settings):
    model = agent(algorithm, **spaces, **settings)
    policy, weights = load_sb3(*save(model, tmp_path))

    expected = rewards_of(model, SEEDS)
    assert len(set(expected)) > 1 or spaces["acts"] == "multi-binary"  # Its masks leave no choice.
    result = here.evaluate(PROBE, policy, weights, seeds=SEEDS, env_kwargs=spaces)
    np.testing.assert_allclose(result.returns[0], expected, atol=5e-4)
    assert snapshot(model)[0] == policy
    np.testing.assert_array_equal(snapshot(model)[1], weights)


@pytest.mark.parametrize(
    "name",
    [
        "ELU",
        "GELU",
        "SiLU",
        "Sigmoid",
        "LeakyReLU",
        "Mish",
        "Softplus",
        "Softsign",
        "SELU",
        "CELU",
        "Hardswish",
        "Hardtanh",
        "ReLU6",
        "Identity",
    ],
)
def test_each_activation_is_torchs_in_an_mlp_and_in_a_graph(here, tmp_path, name):
    for algorithm in (PPO, RecurrentPPO):
        small = {"lstm_hidden_size": 4} if algorithm is RecurrentPPO else {}
        model = agent(algorithm, policy_kwargs={"activation_fn": getattr(torch.nn, name), **small})
        result = here.evaluate(PROBE, *load_sb3(*save(model, tmp_path)), seeds=SEEDS)
        np.testing.assert_allclose(result.returns[0], rewards_of(model, SEEDS), atol=1e-4)


@pytest.mark.parametrize("acts", ["multi-discrete", "multi-binary"])
def test_sampled_actions_are_spread_as_in_stable_baselines3(here, tmp_path, acts):
    model, spaces = agent(PPO, "discrete", acts), {"sees": "discrete", "acts": acts}
    seeds, loaded = list(range(1_000)), load_sb3(*save(model, tmp_path))
    expected = rewards_of(model, seeds, deterministic=False).round(5)

    def p_value(actions):
        result = here.evaluate(PROBE, *loaded, seeds=seeds, env_kwargs=spaces, actions=actions)
        return stats.ks_2samp(result.returns[0].round(5), expected, method="asymp").pvalue

    assert p_value("sampled") > 0.01
    assert p_value("greedy") < 1e-6


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_state_dependent_noise_is_not_passed_off_as_gaussian(here, tmp_path, algorithm):
    loaded = load_sb3(*save(agent(algorithm, use_sde=True), tmp_path))
    with pytest.raises(ef.InvalidJobError, match="Gaussian"):
        here.evaluate(PROBE, *loaded, actions="sampled")


def in_columns(state):
    return {name: tensor.t().contiguous().t() for name, tensor in state.items()}


def in_one_storage(state):
    flat = torch.cat([tensor.ravel() for tensor in state.values()])
    pieces = flat.split([tensor.numel() for tensor in state.values()])
    return {name: piece.view_as(state[name]) for name, piece in zip(state, pieces, strict=True)}


def as_doubles(state):
    return {name: torch.nn.Parameter(tensor.double()) for name, tensor in state.items()}


def with_a_shared_layer(state):
    """As releases before 1.8 named the layers that the actor shared with the critic."""
    return {
        name.replace("policy_net.0", "shared_net.0").replace("policy_net.2", "policy_net.0"): tensor
        for name, tensor in state.items()
    }


def wrapped(state):
    """As `torch.compile` around the policy, and `DataParallel` around a part, name them."""
    return {
        "_orig_mod." + name.replace("mlp_extractor.", "mlp_extractor.module."): tensor
        for name, tensor in state.items()
    }


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before zip"])
@pytest.mark.parametrize(
    "change",
    [lambda state: state, in_columns, in_one_storage, as_doubles, with_a_shared_layer, wrapped],
)
def test_tensors_mean_the_same_however_torch_stored_them(tmp_path, change, zipped):
    path, _ = save(agent(PPO), tmp_path)
    policy, weights = load_sb3(path)
    rewrite_tensors(path, change, _use_new_zipfile_serialization=zipped)
    assert load_sb3(path)[0] == policy
    np.testing.assert_array_equal(load_sb3(path)[1], weights)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_statistics_are_read_from_each_pickle_protocol(tmp_path, protocol):
    model = agent(PPO, "matrix", normalize={})
    path, statistics = save(model, tmp_path)
    statistics.write_bytes(pickle.dumps(model.get_env(), protocol))
    policy, _ = load_sb3(path, statistics)
    np.testing.assert_array_equal(policy.mean, model.get_env().obs_rms.mean.ravel())
    np.testing.assert_array_equal(policy.var, model.get_env().obs_rms.var.ravel())


class Doubler(FlattenExtractor):
    def forward(self, observations):
        return 2 * observations


class OwnPolicy(ActorCriticPolicy):
    pass


@pytest.mark.parametrize(
    ("algorithm", "settings", "name"),
    [
        (RecurrentPPO, {"policy_kwargs": {"lstm_kwargs": {"proj_size": 4}}}, "weight_hr"),
        (PPO, {"policy": OwnPolicy}, "test_sb3_agents"),
        (PPO, {"policy_kwargs": {"activation_fn": torch.nn.Tanhshrink}}, "activation .*Tanhshrink"),
        (PPO, {"policy_kwargs": {"features_extractor_class": Doubler}}, "extractor .*Doubler"),
        (
            PPO,
            {"policy_kwargs": {"activation_fn": partial(torch.nn.ELU, 2)}},
            "activation .*alpha|partial",
        ),
        (DQN, {"acts": "offset"}, "action_space.start"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(tmp_path, algorithm, settings, name):
    model = agent(algorithm, **settings)
    with pytest.raises(ef.CheckpointError, match=name):
        load_sb3(*save(model, tmp_path))
    with pytest.raises(ef.CheckpointError, match=name):
        snapshot(model)


def test_the_statistics_of_another_agent_are_refused(tmp_path):
    _, statistics = save(agent(PPO, "matrix", normalize={}), tmp_path)
    path, _ = save(agent(PPO), tmp_path)
    with pytest.raises(ef.CheckpointError, match="3 inputs, got those of 6"):
        load_sb3(path, statistics)


@pytest.mark.parametrize("place", ["vec_normalize.pkl", "model/vecnormalize.pkl"])
def test_statistics_that_lie_beside_the_model_unused_get_a_warning(tmp_path, place):
    path, statistics = save(agent(PPO, normalize={}), tmp_path)
    (tmp_path / "model").mkdir()
    statistics = statistics.rename(tmp_path / place)
    with pytest.warns(RuntimeWarning, match=f"{place} lies beside the model") as caught:
        load_sb3(path)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert load_sb3(path, statistics)[0] != load_sb3(path, vecnormalize=False)[0]


def test_an_agent_whose_statistics_were_left_behind_gets_a_warning(tmp_path):
    path, statistics = save(agent(PPO, normalize={}, learn=8), tmp_path)
    statistics.unlink()
    for load in (load_sb3, ef.load):
        with pytest.warns(RuntimeWarning, match="trained with VecNormalize") as caught:
            load(path)
        assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        ef.load(path, vecnormalize=False)
        ef.load(save(agent(PPO, learn=8), tmp_path)[0])


def test_load_finds_statistics_unless_there_is_a_choice(tmp_path):
    path, statistics = save(agent(PPO, normalize={}, learn=8), tmp_path)
    normalized, _ = load_sb3(path, statistics)
    assert ef.load(path).policy == ef.load(tmp_path).policy == normalized

    checkpoint = shutil.copy(path, tmp_path / "run_8_steps.zip")
    for model in (path, checkpoint):
        with pytest.warns(RuntimeWarning, match="shares its folder's one file of statistics"):
            assert ef.load(model).policy == normalized
    other = shutil.copy(statistics, tmp_path / "other_vecnormalize.pkl")
    with pytest.warns(RuntimeWarning, match="lies beside the model and is not used"):
        assert ef.load(path).policy != normalized
    other.unlink()
    statistics.rename(tmp_path / "run_vecnormalize_8_steps.pkl")
    assert ef.load(checkpoint).policy == normalized
    with pytest.raises(ef.CheckpointError, match=r"a folder with 2 models\. Name a file"):
        ef.load(tmp_path)


def test_a_loaded_policy_equals_the_plain_one_and_keeps_its_spaces_in_a_file(here, tmp_path):
    policy, weights = load_sb3(*save(agent(TD3, policy_kwargs={"net_arch": [4]}), tmp_path))
    plain, other = ef.MLP([4], "relu", "tanh"), {"env_kwargs": {"acts": "unit"}}
    assert policy == plain
    ef.save_model(tmp_path / "model.safetensors", policy, weights)
    assert not here.evaluate(PROBE, plain, weights, **other).warnings
    with pytest.warns(RuntimeWarning, match="keeps to its own bounds"):
        here.evaluate(PROBE, ef.load(tmp_path / "model.safetensors"), **other)


def test_the_suffix_may_be_left_out_as_when_saving(tmp_path):
    agent(PPO).save(tmp_path / "ppo")
    assert load_sb3(tmp_path / "ppo")[0] == load_sb3(str(tmp_path / "ppo.zip"))[0]


def test_loading_needs_neither_torch_nor_stable_baselines3(tmp_path):
    save(agent(PPO, normalize={}), tmp_path)
    source = """
        import sys
        sys.modules.update(torch=None, stable_baselines3=None, gymnasium=None, cloudpickle=None)
        from evalfleet.importers import load_sb3
        print(load_sb3("model.zip", "vecnormalize.pkl")[1].shape)
    """
    assert run(script(tmp_path, source), tmp_path).stdout == "(4611,)\n"


@pytest.mark.parametrize(
    "name",
    [
        "ppo-CartPole-v1",
        "ppo-Acrobot-v1",
        "dqn-MountainCar-v0",
        "ppo-Pendulum-v1",
        "sac-MountainCarContinuous-v0",
        "ars-Hopper-v3",
        "ars-Swimmer-v3",
        "ppo-Hopper-v3",
    ],
)
def test_an_agent_of_the_rl_zoo_scores_as_in_stable_baselines3(local_fleet, name):
    folder = shared_file("reference/sb3")
    cases = map(json.loads, (folder / "returns.jsonl").read_text().splitlines())
    (expected,) = (case for case in cases if case["folder"] == name)
    loaded = load_sb3(folder / name / "model.zip", next((folder / name).glob("*.pkl"), None))
    result = local_fleet.evaluate(expected["env"], *loaded, seeds=expected["seeds"])
    if name.endswith("v3"):  # MuJoCo's episodes are chaotic.
        assert result.fitness[0] == pytest.approx(np.mean(expected["returns"]), rel=0.1)
    else:
        assert np.isclose(result.returns[0], expected["returns"], rtol=0, atol=1e-3).sum() >= 18
