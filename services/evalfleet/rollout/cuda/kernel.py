"""The CUDA kernels, over the same equations and policies as on the CPU."""

import functools
from collections.abc import Callable
from typing import Any

from numba import cuda

from evalfleet.envs.compiled.dynamics import Equations
from evalfleet.jit.cache import named_after
from evalfleet.jit.cuda import cuda_kernel
from evalfleet.rollout.cuda.steps import Wave, act, keep_score


@functools.cache
def rollout_kernel(equations: Equations, forward: Callable[..., None]) -> Callable[..., None]:
    """Each thread plays its episode for some rounds. One kernel serves all sizes and recorders."""
    advance, observe = equations

    def roll(wave: Wave, rounds: int) -> None:
        lane = cuda.grid(1)
        if lane >= len(wave.scores.ended) or wave.scores.ended[lane]:
            return
        observe(wave.world, lane)
        for round_number in range(rounds):
            act(forward, wave, lane, round_number)
            reward, terminated = advance(wave.world, lane)
            observe(wave.world, lane)
            keep_score(wave, lane, round_number, reward, terminated)
            if wave.scores.ended[lane]:
                break

    return cuda_kernel(named_after(roll, advance, forward))


def thread_each(step: Callable[..., None], first: Any, second: Any) -> Callable[..., None]:
    """A kernel in which each lane that is playing calls `step`, and hands it two functions."""

    def each(wave: Wave, shared: Any, round_number: int) -> None:
        lane = cuda.grid(1)
        if lane < len(wave.scores.ended) and not wave.scores.ended[lane]:
            step(first, second, wave, shared, lane, round_number)

    return cuda_kernel(named_after(each, step, first))
