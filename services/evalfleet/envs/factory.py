"""Builds an environment from the user's own class or function."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from gymnasium.error import UnregisteredEnv

from evalfleet.code import classes
from evalfleet.code.opening import Pickles
from evalfleet.envs.team import TeamEnv
from evalfleet.spec import checks

_NEEDED = ("reset", "step", "observation_space", "action_space")


def build(factory: Pickles, kwargs: dict[str, Any], wrap: Callable[[Any], Any]) -> Any:
    """From a fresh copy of the factory, so that no instance meets what another left in it."""
    make, own_classes = factory.fresh_with_classes()
    try:
        env = wrap(_checked(make(**kwargs)))
    except UnregisteredEnv as error:
        error.add_note("Name the module that registers it in env_modules.")
        raise
    with contextlib.suppress(AttributeError):  # It has slots.
        setattr(env, classes.ATTRIBUTE, own_classes)
    return env


def _checked(env: Any) -> Any:
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo and isinstance(env, pettingzoo.ParallelEnv):
        return TeamEnv(env)
    is_single = not hasattr(env, "single_action_space") and not hasattr(env, "possible_agents")
    if not is_single or not all(hasattr(env, name) for name in _NEEDED):
        expected = (
            "it to build one Gymnasium environment, with its two spaces, or a PettingZoo "
            "parallel one"
        )
        raise checks.invalid("env", expected, env)
    return env
