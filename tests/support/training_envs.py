"""Environments for versions, open-ended jobs, exploration, samples and teams."""

import importlib.util
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Stand(gymnasium.Env):
    """Shows 3 and pays its action, for `steps` steps. A linear MLP for it has two parameters."""

    observation_space = spaces.Box(-100, 100, (1,))
    action_space = spaces.Box(-100, 100, (1,))

    def __init__(self, steps=1):
        self.length = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed, 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), self.reward(action), self.steps == self.length, False, self.info()

    def observe(self):
        return np.full(self.observation_space.shape, 3, np.float32)

    def reward(self, action):
        return float(action[0])

    def info(self):
        return {}


class Choices(Stand):
    """One of 1, 2 and 3, which it pays."""

    action_space = spaces.Discrete(3, start=1)

    def reward(self, action):
        return float(action)


class Switches(Stand):
    action_space = spaces.MultiBinary(2)


class Unbounded(Stand):
    action_space = spaces.Box(-np.inf, np.inf, (1,))


class Dawdles(Stand):
    """Pays the seed. One episode in four is far slower, so later ones overtake it."""

    def reward(self, action):
        time.sleep(0.001 if self.seed % 4 else 0.05)
        return float(self.seed)


class Fragile(Stand):
    def reward(self, action):
        if self.seed % 8 == 0:
            raise RuntimeError("broken")
        return 1.0


class Match(Stand):
    """Step `k` costs `k`. The last step alone says whether it was won: on a seed below 10."""

    def info(self):
        ending = {"is_success": self.seed < 10} if self.steps == self.length else {}
        return {
            "cost": np.float32(self.steps),
            "ball": {"height": -self.steps},
            "who": "me",
        } | ending


class Screen(Stand):
    """Draws each large observation into the same buffer."""

    observation_space = spaces.Box(0, 255, (50, 40), np.uint8)

    def __init__(self):
        super().__init__(steps=70)
        self.buffer = np.zeros((50, 40), np.uint8)

    def observe(self):
        self.buffer[:] = self.np_random.integers(256, size=(50, 40))
        return self.buffer


for kind in (Stand, Choices, Switches, Unbounded, Dawdles, Fragile, Match, Screen):
    gymnasium.register(f"training/{kind.__name__}-v0", kind)


if importlib.util.find_spec("pettingzoo"):
    import pettingzoo

    pettingzoo.register("parallel", "training/Shift-v0", "tests.support.shift:Shift")
    pettingzoo.register("parallel", "training/Duel-v0", "tests.support.duel:Duel")
