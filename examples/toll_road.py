"""A small environment with a cost, for `budgeted_fqi.py`."""

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 20


class TollRoad(gymnasium.Env):
    """At each step: wait, or drive on for a reward of 1 and pay the toll that is shown.

    The observation is the toll, what has been spent, and the steps that are left.
    """

    observation_space = spaces.Box(0, STEPS, (3,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.spent, self.left = 0.0, STEPS
        return self._next_toll(), {}

    def step(self, action):
        cost = self.toll * action
        self.spent, self.left = self.spent + cost, self.left - 1
        return self._next_toll(), float(action), self.left == 0, False, {"cost": cost}

    def _next_toll(self):
        self.toll = self.np_random.random()
        return np.array([self.toll, self.spent, self.left], np.float32)


gymnasium.register("TollRoad-v0", TollRoad)
