"""Environments as people really write them. Workers import this module."""

import argparse
import json
import random
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo

from tests.support.duel import Duel
from tests.support.envs import Toy

if Path(sys.argv[0]).name == "child.py":  # Under pytest the arguments would be pytest's.
    argparse.ArgumentParser().parse_args()

OWN_GENERATOR = random.Random()


def registered(kind):
    gymnasium.register(f"quirk/{kind.__name__}-v0", kind)
    return kind


class Late(Toy):
    """From seed 10 on, which is after any probe, each of its 20 steps pays a draw."""

    def reset(self, *, seed=None, options=None):
        if seed >= 10:
            self.prepare(seed)
        return super().reset(seed=seed)

    def prepare(self, seed):
        pass

    def reward(self, action):
        return float(self.draw()) if self.seed >= 10 else 0.0

    def length(self):
        return 20


@registered
class SeedsRandom(Late):
    prepare, draw = staticmethod(random.seed), staticmethod(random.random)


@registered
class NeverSeedsNumpy(Late):
    draw = staticmethod(np.random.random)


@registered
class SharesAGenerator(Late):
    prepare, draw = staticmethod(OWN_GENERATOR.seed), staticmethod(OWN_GENERATOR.random)


@registered
class SharesAnAttribute(Late):
    def prepare(self, seed):
        type(self).level = seed

    def draw(self):
        return self.level


@registered
class DrawsWhenBuilt(Late):
    def __init__(self):
        self.level = np.random.random()

    def draw(self):
        return self.level


@registered
class SeedsWhenBuilt(Late):
    draw = staticmethod(np.random.random)

    def __init__(self):
        np.random.seed(0)


@registered
class CachesADraw(Late):
    cache = None

    def draw(self):
        self.cache = self.cache or random.random()
        return self.cache


@registered
class CountsHits(Toy):
    """Only its info shows that it outlasts a reset."""

    hits = 0

    def step(self, action):
        self.hits += 1
        return *super().step(action)[:4], {"hits": self.hits}


@registered
class Singleton(Toy):
    """Like a simulator with one connection: building one sets up the world for all."""

    def __init__(self, gravity=1):
        type(self).gravity = gravity

    def reward(self, action):
        return self.gravity


@registered
class UsesTorch(Toy):
    def reward(self, action):
        return sys.modules["torch"].rand(1).item()


@registered
class ParsesWhenBuilt(Toy):
    def __init__(self):
        argparse.ArgumentParser().parse_args()


@registered
class ThreeLives(gymnasium.Wrapper):
    metadata = gymnasium.Env.metadata  # Gymnasium 1.0's `make` refuses a wrapper's property.

    def __init__(self):
        super().__init__(gymnasium.make("MountainCar-v0"))

    def reset(self, *, seed=None, options=None):
        self.lives = 3
        return self.env.reset(seed=seed)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.lives -= terminated or truncated
        if self.lives and (terminated or truncated):
            observation, _ = self.env.reset()
        return observation, reward, not self.lives, False, info


gymnasium.register("quirk/ThreeLivesLimited-v0", ThreeLives, max_episode_steps=450)
gymnasium.register("quirk/MadeByAFactory-v0", lambda: gymnasium.make("MountainCar-v0"))


@registered
class ReadsAFile(Toy):
    def __init__(self, settings):
        path = Path(settings["level"][0])
        self.pay = json.loads((path / "pay" if path.is_dir() else path).read_text())

    def reward(self, action):
        return self.pay


@registered
class Ragged(Toy):
    """Its info has a vector with as many values as the seed says, and none on seed 0."""

    def step(self, action):
        *step, _ = super().step(action)
        return *step, {"hits": np.arange(1, self.seed + 1)} if self.seed else {}

    def reward(self, action):
        return np.nan if self.seed == 13 else 1.0


@registered
class WinsOnOddSeeds(Toy):
    def step(self, action):
        *step, _ = super().step(action)
        return *step, {"score": {"home": 1}} | ({"is_success": True} if self.seed % 2 else {})


for wrapper in (gymnasium.wrappers.NormalizeObservation, gymnasium.wrappers.NormalizeReward):
    gymnasium.register(
        f"quirk/{wrapper.__name__}-v0", lambda w=wrapper: w(gymnasium.make("Pendulum-v1"))
    )


class Lingering(Duel):
    """Leaves its agents listed once they have all finished. Left may finish at an earlier step."""

    def __init__(self, flag="terminated", left_ends=10):
        self.flag, self.ends = flag, {"left": left_ends, "right": 10}

    def step(self, actions):
        seen, rewards, _, never, infos = super().step(actions)
        self.agents = list(self.possible_agents)
        ends = {agent: self.steps == end for agent, end in self.ends.items()}
        flags = (ends, never) if self.flag == "terminated" else (never, ends)
        return seen, rewards, *({a: part[a] for a in ends} for part in flags), infos


pettingzoo.register("parallel", "quirk/Lingering-v0", Lingering)
