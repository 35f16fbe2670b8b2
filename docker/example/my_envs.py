"""Importing this registers `Thermostat-v0`. Name it in `envModules` or `--env-module`."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Thermostat(gymnasium.Env):
    """Keep a draughty room at its set point. The observation is how far off it is."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error = self.np_random.uniform(-3, 3)
        return np.array([self.error], np.float32), {}

    def step(self, action):
        self.error += float(action[0]) + self.np_random.uniform(-0.3, 0.1)
        return np.array([self.error], np.float32), -abs(self.error), False, False, {}


gymnasium.register("Thermostat-v0", Thermostat, max_episode_steps=50)
