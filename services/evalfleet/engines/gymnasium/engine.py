"""Hands a batch's episodes to environments, reusing those that are shown to be clean."""

import pickle
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from evalfleet.engines.engine import Pulse
from evalfleet.engines.environment import Env, Environment, discard
from evalfleet.engines.gymnasium.actors import Actors, CompiledActors, ContextualActors
from evalfleet.engines.gymnasium.recorder import Recorder
from evalfleet.engines.gymnasium.stint import Stint
from evalfleet.engines.gymnasium.table import Play, Table
from evalfleet.engines.gymnasium.team import Role, TeamActors
from evalfleet.engines.teams import TeamEnv
from evalfleet.policies.network import Network
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import AGENT
from evalfleet.spec.weights import Matrix

DEFAULT_BATCH = 16
MOST_CELLS = 2**26  # Over all seats: 256 MB.

# An environment is reused once this many episodes came out alike on a used and a new instance.
PROBES = 3


class GymnasiumEngine:
    name, device = "gymnasium", "cpu"

    def __init__(self, setup: Setup, environment: Environment, cast: Network | list[Role]) -> None:
        networks = [cast] if isinstance(cast, Network) else [role.network for role in cast]
        seats = seats_for(setup, DEFAULT_BATCH, sum(one.cells + one.signals for one in networks))
        actors = (
            CompiledActors(cast, seats) if isinstance(cast, Network) else TeamActors(cast, seats)
        )
        self._dealer = Dealer(setup, environment, actors, actors.memories)

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        return self._dealer.run(batch, pulse)


def seats_for(setup: Setup, default: int, cells_each: int) -> int:
    return min(setup.max_batch or default, max(MOST_CELLS // cells_each, 1), 1024)


class Dealer:
    """Runs batches at one table, whatever its actors are. A stint needs each seat's `memories`."""

    def __init__(
        self,
        setup: Setup,
        environment: Environment,
        actors: Actors,
        memories: Callable[[int], list[Matrix]] = lambda seat: [],
    ) -> None:
        if environment.context:
            inputs = environment.interface.inputs
            actors = ContextualActors(actors, slice(inputs - environment.context, inputs))
        self._setup = setup
        self._environment = environment
        self._actors, self._memories = actors, memories
        self._seats = len(actors.inputs)
        self._table = Table(setup, environment, actors)
        self._reuse = setup.reuse_envs and not environment.known_to_leak
        self._probes_left = PROBES
        self._watched = False

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        with self._actors.holding(batch.weights, pulse):
            return self._deal(batch, pulse)

    def _deal(self, batch: Batch, pulse: Pulse) -> Outcomes:
        outcomes = Outcomes.blank(len(batch))
        table = self._table
        self._environment.keep_at_most(self._seats)

        def begin(episode: int, reuse: bool) -> None:
            pulse.busy(episode)
            play = Play(episode, int(batch.rows[episode]), int(batch.seeds[episode]))
            start = batch.resume[play.row] if batch.resume else None
            busy = partial(pulse.stepping, episode)
            table.begin(
                play, lambda seat: self._wrapped(self._instance(reuse), seat, start, busy), pulse
            )

        try:
            for episode in range(len(batch)):
                if not self._watched or (self._reuse and self._probes_left):
                    self._record([self._probe(begin, episode, pulse)], outcomes)
                    continue
                if table.playing == self._seats:
                    self._record(table.advance(pulse), outcomes)
                begin(episode, self._reuse)
            while table.playing:
                self._record(table.advance(pulse), outcomes)
        finally:
            for play in table.clear():
                discard(play.env)
        return outcomes

    def _probe(self, begin: Callable[[int, bool], None], episode: int, pulse: Pulse) -> Play:
        """Run an episode on a new instance, after trying it on a used one if there is any.

        The job's own episodes are the probe, so it meets no state that the job would not.
        """
        trial = None
        if self._reuse and self._environment.used:
            begin(episode, True)
            (trial,) = self._table.advance(pulse)
            discard(trial.env)
        begin(episode, False)
        generators = _global_generators()
        (play,) = self._table.advance(pulse)
        self._watched |= not play.cause
        if _global_generators() != generators:  # Side by side, episodes would share their draws.
            self._seats = 1
        if trial and not play.cause:
            self._probes_left -= 1
            self._reuse = _story(trial) == _story(play)
        return play

    def _wrapped(
        self, env: Any, seat: int, start: Bookmark | None, busy: Callable[[], None]
    ) -> Any:
        setup, environment = self._setup, self._environment
        if setup.stint:
            limit = environment.step_limit(setup.max_steps)
            # Not `_reuse`, which depends on what this worker has met so far.
            renew = None if setup.reuse_envs and not environment.known_to_leak else environment.new
            env = Stint(env, setup.stint, limit, self._memories(seat), start, busy, renew)
        if setup.info or setup.collect or setup.moments or setup.final_observations:
            env = Recorder(env, setup, environment.original.encode or np.ravel)
        return env

    def _instance(self, reuse: bool) -> Env:
        environment = self._environment
        if reuse and environment.used:
            return environment.used.pop()
        if not environment.unused:
            environment.keep_at_most(self._seats - self._table.playing)
        return environment.new()

    def _record(self, plays: list[Play], outcomes: Outcomes) -> None:
        for play in plays:
            if play.cause:
                outcomes.fail(play.episode, play.cause)
            else:
                outcomes.returns[play.episode] = play.total
                outcomes.lengths[play.episode] = play.length
                outcomes.truncated[play.episode] = play.truncated
                while isinstance(play.env, Recorder | Stint):
                    play.env.write(outcomes, play.episode)
                    play.env = play.env.env
                if isinstance(play.env, TeamEnv):
                    for agent, total in play.env.agent_returns.items():
                        outcomes.column(AGENT + agent)[play.episode] = total
            if self._reuse and not play.cause:
                self._environment.used.append(play.env)
            else:
                discard(play.env)


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


def _story(play: Play) -> tuple[object, ...]:
    return play.total, play.length, play.truncated, play.cause, play.last_input
