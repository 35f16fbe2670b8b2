"""Small environments whose right results are known. Workers import this module."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    """Pays `reward()` for `length()` steps. A linear MLP for it has two parameters."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        reward = self.reward(action)
        return np.zeros(1, np.float32), reward, self.steps >= self.length(), False, {}

    def reward(self, action):
        return 1.0

    def length(self):
        return 1


def registered(kind):
    """Registers a class as `test/ItsName-v0`."""
    gymnasium.register(f"test/{kind.__name__}-v0", kind)
    return kind


@registered
class SeedEcho(Toy):
    def reward(self, action):
        return float(self.seed)
