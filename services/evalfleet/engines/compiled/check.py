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
    if env is not env.unwrapped:
        raise StandsAside(f"the compiled form does not model the wrapper {type(env).__name__}")
    truth = environment.new()
    try:
        _compare(dynamics, environment, env, truth)
    except StandsAside:
        raise
    except Exception as error:
        raise StandsAside(f"it could not be checked against Gymnasium: {describe(error)}") from None
    finally:
        discard(truth)


def _compare(dynamics: Dynamics, environment: Environment, env: Any, truth: Any) -> None:
    starts = dynamics.starts(env, np.array(SEEDS))
    if starts.tobytes() != dynamics.starts(env, np.array(SEEDS[::-1]))[::-1].tobytes():
        raise StandsAside("its reset depends on more than the seed")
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
        first = truth.reset(seed=seed)[0]
        if difference := _difference("first observation", world.observations, first):
            raise StandsAside(f"{difference}, with seed {seed}")
        for _ in range(20):
            if _step_both(dynamics, world, truth, action_space.sample()):
                break
    for seed in range(SCATTERED_STATES):
        truth.reset(seed=seed)
        begin(dynamics.scatter(truth, random))
        _step_both(dynamics, world, truth, action_space.sample())


def _step_both(dynamics: Dynamics, world: World, truth: Any, action: Any) -> bool:
    before = world.observations[:, 0].copy()
    world.actions[:, 0] = np.ravel(action)
    dynamics.step(world)
    observation, reward, terminated, truncated, _ = truth.step(action)
    if difference := (
        _difference("observation", world.observations, observation)
        or _difference("reward", world.rewards, reward)
        or _difference("end (terminated)", world.terminated, terminated)
        or _difference("end (truncated)", False, truncated)
    ):
        with np.printoptions(threshold=12, linewidth=1000):
            raise StandsAside(f"{difference}, on action {action} after observation {before}")
    return bool(terminated)


def _difference(what: str, ours: Any, theirs: Any) -> str:
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    differs = "the installed Gymnasium differs from the compiled form: its"
    if ours.size != theirs.size:
        return f"{differs} {what} had {theirs.size} values, not {ours.size}"
    truth = theirs.astype(np.float64)
    close = abs(ours - truth) <= TOLERANCE * (1 + abs(truth))
    if close.all():
        return ""
    place = close.argmin()
    index = f"[{place}]" if ours.size > 1 else ""
    return f"{differs} {what}{index} was {theirs[place]!s}, not {ours[place]!s}"
