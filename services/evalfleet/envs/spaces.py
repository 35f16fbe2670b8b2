"""Maps Gymnasium's spaces to and from a policy's flat inputs and controls."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from evalfleet.policies.interface import Control, Interface, Rule
from evalfleet.policies.origin import Part
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError

Space = spaces.Space[Any]
Encoder = Callable[[Any], Any]
Decoder = Callable[[NDArray[np.float64]], Any]

_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def interface(observations: Space, actions: Space) -> Interface:
    try:
        return _flat_interface(observations, actions)
    except InvalidJobError as error:
        advice = "A function of your own can be the policy, or a wrapper can change the space"
        return Interface(np.empty(0), np.empty(0), (), refusal=f"{error}. {advice}")


def _flat_interface(observations: Space, actions: Space) -> Interface:
    bounds = [_bounds(leaf) for leaf in _leaves("observation", observations)]
    controls = tuple(c for leaf in _leaves("action", actions) for c in _controls(leaf))
    if not bounds or not controls:
        raise checks.invalid("env", "spaces that are not empty", (observations, actions))
    low, high = np.concatenate(bounds, axis=1)
    by_key = observations.spaces if isinstance(observations, spaces.Dict) else {None: observations}
    is_array = isinstance(observations, spaces.Box) and bool(observations.shape)
    return Interface(
        low,
        high,
        controls,
        shape=observations.shape if is_array and observations.shape else low.shape,
        pixels=is_array and observations.dtype == np.uint8,
        observations=tuple(_described(part, key) for key, part in by_key.items()),
        action=_described(actions, None),
    )


def _described(space: Any, key: str | None) -> Part:
    kind = next(one for one in (*_LEAVES, spaces.Tuple, spaces.Dict) if isinstance(space, one))
    match space:
        case spaces.Box():
            ends = np.array([space.low.ravel(), space.high.ravel()])
            low, high = (ends[:, :1] if (ends == ends[:, :1]).all() else ends).tolist()
            return Part("Box", space.shape, key, str(space.dtype), low, high)
        case spaces.Discrete() | spaces.MultiDiscrete():
            return Part(kind.__name__, tuple(one.outputs for one in _controls(space)), key)
    return Part(kind.__name__, space.shape or (spaces.flatdim(space),), key)


def encoder(space: Space) -> Encoder | None:
    """From an observation to a flat array in Gymnasium's order. None if it is one already."""
    if isinstance(space, spaces.Box):
        return None if len(space.shape) == 1 else np.ravel
    return partial(spaces.flatten, space)


def decoder(space: Space) -> Decoder:
    """From `(n, controls)` values to `n` new actions, of the type that `space.sample` gives."""
    if not is_flat(space):
        return lambda values: [None] * len(values)
    if isinstance(space, spaces.Tuple):
        return _tuple_decoder(list(space.spaces))
    if isinstance(space, spaces.Dict):
        keys, parts = list(space.spaces), _tuple_decoder(list(space.spaces.values()))
        return lambda values: [dict(zip(keys, one, strict=True)) for one in parts(values)]
    shape, dtype = space.shape or (), np.dtype(space.dtype)
    if isinstance(space, spaces.Discrete):
        return lambda values: values[:, 0].astype(dtype)
    if dtype.kind == "f" and len(shape) == 1:
        return methodcaller("astype", dtype)

    def decode(values: NDArray[np.float64]) -> Any:
        if dtype.kind != "f":  # A CTRNN's -1 would wrap round in an unsigned type.
            values = np.rint(values if dtype.kind == "i" else np.maximum(values, 0))
        actions = values.astype(dtype)
        if not shape:
            return [action.reshape(()) for action in actions]
        return actions if len(shape) == 1 else actions.reshape(len(values), *shape)

    return decode


def hasten_checks(space: Space) -> None:
    """Gymnasium's environments check each action, which for a Discrete is a tenth of a step."""
    if type(space) is spaces.Discrete:
        low, stop, slowly = int(space.start), int(space.start + space.n), space.contains
        vars(space)["contains"] = lambda x: (type(x) is int and low <= x < stop) or slowly(x)


def is_flat(space: Space) -> bool:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return all(map(is_flat, _parts(space)))
    return isinstance(space, _LEAVES)


def controls_of(space: Space, action: Any) -> NDArray[np.float64]:
    """The way back from one action."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys = space.spaces if isinstance(space, spaces.Dict) else range(len(space))
        return np.concatenate([controls_of(space[key], action[key]) for key in keys])  # type: ignore[index]
    return np.array(action, np.float64).ravel()


def as_array(space: Space, value: Any) -> Any:
    """A copy in the space's own shape and type. A Tuple or a Dict is flattened."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return spaces.flatten(space, value)
    return np.array(value, space.dtype).reshape(space.shape or ())


def _tuple_decoder(parts: list[Space]) -> Decoder:
    pieces, start = [], 0
    for part in parts:
        count = sum(len(_controls(leaf)) for leaf in _leaves("action", part))
        pieces.append((decoder(part), slice(start, start + count)))
        start += count

    def decode(values: NDArray[np.float64]) -> Any:
        columns = [decode_part(values[:, where]) for decode_part, where in pieces]
        return [tuple(column[row] for column in columns) for row in range(len(values))]

    return decode


def _parts(space: Any) -> Iterable[Space]:
    return space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces


def _leaves(role: str, space: Space) -> Iterator[Space]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in _parts(space):
            yield from _leaves(role, part)
    elif isinstance(space, _LEAVES):
        yield space
    else:
        supported = "Box, Discrete, MultiDiscrete, MultiBinary, Tuple and Dict"
        raise checks.invalid("env", f"an {role} space made of {supported}", space)


def _bounds(leaf: Space) -> NDArray[np.float64]:
    if isinstance(leaf, spaces.Box):
        return np.array([leaf.low.ravel(), leaf.high.ravel()], np.float64)
    return np.repeat([[-np.inf], [np.inf]], spaces.flatdim(leaf), axis=1)


def _controls(leaf: Space) -> list[Control]:
    if isinstance(leaf, spaces.Box):
        return [Control(Rule.CLIP, 1, low, high) for low, high in _bounds(leaf).T.tolist()]
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        choices = zip(np.ravel(counts).tolist(), np.ravel(leaf.start).tolist(), strict=True)
        return [Control(Rule.ARGMAX, n, start, start + n - 1) for n, start in choices]
    return [Control(Rule.SIGN, 1, 0, 1)] * spaces.flatdim(leaf)
