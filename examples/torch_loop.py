"""Trains CartPole by policy gradient, and scores it while it trains. Needs the `torch` extra.

python examples/torch_loop.py [--updates N] [--connect HOST:PORT] [--best FILE]

The module travels as code, so a service needs `--allow-code`.
"""

import argparse

import gymnasium
import torch
from torch import nn
from torch.distributions import Categorical

import evalfleet as ef

ENV, DISCOUNT = "CartPole-v1", 0.99
STEPS_AN_UPDATE, UPDATES_A_SCORE = 1_000, 4


def play(env: gymnasium.Env, module: nn.Module) -> list[tuple]:
    """One episode with sampled actions: each step's observation, action and discounted return."""
    (observation, _), steps, done = env.reset(), [], False
    while not done:
        seen = torch.tensor(observation)
        with torch.no_grad():
            action = Categorical(logits=module(seen)).sample()
        observation, reward, terminated, truncated, _ = env.step(action.item())
        steps.append((seen, action, reward))
        done = terminated or truncated
    future = torch.tensor(0.0)
    return [(seen, action, future := pay + DISCOUNT * future) for seen, action, pay in steps[::-1]]


def update(env: gymnasium.Env, module: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    """One step of REINFORCE. Gives the number of environment steps that it took."""
    steps = []
    while len(steps) < STEPS_AN_UPDATE:
        steps += play(env, module)
    observations, actions, returns = map(torch.stack, zip(*steps, strict=True))
    advantages = (returns - returns.mean()) / returns.std()
    optimiser.zero_grad()
    (-Categorical(logits=module(observations)).log_prob(actions) * advantages).mean().backward()
    optimiser.step()
    return len(steps)


def show(label: str, evaluation: ef.Evaluation) -> None:
    summary = evaluation.summary
    interval = f"{summary.mean:.1f} [{summary.mean_low:.1f}, {summary.mean_high:.1f}]"
    print(f"{label} {evaluation.step:,}, weights {evaluation.digest[:8]}: {interval}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--updates", type=int, default=40, help="of the weights")
    parser.add_argument("--connect", metavar="HOST:PORT", help="a scheduler; the default is none")
    parser.add_argument("--best", metavar="FILE", help="a file for the best state dict")
    arguments = parser.parse_args()

    torch.set_num_threads(1)  # The other cores are for evaluation.
    torch.manual_seed(0)
    env = gymnasium.make(ENV)
    env.reset(seed=0)
    module = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
    optimiser = torch.optim.Adam(module.parameters(), lr=0.02)

    fleet = ef.connect(arguments.connect) if arguments.connect else ef.local(workers=1)
    with fleet, ef.BackgroundScorer(fleet, ENV, episodes=20) as scorer:
        step = 0
        scorer.submit(step, module, state=module.state_dict())
        for count in range(1, arguments.updates + 1):
            step += update(env, module, optimiser)
            if count % UPDATES_A_SCORE == 0 or count == arguments.updates:
                scorer.submit(step, module, state=module.state_dict())
            for evaluation in scorer.poll():
                show("Step", evaluation)

    for evaluation in scorer.poll():  # Those that came after the last update
        show("Step", evaluation)
    show(f"On {scorer.final.summary.episodes} fresh seeds, the best is step", scorer.final)
    if arguments.best:
        torch.save(scorer.best_state, arguments.best)


if __name__ == "__main__":
    main()
