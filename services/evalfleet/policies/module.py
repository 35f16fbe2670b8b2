"""A user's own `torch.nn.Module`: named by the client, and built where the workers run."""

import difflib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from evalfleet.policies.interface import OUTPUTS
from evalfleet.policies.network import TorchPolicy
from evalfleet.spec import checks, plain_json
from evalfleet.spec.errors import ConfigurationError, InvalidJobError

Factory = TypeVar("Factory", bound=Callable[..., Any])

_factories: dict[str, Callable[..., Any]] = {}


def register_module(name: str) -> Callable[[Factory], Factory]:
    """Decorates `factory(shape, outputs, **arguments)`, which gives a `torch.nn.Module`.

    It belongs in a Python module that is named in `env_modules` or `--env-module`. `shape` is
    that of one observation. `docs/how-to/score-a-torch-module.md` says what `forward` must do.
    """
    _check_name(name)

    def register(factory: Factory) -> Factory:
        if _origin(_factories.get(name, factory)) != _origin(factory):
            raise ConfigurationError(
                f"name: {name!r} is already registered, to {_origin(_factories[name])}"
            )
        _factories[name] = factory
        return factory

    return register


@dataclass(frozen=True, init=False)
class TorchModule(TorchPolicy):
    """A module that the operator has registered with `register_module`.

    A row of weights is `to_row(module)`.

    Args:
        name: The name that its factory is registered under.
        arguments: Keyword arguments for the factory: numbers, strings, bools, lists and dicts.
        output: For a Box, `"clip"` clips to its bounds; `"tanh"` squashes and rescales to them.
    """

    name: str
    arguments_json: str
    output: Literal["clip", "tanh"]

    def __init__(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        output: Literal["clip", "tanh"] = "clip",
    ) -> None:
        text = plain_json.to_json("arguments", {} if arguments is None else arguments)
        checks.choice("output", output, OUTPUTS)
        checks.set_fields(self, name=_check_name(name), arguments_json=text, output=output)

    @classmethod
    def from_json(
        cls, name: str = "", arguments_json: str = "", output: Literal["clip", "tanh"] = "clip"
    ) -> "TorchModule":
        arguments = json.loads(plain_json.checked_json("arguments", arguments_json))
        return cls(name, arguments, output=output)

    def build(self, shape: tuple[int, ...], outputs: int) -> Any:
        """Call the factory. Raises InvalidJobError if this process has none of that name."""
        if self.name not in _factories:
            nearest = difflib.get_close_matches(self.name, _factories, n=1)
            guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise InvalidJobError(
                f"policy.name: no torch module is registered as {self.name!r}.{guess} Name the "
                "Python module that registers it in env_modules or --env-module."
            )
        return _factories[self.name](shape, outputs, **json.loads(self.arguments_json))


def _check_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w./-]{1,200}", name):
        raise checks.invalid("name", "up to 200 letters, digits and any of _ . / -", name)
    return name


def _origin(factory: Callable[..., Any]) -> str:
    """Not its identity, so that a notebook's cell can be run again."""
    return f"{getattr(factory, '__module__', '')}.{getattr(factory, '__qualname__', factory)}"
