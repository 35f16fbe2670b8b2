"""An environment in Python, one with a compiled form, and a torch module. Workers import this."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces
from torch import nn

import evalfleet as ef


def advance(env, action):
    env.x += 0.5 * float(action[0]) + 0.3
    return -abs(env.x), env.x > 1.5


def observe(env):
    return env.x, -2 * env.x


class Slope(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return np.array(observe(self)), {}

    def step(self, action):
        reward, terminated = advance(self, action)
        return np.array(observe(self)), reward, terminated, False, {"x": self.x}


class WindySlope(Slope):
    """It draws from the global generators, and gives a vector on some steps only."""

    def __init__(self):
        self.wind = np.random.uniform(0, 0.2)

    def step(self, action):
        self.x += self.wind * random.random()
        *step, info = super().step(action)
        return *step, info | ({"gust": [self.wind, self.x]} if self.x > 0 else {})


gymnasium.register("parts/Slope-v0", Slope)
gymnasium.register("parts/WindySlope-v0", WindySlope)
ef.register_compiled("parts/Slope-v0", advance=advance, observe=observe, state={"x": (-3, 3)})


@ef.register_module("parts/mlp")
def mlp(shape, outputs):
    return nn.Sequential(nn.Linear(shape[0], 4), nn.Tanh(), nn.Linear(4, outputs))
