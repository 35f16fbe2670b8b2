"""The compiled forms that operators give their own environments. Loads no Numba."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalfleet.spec import checks
from evalfleet.spec.errors import ConfigurationError, InvalidJobError

Reach = tuple[float, float] | range


@dataclass(frozen=True, eq=False)
class CustomDynamics:
    """What `register_compiled` was given, and the registration that it belongs to."""

    spec: Any
    advance: Callable[[Any, Any], tuple[float, bool]]
    observe: Callable[[Any], Any]
    state: Mapping[str, Reach]
    constants: Sequence[str]


_forms: dict[str, CustomDynamics] = {}


def register_compiled(
    env_id: str,
    *,
    advance: Callable[[Any, Any], tuple[float, bool]],
    observe: Callable[[Any], Any],
    state: Mapping[str, Reach],
    constants: Sequence[str] = (),
) -> None:
    """Let the compiled engine run an environment of your own.

    It belongs after `gymnasium.register`, in a module that is named in `env_modules` or
    `--env-module`. Numba compiles the two functions. Their `env` has only the attributes that are
    named here, with the values that they have after your `reset(seed)`.

    Args:
        advance: `advance(env, action)` moves `env` on, and gives the reward and whether the
            episode terminated.
        observe: `observe(env)` gives the observation: a tuple of numbers, or an array.
        state: The attributes that change. Each has the `(low, high)` within which the form is
            checked against Gymnasium, or a `range` if it holds whole numbers.
        constants: The attributes that are only read. A job may set `env_kwargs` of these names.

    Raises:
        ConfigurationError: The id is not registered, or an argument is malformed.
    """
    import gymnasium

    try:
        if checks.text("env_id", env_id) not in gymnasium.registry:
            raise checks.invalid("env_id", "an id that gymnasium.register has been given", env_id)
        _check_function("advance", advance, "env", "action")
        _check_function("observe", observe, "env")
        _check_attributes(state, constants)
    except InvalidJobError as error:
        raise ConfigurationError(str(error)) from None
    # A new registration, so that a notebook's worker drops what it built from the last form.
    spec = gymnasium.registry[env_id] = copy.copy(gymnasium.registry[env_id])
    _forms[env_id] = CustomDynamics(spec, advance, observe, dict(state), tuple(constants))


def registered() -> dict[str, CustomDynamics]:
    """The forms by id, less those whose id has since been registered again."""
    import gymnasium

    return {
        name: form for name, form in _forms.items() if gymnasium.registry.get(name) is form.spec
    }


def _check_function(field: str, function: object, *parameters: str) -> None:
    if not inspect.isfunction(function) or function.__code__.co_argcount != len(parameters):
        raise checks.invalid(field, f"a plain function of ({', '.join(parameters)})", function)


def _check_attributes(state: object, constants: object) -> None:
    if not isinstance(state, Mapping) or not state:
        raise checks.invalid("state", "a dict from each attribute's name to its range", state)
    if not isinstance(constants, list | tuple):
        raise checks.invalid("constants", "a list of attributes' names", constants)
    names = [*state, *constants]
    for name in names:
        if not isinstance(name, str) or not name.isidentifier() or names.count(name) > 1:
            raise checks.invalid("state and constants", "attributes' names, each once", name)
    for name, reach in state.items():
        field = f"state[{name!r}]"
        if isinstance(reach, tuple | list) and len(reach) == 2:
            checks.number(field, reach[1], checks.number(field, reach[0], -1e300, 1e300), 1e300)
        elif not isinstance(reach, range) or not reach:
            raise checks.invalid(field, "(low, high), or a range that is not empty", reach)
