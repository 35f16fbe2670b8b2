"""Runs as the RL Zoo saves them, and scores as it takes them."""

from collections import OrderedDict

import numpy as np
import yaml


def save_run(root, model, env, config, **arguments):
    """Gives the run's folder."""
    folder = root / "logs" / type(model).__name__.lower() / f"{env}_1"
    (settings := folder / env).mkdir(parents=True)
    model.save(folder / f"{env}.zip")
    if statistics := model.get_vec_normalize_env():
        statistics.save(settings / "vecnormalize.pkl")
    arguments = {"algo": folder.parent.name, "env": env, "env_kwargs": None, "seed": 7} | arguments
    for name, values in (("config.yml", config), ("args.yml", arguments)):
        (settings / name).write_text(yaml.dump(OrderedDict(values)))
    return folder


def zoo_returns(model, seeds, most_steps=np.inf):
    """Greedy, on the model's own vector environment, and as its `Monitor` counts an episode."""
    env, returns = model.get_env(), []
    if statistics := model.get_vec_normalize_env():
        statistics.training = False
    for seed in seeds:
        env.seed(seed)
        observation, state, starts, info, steps = env.reset(), None, None, {}, 0
        while "episode" not in info and steps < most_steps:
            action, state = model.predict(observation, state, starts, deterministic=True)
            observation, _, starts, (info,) = env.step(action)
            steps += 1
        returns.append(info["episode"]["r"])
    return returns
