"""Sends episodes to the GPU in waves, and steps each wave in short launches."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from evalfleet.actors.kernels.exploration import first_noise
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.devices.device import Arrays, Device
from evalfleet.devices.retries import retry
from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.environment import Environment
from evalfleet.policies.network import Program
from evalfleet.rollout.compiled.kernel import Queue
from evalfleet.rollout.compiled.lane_runner import next_rounds
from evalfleet.rollout.compiled.loop import CompiledLoop
from evalfleet.rollout.loop import Recording
from evalfleet.spec.episodes import Episodes
from evalfleet.spec.errors import Unsupported
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup

# So few steps that a difference in the last bit has no time to grow.
CHECK_EPISODES, CHECK_STEPS, TOLERANCE = 4, 3, 1e-4


@dataclass(frozen=True)
class RolloutPlan:
    env: str
    program: Program
    cells: int
    signals: int
    inputs: int

    work = "evalfleet.rollout.cuda.launches:Launches"


class CudaLoop(CompiledLoop):
    def __init__(
        self,
        setup: Setup,
        environment: Environment,
        env: CompiledEnv,
        sized: SizedPolicy,
        device: Device,
    ) -> None:
        super().__init__(setup, environment, env, sized)
        self._device, self._rounds = device, 1

    def check(self, heartbeat: Heartbeat) -> None:
        """Raises Unsupported unless the GPU agrees with the CPU's kernels."""
        size, rows = self._network.num_params + self._sized.context, np.zeros(CHECK_EPISODES, int)
        weights = np.random.default_rng(0).standard_normal((1, size), np.float32) / size**0.5
        setup, seeds = replace(self._setup, episode_timeout=None), np.arange(CHECK_EPISODES)
        parts = setup, self._environment, self._env, self._sized

        def returns(loop: CompiledLoop) -> np.ndarray:
            episodes = Episodes(Batch(setup, weights, rows, seeds, 1), first_noise(seeds, 1), [])
            episodes.stops[:] = CHECK_STEPS
            with loop.load(weights, episodes, Recording(), heartbeat) as play:
                play(seeds)
            return episodes.outcomes.returns

        expected, on_gpu = returns(CompiledLoop(*parts)), CudaLoop(*parts, self._device)
        got = retry(lambda: returns(on_gpu), heartbeat.busy)
        if not np.allclose(got, expected, TOLERANCE, TOLERANCE, equal_nan=True):
            raise Unsupported(f"the CUDA kernel returned {got}, and not the CPU's {expected}")

    def _roll(
        self, queue: Queue, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> list[int]:
        network, order, count = self._network, queue.order, len(queue.order)
        inputs, timeout = self._environment.interface.inputs, self._setup.episode_timeout
        plan = RolloutPlan(self._setup.env, network.program, network.cells, network.signals, inputs)
        scores = {name: getattr(queue, name) for name in ("returns", "lengths", "terminated")}
        scores["noise"] = queue.noise[:, 0]
        arrays: Arrays = {
            "constants": self._env.constants,
            # With a spare column, since an empty array has no address on a GPU.
            "statistics": np.hstack([queue.statistics, np.zeros((3, 1))]),
            "candidates": np.hstack([queue.cells, queue.contexts]),
            "rows": queue.rows[order],
            "stops": queue.stops[order],
            "starts": queue.starts[queue.start_rows],
            "ended": np.zeros(count, np.bool_),
            **{name: values[order] for name, values in scores.items()},
        }
        heartbeat.busy()
        with closing(self._device.open(plan, arrays, heartbeat.busy)) as session:
            size = min(session.info, self._setup.max_batch or count)
            for start in range(0, count, size):
                wave, running = order[start : start + size], True
                while running and episodes.seconds[wave].min() <= (timeout or np.inf):
                    heartbeat.busy()
                    session.send(start, start + len(wave), self._rounds)
                    running, seconds = session.receive()
                    episodes.seconds[wave] += seconds  # They all run at once.
                    self._rounds = next_rounds(self._rounds, seconds)
            for name, values in scores.items():
                values[order] = session.arrays[name]
            late: list[int] = order[~session.arrays["ended"]].tolist()
        return late
