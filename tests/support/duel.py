"""A PettingZoo parallel environment of two agents, whose rewards tell their actions apart."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Duel(ParallelEnv):
    """Shows 3 for ten steps. Left earns `left - right`, and right earns `10 * right + left`."""

    metadata = {"name": "duel"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return spaces.Box(-100, 100, (1,))

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return self._for_each(np.full(1, 3, np.float32)), self._for_each({})

    def step(self, actions):
        left, right = float(actions["left"][0]), float(actions["right"][0])
        self.steps += 1
        if over := self.steps == 10:
            self.agents = []
        rewards = {"left": left - right, "right": 10 * right + left}
        seen = self._for_each(np.full(1, 3, np.float32))
        return seen, rewards, self._for_each(over), self._for_each(False), self._for_each({})

    def _for_each(self, value):
        return dict.fromkeys(self.possible_agents, value)
