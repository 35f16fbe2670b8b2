"""The small wrappers that agents of the RL Zoo need."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Env = gymnasium.Env[Any, Any]


class FrameSkip(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds each action for `skip` steps, and adds up their rewards."""

    def __init__(self, env: Env, skip: int = 4) -> None:
        super().__init__(env)
        if skip < 1:
            raise ValueError(f"skip: expected at least 1, got {skip}")
        self._skip = skip

    def step(self, action: Any) -> Any:
        earned = 0.0
        for _ in range(self._skip):
            observation, reward, *ends, info = self.env.step(action)
            earned += float(reward)
            if any(ends):
                break
        return observation, earned, *ends, info


class ActionNoise(gymnasium.ActionWrapper[Any, Any, Any]):
    """Adds Gaussian noise, drawn from the episode's seed, and clips the action to its bounds."""

    def __init__(self, env: Env, noise_std: float = 0.1) -> None:
        super().__init__(env)
        self._deviation, self._box = noise_std, _vector(env.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._random = np.random.default_rng(seed).spawn(1)[0]  # Not the environment's own draws
        return self.env.reset(seed=seed, options=options)

    def action(self, action: Any) -> Any:
        return np.clip(self._random.normal(action, self._deviation), self._box.low, self._box.high)


class ActionSmoothing(gymnasium.ActionWrapper[Any, Any, Any]):
    """Sends a moving average of the actions, in which the past has the weight `smoothing_coef`."""

    def __init__(self, env: Env, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        self._kept = smoothing_coef

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._average: Any = 0.0
        return self.env.reset(seed=seed, options=options)

    def action(self, action: Any) -> Any:
        self._average = self._kept * self._average + (1 - self._kept) * action
        return self._average


class EndOnSuccess(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Truncates after `n_successes` steps in a row with `is_success`, and shifts each reward."""

    def __init__(self, env: Env, reward_offset: float = 0.0, n_successes: int = 1) -> None:
        super().__init__(env)
        self._offset, self._wanted, self._streak = reward_offset, n_successes, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._streak = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._streak = self._streak + 1 if info.get("is_success") else 0
        truncated = truncated or self._streak >= self._wanted
        return observation, float(reward) + self._offset, terminated, truncated, info


class History(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Shows the last `horizon` observations and then the last `horizon` actions, oldest first.

    Those from before the episode are zeros. Of a Dict it changes the key `"observation"`.
    """

    def __init__(self, env: Env, horizon: int = 2) -> None:
        super().__init__(env)
        whole: Any = env.observation_space
        self._is_dict = isinstance(whole, spaces.Dict)
        boxes = _vector(whole["observation"] if self._is_dict else whole), _vector(env.action_space)
        self._blank = [np.zeros((horizon, *box.shape), box.dtype) for box in boxes]
        low, high = np.hstack([np.tile([box.low, box.high], horizon) for box in boxes])
        self.observation_space = wider = _like(boxes[0], low, high)
        if self._is_dict:
            self.observation_space = spaces.Dict([*{**whole.spaces, "observation": wider}.items()])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._rows = [rows.copy() for rows in self._blank]
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_history(observation, 0), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._with_history(observation, action), *rest

    def _with_history(self, observation: Any, action: Any) -> Any:
        newest = observation["observation"] if self._is_dict else observation, action
        for rows, row in zip(self._rows, newest, strict=True):
            rows[:-1], rows[-1] = rows[1:], row
        history = np.concatenate(self._rows, axis=None)
        return {**observation, "observation": history} if self._is_dict else history


class MaskObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Sets the values at these `places` to zero."""

    def __init__(self, env: Env, places: Sequence[int]) -> None:
        super().__init__(env)
        box = _vector(env.observation_space)
        self._mask = np.ones(box.shape, box.dtype)
        self._mask[list(places)] = 0

    def observation(self, observation: Any) -> Any:
        return observation * self._mask


class PadObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Appends this many `zeros`."""

    def __init__(self, env: Env, zeros: int) -> None:
        super().__init__(env)
        box = _vector(env.observation_space)
        self._zeros = np.zeros(zeros, box.dtype)
        ends = np.append(box.low, [-np.inf] * zeros), np.append(box.high, [np.inf] * zeros)
        self.observation_space = _like(box, *ends)

    def observation(self, observation: Any) -> Any:
        return np.concatenate([observation, self._zeros])


class JoinKeys(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Shows these `keys` of a Dict as one vector, in the order given."""

    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        whole: Any = env.observation_space
        self._keys, boxes = keys, [_vector(whole[key]) for key in keys]
        self.observation_space = _like(boxes[0], *np.hstack([[one.low, one.high] for one in boxes]))

    def observation(self, observation: Any) -> Any:
        return np.concatenate([observation[key] for key in self._keys])


def _vector(space: Any) -> spaces.Box:
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        raise ValueError(f"expected a Box of one axis, got {space}")
    return space


def _like(box: Any, low: Any, high: Any) -> Any:
    return spaces.Box(low.astype(box.dtype), high.astype(box.dtype), dtype=box.dtype)
