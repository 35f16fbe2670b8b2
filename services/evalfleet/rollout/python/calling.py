"""The Python loop for an actor that is called with each observation, one episode at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from time import perf_counter
from typing import Any

import numpy as np

from evalfleet.actors.calling import settings
from evalfleet.actors.calling.actor import Act, BadAction, CallingActor
from evalfleet.code.opening import with_traceback
from evalfleet.envs.pool import EnvPool
from evalfleet.rollout.python.loop import EpisodeFailed, EpisodeState, PythonLoop
from evalfleet.spec.errors import PlayAgain
from evalfleet.spec.options import Setup
from evalfleet.spec.report import timed_out
from evalfleet.spec.weights import Matrix


class CallingLoop(PythonLoop):
    def __init__(self, setup: Setup, pool: EnvPool, actor: CallingActor) -> None:
        super().__init__(setup, pool, 1)
        self._actor = actor
        self._act: Act | None = None
        self._restore_settings: Callable[[], None] | None = None

    @contextmanager
    def _loaded(self, weights: Matrix) -> Iterator[None]:
        self._weights = weights
        try:
            yield
            self._heartbeat.busy()
            self._actor.finish()
        finally:
            del self._weights
            self._act = None

    def _prepare_actor(self, state: EpisodeState, row: int) -> None:
        try:
            self._actor.prepare(self._weights[row])
        except PlayAgain:
            raise
        except (Exception, SystemExit) as error:
            raise EpisodeFailed(
                f"the policy could not be opened: {with_traceback(error)}"
            ) from None

    def _begin_actor(self, state: EpisodeState, row: int) -> None:
        self._restore_settings = settings.saved()
        try:
            self._act = self._actor.begin(self._weights[row], state.noise, state.env)
        except BaseException as error:
            raise _failure(error) from None

    def _observe(self, state: EpisodeState, observation: Any) -> None:
        state.inputs = observation

    def _last_seen(self, state: EpisodeState) -> object:
        with np.printoptions(floatmode="unique"):
            return repr(state.inputs)

    def _step_until_one_ends(self) -> None:
        (state,) = self._playing.values()
        try:
            self._play_to_the_end(state)
        except (Exception, SystemExit) as error:
            self._fail(state, error)
        else:
            self._end(state)

    def _end(self, state: EpisodeState, cause: str = "") -> None:
        if self._restore_settings:
            self._restore_settings()
        self._restore_settings = None
        super()._end(state, cause)

    def _play_to_the_end(self, state: EpisodeState) -> None:
        """The hot loop."""
        act, step, trace, stepping = self._act, state.step, self._trace, self._heartbeat.stepping
        observation, total, number, timeout = state.inputs, state.total, state.number, self._timeout
        began, ndarray = perf_counter() - state.seconds, np.ndarray
        assert act
        for length in range(state.length + 1, state.stop + 1):
            stepping(number)
            if trace and len(trace.rows) >= trace.most_rows:
                trace.flush()
            try:
                action = act(observation)
            except BaseException as error:
                raise _failure(error) from None
            observation, reward, terminated, truncated, _ = step(action)
            total += float(reward.item() if type(reward) is ndarray else reward)
            if not isfinite(total):
                raise EpisodeFailed(f"the reward at step {length} is {reward}")
            if timeout and perf_counter() - began > timeout:
                raise EpisodeFailed(timed_out(timeout))
            if terminated or truncated:
                break
        state.inputs, state.total, state.length = observation, total, length
        state.flags, state.seconds = (bool(terminated), bool(truncated)), perf_counter() - began


def _failure(error: BaseException) -> EpisodeFailed:
    is_ours = isinstance(error, BadAction)
    return EpisodeFailed(str(error) if is_ours else f"the policy raised {with_traceback(error)}")
