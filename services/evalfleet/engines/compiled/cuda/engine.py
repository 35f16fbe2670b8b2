"""Sends a batch's episodes to the GPU in waves, and steps each wave in short launches."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from evalfleet.engines.compiled import catalogue
from evalfleet.engines.compiled.engine import CompiledEngine
from evalfleet.engines.compiled.rollout import Episodes
from evalfleet.engines.compiled.stage import next_rounds
from evalfleet.engines.device import Arrays, Device, Session, Work, persevere
from evalfleet.engines.engine import Pulse, StandsAside, describe
from evalfleet.engines.environment import Environment
from evalfleet.policies.network import Network, Program
from evalfleet.spec.errors import how_to_install
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes

if TYPE_CHECKING:
    from evalfleet.engines.torch.processor import Processor

# So few steps that a difference in the last bit has no time to grow.
CHECK_EPISODES, CHECK_STEPS, TOLERANCE = 4, 3, 1e-4


def covers(env_id: str) -> bool:
    return catalogue.covers(env_id) and catalogue.dynamics_of(env_id).equations is not None


@dataclass(frozen=True)
class RolloutPlan:
    env: str
    program: Program
    signals: int
    step_limit: int

    def begin(self, processor: Processor, arrays: Arrays) -> Work:
        try:
            from evalfleet.engines.compiled.cuda.rollouts import Rollouts
        except ImportError as error:
            raise StandsAside(
                f"CUDA rollouts need the 'cuda' extra ({describe(error)}). "
                + how_to_install("cuda")
            ) from None
        return Rollouts(processor, self, arrays)


class CudaEngine(CompiledEngine):
    """The compiled engine, with its loop on a GPU."""

    def __init__(
        self, setup: Setup, environment: Environment, network: Network, device: Device
    ) -> None:
        if setup.moments or setup.final_observations:
            raise StandsAside("a CUDA rollout gives neither moments nor final observations")
        super().__init__(setup, environment, network)
        self._rounds = 1
        self.device, self._device = device.name, device
        self._constants = np.array(self._dynamics.constants(self._env), np.float64)

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        return persevere(super().run, batch, pulse)

    def _play(self, episodes: Episodes, pulse: Pulse) -> list[int]:
        network, count = self._network, len(episodes.seeds)
        plan = RolloutPlan(self._setup.env, network.program, network.signals, episodes.step_limit)
        arrays: Arrays = {
            "constants": self._constants,
            # With a spare column, since an empty array has no address on a GPU.
            "statistics": np.hstack([self._statistics, np.zeros((3, 1))]),
            "candidates": episodes.cells,
            "rows": episodes.rows,
            "seeds": episodes.seeds.astype(np.uint64),
            "starts": episodes.starts[episodes.start_rows],
            "returns": np.zeros(count),
            "lengths": np.zeros(count, np.int64),
            "ended": np.zeros(count, np.int64),
        }
        pulse.busy()
        with closing(self._device.open(plan, arrays, pulse.busy)) as session:
            wave = min(session.facts, self._setup.max_batch or count)
            for start in range(0, count, wave):
                self._play_wave(session, start, min(start + wave, count), pulse)
            episodes.returns[:] = session.arrays["returns"]
            episodes.lengths[:] = session.arrays["lengths"]
            late: list[int] = np.flatnonzero(session.arrays["ended"] == 0).tolist()
        return late

    def _play_wave(self, session: Session, start: int, stop: int, pulse: Pulse) -> None:
        """Until each episode has ended, or their time is up. They all run at once."""
        spent, running = 0.0, True
        while running and spent <= (self._setup.episode_timeout or spent):
            pulse.busy()
            session.send(start, stop, self._rounds)
            running, seconds = session.receive()
            spent += seconds
            self._rounds = next_rounds(self._rounds, seconds)


def checked_engine(
    setup: Setup, environment: Environment, network: Network, device: Device, pulse: Pulse
) -> CudaEngine:
    """Raises StandsAside unless the GPU agrees with the CPU's kernels, and they with Gymnasium."""
    brief = replace(setup, max_steps=CHECK_STEPS, episode_timeout=None)
    weights = np.random.default_rng(0).standard_normal((1, network.num_params), np.float32)
    rows, seeds = np.zeros(CHECK_EPISODES, np.int64), np.arange(CHECK_EPISODES)
    batch = Batch(brief, weights / network.num_params**0.5, rows, seeds, candidates=1)
    expected = CompiledEngine(brief, environment, network).run(batch, pulse)
    got = CudaEngine(brief, environment, network, device).run(batch, pulse)
    if not np.allclose(got.returns, expected.returns, TOLERANCE, TOLERANCE, equal_nan=True):
        cause = next(iter(got.causes.values()), f"it returned {got.returns}")
        raise StandsAside(f"the CUDA kernel did not return the CPU's {expected.returns}: {cause}")
    return CudaEngine(setup, environment, network, device)
