"""Stable-Baselines3's evaluate_policy, on a PPO model and 64 environments."""

from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.contestants import Evaluate, Score
from benchmarks.policies.layout import Array
from benchmarks.workloads import Workload

ENVIRONMENTS = 64


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    # SubprocVecEnv has a process an environment, whose pipe costs more than so cheap a step.
    envs = DummyVecEnv([lambda: gym.make(workload.env)] * ENVIRONMENTS)
    model = PPO("MlpPolicy", envs, device="cpu")
    actor = [
        *model.policy.mlp_extractor.policy_net.parameters(),
        *model.policy.action_net.parameters(),
    ]

    def evaluate(weights: Array, seed: int) -> Score:
        (row,) = weights
        torch.nn.utils.vector_to_parameters(torch.tensor(row), actor)
        envs.seed(seed * ENVIRONMENTS)
        returns, lengths = evaluate_policy(
            model, envs, workload.episodes, return_episode_rewards=True, warn=False
        )
        return Score(int(sum(lengths)), float(sum(returns)))

    yield evaluate
