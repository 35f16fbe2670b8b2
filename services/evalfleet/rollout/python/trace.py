"""Reads what recorders need from each step of a Python environment."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from evalfleet.envs.environment import Env, Environment
from evalfleet.envs.spaces import as_array, controls_of
from evalfleet.rollout.loop import Recording
from evalfleet.spec.samples import INFO, widened

MOST_STEPS, MOST_INPUTS = 4096, 2**18  # before they are handed over
MOST_INFO_NAMES = 100

Readers = dict[str, Callable[[Any], Any]]


class Trace:
    """The steps of all slots that recorders have not been given yet."""

    def __init__(self, environment: Environment, recording: Recording, names: list[str]) -> None:
        self._add, self._wanted = recording.add, recording.signals
        self.rows: list[dict[str, Any]] = []
        self._ends: list[dict[str, Any]] = []
        self._latest: dict[int, dict[str, Any]] = {}  # What each episode last showed.
        self.most_rows = min(MOST_STEPS, MOST_INPUTS // (environment.interface.inputs or 1) + 1)
        self._info_names: set[str] = set()
        self._of_observation = self._some(
            inputs=lambda observation: np.array(environment.flatten(observation), np.float64),
            states=partial(as_array, environment.observation_space),
        )
        self._of_action = self._some(
            actions=partial(as_array, environment.action_space),
            controls=partial(controls_of, environment.action_space),
        )
        if self._of_observation or self._of_action:
            environment.interface.check_flat()
        self._of_step = self._some(
            rewards=lambda step: np.asarray(step[1], np.float64).item(),
            agent_rewards=lambda step: step[4].rewards,
        ) | {INFO + name: partial(self._read_info, name) for name in names}

    def follow(self, episode: int, env: Env, observation: Any) -> Callable[[Any], Any]:
        """Stands for `env.step`, from this first observation on."""
        seen = {name: read(observation) for name, read in self._of_observation.items()}
        self._latest[episode] = seen

        def step(action: Any) -> Any:
            row = {"episodes": episode, **seen}
            for name, read in self._of_action.items():  # Before the step, which may change it.
                row[name] = read(action)
            outcome = env.step(action)
            for name, read in self._of_observation.items():
                seen[name] = read(outcome[0])
            for name, read in self._of_step.items():
                row[name] = read(outcome)
            self.rows.append(row)
            return outcome

        return step

    def end(self, episode: int) -> None:
        final = {"final_" + name: value for name, value in self._latest.pop(episode).items()}
        self._ends.append({"ends": episode, **final})

    def flush(self) -> None:
        if self.rows:
            steps = {"ends": np.empty(0, np.int64), "info_names": np.array([*self._info_names])}
            for rows in filter(None, (self.rows, self._ends)):
                steps |= {name: _stacked(name, [row[name] for row in rows]) for name in rows[0]}
                rows.clear()
            self._add(steps)

    def _some(self, **readers: Callable[[Any], Any]) -> Readers:
        return {
            name: one for name, one in readers.items() if {name, "final_" + name} & self._wanted
        }

    def _read_info(self, name: str, step: Any) -> Any:
        if (value := look_up(step[4], name)) is None:
            if len(self._info_names) < MOST_INFO_NAMES:
                self._info_names.update(islice(_names(step[4]), MOST_INFO_NAMES))
            return np.nan
        self._info_names.add(name)
        try:
            array = np.asarray(value)
        except ValueError:  # A list of lists that differ in length
            array = np.empty(0, object)
        if array.dtype.kind not in "biuf" or np.isinf(array).any():
            expected = "a finite number, a bool, or an array of those"
            raise TypeError(f"info[{name!r}]: expected {expected}, got {value!r:.80}")
        values = array.astype(np.float64).ravel()
        return values if len(values) > 1 else values[0] if len(values) else np.nan


def _stacked(name: str, values: list[Any]) -> Any:
    if name.startswith(INFO) and (shape := max(getattr(one, "shape", ()) for one in values)):
        values = [widened(np.asarray(one), shape, axes=0) for one in values]
    return np.array(values)


def look_up(info: Any, name: str) -> Any:
    """`a.b` is `info["a.b"]`, or else `info["a"]["b"]`."""
    if not isinstance(info, Mapping):
        return None
    head, dot, rest = name.partition(".")
    return info[name] if name in info else look_up(info.get(head), rest) if dot else None


def _names(info: Any, prefix: str = "") -> Iterator[str]:
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if isinstance(value, Mapping) and value and prefix.count(".") < 4:
            yield from _names(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
