"""The CUDA kernel: a thread an episode, over the same equations and policies as on the CPU.

The last axis of every array is the thread, so neighbouring threads read neighbouring addresses.
All of an episode's state is in these arrays, and so a launch can stop anywhere and be resumed.
"""

import functools
import math
from typing import Any

from numba import cuda

from evalfleet.engines.compiled.dynamics import Equations, World, normalized
from evalfleet.policies.kernels.act import decide, forward_of
from evalfleet.policies.kernels.lanes import Lanes
from evalfleet.policies.network import Program
from evalfleet.spec.seeds import scramble


@functools.cache
def rollout_kernel(equations: Equations, kind: int) -> Any:
    """Compiled at its first launch, for any sizes. A launch of no rounds begins a wave.

    The policy's kind is a constant, so that no thread holds registers for the other kinds.
    """
    (advance, observe), forward = equations, forward_of(kind)

    def roll(  # type: ignore[no-untyped-def]
        activation, first_output, sizes, policy_constants, controls,
        constants, statistics, candidates, rows, seeds, cells, signals, noise, actions, state,
        returns, lengths, ended, step_limit, rounds,
    ):  # fmt: skip
        lane = cuda.grid(1)
        if lane >= len(ended) or ended[lane]:
            return
        program = Program(kind, activation, first_output, sizes, policy_constants, controls)
        own = slice(lane, lane + 1)
        lanes = Lanes(cells[:, lane], signals[:, lane], noise[own], actions[:, own], 1)
        # The equations touch no simulator, and leave keeping the score to their caller.
        world = World(constants, statistics, rows, state, actions, signals, returns, ended, state)
        total, length, over = returns[lane], lengths[lane], False
        if rounds == 0:
            for k in range(len(cells)):
                cells[k, lane] = candidates[rows[lane], k]
            noise[lane] = scramble(seeds[lane])
        for _ in range(rounds):
            observe(world, lane)
            for k in range(statistics.shape[1] - 1):
                signals[k, lane] = normalized(world, k, signals[k, lane])
            forward(program, lanes)
            decide(program, lanes)
            for control in range(len(actions)):
                if math.isnan(actions[control, lane]):
                    total = math.nan
            reward, terminated = advance(world, lane)
            total, length = total + reward, length + 1
            over = terminated or length >= step_limit or math.isnan(total)
            if over:
                break
        returns[lane], lengths[lane] = total, length
        ended[lane] = over

    return cuda.jit(roll)
