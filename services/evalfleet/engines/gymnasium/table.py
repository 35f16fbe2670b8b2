"""Plays several episodes at once, each in a seat of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from evalfleet.core import limits
from evalfleet.core.report import timed_out
from evalfleet.core.spec import Setup
from evalfleet.core.weights import Matrix
from evalfleet.engines.engine import ENDLESS, NOT_A_NUMBER, Pulse, describe
from evalfleet.engines.environment import Env, Environment
from evalfleet.policies.kernels.act import Actors
from evalfleet.policies.network import Network


@dataclass(slots=True)
class Play:
    """One episode, in progress or over. `cause` is empty unless it failed."""

    episode: int
    cells: Matrix
    seed: int
    env: Any = None
    total: float = 0.0
    length: int = 0
    seconds: float = 0.0
    truncated: bool = False
    cause: str = ""
    last_input: bytes = b""


class Table:
    def __init__(self, setup: Setup, environment: Environment, network: Network, seats: int):
        self._environment = environment
        self._actors = Actors(network, seats)
        self._inputs = list(self._actors.inputs[:, : environment.interface.inputs])
        self._actions = list(self._actors.actions)
        self._limit = environment.step_limit(setup.max_steps)
        self._timeout = setup.episode_timeout or math.inf
        self._plays: dict[int, Play] = {}
        self._over: list[Play] = []
        self._free_seats = list(range(seats))

    @property
    def playing(self) -> int:
        return len(self._plays) + len(self._over)

    def begin(self, play: Play, obtain_env: Callable[[], Env], pulse: Pulse) -> None:
        seat = self._free_seats.pop()
        self._plays[seat] = play
        self._actors.begin(seat, play.cells, play.seed)
        try:
            play.env = obtain_env()
            pulse.stepping(play.episode)
            began = perf_counter()
            self._observe(seat, play.env.reset(seed=play.seed)[0])
            play.seconds = perf_counter() - began
        except (Exception, SystemExit) as error:
            self._end(seat, describe(error))

    def advance(self, pulse: Pulse) -> list[Play]:
        """Step every episode until at least one is over, and give those back."""
        act, step = self._actors.act, self._step
        while not self._over:
            act()
            for seat, play in list(self._plays.items()):
                pulse.stepping(play.episode)
                try:
                    step(seat, play)
                except (Exception, SystemExit) as error:
                    self._end(seat, describe(error))
        over, self._over = self._over, []
        return over

    def clear(self) -> list[Play]:
        """Give up all episodes."""
        for seat in list(self._plays):
            self._end(seat)
        over, self._over = self._over, []
        return over

    def _step(self, seat: int, play: Play) -> None:
        values = self._actions[seat]
        if any(map(math.isnan, values.tolist())):
            return self._end(seat, NOT_A_NUMBER)
        began = perf_counter()
        observation, reward, terminated, truncated, _ = play.env.step(
            self._environment.decode(values)
        )
        play.seconds += perf_counter() - began
        play.total += reward.item() if hasattr(reward, "ndim") and reward.ndim else float(reward)
        play.length += 1
        self._observe(seat, observation)
        if not math.isfinite(play.total):
            self._end(seat, f"the reward at step {play.length} is {reward}")
        elif play.seconds > self._timeout:
            self._end(seat, timed_out(self._timeout))
        elif terminated or truncated or play.length == self._limit:
            play.truncated = bool(truncated) or play.length == self._limit
            self._end(seat)
        elif self._limit is None and play.length == limits.ENDLESS_STEPS:
            self._end(seat, ENDLESS)
        return None

    def _observe(self, seat: int, observation: Any) -> None:
        values, inputs = self._environment.encode(observation), self._inputs[seat]
        if len(values) != len(inputs):  # NumPy would spread a single value over all of them.
            raise ValueError(f"expected an observation of {len(inputs)} values, got {len(values)}")
        inputs[:] = values

    def _end(self, seat: int, cause: str = "") -> None:
        play = self._plays.pop(seat)
        play.cause, play.last_input = cause, self._inputs[seat].tobytes()
        self._actors.end(seat)
        self._free_seats.append(seat)
        self._over.append(play)
