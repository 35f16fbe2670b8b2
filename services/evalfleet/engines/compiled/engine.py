"""Runs a batch through the compiled loop, in slices short enough to stay responsive."""

import weakref
from functools import partial
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from evalfleet.core import limits
from evalfleet.core.job import Batch
from evalfleet.core.report import Outcomes, timed_out
from evalfleet.core.spec import Setup
from evalfleet.engines.compiled import catalogue, check
from evalfleet.engines.compiled.rollout import IDLE, Episodes, Parts, Scores, roll
from evalfleet.engines.engine import ENDLESS, NOT_A_NUMBER, Pulse, StandsAside
from evalfleet.engines.environment import Env, Environment
from evalfleet.jit.vectors import WIDTH
from evalfleet.policies.kernels import act
from evalfleet.policies.kernels.lanes import Lanes, allocate
from evalfleet.policies.network import Kind, Network

SLICE_SECONDS = 0.02
MOST_ROUNDS = 2**15
# Side by side, networks larger than this no longer fit the processor's cache.
MOST_WIDE_CELLS = 2_000
FEWEST_WIDE_EPISODES = 4
# A larger network's lanes share its weights, if each candidate has episodes to fill so many.
FEWEST_SHARING_EPISODES = 24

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
        begin, step = self._dynamics.begin.address, self._dynamics.step.address
        self._roll = partial(
            roll.function, Parts(*act.addresses(network.program.kind), begin, step)
        )

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        outcomes = Outcomes.blank(len(batch))
        seeds, start_rows = _cycle(batch.seeds)
        episodes = Episodes(
            np.ascontiguousarray(self._network.unpack(batch.weights), np.float32),
            np.ascontiguousarray(batch.rows, np.int64),
            np.ascontiguousarray(batch.seeds, np.int64),
            np.ascontiguousarray(self._dynamics.starts(self._env, seeds), np.float64),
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
        lanes = self._lanes(seats, count // len(episodes.cells))
        width = len(lanes.noise)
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

    def _lanes(self, seats: int, episodes_each: int) -> Lanes:
        network = self._network
        if self._dynamics.wide:
            if network.cells <= MOST_WIDE_CELLS and seats >= FEWEST_WIDE_EPISODES:
                return allocate(network, WIDTH)
            can_share = network.program.kind != Kind.CTRNN
            if can_share and min(seats, episodes_each) >= FEWEST_SHARING_EPISODES:
                return allocate(network, WIDTH, shared=True)
        return allocate(network, 1)


def _cycle(seeds: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The run of seeds that each candidate repeats, or else all, and each episode's place in it."""
    period = 1 + int((seeds[1:] == seeds[0]).argmax()) if len(seeds) > 1 else 1
    if (seeds[period:] != seeds[:-period]).any():
        period = len(seeds)
    return seeds[:period], np.arange(len(seeds)) % period
