"""The loop: act, step, keep score, and refill each lane as its episode ends."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.core.weights import Matrix
from evalfleet.engines.compiled.dynamics import Doubles, Dynamics, World
from evalfleet.jit import inline, kernel
from evalfleet.policies.kernels import lanes as policy_lanes
from evalfleet.policies.kernels.act import act
from evalfleet.policies.kernels.lanes import Lanes
from evalfleet.policies.network import Program

IDLE = -1


class Episodes(NamedTuple):
    """A batch, and where its results go. Episode `i` starts from `starts[start_rows[i]]`."""

    cells: Matrix
    rows: NDArray[np.int64]
    seeds: NDArray[np.int64]
    starts: Doubles
    start_rows: NDArray[np.int64]
    returns: Doubles
    lengths: NDArray[np.int32]
    memory: int
    step_limit: int


class Scores(NamedTuple):
    """For each lane: its episode or IDLE, the row that it has loaded, and its score so far."""

    episodes: NDArray[np.int64]
    rows: NDArray[np.int64]
    totals: Doubles
    lengths: NDArray[np.int64]

    @classmethod
    def idle(cls, lanes: int) -> "Scores":
        unset = np.full((2, lanes), IDLE, np.int64)
        return cls(unset[0], unset[1], np.zeros(lanes), np.zeros(lanes, np.int64))


def bind(dynamics: Dynamics) -> Callable[..., int]:
    """`roll` with its first two arguments filled in, compiled before any episode is timed."""
    ints, longs, doubles = types.int64, types.int64[::1], types.float64[::1]
    floats, table, floats_2d = types.float32[::1], types.float64[:, ::1], types.float32[:, ::1]

    def fields(kind: type, *members: object) -> object:
        return types.BaseTuple.from_types(members, kind)

    world = fields(
        World, doubles, table, longs, table, table, floats_2d, doubles, types.boolean[::1]
    )
    signature = (
        types.FunctionType(types.void(world, ints)),
        types.FunctionType(types.void(world)),
        world,
        fields(Program, ints, ints, ints, longs, floats, table),
        fields(Lanes, floats, floats, types.uint64[::1], table),
        fields(
            Episodes,
            floats_2d,
            longs,
            longs,
            table,
            longs,
            doubles,
            types.int32[::1],
            ints,
            ints,
        ),
        fields(Scores, longs, longs, doubles, longs),
        ints,
        ints,
    )
    dispatcher: Any = roll
    if not dispatcher.signatures:
        dispatcher.compile(signature)
        dispatcher.disable_compile()  # Or Numba would compile it again for each environment.
    return partial(roll, dynamics.begin, dynamics.step)


@kernel
def roll(
    begin: Callable[[World, int], None],
    step: Callable[[World], None],
    world: World,
    program: Program,
    lanes: Lanes,
    episodes: Episodes,
    scores: Scores,
    started: int,
    rounds: int,
) -> int:
    """Step all lanes up to `rounds` times. Gives how many episodes have now been started.

    The dynamics come as function pointers, so this is compiled once for all environments.
    """
    refill = True
    for _ in range(rounds):
        if refill:
            playing = False
            for lane in range(len(scores.episodes)):
                if scores.episodes[lane] == IDLE and started < len(episodes.seeds):
                    _seat(world, lanes, episodes, scores, lane, started)
                    begin(world, lane)
                    started += 1
                playing |= scores.episodes[lane] != IDLE
            if not playing:
                break
        act(program, lanes)
        _spoil_nan_actions(world, scores)
        step(world)
        refill = _keep_score(world, episodes, scores)
    return started


@inline
def _seat(
    world: World, lanes: Lanes, episodes: Episodes, scores: Scores, lane: int, episode: int
) -> None:
    row = episodes.rows[episode]
    count = episodes.memory if scores.rows[lane] == row else episodes.cells.shape[1]
    policy_lanes.begin(lanes, lane, episodes.cells[row][:count], episodes.seeds[episode])
    for k in range(len(world.state)):
        world.state[k, lane] = episodes.starts[episodes.start_rows[episode], k]
    scores.episodes[lane], scores.rows[lane] = episode, row
    scores.totals[lane], scores.lengths[lane] = 0.0, 0


@inline
def _spoil_nan_actions(world: World, scores: Scores) -> None:
    """A NaN action fails its episode, and never reaches the simulator."""
    for control in range(len(world.actions)):
        action = world.actions[control]
        for lane in range(len(scores.totals)):
            spoilt = math.isnan(action[lane])
            scores.totals[lane] = math.nan if spoilt else scores.totals[lane]
            action[lane] = 0.0 if spoilt else action[lane]


@inline
def _keep_score(world: World, episodes: Episodes, scores: Scores) -> bool:
    """Gives whether any episode ended."""
    ended = 0
    for lane in range(len(scores.episodes)):
        scores.totals[lane] += world.rewards[lane]
        scores.lengths[lane] += 1
        ended += _has_ended(world, episodes, scores, lane)
    if ended:
        for lane in range(len(scores.episodes)):
            if _has_ended(world, episodes, scores, lane):
                episodes.returns[scores.episodes[lane]] = scores.totals[lane]
                episodes.lengths[scores.episodes[lane]] = scores.lengths[lane]
                scores.episodes[lane] = IDLE
    return ended > 0


@inline
def _has_ended(world: World, episodes: Episodes, scores: Scores, lane: int) -> bool:
    over = world.terminated[lane] | (scores.lengths[lane] >= episodes.step_limit)
    return bool((scores.episodes[lane] != IDLE) & (over | math.isnan(scores.totals[lane])))
