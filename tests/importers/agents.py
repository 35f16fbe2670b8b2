"""Small Stable-Baselines3 agents, and their files."""

import inspect
import io
import zipfile

import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tests.importers.probe import Probe


def agent(algorithm, sees="box", acts="box", normalize=None, policy=None, **settings):
    """Its weights are large, so that clipping, clamping and squashing all matter."""
    env = DummyVecEnv([lambda: Probe(sees, acts)])
    if normalize is not None:
        env = VecNormalize(env, **normalize)
    if "buffer_size" in inspect.signature(algorithm).parameters:
        settings["buffer_size"] = 1
    policy = policy or ("MultiInputPolicy" if sees in ("dict", "mixed") else "MlpPolicy")
    model = algorithm(policy, env, seed=0, device="cpu", **settings)
    for _ in range(10):
        env.reset()
    with torch.no_grad():
        for tensor in model.policy.parameters():
            tensor.normal_(0, 1.5 / tensor.shape[1] ** 0.5 if tensor.ndim == 2 else 0.2)
    return model


def rewards_of(model, seeds, deterministic=True):
    """What the agent earns when Stable-Baselines3 itself chooses the actions."""
    env, statistics = model.get_env().unwrapped.envs[0], model.get_vec_normalize_env()
    rewards = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        if statistics:
            observation = statistics.normalize_obs(observation)
        rewards.append(env.step(model.predict(observation, deterministic=deterministic)[0])[1])
    return np.array(rewards)


def save(model, folder):
    """The arguments of `load_sb3`."""
    model.save(folder / "model.zip")
    if statistics := model.get_vec_normalize_env():
        statistics.save(folder / "vecnormalize.pkl")
    return folder / "model.zip", statistics and folder / "vecnormalize.pkl"


def rewrite(path, name, change):
    """Replace a member of an archive with `change(its bytes)`, or drop it if that is None."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, contents in members.items():
            if contents is not None:
                archive.writestr(member, contents)


def rewrite_tensors(path, change=lambda state: state, **how):
    def resave(contents):
        torch.save(change(torch.load(io.BytesIO(contents))), saved := io.BytesIO(), **how)
        return saved.getvalue()

    rewrite(path, "policy.pth", resave)
