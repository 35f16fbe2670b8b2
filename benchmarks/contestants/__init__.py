"""One module a contestant.

Each has a context manager, `start(workload)`, that yields an `Evaluate` and stops all it started.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from benchmarks.policies.layout import Array


class Score(NamedTuple):
    """Totals over a job. `steps` counts steps that belong to an episode, never padding."""

    steps: int
    reward: float


# Takes weights, (candidates, parameters), and a seed.
Evaluate = Callable[[Array, int], Score]


def total(scores: Iterable[Score]) -> Score:
    steps, rewards = zip(*scores, strict=True)
    return Score(sum(steps), sum(rewards))
