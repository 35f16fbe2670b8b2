"""Room for the steps that the kernel notes, and their way to the recorders."""

import sys
from typing import Any

import numpy as np

from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.environment import Environment
from evalfleet.jit.vectors import WIDTH
from evalfleet.rollout.compiled.kernel import Trace
from evalfleet.spec.samples import INFO, Columns

MOST_VALUES = 80_000  # So many are still in the processor's cache when the recorders read them.


class TraceBuffer:
    """For recorders that want these signals, and these names of `info`."""

    def __init__(
        self, environment: Environment, env: CompiledEnv, signals: frozenset[str], names: list[str]
    ) -> None:
        self._environment, self._info, self._names = environment, env.info, names
        inputs, self.signals = environment.interface.inputs, signals
        sizes = [
            inputs if signals & {"inputs", "states"} else 0,
            len(environment.interface.controls) if signals & {"controls", "actions"} else 0,
            int("rewards" in signals),
            max((env.info[name].stop for name in names if name in env.info), default=0),
        ]
        sizes.append(inputs if signals & {"final_inputs", "final_states"} else 0)
        # Little of that last table is ever written, but any step may be an episode's last.
        most = min(MOST_VALUES // (1 + sum(sizes[:-1])), 8 * MOST_VALUES // (1 + sizes[-1]))
        room = WIDTH * (most // WIDTH | 1) if signals else 0
        episodes, ends = np.empty((2, room), np.int64)
        self.arrays = Trace(episodes, ends, *(np.empty((size, room)) for size in sizes))

    def rounds(self, lanes: int) -> int:
        """How many steps of so many lanes it holds."""
        return len(self.arrays.episodes) // lanes or sys.maxsize

    def steps(self, count: int, ends: int) -> Columns:
        arrays, observations = self.arrays, self._environment.observation_space
        steps = {"episodes": arrays.episodes[:count], "inputs": arrays.inputs[:, :count].T}
        steps |= {"ends": arrays.ends[:ends], "final_inputs": arrays.final_inputs[:, :ends].T}
        for name, source in (("states", "inputs"), ("final_states", "final_inputs")):
            if name in self.signals:
                steps[name] = _as_space(observations, steps[source])
        if len(arrays.rewards):
            steps["rewards"] = arrays.rewards[0, :count]
        if len(arrays.controls):  # As the environment took them.
            taken = _as_space(self._environment.action_space, arrays.controls[:, :count].T)
            steps["actions"], steps["controls"] = taken, taken.reshape(count, -1).astype(float)
        for name in self._names:
            own = arrays.info[self._info.get(name, slice(0)), :count]
            given = own.T if len(own) > 1 else own[0] if len(own) else np.full(count, np.nan)
            steps[INFO + name], steps["info_names"] = given, np.array([*self._info], object)
        return steps


def _as_space(space: Any, values: Any) -> Any:
    return values.astype(space.dtype, order="C").reshape(len(values), *space.shape)
