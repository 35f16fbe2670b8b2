"""Small Stable-Baselines3 agents, and their files."""

import inspect
import io
import zipfile

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tests.importers.probe import Probe

torch.set_num_threads(1)  # Such small networks are far slower on several, beside other tests.


def agent(
    algorithm, sees="box", acts="box", normalize=None, policy=None, steps=1, learn=0, **settings
):
    """Its weights are large, so that clipping, clamping and squashing all matter."""
    env = DummyVecEnv([lambda: Probe(sees, acts, steps)])
    if normalize is not None:
        env = VecNormalize(env, **normalize)
    small = {"buffer_size": 50, "learning_starts": 4, "batch_size": 4, "n_steps": 8, "n_epochs": 1}
    small |= {"n_delta": 1, "n_critic_updates": 1, "cg_max_steps": 1}
    taken = inspect.signature(algorithm).parameters
    if "buffer_size" in taken:  # There it is the length of a return, and not of a rollout.
        del small["n_steps"]
    settings = {name: value for name, value in small.items() if name in taken} | settings
    kind = "MultiInput" if isinstance(env.observation_space, spaces.Dict) else "Mlp"
    memory = "Lstm" if algorithm.__name__ == "RecurrentPPO" else ""
    model = algorithm(policy or f"{kind}{memory}Policy", env, seed=0, device="cpu", **settings)
    for _ in range(10):
        env.reset()
    with torch.no_grad():
        for tensor in model.policy.parameters():
            tensor.normal_(0, 1.5 / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.2)
            if tensor.ndim > 1 and tensor[0].numel() > 15:  # Or an image's mean would decide all.
                tensor -= tensor.mean(tuple(range(1, tensor.ndim)), keepdim=True)
                tensor *= 1.3
    return model.learn(learn) if learn else model


def rewards_of(model, seeds, deterministic=True, env=None):
    """What the agent earns when Stable-Baselines3 itself chooses the actions."""
    env, statistics = env or model.get_env().unwrapped.envs[0], model.get_vec_normalize_env()
    is_masked = "action_masks" in inspect.signature(model.predict).parameters
    returns = np.zeros(len(seeds))
    for place, seed in enumerate(seeds):
        (observation, _), state, done = env.reset(seed=seed), None, False
        while not done:
            seen = statistics.normalize_obs(observation) if statistics else observation
            masks = {"action_masks": env.action_masks()} if is_masked else {}
            action, state = model.predict(seen, state, deterministic=deterministic, **masks)
            observation, reward, done, *_ = env.step(action)
            returns[place] += reward
    return returns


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
