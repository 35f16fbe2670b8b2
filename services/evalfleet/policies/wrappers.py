"""Policies that add something to another: statistics, a spread for sampling, or a context.

They nest in any order, each at most once.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from evalfleet.policies.own import as_policy
from evalfleet.policies.team import Team
from evalfleet.spec import checks, limits
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix

W = TypeVar("W", bound="Wrapper")


@dataclass(frozen=True)
class Wrapper(Policy):
    policy: Policy

    def __post_init__(self) -> None:
        checks.set_fields(self, policy=as_policy(self.policy))
        for inner in _layers(self.policy):
            if isinstance(inner, type(self) | Team):
                expected = f"one that is no Team and not {type(self).__name__} already"
                raise checks.invalid("policy", expected, type(inner).__name__)

    def learnt_bytes(self) -> bytes:
        return self.policy.learnt_bytes()

    def structure(self) -> Hashable:
        return type(self).__name__, self.policy.structure()

    def leaves(self) -> list[Policy]:
        return self.policy.leaves()

    def takes_weights(self) -> bool:
        return self.policy.takes_weights()


@dataclass(frozen=True)
class Normalized(Wrapper):
    """Shows `policy` each observation as `clip((x - mean) / sqrt(var + epsilon))`.

    The statistics are frozen, and are part of the result's digest. They have a value for each
    input, so a Discrete observation has one for each place of its one-hot form.
    """

    mean: Any = field(repr=False)
    var: Any = field(repr=False)
    epsilon: float = 1e-8
    clip: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        mean, var = _reals("mean", self.mean), _reals("var", self.var)
        epsilon = checks.number("epsilon", self.epsilon, 0, 1e300)
        if len(var) != len(mean):
            raise checks.invalid("var", f"{len(mean)} values, as in mean", len(var))
        if min(var) < 0 or min(var) + epsilon == 0:
            raise checks.invalid("var", "none negative, and none zero with no epsilon", min(var))
        clip = checks.positive("clip", self.clip, np.inf)
        checks.set_fields(self, mean=mean, var=var, epsilon=epsilon, clip=clip)

    def learnt_bytes(self) -> bytes:
        values = np.array([*self.mean, *self.var, self.epsilon, self.clip], "<f8")
        return b"normalized" + values.tobytes() + self.policy.learnt_bytes()


@dataclass(frozen=True)
class Gaussian(Wrapper):
    """Gives `policy`'s real actions a spread, which `actions="sampled"` draws from.

    The noise is added to the outputs before they are clipped or squashed.

    Args:
        log_std: The logarithm of each real action's deviation. With None the network gives them:
            it then has a further output for each, after its others, clamped to [-20, 2].
    """

    log_std: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log_std is not None:
            checks.set_fields(self, log_std=_reals("log_std", self.log_std))
            for value in self.log_std:
                checks.number("log_std", value, -80, 80)

    def learnt_bytes(self) -> bytes:
        own = b"gaussian" + np.array(self.log_std, "<f8").tobytes() if self.log_std else b""
        return own + self.policy.learnt_bytes()


@dataclass(frozen=True)
class Contextual(Wrapper):
    """Shows `policy` a context, such as a cost budget, as `size` inputs after the observation.

    A row of weights ends with its context, so one job can sweep a grid of them.
    """

    size: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.set_fields(self, size=checks.integer("size", self.size, 1, limits.LAYER_WIDTH))

    def structure(self) -> Hashable:
        return self.size, super().structure()

    def takes_weights(self) -> bool:
        return True

    def rows(self, weights: Any, contexts: Any) -> Matrix:
        """A candidate for each context, all with the network's `(n,)` weights."""
        row, grid = as_matrix(weights), self.grid(contexts)
        if len(row) != 1:
            raise checks.invalid("weights", "one row", row.shape)
        return np.hstack([np.repeat(row, len(grid), axis=0), grid])

    def grid(self, contexts: Any) -> Matrix:
        """`(contexts, size)`. With a size of 1 a flat list will do."""
        try:
            grid = np.asarray(contexts, np.float32)
        except (TypeError, ValueError):
            raise checks.invalid("contexts", "an array of numbers", contexts) from None
        grid = grid[:, None] if grid.ndim == 1 and self.size == 1 else grid
        if grid.ndim != 2 or grid.shape[1] != self.size:
            raise checks.invalid("contexts", f"shape (contexts, {self.size})", grid.shape)
        if not np.isfinite(grid).all():
            raise checks.invalid("contexts", "finite numbers", contexts)
        return grid


def find(policy: Policy, kind: type[W]) -> W | None:
    return next((layer for layer in _layers(policy) if isinstance(layer, kind)), None)


def innermost(policy: Policy) -> Policy:
    return list(_layers(policy))[-1]


def _layers(policy: Policy) -> Iterator[Policy]:
    yield policy
    if isinstance(policy, Wrapper):
        yield from _layers(policy.policy)


def _reals(name: str, values: Any) -> tuple[float, ...]:
    try:
        array = np.asarray(values.tolist() if hasattr(values, "detach") else values)
        fits = array.dtype.kind in "fiu" and 0 < array.size <= limits.STATISTICS
    except ValueError:
        fits = False
    if not fits or not np.isfinite(array).all():
        raise checks.invalid(name, f"1 to {limits.STATISTICS:,} finite numbers", values)
    return tuple(array.astype(np.float64).ravel().tolist())
