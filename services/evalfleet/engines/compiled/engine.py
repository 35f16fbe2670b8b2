"""Turns a batch into what the compiled loop takes, and what that gives into outcomes."""

import weakref

import numpy as np
from numpy.typing import NDArray

from evalfleet.engines.compiled import catalogue, check
from evalfleet.engines.compiled.dynamics import Doubles, Observations, World
from evalfleet.engines.compiled.rollout import Episodes
from evalfleet.engines.compiled.stage import Layout, Stage, compiled_parts
from evalfleet.engines.engine import ENDLESS, NOT_A_NUMBER, Pulse, StandsAside
from evalfleet.engines.environment import Env, Environment
from evalfleet.policies.network import Network
from evalfleet.spec import limits
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes, timed_out
from evalfleet.spec.samples import FINAL, SUMS

# The instance that lends each checked environment's kernels its constants and simulator.
_checked: weakref.WeakKeyDictionary[Environment, Env] = weakref.WeakKeyDictionary()


def unmodelled(setup: Setup, environment: Environment) -> str:
    """What the job needs that no compiled form gives, if anything."""
    needs = {"info": setup.info, "samples": setup.collect, "a context": environment.context}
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
        self._watched = self._inputs if setup.moments or setup.final_observations else 0
        if self._watched and not self._statistics.size:
            # Raw observations are kept only where they are normalised. These change nothing.
            self._statistics = np.repeat([[0.0], [1.0], [np.inf]], self._inputs, axis=1)
        self._stage: Stage | None = None
        self._starts = b"", np.empty((0, 0))
        self._parts = compiled_parts(network, self._dynamics)

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        outcomes = Outcomes.blank(len(batch))
        seeds, start_rows = _cycle(batch.seeds)
        episodes = Episodes(
            np.ascontiguousarray(self._network.unpack(batch.weights), np.float32),
            np.ascontiguousarray(batch.rows, np.int64),
            np.ascontiguousarray(batch.seeds, np.int64),
            self._starts_from(seeds),
            start_rows,
            outcomes.returns,
            outcomes.lengths,
            np.zeros((len(batch), 3, self._watched)),
            self._network.memory,
            self._limit or limits.ENDLESS_STEPS,
        )
        late = self._play(episodes, pulse)
        np.equal(outcomes.lengths, episodes.step_limit, outcomes.truncated)
        if self._limit is None:
            for episode in np.flatnonzero(outcomes.truncated).tolist():
                outcomes.fail(episode, ENDLESS)
        if not (finite := np.isfinite(outcomes.returns)).all():
            for episode in np.flatnonzero(~finite & (outcomes.lengths > 0)).tolist():
                outcomes.fail(episode, f"a reward is not finite, or {NOT_A_NUMBER}")
        for episode in late:
            outcomes.fail(episode, timed_out(self._setup.episode_timeout or 0))
        if self._watched and (ok := outcomes.lengths > 0).any():
            if self._setup.moments:
                outcomes.column(SUMS, 2, self._inputs)[ok] = episodes.seen[ok, :2]
            if self._setup.final_observations:
                outcomes.column(FINAL, self._inputs)[ok] = episodes.seen[ok, 2]
        return outcomes

    def _starts_from(self, seeds: NDArray[np.int64]) -> Doubles:
        """The last are kept, since a job's tasks often have the same and a reset can be slow."""
        if self._starts[0] != (key := seeds.tobytes()):
            starts = self._dynamics.starts(self._env, seeds)
            self._starts = key, np.ascontiguousarray(starts, np.float64)
        return self._starts[1]

    def _play(self, episodes: Episodes, pulse: Pulse) -> list[int]:
        """Gives the episodes that ran out of time."""

        def world(actions: Doubles, signals: Observations) -> World:
            size, observations = episodes.starts.shape[1], signals[: self._inputs]
            return self._dynamics.world(self._env, size, actions, observations, self._statistics)

        most_seats = (self._setup.max_batch or len(episodes.seeds)) if self._dynamics.wide else 1
        layout = Layout.best(self._network, episodes, most_seats)
        if not self._stage or self._stage.layout != layout:
            self._stage = Stage(layout, self._network, self._parts, world)
        return self._stage.play(episodes, self._setup.episode_timeout, pulse)


def _cycle(seeds: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The run of seeds that each candidate repeats, or else all, and each episode's place in it."""
    if len(seeds) == 1:
        return seeds, np.zeros(1, np.int64)
    period = 1 + int((seeds[1:] == seeds[0]).argmax())
    if (seeds[period:] != seeds[:-period]).any():
        period = len(seeds)
    return seeds[:period], np.arange(len(seeds)) % period
