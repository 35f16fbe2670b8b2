"""Model files for CartPole, and a trainer's files."""

from pathlib import Path

import evalfleet as ef

POLICY = ef.MLP(bias=False)


def weights(skill):
    """It balances for longer as `skill` goes from 0 to 1."""
    return [0, 0, 0, 0, 0, 0, 1, skill**2 / 10]


def save(path, skill=0.5, env="CartPole-v1", **metadata):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    ef.save_model(path, POLICY, weights(skill), {"env": env, **metadata})


def save_normalised_ppo(folder):
    """A zip and its statistics, as `CheckpointCallback` writes them. Gives their paths."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import CheckpointCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env("CartPole-v1", seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0, device="cpu")
    model.learn(64, CheckpointCallback(64, folder, save_vecnormalize=True))
    return Path(folder, "rl_model_64_steps.zip"), Path(folder, "rl_model_vecnormalize_64_steps.pkl")
