"""An environment whose reward gives the action away. Workers import this module."""

import gymnasium
import numpy as np
from gymnasium import spaces

PROBE = "test/Probe-v0"
SPACES = {
    "box": lambda: spaces.Box(np.float32([-1, 0, -5]), np.float32([1, 10, 2])),
    "matrix": lambda: spaces.Box(-2, 2, (2, 3), np.float64),
    "image": lambda: spaces.Box(0, 255, (3, 36, 36), np.uint8),
    "discrete": lambda: spaces.Discrete(5),
    "offset": lambda: spaces.Discrete(5, start=-2),
    "multi-discrete": lambda: spaces.MultiDiscrete([3, 4]),
    "multi-binary": lambda: spaces.MultiBinary(4),
    "dict": lambda: spaces.Dict([(key, SPACES[key]()) for key in ("matrix", "box")]),
    "mixed": lambda: spaces.Dict(
        {key: SPACES[key]() for key in ("multi-binary", "box", "discrete", "multi-discrete")}
    ),
}


class Probe(gymnasium.Env):
    """One step from a random observation. No two actions pay the same."""

    def __init__(self, sees="box", acts="box"):
        print("A banner, as many simulators have.", flush=True)
        self.observation_space, self.action_space = SPACES[sees](), SPACES[acts]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        values = np.ravel(action).astype(float)
        return self.observation, float(values @ np.e ** -np.arange(len(values))), True, False, {}


gymnasium.register(PROBE, Probe)
