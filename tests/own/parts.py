"""A user's own environments and policies. No worker imports this: it all travels as code."""

import io
import random
import warnings

import gymnasium
import numpy as np
import onnx
import torch
from gymnasium import spaces
from torch import nn

import evalfleet as ef


class Walk(gymnasium.Env):
    """It draws from the global generators too."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, steps=6, pull=0.5):
        self.steps, self.pull, self.wind = steps, pull, np.random.uniform(0, 0.2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = (options or {}).pop("x", self.np_random.uniform(-1, 1)), 0
        return np.float32([self.x, self.t]), {}

    def step(self, action):
        self.x += self.pull * float(action[0]) + self.wind * random.random()
        self.t += 1
        return (
            np.float32([self.x, self.t]),
            -abs(self.x),
            False,
            self.t >= self.steps,
            {"x": self.x},
        )


class Echo(gymnasium.Env):
    """It pays the sum of each action, for three steps."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Box(-1, 1, (1,))
        self.action_space = actions or spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        if isinstance(self.action_space, spaces.Tuple | spaces.Dict):
            action = spaces.flatten(self.action_space, action)
        paid = len(action) if isinstance(action, str) else action
        return self.observation_space.sample(), float(np.sum(paid)), self.t == 3, False, {}


def module_of(inputs, outputs, middle=nn.Tanh, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, 5), middle(), nn.Linear(5, outputs))


def exported(module, *examples, **options):
    """As torch's own exporter writes it."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, examples, file := io.BytesIO(), dynamo=False, **options)
    return onnx.load_model_from_string(file.getvalue())


def loaded(model, folder, **options):
    (path := folder / "policy.onnx").write_bytes(model.SerializeToString())
    return ef.load(path, **options)


def as_action(outputs, space):
    """What an MLP's outputs stand for."""
    outputs = np.asarray(outputs).ravel()
    if isinstance(space, spaces.Discrete):
        return int(outputs.argmax())
    return outputs.clip(space.low, space.high).astype(space.dtype)


def acting(module, space):
    return lambda seen: as_action(
        module(torch.tensor(seen, dtype=torch.float32)[None]).detach(), space
    )
