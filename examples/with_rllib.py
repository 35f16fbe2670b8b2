"""Trains RLlib's PPO on CartPole, and scores it while it trains. Needs `ray[rllib]` and torch.

python examples/with_rllib.py [--iterations N] [--connect HOST:PORT]

The module travels as code, so a service needs `--allow-code`, and its evaluators need RLlib.
"""

import argparse

import ray
import torch
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import Columns
from ray.rllib.core.rl_module import RLModule

import evalfleet as ef

ENV = "CartPole-v1"


class Logits(torch.nn.Module):
    """An RLModule with no memory and Discrete actions, as a module from observations to logits."""

    def __init__(self, module: RLModule) -> None:
        super().__init__()
        self.module = module

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        outputs = self.module.forward_inference({Columns.OBS: observations})
        return outputs[Columns.ACTION_DIST_INPUTS]


def build() -> Algorithm:
    ray.init(address="local", num_cpus=1, include_dashboard=False)
    config = (
        PPOConfig()
        .environment(ENV)
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=2_000, num_epochs=6, lr=3e-4, vf_loss_coeff=0.01)
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .debugging(seed=0)
    )
    return config.build_algo()


def train(algorithm: Algorithm, scorer: ef.BackgroundScorer) -> None:
    """One iteration, whose weights are then scored during the next."""
    step = int(algorithm.train()["num_env_steps_sampled_lifetime"])
    module = algorithm.get_module()
    scorer.submit(step, Logits(module), state=module.get_state())


def show(label: str, evaluation: ef.Evaluation) -> None:
    summary = evaluation.summary
    interval = f"{summary.mean:.1f} [{summary.mean_low:.1f}, {summary.mean_high:.1f}]"
    print(f"{label} {evaluation.step:,}, weights {evaluation.digest[:8]}: {interval}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=10, help="of training")
    parser.add_argument("--connect", metavar="HOST:PORT", help="a scheduler; the default is none")
    arguments = parser.parse_args()

    algorithm = build()
    fleet = ef.connect(arguments.connect) if arguments.connect else ef.local(workers=1)
    with fleet, ef.BackgroundScorer(fleet, ENV, episodes=20) as scorer:
        for _ in range(arguments.iterations):
            train(algorithm, scorer)
            for evaluation in scorer.poll():
                show("Step", evaluation)

    for evaluation in scorer.poll():  # Those that came after the last iteration
        show("Step", evaluation)
    show(f"On {scorer.final.summary.episodes} fresh seeds, the best is step", scorer.final)
    algorithm.get_module().set_state(scorer.best_state)  # Ready for `save_to_path`
    algorithm.stop()
    ray.shutdown()


if __name__ == "__main__":
    main()
