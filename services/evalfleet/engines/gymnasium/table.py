"""Plays several episodes at once, each in a seat of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite, isnan
from time import perf_counter
from typing import Any

import numpy as np
from numpy import ndarray

from evalfleet.core import limits
from evalfleet.core.report import timed_out
from evalfleet.core.spec import Setup
from evalfleet.engines.engine import ENDLESS, NOT_A_NUMBER, Pulse, describe
from evalfleet.engines.environment import Env, Environment
from evalfleet.engines.gymnasium.actors import Actors


@dataclass(slots=True)
class Play:
    """One episode, in progress or over. `cause` is empty unless it failed."""

    episode: int
    row: int
    seed: int
    env: Any = None
    total: float = 0.0
    length: int = 0
    seconds: float = 0.0
    truncated: bool = False
    cause: str = ""
    last_input: bytes = b""


class Table:
    def __init__(self, setup: Setup, environment: Environment, actors: Actors) -> None:
        self._environment = environment
        self._actors = actors
        self._inputs = list(
            self._actors.inputs[:, : environment.interface.inputs - environment.context]
        )
        self._limit = setup.stint or environment.step_limit(setup.max_steps)
        self._timeout = setup.episode_timeout or 0.0
        self._plays: dict[int, Play] = {}
        self._over: list[Play] = []
        self._free_seats = list(range(len(actors.inputs)))

    @property
    def playing(self) -> int:
        return len(self._plays) + len(self._over)

    def begin(self, play: Play, obtain_env: Callable[[int], Env], pulse: Pulse) -> None:
        seat = self._free_seats.pop()
        self._plays[seat] = play
        self._actors.begin(seat, play.row, play.seed)
        try:
            play.env = obtain_env(seat)
            pulse.stepping(play.episode)
            began = perf_counter()
            self._observe(seat, play.env.reset(seed=play.seed)[0])
            play.seconds = perf_counter() - began
        except (Exception, SystemExit) as error:
            self._end(seat, describe(error))

    def advance(self, pulse: Pulse) -> list[Play]:
        """Step every episode until at least one is over, and give those back."""
        while not self._over:
            self._step_all(*self._decide(), pulse)
        over, self._over = self._over, []
        return over

    def clear(self) -> list[Play]:
        """Give up all episodes."""
        for seat in list(self._plays):
            self._end(seat)
        over, self._over = self._over, []
        return over

    def _decide(self) -> tuple[list[int], Any]:
        """The seats whose turn it is, and every seat's action."""
        seats = self._actors.act()
        values = self._actors.actions
        if isnan(values.flat[values.argmax()]):  # It finds a NaN, and sooner than `max`.
            spoilt = np.isnan(values.max(axis=1))
            values[spoilt] = 0
            for seat in filter(spoilt.__getitem__, seats):
                self._end(seat, self._actors.failures.pop(seat, NOT_A_NUMBER))
            seats = [seat for seat in seats if not spoilt[seat]]
        return seats, self._environment.decode(values)

    def _step_all(self, seats: list[int], actions: Any, pulse: Pulse) -> None:
        """The hot loop: whatever is done here is added to every step of every environment."""
        stepping, plays, inputs, timeout = pulse.stepping, self._plays, self._inputs, self._timeout
        flat_shape = None if self._environment.encode else inputs[0].shape
        last_step = self._limit or limits.ENDLESS_STEPS
        for seat in seats:
            play = plays[seat]
            stepping(play.episode)
            began = timeout and perf_counter()
            try:
                observation, reward, terminated, truncated, _ = play.env.step(actions[seat])
                if type(observation) is ndarray and observation.shape == flat_shape:
                    inputs[seat][...] = observation
                else:
                    self._observe(seat, observation)
                total = play.total + float(reward.item() if type(reward) is ndarray else reward)
                play.total, play.length = total, play.length + 1
                if timeout:
                    play.seconds += perf_counter() - began
                    if play.seconds > timeout:
                        self._end(seat, timed_out(timeout))
                        continue
                if not isfinite(total):
                    self._end(seat, f"the reward at step {play.length} is {reward}")
                elif terminated or truncated or play.length == last_step:
                    play.truncated = bool(truncated) or play.length == self._limit
                    self._end(seat, "" if terminated or play.truncated else ENDLESS)
            except (Exception, SystemExit) as error:
                self._end(seat, describe(error))

    def _observe(self, seat: int, observation: Any) -> None:
        inputs, observation = (
            self._inputs[seat],
            (self._environment.encode or np.ravel)(observation),
        )
        if len(observation) != len(inputs):  # NumPy would spread one value over all of them.
            counts = f"{len(inputs)} values, got {len(observation)}"
            raise ValueError(f"expected an observation of {counts}")
        inputs[...] = observation

    def _end(self, seat: int, cause: str = "") -> None:
        play = self._plays.pop(seat)
        play.cause, play.last_input = cause, self._inputs[seat].tobytes()
        self._actors.end(seat)
        self._free_seats.append(seat)
        self._over.append(play)
