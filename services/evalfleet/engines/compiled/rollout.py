"""The loop: act, step, keep score, and refill each lane as its episode ends."""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evalfleet.engines.compiled.dynamics import WORLD, Doubles, World
from evalfleet.jit import inline
from evalfleet.jit.routines import Routine, call, record, reference
from evalfleet.policies.kernels import lanes as policy_lanes
from evalfleet.policies.kernels.act import PROGRAM
from evalfleet.policies.kernels.lanes import LANES, Lanes
from evalfleet.policies.network import Program
from evalfleet.spec.weights import Matrix

IDLE = -1


class Episodes(NamedTuple):
    """A batch, and where its results go. Episode `i` starts from `starts[start_rows[i]]`.

    `seen` is `(episodes, 3, inputs)`: the sum of the raw observations that were acted on, the sum
    of their squares, and the last observation. With no inputs, none of that is kept.
    """

    cells: Matrix
    rows: NDArray[np.int64]
    seeds: NDArray[np.int64]
    starts: Doubles
    start_rows: NDArray[np.int64]
    returns: Doubles
    lengths: NDArray[np.int32]
    seen: Doubles
    memory: int
    step_limit: int


class Scores(NamedTuple):
    """For each lane: its episode or IDLE, the row that it has loaded, and its score so far."""

    episodes: NDArray[np.int64]
    rows: NDArray[np.int64]
    totals: Doubles
    lengths: NDArray[np.int64]
    moments: Doubles  # (2, inputs, lanes)

    @classmethod
    def for_lanes(cls, lanes: int, inputs: int) -> "Scores":
        episodes, rows, lengths = np.zeros((3, lanes), np.int64)
        return cls(episodes, rows, np.zeros(lanes), lengths, np.zeros((2, inputs, lanes)))


class Parts(NamedTuple):
    """The addresses of the policy's routines, and of the environment's."""

    forward: int
    decide: int
    begin: int
    step: int


def _roll(
    parts: Parts,
    world: World,
    program: Program,
    lanes: Lanes,
    episodes: Episodes,
    scores: Scores,
    started: int,
    rounds: int,
) -> tuple[int, bool]:
    """Step all lanes up to `rounds` times.

    Gives how many episodes have now been started, and whether all are over. `idle` and `ended` are
    sets of lanes, a bit each.
    """
    its_world, its_program, its_lanes = reference(world), reference(program), reference(lanes)
    idle, everyone = 0, (1 << len(scores.episodes)) - 1
    for lane in range(len(scores.episodes)):
        idle |= (scores.episodes[lane] == IDLE) << lane
    for _ in range(rounds):
        while idle and started < len(episodes.seeds):
            lane = trailing_zeros(idle)
            if not _seat(world, lanes, episodes, scores, lane, started, idle == everyone):
                break
            call(parts.begin, its_world, lane)
            idle, started = idle & (idle - 1), started + 1
        if idle == everyone:
            break
        if episodes.seen.size:
            _add_moments(world, scores)
        call(parts.forward, its_program, its_lanes)
        call(parts.decide, its_program, its_lanes)
        _spoil_nan_actions(world, scores)
        call(parts.step, its_world)
        ended = _keep_score(world, episodes, scores) & ~idle
        idle |= ended
        while ended:
            _finish(world, episodes, scores, trailing_zeros(ended))
            ended &= ended - 1
    return started, idle == everyone and started == len(episodes.seeds)


_WHOLE, _WHOLES, _ROW = types.int64, types.int64[::1], types.float64[::1]
_TABLE = types.float64[:, ::1]
roll = Routine(
    _roll,
    record(Parts, *[_WHOLE] * 4),
    WORLD,
    PROGRAM,
    LANES,
    record(
        Episodes,
        *(types.float32[:, ::1], _WHOLES, _WHOLES, _TABLE, _WHOLES),
        *(_ROW, types.int32[::1], types.float64[:, :, ::1], _WHOLE, _WHOLE),
    ),
    record(Scores, _WHOLES, _WHOLES, _ROW, _WHOLES, types.float64[:, :, ::1]),
    _WHOLE,
    _WHOLE,
)


@inline
def _seat(
    world: World,
    lanes: Lanes,
    episodes: Episodes,
    scores: Scores,
    lane: int,
    episode: int,
    alone: bool,
) -> bool:
    """Gives False if the episode must wait, for weights that other lanes are still using."""
    row, holder = episodes.rows[episode], lane if lanes.copies > 1 else 0
    if scores.rows[holder] != row:
        if lanes.copies == 1 and not alone:
            return False
        policy_lanes.take_weights(lanes, holder, episodes.cells[row], episodes.memory)
        scores.rows[holder] = row
    memory = episodes.cells[row, : episodes.memory]
    policy_lanes.begin(lanes, lane, memory, episodes.seeds[episode])
    start = episodes.starts[episodes.start_rows[episode]]
    for k in range(len(start)):
        world.state[k, lane] = start[k]
    scores.episodes[lane], scores.totals[lane], scores.lengths[lane] = episode, 0.0, 0
    for k in range(episodes.seen.shape[2]):
        scores.moments[0, k, lane] = scores.moments[1, k, lane] = 0.0
    return True


@inline
def _add_moments(world: World, scores: Scores) -> None:
    for k in range(len(world.raw)):
        raw, sums, squares = world.raw[k], scores.moments[0, k], scores.moments[1, k]
        for lane in range(len(sums)):
            sums[lane] += raw[lane]
            squares[lane] += raw[lane] * raw[lane]


@inline
def _spoil_nan_actions(world: World, scores: Scores) -> None:
    """A NaN action fails its episode, and never reaches the simulator."""
    for control in range(len(world.actions)):
        action, spoilt = world.actions[control], 0
        for lane in range(len(scores.totals)):
            spoilt += math.isnan(action[lane])
        for lane in range(len(scores.totals) if spoilt else 0):
            if math.isnan(action[lane]):
                scores.totals[lane], action[lane] = math.nan, 0.0


@inline
def _keep_score(world: World, episodes: Episodes, scores: Scores) -> int:
    """Gives the lanes that have reached an end, idle ones too."""
    ended = 0
    for lane in range(len(scores.episodes)):
        total, length = scores.totals[lane] + world.rewards[lane], scores.lengths[lane] + 1
        scores.totals[lane], scores.lengths[lane] = total, length
        over = world.terminated[lane] | (length >= episodes.step_limit) | math.isnan(total)
        ended |= over << lane
    return ended


@inline
def _finish(world: World, episodes: Episodes, scores: Scores, lane: int) -> None:
    episode, scores.episodes[lane] = scores.episodes[lane], IDLE
    episodes.returns[episode] = scores.totals[lane]
    episodes.lengths[episode] = scores.lengths[lane]
    for k in range(episodes.seen.shape[2]):
        episodes.seen[episode, 0, k] = scores.moments[0, k, lane]
        episodes.seen[episode, 1, k] = scores.moments[1, k, lane]
        episodes.seen[episode, 2, k] = world.raw[k, lane]
