"""Room for the steps that the kernel notes, and their way to the recorders."""

import sys
from typing import Any

import numpy as np

from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.environment import Environment
from evalfleet.jit.vectors import WIDTH
from evalfleet.rollout.compiled.kernel import Trace
from evalfleet.rollout.loop import Recording
from evalfleet.spec.samples import INFO

MOST_VALUES = 2**17  # So many are still in the processor's cache when the recorders read them.


class TraceBuffer:
    def __init__(
        self, environment: Environment, env: CompiledEnv, recording: Recording, names: list[str]
    ) -> None:
        self._environment, self._info, self._names = environment, env.info, names
        self._add, wanted, interface = recording.add, recording.signals, environment.interface
        sizes = [
            interface.inputs if wanted & {"inputs", "states"} else 0,
            len(interface.controls) if wanted & {"controls", "actions"} else 0,
            interface.inputs if wanted & {"next_inputs", "next_states"} else 0,
            max((env.info[name].stop for name in names if name in env.info), default=0),
        ]
        room = max(MOST_VALUES // (2 + sum(sizes)), WIDTH) if wanted else 0
        self._wanted = wanted
        self.arrays = Trace(
            np.empty(room, np.int64),
            np.empty(room),
            np.empty(room, np.bool_),
            np.empty(room, np.bool_),
            *(np.empty((size, room)) for size in sizes),
        )

    def rounds(self, lanes: int) -> int:
        """How many steps of so many lanes it holds."""
        return len(self.arrays.episodes) // lanes or sys.maxsize

    def flush(self, count: int) -> None:
        if not count:
            return
        steps = {name: values[..., :count].T for name, values in self.arrays._asdict().items()}
        observations, actions = self._environment.observation_space, self._environment.action_space
        for name, source in (("states", "inputs"), ("next_states", "next_inputs")):
            if name in self._wanted:
                steps[name] = _as_space(observations, steps[source])
        if steps["controls"].size:  # As the environment took them.
            steps["actions"] = _as_space(actions, steps["controls"])
            steps["controls"] = steps["actions"].reshape(count, -1).astype(np.float64)
        info, steps["info_names"] = steps.pop("info"), np.array([*self._info], object)
        for name in self._names:
            own = info[:, self._info.get(name, slice(0))]
            size = own.shape[1]
            steps[INFO + name] = own if size > 1 else own[:, 0] if size else np.full(count, np.nan)
        self._add(steps)


def _as_space(space: Any, values: Any) -> Any:
    return values.astype(space.dtype).reshape(len(values), *space.shape)
