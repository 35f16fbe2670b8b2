"""Compiled dynamics with wrappers around them. Each wrapper's kernels call those inside it.

A wrapper's state is its count of steps, the inner observation and action, and the inner state.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces, wrappers

from evalfleet.envs.compiled.dynamics import Doubles, Dynamics, World, kernel_for
from evalfleet.envs.frame_stack import VecFrameStack
from evalfleet.envs.time_feature import TimeFeature
from evalfleet.envs.zoo_wrappers import PadObservation
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32
from evalfleet.jit.routines import call, reference
from evalfleet.spec.errors import Unsupported

# A wrapper's constants. The inner ones follow its `_LENGTH`.
_KIND, _INNER_INPUTS, _LENGTH, _ARGUMENTS = range(4)
_CLIP_ACTION, _RESCALE_ACTION, _CLIP_REWARD, _TIME, _STACK, _PAD = range(6)
_BEGIN, _STEP, _INNER_ADDRESSES = range(3)

Model = tuple[int, Sequence[Any]]  # A kind, and its arguments


def around(dynamics: Dynamics, env: Any) -> Dynamics:
    """`dynamics` are those of `env.unwrapped`. Raises Unsupported for any other wrapper."""
    if env is env.unwrapped:
        return dynamics
    inner = around(dynamics, env.env)
    if type(env) in (wrappers.TimeLimit, wrappers.FlattenObservation):
        return inner  # The loop counts steps itself, and its observations are flat.
    if type(env) not in _MODELS or not isinstance(env.observation_space, spaces.Box):
        raise unmodelled_wrapper(env)
    kind, arguments = _MODELS[type(env)](env)
    inputs, arguments = spaces.flatdim(env.env.observation_space), [*np.hstack([*arguments])]
    own = [kind, inputs, _ARGUMENTS + len(arguments), *arguments]
    rows = 1 + inputs + int(np.prod(env.action_space.shape))

    def padded(states: Doubles) -> Doubles:
        return np.concatenate([np.zeros((*states.shape[:-1], rows)), states], axis=-1)

    starts = inner.starts
    return replace(
        inner,
        constants=lambda base: [*own, *inner.constants(base)],
        addresses=lambda base: [inner.begin.address, inner.step.address, *inner.addresses(base)],
        state_of=lambda base: padded(inner.state_of(base)),
        starts=starts and (lambda seeds: padded(starts(seeds))),
        begin=_BEGIN_KERNEL,
        step=_STEP_KERNEL,
        equations=None,
        task=None,
    )


def unmodelled_wrapper(env: Any) -> Unsupported:
    return Unsupported(f"the compiled form does not model the wrapper {type(env).__name__}")


def _rescale_action(env: Any) -> Model:
    if env.action_space.dtype != np.float32:
        raise Unsupported("the compiled form rescales only float32 actions")
    line = inspect.getclosurevars(env.func).nonlocals
    return _RESCALE_ACTION, [line["intercept"].ravel(), line["gradient"].ravel()]


def _clip_action(env: Any) -> Model:
    return _CLIP_ACTION, [env.env.action_space.low.ravel(), env.env.action_space.high.ravel()]


def _clip_reward(env: Any) -> Model:
    return _CLIP_REWARD, [env.func(-np.inf), env.func(np.inf)]


def _time_feature(env: Any) -> Model:
    """The time is the first argument, plus the steps over the second. The third rounds it."""
    return _TIME, [1, np.inf if env.test_mode else -env.limit, env.observation_space.dtype == "f4"]


def _time_aware(env: Any) -> Model:
    return _TIME, [0, env.max_timesteps if env.normalize_time else 1, env.normalize_time]


def _frame_stack(env: Any) -> Model:
    return _STACK, [env.padding_type == "reset", np.ravel(env.padding_value)]


def _vec_frame_stack(env: Any) -> Model:
    if len(env.observation_space.shape) != 1:
        raise unmodelled_wrapper(env)
    return _STACK, [False, env.stacks[None].padding]


_MODELS: dict[type, Callable[[Any], Model]] = {
    wrappers.ClipAction: _clip_action,
    wrappers.ClipReward: _clip_reward,
    wrappers.FrameStackObservation: _frame_stack,
    wrappers.RescaleAction: _rescale_action,
    wrappers.TimeAwareObservation: _time_aware,
    PadObservation: lambda env: (_PAD, [0]),  # What follows the inner observation stays zero.
    TimeFeature: _time_feature,
    VecFrameStack: _vec_frame_stack,
}


@inline
def _inner(world: World) -> World:
    actions = 1 + int(world.constants[_INNER_INPUTS])
    state = actions + len(world.actions)
    return World(
        world.constants[int(world.constants[_LENGTH]) :],
        world.addresses[_INNER_ADDRESSES:],
        world.state[state:],
        world.state[actions:state],
        world.state[1:actions],
        world.rewards,
        world.terminated,
        world.info,
    )


def begin(world: World, lane: int) -> None:
    inner, given = _inner(world), world.constants[_ARGUMENTS:]
    call(world.addresses[_BEGIN], reference(inner), lane)
    if world.constants[_KIND] == _STACK:
        for k in range(len(world.observations)):
            at = k % len(inner.observations)
            world.observations[k, lane] = (
                inner.observations[at, lane] if given[0] else given[1 + at]
            )
    _observe(world, inner, lane, lane + 1)


def step(world: World) -> None:
    inner, lanes, controls = _inner(world), len(world.rewards), len(world.actions)
    kind, given = world.constants[_KIND], world.constants[_ARGUMENTS:]
    for k in range(controls):
        for lane in range(lanes):
            action = world.actions[k, lane]
            if kind == _CLIP_ACTION:
                action = clip(action, given[k], given[controls + k])
            elif kind == _RESCALE_ACTION:
                action = (f32(action) - f32(given[k])) / f32(given[controls + k])
            inner.actions[k, lane] = action
    call(world.addresses[_STEP], reference(inner))
    for lane in range(lanes):
        world.state[0, lane] += 1
        if kind == _CLIP_REWARD:
            world.rewards[lane] = clip(world.rewards[lane], given[0], given[1])
    _observe(world, inner, 0, lanes)


@inline
def _observe(world: World, inner: World, first: int, stop: int) -> None:
    """For these lanes. A stack's older frames move up."""
    kind, given = world.constants[_KIND], world.constants[_ARGUMENTS:]
    seen, inputs = world.observations, len(inner.observations)
    older = len(seen) - inputs if kind == _STACK else 0
    for k in range(older):
        for lane in range(first, stop):
            seen[k, lane] = seen[k + inputs, lane]
    for k in range(inputs):
        for lane in range(first, stop):
            seen[older + k, lane] = inner.observations[k, lane]
    for lane in range(first, stop if kind == _TIME else first):
        time = given[0] + world.state[0, lane] / given[1]
        seen[inputs, lane] = f32(time) if given[2] else time


_BEGIN_KERNEL, _STEP_KERNEL = kernel_for(_inner, begin), kernel_for(_inner, step)
