"""Lays out a batch's lanes, and plays it in slices short enough to stay responsive."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from evalfleet.engines.compiled.dynamics import Dynamics, World
from evalfleet.engines.compiled.rollout import IDLE, Episodes, Parts, Scores, roll
from evalfleet.engines.engine import Pulse
from evalfleet.jit.vectors import WIDTH
from evalfleet.policies.kernels import act
from evalfleet.policies.kernels.lanes import allocate
from evalfleet.policies.network import Kind, Network

SLICE_SECONDS = 0.02
MOST_ROUNDS = 2**15


class Layout(NamedTuple):
    width: int
    seats: int  # the lanes that are used
    shared: bool = False  # whether they hold one copy of the weights

    @classmethod
    def best(cls, network: Network, episodes: Episodes, most_seats: int) -> "Layout":
        """The one with the fewest nanoseconds a step, by a rough fit to an AVX2 core."""
        count, candidates, cells = len(episodes.seeds), len(episodes.cells), network.cells
        seats = min(count, most_seats, WIDTH)
        costs = {cls(1, 1): 100 + cells / 12}
        if seats > 1:
            costs[cls(WIDTH, seats)] = (6 + cells / 8) * WIDTH / seats
        if seats > 1 and network.program.kind != Kind.CTRNN:
            # Between two candidates, all lanes wait for the longest episode.
            busy = seats if candidates == 1 else min(seats, count / candidates) / 2
            costs[cls(WIDTH, seats, shared=True)] = (6 + cells / 28) * WIDTH / busy
        return min(costs, key=costs.__getitem__)


def compiled_parts(network: Network, dynamics: Dynamics) -> Parts:
    """Compiles all that a stage will run, so that no episode is charged for it."""
    roll.compile()
    return Parts(*act.addresses(network.program), dynamics.begin.address, dynamics.step.address)


class Stage:
    """Lanes of one layout, for batch after batch. `world` is given their actions and signals."""

    def __init__(
        self, layout: Layout, network: Network, parts: Parts, world: Callable[..., World]
    ) -> None:
        self.layout = layout
        lanes = allocate(network, layout.width, shared=layout.shared)
        its_world = world(lanes.actions, lanes.signals.reshape(-1, layout.width))
        self._roll = partial(roll.function, parts, its_world, network.program, lanes)
        self._scores = Scores.for_lanes(layout.seats, len(its_world.raw))
        self._rounds = 1

    def play(self, episodes: Episodes, timeout: float | None, pulse: Pulse) -> list[int]:
        """Gives the episodes that ran out of time."""
        scores = self._scores
        scores.episodes[:] = scores.rows[:] = IDLE
        spent = np.zeros(len(episodes.seeds) if timeout else 0)
        late: list[int] = []
        started, finished = 0, False
        while not finished:
            pulse.busy()
            began = perf_counter()
            started, finished = self._roll(episodes, scores, started, self._rounds)
            seconds = perf_counter() - began
            if not finished:
                self._rounds = next_rounds(self._rounds, seconds)
            if timeout:
                playing = scores.episodes != IDLE
                spent[scores.episodes[playing]] += seconds / len(playing)
                overdue = playing & (spent[scores.episodes] > timeout)
                late += scores.episodes[overdue].tolist()
                scores.episodes[overdue] = IDLE
        return late


def next_rounds(rounds: int, seconds: float) -> int:
    """How many steps fill a slice, given that `rounds` took so long."""
    return max(min(int(rounds * SLICE_SECONDS / seconds), 8 * rounds, MOST_ROUNDS), 1)
