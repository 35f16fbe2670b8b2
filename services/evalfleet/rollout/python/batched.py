"""The Python loop for an actor that takes flat observations, for all of its slots at once."""

from contextlib import AbstractContextManager
from math import isfinite
from time import perf_counter
from typing import Any

from numpy import ndarray

from evalfleet.actors.actor import Actor
from evalfleet.envs.pool import EnvPool
from evalfleet.rollout.python.loop import EpisodeFailed, EpisodeState, PythonLoop, Step
from evalfleet.spec.options import Setup
from evalfleet.spec.report import timed_out
from evalfleet.spec.weights import Matrix


class BatchedLoop(PythonLoop):
    def __init__(self, setup: Setup, pool: EnvPool, actor: Actor) -> None:
        super().__init__(setup, pool, len(actor.inputs))
        self._actor = actor
        # The length of an observation that can be copied as it is.
        self._flat_size = 0 if pool.environment.encode else actor.inputs.shape[1]

    def _loaded(self, weights: Matrix) -> AbstractContextManager[None]:
        return self._actor.load(weights, self._heartbeat)

    def _prepare_actor(self, state: EpisodeState, row: int) -> None:
        state.inputs = self._actor.inputs[state.slot]
        self._actor.begin(state.slot, row, state.noise, state.memory)

    def _observe(self, state: EpisodeState, observation: Any) -> None:
        state.inputs[...] = self._environment.flatten(observation)

    def _last_seen(self, state: EpisodeState) -> object:
        return state.inputs.tobytes()

    def _step_of(self, state: EpisodeState, step: Step) -> Step:
        if not (timeout := self._timeout):
            return step

        def timed(action: Any) -> Any:
            began = perf_counter()
            outcome = step(action)
            state.seconds += perf_counter() - began
            if state.seconds > timeout:
                raise EpisodeFailed(timed_out(timeout))
            return outcome

        return timed

    def _step_until_one_ends(self) -> None:
        """The hot loop. Each `step` empties the caches, so a line here costs thrice its usual."""
        act, failures, values = self._actor.act, self._actor.failures, self._actor.actions
        stepping, turn = self._heartbeat.stepping, self._heartbeat.turn
        decode, trace, size = self._environment.decode, self._trace, self._flat_size
        playing, over = self._playing, self._over
        while not over:
            if trace and len(trace.rows) >= trace.most_rows:
                self._heartbeat.busy()
                trace.flush()
            slots = act()
            while failures:
                slot, cause = failures.popitem()
                values[slot] = 0
                slots.remove(slot)
                self._end(playing[slot], cause)
            actions, beat = decode(values), stepping
            for slot in slots:
                state = playing[slot]
                beat(state.number)
                beat, step = turn, state.step
                try:
                    observation, reward, terminated, truncated, _ = step(actions[slot])
                    try:
                        if copied := size and len(observation) == size:
                            state.inputs[...] = observation
                    except (TypeError, ValueError):
                        copied = False
                    if not copied:
                        self._observe(state, observation)
                    gain = reward.item() if type(reward) is ndarray else reward
                    state.total = total = state.total + float(gain)
                    state.length = length = state.length + 1
                    if not isfinite(total):
                        self._end(state, f"the reward at step {length} is {reward}")
                    elif terminated or truncated or length == state.stop:
                        state.flags = bool(terminated), bool(truncated)
                        self._end(state)
                except (Exception, SystemExit) as error:
                    self._fail(state, error)

    def _end(self, state: EpisodeState, cause: str = "") -> None:
        state.inputs = state.inputs.copy()
        self._actor.end(state.slot, state.noise, state.memory)
        super()._end(state, cause)
