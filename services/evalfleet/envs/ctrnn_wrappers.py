"""The wrappers that experiments of NeuroEvolution-CTRNN need."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from evalfleet.spec import checks, limits

Env = gymnasium.Env[Any, Any]
_REACHERS_TARGET = [4, 5, 8, 9, 10]


class ReacherMemory(gymnasium.Wrapper[Any, Any, Any, Any]):
    """On Reacher-v4, the arm sees its target, waits without seeing it, and then must reach it."""

    def __init__(
        self, env: Env, observation_frames: int, memory_frames: int, action_frames: int
    ) -> None:
        super().__init__(env)
        if env.observation_space.shape != (11,):
            raise ValueError(f"expected Reacher-v4's 11 observations, got {env.observation_space}")
        self._hides = checks.integer("observation_frames", observation_frames, 0, limits.STEPS)
        self._moves = self._hides + checks.integer("memory_frames", memory_frames, 0, limits.STEPS)
        self._ends = self._moves + checks.integer("action_frames", action_frames, 0, limits.STEPS)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        now, self._steps = self._steps, self._steps + 1
        action = np.zeros_like(action) if now <= self._moves else action
        observation, reward, terminated, *rest = self.env.step(action)
        if now >= self._hides:
            observation[_REACHERS_TARGET] = 0
        reward = 0.0 if now < self._moves else reward
        return observation, reward, terminated or now >= self._ends, *rest


class EndWhenStuck(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Ends an episode, at a `cost`, once an observation stays low for more than `steps` steps.

    By default it is the speed of BipedalWalker.
    """

    def __init__(
        self, env: Env, index: int = 2, below: float = 0.0001, steps: int = 50, cost: float = 100.0
    ) -> None:
        super().__init__(env)
        self._index, self._below, self._most, self._cost = index, below, steps, cost
        self._streak = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._streak = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, *rest = self.env.step(action)
        self._streak = self._streak + 1 if observation[self._index] < self._below else 0
        if self._streak > self._most:
            reward, terminated = float(reward) - self._cost, True
        return observation, reward, terminated, *rest


class ZeroRewards(gymnasium.RewardWrapper[Any, Any]):
    """Gives 0 in place of any reward that is one of `values`."""

    def __init__(self, env: Env, values: Sequence[float]) -> None:
        super().__init__(env)
        self._values = frozenset(values)

    def reward(self, reward: Any) -> Any:
        return 0.0 if reward in self._values else reward


class StateInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Sets `info["state"]` to MuJoCo's `qpos` times 0.01, Atari's RAM, or else the observation."""

    def step(self, action: Any) -> Any:
        observation, *rest, info = self.env.step(action)
        simulator: Any = self.unwrapped
        if hasattr(simulator, "ale"):
            state = simulator.ale.getRAM()
        elif hasattr(getattr(simulator, "data", None), "qpos"):
            state = simulator.data.qpos * 0.01
        else:
            state = gymnasium.spaces.flatten(self.observation_space, observation)
        return observation, *rest, info | {"state": state}
