"""The environments and the torch module that the fixtures were made with. They must not change."""

import os
import time

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

import evalfleet as ef

ENVS = __name__
FAILING_SEED, HANGING_SEED = 13, 99
HANG = "COMPATIBILITY_HANG"  # Where this variable is set, HANGING_SEED never ends.


class Walk(gymnasium.Env):
    """A noisy walk of 4 to 8 steps, by the seed. Odd seeds terminate and even ones truncate."""

    observation_space = spaces.Box(-10, 10, (3,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, noise=0.3):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed, 0
        self.place = self.np_random.uniform(-1, 1, 3)
        return self.observe(), {}

    def step(self, action):
        while self.seed == HANGING_SEED and HANG in os.environ:
            time.sleep(1)
        push = self.push(action)
        self.steps += 1
        self.place += self.noise * self.np_random.uniform(-1, 1, 3) + 0.3 * np.append(push, 0)
        over, odd = self.steps == 4 + self.seed % 5, self.seed % 2 == 1
        info = {"cost": float(np.abs(push).sum()), "place": {"x": self.place[0]}}
        info |= {"is_success": bool(self.place[1] > 0)} if over else {}
        reward = np.nan if self.seed == FAILING_SEED else -(self.place**2).sum()
        return self.observe(), reward, over and odd, over and not odd, info

    def observe(self):
        return self.place.astype(np.float32)

    def push(self, action):
        return np.float64(action)


class Mixed(Walk):
    """Nested spaces, with choices and bits."""

    observation_space = spaces.Dict(place=Walk.observation_space, phase=spaces.Discrete(3))
    action_space = spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(2)])

    def observe(self):
        return {"place": super().observe(), "phase": self.steps % 3}

    def push(self, action):
        return np.float64(action[0]) - 0.5 * np.float64(action[1])


class Pixels(Walk):
    observation_space = spaces.Box(0, 255, (8, 8, 1), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(8, 8, 1), dtype=np.uint8)


class Pair(pettingzoo.ParallelEnv):
    """Two walks side by side. Each agent gets its own reward, less half of the other's."""

    metadata = {"name": "pair"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return Walk.observation_space

    def action_space(self, agent):
        return Walk.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.walks = {"left": Walk(0.3), "right": Walk(0.1)}
        seen = {agent: walk.reset(seed=seed)[0] for agent, walk in self.walks.items()}
        return seen, {agent: {} for agent in self.agents}

    def step(self, actions):
        steps = [walk.step(actions[agent]) for agent, walk in self.walks.items()]
        seen, own, terminated, truncated, info = (
            dict(zip(self.walks, part, strict=True)) for part in zip(*steps, strict=True)
        )
        rewards = {"left": own["left"] - own["right"] / 2, "right": own["right"] - own["left"] / 2}
        if terminated["left"] or truncated["left"]:
            self.agents = []
        return seen, rewards, terminated, truncated, info


@ef.register_module("compatibility/net")
def net(shape, outputs, hidden):
    from torch import nn

    return nn.Sequential(nn.Linear(shape[0], hidden), nn.ELU(), nn.Linear(hidden, outputs))


for kind in (Walk, Mixed, Pixels):
    gymnasium.register(f"compatibility/{kind.__name__}-v0", kind)
pettingzoo.register("parallel", "compatibility/Pair-v0", f"{__name__}:Pair")

WALK, MIXED, PIXELS, PAIR = (
    f"compatibility/{name}-v0" for name in ("Walk", "Mixed", "Pixels", "Pair")
)
