"""Gymnasium is the truth: a compiled form is used only while it agrees with the installed one."""

import copy
from typing import Any

import numpy as np

from evalfleet.engines.compiled.dynamics import Doubles, Dynamics, World
from evalfleet.engines.engine import StandsAside, describe
from evalfleet.engines.environment import Env, Environment, discard

TOLERANCE = 1e-6
SEEDS = (0, 2**31 - 1, 2**40 + 7)
SCATTERED_STATES = 100


def check_modelled(dynamics: Dynamics, environment: Environment) -> None:
    spec = environment.spec
    if spec.entry_point != dynamics.entry_point or spec.additional_wrappers:
        raise StandsAside("the id is registered to something other than Gymnasium's own class")
    options = {*spec.kwargs, *environment.kwargs} - {"max_episode_steps"}
    if unmodelled := sorted(options - dynamics.options):
        raise StandsAside(f"the compiled form does not model env_kwargs {unmodelled}")


def check_in_step(dynamics: Dynamics, environment: Environment, env: Env) -> None:
    """Compare resets, the steps that follow, and single steps from all over the state space."""
    truth = environment.new()
    try:
        _compare(dynamics, environment, env.unwrapped, truth.unwrapped)
    except StandsAside:
        raise
    except Exception as error:
        raise StandsAside(f"it could not be checked against Gymnasium: {describe(error)}") from None
    finally:
        discard(truth)


def _compare(dynamics: Dynamics, environment: Environment, env: Any, truth: Any) -> None:
    starts = dynamics.starts(env, np.array(SEEDS))
    interface = environment.interface
    actions = np.zeros((len(interface.controls), 1))
    world = dynamics.world(
        env, starts.shape[1], actions, np.zeros((interface.inputs, 1), "f4"), environment.statistics
    )
    action_space = copy.deepcopy(truth.action_space)
    action_space.seed(0)
    random = np.random.default_rng(0)

    def begin(state: Doubles) -> None:
        world.state[:, 0] = state
        dynamics.begin(world, 0)

    for seed, start in zip(SEEDS, starts, strict=True):
        begin(start)
        _expect("first observation", world.observations[:, 0], truth.reset(seed=seed)[0])
        for _ in range(20):
            if _step_both(dynamics, world, truth, action_space.sample()):
                break
    for _ in range(SCATTERED_STATES):
        truth.reset()
        begin(dynamics.scatter(truth, random))
        _step_both(dynamics, world, truth, action_space.sample())


def _step_both(dynamics: Dynamics, world: World, truth: Any, action: Any) -> bool:
    world.actions[:, 0] = action
    dynamics.step(world)
    observation, reward, terminated, truncated, _ = truth.step(action)
    _expect("observation", world.observations[:, 0], observation)
    _expect("reward", world.rewards[0], reward)
    _expect("end (terminated, truncated)", (world.terminated[0], False), (terminated, truncated))
    return bool(terminated)


def _expect(what: str, ours: Any, theirs: Any) -> None:
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    if (
        ours.shape != theirs.shape
        or not (abs(ours - theirs) <= TOLERANCE * (1 + abs(theirs))).all()
    ):
        raise StandsAside(
            f"the installed Gymnasium differs from the compiled form: its {what} was {theirs}, "
            f"not {ours}"
        )
