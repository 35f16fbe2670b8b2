"""Steps an instance in each slot of an actor, until every episode has been played."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import isfinite
from time import perf_counter
from typing import Any

from numpy import ndarray

from evalfleet.actors.actor import Actor
from evalfleet.envs.pool import EnvPool
from evalfleet.rollout.loop import Play, Recording
from evalfleet.rollout.python.trace import Trace, look_up
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.errors import describe
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.options import Setup
from evalfleet.spec.report import ended_early, timed_out
from evalfleet.spec.weights import Matrix


@dataclass(slots=True)
class EpisodeState:
    """A copy of an episode's row of `Episodes`, while it plays. `cause` is set if it failed."""

    number: int
    total: float
    length: int
    stop: int
    seconds: float
    noise: Any
    memory: Any
    inputs: Any
    env: Any = None
    step: Any = None
    flags: tuple[bool, bool] = (False, False)  # terminated, truncated
    cause: str = ""


class PythonLoop:
    def __init__(self, setup: Setup, pool: EnvPool, actor: Actor) -> None:
        self._pool, self._environment, self._actor = pool, pool.environment, actor
        self._timeout = setup.episode_timeout or 0.0
        self._info_names = [wanted.name for wanted in setup.info]
        # The length of an observation that can be copied as it is.
        self._flat_size = 0 if pool.environment.encode else actor.inputs.shape[1]
        self._playing: dict[int, EpisodeState] = {}
        self._over: list[EpisodeState] = []
        self._free_slots = list(range(len(actor.inputs)))

    @contextmanager
    def load(
        self, weights: Matrix, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> Iterator[Play]:
        self._episodes, self._heartbeat, self._trace = episodes, heartbeat, None
        if recording.signals:
            self._trace = Trace(self._environment, recording, self._info_names)
        self._width = len(self._actor.inputs) if self._pool.batched else 1
        self._environment.keep_at_most(self._width)
        with self._actor.load(weights, heartbeat):
            try:
                yield self._play
            finally:
                for slot in list(self._playing):
                    self._end(slot)
                while self._over:
                    self._pool.give_back(self._over.pop().env, clean=False)
                self._pool.forget_generators()
                del self._episodes, self._trace

    def _play(self, order: Indices) -> None:
        for episode in order.tolist():
            if self._pool.is_probing:
                self._probe(episode)
                continue
            if len(self._playing) + len(self._over) == self._width:
                self._commit(self._advance())
            self._begin(episode, self._trace)
        while self._playing or self._over:
            self._commit(self._advance())
        self._pool.check_generators()
        if self._trace:
            self._heartbeat.busy()
            self._trace.flush()

    def _probe(self, episode: int) -> None:
        """Play an episode on a new instance, after trying it on a used one if there is any.

        The job's own episodes are the probe, so it meets no state that the job would not.
        """
        trial = None
        if self._environment.used:
            state, trial = self._play_alone(episode, None, new=False)
            self._pool.give_back(state.env, clean=False)
        state, summary = self._play_alone(episode, self._trace, new=True)
        if trial and not state.cause:
            self._pool.note_probe(trial == summary)
        self._commit([state])

    def _play_alone(self, episode: int, trace: Trace | None, new: bool) -> tuple[EpisodeState, Any]:
        """Gives the episode, and what tells it from another: its scores, its end and its info."""
        self._begin(episode, trace, new)
        (state,), infos = self._over or self._playing.values(), []
        step = state.step

        def noting_info(action: Any) -> Any:
            outcome = step(action)
            infos.append(repr([look_up(outcome[4], name) for name in self._info_names]))
            return outcome

        state.step = noting_info if self._info_names else step
        self._advance()
        ending = state.flags, state.cause, state.inputs.tobytes()
        return state, (state.total, state.length, ending, infos)

    def _begin(self, episode: int, trace: Trace | None, new: bool = False) -> None:
        self._heartbeat.busy(episode)
        self._pool.check_generators()
        episodes, slot = self._episodes, self._free_slots.pop()
        seed = episodes.seeds.item(episode)
        room = self._width - len(self._playing) - len(self._over)
        state = self._playing[slot] = EpisodeState(
            number=episode,
            total=episodes.outcomes.returns.item(episode),
            length=episodes.outcomes.lengths.item(episode),
            stop=episodes.stops.item(episode),
            seconds=episodes.seconds.item(episode),
            noise=episodes.noise[episode].copy(),
            memory=episodes.memories[episode].copy(),
            inputs=self._actor.inputs[slot],
        )
        self._actor.begin(slot, episodes.rows.item(episode), state.noise, state.memory)
        try:
            state.env = self._pool.take(seed, room, new)
            self._heartbeat.stepping(episode)
            began = perf_counter()
            observation = state.env.reset(seed=seed)[0]
            if episode in episodes.replays:
                observation = self._replay(state, observation)
            state.inputs[...] = self._environment.flatten(observation)
            state.seconds += perf_counter() - began
            state.step = trace.follow(episode, state.env, observation) if trace else state.env.step
        except (Exception, SystemExit) as error:
            self._end(slot, describe(error))

    def _replay(self, state: EpisodeState, observation: Any) -> Any:
        actions = self._environment.decode(self._episodes.replays[state.number])
        for count, action in enumerate(actions, 1):
            self._heartbeat.stepping(state.number)
            observation, _, terminated, truncated, _ = state.env.step(action)
            if terminated or truncated:
                raise ValueError(ended_early(count))
        return observation

    def _advance(self) -> list[EpisodeState]:
        """Step every episode until at least one is over, and give those back."""
        actor, decode, trace = self._actor, self._environment.decode, self._trace
        while not self._over:
            if trace and len(trace.rows) >= trace.most_rows:
                self._heartbeat.busy()
                trace.flush()
            slots = actor.act()
            while actor.failures:
                slot, cause = actor.failures.popitem()
                actor.actions[slot] = 0
                slots.remove(slot)
                self._end(slot, cause)
            self._step(slots, decode(actor.actions))
        over, self._over = self._over, []
        return over

    def _step(self, slots: list[int], actions: Any) -> None:
        """The hot loop. Each `step` empties the caches, so a line here costs thrice its usual."""
        turn, playing = self._heartbeat.turn, self._playing
        size, timeout = self._flat_size, self._timeout
        if slots:
            self._heartbeat.stepping(playing[slots[0]].number)
        for slot in slots:
            state = playing[slot]
            turn(state.number)
            began = timeout and perf_counter()
            try:
                observation, reward, terminated, truncated, _ = state.step(actions[slot])
                try:
                    if copied := size and len(observation) == size:
                        state.inputs[...] = observation
                except (TypeError, ValueError):
                    copied = False
                if not copied:
                    state.inputs[...] = self._environment.flatten(observation)
                gain = reward.item() if type(reward) is ndarray else reward
                state.total = total = state.total + float(gain)
                state.length = length = state.length + 1
                if timeout:
                    state.seconds += perf_counter() - began
                    if state.seconds > timeout:
                        self._end(slot, timed_out(timeout))
                        continue
                if not isfinite(total):
                    self._end(slot, f"the reward at step {length} is {reward}")
                elif terminated or truncated or length == state.stop:
                    state.flags = bool(terminated), bool(truncated)
                    self._end(slot)
            except (Exception, SystemExit) as error:
                self._end(slot, describe(error))

    def _end(self, slot: int, cause: str = "") -> None:
        state = self._playing.pop(slot)
        state.cause, state.inputs = cause, state.inputs.copy()
        self._actor.end(slot, state.noise, state.memory)
        self._free_slots.append(slot)
        self._over.append(state)

    def _commit(self, states: list[EpisodeState]) -> None:
        episodes, outcomes = self._episodes, self._episodes.outcomes
        for state in states:
            self._pool.give_back(state.env, clean=not state.cause)
            if state.cause:
                outcomes.fail(state.number, state.cause)
                continue
            at = state.number
            if self._trace:
                self._trace.end(at)
            outcomes.returns[at], outcomes.lengths[at] = state.total, state.length
            episodes.terminated[at], outcomes.truncated[at] = state.flags
            episodes.noise[at], episodes.memories[at] = state.noise, state.memory
            episodes.seconds[at] = state.seconds
