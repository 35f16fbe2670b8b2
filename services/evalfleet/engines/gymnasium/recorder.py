"""Stands between a table and an environment, to keep what a job wants besides the return."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from evalfleet.engines.environment import Env
from evalfleet.engines.spaces import Encoder
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import FINAL, INFO, SUMS

_REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "last": lambda values: values[-1],
    "sum": math.fsum,
    "mean": lambda values: math.fsum(values) / len(values),
    "max": max,
    "min": min,
}


class Recorder:
    """For one episode."""

    def __init__(self, env: Env, setup: Setup, flatten: Encoder) -> None:
        self.env = env
        self._setup, self._flatten = setup, flatten
        self._seen: Any = None
        self._sum: Any = 0.0
        self._sum_of_squares: Any = 0.0
        self._info: dict[str, list[float]] = {wanted.name: [] for wanted in setup.info}
        self._states: list[Any] = []
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        self._terminated = False

    def reset(self, seed: int) -> Any:
        start = self.env.reset(seed=seed)
        self._observe(start[0])
        return start

    def step(self, action: Any) -> Any:
        if self._setup.collect:  # Before the step, which may change it.
            self._actions.append(_copy(self.env.action_space, action))
        if self._setup.moments:
            self._sum += self._seen
            self._sum_of_squares += self._seen * self._seen
        state, reward, self._terminated, _, info = step = self.env.step(action)
        self._observe(state)
        for name, values in self._info.items():
            values.append(_number(name, _look_up(info, name)))
        if self._setup.collect:
            self._rewards.append(np.asarray(reward, np.float64).item())
        return step

    def close(self) -> None:
        self.env.close()

    def write(self, outcomes: Outcomes, episode: int) -> None:
        """Add to the outcomes of an episode that ended well."""
        for wanted in self._setup.info:
            given = [value for value in self._info[wanted.name] if not math.isnan(value)]
            reduced = _REDUCTIONS[wanted.reduction](given) if given else math.nan
            outcomes.column(INFO + wanted.name)[episode] = reduced
        if self._setup.moments:
            outcomes.column(SUMS, 2, len(self._seen))[episode] = self._sum, self._sum_of_squares
        if self._setup.final_observations:
            outcomes.column(FINAL, len(self._seen))[episode] = self._seen
        if self._setup.collect:
            states = np.stack(self._states)
            is_last = np.arange(len(self._rewards)) == len(self._rewards) - 1
            outcomes.transitions[episode] = {
                "states": states[:-1],
                "actions": np.stack(self._actions),
                "rewards": np.array(self._rewards),
                "next_states": states[1:],
                "terminated": is_last & bool(self._terminated),
                "truncated": is_last & outcomes.truncated[episode],
                **{INFO + name: np.array(values) for name, values in self._info.items()},
            }

    def _observe(self, state: Any) -> None:
        if self._setup.moments or self._setup.final_observations:
            self._seen = np.array(self._flatten(state), np.float64)
        if self._setup.collect:
            self._states.append(_copy(self.env.observation_space, state))


def _copy(space: spaces.Space[Any], value: Any) -> Any:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return spaces.flatten(space, value)
    return np.array(value, space.dtype).reshape(space.shape or ())


def _look_up(info: Any, name: str) -> Any:
    """`a.b` is `info["a.b"]`, or else `info["a"]["b"]`."""
    if not isinstance(info, Mapping):
        return None
    head, dot, rest = name.partition(".")
    return info[name] if name in info else _look_up(info.get(head), rest) if dot else None


def _number(name: str, value: Any) -> float:
    if value is None:
        return math.nan
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or np.isinf(array).any():
        raise TypeError(f"info[{name!r}]: expected a finite number or a bool, got {value!r:.80}")
    return float(array.item())
