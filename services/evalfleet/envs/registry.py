"""Finds an id in Gymnasium's registry, or says what the user may have meant."""

import difflib

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from evalfleet.envs import atari, packages, team
from evalfleet.spec.errors import InvalidJobError

_MUJOCO = "gymnasium.envs.mujoco"


def find(env_id: str) -> EnvSpec:
    if registration(env_id) is None:
        packages.register(env_id)
    if registration(env_id) is None:
        atari.register_games(env_id)
    if spec := gymnasium.registry.get(env_id):
        if _current(env_id) != env_id:
            raise _retired(env_id)
        return spec
    if env_id in (parallel := team.registered()):
        return team.spec_of(env_id)
    if newest := _newest_version(env_id):
        version = parse_env_id(env_id)[2]
        if version is None:
            raise InvalidJobError(
                f"env: expected a version in {env_id!r}. The newest is {newest!r}."
            )
        if version < (parse_env_id(newest)[2] or 0):
            raise _retired(env_id)
        raise InvalidJobError(f"env: {env_id!r} is not registered. Did you mean {newest!r}?")
    known = {name.lower(): name for name in (*parallel, *gymnasium.registry)}
    nearest = difflib.get_close_matches(env_id.lower(), known, n=1)
    guess = f" Did you mean {_current(known[nearest[0]])!r}?" if nearest else ""
    raise InvalidJobError(
        f"env: {env_id!r} is not registered.{guess} For an environment of your own, pass its "
        "class, or name the module that registers it in env_modules or --env-module."
    )


def registration(env_id: str) -> object:
    """Gymnasium's or PettingZoo's entry, which is replaced when the id is registered again."""
    return gymnasium.registry.get(env_id) or team.registered().get(env_id)


def _newest_version(env_id: str) -> str | None:
    try:
        namespace, name, _ = parse_env_id(env_id)
    except gymnasium.error.Error:
        return None
    version = find_highest_version(namespace, name)
    return None if version is None else get_env_id(namespace, name, version)


def _retired(env_id: str) -> InvalidJobError:
    newest = _newest_version(env_id)
    is_mujoco = str(gymnasium.spec(newest or env_id).entry_point).startswith(_MUJOCO)
    return InvalidJobError(
        f"env: Gymnasium has retired {env_id!r}. Its successor is {newest!r}."
        + " The old one needs the package mujoco-py, which Gymnasium has dropped." * is_mujoco
    )


def _current(env_id: str) -> str:
    """Gymnasium keeps retired ids registered, with a function of its own that only raises."""
    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", None)
    is_retired = getattr(entry_point, "__module__", "") == "gymnasium.envs"
    if str(entry_point).startswith(_MUJOCO):  # Before 1.2, these ask for mujoco-py.
        is_retired = env_id.endswith(("-v2", "-v3")) and "/" not in env_id
    return (is_retired and _newest_version(env_id)) or env_id
