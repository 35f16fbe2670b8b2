"""Holds the spaces that an agent was trained on against those of a job's environment."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalfleet.policies.interface import LARGEST, Interface
from evalfleet.policies.origin import Origin, Part
from evalfleet.spec.errors import InvalidJobError

_ADVICE = "If training used wrappers, give the job the same ones"


class Fit(NamedTuple):
    """How an agent plays an environment as its own program would.

    Attributes:
        interface: With the agent's own layout of inputs, and its own bounds of actions.
        layout: The agent's parts, if observations must be transposed or put in their order.
        unrounded: Whether it sends real numbers to a Box of integers.
        warnings: One for each difference that need not be a mistake.
    """

    interface: Interface
    layout: tuple[Part, ...] = ()
    unrounded: bool = False
    warnings: tuple[str, ...] = ()


def fit(origin: Origin, interface: Interface) -> Fit:
    """Raises InvalidJobError if the agent cannot play these spaces."""
    interface.check_flat()
    return _fit_action(origin.action, _fit_observations(origin.observations, interface))


def _fit_observations(trained: tuple[Part, ...], interface: Interface) -> Fit:
    given = interface.observations
    by_key = {part.key: part for part in given}
    pairs = [(part, by_key[part.key]) for part in trained if part.key in by_key]
    if len(pairs) == len(trained) == len(given) and all(_can_arrange(*pair) for pair in pairs):
        warnings = tuple(
            f"the agent was trained on observations {_with_bounds(own)}, and the environment "
            f"has {_with_bounds(other)}. {_ADVICE}"
            for own, other in pairs
            if own.shape == other.shape and _bounds_differ(own, other, of_observations=True)
        )
        if [(one.key, one.shape) for one in trained] == [(one.key, one.shape) for one in given]:
            return Fit(interface, warnings=warnings)
        shape = interface.shape if trained[0].key is not None else trained[0].shape
        return Fit(replace(interface, shape=shape), trained, warnings=warnings)
    difference = (
        f"the agent was trained on observations {_listed(trained)}, and the environment has "
        f"{_listed(given)}"
    )
    same_size = sum(part.size for part in trained) == interface.inputs
    if not same_size or not (_is_vector(trained) or _is_vector(given)):
        raise InvalidJobError(f"policy: {difference}. {_ADVICE}")
    return Fit(interface, warnings=(f"{difference}. They are matched in their flattened order",))


def _fit_action(trained: Part, so_far: Fit) -> Fit:
    interface, given = so_far.interface, so_far.interface.action
    assert given
    difference = (
        f"the agent was trained on actions {_with_bounds(trained)}, and the environment has "
        f"{_with_bounds(given)}"
    )
    if trained.has_choices:
        fits = given.has_choices and trained.shape == given.shape
    else:
        fits = (trained.kind, _squeezed(trained)) == (given.kind, _squeezed(given))
    if not fits:
        raise InvalidJobError(f"policy: {difference}. {_ADVICE}")
    if trained.has_choices and (starts := [one.low for one in interface.controls if one.low]):
        warning = f"the agent counts its actions from 0, and they are shifted to start at {starts}"
        return so_far._replace(warnings=(*so_far.warnings, warning))
    if _bounds_differ(trained, given, of_observations=False):
        ends = (np.broadcast_to(end, trained.size).tolist() for end in (trained.low, trained.high))
        controls = tuple(
            control._replace(low=low, high=high)
            for control, low, high in zip(interface.controls, *ends, strict=True)
        )
        so_far = so_far._replace(
            interface=replace(interface, controls=controls),
            warnings=(*so_far.warnings, f"{difference}. It keeps to its own bounds. {_ADVICE}"),
        )
    return so_far._replace(unrounded=given.kind == "Box" and "float" not in given.dtype)


def _can_arrange(own: Part, other: Part) -> bool:
    channels_first = other.shape[2:] + other.shape[:2] if other.has_pixels else other.shape
    return own.kind == other.kind and own.shape in (other.shape, channels_first)


def _is_vector(parts: tuple[Part, ...]) -> bool:
    first, *others = parts
    return not others and first.kind == "Box" and len(_squeezed(first)) <= 1


def _squeezed(part: Part) -> list[int]:
    return [size for size in part.shape if size != 1]


def _bounds_differ(own: Part, other: Part, of_observations: bool) -> bool:
    """Environments have often gained or lost bounds on observations, with no other change."""
    if not (own.low and other.low):
        return False
    ours, theirs = (
        np.clip(np.broadcast_to([one.low, one.high], (2, own.size)), -LARGEST, LARGEST)
        for one in (own, other)
    )
    if of_observations:  # Stable-Baselines3 gives a stack of frames its bounds in another order.
        ours, theirs = np.sort(ours), np.sort(theirs)
    differ = ~np.isclose(ours, theirs, rtol=1e-5, atol=1e-7)  # A file has them as text.
    if of_observations:
        differ &= np.maximum(abs(ours), abs(theirs)) < 0.99 * LARGEST
    return bool(differ.any())


def _with_bounds(part: Part) -> str:
    if not part.low:
        return str(part)
    low, high = (" ".join(f"{value:g}" for value in end[:12]) for end in (part.low, part.high))
    return f"{part} with the range [{low}] to [{high}]"


def _listed(parts: Iterable[Part]) -> str:
    return ", ".join(map(str, parts))
