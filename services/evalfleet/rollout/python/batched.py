"""The Python loop for an actor that takes flat observations, for all of its slots at once."""

from contextlib import AbstractContextManager
from math import isfinite
from time import perf_counter
from typing import Any

from numpy import ndarray

from evalfleet.actors.actor import Actor
from evalfleet.envs.pool import EnvPool
from evalfleet.rollout.python.loop import EpisodeState, PythonLoop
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

    def _step_until_one_ends(self) -> None:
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
                self._end(self._playing[slot], cause)
            self._step(slots, decode(actor.actions))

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
                        self._end(state, timed_out(timeout))
                        continue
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
