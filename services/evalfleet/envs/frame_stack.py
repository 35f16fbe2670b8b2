"""Stacks frames as Stable-Baselines3 does, which is along an axis that they already have."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class VecFrameStack(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Joins the latest `n_stack` observations, or those under each key of a Dict, oldest first.

    Args:
        channels_order: `"first"` or `"last"`, the axis that grows. By default it is the last,
            except in an image whose first axis is the shortest.
        padding: What stands for a frame from before the episode. The default is zeros.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        n_stack: int,
        channels_order: Any = None,
        padding: Any = None,
    ) -> None:
        super().__init__(env)
        whole: Any = env.observation_space
        self._is_dict = isinstance(whole, spaces.Dict)
        self.stacks = {
            key: _Stack(box, n_stack, _for_key(channels_order, key), _for_key(padding, key))
            for key, box in (whole.spaces.items() if self._is_dict else [(None, whole)])
        }
        parts: Any = [(key, stack.space) for key, stack in self.stacks.items()]
        self.observation_space = spaces.Dict(parts) if self._is_dict else parts[0][1]
        while isinstance(env, gymnasium.Wrapper) and not hasattr(env, "begins_life"):
            env = env.env
        self._game: Any = env if hasattr(env, "begins_life") else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._stacked(observation, afresh=True), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._stacked(observation, bool(self._game and self._game.begins_life)), *rest

    def _stacked(self, observation: Any, afresh: bool) -> Any:
        if self._is_dict:
            return {key: one.add(observation[key], afresh) for key, one in self.stacks.items()}
        return self.stacks[None].add(observation, afresh)


class _Stack:
    def __init__(self, box: Any, count: int, order: str | None, padding: Any) -> None:
        if not isinstance(box, spaces.Box) or not box.shape:
            raise ValueError(f"observations: expected a Box with an axis to stack on, got {box}")
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"n_stack: expected a whole number of at least 1, got {count!r}")
        if order not in (None, "first", "last"):
            raise ValueError(f"channels_order: expected 'first' or 'last', got {order!r}")
        is_image = len(box.shape) == 3 and box.dtype == np.uint8
        is_first = order == "first" if order else is_image and np.argmin(box.shape) == 0
        self._axis, self._count = 0 if is_first else -1, count
        # In the observation's own type, a mean would no longer be normalised to exactly zero.
        self.padding = np.zeros(box.shape, box.dtype if padding is None else np.float64)
        self.padding[...] = 0 if padding is None else padding
        low, high = (
            np.concatenate([end] * count, self._axis, dtype=self.padding.dtype)
            for end in (box.low, box.high)
        )
        self.space = spaces.Box(low, high, dtype=self.padding.dtype.type)
        self._frames: list[Any] = []

    def add(self, frame: Any, afresh: bool) -> Any:
        older = [self.padding] * self._count if afresh else self._frames
        self._frames = [*older[1:], np.array(frame, self.padding.dtype)]
        return np.concatenate(self._frames, self._axis)


def _for_key(setting: Any, key: str | None) -> Any:
    return setting.get(key) if isinstance(setting, dict) else setting
