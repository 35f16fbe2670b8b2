"""Sends episodes to the device in waves, and steps each wave in short launches."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evalfleet.actors.kernels.act import forward_of
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.devices.device import Arrays, Device
from evalfleet.envs.compiled import catalogue
from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.compiled.dynamics import Dynamics
from evalfleet.envs.environment import Environment
from evalfleet.policies.network import Program
from evalfleet.rollout.compiled.kernel import IDLE, Queue, Trace
from evalfleet.rollout.compiled.lane_runner import next_rounds
from evalfleet.rollout.compiled.loop import CompiledLoop
from evalfleet.rollout.compiled.trace import TraceBuffer
from evalfleet.rollout.loop import Recording
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.options import Setup

RESULTS = "returns", "lengths", "terminated", "ended", "noise", "observations"
TRACED = "episodes", "inputs", "controls", "rewards", "info"

MOST_WAVE_VALUES = 2**29  # of the networks: 2 GB
MOST_TRACE_VALUES = 2**22
FIRST_ROUNDS = 4
# A launch lasts so many of the CPU's slices, since the device idles until the next is asked for.
SLICES_A_LAUNCH = 10


@dataclass(frozen=True)
class RolloutPlan:
    """`signals`, `memory` and `info` are the sizes of those for one lane."""

    env: str
    program: Program
    signals: int
    memory: int
    info: int

    work: ClassVar[str] = "evalfleet.rollout.cuda.launches:EquationLaunches"
    compile_seconds: ClassVar[float] = 0

    @property
    def dynamics(self) -> Dynamics:
        dynamics = catalogue.dynamics_of(self.env)
        assert dynamics
        return dynamics

    @property
    def forward(self) -> Callable[..., None]:
        return forward_of(self.program.kind)


class CudaLoop(CompiledLoop):
    """`CHECK` is how many episodes the CPU plays too, how many must agree, and how closely."""

    CHECK: ClassVar[tuple[int, int, float]] = 4, 4, 1e-4
    _PLAN: ClassVar[type[RolloutPlan]] = RolloutPlan

    def __init__(
        self,
        setup: Setup,
        environment: Environment,
        env: CompiledEnv,
        sized: SizedPolicy,
        device: Device,
    ) -> None:
        super().__init__(setup, environment, env, sized)
        network, info = self._network, max((at.stop for at in env.info.values()), default=0)
        self._plan = self._PLAN(setup.env, network.program, network.signals, network.memory, info)
        self._device, self._constants = device, {"constants": env.constants}
        self._most_lanes = max(MOST_WAVE_VALUES // (network.cells + network.signals), 1)

    def _roll(
        self, queue: Queue, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> list[int]:
        if not self._trace:  # A setup always has the same recorders.
            names = [wanted.name for wanted in self._setup.info]
            self._trace = TraceBuffer(self._environment, self._env, recording.signals, names)
        size, late = min(self._most_lanes, self._setup.max_batch or self._most_lanes), list[int]()
        for start in range(0, len(queue.order), size):
            if episodes.leave_if_late(queue.order.item(start)):
                break
            places = slice(start, start + size)
            late += self._play_wave(queue, places, episodes, recording, heartbeat)
        return late

    def _play_wave(
        self,
        queue: Queue,
        places: slice,
        episodes: Episodes,
        recording: Recording,
        heartbeat: Heartbeat,
    ) -> list[int]:
        """Gives the episodes that ran out of time."""
        wave, timeout = queue.order[places], self._setup.episode_timeout or np.inf
        arrays = self._constants | _wave_arrays(queue, places, self._environment.interface.inputs)
        replays = np.diff(arrays["replay_ends"])
        left = int((arrays["stops"] - arrays["lengths"] + replays).max())
        arrays |= self._trace_arrays(len(wave), left)
        most = len(arrays["trace/episodes"]) // len(wave) or left
        heartbeat.busy()
        with closing(self._device.open(self._plan, arrays, heartbeat.busy)) as session:
            arrays, rounds, running, held = {**session.arrays}, FIRST_ROUNDS, True, None
            while running:
                heartbeat.busy()
                session.send(rounds := max(min(rounds, most, left), 1))
                running, seconds = session.receive()
                episodes.seconds[wave] += seconds  # They all run at once.
                running = running and episodes.seconds[wave].min() <= timeout
                if steps := _traced(arrays, wave, rounds):
                    if held:
                        self._record(held, recording)
                    held = steps
                left, rounds = left - rounds, next_rounds(rounds, seconds / SLICES_A_LAUNCH)
            session.send(0)
            session.receive()
        ended = arrays["ended"].astype(bool)
        if held:  # Recorders learn of ends only together with steps.
            final = arrays["observations"][:, ended]
            self._record(held._replace(ends=wave[ended], final_inputs=final), recording)
        for name in ("returns", "lengths", "terminated", "memories"):
            getattr(queue, name)[wave] = arrays[name]
        queue.noise[wave, 0] = arrays["noise"]
        late: list[int] = wave[~ended].tolist()
        return late

    def _trace_arrays(self, lanes: int, rounds: int) -> dict[str, np.ndarray]:
        """Room for the steps of one launch."""
        assert self._trace
        sizes = {name: len(getattr(self._trace.arrays, name)) for name in TRACED[1:]}
        fitting = max(MOST_TRACE_VALUES // (lanes * (1 + sum(sizes.values()))), 1)
        room = lanes * min(rounds, fitting) if self._trace.signals else 0
        tables = {f"trace/{name}": np.empty((size, room)) for name, size in sizes.items()}
        return {"trace/episodes": np.empty(room, np.int64), **tables}

    def _record(self, steps: Trace, recording: Recording) -> None:
        assert self._trace
        self._trace.arrays = steps
        recording.add(self._trace.steps(len(steps.episodes), len(steps.ends)))


def _traced(arrays: Arrays, wave: Indices, rounds: int) -> Trace | None:
    """A copy of the last launch's steps, if it noted any."""
    lanes = arrays["trace/episodes"][: rounds * len(wave)]
    if not len(played := np.flatnonzero(lanes != IDLE)):
        return None
    tables = [arrays[f"trace/{name}"].take(played, 1) for name in TRACED[1:]]
    return Trace._make([wave[lanes[played]], wave[:0], *tables, arrays["observations"][:, :0]])


def _wave_arrays(queue: Queue, places: slice, inputs: int) -> dict[str, np.ndarray]:
    """Of the weights, only the rows from the first to the last that the wave plays."""
    wave = queue.order[places]
    rows = queue.rows[wave]
    used = slice(rows.min(), rows.max() + 1)
    ends = queue.replay_ends[places.start : places.stop + 1]
    return {
        "statistics": queue.statistics,
        "cells": queue.cells[used],
        "contexts": queue.contexts[used],
        "rows": rows - used.start,
        "state": queue.starts[queue.start_rows[places]].T,
        "replays": queue.replays,
        "replay_ends": ends if len(ends) else np.zeros(len(wave) + 1, np.int64),
        "noise": queue.noise[wave, 0],
        "ended": np.zeros(len(wave), np.bool_),
        "observations": np.zeros((inputs, len(wave))),
        **{
            name: getattr(queue, name)[wave]
            for name in ("stops", "returns", "lengths", "terminated", "memories")
        },
    }
