"""An environment whose reward gives the action away. Workers import this module."""

import gymnasium
import numpy as np
from gymnasium import spaces

PROBE = "test/Probe-v0"
SPACES = {
    "box": lambda: spaces.Box(np.float32([-1, 0, -5]), np.float32([1, 10, 2])),
    "matrix": lambda: spaces.Box(-2, 2, (2, 3), np.float64),
    "image": lambda: spaces.Box(0, 255, (3, 36, 36), np.uint8),
    "photo": lambda: spaces.Box(0, 255, (36, 40, 3), np.uint8),
    "integers": lambda: spaces.Box(0, 5, (2,), np.int64),
    "unit": lambda: spaces.Box(-1, 1, (3,)),
    "discrete": lambda: spaces.Discrete(5),
    "offset": lambda: spaces.Discrete(5, start=-2),
    "multi-discrete": lambda: spaces.MultiDiscrete([3, 4]),
    "multi-binary": lambda: spaces.MultiBinary(4),
    "dict": lambda: spaces.Dict([(key, SPACES[key]()) for key in ("matrix", "box")]),
    "dict-reversed": lambda: spaces.Dict([(key, SPACES[key]()) for key in ("box", "matrix")]),
    "dict-with-photo": lambda: spaces.Dict(
        {key: SPACES[key]() for key in ("photo", "box", "discrete")}
    ),
    "goals": lambda: spaces.Dict(
        {key: SPACES["box"]() for key in ("observation", "achieved_goal", "desired_goal")}
    ),
    "other-multi-discrete": lambda: spaces.MultiDiscrete([4, 3]),
    "other-matrix": lambda: spaces.Box(-2, 2, (3, 2), np.float64),
    "mixed": lambda: spaces.Dict(
        {key: SPACES[key]() for key in ("multi-binary", "box", "discrete", "multi-discrete")}
    ),
}


class Probe(gymnasium.Env):
    """Each observation is random. No two actions pay the same."""

    def __init__(self, sees="box", acts="box", steps=1):
        print("A banner, as many simulators have.", flush=True)
        self.observation_space, self.action_space = SPACES[sees](), SPACES[acts]()
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.left = self.steps
        return self.observation_space.sample(), {}

    def step(self, action):
        values = np.ravel(action).astype(float)
        self.left -= 1
        reward = float(values @ np.e ** -np.arange(len(values))) * (1 + self.left / 7)
        return self.observation_space.sample(), reward, not self.left, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.linalg.norm(achieved_goal - desired_goal, axis=-1)

    def action_masks(self):
        """Every other choice, and others at each step."""
        space = self.action_space
        count = 2 * space.n if isinstance(space, spaces.MultiBinary) else spaces.flatdim(space)
        return np.arange(count) % 2 == self.left % 2


gymnasium.register(PROBE, Probe)
