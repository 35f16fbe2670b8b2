"""The wrapper that many of the RL Zoo's agents were trained with."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit


class TimeFeature(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Appends `1 - steps / limit` to an observation, or to the `"observation"` of a Dict.

    The limit is the environment's own, or `max_steps` if it has none. With `test_mode` the value
    is always 1.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], max_steps: int = 1000, test_mode: bool = False
    ) -> None:
        super().__init__(env)
        whole: Any = env.observation_space
        self._is_dict = isinstance(whole, spaces.Dict)
        box = whole.spaces.get("observation") if self._is_dict else whole
        if not isinstance(box, spaces.Box) or len(box.shape) != 1:
            raise ValueError(f"expected an observation that is a Box of one axis, got {whole}")
        self._dtype: Any = box.dtype
        low, high = (np.append(box.low, 0), np.append(box.high, 1))
        wider = spaces.Box(low.astype(self._dtype), high.astype(self._dtype), dtype=self._dtype)
        parts = {**whole.spaces, "observation": wider} if self._is_dict else {}
        self.observation_space = spaces.Dict([*parts.items()]) if parts else wider
        while isinstance(env, gymnasium.Wrapper) and not isinstance(env, TimeLimit):
            env = env.env
        self.limit = env._max_episode_steps if isinstance(env, TimeLimit) else max_steps
        self.test_mode, self._steps = test_mode, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._steps = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._timed(observation), info

    def step(self, action: Any) -> Any:
        self._steps += 1
        observation, *rest = self.env.step(action)
        return self._timed(observation), *rest

    def _timed(self, observation: Any) -> Any:
        left = np.array([1 if self.test_mode else 1 - self._steps / self.limit], self._dtype)
        if self._is_dict:
            return {**observation, "observation": np.append(observation["observation"], left)}
        return np.concatenate([observation, left])
