"""Small environments whose right results are known. Workers import this module."""

import collections
import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

import tests.support.training_envs  # noqa: F401


class Toy(gymnasium.Env):
    """Pays `reward()` for `length()` steps. A linear MLP for it has two parameters."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps = seed, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        reward = self.reward(action)
        return np.zeros(1, np.float32), reward, self.steps >= self.length(), False, {}

    def reward(self, action):
        return 1.0

    def length(self):
        return 1


def registered(kind):
    """Registers a class as `test/ItsName-v0`."""
    gymnasium.register(f"test/{kind.__name__}-v0", kind)
    return kind


@registered
class SeedEcho(Toy):
    def reward(self, action):
        return float(self.seed)


@registered
class ShortOrLong(Toy):
    def length(self):
        return 100 if self.seed % 2 else 5


@registered
class ActionEcho(Toy):
    action_space = spaces.Box(0, 10, (1,))

    def reward(self, action):
        return float(action[0])


@registered
class NanIfPushed(Toy):
    def reward(self, action):
        return float("nan") if action[0] > 0.5 else float(action[0])


@registered
class RaisesOn13(Toy):
    def reward(self, action):
        if self.seed == 13:
            raise RuntimeError("unlucky")
        return 1.0


@registered
class Slow(Toy):
    """Pays the seed at each of `steps` steps, which take `seconds` times $SLOWDOWN each."""

    def __init__(self, seconds=0.01, steps=1):
        self.seconds, self.length = seconds * float(os.environ.get("SLOWDOWN", 1)), lambda: steps

    def reward(self, action):
        time.sleep(self.seconds)
        return float(self.seed)


@registered
class Pays(Toy):
    """Pays `rewards[seed]`, doubled if `bonus` arrived as an int."""

    def __init__(self, rewards, bonus=0.0):
        self.rewards, self.factor = rewards, 2 if type(bonus) is int else 1

    def reward(self, action):
        return self.rewards[self.seed] * self.factor


@registered
class Pid(Toy):
    def reward(self, action):
        return float(os.getpid())


@registered
class Remembers(Toy):
    """Keeps state through a reset: a new instance pays 1, and a used one more."""

    episodes = 0

    def reward(self, action):
        self.episodes += 1
        return float(self.episodes)


TALLIES = collections.defaultdict(collections.Counter)


@registered
class Census(Toy):
    """Counts its instances in this process, for each `tally` apart.

    It pays the count "built" for an action of 1, "peak" for -1, and otherwise nothing: a reward
    that followed the counts would look like a leak, and stop the reuse that is being counted.
    """

    def __init__(self, tally):
        self.counts = TALLIES[tally]
        self.counts.update(["built", "alive"])
        self.counts["peak"] = max(self.counts["peak"], self.counts["alive"])

    def close(self):
        self.counts["alive"] -= 1

    def length(self):
        return 1 + self.seed % 5

    def reward(self, action):
        return float(self.counts[{1: "built", -1: "peak"}.get(action[0])])


@registered
class Drift(Toy):
    """A noisy walk, whose return and length depend on the seed and on every bit of each action."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 3)
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.steps += 1
        self.place += 0.3 * self.np_random.standard_normal(3) + 0.3 * np.append(action, 0)
        lost = bool(np.abs(self.place).max() > 2)
        return self.place.astype(np.float32), self.place.sum(), lost, self.steps >= 20, {}


@registered
class Unbuildable(Toy):
    def __init__(self):
        raise OSError("no licence for the simulator")


@registered
class Wordy(Toy):
    observation_space = spaces.Text(5)


class Bonus(gymnasium.Wrapper):
    """Pays 100 for lasting until the time limit."""

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward + 100 * truncated, terminated, truncated, info
