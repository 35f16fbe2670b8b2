"""Plays several episodes at once, each in a seat of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from time import perf_counter
from typing import Any

import numpy as np
from numpy import ndarray

from evalfleet.engines.engine import ENDLESS, Pulse, describe
from evalfleet.engines.environment import Env, Environment
from evalfleet.engines.gymnasium.actors import Actors
from evalfleet.spec import limits
from evalfleet.spec.options import Setup
from evalfleet.spec.report import timed_out


@dataclass(slots=True)
class Play:
    """One episode, in progress or over. `cause` is empty unless it failed."""

    episode: int
    row: int
    seed: int
    env: Any = None
    inputs: Any = None  # its seat's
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
        # The length of an observation that can be copied as it is.
        self._flat_size = 0 if environment.encode else len(self._inputs[0])
        self._timeout = setup.episode_timeout or 0.0
        self._plays: dict[int, Play] = {}
        self._over: list[Play] = []
        self._free_seats = list(range(len(actors.inputs)))

    @property
    def playing(self) -> int:
        return len(self._plays) + len(self._over)

    def begin(self, play: Play, obtain_env: Callable[[int], Env], pulse: Pulse) -> None:
        seat = self._free_seats.pop()
        self._plays[seat], play.inputs = play, self._inputs[seat]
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
        actors = self._actors
        seats = actors.act()
        while actors.failures:
            seat, cause = actors.failures.popitem()
            actors.actions[seat] = 0
            seats.remove(seat)
            self._end(seat, cause)
        return seats, self._environment.decode(actors.actions)

    def _step_all(self, seats: list[int], actions: Any, pulse: Pulse) -> None:
        """The hot loop. Each `step` empties the caches, so a line here costs thrice its usual."""
        turn, plays, size, timeout = pulse.turn, self._plays, self._flat_size, self._timeout
        last_step = self._limit or limits.ENDLESS_STEPS
        if seats:
            pulse.stepping(plays[seats[0]].episode)
        for seat in seats:
            play = plays[seat]
            turn(play.episode)
            began = timeout and perf_counter()
            try:
                observation, reward, terminated, truncated, _ = play.env.step(actions[seat])
                try:
                    if copied := size and len(observation) == size:
                        play.inputs[...] = observation
                except (TypeError, ValueError):
                    copied = False
                if not copied:
                    self._observe(seat, observation)
                gain = reward.item() if type(reward) is ndarray else reward
                play.total = total = play.total + float(gain)
                play.length = length = play.length + 1
                if timeout:
                    play.seconds += perf_counter() - began
                    if play.seconds > timeout:
                        self._end(seat, timed_out(timeout))
                        continue
                if not isfinite(total):
                    self._end(seat, f"the reward at step {length} is {reward}")
                elif terminated or truncated or length == last_step:
                    play.truncated = bool(truncated) or length == self._limit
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
