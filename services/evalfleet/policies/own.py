"""Policies that are the user's own Python."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from evalfleet.spec import checks, limits
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.code import Code, checked_code
from evalfleet.spec.policy import Policy

_KINDS = "a function, an object with predict(), a torch module"


@dataclass(frozen=True)
class Custom(Policy):
    """A network of your own over rows of weights, so that any optimiser can drive it.

    Args:
        build: Is given a candidate's `(num_params,)` float32 row before each episode. It returns
            a function, an object with `predict()` or a torch module.
        num_params: The length of a row.
    """

    build: Callable[[Any], Any]
    num_params: int

    def __post_init__(self) -> None:
        if not callable(self.build):
            raise checks.invalid("build", "a function from a row to a policy", self.build)
        size = checks.integer("num_params", self.num_params, 1, limits.POLICY_PARAMETERS)
        checks.set_fields(self, num_params=size)


@dataclass(frozen=True, eq=False)
class Callables(Policy):
    """Policies that act as they are. Each is a candidate."""

    items: tuple[Any, ...]

    @classmethod
    def of_list(cls, items: list[Any] | tuple[Any, ...]) -> Callables:
        checks.integer("policy (its length)", len(items), 1, limits.CANDIDATES)
        for place, item in enumerate(items):
            if not can_act(item):
                expected = f"{_KINDS} (a network or a loaded agent needs a job of its own)"
                raise checks.invalid(f"policy[{place}]", expected, item)
        return cls(tuple(items))

    def takes_weights(self) -> bool:
        return False


@dataclass(frozen=True)
class Pickled(Policy):
    """Either of those two, as a job carries it.

    With `num_params`, the code is a `Custom`'s `build`. Without, it is a policy for each candidate,
    and a candidate's row holds only its place among them.
    """

    pickles: Code
    name: str = ""
    num_params: int = 0

    def __post_init__(self) -> None:
        checked_code("policy.pickles", self.pickles)
        checks.integer("num_params", self.num_params, 0, limits.POLICY_PARAMETERS)

    def learnt_bytes(self) -> bytes:
        return self.pickles.digest.encode()

    def structure(self) -> Hashable:
        return self.name, self.num_params

    def takes_weights(self) -> bool:
        return bool(self.num_params)

    def code(self) -> list[Code]:
        return [self.pickles]


def can_act(thing: object) -> bool:
    methods = thing, getattr(thing, "predict", None), getattr(thing, "activate", None)
    return not inspect.isclass(thing) and any(map(callable, methods))


def as_policy(thing: object, field: str = "policy") -> Policy:
    if isinstance(thing, Policy):
        return thing
    if isinstance(thing, TrainedAgent):
        raise checks.invalid(field, "the agent's .policy, with its .weights given apart", thing)
    if not can_act(thing):
        raise checks.invalid(field, f"a policy such as evalfleet.MLP(), {_KINDS}", thing)
    return Callables((thing,))


def checked_data(policy: object, where: str) -> Policy:
    """Code is opened only for the job that brought it, so nothing keeps any."""
    for leaf in (policy := as_policy(policy)).leaves():
        if leaf.code() or isinstance(leaf, Custom | Callables):
            expected = f"a built-in network or an ONNX model, since {where} holds no code"
            raise checks.invalid("policy", expected, leaf)
    return policy


def name_of(thing: object) -> str:
    """A function's name or an object's class, in characters that an id may have."""
    thing = getattr(thing, "func", thing)  # Of a partial
    name = getattr(thing, "__name__", None) or type(thing).__name__
    return re.sub(r"[^\w]", "", str(name))[:100] or "unnamed"
