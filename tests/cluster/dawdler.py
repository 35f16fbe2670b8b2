"""An environment that takes as long as a test needs. Pods get this file from a ConfigMap."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Dawdler(gymnasium.Env):
    """From `first_slow_seed` on, an episode takes `pause` seconds, until the file `hurry` exists.

    Its return depends on the seed and the weights alone.
    """

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-9, 9, (1,))

    def __init__(self, pause=0, first_slow_seed=0, hurry="none"):
        self.pause, self.first_slow_seed, self.hurry = pause, first_slow_seed, Path("/tmp", hurry)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.slow = seed >= self.first_slow_seed
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        until = time.monotonic() + self.pause * self.slow
        while time.monotonic() < until and not self.hurry.exists():
            time.sleep(0.05)
        return np.zeros(1, np.float32), float(action[0]), True, False, {}


gymnasium.register("test/Dawdler-v0", Dawdler)
