"""Maps Gymnasium's spaces to and from a policy's flat inputs and controls."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from evalfleet.core import checks
from evalfleet.policies.interface import Control, Interface, Rule

Space = spaces.Space[Any]
Encoder = Callable[[Any], Any]
Decoder = Callable[[NDArray[np.float64]], Any]

_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def interface(observations: Space, actions: Space) -> Interface:
    """Raises InvalidJobError for a space that has no fixed flat form."""
    bounds = [_bounds(leaf) for leaf in _leaves("observation", observations)]
    controls = tuple(c for leaf in _leaves("action", actions) for c in _controls(leaf))
    if not bounds or not controls:
        raise checks.invalid("env", "spaces that are not empty", (observations, actions))
    low, high = np.concatenate(bounds, axis=1)
    return Interface(low, high, controls)


def encoder(space: Space) -> Encoder:
    """From an observation to a flat array, in the order of `gymnasium.spaces.flatten`."""
    if isinstance(space, spaces.Box):
        return np.ravel
    return partial(spaces.flatten, space)


def decoder(space: Space) -> Decoder:
    """From the controls' values to an action. It shares no memory with them."""
    if isinstance(space, spaces.Tuple):
        return _tuple_decoder(list(space.spaces))
    if isinstance(space, spaces.Dict):
        keys, parts = list(space.spaces), _tuple_decoder(list(space.spaces.values()))
        return lambda values: dict(zip(keys, parts(values), strict=True))
    if isinstance(space, spaces.Discrete):
        return lambda values: int(values[0])
    shape, dtype = space.shape or (), np.dtype(space.dtype)
    if dtype.kind != "f":
        return lambda values: np.rint(values).astype(dtype).reshape(shape)
    if len(shape) == 1:
        return lambda values: values.astype(dtype)
    return lambda values: values.astype(dtype).reshape(shape)


def _tuple_decoder(parts: list[Space]) -> Decoder:
    pieces, start = [], 0
    for part in parts:
        count = sum(len(_controls(leaf)) for leaf in _leaves("action", part))
        pieces.append((decoder(part), slice(start, start + count)))
        start += count
    return lambda values: tuple(decode(values[where]) for decode, where in pieces)


def _leaves(role: str, space: Space) -> Iterator[Space]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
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
