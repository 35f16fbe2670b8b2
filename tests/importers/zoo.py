"""Runs as the RL Zoo saves them, and scores as it takes them."""

from collections import OrderedDict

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


def zoo_returns(model, seeds):
    """Greedy, on the model's own vector environment, and as its `Monitor` counts an episode."""
    env, returns = model.get_env(), []
    if statistics := model.get_vec_normalize_env():
        statistics.training = False
    for seed in seeds:
        env.seed(seed)
        observation, state, starts, info = env.reset(), None, None, {}
        while "episode" not in info:
            action, state = model.predict(observation, state, starts, deterministic=True)
            observation, _, starts, (info,) = env.step(action)
        returns.append(info["episode"]["r"])
    return returns
