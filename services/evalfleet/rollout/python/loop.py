"""Gives each episode an instance and a slot, until every episode has been played."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from evalfleet.envs.pool import EnvPool
from evalfleet.rollout.loop import Play, Recording
from evalfleet.rollout.python.trace import Trace, look_up
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.errors import PlayAgain, describe
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.options import Setup
from evalfleet.spec.report import ended_early
from evalfleet.spec.weights import Matrix

Step = Callable[[Any], Any]


@dataclass(slots=True)
class EpisodeState:
    """A copy of an episode's row of `Episodes`, while it plays. `cause` is set if it failed."""

    number: int
    slot: int
    total: float
    length: int
    stop: int
    seconds: float
    noise: Any
    memory: Any
    inputs: Any = None  # The latest observation, as the actor takes it
    env: Any = None
    step: Any = None
    flags: tuple[bool, bool] = (False, False)  # terminated, truncated
    cause: str = ""


class EpisodeFailed(Exception):
    """The message is the whole cause."""


class PythonLoop(ABC):
    """A subclass passes observations and actions between the instances and its kind of actor."""

    def __init__(self, setup: Setup, pool: EnvPool, slots: int) -> None:
        self._pool, self._environment, self._slots = pool, pool.environment, slots
        self._timeout = setup.episode_timeout or 0.0
        self._info_names = [wanted.name for wanted in setup.info]
        self._playing: dict[int, EpisodeState] = {}
        self._over: list[EpisodeState] = []
        self._free_slots = list(range(slots))

    @abstractmethod
    def _loaded(self, weights: Matrix) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _prepare_actor(self, state: EpisodeState, row: int) -> None:
        """Before the episode has an instance."""

    def _begin_actor(self, state: EpisodeState, row: int) -> None:  # noqa: B027
        """Before its instance is reset."""

    def _step_of(self, state: EpisodeState, step: Step) -> Step:
        """What the episode calls in place of its instance's `step`."""
        return step

    @abstractmethod
    def _observe(self, state: EpisodeState, observation: Any) -> None: ...

    @abstractmethod
    def _step_until_one_ends(self) -> None: ...

    @abstractmethod
    def _last_seen(self, state: EpisodeState) -> object:
        """Equal for equal last observations."""

    @contextmanager
    def load(
        self, weights: Matrix, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> Iterator[Play]:
        self._episodes, self._heartbeat, self._trace = episodes, heartbeat, None
        if recording.signals:
            self._trace = Trace(self._environment, recording, self._info_names)
        self._width = self._slots if self._pool.batched else 1
        self._environment.keep_at_most(self._width)
        with self._loaded(weights):
            try:
                yield self._play
            finally:
                for state in list(self._playing.values()):
                    self._end(state)
                while self._over:
                    self._pool.give_back(self._over.pop().env, clean=False)
                self._pool.forget_generators()
                del self._episodes, self._trace

    def _play(self, order: Indices) -> None:
        for episode in order.tolist():
            if is_full := len(self._playing) + len(self._over) == self._width:
                self._commit(self._advance())
            if (is_full or self._pool.is_probing) and self._episodes.leave_if_late(episode):
                break
            if self._pool.is_probing:
                self._probe(episode)
            else:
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
        ending = state.flags, state.cause, self._last_seen(state)
        return state, (state.total, state.length, ending, infos)

    def _begin(self, episode: int, trace: Trace | None, new: bool = False) -> None:
        self._heartbeat.busy(episode)
        self._pool.check_generators()
        episodes, slot = self._episodes, self._free_slots.pop()
        seed, row = episodes.seeds.item(episode), episodes.rows.item(episode)
        room = self._width - len(self._playing) - len(self._over)
        state = self._playing[slot] = EpisodeState(
            number=episode,
            slot=slot,
            total=episodes.outcomes.returns.item(episode),
            length=episodes.outcomes.lengths.item(episode),
            stop=episodes.stops.item(episode),
            seconds=episodes.seconds.item(episode),
            noise=episodes.noise[episode].copy(),
            memory=episodes.memories[episode].copy(),
        )
        try:
            self._prepare_actor(state, row)
            state.env = self._pool.take(seed, room, new)
            self._heartbeat.stepping(episode)
            began = perf_counter()
            self._begin_actor(state, row)
            observation = self._environment.reset(state.env, seed)
            if episode in episodes.replays:
                observation = self._replay(state, observation)
            self._observe(state, observation)
            state.seconds += perf_counter() - began
            step = trace.follow(episode, state.env, observation) if trace else state.env.step
            state.step = self._step_of(state, step)
        except PlayAgain:
            raise
        except (Exception, SystemExit) as error:
            self._fail(state, error)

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
        if not self._over:
            self._step_until_one_ends()
        over, self._over = self._over, []
        return over

    def _fail(self, state: EpisodeState, error: BaseException) -> None:
        self._end(state, str(error) if isinstance(error, EpisodeFailed) else describe(error))

    def _end(self, state: EpisodeState, cause: str = "") -> None:
        del self._playing[state.slot]
        state.cause = cause
        self._free_slots.append(state.slot)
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
