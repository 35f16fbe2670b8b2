"""The peer of `benchmarks.study`: a process pool over `load` and `evaluate_policy`.

Its arguments are the RL Zoo's folder, the episodes, the processes, and the environments that each
agent steps at once. It prints the steps that it played, and writes no report.
"""

import multiprocessing
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv


def score(file: Path, episodes: int, count: int) -> int:
    algorithm = getattr(sb3, file.parent.parent.name.upper())
    model = algorithm.load(file, device="cpu", custom_objects={"buffer_size": 1})
    envs = DummyVecEnv([partial(gym.make, file.stem, disable_env_checker=True)] * count)
    envs.seed(0)
    _, lengths = evaluate_policy(model, envs, episodes, return_episode_rewards=True, warn=False)
    envs.close()
    return int(sum(lengths))


def main(logs: Path, episodes: int, processes: int, envs: int) -> None:
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    # It forks after the imports, so that they are paid for once.
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        files = sorted(logs.glob("*/*/*.zip"))
        print(sum(pool.imap_unordered(partial(score, episodes=episodes, count=envs), files)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
