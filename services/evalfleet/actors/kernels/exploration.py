"""Random actions. All of their noise comes from the lane's generator, and so from its seed."""

import math

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.actors.kernels.layers import Floats
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, normal, uniform
from evalfleet.jit.routines import Routine
from evalfleet.policies.interface import EPSILON, LOG_STD_AT, SPREAD, Rule
from evalfleet.spec.seeds import GOLDEN, scramble

Doubles = NDArray[np.float64]
Noise = NDArray[np.uint64]


@inline
def perturb(control: Doubles, own: Floats, outputs: Floats, noise: Noise) -> None:
    """Add noise to a control's `own` outputs, such that its greedy action is a sample."""
    rule, count, spread, log_std_at = (
        int(control[0]),
        int(control[1]),
        control[SPREAD],
        int(control[LOG_STD_AT]),
    )
    width = len(noise)
    for k in range(count * width):
        lane = k % width
        if rule == Rule.ARGMAX.value:  # Gumbel noise makes the argmax a draw from the softmax.
            share, noise[lane] = uniform(noise[lane])
            own[k] -= math.log(-math.log(share))
        elif rule == Rule.SIGN.value:
            share, noise[lane] = uniform(noise[lane])
            own[k] += math.log(share / (1.0 - share))
        else:
            if log_std_at:
                spread = math.exp(clip(float(outputs[log_std_at * width + lane]), -20.0, 2.0))
            draw, noise[lane] = normal(noise[lane])
            own[k] += spread * draw


@inline
def sometimes_at_random(table: Doubles, actions: Doubles, noise: Noise) -> None:
    """With probability epsilon, replace a lane's whole action with a uniform one."""
    for lane in range(len(noise)):
        share, noise[lane] = uniform(noise[lane])
        if share < table[0, EPSILON]:
            for k in range(len(table)):
                rule, low, high = int(table[k, 0]), table[k, 2], table[k, 3]
                share, noise[lane] = uniform(noise[lane])
                if rule == Rule.ARGMAX.value or rule == Rule.SIGN.value:
                    drawn = low + math.floor(share * (high - low + 1.0))
                else:
                    drawn = low + share * (high - low)
                actions[k, lane] = math.nan if math.isnan(actions[k, lane]) else drawn


def first_noise(seeds: NDArray[np.int64], agents: int) -> Noise:
    """`(episodes, agents)`: the state that each agent's generator starts from."""
    noise = np.empty((len(seeds), agents), np.uint64)
    _seed(np.ascontiguousarray(seeds, np.int64), noise)  # Never negative, so read as unsigned.
    return noise


def _seed_each(seeds: Noise, noise: Noise) -> None:
    for k in range(noise.shape[1]):
        offset = np.uint64(k) * np.uint64(GOLDEN)
        for episode in range(len(seeds)):
            noise[episode, k] = scramble((seeds[episode] + offset) & np.uint64(2**63 - 1))


_seed = Routine(_seed_each, types.uint64[::1], types.uint64[:, ::1])
