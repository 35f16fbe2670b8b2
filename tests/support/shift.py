"""A PettingZoo parallel environment whose agents come and go."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Shift(ParallelEnv):
    """The agent "early" leaves, and "late" joins at the second step.

    With `uneven`, "late" sees more than the others, and has a choice where they have reals.
    """

    metadata = {"name": "shift"}  # noqa: RUF012
    possible_agents = ("steady", "early", "late")

    def __init__(self, uneven=False):
        self.odd_one = "late" if uneven else None

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (4 if agent == self.odd_one else 2,))

    def action_space(self, agent):
        return spaces.Discrete(3, start=1) if agent == self.odd_one else spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self.random, self.steps, self.mood = np.random.default_rng(seed), 0, 0.0
        self.ends = {"steady": 8 + seed % 3, "early": 3 + seed % 4, "late": 9}
        self.agents = ["steady", "early"]
        return self._observe(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.steps += 1
        rewards = {agent: float(np.sum(actions[agent])) + self.mood for agent in self.agents}
        self.mood = np.tanh(sum(rewards.values()) / 4)
        if self.steps == 2:
            self.agents, rewards["late"] = [*self.agents, "late"], 0.0
        over = {agent: self.steps >= self.ends[agent] for agent in self.agents}
        truncated = {agent: over[agent] and agent == "steady" for agent in over}
        terminated = {agent: over[agent] and agent != "steady" for agent in over}
        self.agents = [agent for agent in over if not over[agent]]
        infos = {agent: {"worked": 1} for agent in actions}
        return self._observe(over), rewards, terminated, truncated, infos

    def _observe(self, agents):
        shapes = {agent: self.observation_space(agent).shape for agent in agents}
        return {a: np.float32(self.random.normal(self.mood, 1, n)) for a, n in shapes.items()}
