"""The CUDA kernel: a thread an episode, over the same equations and policies as on the CPU.

The last axis of every array is the thread, so neighbouring threads read neighbouring addresses.
All of an episode's state is in these arrays, and so a launch can stop anywhere and be resumed.
"""

import functools
import math
from typing import Any

from numba import cuda

from evalfleet.actors.kernels.act import decide, forward_of
from evalfleet.actors.kernels.lanes import Lanes, normalized
from evalfleet.envs.compiled.dynamics import Equations, World
from evalfleet.policies.network import Program


@functools.cache
def rollout_kernel(equations: Equations, kind: int) -> Any:
    """Compiled at its first launch, for any sizes. A launch of no rounds begins a wave.

    The policy's kind is a constant, so that no thread holds registers for the other kinds. A row of
    `candidates` is its cells, and then the context that follows its `inputs`.
    """
    (advance, observe), forward = equations, forward_of(kind)

    def roll(  # type: ignore[no-untyped-def]
        activation, first_output, inputs, sizes, policy_constants, controls,
        constants, statistics, candidates, rows, stops, cells, signals, actions, state,
        noise, returns, lengths, terminated, ended, rounds,
    ):  # fmt: skip
        lane = cuda.grid(1)
        if lane >= len(ended) or ended[lane]:
            return
        program = Program(kind, activation, first_output, sizes, policy_constants, controls)
        own = slice(lane, lane + 1)
        lanes = Lanes(cells[:, lane], signals[:, lane], noise[own], actions[:, own], 1)
        # The equations touch no simulator and no info, and leave keeping the score to their caller.
        world = World(constants, rows, state, actions, signals, returns, terminated, state)
        total, length, over = returns[lane], lengths[lane], False
        if rounds == 0:
            for k in range(len(cells)):
                cells[k, lane] = candidates[rows[lane], k]
            for k in range(len(cells), candidates.shape[1]):
                signals[inputs + k - len(cells), lane] = candidates[rows[lane], k]
        for _ in range(rounds):
            observe(world, lane)
            for k in range(statistics.shape[1] - 1):
                signals[k, lane] = normalized(statistics, k, signals[k, lane])
            forward(program, lanes)
            decide(program, lanes)
            for control in range(len(actions)):
                if math.isnan(actions[control, lane]):
                    total = math.nan
            reward, terminated[lane] = advance(world, lane)
            total, length = total + reward, length + 1
            over = terminated[lane] or length >= stops[lane] or math.isnan(total)
            if over:
                break
        returns[lane], lengths[lane] = total, length
        ended[lane] = over

    return cuda.jit(roll)
