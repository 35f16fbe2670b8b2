"""Turns a network's outputs into actions. A NaN output always gives a NaN action."""

import math

import numpy as np
from numpy.typing import NDArray

from evalfleet.actors.kernels.exploration import perturb, sometimes_at_random
from evalfleet.actors.kernels.layers import Floats
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32, tanh
from evalfleet.policies.interface import EPSILON, LIMIT, SPREAD, Rule


@inline
def decide(
    table: NDArray[np.float64],
    all_outputs: Floats,
    noise: NDArray[np.uint64],
    actions: NDArray[np.float64],
) -> None:
    """Fill in the `(controls, width)` actions. It spoils the outputs."""
    width, outputs = actions.shape[1], all_outputs
    for control in range(len(table)):
        row = table[control]
        if row[LIMIT] < math.inf:
            for lane in range(width):
                outputs[lane] = clip(float(outputs[lane]), -row[LIMIT], row[LIMIT])
        if row[SPREAD]:
            perturb(row, outputs, all_outputs, noise)
        outputs = outputs[int(row[1]) * width :]
    choose(table, all_outputs, actions)
    if table[0, EPSILON]:
        sometimes_at_random(table, actions, noise)


def is_plain(table: NDArray[np.float64]) -> bool:
    """Whether `choose` is all that `decide` would do."""
    return not table[:, [SPREAD, EPSILON]].any() and bool(np.isinf(table[:, LIMIT]).all())


@inline
def choose(table: NDArray[np.float64], outputs: Floats, actions: NDArray[np.float64]) -> None:
    width = actions.shape[1]
    for control in range(len(table)):
        row, action = table[control], actions[control]
        rule, count, low, high = int(row[0]), int(row[1]), row[2], row[3]
        if rule == Rule.CLIP.value:
            for lane in range(width):
                action[lane] = clip(float(outputs[lane]), low, high)
        elif rule == Rule.SQUASH.value:
            for lane in range(width):
                share = (float(tanh(outputs[lane])) + 1.0) * 0.5
                action[lane] = clip(low + share * (high - low), low, high)
        elif rule == Rule.TANH.value:
            for lane in range(width):
                action[lane] = tanh(outputs[lane])
        elif rule == Rule.SIGN.value:
            for lane in range(width):
                action[lane] = math.nan if math.isnan(outputs[lane]) else outputs[lane] > 0
        else:
            _argmax(outputs, count, low, action)
        outputs = outputs[count * width :]


@inline
def _argmax(outputs: Floats, count: int, start: float, action: NDArray[np.float64]) -> None:
    """The first of equal outputs wins. The first row of `outputs` keeps the best so far."""
    width = len(action)
    for lane in range(width):
        action[lane] = math.nan if math.isnan(outputs[lane]) else start
    for option in range(1, count):
        values = outputs[option * width :]
        for lane in range(width):
            # Arithmetic, since LLVM would turn a choice of what to store into a branch.
            value, best = values[lane], outputs[lane]
            gain = math.nan if math.isnan(value) else 1.0 * (value > best)
            action[lane] += gain * (start + option - action[lane])
            outputs[lane] = clip(best, value, f32(math.inf))  # type: ignore[arg-type]
