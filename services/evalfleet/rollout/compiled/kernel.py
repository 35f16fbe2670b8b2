"""The loop itself: act, step, keep score, and refill each lane as its episode ends."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evalfleet.actors.kernels import lanes as policy_lanes
from evalfleet.actors.kernels.lanes import LANES, PROGRAM, Lanes, normalized
from evalfleet.envs.compiled.dynamics import WORLD, Doubles, World
from evalfleet.jit import inline
from evalfleet.jit.loops import side_by_side
from evalfleet.jit.routines import Routine, call, record, reference
from evalfleet.policies.network import Program
from evalfleet.spec.episodes import Indices
from evalfleet.spec.weights import Matrix

IDLE = -1
Flags = NDArray[np.bool_]


class Queue(NamedTuple):
    """The episodes to play. From `rows` on, the arrays are those of `Episodes`.

    `order[i]` starts from `starts[start_rows[i]]`, and first takes the `replays` that lie between
    `replay_ends[i]` and the next. If it ends among those, its length is minus the step's number.
    """

    order: Indices
    starts: Doubles
    start_rows: Indices
    replays: Doubles
    replay_ends: Indices
    cells: Matrix
    contexts: Matrix
    statistics: Doubles
    memory: int
    rows: Indices
    stops: Indices
    noise: NDArray[np.uint64]
    memories: Matrix
    returns: Doubles
    lengths: NDArray[np.int32]
    terminated: Flags


class Scores(NamedTuple):
    """For each lane: its episode or IDLE, the row that it has loaded, and its score so far."""

    episodes: Indices
    rows: Indices
    steps_left: Indices
    totals: Doubles


class Trace(NamedTuple):
    """Steps for the recorders, along the last axis. A table that none wants has no rows.

    `ends` has the episodes that stopped in these steps, and `final_inputs` what they last showed.
    """

    episodes: Indices
    ends: Indices
    inputs: Doubles
    controls: Doubles
    rewards: Doubles
    info: Doubles
    final_inputs: Doubles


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
    scores: Scores,
    queue: Queue,
    trace: Trace,
    started: int,
    rounds: int,
) -> tuple[int, bool, int, int]:
    """Step all lanes up to `rounds` times, for which the trace has room if it has any.

    Gives how many episodes have now been started, whether all are over, and how many steps and ends
    were traced. `idle` and `ended` are sets of lanes, a bit each.
    """
    its_world, its_program, its_lanes = reference(world), reference(program), reference(lanes)
    idle, everyone, traced, ends = 0, (1 << len(scores.episodes)) - 1, 0, 0
    for lane in range(len(scores.episodes)):
        idle |= (scores.episodes[lane] == IDLE) << lane
    for _ in range(rounds):
        while idle and started < len(queue.order):
            lane = trailing_zeros(idle)
            if not _start(world, lanes, queue, scores, lane, started, idle == everyone):
                break
            call(parts.begin, its_world, lane)
            if _replay(parts, world, its_world, queue, started):
                idle &= idle - 1
            else:
                scores.episodes[lane] = IDLE
            started += 1
        if idle == everyone:
            break
        _observe(world, queue.statistics, lanes.signals)
        call(parts.forward, its_program, its_lanes)
        call(parts.decide, its_program, its_lanes)
        _fail_nan_actions(world, scores)
        _note_rows(world.observations, trace.inputs, traced, scores, idle)
        call(parts.step, its_world)
        ended = _keep_score(world, scores) & ~idle
        if len(trace.episodes):
            traced = _note_step(world, trace, traced, scores, idle)
        idle |= ended
        while ended:
            lane = trailing_zeros(ended)
            if len(trace.episodes):
                trace.ends[ends] = scores.episodes[lane]
                for k in range(len(trace.final_inputs)):
                    trace.final_inputs[k, ends] = world.observations[k, lane]
                ends += 1
            _finish(world, lanes, queue, scores, lane)
            ended &= ended - 1
    return started, idle == everyone and started == len(queue.order), traced, ends


_WHOLE, _WHOLES, _FLAGS = types.int64, types.int64[::1], types.boolean[::1]
_ROW, _TABLE, _MATRIX = types.float64[::1], types.float64[:, ::1], types.float32[:, ::1]
roll = Routine(
    _roll,
    *(record(Parts, *[_WHOLE] * 4), WORLD, PROGRAM, LANES),
    record(Scores, *[_WHOLES] * 3, _ROW),
    record(
        Queue,
        *(_WHOLES, _TABLE, _WHOLES, _TABLE, _WHOLES, _MATRIX, _MATRIX, _TABLE, _WHOLE),
        *(_WHOLES, _WHOLES, types.uint64[:, ::1], _MATRIX, _ROW, types.int32[::1], _FLAGS),
    ),
    record(Trace, _WHOLES, _WHOLES, *[_TABLE] * 5),
    *(_WHOLE, _WHOLE),
)


@inline
def _start(
    world: World, lanes: Lanes, queue: Queue, scores: Scores, lane: int, place: int, alone: bool
) -> bool:
    """Gives False if the episode must wait, for weights that other lanes are still using."""
    episode, holder = queue.order[place], lane if lanes.copies > 1 else 0
    row = queue.rows[episode]
    if scores.rows[holder] != row:
        if lanes.copies == 1 and not alone:
            return False
        policy_lanes.take_weights(lanes, holder, queue.cells[row], queue.memory)
        scores.rows[holder] = row
    fresh = queue.cells[row, : queue.memory]
    policy_lanes.begin(lanes, lane, fresh, queue.memories[episode], queue.noise[episode, 0])
    for k in range(queue.contexts.shape[1]):
        at = (len(world.observations) + k) * len(lanes.noise) + lane
        lanes.signals[at] = queue.contexts[row, k]
    for k in range(queue.starts.shape[1]):
        world.state[k, lane] = queue.starts[queue.start_rows[place], k]
    scores.episodes[lane], scores.totals[lane] = episode, queue.returns[episode]
    scores.steps_left[lane] = queue.stops[episode] - queue.lengths[episode]
    return True


@inline
def _replay(parts: Parts, world: World, its_world: Any, queue: Queue, place: int) -> bool:
    """Gives whether the episode goes on. With anything to replay there is only one lane."""
    if len(queue.replays):
        first = queue.replay_ends[place]
        for step in range(first, queue.replay_ends[place + 1]):
            for k in range(len(world.actions)):
                world.actions[k, 0] = queue.replays[step, k]
            call(parts.step, its_world)
            if world.terminated[0]:
                queue.lengths[queue.order[place]] = first - step - 1
                return False
    return True


@inline
def _observe(world: World, statistics: Doubles, signals: Matrix) -> None:
    if not statistics.size:  # Both have the same layout.
        side_by_side(_copy_value, (world.observations, signals), world.observations.size)
    for k in range(statistics.shape[1]):
        source, target = world.observations[k], signals[k * len(world.rewards) :]
        for lane in range(len(source)):
            target[lane] = normalized(statistics, k, source[lane])


@inline
def _copy_value(arrays: tuple[Any, Any], at: int) -> None:
    arrays[1][at] = arrays[0].flat[at]


@inline
def _fail_nan_actions(world: World, scores: Scores) -> None:
    """A NaN action fails its episode, and never reaches the simulator."""
    for control in range(len(world.actions)):
        action, has_nan = world.actions[control], 0
        for lane in range(len(scores.totals)):
            has_nan += math.isnan(action[lane])
        for lane in range(len(scores.totals) if has_nan else 0):
            if math.isnan(action[lane]):
                scores.totals[lane], action[lane] = math.nan, 0.0


@inline
def _keep_score(world: World, scores: Scores) -> int:
    """Gives the lanes that have reached an end, idle ones too."""
    ended = 0
    for lane in range(len(scores.episodes)):
        total, left = scores.totals[lane] + world.rewards[lane], scores.steps_left[lane] - 1
        scores.totals[lane], scores.steps_left[lane] = total, left
        ended |= (world.terminated[lane] | (left <= 0) | math.isnan(total)) << lane
    return ended


@inline
def _finish(world: World, lanes: Lanes, queue: Queue, scores: Scores, lane: int) -> None:
    episode, scores.episodes[lane] = scores.episodes[lane], IDLE
    queue.returns[episode] = scores.totals[lane]
    queue.lengths[episode] = queue.stops[episode] - scores.steps_left[lane]
    queue.terminated[episode], queue.noise[episode, 0] = world.terminated[lane], lanes.noise[lane]
    for k in range(queue.memories.shape[1]):
        queue.memories[episode, k] = lanes.cells[k * len(lanes.noise) + lane]


@inline
def _note_step(world: World, trace: Trace, at: int, scores: Scores, idle: int) -> int:
    _note_rows(world.actions, trace.controls, at, scores, idle)
    _note_rows(world.info, trace.info, at, scores, idle)
    if len(trace.rewards):
        _note(world.rewards, trace.rewards[0][at:], scores, idle)
    return at + _note(scores.episodes, trace.episodes[at:], scores, idle)


@inline
def _note_rows(source: Doubles, target: Doubles, at: int, scores: Scores, idle: int) -> None:
    for k in range(len(target)):
        _note(source[k], target[k][at:], scores, idle)


@inline
def _note(source: Any, target: Any, scores: Scores, idle: int) -> int:
    """Copy the values of the lanes that are playing, and count them."""
    if not idle:  # This one is done in vectors.
        side_by_side(_copy_value, (source, target), len(scores.episodes))
        return len(scores.episodes)
    count = 0
    for lane in range(len(scores.episodes)):
        target[count] = source[lane]
        count += scores.episodes[lane] != IDLE
    return count
