"""One lane's share of a step: all that a kernel does, besides the environment's own dynamics.

A *wave* is the episodes that play side by side, one in each lane. All of their state is in its
arrays, and so a launch can stop after any step, and the next one goes on from there.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.actors.kernels.act import decide
from evalfleet.actors.kernels.lanes import Lanes, normalized
from evalfleet.envs.compiled.dynamics import Doubles, World
from evalfleet.jit import inline
from evalfleet.policies.network import Program
from evalfleet.rollout.compiled.kernel import Flags, Trace
from evalfleet.spec.episodes import Indices
from evalfleet.spec.weights import Matrix


class Actors(NamedTuple):
    """Lane `l` has `cells[holders[l]]` and `signals[l]`. Those with no memory share their cells."""

    statistics: Doubles
    holders: Indices
    cells: Matrix
    signals: Matrix
    noise: NDArray[np.uint64]


class Scores(NamedTuple):
    """As in `Queue`, by lane. `replayed` is where each has come to in `replays`."""

    replays: Doubles
    replay_ends: Indices
    replayed: Indices
    stops: Indices
    returns: Doubles
    lengths: NDArray[np.int32]
    ended: Flags


class Wave(NamedTuple):
    """The `trace` has a place for each lane in each round of a launch, and names lanes."""

    world: World
    program: Program
    actors: Actors
    scores: Scores
    trace: Trace


@inline
def act(forward: Any, wave: Wave, lane: int, round_number: int) -> None:
    """From the lane's observation to its action."""
    world, program, actors, scores, trace = wave
    if _is_replaying(scores, lane):
        for k in range(len(world.actions)):
            world.actions[k, lane] = scores.replays[scores.replayed[lane], k]
        return
    own, signals = slice(lane, lane + 1), actors.signals[lane]
    for k in range(len(world.observations)):
        seen = world.observations[k, lane]
        signals[k] = normalized(actors.statistics, k, seen) if actors.statistics.size else seen
    cells = actors.cells[actors.holders[lane]]
    lanes = Lanes(cells, signals, actors.noise[own], world.actions[:, own], 1)
    forward(program, lanes)
    decide(program, lanes)
    for k in range(len(world.actions)):
        if math.isnan(world.actions[k, lane]):  # It fails its episode, and reaches no simulator.
            scores.returns[lane], world.actions[k, lane] = math.nan, 0.0
    at = round_number * len(scores.ended) + lane
    _note(world.observations, lane, trace.inputs, at)
    _note(world.actions, lane, trace.controls, at)


@inline
def keep_score(wave: Wave, lane: int, round_number: int, reward: float, terminated: bool) -> None:
    world, _, _, scores, trace = wave
    world.terminated[lane] = terminated
    if _is_replaying(scores, lane):
        scores.replayed[lane] += 1
        if terminated:
            scores.lengths[lane] = scores.replay_ends[lane] - scores.replayed[lane]
            scores.ended[lane] = True
        return
    total, length = scores.returns[lane] + reward, scores.lengths[lane] + 1
    scores.returns[lane], scores.lengths[lane] = total, length
    scores.ended[lane] = terminated or length >= scores.stops[lane] or math.isnan(total)
    if len(trace.episodes):
        at = round_number * len(scores.ended) + lane
        trace.episodes[at] = lane
        _note(world.info, lane, trace.info, at)
        if len(trace.rewards):
            trace.rewards[0, at] = reward


@inline
def _is_replaying(scores: Scores, lane: int) -> bool:
    return len(scores.replays) > 0 and scores.replayed[lane] < scores.replay_ends[lane + 1]


@inline
def _note(source: Doubles, lane: int, target: Doubles, at: int) -> None:
    for k in range(len(target)):
        target[k, at] = source[k, lane]
