"""Trains PPO on CartPole, and scores its checkpoints while it trains. Needs the `sb3` extra.

python examples/ppo.py [--steps N] [--connect HOST:PORT] [--best FILE]
"""

import argparse

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import evalfleet as ef
from evalfleet.sb3 import EvalCallback

ENV, NAME = "CartPole-v1", "cartpole-ppo"


def show(label: str, summary: ef.Summary) -> None:
    print(f"{label}: {summary.mean:.1f} [{summary.mean_low:.1f}, {summary.mean_high:.1f}]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=30_000, help="of training")
    parser.add_argument("--connect", metavar="HOST:PORT", help="a scheduler; the default is none")
    parser.add_argument("--best", metavar="FILE", help="a safetensors file for the best version")
    arguments = parser.parse_args()

    torch.set_num_threads(1)  # The other cores are for evaluation.
    envs = VecNormalize(make_vec_env(ENV, n_envs=8, seed=1), norm_reward=False)
    settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    model = PPO("MlpPolicy", envs, learning_rate=1e-3, seed=1, device="cpu", **settings)

    with ef.connect(arguments.connect) if arguments.connect else ef.local(workers=1) as fleet:
        callback = EvalCallback(
            fleet, ENV, NAME, every=2_048, episodes=100, best_model_path=arguments.best
        )
        model.learn(arguments.steps, callback)

    for evaluation in callback.evaluations:
        show(f"{NAME}@{evaluation.version}, step {evaluation.step:,}", evaluation.summary)
    final = callback.final
    show(f"Best, {NAME}@{final.version}, on {final.summary.episodes:,} fresh seeds", final.summary)


if __name__ == "__main__":
    main()
