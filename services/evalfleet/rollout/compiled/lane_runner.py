"""Lays out a batch's lanes, and plays it in slices short enough to stay responsive."""

import math
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from evalfleet.actors.kernels.lanes import allocate
from evalfleet.envs.compiled.checked import CompiledEnv
from evalfleet.jit.tiles import FEW
from evalfleet.jit.vectors import WIDTH
from evalfleet.policies.network import Kind, Network
from evalfleet.rollout.compiled.kernel import IDLE, Parts, Queue, Scores, roll
from evalfleet.rollout.compiled.trace import TraceBuffer
from evalfleet.spec.episodes import Episodes
from evalfleet.spec.samples import Columns

SLICE_SECONDS = 0.02
MOST_ROUNDS = 2**15


class Layout(NamedTuple):
    width: int
    used: int  # of those lanes
    shared: bool = False  # whether they hold one copy of the weights

    @classmethod
    def best(cls, network: Network, episodes: int, candidates: int, most: int) -> "Layout":
        """The one with the fewest nanoseconds a step, by a rough fit to an AVX2 core."""
        cells, most = network.cells, min(episodes, most)
        costs = {cls(1, 1): 100 + cells / 16}
        if most > 1:
            used = min(most, WIDTH)
            costs[cls(WIDTH, used)] = (6 + cells / 8) * WIDTH / used
        if most > 1 and network.program.kind != Kind.CTRNN:
            for width, cost in ((FEW, 40 + cells / 30), (WIDTH, 10 + cells / 32)):
                used, each = min(most, width), episodes / candidates
                busy = each / math.ceil(each / used)
                if candidates > 1:  # Between two of them, all lanes wait for the longest episode.
                    busy *= 0.75
                costs[cls(width, used, shared=True)] = cost * width / busy
        return min(costs, key=costs.__getitem__)


class LaneRunner:
    """Lanes of one layout, for batch after batch."""

    def __init__(self, layout: Layout, network: Network, env: CompiledEnv, parts: Parts) -> None:
        self.layout, self._rounds, used = layout, 1, layout.used
        lanes = allocate(network, layout.width, shared=layout.shared)
        episodes, rows, steps_left = np.zeros((3, used), np.int64)
        self._scores = Scores(episodes, rows, steps_left, np.zeros(used))
        world = env.world(lanes.actions)
        self._roll = partial(roll.function, parts, world, network.program, lanes, self._scores)

    def play(
        self,
        queue: Queue,
        trace: TraceBuffer,
        record: Callable[[Columns], None],
        episodes: Episodes,
        timeout: float | None,
        waiting: Callable[[], None],
    ) -> list[int]:
        """Gives the episodes that ran out of time."""
        scores, spent, late = self._scores, episodes.seconds, list[int]()
        scores.episodes[:] = scores.rows[:] = IDLE
        started, finished = 0, False
        while not finished:
            waiting()
            rounds, began = min(self._rounds, trace.rounds(len(scores.rows))), perf_counter()
            started, finished, steps, ends = self._roll(queue, trace.arrays, started, rounds)
            seconds = perf_counter() - began
            if steps:
                record(trace.steps(steps, ends))
            if not finished:
                self._rounds = next_rounds(rounds, seconds)
            if started < len(queue.order) and episodes.leave_if_late(queue.order.item(started)):
                queue = queue._replace(order=queue.order[:started])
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
