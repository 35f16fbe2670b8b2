"""Runs a batch through the compiled loop, in slices short enough to stay responsive."""

import weakref
from time import perf_counter

import numpy as np

from evalfleet.core import limits
from evalfleet.core.job import Batch
from evalfleet.core.report import Outcomes, timed_out
from evalfleet.core.spec import Setup
from evalfleet.engines.compiled import catalogue, check
from evalfleet.engines.compiled.rollout import IDLE, Episodes, Scores, bind
from evalfleet.engines.engine import ENDLESS, NOT_A_NUMBER, Pulse, StandsAside
from evalfleet.engines.environment import Env, Environment
from evalfleet.policies.kernels.lanes import allocate
from evalfleet.policies.network import WIDTH, Network

SLICE_SECONDS = 0.02
MOST_ROUNDS = 2**15
# Side by side, networks larger than this no longer fit the processor's cache.
MOST_WIDE_CELLS = 2_000
FEWEST_WIDE_EPISODES = 4

# The instance that lends each checked environment's kernels its constants and simulator.
_checked: weakref.WeakKeyDictionary[Environment, Env] = weakref.WeakKeyDictionary()


def unmodelled(setup: Setup, environment: Environment) -> str:
    """What the job needs that no compiled form gives, if anything."""
    needs = {"info": setup.info, "samples": setup.collect, "a context": environment.context}
    needs |= {"moments": setup.moments, "final observations": setup.final_observations}
    return next((f"a job with {what} steps in Python" for what, has in needs.items() if has), "")


class CompiledEngine:
    """Raises StandsAside unless the environment has a compiled form that Gymnasium agrees with."""

    name, device = "compiled", "cpu"

    def __init__(self, setup: Setup, environment: Environment, network: Network) -> None:
        self._dynamics = catalogue.dynamics_of(setup.env)
        if reason := unmodelled(setup, environment):
            raise StandsAside(reason)
        self._statistics, environment = environment.statistics, environment.original
        if environment not in _checked:
            check.check_modelled(self._dynamics, environment)
            env = environment.new()
            check.check_in_step(self._dynamics, environment, env)
            _checked[environment] = env
        self._env = _checked[environment].unwrapped
        self._setup = setup
        self._network = network
        self._inputs = environment.interface.inputs
        self._limit = environment.step_limit(setup.max_steps)
        self._rounds = 1
        self._roll = bind(self._dynamics)

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        outcomes = Outcomes.blank(len(batch))
        seeds, start_rows = np.unique(batch.seeds, return_inverse=True)
        episodes = Episodes(
            self._network.unpack(batch.weights),
            batch.rows,
            batch.seeds,
            self._dynamics.starts(self._env, seeds),
            start_rows,
            outcomes.returns,
            outcomes.lengths,
            self._network.memory,
            self._limit or limits.ENDLESS_STEPS,
        )
        late = self._play(episodes, pulse)
        outcomes.truncated[:] = outcomes.lengths == episodes.step_limit
        if self._limit is None:
            for episode in np.flatnonzero(outcomes.truncated).tolist():
                outcomes.fail(episode, ENDLESS)
        spoilt = ~np.isfinite(outcomes.returns) & (outcomes.lengths > 0)
        for episode in np.flatnonzero(spoilt).tolist():
            outcomes.fail(episode, f"a reward is not finite, or {NOT_A_NUMBER}")
        for episode in late:
            outcomes.fail(episode, timed_out(self._setup.episode_timeout or 0))
        return outcomes

    def _play(self, episodes: Episodes, pulse: Pulse) -> list[int]:
        """Gives the episodes that ran out of time."""
        count, network = len(episodes.seeds), self._network
        seats = min(count, self._setup.max_batch or WIDTH, WIDTH)
        wide = self._dynamics.wide and network.cells <= MOST_WIDE_CELLS
        width = WIDTH if wide and seats >= FEWEST_WIDE_EPISODES else 1
        lanes = allocate(network, width)
        observations = lanes.signals[: self._inputs * width].reshape(-1, width)
        world = self._dynamics.world(
            self._env, episodes.starts.shape[1], lanes.actions, observations, self._statistics
        )
        scores = Scores.idle(min(seats, width))
        spent, late, started = np.zeros(count), [], 0
        while started < count or scores.episodes.max() != IDLE:
            pulse.busy()
            began = perf_counter()
            started = self._roll(
                world, network.program, lanes, episodes, scores, started, self._rounds
            )
            seconds = perf_counter() - began
            fitting = int(self._rounds * SLICE_SECONDS / seconds)
            self._rounds = max(min(fitting, 8 * self._rounds, MOST_ROUNDS), 1)
            if timeout := self._setup.episode_timeout:
                playing = scores.episodes != IDLE
                spent[scores.episodes[playing]] += seconds / len(playing)
                overdue = playing & (spent[scores.episodes] > timeout)
                late += scores.episodes[overdue].tolist()
                scores.episodes[overdue] = IDLE
        return late
