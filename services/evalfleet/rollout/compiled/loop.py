"""Turns episodes into what the kernel takes, and marks those that failed in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import numpy as np

from evalfleet.actors.kernels import act
from evalfleet.actors.kernels.own import cause_of_nan
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.envs.environment import Environment
from evalfleet.rollout.compiled.kernel import Parts, Queue, roll
from evalfleet.rollout.compiled.lane_runner import LaneRunner, Layout
from evalfleet.rollout.compiled.trace import TraceBuffer
from evalfleet.rollout.loop import Play, Recording
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.errors import Unsupported
from evalfleet.spec.heartbeat import NO_EPISODE, Heartbeat
from evalfleet.spec.options import Setup
from evalfleet.spec.report import NOT_A_NUMBER, ended_early, timed_out
from evalfleet.spec.weights import Matrix

_NO_REPLAYS = np.empty((0, 0)), np.empty(0, np.int64)
_NOT_FINITE = f"a reward is not finite, or {NOT_A_NUMBER}"


class CompiledLoop:
    def __init__(
        self, setup: Setup, environment: Environment, env: CompiledEnv, sized: SizedPolicy
    ) -> None:
        if setup.info and env.info_difference:
            raise Unsupported(env.info_difference)
        assert sized.network
        self._setup, self._environment, self._env, self._sized = setup, environment, env, sized
        self._network = sized.network
        self._lanes: LaneRunner | None = None
        self._trace: TraceBuffer | None = None
        roll.compile()  # Now, with the other parts, so that no episode is charged for it.
        begin, step = env.dynamics.begin.address, env.dynamics.step.address
        actor = act.addresses(self._network, narrow=not env.dynamics.wide)
        self._parts = Parts(*actor, begin, step)

    @contextmanager
    def load(
        self, weights: Matrix, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> Iterator[Play]:
        network, outcomes = self._network, episodes.outcomes
        cells = np.ascontiguousarray(network.unpack(weights[:, : network.num_params]), np.float32)
        contexts = np.ascontiguousarray(weights[:, network.num_params :], np.float32)

        def play_each_on_its_clock(order: Indices) -> None:
            """The user's function may never return, and then its episode must be known."""
            for place, episode in enumerate(order.tolist()):
                if episodes.leave_if_late(episode):
                    return
                play(order[place : place + 1], _OnTheClock(heartbeat, episode))

        def play(order: Indices, heartbeat: Heartbeat = heartbeat) -> None:
            if not len(order):
                return
            seeds, start_rows = _distinct(episodes.seeds[order])
            queue = Queue(
                *(order, self._env.starts(seeds), start_rows, *_replays(episodes, order)),
                *(cells, contexts, self._sized.statistics, network.memory),
                *(episodes.rows, episodes.stops, episodes.noise, episodes.memories),
                *(outcomes.returns, outcomes.lengths, episodes.terminated),
            )
            spent, began = episodes.seconds[order], perf_counter()
            late = self._roll(queue, episodes, recording, heartbeat)
            if self._setup.stint and (timeout := self._setup.episode_timeout):
                # Its episodes may each be too short for the lanes to see them.
                spent += (perf_counter() - began) / len(order)
                episodes.seconds[order] = np.maximum(episodes.seconds[order], spent)
                late += order[spent > timeout].tolist()
            if not (finite := np.isfinite(outcomes.returns[order])).all():
                for episode in order[~finite].tolist():
                    row = weights[episodes.rows[episode]]
                    outcomes.fail(episode, cause_of_nan(network, row, _NOT_FINITE))
            for episode in late:
                outcomes.fail(episode, timed_out(self._setup.episode_timeout or 0))
            for episode in episodes.replays:
                if outcomes.lengths[episode] < 0:
                    outcomes.fail(episode, ended_early(-outcomes.lengths.item(episode)))

        yield play_each_on_its_clock if network.forward and self._setup.episode_timeout else play

    def _roll(
        self, queue: Queue, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> list[int]:
        """Gives the episodes that ran out of time."""
        count, wide = len(queue.order), self._env.dynamics.wide and not len(queue.replays)
        most = (self._setup.max_batch or count) if wide and not self._network.forward else 1
        layout = Layout.best(self._network, count, min(len(queue.cells), count), most)
        if not self._lanes or self._lanes.layout != layout:
            self._lanes = LaneRunner(layout, self._network, self._env, self._parts)
        if not self._trace:  # A setup always has the same recorders.
            names = [wanted.name for wanted in self._setup.info]
            self._trace = TraceBuffer(self._environment, self._env, recording.signals, names)
        timeout, waiting = self._setup.episode_timeout, heartbeat.busy
        return self._lanes.play(queue, self._trace, recording.add, episodes, timeout, waiting)


class _OnTheClock:
    """A heartbeat that charges all work to one episode."""

    def __init__(self, heartbeat: Heartbeat, episode: int) -> None:
        self._heartbeat, self._episode = heartbeat, episode

    def busy(self, episode: int = NO_EPISODE) -> None:
        self._heartbeat.stepping(self._episode)

    stepping = turn = busy


def _distinct(seeds: Indices) -> tuple[Indices, Indices]:
    """The seeds without repeats, and each one's place there. Most often one run of them repeats."""
    if len(seeds) == 1:
        return seeds, np.zeros(1, np.int64)
    period = 1 + int((seeds[1:] == seeds[0]).argmax())
    if (seeds[period:] != seeds[:-period]).any():
        return np.unique(seeds, return_inverse=True)
    return seeds[:period], np.arange(len(seeds)) % period


def _replays(episodes: Episodes, order: Indices) -> tuple[np.ndarray, Indices]:
    if not episodes.replays:
        return _NO_REPLAYS
    none = next(iter(episodes.replays.values()))[:0]
    each = [episodes.replays.get(episode, none) for episode in order.tolist()]
    return np.concatenate(each), np.cumsum([0, *map(len, each)])
