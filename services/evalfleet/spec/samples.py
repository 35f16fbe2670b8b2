"""Transitions, as arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]

# Named arrays travel in one mapping, with a prefix for each kind of name that users choose.
INFO = "info/"
AGENT = "agent/"
SUMS = "sums"  # of an episode's observations, and of their squares: (2, inputs)
FINAL = "final"  # its last observation: (inputs,)
TRANSITION = ("states", "actions", "rewards", "next_states", "terminated", "truncated")


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """Transitions in the order of their episodes. Each array but the last two has a row for each.

    Attributes:
        states, actions, next_states: In the space's own shape and dtype. A Tuple or a Dict is
            flattened as `gymnasium.spaces.flatten` does it.
        info: The values that the job's `info` names, NaN on a step that had none.
        episodes: The index of each transition's episode.
        returns, lengths: Of the whole episodes. A last one that is cut off is not among them.
    """

    states: NDArray[Any] = field(repr=False)
    actions: NDArray[Any] = field(repr=False)
    rewards: NDArray[np.float64] = field(repr=False)
    next_states: NDArray[Any] = field(repr=False)
    terminated: NDArray[np.bool_] = field(repr=False)
    truncated: NDArray[np.bool_] = field(repr=False)
    info: Columns = field(repr=False)
    episodes: NDArray[np.int64] = field(repr=False)
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]

    @classmethod
    def of(
        cls, steps: Columns, returns: NDArray[np.float64], lengths: NDArray[np.int64]
    ) -> Samples:
        cut_off = len(steps["rewards"]) - lengths.sum()
        return cls(
            **{name: steps[name] for name in TRANSITION},
            info={name: trimmed(rows) for name, rows in with_prefix(steps, INFO).items()},
            episodes=np.repeat(np.arange(len(lengths) + 1), [*lengths, cut_off]),
            returns=returns,
            lengths=lengths,
        )

    def columns(self) -> Columns:
        """The arrays that `of` takes."""
        info = {INFO + name: values for name, values in self.info.items()}
        return {name: getattr(self, name) for name in TRANSITION} | info

    def __len__(self) -> int:
        return len(self.rewards)


def with_prefix(columns: Columns, prefix: str) -> Columns:
    if not columns:
        return {}
    names = sorted(name for name in columns if name.startswith(prefix))
    return {name.removeprefix(prefix): columns[name] for name in names}


def widened(values: NDArray[Any], shape: tuple[int, ...], axes: int = 1) -> NDArray[Any]:
    """Rows of that shape after the first `axes`. A number or a short vector is padded with NaN."""
    rows, own = values.shape[:axes], values.shape[axes:]
    if own == shape:
        return values
    wide = np.full((*rows, *shape), np.nan)
    if size := math.prod(own):
        wide.reshape(*rows, -1)[..., :size] = values.reshape(*rows, size)
    return wide


def trimmed(values: NDArray[Any], axes: int = 1) -> NDArray[Any]:
    """Without the padding that only episodes which do not count had called for."""
    if values.ndim == axes:
        return values
    given = np.flatnonzero(~np.isnan(values).all(axis=tuple(range(axes))))
    return values[..., : given[-1] + 1] if given.any() else values[..., 0]


def joined(runs: list[Columns]) -> Columns:
    """Each column's rows, run after run. Only a value of `info` can differ in its length."""
    shapes = {name: max(run[name].shape[1:] for run in runs) for name in (runs[0] if runs else ())}
    return {
        name: np.concatenate([widened(run[name], shape) for run in runs])
        for name, shape in shapes.items()
    }
